"""From a clip to tracks, with a detector."""

import numpy as np
import pytest
from PIL import Image

from labelwright.core.errors import LabelwrightError
from tests import blobs
from tests.clips import write_video
from tests.tracking.scenes import read_tracks, walker, write_detections

LENGTH, HIDDEN, FLICKER = 61, (19, 20, 21, 22), 50


@pytest.fixture
def clip(photos):
    """A red box crosses, but for a few frames; a green one shows on a single frame."""
    frames = np.zeros((LENGTH, 150, 200, 3), np.uint8)
    for number, frame in enumerate(frames, 1):
        frame[20:80, 2 * number : 2 * number + 40, 0] = 255 * (number not in HIDDEN)
    frames[FLICKER - 1, 100:140, 20:60, 1] = 255
    return write_video(photos / "clip.mp4", list(frames), crf="0")


def test_a_clip_is_tracked_unless_that_is_turned_off(project, label, clip, tmp_path):
    assert label().computed == LENGTH
    project.export(tmp_path / "tracked", format="mot")
    rows = read_tracks(tmp_path / "tracked", "clip")
    assert (len(rows), set(rows[:, 1])) == (LENGTH, {1})
    assert len(list((tmp_path / "tracked/clip/img1").iterdir())) == LENGTH
    (found,) = project.explain(f"{clip}#frame=3").labels
    assert [claim["source"] for claim in found["claims"]] == ["detector", "tracker"]

    assert label(tracks=False).computed == 0
    assert project.export(tmp_path / "plain", format="mot").boxes == LENGTH - len(HIDDEN) + 1


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_an_unobserved_box_is_painted_out(project, label, clip, tmp_path, format):
    label()
    assert project.export(tmp_path / "out", format=format).boxes == LENGTH - len(HIDDEN)
    (picture,) = (tmp_path / "out").glob("images/**/clip_000020.*")
    assert Image.open(picture).getpixel((60, 50)) == pytest.approx((114, 114, 114), abs=3)


def test_frames_between_key_frames_have_tracks_and_train_no_detector(
    project, label, clip, detector, tmp_path
):
    assert label(key_frames=5).computed == blobs.calls(detector) == 13
    project.export(tmp_path / "tracks", format="mot", pictures=False)
    rows = read_tracks(tmp_path / "tracks", "clip")
    np.testing.assert_allclose(rows[:, 2], 2 * np.arange(1, LENGTH + 1), atol=2)
    result = project.export(tmp_path / "set", pictures=False)
    assert (result.images, result.boxes, result.left_out) == (13, 12, {"between_key_frames": 48})
    assert "between_key_frames" in project.explain(f"{clip}#frame=3").labels[0]["reasons"]
    assert label(key_frames=1).computed == 48


def test_added_detections_and_a_model_share_a_run(project, label, photos, clip, tmp_path):
    blobs.draw(photos / "photo.png", (blobs.BLUE, (10, 10, 50, 50)))
    file = write_detections(tmp_path / "walk", walker(range(1, 11)))
    project.add(file, as_="machine", covers="red")
    label()
    images = blobs.read_coco(project.export(tmp_path / "out", gaps="partial") and tmp_path / "out")
    assert (images["photo.png"]["absent"], images["000001"]["absent"]) == ({"red", "green"}, set())
    result = project.export(tmp_path / "mot", format="mot", classes="red", pictures=False)
    assert (result.boxes, result.left_out) == (LENGTH + 10, {"in_no_clip": 1})


def test_a_persons_box_stays_in_the_track_that_it_corrects(project, label, clip, tmp_path):
    label()
    (tmp_path / "clip/gt").mkdir(parents=True)
    (tmp_path / "clip/gt/gt.txt").write_text("30,-1,55,20,45,60,1,-1,-1,-1\n")
    project.add(tmp_path / "clip", covers="red")
    project.export(tmp_path / "out", format="mot", pictures=False)
    rows = read_tracks(tmp_path / "out", "clip")
    assert (len(rows), set(rows[:, 1]), rows[29, 2]) == (LENGTH, {1}, 55)


def test_numbered_images_are_tracked_only_when_asked_and_say_so(label, photos):
    for number in range(1, 9):
        blobs.draw(photos / f"frame_{number:03}.png", (blobs.RED, (number, 10, number + 40, 50)))
    assert any("--sequence" in note for note in label().notes)
    assert "Tracks kept: 1; sequences: 1." in label(sequence=True).notes


def frames_of(picked):
    return [int(path.rpartition("=")[2]) for path in picked.items]


def test_pick_finds_where_hindsight_and_the_frame_disagree(project, label, clip):
    label()
    picked = project.pick(2, random_share=0)
    assert picked.how == ["hindsight"] * 2
    assert sorted(frames_of(picked))[0] in HIDDEN and FLICKER in frames_of(picked)


@pytest.mark.parametrize(
    "text", ["time\n0.2\n2\n", "Video;Time;Who\nclip.mp4;0:00,2;a\nCLIP;2 s;b\n", "frame\n6\n51\n"]
)
def test_pick_takes_each_events_frame_first(project, clip, tmp_path, text):
    project.init(classes="red")
    project.add(clip)
    (tmp_path / "events.csv").write_text(text)
    picked = project.pick(3, events=tmp_path / "events.csv")
    assert (frames_of(picked)[:2], picked.how) == ([6, 51], ["event"] * 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time\n2024-05-01 10:00:00\n", "line 2: .* not a time from the clip's start"),
        ("clip,time\nother,1\n", "line 2: there is no clip 'other'"),
        ("time\n900\n", "No event .* lies within a clip"),
        ("when,why\n1,a\n", "needs a column `time`"),
    ],
)
def test_events_that_cannot_be_placed_are_named(project, clip, tmp_path, text, message):
    project.init(classes="red")
    project.add(clip)
    (tmp_path / "events.csv").write_text(text)
    with pytest.raises(LabelwrightError, match=message):
        project.pick(3, events=tmp_path / "events.csv")


def test_imported_detections_outrank_a_named_detector_as_on_stills(
    project, label, clip, detector, tmp_path
):
    found = write_detections(tmp_path / "found", walker(range(1, LENGTH + 1), y=70))
    project.add(found, images=clip, as_="machine", covers="red")
    assert (label(classes="red").computed, blobs.calls(detector)) == (0, 0)
    assert set(project.labels().filter("keep")["y1"].round()) == {70}

    assert label(classes="red,green").computed == LENGTH
    labels = project.labels()
    assert set(labels.filter(labels["class"] == "red")["y1"].round()) == {70}
    assert labels.filter(labels["class"] == "green")["reasons"][0][0] == "flicker"
    (red,) = project.explain(f"{clip}#frame={FLICKER}").labels
    assert [claim["source"] for claim in red["claims"]] == ["dataset det", "tracker"]

    project.remove("det")
    label(classes="red")
    assert project.labels().filter("keep")["y1"].is_between(15, 21).all()
