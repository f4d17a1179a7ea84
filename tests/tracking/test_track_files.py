"""MOT and CVAT files as other tools write them."""

import pytest

from labelwright import formats
from labelwright.core.errors import LabelwrightError
from tests import blobs
from tests.clips import HEIGHT, WIDTH, write_video
from tests.lidar.drives import write
from tests.tracking.scenes import read_tracks


def lines(tail, frames=(1, 2), track=-1):
    return [f"{frame},{track},10,20,30,40,{tail}" for frame in frames]


@pytest.mark.parametrize("tail", ["0.9", "0.9,1", "0.9,-1,-1", "0.9,-1,-1,-1"])
@pytest.mark.parametrize("added", ["found", "found/gate.txt"])
def test_detections_are_known_whatever_their_files_name(tmp_path, tail, added):
    write(tmp_path / "found/gate.txt", lines(tail))
    imported = formats.read(tmp_path / added)
    assert (imported.format, imported.dataset.images["sequence"][0]) == ("mot", "gate")


@pytest.mark.parametrize("tail", ["", ",-1", ",-1,-1"])
def test_numbered_classes_are_kept_apart(project, tmp_path, tail):
    file = write(tmp_path / "walk/det.txt", lines(f"0.9,0{tail}") + lines(f"0.8,2{tail}"))
    with pytest.raises(LabelwrightError, match=r"class_0, class_2.*--map"):
        project.add(file, as_="machine", covers="person,car")
    added = project.add(file, as_="machine", mapping="class_0=person,class_2=car")
    assert (added.covers, added.boxes) == (["person", "car"], 4)


def test_true_tracks_of_one_class_are_objects_whatever_its_number(tmp_path):
    boxes = formats.read(write(tmp_path / "walk/gt/gt.txt", lines("1,3,1", track=1))).dataset.boxes
    assert boxes["ignore"].to_list() == [False, False]


@pytest.mark.parametrize(("name", "low"), [("gate.txt", 0), ("gt/gt.txt", 0.5)])
def test_a_machines_seventh_value_is_its_score(tmp_path, name, low):
    file = write(tmp_path / name, lines("1,-1,-1,-1", [1]) + lines(f"{low},-1,-1,-1", [2]))
    boxes = formats.read(file, detections=True).dataset.boxes
    assert boxes["score", "ignore"].rows() == [(1, False), (low, False)]


def test_sequences_of_one_name_stay_apart_and_an_empty_one_is_named(tmp_path):
    for site in ("north", "south"):
        write(tmp_path / site / "walk/det/det.txt", lines(0.9))
    empty = write(tmp_path / "idle/det/det.txt", [])
    imported = formats.read(tmp_path)
    assert set(imported.dataset.images["sequence"]) == {"north-walk", "south-walk"}
    assert str(empty) in imported.notes[0]
    with pytest.raises(LabelwrightError, match=r"is empty.*give it a seqinfo\.ini"):
        formats.read(empty)


@pytest.mark.parametrize("first", [0, 1])
def test_a_frame_0_is_the_first_image(tmp_path, first):
    write(tmp_path / "walk/seqinfo.ini", ["[Sequence]", "seqLength=2"])
    pictures = [blobs.draw(tmp_path / f"walk/img1/{first + n:06d}.png") for n in (0, 1)]
    dataset = formats.read(write(tmp_path / "walk/det/det.txt", lines(0.9, [0]))).dataset
    assert dataset.images["path"].to_list() == list(map(str, pictures))
    assert dataset.boxes["image"].to_list() == [0]


def test_a_frame_0_is_a_videos_first(project, tmp_path):
    video = write_video(tmp_path / "clip.mp4", 2)
    project.add(write(tmp_path / "det.txt", lines(0.9, [0, 1])), images=video)
    project.export(tmp_path / "out")
    assert set(blobs.read_coco(tmp_path / "out")) == {"clip.mp4#frame=1", "clip.mp4#frame=2"}


def test_detections_from_0_that_came_before_their_video_can_be_mended(project, tmp_path):
    file = write(tmp_path / "clip/det.txt", lines(0.9, [0, 1]))
    project.add(file)
    project.add(write_video(tmp_path / "clip.mp4", 2))
    assert any("a frame behind" in note for note in project.label().notes)
    project.add(file, replace=True)
    assert not any("a frame behind" in note for note in project.label().notes)
    project.export(tmp_path / "out", format="mot")
    assert read_tracks(tmp_path / "out", "clip")[:, 0].tolist() == [1, 2]
    assert len(list((tmp_path / "out/clip/img1").iterdir())) == 2


@pytest.mark.parametrize("video_first", [True, False])
def test_a_video_and_its_extracted_frames_share_a_split(project, tmp_path, video_first):
    video = write_video(tmp_path / "walk.mp4", 2)
    for frame in (1, 2):
        patch = (blobs.RED, (frame, 0, 9, 9))
        blobs.draw(tmp_path / f"walk/img1/{frame:06d}.png", patch, size=(WIDTH, HEIGHT))
    truth = write(tmp_path / "walk/gt/gt.txt", lines(1))
    added = [project.add(path) for path in (video, truth)[:: 1 if video_first else -1]]
    assert any("--images VIDEO" in note for note in added[1].notes) == video_first
    project.add(truth, images=video, name="on-video")
    assert project.export(tmp_path / "out", format="mot").splits == {"train": 4}


def test_pick_says_why_it_needs_frames(project, tmp_path):
    project.add(write(tmp_path / "walk/det.txt", lines(0.9)), as_="machine")
    with pytest.raises(LabelwrightError, match="labels have no images"):
        project.pick(1)


SPAN = "<mode>interpolation</mode><start_frame>0</start_frame><stop_frame>2</stop_frame>"


def track(task, frame):
    box = 'xtl="1" ytl="1" xbr="9" ybr="9"'
    return (
        f'<track id="{task}" label="cat" task_id="{task}"><box frame="{frame}" {box}/>'
        f'<box frame="{frame + 1}" {box} outside="1"/></track>'
    )


def test_a_cvat_project_counts_each_video_from_its_own_start(tmp_path):
    tasks = (f"<task><id>{n}</id><source>v{n}.mp4</source>{SPAN}</task>" for n in (1, 2))
    meta = f"<meta><project><tasks>{''.join(tasks)}</tasks></project></meta>"
    file = write(
        tmp_path / "a.xml", [f"<annotations>{meta}{track(1, 0)}{track(2, 4)}</annotations>"]
    )
    dataset = formats.read(file).dataset
    frames = dataset.images["sequence", "frame"]
    assert frames.rows() == [(name, n) for name in ("v1", "v2") for n in (1, 2, 3)]
    assert frames[dataset.boxes["image"]].rows() == [("v1", 1), ("v2", 2)]


def test_cvat_jobs_are_named_after_their_folders(tmp_path):
    for name in ("gate", "yard"):
        job = f"<annotations><meta><job>{SPAN}</job></meta>{track(1, 0)}</annotations>"
        write(tmp_path / name / "annotations.xml", [job])
    assert set(formats.read(tmp_path).dataset.images["sequence"]) == {"gate", "yard"}
