"""Seeded COCO files of any size, whose images don't exist.

    python benchmarks/generated.py big.json --images 1000000 [--machine 1]

One seed is one world of images and objects. A file holds either those objects, as a person would
label them, or a made-up detector's view of them: moved a little, scored, some misnamed or false.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

CLASSES = ("person", "car", "truck", "bus", "bicycle", "motorcycle", "dog", "sign", "light", "cone")
BOXES_AN_IMAGE = 10
_SIZES = np.array([(640, 480), (1280, 720), (1920, 1080), (1024, 1024)])
_SHARES = 1 / np.arange(1, len(CLASSES) + 1)
_IMAGES_A_BLOCK = 10_000


def write_coco(path: Path, images: int, *, first: int = 0, machine: int = 0, seed: int = 0) -> Path:
    """Write the world's images from `first` on, with ten boxes an image on average.

    `machine` is 0 for a person's labels, or a number that names a detector. Ids start at 1 in
    every file, as they do in files made apart. Memory doesn't grow with `images`.
    """
    stop = first + images
    blocks = range(first // _IMAGES_A_BLOCK, -(-stop // _IMAGES_A_BLOCK))

    def own(table: pl.DataFrame, key: str) -> pl.DataFrame:
        inside = table.filter(pl.col(key).is_between(first, stop, closed="left"))
        return inside.with_columns(pl.col(key) - first + 1)

    def annotations() -> Iterable[pl.DataFrame]:
        written = 0
        for block in blocks:
            table = own(_boxes(block, seed, machine), "image_id").with_row_index("id", written + 1)
            written += len(table)
            yield table

    categories = [
        {"id": number, "name": name, "supercategory": ""} for number, name in enumerate(CLASSES, 1)
    ]
    with path.open("wb") as file:
        file.write(b'{"info":{"description":"Generated labels"},"licenses":[],"images":[')
        _write_rows(file, (own(_images(block, seed), "id") for block in blocks))
        file.write(b'],"annotations":[')
        _write_rows(file, annotations())
        file.write(b'],"categories":' + json.dumps(categories).encode() + b"}\n")
    return path


def _write_rows(file: BinaryIO, tables: Iterable[pl.DataFrame]) -> None:
    separator = b""
    for table in tables:
        if len(table):
            file.write(separator + table.write_json().encode()[1:-1])
            separator = b","


def _images(block: int, seed: int) -> pl.DataFrame:
    random = np.random.default_rng([seed, block, 0])
    sizes = _SIZES[random.integers(len(_SIZES), size=_IMAGES_A_BLOCK)]
    numbers = np.arange(_IMAGES_A_BLOCK) + block * _IMAGES_A_BLOCK
    table = pl.DataFrame({"id": numbers, "width": sizes[:, 0], "height": sizes[:, 1]})
    return table.with_columns(
        file_name=pl.format("{}.jpg", pl.col("id").cast(pl.String).str.zfill(9))
    )


def _boxes(block: int, seed: int, machine: int) -> pl.DataFrame:
    count = _IMAGES_A_BLOCK * BOXES_AN_IMAGE
    random = np.random.default_rng([seed, block, 1])
    image = np.sort(random.integers(_IMAGES_A_BLOCK, size=count))
    classes = random.choice(len(CLASSES), size=count, p=_SHARES / _SHARES.sum())
    sides = random.uniform(0.03, 0.3, (count, 2))
    places = random.random((count, 2))
    scores = {}
    if machine:
        random = np.random.default_rng([seed, block, 2, machine])
        false, misnamed = random.random((2, count)) < [[0.15], [0.05]]
        sides *= random.uniform(0.93, 1.07, (count, 2))
        places = (places + sides * random.normal(0, 0.03, (count, 2))).clip(0, 1)
        places[false] = random.random((false.sum(), 2))
        classes[misnamed] = random.integers(len(CLASSES), size=misnamed.sum())
        wrong, right = random.beta(2, 5, count), random.beta(5, 2, count)
        scores["score"] = np.where(false | misnamed, wrong, right).round(4)
    frames = _images(block, seed).select("width", "height").to_numpy()[image]
    boxes = np.floor(np.hstack([places * (1 - sides), sides]) * np.tile(frames, 2) * 100) / 100
    return pl.DataFrame(
        {
            "image_id": image + block * _IMAGES_A_BLOCK,
            "category_id": classes + 1,
            "bbox": boxes,
            "area": (boxes[:, 2] * boxes[:, 3]).round(2),
            "iscrowd": np.zeros(count, np.int8),
            **scores,
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--images", type=int, default=100_000)
    for name in ("--first", "--machine", "--seed"):
        parser.add_argument(name, type=int, default=0)
    write_coco(**vars(parser.parse_args()))
