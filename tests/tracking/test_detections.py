"""From a file of detections to tracks, with no frames and no model."""

import json

import polars as pl
import pytest

from labelwright import formats
from labelwright.core.errors import LabelwrightError
from tests.tracking.scenes import read_tracks, walker, write_detections

SEEN = [frame for frame in range(1, 41) if not 20 <= frame < 25]
ROWS = walker(SEEN, score=9.0) + walker([7], y=200, score=8.0) + walker([30], y=300, score=-1.0)
INFO = {"frameRate": 10, "seqLength": 45, "imWidth": 640, "imHeight": 480}


@pytest.fixture
def tracked(project, tmp_path):
    project.add(write_detections(tmp_path / "walk", ROWS, **INFO), as_="machine")
    project.label()
    return project


def test_the_mot_export_has_every_box_of_each_kept_track(tracked, tmp_path):
    tracked.export(tmp_path / "out", format="mot")
    rows = read_tracks(tmp_path / "out", "walk")
    assert rows[:, 0].tolist() == list(range(1, 41))
    assert set(rows[:, 1]) == set(rows[:, 6]) == {1}
    assert rows[rows[:, 8] == 0, 0].tolist() == [20, 21, 22, 23, 24]
    again = formats.read(tmp_path / "out")
    assert (again.rates, again.dataset.images.height) == ({"walk": 10}, 45)
    assert tracked.status().next_step == "labelwright export OUT"


def test_detections_on_a_clip_call_for_tracking(project, tmp_path):
    project.add(write_detections(tmp_path / "walk", walker(range(1, 4))), as_="machine")
    assert project.next_step("add").purpose == "track the imported detections"


def test_a_detectors_training_set_has_unobserved_boxes_as_unknown(tracked, tmp_path):
    result = tracked.export(tmp_path / "out")
    written = json.loads((tmp_path / "out/annotations.json").read_text())["annotations"]
    assert [box["image_id"] for box in written if box["iscrowd"]] == [20, 21, 22, 23, 24]
    assert (result.images, result.boxes) == (45, 35)
    # With no image to paint, a frame could only show the box as background.
    assert tracked.export(tmp_path / "yolo", format="yolo").left_out == {"no_picture_to_paint": 5}
    assert tracked.export(tmp_path / "raw", datasets="det").boxes == len(ROWS) - 1
    assert tracked.export(tmp_path / "raw", datasets="det", all=True).boxes == len(ROWS)


def test_each_label_explains_itself_and_a_rerun_keeps_the_ids(tracked):
    steady, flicker = (tracked.explain(f"walk/000007:{n}").labels[0] for n in (0, 1))
    assert [claim["source"] for claim in steady["claims"]] == ["dataset det", "tracker"]
    assert (steady["state"], steady["track"], steady["claims"][0]["score"]) == ("accepted", 1, 9)
    assert (flicker["state"], "flicker" in flicker["reasons"]) == ("rejected", True)
    (filled,) = tracked.explain("walk/000022").labels
    assert (filled["observed"], "unobserved" in filled["reasons"]) == (False, True)
    tracked.label()
    assert tracked.labels(1).sort("item", "label").equals(tracked.labels(2).sort("item", "label"))


def test_eval_counts_filled_boxes_and_knows_pedestrians_as_people(project, tmp_path):
    write_detections(tmp_path / "walk", ROWS, **INFO)
    (tmp_path / "walk/gt").mkdir()
    truth = (f"{f},1,{x},{y},30,70,1,-1,-1,-1\n" for f, x, y, *_ in walker(range(1, 41)))
    (tmp_path / "walk/gt/gt.txt").write_text("".join(truth))
    assert project.add(tmp_path / "walk", as_="machine").boxes == len(ROWS)
    assert project.label(classes="person").classes == ["person"]
    assert project.export(tmp_path / "out", format="mot").classes == ["person"]
    assert project.eval(gold=tmp_path / "walk/gt/gt.txt").f1.estimate == 1


def test_the_newest_file_supplies_each_class(project, tmp_path):
    for name, covers, y in (("old", "person", 50), ("new", "person", 150), ("cars", "car", 250)):
        file = write_detections(tmp_path / "walk", walker(range(1, 11), y=y), f"{name}.txt")
        project.add(file, as_="machine", covers=covers)
    project.label()
    project.export(tmp_path / "out", format="mot")
    rows = read_tracks(tmp_path / "out", "walk")
    assert {(y, kind) for y, kind in rows[:, [3, 7]]} == {(150, 1), (250, 2)}
    assert (len(rows), len(set(rows[:, 1]))) == (20, 2)


@pytest.mark.parametrize(
    ("frames", "stated", "expected"),
    [
        ([1], {}, [1]),
        ([], {"seqLength": 3}, []),
        ([*range(5, 15), *range(5000, 5010)], {}, [*range(5, 15), *range(5000, 5010)]),
        (range(1, 60, 5), {"seqLength": 60}, list(range(1, 60, 5))),
    ],
)
def test_odd_clips(project, tmp_path, frames, stated, expected):
    file = write_detections(tmp_path / "odd", walker(frames, speed=0), **stated)
    project.add(file, as_="machine")
    project.label()
    result = project.export(tmp_path / "out", format="mot")
    lines = (tmp_path / "out/odd/gt/gt.txt").read_text().splitlines()
    assert [int(line.split(",")[0]) for line in lines] == expected
    # Frames that nobody examined don't come back as empty ones.
    assert formats.read(tmp_path / "out", "mot").dataset.images.height == result.images


@pytest.mark.parametrize("format", ["mot", "cvat-video"])
def test_tracks_come_back_as_they_were_written(tracked, tmp_path, format):
    tracked.export(tmp_path / "out", format=format)
    dataset = formats.read(tmp_path / "out").dataset
    assert dataset.images["sequence", "frame"].rows() == [("walk", n) for n in range(1, 46)]
    assert dataset.boxes["track"].to_list() == [1] * 40
    assert dataset.boxes.filter(~pl.col("observed"))["image"].to_list() == list(range(19, 24))
    assert not any(dataset.images["partial"].list.len())


def test_cvat_boxes_move_between_their_key_frames(tmp_path):
    shapes = (f'<box frame="{n}" xtl="{9 * n}" ytl="0" xbr="50" ybr="9"/>' for n in (0, 3))
    (tmp_path / "a.xml").write_text(
        "<annotations><meta><task><source>cat.mp4</source><start_frame>0</start_frame><stop_frame>3"
        f'</stop_frame></task></meta><track id="4" label="cat">{"".join(shapes)}</track>'
        "</annotations>"
    )
    dataset = formats.read(tmp_path / "a.xml").dataset
    assert dataset.boxes["x1", "track"].rows() == [(0, 4), (9, 4), (18, 4), (27, 4)]
    assert dataset.images["sequence", "frame"].row(0) == ("cat", 1)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffframe,id,x,y,w,h,score\r\n1, -1, 10.5, 20, 30, 40, 0.5\r\n\r\n",
        "1;-1;10,5;20;30;40;0,5;-1;-1;-1",
        "1 -1 10.5 20 30 40 0.5 -1 -1 -1\n",
        '"1.0","-1","10.5","20","30","40","5e-1"\n,,,\n',
    ],
)
def test_detections_as_people_save_them(tmp_path, text):
    (tmp_path / "det.txt").write_bytes(text.encode())
    boxes = formats.read(tmp_path / "det.txt").dataset.boxes
    assert boxes["x1", "y2", "score", "track"].rows() == [(10.5, 60, 0.5, None)]


@pytest.mark.parametrize(
    ("line", "message"),
    [("2,-1,1,1,nan,9,1", "found 'nan'"), ("2,-1,1", "found 3"), ("2.5,-1,1,1,9,9,1", "found 2.5")],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "det.txt").write_text(f"1,-1,1,1,9,9,1\n\n{line}\n")
    with pytest.raises(LabelwrightError, match=f"det.txt, line 3: .*{message}"):
        formats.read(tmp_path / "det.txt")


def test_a_broken_first_line_is_not_taken_for_a_title(tmp_path):
    file = write_detections(tmp_path, [])
    file.write_text("#N/A,-1,1,1,9,9,1\n2,-1,1,1,9,9,1\n")
    with pytest.raises(LabelwrightError, match=r"line 1: .*#N/A"):
        formats.read(file)


@pytest.mark.parametrize("scale", [1, 100])
def test_a_threshold_for_one_class_applies_as_on_stills(project, tmp_path, scale):
    for name, y in (("person", 50), ("car", 250)):
        rows = walker(range(1, 21), y=y, score=0.6 * scale) + walker(
            range(1, 21), 300, y, 1, 0.9 * scale
        )
        file = write_detections(tmp_path / "walk", rows, f"{name}.txt", **INFO)
        project.add(file, as_="machine", covers=name)

    def kept(threshold):
        counts = project.label(threshold=threshold).by_class
        return counts["person"]["kept"], counts["car"]["kept"]

    assert kept({"person": 0.8, "car": 0.3}) == (20, 40)
    assert kept({"person": 0.3, "car": 0.8}) == (40, 20)
    assert kept(0.8) == (20, 20)
