"""What answers on tracks teach, and what certifies tracked labels."""

import numpy as np
import pytest

from labelwright.core.progress import silent
from labelwright.detection.labels.track_verdicts import track_verdicts
from labelwright.store.workspace import open_workspace
from tests.clips import write_video
from tests.tracking.scenes import read_tracks, walker, write_detections

INFO = {"frameRate": 10, "seqLength": 40, "imWidth": 640, "imHeight": 480}


def film(path, top, length=8):
    frames = np.zeros((length, 150, 200, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[top : top + 60, 2 * number : 2 * number + 40, 0] = 255
        frame[100:140, 150:190, 1] = 255
    return write_video(path, list(frames), crf="0")


def test_label_learns_from_a_few_boxes_of_each_judged_track(project, label, photos):
    film(photos / "clip.mp4", 20, 20)
    assert label().learned is None
    for track, name in project.tracks()["track", "class"].rows():
        project.review_track(track, right=name == "red")
    learned = label().learned
    assert (learned["by_class"]["red"]["objects"], learned["by_class"]["green"]["refused"]) == (
        4,
        4,
    )
    assert not any(row["complete_pictures"] for row in learned["by_class"].values())
    assert label(learn=False).learned is None


def test_a_confirmed_dropped_track_is_unknown_in_its_gaps_and_teaches_nothing_there(
    project, tmp_path
):
    seen = [frame for frame in range(1, 41) if frame % 4 < 2]
    rows = walker(range(1, 41), y=300) + walker(seen, score=0.45)
    project.add(write_detections(tmp_path / "walk", rows, **INFO), as_="machine", covers="person")
    project.label(threshold=0.5)
    project.review_track(project.tracks().filter(keep=False)["track"].item(), right=True)
    project.export(tmp_path / "out", format="mot")
    own = read_tracks(tmp_path / "out", "walk")
    own = own[own[:, 3] < 100]
    assert (own[:, 0].tolist(), own[own[:, 8] > 0, 0].tolist()) == ([*range(1, 41)], seen)
    with open_workspace(project.folder, "read") as workspace:
        taught = (track_verdicts(workspace, silent)["x1"].to_numpy() - 20) / 2
    assert len(taught) == 4 and set(taught.round()) < set(seen)


@pytest.mark.parametrize("clips", [1, 12])
def test_tracked_labels_are_certified_by_the_clip(project, label, photos, tmp_path, clips):
    for number in range(clips):
        film(photos / f"{number}.mp4", 2 * number, 4)
    label(classes="red", learn=False)
    project.export(tmp_path / "truth", format="cvat-video", pictures=False)
    for file in (tmp_path / "truth").rglob("*.xml"):
        file.write_text(file.read_text().replace('source="auto"', 'source="manual"'))
    project.pick(3 * clips, strategy="audit")
    project.review(answers=tmp_path / "truth")
    result = label(classes="red", precision=0.5)
    assert (result.certificate["groups"], result.states["accepted"]) == (clips, 48 * (clips > 1))
    assert any("one sample" in note for note in result.notes) == (clips == 1)
