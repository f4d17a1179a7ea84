"""What people settled on a clip outlasts other runs, files, frames and classes."""

import shutil

import numpy as np
import polars as pl
import pytest

from labelwright import Project, formats
from tests.clips import write_video
from tests.lidar import drives
from tests.stored_projects import ARCHIVES
from tests.tracking.scenes import read_tracks, walker, write_detections

INFO = {"frameRate": 10, "seqLength": 60, "imWidth": 640, "imHeight": 480}


@pytest.fixture
def add(project, tmp_path):
    def run(rows, name="det.txt", label=True):
        file = write_detections(tmp_path / "walk", rows, name, **INFO)
        project.add(file, as_="machine", covers="person", name=name)
        if label:
            project.label()

    return run


@pytest.fixture
def spans(project, tmp_path):
    """By id, the first and last frame of each track in a MOT export."""

    def export(sequence="walk", **options):
        project.export(tmp_path / "mot", format="mot", overwrite=True, pictures=False, **options)
        rows = read_tracks(tmp_path / "mot", sequence).astype(int)
        return {t: tuple(rows[rows[:, 1] == t, 0][[0, -1]]) for t in set(rows[:, 1])}

    return export


def film(path, top=20, length=20):
    frames = np.zeros((length, 150, 200, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[top : top + 60, 2 * number : 2 * number + 40, 0] = 255
    return write_video(path, list(frames), crf="0")


def test_a_track_that_gains_frames_stays_answered_and_leaves_them_unknown(
    project, add, spans, tmp_path
):
    add(walker(range(10, 31)))
    project.review_track(1, right=True)
    add(walker(range(8, 32)), "more.txt")
    assert project.tracks().filter("keep")["track", "right"].rows() == [(1, True)]
    assert spans() == {1: (10, 30)}
    project.export(tmp_path / "set", format="parquet")
    boxes = formats.read(tmp_path / "set").dataset.boxes
    assert (boxes.height, boxes["ignore"].sum()) == (24, 3)


def test_a_run_that_swaps_two_objects_doubles_neither(project, add, spans):
    right, left = walker(range(1, 61), speed=4), walker(range(1, 61), x=260, speed=-4, y=54)
    add(right + left)
    for track in (1, 2):
        project.review_track(track, split=30, right=True)
    for track in (3, 4):
        project.review_track(track, right=True)
    add(right[:30] + left[30:], "bounce.txt")
    assert spans() == {1: (1, 29), 2: (1, 29), 3: (30, 60), 4: (30, 60)}


@pytest.mark.parametrize("right", [True, False])
def test_an_object_that_stays_beside_a_judged_one_is_kept(project, add, spans, right):
    def pair(shift):
        return walker(range(1, 41), x=20 + shift) + walker(range(1, 41), x=28 + shift, y=52)

    add(pair(0))
    project.review_track(1, right=right)
    add(pair(1), "new.txt")
    assert project.tracks()["right", "boxes"].rows() == [(right, 40), (None, 40)]
    assert len(spans()) == 1 + right


def test_a_rejected_track_stays_away_when_its_boxes_shift_and_grow(project, add, spans):
    other = walker(range(1, 61), y=300)
    add(walker(range(1, 31)) + other)
    (wrong,) = project.tracks().filter(last=30)["track"]
    project.review_track(wrong, right=False)
    add(walker(range(1, 41), x=27, y=55) + other, "new.txt", label=False)
    assert wrong not in spans()
    project.label()
    assert list(spans().values()) == [(1, 60)]


def test_a_second_file_and_a_chosen_dataset_lie_below_reviewed_tracks(project, add, spans):
    rows = walker(range(1, 31)) + walker(range(5, 41), y=300)
    add(rows)
    project.review_track(1, right=False)
    project.review_track(2, right=True)
    add([(f, a + 2, b, c + 2, *rest) for f, a, b, c, *rest in rows], "new.txt", label=False)
    assert spans() == spans(datasets="det.txt") == {2: (5, 40)}
    for name in ("det.txt", "new.txt"):
        project.remove(name)
    assert spans() == {2: (5, 40)}


def test_ids_stay_beside_a_persons_dataset_with_tracks_of_its_own(project, add, spans, tmp_path):
    add(walker(range(1, 31)))
    project.review_track(1, right=True)
    truth = tmp_path / "walk" / "gt" / "gt.txt"
    truth.parent.mkdir()
    truth.write_text("".join(f"{frame},1,400,300,30,70,1,1,1\n" for frame in range(1, 61)))
    (truth.parent / "labels.txt").write_text("dog\n")
    project.add(truth, as_="human")
    assert spans() == {1: (1, 30), 3: (1, 60)}
    project.export(tmp_path / "set", format="parquet")
    boxes = formats.read(tmp_path / "set").dataset.boxes
    assert set(boxes["class", "track"].rows()) == {("person", 1), ("dog", 3)}


def test_kitti_tracking_has_the_ids_that_people_saw(project, tmp_path):
    root = drives.write_drive(tmp_path / "kitti")

    def track(name, places):
        cars = np.array([drives.car(across, 20) for across in places for _ in range(8)])
        lines = drives.detection_lines(np.tile(np.arange(8), len(places)), cars, np.ones(len(cars)))
        project.add(
            drives.write(root / name / "Car/0001.txt", lines).parent, as_="machine", name=name
        )
        project.label()

    track("first", [3])
    project.review_track(1, right=True)
    track("second", [-4, 3])
    project.export(tmp_path / "out", format="kitti-tracking")
    boxes = formats.read(tmp_path / "out").dataset.boxes
    assert set(boxes["track"]) == set(project.tracks()["track"]) and boxes.height == 16
    assert boxes.filter(track=1)["box3d"].list.get(3).to_list() == pytest.approx([3] * 8, abs=0.1)


def test_answers_stay_with_their_video_and_not_with_its_name(project, label, photos, spans):
    video = film(photos / "walk.mp4")
    label(classes="red")
    project.review_track(1, right=False)
    original = video.read_bytes()
    film(video, top=22)
    label(classes="red")
    assert project.tracks()["right"].to_list() == [None]
    assert list(spans().values()) == [(1, 20)]
    assert project.status().review.tracks.set_aside == {"walk": 1}

    (photos / "first.mp4").write_bytes(original)
    label(classes="red")
    assert project.tracks("first")["track", "right"].rows() == [(1, False)]
    assert not project.status().review.tracks.set_aside


def test_answers_made_before_the_video_came_stay_with_that_video(project, label, photos, tmp_path):
    rows = [(f, 2 * f - 2, 20, 2 * f + 38, 80, 0.9, 0) for f in range(1, 21)]
    project.add(write_detections(tmp_path / "walk", rows), as_="machine", covers="red")
    project.label()
    project.review_track(1, right=True)
    for top, verdict in ((20, True), (22, None)):
        film(photos / "walk.mp4", top)
        label(classes="red")
        assert project.tracks()["right"].to_list() == [verdict]


@pytest.mark.parametrize("right", [True, False])
def test_a_verdict_holds_on_the_frames_that_a_higher_rate_adds(
    project, label, photos, tmp_path, right
):
    film(photos / "walk.mp4", length=21)
    label(classes="red", fps=12.5, learn=False)
    project.review_track(1, right=right)
    label(classes="red", fps=25, learn=False)
    assert project.tracks()["track", "right"].rows() == [(1, right)]
    project.export(tmp_path / "set", format="parquet", pictures=False)
    boxes = formats.read(tmp_path / "set").dataset.boxes
    assert boxes["track"].to_list() == [1] * 21 * right and not boxes["ignore"].any()
    assert boxes["score"].count() == 10 * right


def test_tracks_follow_their_class(project, add, tmp_path):
    def exported():
        project.export(tmp_path / "set", format="parquet", gaps="partial", overwrite=True)
        return set(formats.read(tmp_path / "set").dataset.boxes["track", "class"].rows())

    project.init("person,dog,cat")
    add(walker(range(1, 31)) + walker(range(2, 31), y=300))
    project.review_track(1, name="dog")
    project.merge_classes("dog,cat", "pet")
    assert exported() == {(1, "pet"), (2, "person")}
    project.remove_class("pet")
    assert exported() == set(project.tracks()["track", "class"].rows()) == {(2, "person")}
    project.undo_classes()
    assert project.tracks().filter(pl.col("right"))["track", "class"].rows() == [(1, "pet")]


def test_a_track_stored_without_an_id_keeps_the_one_that_it_had(tmp_path):
    shutil.unpack_archive(ARCHIVES / "format-6.zip", tmp_path)
    project = Project(tmp_path / "photos")
    assert project.tracks()["track", "boxes", "right"].rows() == [(1, 12, True)]
    project.label(tracks=False)
    assert project.tracks()["track", "boxes", "right"].rows() == [(1, 12, True)]
