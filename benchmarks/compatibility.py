"""Check that exports load in other tools, and that Ultralytics' models run here as they do there.

Needs the `compatibility` dependency group. Give it any labelled dataset with its images:

    python benchmarks/compatibility.py [DATASET ...]

With no dataset, only the models and the manual's recipes are checked.
"""

import argparse
import contextlib
import io
import os
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import polars as pl
import recipes
import ultralytics_exports

from labelwright import formats
from labelwright.core import keypoints
from labelwright.core.boxes import corners
from labelwright.core.dataset import BoxDataset

Counts = tuple[int, Counter[str]]
"""Images, and objects by class. Ignore regions are not objects."""


def with_pycocotools(out: Path) -> Counts:
    from pycocotools.coco import COCO

    pictures, objects = 0, Counter()
    for file in out.rglob("*annotations*.json"):
        coco = COCO(file)
        folder = out / "images" if file.parent == out else file.parent
        pictures += sum((folder / image["file_name"]).is_file() for image in coco.imgs.values())
        for annotation in coco.loadAnns(coco.getAnnIds(iscrowd=False)):
            objects[coco.cats[annotation["category_id"]]["name"]] += 1
            if "segmentation" in annotation:
                coco.annToRLE(annotation)
    return pictures, objects


def with_ultralytics(out: Path, task: str = "detect") -> Counts:
    from ultralytics import settings
    from ultralytics.data import YOLODataset, utils

    settings.update(sync=False)
    utils.check_font = lambda font: None  # It would download one, and nothing is drawn here.
    data = utils.check_det_dataset(str(out / "data.yaml"), autodownload=False)
    folders = {data[split] for split in ("train", "val", "test") if data.get(split)}
    folders = {folder for folder in folders if any(Path(folder).iterdir())}
    sets = [YOLODataset(folder, data=data, task=task, augment=False) for folder in folders]
    labels = [label for one in sets for label in one.labels]
    if task == "pose" and any((one["keypoints"][..., 2] != (2, 0, 1)).any() for one in labels):
        raise ValueError("Ultralytics found other keypoints than were written.")
    if task in ("segment", "obb") and any(
        len(one["segments"]) != len(one["cls"]) for one in labels
    ):
        raise ValueError("Ultralytics found a box with no polygon.")
    names = (data["names"][int(number)] for label in labels for number in label["cls"].ravel())
    return len(labels), Counter(names)


def with_tensorflow(out: Path) -> Counts:
    import tensorflow as tf

    fields = {
        "image/encoded": tf.io.FixedLenFeature((), tf.string),
        "image/width": tf.io.FixedLenFeature((), tf.int64),
        "image/height": tf.io.FixedLenFeature((), tf.int64),
        "image/neg_category_ids": tf.io.VarLenFeature(tf.int64),
        "image/object/bbox/xmin": tf.io.VarLenFeature(tf.float32),
        "image/object/class/text": tf.io.VarLenFeature(tf.string),
        "image/object/is_crowd": tf.io.VarLenFeature(tf.int64),
    }
    pictures, objects = 0, Counter()
    for record in tf.data.TFRecordDataset([str(file) for file in out.glob("*.tfrecord")]):
        example = tf.io.parse_single_example(record, fields)
        shape = tf.io.decode_image(example["image/encoded"]).shape[:2]
        pictures += shape == (int(example["image/height"]), int(example["image/width"]))
        keys = ("class/text", "is_crowd", "bbox/xmin")
        columns = (example[f"image/object/{key}"].values.numpy() for key in keys)
        objects.update(name.decode() for name, crowd, _ in zip(*columns, strict=True) if not crowd)
    return pictures, objects


PEERS = {
    "coco": ("pycocotools", with_pycocotools),
    "coco-seg": ("pycocotools", with_pycocotools),
    "roboflow-coco": ("pycocotools", with_pycocotools),
    "yolo": ("Ultralytics", with_ultralytics),
    "yolo-seg": ("Ultralytics", lambda out: with_ultralytics(out, "segment")),
    "yolo-obb": ("Ultralytics", lambda out: with_ultralytics(out, "obb")),
    "yolo-pose": ("Ultralytics", lambda out: with_ultralytics(out, "pose")),
    "roboflow-yolo": ("Ultralytics", with_ultralytics),
    "tfrecord": ("TensorFlow", with_tensorflow),
}


def expected(dataset: BoxDataset, peer: str) -> Counts:
    objects = dataset.boxes.filter(~pl.col("ignore"))
    if peer == "Ultralytics":  # It removes exact duplicates.
        objects = objects.unique(["image", "class", "x1", "y1", "x2", "y2"])
    return dataset.images.height, Counter(objects["class"])


def with_keypoints(dataset: BoxDataset) -> BoxDataset:
    """Of three keypoints, each object gets a visible first one and a hidden third one."""
    texts = [
        keypoints.encode({"1": (x1, y1, keypoints.VISIBLE), "3": (x2, y2, keypoints.HIDDEN)})
        for x1, y1, x2, y2 in corners(dataset.boxes)
    ]
    boxes = dataset.boxes.with_columns(keypoints=pl.Series(texts, dtype=pl.String))
    return replace(dataset, boxes=boxes, details={})


def check(path: Path, scratch: Path, chosen: list[str]) -> bool:
    dataset = with_keypoints(formats.read(path).dataset)
    agreed = True
    for format in chosen:
        peer, load = PEERS[format]
        with tempfile.TemporaryDirectory(dir=scratch) as out:
            formats.write(dataset, Path(out), format)
            with contextlib.redirect_stdout(io.StringIO()):
                pictures, objects = loaded = load(Path(out))
        same = loaded == expected(dataset, peer)
        agreed &= same
        counts = f"{pictures} images, {objects.total()} objects"
        print(f"{path}: {format} in {peer}: {counts}, {'as' if same else 'NOT AS'} expected")
    return agreed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("datasets", nargs="*", type=Path)
    parser.add_argument("--formats", nargs="+", choices=list(PEERS), help="Only these exports.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(
            YOLO_OFFLINE="true",
            YOLO_AUTOINSTALL="false",
            YOLO_VERBOSE="false",
            YOLO_CONFIG_DIR=scratch,
            TF_CPP_MIN_LOG_LEVEL="3",
        )
        chosen = options.formats or list(PEERS)
        results = [check(path, Path(scratch), chosen) for path in options.datasets]
        if not options.formats:
            results.append(
                ultralytics_exports.check(Path(scratch), list(ultralytics_exports.CASES))
            )
            results.append(recipes.check(list(recipes.TOOLS)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
