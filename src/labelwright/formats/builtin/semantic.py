"""Semantic masks: a PNG for each image, in which a pixel's value is its class."""

import colorsys
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image

from labelwright.core import masks
from labelwright.core.errors import LabelwrightError
from labelwright.core.geometry import MASK_BY, MASK_BY_BOX
from labelwright.formats import polygons
from labelwright.formats.builtin.coco import COCO_SEG
from labelwright.formats.builtin.coco.writer import write_masks
from labelwright.formats.export import Export, Row

_BACKGROUND = 0


def write(export: Export) -> None:
    """Write `masks/`, `classes.txt` and `splits/`, beside the images and their objects as COCO."""
    if len(sizeless := export.images.filter(pl.col("width").is_null())["name"]):
        raise LabelwrightError(
            f"{export.format} needs the size of {sizeless[0]}, whose image was never found. "
            "Give the images' folder to `labelwright add`."
        )
    dtype = np.uint8 if len(export.classes) < 255 else np.uint16
    values = {name: value for value, name in enumerate(export.classes, 1)}
    export.write_lines("classes.txt", ["background", *export.classes])
    for (split,), images in export.images.drop_nulls("split").group_by("split"):
        export.write_lines(f"splits/{split}.txt", images["stem"].to_list())
    (export.out / "masks").mkdir()
    hues = [colorsys.hsv_to_rgb(value * 0.618 % 1, 0.7, 230) for value in range(1, 255)]
    palette = np.array([(0, 0, 0), *hues, (255, 255, 255)], np.uint8).tobytes()
    for image, boxes in export.each_picture():
        png = Image.fromarray(_painted(image, boxes, values, dtype))
        if dtype is np.uint8:
            png.putpalette(palette)
        png.save(export.out / "masks" / f"{image['stem']}.png")
    gaps = pl.concat_list("unknown", "partial").list.len() > 0
    if count := export.images.select(gaps.sum()).item():
        export.notes.append(
            f"Images with an unknown class, whose background is the ignore value: {count}."
        )
    export.notes.append(f"In masks/, 0 is background and {np.iinfo(dtype).max} is to be ignored.")
    write_masks(export, semantic_masks="masks")


def _painted(
    image: Row, boxes: list[Row], values: dict[str, int], dtype: type[np.uint8 | np.uint16]
) -> NDArray[np.uint8 | np.uint16]:
    """Where a class is unknown, any pixel that no object covers may be of it."""
    width, height, ignore = image["width"], image["height"], np.iinfo(dtype).max
    unsure = image["unknown"] or image["partial"]
    canvas = np.full((height, width), ignore if unsure else _BACKGROUND, dtype)
    layers = []
    for box in boxes:
        is_known = box["mask"] and box[MASK_BY] != MASK_BY_BOX and not box["ignore"]
        mask = box["mask"] or polygons.as_mask([polygons.rectangle(*box["corners"])])
        area = masks.pixel_count(mask, width, height)
        layers.append((bool(is_known), -area, mask, values[box["class"]] if is_known else ignore))
    # Objects go over what is ignored, and a small one over a large one, which would hide it.
    for _, _, mask, value in sorted(layers):
        pixels, left, top = masks.patch_of(mask, width, height)
        canvas[top : top + pixels.shape[0], left : left + pixels.shape[1]][pixels] = value
    return canvas


SEMANTIC_PNG = replace(
    COCO_SEG,
    write=write,
    trainers_skip_ignore=False,
    without_mask="the ignore value",
)
