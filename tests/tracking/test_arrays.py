from dataclasses import replace

import numpy as np
import pytest

from labelwright.methods.tracking import paths
from labelwright.methods.tracking.hindsight import track
from labelwright.methods.tracking.scores import less_clutter
from tests.tracking.scenes import clip_of, walker

ALL = range(1, 61)
SEEN = [frame for frame in ALL if not 25 <= frame < 35]


def kept(tracks):
    """The rows of each kept track."""
    return [np.flatnonzero(tracks.tracks == t) for t in np.flatnonzero(tracks.verdicts.keep)]


def test_a_gap_is_filled_on_the_path_and_marked_unobserved():
    tracks = track(clip_of(walker(SEEN)))
    (rows,) = kept(tracks)
    assert tracks.frames[rows].tolist() == list(ALL)
    assert tracks.frames[~tracks.observed].tolist() == list(range(25, 35))
    np.testing.assert_allclose(tracks.boxes, np.array(walker(ALL))[:, 1:5], atol=0.5)


def test_two_who_cross_while_one_is_hidden_keep_their_identities():
    tracks = track(clip_of(walker(ALL, 20, speed=3) + walker(SEEN, 200, speed=-3)))
    speeds = [np.diff(tracks.boxes[rows, 0]) for rows in kept(tracks)]
    assert [len(speed) for speed in speeds] == [59, 59]
    np.testing.assert_allclose(speeds, [[3] * 59, [-3] * 59], atol=0.3)


@pytest.mark.parametrize(
    "scale", [lambda s: s, lambda s: 100 * s, lambda s: np.log(s / (1 - s)), lambda s: s - 7]
)
def test_weak_detections_support_a_track_and_clutter_makes_none_on_any_scale(scale):
    generator = np.random.default_rng(0)
    clutter = [row for f in ALL for row in walker([f], *generator.uniform(200, 2000, 2), score=0.2)]
    rows = walker(SEEN) + walker(range(25, 35), score=0.2) + clutter
    tracks = track(clip_of([(*row[:5], scale(row[5]), 0) for row in rows]))
    (own,) = kept(tracks)
    assert tracks.observed[own].sum() == 60


def test_a_confident_flicker_is_dropped_and_a_steady_faint_object_is_kept():
    tracks = track(clip_of(walker(ALL) + walker(ALL, y=200, score=0.55) + walker([9, 10], y=400)))
    assert tracks.verdicts.keep.tolist() == [True, True, False]
    assert tracks.verdicts.flicker.tolist() == [False, False, True]


def test_a_track_takes_its_class_by_vote():
    tracks = track(clip_of([walker([f], kind=int(f % 5 > 0))[0] for f in ALL]))
    np.testing.assert_allclose(tracks.shares, [[0.2, 0.8]])


def test_smoothing_removes_noise_but_keeps_the_cameras_shake():
    generator = np.random.default_rng(0)
    rows = np.array([row for n in range(6) for row in walker(ALL, y=100 * n + 50)])
    rows[:, 1:5] += np.tile(generator.normal(0, 4, (61, 2)), 2)[rows[:, 0].astype(int)]
    noisy = rows.copy()
    noisy[:, 1:5] += generator.normal(0, 2, (len(rows), 4))
    tracks = track(clip_of(noisy.tolist()))
    boxes = np.vstack(sorted((tracks.boxes[own] for own in kept(tracks)), key=lambda b: b[0, 1]))
    assert np.abs(boxes - rows[:, 1:5]).mean() < 0.6 * np.abs(noisy - rows).mean(axis=0)[1]


def test_frames_that_nobody_examined_do_not_count_against_a_track():
    tracks = track(clip_of(walker(range(1, 62, 10), speed=2), every=10))
    (rows,) = kept(tracks)
    assert (len(rows), tracks.observed.sum()) == (61, 7)


def test_clips_of_one_frame_or_no_detections():
    scores = (0.99, 0.97, 0.9, 0.05)
    rows = [walker([1], y=100 * n, score=score)[0] for n, score in enumerate(scores)]
    assert track(clip_of(rows)).verdicts.keep.tolist() == [True, True, True, False]
    pair = walker([1], score=0.9) + walker([1], y=200, score=0.8)
    assert track(clip_of(pair)).verdicts.keep.all()
    assert len(track(clip_of([], length=5)).frames) == 0


def test_tracks_are_smoothed_apart_and_by_their_frame_numbers():
    tracks, frames = np.array([0, 0, 0, 0, 1, 2, 2]), np.array([1, 2, 7, 9, 3, 1, 5])
    values = np.array([1, 2, 99, 9, 50, -4, 4.0])[:, None]
    smooth = paths.smooth(tracks, frames, values, np.array([1, 1, 0, 1, 1, 1, 1.0]), np.ones(1))
    np.testing.assert_allclose(smooth[:, 0], [1, 2, 7, 9, 50, -4, 4], atol=0.01)


def ids_of(rows, tracks, clip):
    """For each object, which `rows` gives as a class, the kept tracks of its detections."""
    owners = np.full(len(rows), -1)
    seen = tracks.observed & tracks.verdicts.keep[tracks.tracks]
    owners[tracks.detections[seen]] = tracks.tracks[seen]
    return [set(owners[clip.classes == kind]) for kind in np.unique(clip.classes)]


def assert_one_track_each(rows, **more):
    clip = clip_of(rows, **more)
    tracks = track(replace(clip, classes=np.zeros_like(clip.classes)))
    ids = ids_of(rows, tracks, clip)
    assert all(len(own) == 1 and -1 not in own for own in ids)
    assert len(set.union(*ids)) == len(ids)


def test_a_row_of_parked_cars_passed_at_speed_keeps_its_identities():
    rows = []
    for car in range(2, 23):
        depths = {f: 10 + 3.5 * car - 2.5 * f for f in range(1, 41)}
        for frame, scale in ((f, 700 / z) for f, z in depths.items() if 7 < z < 40):
            x, y = 620 + (-1) ** car * 4 * scale, 180 + 0.9 * scale
            rows.append((frame, x - scale, y - 0.75 * scale, x + scale, y + 0.75 * scale, 0.9, car))
    assert_one_track_each(rows, rate=5.0)


def test_a_camera_that_swings_moves_no_one_onto_a_neighbours_track():
    swing = 300 + 200 * np.sin(np.arange(61) / 4)
    rows = [walker([f], swing[f] + 150 * n, speed=0, kind=n)[0] for f in ALL for n in range(6)]
    assert_one_track_each(rows, rate=10.0)


def test_a_slow_clip_of_no_stated_rate_is_not_smoothed_as_a_fast_one():
    turns = [(f, n, 20 + 80 * np.sin(f / (3 + n))) for f in ALL for n in range(3)]
    clip = clip_of([walker([f], 100 + x, 100 * n, 0)[0] for f, n, x in turns])
    tracks = track(clip)
    assert len(kept(tracks)) == 3
    assert np.abs(tracks.boxes - clip.boxes[tracks.detections]).max() < 3


def test_two_glimpses_of_open_ground_are_not_joined_by_invented_boxes():
    others = [row for n in range(3) for row in walker(range(1, 31), y=200 + 100 * n)]
    tracks = track(clip_of(others + walker([5, 10], speed=0), rate=2.0))
    assert tracks.observed.all()


def test_where_objects_are_rare_the_best_of_the_clutter_is_not_even_odds():
    odds, lasts = np.linspace(-3, 3, 100), np.arange(100) >= 80
    assert less_clutter(odds, lasts)[70] < 0 < less_clutter(odds, lasts)[80]
    np.testing.assert_array_equal(less_clutter(odds, np.arange(100) >= 40), odds)
