"""Write COCO JSON. Annotations are turned into text a column at a time."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import polars as pl

from labelwright.core import keypoints, masks
from labelwright.core.boxes import CORNERS
from labelwright.core.columns import in_runs
from labelwright.core.geometry import MASK_BY, MASK_BY_BOX
from labelwright.formats.export import HUMAN_MASK, ROBOFLOW_FOLDER, Export
from labelwright.formats.lvis import class_lists, for_each_class

_BOXES_AT_ONCE = 50_000
_NOT_ASCII = re.compile(rb"[^\x00-\x7f]+")
_WHOLE = "annotations.json"
# Some importers need the list, and take its first entry.
_LICENSE = {"id": 0, "name": "", "url": ""}

Chunk = tuple[pl.Series, pl.Series]
"""The image row of each of some records, and their JSON texts."""


@dataclass(frozen=True)
class _File:
    name: str
    images: pl.Series
    """Whether each image goes in this file."""
    info: dict[str, str] = field(default_factory=dict)


def write_boxes(export: Export) -> None:
    """Write COCO with boxes, and only those masks that people drew."""
    _drop_machine_masks(export)
    _write_folder(export)


def write_masks(export: Export, **info: str) -> None:
    """Write COCO with every mask. pycocotools needs one on each box, if only its rectangle."""
    x1, y1, x2, y2 = (pl.col(name).round(3) for name in CORNERS)
    rectangle = pl.format("[[{},{},{},{},{},{},{},{}]]", x1, y1, x2, y1, x2, y2, x1, y2)
    marks = pl.col(MASK_BY)
    export.boxes = export.boxes.with_columns(
        pl.when(pl.col("mask").is_null()).then(pl.lit(MASK_BY_BOX)).otherwise(marks).alias(MASK_BY),
        mask=pl.coalesce("mask", rectangle),
    )
    _write_folder(export, **info)


def _write_folder(export: Export, **info: str) -> None:
    """`annotations.json`, a file for each split and `images/`."""
    export.copy_pictures(pl.lit("images"))
    splits = export.images["split"]
    whole = _File(_WHOLE, pl.repeat(True, len(splits), eager=True), info)
    # The mark tells a reader of the whole folder to pass over these.
    parts = [
        _File(
            f"annotations/instances_{split}.json",
            splits.eq_missing(split),
            {"part_of": f"../{_WHOLE}"},
        )
        for split in splits.drop_nulls().unique()
    ]
    _write_files(export, [whole, *parts])


def write_roboflow(export: Export) -> None:
    """Write a folder for each split, with its images and `_annotations.coco.json`."""
    _drop_machine_masks(export)
    export.copy_pictures(ROBOFLOW_FOLDER)
    folders = export.images.select(ROBOFLOW_FOLDER).to_series()
    files = [_File(f"{one}/_annotations.coco.json", folders == one) for one in folders.unique()]
    _write_files(export, files)


def _drop_machine_masks(export: Export) -> None:
    if export.boxes.select(pl.col("mask").count()).item():
        export.boxes = export.boxes.with_columns(pl.when(HUMAN_MASK).then(pl.col("mask", MASK_BY)))


def _write_files(export: Export, files: Sequence[_File]) -> None:
    """Each record is spelled once, and goes to every file that has its image."""
    ids = dict(zip(export.classes, export.ids(lowest=0), strict=True))
    categories = [{"id": id, "name": name, **_skeleton(export, name)} for name, id in ids.items()]
    with ExitStack() as stack:
        streams: list[BinaryIO] = []
        for file in files:
            path = export.out / file.name
            path.parent.mkdir(exist_ok=True)
            streams.append(stack.enter_context(path.open("wb")))
            info = {"description": "Exported by Labelwright", **file.info}
            head = {"info": info, "licenses": [_LICENSE], "categories": categories}
            streams[-1].write(json.dumps(head)[:-1].encode())
        for key, chunks in (("images", _images), ("annotations", _annotations)):
            for stream in streams:
                stream.write(f',\n"{key}": ['.encode())
            _write_records(streams, files, chunks(export, ids))
            for stream in streams:
                stream.write(b"\n]")
        for stream in streams:
            stream.write(b"}\n")


def _skeleton(export: Export, name: str) -> dict[str, Any]:
    details = export.details(name)
    numbers = {point: at for at, point in enumerate(details.keypoints, 1)}
    skeleton = [[numbers[a], numbers[b]] for a, b in details.skeleton]
    return {"keypoints": details.keypoints, "skeleton": skeleton} if numbers else {}


def _write_records(
    streams: list[BinaryIO], files: Sequence[_File], chunks: Iterable[Chunk]
) -> None:
    separators = [b"\n"] * len(files)

    def write(images: pl.Series, records: pl.Series) -> None:
        for index, file in enumerate(files):
            own = records if file.images.all() else records.filter(file.images.gather(images))
            if text := own.str.join(",\n").cast(pl.Binary).item():
                if not text.isascii():  # Since pycocotools opens the file in the system's encoding.
                    text = _NOT_ASCII.sub(_escaped, text)
                streams[index].writelines([separators[index], text])
                separators[index] = b",\n"

    # One chunk is written while the next is spelled.
    with ThreadPoolExecutor(1) as disk:
        writing = disk.submit(lambda: None)
        for chunk in chunks:
            writing.result()
            writing = disk.submit(write, *chunk)
        writing.result()


def _escaped(found: re.Match[bytes]) -> bytes:
    return json.dumps(found[0].decode())[1:-1].encode()


def _images(export: Export, ids: dict[str, int]) -> Iterator[Chunk]:
    for rows, boxes in in_runs(export.boxes, export.images.height):
        images = export.images.slice(rows.start, len(rows)).with_row_index("id", rows.start + 1)
        images = images.select(
            "id",
            # With no copies, the name has to lead to the user's own file.
            pl.col("file" if export.with_images else "name").alias("file_name"),
            *("width", "height", "split", "group", "source_path"),
        ).hstack(class_lists(export.images, boxes, rows, ids))
        yield images["id"] - 1, images.to_struct().struct.json_encode()


def _annotations(export: Export, ids: dict[str, int]) -> Iterator[Chunk]:
    x, y = pl.col("x1"), pl.col("y1")
    width, height = pl.col("x2") - x, pl.col("y2") - y
    always = {
        "id": pl.col("id"),
        "image_id": pl.col("image") + 1,
        "category_id": pl.col("class").replace_strict(ids, return_dtype=pl.Int64),
        "bbox": pl.concat_arr([value.round(3) for value in (x, y, width, height)]),
        "area": pl.coalesce("area", width * height).round(3),
        "iscrowd": pl.col("ignore").cast(pl.Int8),
    }
    optional = {key: pl.col(key) for key in ("score", "state", "text", "track", "observed", "obb")}
    if (export.boxes["weight"] != 1).any():
        optional["weight"] = pl.col("weight")
    optional[MASK_BY] = pl.col(MASK_BY)
    optional["all_classes"] = pl.when("all_classes").then(True)
    written = 0
    for part in export.boxes.iter_slices(_BOXES_AT_ONCE):
        boxes = for_each_class(part, export.classes).with_row_index("id", written + 1)
        written += boxes.height
        boxes = boxes.with_columns(area=_mask_areas(export, boxes))
        table = boxes.select(**always, **optional)
        yield boxes["image"], _as_records(table, list(optional), _spelled_members(export, boxes))
        export.advance("Writing labels", part["image"][-1], every=1)


def _spelled_members(export: Export, boxes: pl.DataFrame) -> list[pl.Expr]:
    """The members whose values are JSON text already."""
    members = [
        f'"{key}":' + pl.lit(boxes[column])
        for key, column in (("segmentation", "mask"), ("attributes", "attributes"))
        if boxes[column].count()
    ]
    if any(export.details(name).keypoints for name in export.classes):
        rows = boxes["class", "keypoints"].iter_rows()
        texts = [_keypoints(text, export.details(name).keypoints) for name, text in rows]
        members.append(pl.lit(pl.Series(texts, dtype=pl.String)))
    return members


def _keypoints(text: str | None, names: Sequence[str]) -> str | None:
    """COCO's tools need both members on every object of a class that has keypoints."""
    points = keypoints.in_order(text, names)
    numbers = json.dumps([round(value, 3) for point in points for value in point])
    labelled = sum(point[2] > 0 for point in points)
    return f'"keypoints":{numbers},"num_keypoints":{labelled}' if names else None


def _as_records(table: pl.DataFrame, optional: list[str], spelled: list[pl.Expr]) -> pl.Series:
    """Each row as a JSON object, without the `optional` members that are null in it."""
    lacking = [key for key in optional if table[key].has_nulls()]
    common = table.drop(lacking).to_struct().struct.json_encode()
    extras: list[pl.Expr] = [
        pl.when(pl.col(key).is_not_null()).then(_members(pl.struct(key).struct.json_encode()))
        for key in lacking
        if table[key].count()
    ]
    extras += spelled
    if not extras:
        return common
    members = pl.concat_str(_members(pl.lit(common)), *extras, separator=",", ignore_nulls=True)
    return table.select("{" + members + "}").to_series()


def _members(record: pl.Expr) -> pl.Expr:
    return record.str.strip_prefix("{").str.strip_suffix("}")


def _mask_areas(export: Export, boxes: pl.DataFrame) -> pl.Series:
    sizes = export.images["width", "height"][boxes["image"]]
    # A rectangle keeps its box's area, even if it covers no pixel's centre.
    is_shape = pl.col(MASK_BY).ne_missing(MASK_BY_BOX)
    shapes = boxes.select(pl.when(is_shape).then("mask")).to_series()
    rows = sizes.with_columns(shapes).with_row_index().drop_nulls()
    areas = [masks.pixel_count(mask, width, height) for _, width, height, mask in rows.iter_rows()]
    empty = pl.repeat(None, boxes.height, dtype=pl.Float64, eager=True)
    return empty.scatter(rows["index"], pl.Series(areas, dtype=pl.Float64))
