from dataclasses import replace

import numpy as np
import pytest

from labelwright.methods.lidar.geometry import paired_iou3d, wrapped
from labelwright.methods.lidar.hindsight import Drive, track
from tests.lidar import drives
from tests.lidar.drives import PROJECTION, car, clip, detected, true_boxes
from tests.methods.all_pairs import iou3d


def kept(tracks):
    return tracks.verdicts.keep[tracks.tracks]


def overlap(frames, boxes, true_frames, truth):
    """Each true box's best IoU on its frame."""
    return (iou3d(truth, boxes) * (true_frames[:, None] == frames)).max(axis=1)


def test_one_size_one_front_and_a_closer_path():
    frames, truth = true_boxes()
    seen_frames, seen, scores = detected(frames, truth)
    seen[::7, 6] -= np.pi
    tracks = track(clip(seen_frames, seen, scores), Drive(PROJECTION))
    boxes = tracks.box3d[kept(tracks)]
    assert tracks.verdicts.keep.sum() == 3
    assert tracks.verdicts.flicker.sum() >= 20
    assert len(np.unique(boxes[:, :3], axis=0)) == 3
    assert abs(wrapped(boxes[:, 6] - np.pi / 2)).max() < 0.1
    before = overlap(seen_frames, seen, frames, truth).mean()
    assert overlap(tracks.frames[kept(tracks)], boxes, frames, truth).mean() > before + 0.05


def test_the_scale_of_the_scores_changes_nothing():
    frames, boxes, scores = detected(*true_boxes())
    raw, squashed = (
        track(clip(frames, boxes, s), Drive(PROJECTION)) for s in (scores, 1 / (1 + 1.5**-scores))
    )
    assert np.array_equal(raw.box3d, squashed.box3d)
    assert np.array_equal(kept(raw), kept(squashed))


def test_detections_that_were_already_filtered_all_stay():
    frames, truth = true_boxes()
    scores = np.tile([0.55, 0.7, 0.99], drives.FRAMES)
    assert kept(track(clip(frames, truth, scores), Drive(PROJECTION))).sum() == len(truth)


def test_a_faint_object_outlasts_a_threshold_that_took_some_of_its_frames():
    frames, truth = true_boxes()
    scores = np.tile([5.0, 8, 9], drives.FRAMES) + np.linspace(0, 0.5, len(frames))
    left = (scores > 6) | (frames % 8 < 6) | (frames == drives.FRAMES - 1)
    left &= (scores > 6) | (frames % 8 != 3)
    tracks = track(clip(frames[left], truth[left], scores[left]), Drive(PROJECTION))
    assert tracks.verdicts.keep.sum() == 3


@pytest.mark.parametrize("length", [1, 2, 3])
def test_very_short_drives(length):
    frames, truth = true_boxes(np.zeros(length))
    tracks = track(clip(frames, truth), Drive(PROJECTION))
    assert kept(tracks).sum() == len(truth)
    assert overlap(tracks.frames, tracks.box3d, frames, truth).min() > 0.99


def test_frames_far_apart_are_not_linked():
    frames, truth = true_boxes()
    sparse = replace(clip(frames, truth), rate=2)
    tracks = track(sparse, Drive(PROJECTION))
    assert tracks.verdicts.keep.sum() == len(truth)
    assert tracks.box3d == pytest.approx(truth, abs=1e-3)


def test_one_class_by_vote_and_one_box_an_object():
    frames = np.sort(np.append(np.arange(12), [3, 4]))
    classes = (np.diff(frames, prepend=-1) == 0) | (frames == 8)
    boxes = np.tile(car(3, 20), (14, 1))
    tracks = track(clip(frames, boxes, classes=classes.astype(int)), Drive(PROJECTION))
    assert tracks.frames.tolist() == list(range(12))
    assert tracks.shares.argmax(axis=1).tolist() == [0]


def test_hidden_and_out_of_view_boxes_stay_unobserved():
    boxes = np.tile([car(0, 8), car(0, 14), car(5, 20), car(0, -15)], (8, 1))
    boxes[::4, 0] = 2.5
    tracks = track(clip(np.repeat(np.arange(8), 4), boxes), Drive(PROJECTION))
    assert kept(tracks).all()
    assert tracks.observed.reshape(4, 8).mean(axis=1).tolist() == [1, 0, 1, 0]
    assert np.isnan(tracks.boxes[-8:]).all()


def test_sweeps_say_which_boxes_their_frames_support():
    frames, box = np.array([0, 1, 2, 3, 6, 7, 8, 9]), car(5, 15)
    points, nothing = drives.near_faces(box), np.array([[-30.0, 0, 30]])
    drive = Drive(PROJECTION, sweeps=[(1, points), (2, nothing), (4, points)])
    tracks = track(clip(frames, np.tile(box, (8, 1))), drive)
    assert tracks.frames[~tracks.observed].tolist() == [2, 5]


def test_pooled_points_correct_a_box_that_every_detection_misplaces():
    truth = car(5, 15)
    seen = clip(np.arange(8), np.tile(car(5.18, 15.3), (8, 1)))
    sweeps = [(at, part) for at, part in enumerate(np.split(drives.near_faces(truth), 6))]
    without, fitted = (track(seen, Drive(PROJECTION, sweeps=s)).box3d for s in ((), sweeps))
    assert paired_iou3d(without, np.tile(truth, (8, 1))).max() < 0.75
    assert paired_iou3d(fitted, np.tile(truth, (8, 1))).min() > 0.9


def test_poses_take_out_the_vehicle_s_own_lurches():
    travelled = np.cumsum(np.random.default_rng(1).uniform(0, 0.8, drives.FRAMES))
    frames, truth = true_boxes(travelled)
    poses = np.tile(np.eye(4), (drives.FRAMES, 1, 1))
    poses[:, 2, 3] = travelled
    errors = []
    for given in (None, poses):
        tracks = track(clip(*detected(frames, truth)), Drive(PROJECTION, given))
        rows = kept(tracks)
        errors.append(1 - overlap(tracks.frames[rows], tracks.box3d[rows], frames, truth).mean())
    assert errors[1] < 0.8 * errors[0]
