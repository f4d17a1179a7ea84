"""Plant errors in a set's boxes, and count how many of them lead the list of suspects.

python benchmarks/suspects.py DATA WORK [--set bccd] [--share 0.05 | --errors 5] [--objectlab]

The project has the corrupted labels and no run, so `audit` learns from them first. cleanlab's
ObjectLab gets the same predictions. Its own output is a score an image; its three scores a box are
ranked here too.
"""

import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from measuring import print_table
from reviewed import CLASSES, Photos, arguments
from sklearn.metrics import roc_auc_score

from labelwright.core.boxes import corners, iou
from labelwright.detection.audit.suspects import FAINTEST_PREDICTION
from labelwright.methods.suspects import MISNAMED, MISPLACED, MISSED
from labelwright.store.workspace import open_workspace

KINDS = (MISSED, MISPLACED, MISNAMED)
# Its defaults, 0.95 and 0.5, suit an overconfident model. Few calibrated scores reach them.
LENIENT = {"high": 0.5, "low": 0.2}
Error = tuple[str, str, list[float]]
"""An image's name, the kind of error, and the box as it was left, or as it was before a drop."""
Flag = tuple[str, list[float], float]
"""An image's name, a box and how suspect it is."""


def xyxy(box: dict) -> list[float]:
    x, y, width, height = box["bbox"]
    return [x, y, x + width, y + height]


def corrupt(photos: Photos, share: float, seed: int) -> tuple[Photos, list[Error]]:
    """A third each are dropped, moved by 25 to 60% of their size, and renamed. Also the errors."""
    coco, generator = copy.deepcopy(photos.coco), np.random.default_rng(seed)
    ids = [c["id"] for c in coco["categories"] if c["name"] in photos.classes]
    images = {image["id"]: image for image in coco["images"]}
    boxes = [b for b in coco["annotations"] if b["category_id"] in ids and not b["iscrowd"]]
    errors = []
    for turn, row in enumerate(generator.permutation(len(boxes))[: round(share * len(boxes))]):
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
    from cleanlab.object_detection import rank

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
    """The errors among twice as many boxes and in the first 20; AP over boxes; AUC over images."""
    waiting, hits = list(errors), []
    for file, box, _ in sorted(flags, key=lambda flag: -flag[2]):
        own = (e for e in waiting if e[0] == file and iou(np.array([box]), np.array([e[2]])) >= 0.5)
        if error := next(own, None):
            waiting.remove(error)
        hits.append(error is not None)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    is_wrong = np.isin(files, [error[0] for error in errors])
    return [
        np.sum(hits[: 2 * len(errors)]) / len(errors),
        np.sum(hits[:20]),
        precision[hits].sum() / len(errors),
        roc_auc_score(is_wrong, by_picture),
    ]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--set", default="bccd", choices=CLASSES)
    parser.add_argument("--images", type=int, help="only the first so many")
    parser.add_argument("--share", type=float, default=0.05, help="of the boxes, to corrupt")
    parser.add_argument("--errors", type=int, help="a number of boxes, in place of a share")
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--objectlab", action="store_true", help="needs cleanlab")
    options = parser.parse_args()
    part = slice(options.images) if options.images else None
    clean = Photos.of(options.data, options.work, [options.set], part)
    ids = {c["id"] for c in clean.coco["categories"] if c["name"] in clean.classes}
    boxes = sum(b["category_id"] in ids and not b["iscrowd"] for b in clean.coco["annotations"])
    rows = []
    for seed in options.seeds:
        share = options.errors / boxes if options.errors else options.share
        photos, errors = corrupt(clean, share, seed)
        project = photos.project()
        settings = {"preset": options.preset, "classes": [{"name": n} for n in photos.classes]}
        (project.folder / "labelwright.yaml").write_text(json.dumps(settings))
        project.add(photos.labels_file(), as_="human", covers=photos.classes)
        ours = [
            (Path(s["path"]).name, s["box"], s["score"])
            for s in project.audit(suspects=10**6).suspects
        ]
        rankings = {"Labelwright": (worst_on_each(photos.files, ours), ours)}
        if options.objectlab:
            with open_workspace(project.folder, "read") as workspace:
                found = workspace.runs.all()[-1].scan("labels").collect()
                found = found.join(workspace.items.table()["item", "path"], on="item")
            found = found.filter(pl.col("score") >= FAINTEST_PREDICTION)
            rankings["ObjectLab"] = objectlab(photos, found, False)
            rankings["ObjectLab, lower thresholds"] = objectlab(photos, found, True)
        rows += [
            (name, seed, len(errors), *quality(photos.files, *ranking, errors))
            for name, ranking in rankings.items()
        ]
    heads = "Share among twice as many", "In the first 20", "Box AP", "Image AUC"
    print_table(("Ranking", "Seed", "Errors", *heads), rows)


if __name__ == "__main__":
    main()
