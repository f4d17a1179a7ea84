"""Write YOLO label files and their data.yaml."""

import io
import json
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl
from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from labelwright.core import keypoints, oriented
from labelwright.core.arrays import Ints
from labelwright.core.boxes import box_centres, box_sizes
from labelwright.core.columns import in_runs
from labelwright.core.dataset import SPLITS
from labelwright.core.ontology import ClassDetails
from labelwright.formats import polygons
from labelwright.formats.export import ROBOFLOW_FOLDER, Export

Task = Literal["detect", "segment", "obb", "pose"]
_SPLIT = pl.col("split").fill_null("train")
# A folder takes one new file at a time, so more threads would only wait for each other.
_WRITERS = 2
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


def write(export: Export, *, layout: str = "{kind}/{split}", task: Task = "detect") -> None:
    """Write a label file for each image, the images and `data.yaml`.

    `layout` places the `images` and `labels` folders of each split. `task` is Ultralytics' name
    for what a line holds.
    """
    if task == "pose" and not any(export.details(name).keypoints for name in export.classes):
        export.notes.append(
            "No class has keypoints, so this is a plain yolo export, and can't train a pose model."
        )
        task = "detect"
    pose = _pose_settings(export) if task == "pose" else {}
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
    _write_config(export, dict(folders["split", "images"].iter_rows()), task, pose)
    for folder in (*folders["images"], *folders["labels"]):
        (export.out / folder).mkdir(parents=True, exist_ok=True)
    files = places.select(pl.format("{}/{}.txt", "labels", "stem")).to_series()
    boxes = export.boxes
    fields = [pl.col("class").cast(pl.Enum(export.classes)).to_physical()]
    fields += _centres() if task in ("detect", "pose") else []
    if task != "detect":
        spell = {"segment": _polygons, "obb": _oriented_boxes, "pose": _keypoints}[task]
        boxes = boxes.with_columns(shape=pl.Series(list(spell(export)), dtype=pl.String))
        fields.append(pl.col("shape"))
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


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.6f}" for value in values)


def _polygons(export: Export) -> Iterator[str]:
    """Ultralytics needs every line of a file to be a polygon, and one polygon an object."""
    for _, boxes in export.each_picture():
        for box in boxes:
            rings = polygons.rings_of(box["mask"]) if box["mask"] else []
            ring = np.array(
                polygons.joined(rings) if rings else polygons.rectangle(*box["corners"])
            )
            if rings and box["mask"].startswith("{"):
                ring = ring / json.loads(box["mask"])["size"][::-1]
            yield _numbers(ring.clip(0, 1).ravel().tolist())


def _oriented_boxes(export: Export) -> Iterator[str]:
    """A corner may stick out, but Ultralytics drops an image if a box is larger than it."""
    quads = oriented.corners(export.boxes)
    around = oriented.enclosing(quads)
    unfit = ((box_sizes(around) > 1) | (np.abs(box_centres(around) - 0.5) > 0.5)).any(axis=1)
    cut = unfit & (np.abs(quads - 0.5).max(axis=(1, 2), initial=0) > 0.505)
    what = "Oriented boxes cut to their image, as Ultralytics would refuse them"
    export.note(what, pl.lit(pl.Series(cut)))
    quads[unfit] = quads[unfit].clip(0, 1)
    return map(_numbers, quads.reshape(-1, 8).tolist())


def _keypoints(export: Export) -> Iterator[str]:
    """Every line needs as many as the class with most. One outside the image would lose it."""
    most, outside = max(len(export.details(name).keypoints) for name in export.classes), 0
    for name, text in export.boxes["class", "keypoints"].iter_rows():
        points = keypoints.in_order(text, export.details(name).keypoints)
        words = []
        for x, y, shown in points + [(0, 0, 0)] * (most - len(points)):
            is_inside = min(x, y) >= 0 and max(x, y) <= 1
            outside += not is_inside
            words.append(f"{x:.6f} {y:.6f} {shown}" if is_inside and shown else "0 0 0")
        yield " ".join(words)
    export.note(
        "Objects with no keypoints, written with none visible", pl.col("keypoints").is_null()
    )
    if outside:
        export.notes.append(f"Keypoints outside their image, left out: {outside}.")


def _pose_settings(export: Export) -> dict[str, object]:
    details = [export.details(name) for name in export.classes]
    most = max(len(own.keypoints) for own in details)
    names = (list(map(DoubleQuotedScalarString, own.keypoints)) for own in details)
    settings: dict[str, object] = {"kpt_shape": [most, 3], "kpt_names": dict(enumerate(names))}
    flips = {_flips(own, most) for own in details if own.keypoints}
    if len(flips) == 1 and (order := list(flips.pop())) != list(range(most)):
        return settings | {"flip_idx": order}
    export.notes.append(
        "data.yaml has no flip_idx, so Ultralytics won't flip images. For one, name keypoints "
        "left and right, or list the pairs under the class's `mirror`."
    )
    return settings


def _flips(details: ClassDetails, count: int) -> tuple[int, ...]:
    places = {name.lower(): at for at, name in enumerate(details.keypoints)}
    pairs = [(name, name.replace("left", "right")) for name in places]
    order = list(range(count))
    for first, second in ((a.lower(), b.lower()) for a, b in details.mirror or pairs):
        if second in places:
            order[places[first]], order[places[second]] = places[second], places[first]
    return tuple(order)


def _write_config(
    export: Export, folders: dict[str, str], task: Task, pose: dict[str, object]
) -> None:
    """With no `path`, Ultralytics looks beside the file, so the export can be moved."""
    config = {
        **{split: folders[split] for split in SPLITS if split in folders},
        "nc": len(export.classes),
        # Quoted, because Ultralytics reads YAML 1.1, where a bare `no` is false.
        "names": dict(enumerate(map(DoubleQuotedScalarString, export.classes))),
        # An oriented box and a polygon of four points look alike.
        **({} if task == "detect" else {"task": task}),
        **pose,
    }
    text = io.StringIO()
    YAML().dump(config, text)
    export.write_text("data.yaml", text.getvalue())
