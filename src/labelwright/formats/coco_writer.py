"""Write COCO JSON. Annotations are turned into text a column at a time."""

import json
from collections.abc import Iterator, Sequence

import polars as pl

from labelwright.core import masks
from labelwright.formats.export import BY_MACHINE, ROBOFLOW_FOLDER, Export, Row
from labelwright.formats.lvis import class_lists, for_each_class

_CHUNK = 50_000


def write_boxes(export: Export) -> None:
    _drop_machine_masks(export)
    write_masks(export)


def write_masks(export: Export) -> None:
    export.copy_pictures(pl.lit("images"))
    _write_file(export, "annotations.json", range(export.images.height))


def write_roboflow(export: Export) -> None:
    _drop_machine_masks(export)
    export.copy_pictures(ROBOFLOW_FOLDER)
    folders = export.column(ROBOFLOW_FOLDER)
    for folder in set(folders):
        rows = [row for row, name in enumerate(folders) if name == folder]
        _write_file(export, f"{folder}/_annotations.coco.json", rows)


def _drop_machine_masks(export: Export) -> None:
    export.boxes = export.boxes.with_columns(mask=pl.when(~BY_MACHINE).then("mask"))


def _write_file(export: Export, name: str, rows: Sequence[int]) -> None:
    ids = export.ids(lowest=0)
    lists = class_lists(export, ids)
    images = zip(rows, export.images[list(rows)].iter_rows(named=True), strict=True)
    categories = [{"id": id, "name": name} for id, name in zip(ids, export.classes, strict=True)]
    head = {"info": {"description": "Exported by Labelwright"}, "categories": categories}
    with (export.out / name).open("w", encoding="utf-8", newline="\n") as file:
        file.write(json.dumps(head)[:-1] + ',\n"images": [\n')
        file.write(",\n".join(_image(export, row, image, *lists[row]) for row, image in images))
        file.write('\n],\n"annotations": [\n')
        for index, chunk in enumerate(_annotations(export, rows, ids)):
            file.write(",\n" + chunk if index else chunk)
        file.write("\n]}\n")


def _image(export: Export, row: int, image: Row, absent: list[int], in_part: list[int]) -> str:
    return json.dumps(
        {
            "id": row + 1,
            # With no copies, the name has to lead to the user's own file.
            "file_name": image["file" if export.with_pictures else "name"],
            **{key: image[key] for key in ("width", "height", "split", "group", "source_path")},
            "neg_category_ids": absent,
            "not_exhaustive_category_ids": in_part,
        }
    )


def _annotations(export: Export, rows: Sequence[int], ids: list[int]) -> Iterator[str]:
    boxes = for_each_class(export).with_row_index("id", offset=1)
    boxes = boxes.filter(pl.col("image").is_in(list(rows)))
    x, y = pl.col("x1"), pl.col("y1")
    width, height = pl.col("x2") - x, pl.col("y2") - y
    always = pl.struct(
        "id",
        image_id=pl.col("image") + 1,
        category_id=pl.col("class").replace_strict(export.classes, ids, return_dtype=pl.Int64),
        bbox=pl.concat_list(value.round(3) for value in (x, y, width, height)),
        area=pl.coalesce("area", width * height).round(3),
        iscrowd=pl.col("ignore").cast(pl.Int8),
    )
    optional = {
        "score": pl.col("score").is_not_null(),
        "state": pl.col("state").is_not_null(),
        "text": pl.col("text").is_not_null(),
        "track": pl.col("track").is_not_null(),
        "observed": pl.col("observed").is_not_null(),
        "weight": pl.lit((export.boxes["weight"] != 1).any()),
        "all_classes": pl.col("all_classes"),
    }
    members = pl.concat_str(
        _members(always),
        *(pl.when(applies).then(_members(pl.struct(key))) for key, applies in optional.items()),
        '"segmentation":' + pl.col("mask"),
        separator=",",
        ignore_nulls=True,
    )
    for chunk in boxes.iter_slices(_CHUNK):
        chunk = chunk.with_columns(area=_mask_areas(export, chunk))
        text = chunk.select(("{" + members + "}").str.join(",\n")).item()
        # ASCII, because pycocotools opens the file in the system's own encoding.
        yield text if text.isascii() else "".join(map(_escaped, text))


def _escaped(character: str) -> str:
    return character if character.isascii() else json.dumps(character)[1:-1]


def _members(struct: pl.Expr) -> pl.Expr:
    return struct.struct.json_encode().str.strip_prefix("{").str.strip_suffix("}")


def _mask_areas(export: Export, boxes: pl.DataFrame) -> pl.Series:
    sizes = export.images["width", "height"][boxes["image"]]
    rows = sizes.with_columns(boxes["mask"]).with_row_index().drop_nulls()
    areas = [masks.pixel_count(mask, width, height) for _, width, height, mask in rows.iter_rows()]
    empty = pl.repeat(None, boxes.height, dtype=pl.Float64, eager=True)
    return empty.scatter(rows["index"], pl.Series(areas, dtype=pl.Float64))
