"""Masks that are stored as image files beside the labels, as CVAT stores its turned boxes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelwright.core import masks
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput

Colours = Mapping[tuple[int, ...], str]


def add_object(intake: Intake, image: int, name: str, file: Path, where: str, **more: Any) -> None:
    """Add the one object that `file` shows: every pixel that is not black."""
    pixels = np.asarray(_pixels(file).any(axis=2))
    height, width = pixels.shape
    rows, columns = np.flatnonzero(pixels.any(1)), np.flatnonzero(pixels.any(0))
    if not rows.size:
        intake.boxless(image, name, "empty mask")
        return
    entry = intake.entries[image]
    if entry.width is None:
        intake.state_size(image, width, height)
    corners = np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])
    corners = corners / ((width, height) * 2 if entry.fractions else 1)
    intake.box(image, name, corners, where, mask=masks.encode(pixels, 0, 0, width, height), **more)


def mark_painted_classes(intake: Intake, image: int, file: Path, colours: Colours) -> None:
    """Make each class that `file` paints partial: a colour a class does not tell objects apart."""
    if not (colours and file.is_file()):
        return
    with intake.reading(file, image=image):
        for packed in np.unique(_pixels(file).astype(np.int32) @ (1 << 16, 1 << 8, 1)).tolist():
            name = colours.get(tuple(packed.to_bytes(3, "big")))
            if name and name != "background":
                intake.boxless(image, name, "class mask")


def _pixels(file: Path) -> NDArray[np.uint8]:
    try:
        with Image.open(file, formats=["PNG"]) as mask:
            return np.asarray(mask.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise BadInput(f"the mask {file} is missing or not a PNG image. Restore it.") from error
