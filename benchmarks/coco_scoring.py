"""Score boxes with pycocotools, independently of the product's own `eval`."""

import contextlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

Found = dict[str, Any]
"""One box: `file`, `name`, `bbox` as x, y, width and height, and `score`."""


@dataclass(frozen=True)
class CocoScores:
    ap50: float
    ap50_95: float
    ap50_by_class: dict[str, float]
    precision: float
    recall: float
    best_f1: float = 0.0
    """At the one threshold that suits these very images best."""

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def read_export(folder: Path) -> list[Found]:
    coco = json.loads((folder / "annotations.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    files = {image["id"]: Path(image["source_path"]).name for image in coco["images"]}
    return [
        {**box, "file": files[box["image_id"]], "name": names[box["category_id"]]}
        for box in coco["annotations"]
    ]


def score(
    found: Sequence[Found],
    truth: Path,
    classes: Sequence[str],
    renamed: Mapping[str, str],
    kind: str = "bbox",
) -> CocoScores:
    """With COCO's defaults, so at most 100 boxes of a class count on an image for AP.

    Precision and recall count every box. VisDrone's ignored regions hold for every class. With
    the `kind` "segm", objects are matched by mask.
    """
    if not found:
        return CocoScores(0.0, 0.0, {}, 0.0, 0.0)
    coco = json.loads(truth.read_text())
    names = {c["id"]: renamed.get(c["name"], c["name"]) for c in coco["categories"]}
    wanted = [
        {**box, "category_id": number}
        for box in coco["annotations"]
        for number, name in enumerate(classes)
        if names[box["category_id"]] in (name, "ignored region")
    ]
    images = {image["file_name"]: image["id"] for image in coco["images"]}
    results = [
        {"image_id": images[box["file"]], "category_id": classes.index(box["name"])}
        | {"bbox": box["bbox"], "score": box["score"]}
        | ({"segmentation": box["segmentation"]} if kind == "segm" else {})
        for box in found
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCO()
        reference.dataset = {
            "info": {},
            "images": coco["images"],
            "annotations": [{**box, "id": n} for n, box in enumerate(wanted, start=1)],
            "categories": [{"id": number} for number in range(len(classes))],
        }
        reference.createIndex()
        evaluation = COCOeval(reference, reference.loadRes(results), kind)
        evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, 1e10]], ["all"]
        evaluation.params.maxDets = [100, 1000]
        evaluation.evaluate()
        evaluation.accumulate()
    ap = evaluation.eval["precision"][:, :, :, 0, 0].mean(axis=1)
    judged = [one for one in evaluation.evalImgs if one]
    counted = ~np.concatenate([one["dtIgnore"][0] for one in judged]).astype(bool)
    matched = np.concatenate([one["dtMatches"][0] > 0 for one in judged])[counted]
    order = np.argsort(-np.concatenate([one["dtScores"] for one in judged])[counted])
    objects = sum(not box["iscrowd"] for box in wanted)
    by_class = dict(zip(classes, ap[0].tolist(), strict=True))
    best = (2 * matched[order].cumsum() / (np.arange(1, len(order) + 1) + objects)).max()
    recall = matched.sum() / objects
    return CocoScores(ap[0].mean(), ap.mean(), by_class, matched.mean(), recall, best)
