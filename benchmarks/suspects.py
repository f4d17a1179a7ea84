"""Corrupt a tenth of a set's boxes, and rank them beside cleanlab's ObjectLab.

python benchmarks/suspects.py DATA WORK

Both get the same out-of-sample, calibrated predictions, learned from the corrupted labels.
ObjectLab's own output is a score an image; its three scores a box are ranked here too.
"""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from cleanlab.object_detection import rank
from measuring import print_table
from reviewed import CLASSES, Photos, arguments
from sklearn.metrics import average_precision_score, roc_auc_score

from labelwright.core.boxes import corners, iou
from labelwright.detection.audit.suspects import FAINTEST_PREDICTION
from labelwright.methods.suspects import MISNAMED, MISPLACED, MISSED

KINDS = (MISSED, MISPLACED, MISNAMED)
CORRUPTED = 0.1
# Its defaults, 0.95 and 0.5, suit an overconfident model. Few calibrated scores reach them.
LENIENT = {"high": 0.5, "low": 0.2}
Flag = tuple[str, list[float], float]
"""An image's name, a box and how suspect it is."""


def xyxy(box: dict) -> list[float]:
    x, y, width, height = box["bbox"]
    return [x, y, x + width, y + height]


def corrupt(photos: Photos, seed: int) -> tuple[Photos, list[tuple[str, str, list[float]]]]:
    """A third each are dropped, moved by 25 to 60% of their size, and renamed. Also the errors."""
    coco, generator = copy.deepcopy(photos.coco), np.random.default_rng(seed)
    ids = [c["id"] for c in coco["categories"] if c["name"] in photos.classes]
    images = {image["id"]: image for image in coco["images"]}
    boxes = [b for b in coco["annotations"] if b["category_id"] in ids and not b["iscrowd"]]
    errors = []
    for turn, row in enumerate(generator.permutation(len(boxes))[: round(CORRUPTED * len(boxes))]):
        box, kind = boxes[row], KINDS[turn % 3]
        image = images[box["image_id"]]
        if kind == MISSED:
            coco["annotations"].remove(box)
        elif kind == MISNAMED:
            box["category_id"] = int(generator.choice([i for i in ids if i != box["category_id"]]))
        else:
            corner, size = np.reshape(box["bbox"], (2, 2))
            moved = corner + size * generator.uniform(0.25, 0.6, 2) * generator.choice([-1, 1], 2)
            start, end = np.clip([moved, moved + size], 0, [image["width"], image["height"]])
            box["bbox"] = [*start.tolist(), *(end - start).tolist()]
        errors.append((image["file_name"], kind, xyxy(box)))
    return replace(photos, coco=coco), errors


def worst_on_each(files: list[str], flags: list[Flag]) -> np.ndarray:
    return np.array([max((f[2] for f in flags if f[0] == file), default=0) for file in files])


def objectlab(photos: Photos, found: pl.DataFrame, lenient: bool) -> tuple[np.ndarray, list[Flag]]:
    """How suspect each image is, and each box."""
    columns = {
        c["id"]: photos.classes.index(c["name"])
        for c in photos.coco["categories"]
        if c["name"] in photos.classes
    }
    labels, predictions = [], []
    for image in photos.coco["images"]:
        own = [
            b
            for b in photos.coco["annotations"]
            if b["image_id"] == image["id"] and b["category_id"] in columns and not b["iscrowd"]
        ]
        boxes = np.array([xyxy(box) for box in own], np.float32).reshape(-1, 4)
        labels.append(
            {"bboxes": boxes, "labels": np.array([columns[b["category_id"]] for b in own], int)}
        )
        seen = found.filter(pl.col("path").str.ends_with(image["file_name"]))
        by_class = np.empty(len(photos.classes), object)
        for column, name in enumerate(photos.classes):
            rows = seen.filter(pl.col("class") == name)
            by_class[column] = np.column_stack([corners(rows), rows["score"]])
        predictions.append(by_class)
    inputs = {"labels": labels, "predictions": predictions}
    high, low = (
        {f"{end}_probability_threshold": level} if lenient else {} for end, level in LENIENT.items()
    )
    flags = []
    for file, given, predicted, overlooked, badly_placed, swapped in zip(
        photos.files,
        labels,
        predictions,
        rank.compute_overlooked_box_scores(**inputs, **high),
        rank.compute_badloc_box_scores(**inputs, **low),
        rank.compute_swap_box_scores(**inputs, **high),
        strict=True,
    ):
        boxes = np.vstack([np.vstack(predicted)[:, :4], given["bboxes"]])
        qualities = np.concatenate([overlooked, np.fmin(badly_placed, swapped)])
        flags += [
            (file, box, 1 - q) for box, q in zip(boxes, qualities, strict=True) if not np.isnan(q)
        ]
    if lenient:
        return worst_on_each(photos.files, flags), flags
    return 1 - rank.get_label_quality_scores(**inputs, verbose=False), flags


def quality(
    files: list[str], by_picture: np.ndarray, flags: list[Flag], errors: list
) -> list[float]:
    """Of boxes: AP, and precision among as many as there are errors. Of images: AP and AUC."""
    waiting, hits = list(errors), []
    for file, box, _ in sorted(flags, key=lambda flag: -flag[2]):
        own = (e for e in waiting if e[0] == file and iou(np.array([box]), np.array([e[2]])) >= 0.5)
        if error := next(own, None):
            waiting.remove(error)
        hits.append(error is not None)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    is_wrong = np.isin(files, [error[0] for error in errors])
    return [
        precision[hits].sum() / len(errors),
        np.sum(hits[: len(errors)]) / len(errors),
        average_precision_score(is_wrong, by_picture),
        roc_auc_score(is_wrong, by_picture),
    ]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--set", default="everyday", choices=CLASSES)
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    clean = Photos.of(options.data, options.work, [options.set])
    scores = {"Labelwright": [], "ObjectLab": [], "ObjectLab, lower thresholds": []}
    for seed in range(options.draws):
        photos, errors = corrupt(clean, seed)
        project = photos.project()
        project.add(photos.labels_file(), as_="human", covers=photos.classes)
        project.label(preset=options.preset)
        ours = [
            (Path(s["path"]).name, s["box"], s["score"])
            for s in project.audit(suspects=10**6).suspects
        ]
        found = project.labels().filter(pl.col("score") >= FAINTEST_PREDICTION)
        rankings = [(worst_on_each(photos.files, ours), ours)]
        rankings += [objectlab(photos, found, lenient) for lenient in (False, True)]
        for rows, ranking in zip(scores.values(), rankings, strict=True):
            rows.append(quality(photos.files, *ranking, errors))
    print_table(
        ("Ranking", "Box AP", "Right in the first tenth", "Image AP", "Image AUC"),
        ((name, *np.mean(rows, axis=0).tolist()) for name, rows in scores.items()),
    )


if __name__ == "__main__":
    main()
