"""Track the image boxes of KITTI's lidar detections, from a car, at 10 and at 5 frames a second.

    python benchmarks/moving_camera.py DATA

As in KITTI's benchmark, a box in a `DontCare` region or on a look-alike counts neither way.
"""

import argparse
from pathlib import Path

import numpy as np
from measuring import print_table
from mot_scoring import iou
from scipy.optimize import linear_sum_assignment

from labelwright.methods.tracking.clips import Clip
from labelwright.methods.tracking.hindsight import track

RATE, SIZE = 10, (1242, 375)
# Every class of a drive that has 100 true boxes, with whether the constants were chosen on it.
DRIVES = {
    ("0001", "Car"): True,
    ("0001", "Pedestrian"): True,
    ("0012", "Car"): True,
    ("0013", "Cyclist"): True,
    ("0006", "Car"): False,
    ("0013", "Pedestrian"): False,
}
LOOK_ALIKES = {"Car": "Van", "Pedestrian": "Person"}


def labelled(file: Path, *names: str | None) -> np.ndarray:
    """Rows of frame, id, x1, y1, x2, y2."""
    lines = map(str.split, file.read_text().splitlines())
    return np.array([[*x[:2], *x[6:10]] for x in lines if x[2] in names], float).reshape(-1, 6)


def f1(found: np.ndarray, truth: np.ndarray, regions: np.ndarray) -> float:
    right = wrong = 0
    for frame in np.unique(found[:, 0]):
        own, near = (rows[rows[:, 0] == frame] for rows in (found, regions))
        matches = iou(own, truth[truth[:, 0] == frame]) >= 0.5
        pairs = linear_sum_assignment(matches, maximize=True)
        left = np.delete(own, pairs[0][matches[pairs]], axis=0)[:, None, 2:6]
        inside = np.minimum(left[..., 2:], near[:, 4:]) - np.maximum(left[..., :2], near[:, 2:4])
        excused = inside.clip(0).prod(-1) > (left[..., 2:] - left[..., :2]).prod(-1) / 2
        right, wrong = right + len(own) - len(left), wrong + (~excused.any(axis=1)).sum()
    return 2 * right / (right + wrong + len(truth))


def compare(root: Path, drive: str, name: str, every: int) -> tuple[float, float]:
    labels = root / f"label_02/{drive}.txt"
    found = np.loadtxt(root / f"det_pointrcnn/{name}/{drive}.txt", delimiter=",")[:, :7]
    tables = found, labelled(labels, name), labelled(labels, "DontCare", LOOK_ALIKES.get(name))
    found, *truth = (rows[rows[:, 0] % every == 0] for rows in tables)
    frames, timeline = found[:, 0].astype(int) // every, np.arange(found[-1, 0] // every + 1)
    detections = frames, found[:, 2:6].astype(np.float32), found[:, 6], np.zeros_like(frames)
    tracks = track(Clip(*detections, timeline.astype(int), timeline >= 0, RATE / every, SIZE))
    kept = np.column_stack([tracks.frames * every, tracks.tracks, tracks.boxes])
    levels = np.quantile(found[:, 6], np.arange(0, 0.96, 0.02))
    best = max(f1(found[found[:, 6] >= level], *truth) for level in levels)
    return best, f1(kept[tracks.verdicts.keep[tracks.tracks]], *truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    root = parser.parse_args().data / "kitti_tracking"
    rows = [
        (*key, "design" if seen else "held out", *compare(root, *key, 1), *compare(root, *key, 2))
        for key, seen in DRIVES.items()
    ]
    print_table(("drive", "class", "use", "best threshold", "tracked", "at 5 fps", "tracked"), rows)


if __name__ == "__main__":
    main()
