"""Answers on whole tracks, from Python, and what exports make of them."""

import json

import numpy as np
import polars as pl
import pytest

from labelwright import formats
from labelwright.core.errors import LabelwrightError
from tests.lidar import drives
from tests.tracking.scenes import read_tracks, walker, write_detections

INFO = {"frameRate": 10, "seqLength": 60, "imWidth": 640, "imHeight": 480}
GAP = range(20, 25)
# The first is hidden for a moment, and the second is the same walker, much later. The third runs
# through the first, over it on frames 9 to 11.
FIRST = walker([frame for frame in range(1, 31) if frame not in GAP])
LATER = walker(range(45, 61), x=120, y=120)
CROSSING = [(f, 5 * f - 10, 35, 5 * f + 20, 132, 0.95, 0) for f in range(2, 19)]


@pytest.fixture
def track(project, tmp_path):
    def run(rows, name="det.txt"):
        file = write_detections(tmp_path / "walk", rows, name, **INFO)
        project.add(file, as_="machine", covers="person", name=name)
        project.label()

    project.init("person,dog")
    run(FIRST + LATER + CROSSING)
    return run


@pytest.fixture
def mot(project, tmp_path):
    def export(**options):
        options = {"classes": "person", "format": "mot", "overwrite": True, **options}
        project.export(tmp_path / "mot", **options)
        return read_tracks(tmp_path / "mot", "walk")

    return export


def spans(rows):
    frames = [rows[rows[:, 1] == track, 0].astype(int).tolist() for track in set(rows[:, 1])]
    assert all(own == list(range(own[0], own[-1] + 1)) for own in frames)
    return sorted((own[0], own[-1]) for own in frames)


def coco(project, out, **options):
    project.export(out, gaps="partial", **options)
    written = json.loads((out / "annotations.json").read_text())
    names = {entry["id"]: entry["name"] for entry in written["categories"]}
    return written["images"], [
        a | {"class": names[a["category_id"]]} for a in written["annotations"]
    ]


@pytest.mark.parametrize("right", [True, False])
def test_a_verdict_leaves_alone_the_object_that_crosses_the_track(project, track, mot, right):
    before = mot()
    assert spans(before) == [(1, 30), (2, 18), (45, 60)]
    assert project.review_track(1, right=right)["right"].to_list() == [right, None, None]
    np.testing.assert_array_equal(mot(), before if right else before[before[:, 1] != 1])
    np.testing.assert_array_equal(mot(only="machine"), before)
    (label, _) = sorted(project.explain("walk/000010").labels, key=lambda one: one["track"])
    assert label["review"] == ("confirmed" if right else "rejected")
    counts = project.status().review.tracks
    assert (counts.confirmed, counts.rejected, counts.boxes) == (right, not right, 30 * right)


def test_a_confirmed_track_is_unknown_where_unseen_and_denies_nothing(project, track, tmp_path):
    project.review_track(1, name="dog")
    images, boxes = coco(project, tmp_path / "all")
    dogs = [box for box in boxes if box["class"] == "dog"]
    assert [box["image_id"] for box in dogs if box["iscrowd"]] == list(GAP)
    assert (len(dogs), len(boxes)) == (30, 30 + len(LATER + CROSSING))
    assert not any("score" in box for box in dogs)
    assert not any(dogs[0]["category_id"] in image["neg_category_ids"] for image in images)

    images, boxes = coco(project, tmp_path / "people", only="human")
    assert len(images) == len(boxes) == len(FIRST)
    assert all(i["not_exhaustive_category_ids"] and not i["neg_category_ids"] for i in images)


def test_tracks_are_split_and_joined(project, track, mot):
    assert project.review_track(1, split=12)["right"].null_count() == 4
    assert spans(mot()) == [(1, 11), (2, 18), (12, 30), (45, 60)]
    project.review_track(project.tracks().filter(first=12)["track"].item(), join=3)
    rows = mot()
    assert spans(rows) == [(1, 11), (2, 18), (12, 60)]
    assert rows[rows[:, 8] == 0, 0].tolist() == [*GAP, *range(31, 45)]
    assert rows[rows[:, 0] == 36, 3] == pytest.approx(50 + 70 * 6 / 15, abs=1)


def test_a_key_frames_neighbours_follow_it(project, track, mot):
    before = mot()
    project.review_track(3, boxes={50: (220, 140, 250, 210)})
    lower = (mot() - before)[before[:, 1] == 3, 3]
    np.testing.assert_allclose(lower, [20 - 2 * abs(f - 50) for f in range(45, 61)], atol=0.5)
    project.review_track(3, boxes={58: (236, 140, 266, 210), 42: (204, 120, 234, 190)})
    rows = mot()
    rows = rows[rows[:, 1] == 3]
    np.testing.assert_allclose(rows[8:17, 3], 140, atol=0.5)
    assert rows[:4, [0, 8]].tolist() == [[42, 1], [43, 0], [44, 0], [45, 1]]


def test_answers_outlast_a_run_that_renumbers_and_shifts_the_tracks(project, track, mot):
    project.review_track(1, right=True)
    project.review_track(2, right=False)
    confirmed = mot()[mot()[:, 1] == 1]
    longer = FIRST + walker(range(31, 36))
    shifted = [(f, a + 1, b + 1, c + 1, d + 1, s, k) for f, a, b, c, d, s, k in longer + CROSSING]
    track(walker(range(1, 9), x=0, y=300) + walker(range(1, 13), x=0, y=400) + shifted, "new.txt")
    rows = mot()
    assert spans(rows) == [(1, 8), (1, 12), (1, 30), (31, 35)]
    np.testing.assert_array_equal(rows[rows[:, 1] == 1], confirmed)
    assert 2 not in rows[:, 1]

    track(LATER, "lost.txt")
    assert spans(mot()) == [(1, 30), (45, 60)]


def test_a_rerun_that_loses_a_rejected_track_keeps_the_one_that_crossed_it(project, track, mot):
    project.review_track(1, right=False)
    track([(f, a + 2, *rest) for f, a, *rest in CROSSING], "new.txt")
    assert spans(mot()) == [(2, 18)]


def test_joined_3d_tracks_reach_kitti_and_cvat_with_their_gap_filled(project, tmp_path):
    frames = np.r_[0:8, 60:68]
    cars = np.array([drives.car(3 if frame < 8 else -3, 20) for frame in frames])
    root = drives.write_drive(tmp_path / "kitti")
    drives.write(root / "det/Car/0001.txt", drives.detection_lines(frames, cars, np.ones(16)))
    project.add(root / "det/Car", as_="machine")
    project.label()
    assert project.review_track(2, join=1)["track", "boxes", "right"].rows() == [(1, 68, True)]
    for format in ("cvat-video", "kitti-tracking"):
        project.export(tmp_path / format, format=format)
        boxes = formats.read(tmp_path / format).dataset.boxes
        assert (boxes.height, boxes["track"].n_unique()) == (68, 1)
    across = boxes["box3d"].list.get(3).to_numpy()
    np.testing.assert_allclose(across, np.interp(range(68), [7, 60], [3, -3]), atol=0.05)


def test_a_bad_answer_is_refused_whole(project, track):
    for changes, message in [
        ({"track": 9, "right": True}, "no track 9"),
        ({"track": 1}, "Say what to do"),
        ({"track": 1, "name": "cat"}, "cat"),
        ({"track": 1, "split": 1}, "runs from frame 1 to 30"),
        ({"track": 1, "join": 1}, "itself"),
        ({"track": 1, "boxes": {99: (1, 1, 9, 9)}}, "no frame 99"),
        ({"track": 1, "boxes": {5: (700, 1, 720, 9)}}, "covers nothing"),
        ({"track": 1, "boxes": {5: (1, 1, 9)}}, "x1, y1, x2, y2"),
        ({"track": 1, "right": True, "sequence": "run"}, "walk"),
    ]:
        with pytest.raises(LabelwrightError, match=message):
            project.review_track(**changes)
    assert project.tracks().select(pl.col("right").is_null().all()).item()
