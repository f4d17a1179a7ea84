"""Whole-picture classification sets, made by cutting out the boxes of detection sets."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.core import pictures

# The classes, the crops of each, and the shortest side that a box may have.
SETS = {
    "everyday": (("person", "chair", "bottle", "book", "car", "cup", "bowl", "donut"), 40, 24),
    "visdrone": (("pedestrian", "car", "van", "truck", "motor"), 50, 14),
    "bccd": (("RBC", "WBC", "Platelets"), 60, 14),
}


def cut_out(data: Path, name: str, out: Path) -> pl.DataFrame:
    """Saves the crops under `out`, and gives their `id`, `image` and `label`."""
    classes, each, least = SETS[name]
    coco = json.loads((data / name / "annotations.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    files = {image["id"]: image["file_name"] for image in coco["images"]}
    by_class = defaultdict(list)
    for box in coco["annotations"]:
        if not box.get("iscrowd") and min(box["bbox"][2:]) >= least:
            by_class[names[box["category_id"]]].append(box)
    out.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(0), []
    for label in classes:
        for box in rng.permutation(by_class[label])[:each]:
            path = out / f"{box['id']}.png"
            if not path.exists():
                x, y, width, height = box["bbox"]
                picture = pictures.load(data / name / "images" / files[box["image_id"]])
                # Squared, since the encoder sees only the middle square of an image.
                picture.crop((x, y, x + width, y + height)).resize((128, 128)).save(path)
            rows.append({"id": path.stem, "image": str(path.resolve()), "label": label})
    return pl.DataFrame(rows)
