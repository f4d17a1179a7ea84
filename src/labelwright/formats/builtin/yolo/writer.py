"""Write YOLO label files and their data.yaml."""

import io
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import polars as pl
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from labelwright.core.arrays import Ints
from labelwright.core.columns import in_runs
from labelwright.core.dataset import SPLITS
from labelwright.formats import polygons
from labelwright.formats.export import ROBOFLOW_FOLDER, Export

_SPLIT = pl.col("split").fill_null("train")
# A folder takes one new file at a time, so more threads would only wait for each other.
_WRITERS = 2
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


def write(export: Export, *, layout: str = "{kind}/{split}", segments: bool = False) -> None:
    """Write a label file for each image, the images and `data.yaml`.

    `layout` places the `images` and `labels` folders of each split. With `segments`, each line is a
    polygon.
    """
    name = _SPLIT if layout.startswith("{kind}") else ROBOFLOW_FOLDER
    images, labels = (
        pl.format(layout.format(kind=kind, split="{}"), name) for kind in ("images", "labels")
    )
    export.copy_pictures(images)
    places = export.images.select("stem", split=_SPLIT, images=images, labels=labels)
    # Ultralytics needs both of these, and one never stands in for the other.
    splits = pl.concat([places["split"], pl.Series(["train", "val"])]).unique()
    folders = splits.to_frame("split").with_columns(images=images, labels=labels)
    for split in ("train", "val"):
        if split not in places["split"]:
            export.notes.append(
                f"The {split} folder in data.yaml is empty, and Ultralytics won't train until it "
                "has images."
            )
    _write_config(export, dict(folders["split", "images"].iter_rows()))
    for folder in (*folders["images"], *folders["labels"]):
        (export.out / folder).mkdir(parents=True, exist_ok=True)
    files = places.select(pl.format("{}/{}.txt", "labels", "stem")).to_series()
    boxes = export.boxes.with_columns(polygon=_polygons(export)) if segments else export.boxes
    number = pl.col("class").cast(pl.Enum(export.classes)).to_physical()
    fields = [number, pl.col("polygon")] if segments else [number, *_centres()]
    # Making a file takes the system several times as long as its lines take to spell.
    with ThreadPoolExecutor(_WRITERS) as writers:
        writing: deque[Future[None]] = deque()
        for rows, own in in_runs(boxes, len(files)):
            names = files.slice(rows.start, len(rows)).to_list()
            counts = np.bincount(own["image"].to_numpy() - rows.start, minlength=len(rows))
            contents = _spelled(own.select(fields), counts)
            writing.append(writers.submit(_write_files, os.fspath(export.out), names, contents))
            if len(writing) > 2 * _WRITERS:
                writing.popleft().result()
            export.advance("Writing labels", rows[-1], every=1)
        for run in writing:
            run.result()


def _spelled(lines: pl.DataFrame, counts: Ints) -> list[bytes]:
    """The text of each file, given how many of the lines it has."""
    buffer = io.BytesIO()
    lines.write_csv(buffer, include_header=False, separator=" ", quote_style="never")
    text = buffer.getvalue()
    starts = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
    return [text[start:stop] for start, stop in pairwise([0, *starts[counts.cumsum()].tolist()])]


def _write_files(folder: str, names: list[str], contents: list[bytes]) -> None:
    """A `Path` and a file object would take longer than so small a write does."""
    for name, content in zip(names, contents, strict=True):
        descriptor = os.open(f"{folder}/{name}", _NEW_FILE, 0o666)
        try:
            while content:
                content = content[os.write(descriptor, content) :]
        finally:
            os.close(descriptor)


def _centres() -> list[pl.Expr]:
    x1, y1, x2, y2 = (pl.col(name).clip(0, 1) for name in ("x1", "y1", "x2", "y2"))
    values = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}
    # Decimals print without an exponent, which some readers of the format cannot parse.
    return [value.round(7).cast(pl.Decimal(9, 7)).alias(name) for name, value in values.items()]


def _polygons(export: Export) -> pl.Expr:
    """Ultralytics needs every line of a file to be a polygon, and one polygon an object."""
    texts = []
    for image, boxes in export.each_picture():
        for box in boxes:
            rings = polygons.rings_of(box["mask"]) if box["mask"] else []
            if rings and box["mask"].startswith("{"):
                width, height = image["width"], image["height"]
                rings = [[(x / width, y / height) for x, y in ring] for ring in rings]
            ring = polygons.joined(rings) if rings else polygons.rectangle(*box["corners"])
            texts.append(" ".join(f"{min(max(v, 0), 1):.6f}" for point in ring for v in point))
    return pl.lit(pl.Series(texts, dtype=pl.String))


def _write_config(export: Export, folders: dict[str, str]) -> None:
    """With no `path`, Ultralytics looks beside the file, so the export can be moved."""
    config = {
        **{split: folders[split] for split in SPLITS if split in folders},
        "nc": len(export.classes),
        # Quoted, because Ultralytics reads YAML 1.1, where a bare `no` is false.
        "names": dict(enumerate(map(DoubleQuotedScalarString, export.classes))),
    }
    text = io.StringIO()
    YAML().dump(config, text)
    export.write_text("data.yaml", text.getvalue())
