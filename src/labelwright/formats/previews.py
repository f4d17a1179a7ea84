"""Previews: copies of a dataset's images with their labels drawn on, for a person to look at."""

import colorsys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from labelwright.core import keypoints, masks, pictures
from labelwright.core.boxes import CORNERS
from labelwright.core.dataset import BoxDataset
from labelwright.core.files import as_path
from labelwright.core.parts import reading_order
from labelwright.core.progress import Progress
from labelwright.formats.naming import safe_stems

_LONGEST_SIDE = 1920
_MASK_OPACITY = 100
_ROOM_A_CAPTION = 140**2  # In pixels.
_GREY = (160, 160, 160)
Colour = tuple[int, int, int]


def write_previews(dataset: BoxDataset, folder: Path, progress: Progress) -> None:
    """Write a JPEG for each image, under the name that an export gives the image."""
    folder.mkdir(parents=True, exist_ok=True)
    stems, paths = safe_stems(dataset.images["name"]), dataset.images["path"].to_list()
    by_image = dataset.boxes.partition_by("image", as_dict=True)
    for done, row in enumerate(reading_order(paths), start=1):
        boxes = by_image.get((row,), dataset.boxes.clear()).rows(named=True)
        shown = preview(pictures.load(as_path(paths[row])), boxes, dataset.classes)
        shown.save(folder / f"{stems[row]}.jpg", quality=85)
        progress("Drawing previews", done, len(paths))


def preview(
    image: Image.Image,
    boxes: Sequence[Mapping[str, Any]],
    classes: Sequence[str],
    side: int = _LONGEST_SIDE,
) -> Image.Image:
    """An image, shrunk to `side`, with rows of BOXES drawn in their classes' colours.

    Ignore regions are grey. Captions are left out where they would hide the image.
    """
    shown = image.copy()
    shown.thumbnail((side, side))
    scale, line = shown.width / image.width, max(2, round(max(shown.size) / 600))
    draw, font = ImageDraw.Draw(shown), ImageFont.load_default(5 * line + 2)
    by_class = {name: colour_of(place) for place, name in enumerate(classes)}
    colours = [_GREY if box.get("ignore") else by_class.get(box["class"], _GREY) for box in boxes]
    for box, colour in zip(boxes, colours, strict=True):
        if box.get("mask"):
            patch, left, top = masks.patch_of(box["mask"], *image.size)
            width, height = (max(1, round(length * scale)) for length in patch.shape[::-1])
            cover = Image.fromarray(patch * np.uint8(_MASK_OPACITY)).resize((width, height))
            shown.paste(colour, (round(left * scale), round(top * scale)), cover)
    # The first boxes are drawn last, so that their captions lie on top.
    for box, colour in zip(reversed(boxes), reversed(colours), strict=True):
        x1, y1, x2, y2 = (box[name] for name in CORNERS)
        outline = np.reshape(box.get("obb") or [x1, y1, x2, y1, x2, y2, x1, y2], (4, 2)) * scale
        draw.line([*outline.ravel(), *outline[:2].ravel()], colour, line, "curve")
        for x, y, _ in keypoints.decode(box.get("keypoints")).values():
            draw.circle((x * scale, y * scale), 1.5 * line, colour, "white")
        if colour == _GREY or len(boxes) > side**2 / _ROOM_A_CAPTION:
            continue
        text = box["class"] if box["score"] is None else f"{box['class']} {box['score']:.2f}"
        _, _, wide, high = draw.textbbox((line, 1), text, font)
        x, y = min(outline.tolist(), key=lambda corner: corner[::-1])
        x, y = max(min(x, shown.width - wide - line), 0), max(y - high - line, 0)
        draw.rectangle((x, y, x + wide + line, y + high + line), colour)
        draw.text((x + line, y + 1), text, "black", font)
    return shown


def colour_of(place: int) -> Colour:
    """A class's colour. Steps of the golden ratio keep any few classes' hues apart."""
    red, green, blue = colorsys.hls_to_rgb((0.33 + 0.618 * place) % 1, 0.62, 0.95)
    return round(255 * red), round(255 * green), round(255 * blue)
