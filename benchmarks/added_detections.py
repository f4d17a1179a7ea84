"""What resolving does for real detectors' files, each on its own scale, with no human labels.

    python benchmarks/added_detections.py DATA/mot

Each MOT detection file is added as still images, so no tracker helps. F1 is at IoU 0.5.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import print_table

from labelwright import Project
from labelwright.methods import scoring

# The files' boxes reach past their frames, so they are set in a larger one.
_MARGIN, _SIZE = 200, {"width": 2500, "height": 1800}


def as_rows(file: Path) -> np.ndarray:
    """Frame, `xyxy` and score, best first."""
    rows = np.loadtxt(file, delimiter=",")
    rows = rows[np.argsort(-rows[:, 6], kind="stable")]
    starts = rows[:, 2:4] + _MARGIN
    return np.column_stack([rows[:, 0], starts, starts + rows[:, 4:6], rows[:, 6]])


def f1(found: np.ndarray, truth: np.ndarray) -> float:
    right = 0
    for frame in np.intersect1d(found[:, 0], truth[:, 0]):
        boxes, objects = (rows[rows[:, 0] == frame, 1:5] for rows in (found, truth))
        outcome = scoring.match(boxes, objects, objects[:0], np.array([0.5]))
        right += (outcome == scoring.RIGHT).sum()
    return float(2 * right / (len(found) + len(truth)))


def resolved(found: np.ndarray, folder: Path) -> np.ndarray:
    frames = np.unique(found[:, 0]).astype(int).tolist()
    boxes = [
        {"image_id": int(frame), "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
        for frame, x1, y1, x2, y2, score in found.tolist()
    ]
    coco = {
        "images": [{"id": frame, "file_name": f"{frame}.jpg", **_SIZE} for frame in frames],
        "annotations": [{"id": n, "category_id": 1, **box} for n, box in enumerate(boxes)],
        "categories": [{"id": 1, "name": "person"}],
    }
    (folder / "found.json").write_text(json.dumps(coco))
    project = Project(folder / "project")
    project.add(folder / "found.json", as_="machine")
    project.label()
    project.export(folder / "out", format="coco")
    out = json.loads((folder / "out/annotations.json").read_text())
    frame_of = {image["id"]: int(Path(image["file_name"]).stem) for image in out["images"]}
    kept = sorted(out["annotations"], key=lambda box: -box["score"])
    rows = np.array([[frame_of[box["image_id"]], *box["bbox"]] for box in kept])
    rows[:, 3:5] += rows[:, 1:3]
    return rows


def compared(file: Path) -> tuple[object, ...]:
    found, truth = as_rows(file), as_rows(file.parents[1] / "gt/gt.txt")
    truth, scores = truth[truth[:, 5] > 0], found[:, 5]
    cuts = np.quantile(scores, np.arange(0, 0.6, 0.05))
    best = max(f1(found[scores >= cut], truth) for cut in cuts)
    with tempfile.TemporaryDirectory() as folder:
        ours = f1(resolved(found, Path(folder)), truth)
    scale = f"{scores.min():.1f} to {scores.max():.1f}"
    return f"{file.parts[-3]} `{file.name}`", scale, f1(found, truth), ours, best


if __name__ == "__main__":
    print_table(
        ("Detections", "Scores", "Every box", "Resolved", "Best threshold, in hindsight"),
        map(compared, sorted(Path(sys.argv[1]).glob("*/det/*.txt"))),
    )
