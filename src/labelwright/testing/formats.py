"""The contract of a format: whatever it says that it keeps comes back from its own files."""

import random
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from labelwright import formats
from labelwright.core import masks
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.dataset import SPLITS, BoxDataset
from labelwright.testing.terms import require, require_same

_CLASSES = ["no", "1", "traffic light", "猫", "a&b <c>", 'it\'s "x"', "null", "a: b, #c"]
_NAMES = ["a.jpg", "A.PNG", "x/a.jpg", "a-2.jpg", "../../b.jpg", "é 1.2%.jpg", "classes.jpg"]
_NAMES += ["a.png.jpg", "no suffix"]
# Each size is used once, so that it identifies an image whatever it is renamed to.
_SIZES = [(40, 30), (33, 61), (200, 17), (64, 64)]
_IMAGE_COLUMNS = ("name", "path", "width", "height", "split", "unknown", "partial")
_BOX_COLUMNS = ("image", "class", *CORNERS, "ignore", "weight")


def check_format(name: str, *, tolerance: float = 0.01, datasets: int = 12) -> None:
    """Write seeded datasets with awkward names in the installed format `name`, and read them back.

    A corner may move by `tolerance` pixels: give 0.51 for a format of whole pixels.
    """
    format = formats.get(name)
    require(format.write, f"{name} has no `write`, so there is nothing to read back.")
    with tempfile.TemporaryDirectory() as scratch:
        images = [Path(scratch, f"{at}.{'png' if at % 2 else 'jpg'}") for at in range(4)]
        for path, size in zip(images, _SIZES, strict=True):
            Image.new("RGB", size, "teal").save(path)
        for seed in range(datasets):
            dataset = _awkward(format, images, random.Random(seed))
            _compare(dataset, _round_trip(name, dataset), tolerance)
        if format.keeps_masks:
            _check_mask(name, images[2])
        if format.keeps_details:
            _check_details(name)


def _round_trip(name: str, dataset: BoxDataset) -> BoxDataset:
    """The export is moved before it is read, and its format is not named."""
    with tempfile.TemporaryDirectory() as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        formats.write(dataset, draft, name)
        out = draft.rename(Path(scratch, "out"))
        require_same("What was written", list(Path(scratch).iterdir()), [out])
        require(formats.detect(out), "No format recognises the export. Give it a `recognise`.")
        return formats.read(out, unpack=Path(scratch, "unpacked")).dataset


def _awkward(format: formats.Format, paths: list[Path], rng: random.Random) -> BoxDataset:
    classes = rng.sample(_CLASSES, rng.randint(1, 4))
    states = ["full", "unknown", "partial"] if format.keeps_unknown else ["full"]
    images: list[tuple[Any, ...]] = []
    boxes: list[tuple[Any, ...]] = []
    for image, (width, height) in enumerate(_SIZES[: rng.randint(1, len(_SIZES))]):
        # The first class is always examined: a format may withhold an image where none is.
        known = {name: rng.choice(states) for name in classes[1:]}
        unknown, partial = ([n for n in known if known[n] == s] for s in ("unknown", "partial"))
        name, split = rng.choice(_NAMES), rng.choice(SPLITS)
        images.append((name, str(paths[image]), width, height, split, unknown, partial))
        for _ in range(rng.randint(0, 3)):
            x, y = (_between(0, side - 2, rng) for side in (width, height))
            far = _between(x + 1.5, width, rng), _between(y + 1.5, height, rng)
            label = rng.choice([name for name in classes if name not in unknown])
            weight = rng.choice([1.0, 0.25]) if format.keeps_weights else 1.0
            boxes.append((image, label, x, y, *far, False, weight))
        if rng.random() < 0.5:
            boxes.append((image, rng.choice([None, classes[0]]), 1, 2, 9, 8, True, 1.0))
    image_columns, box_columns = (
        {key: [row[at] for row in rows] for at, key in enumerate(keys)}
        for rows, keys in ((images, _IMAGE_COLUMNS), (boxes, _BOX_COLUMNS))
    )
    return BoxDataset.build(classes, image_columns, box_columns)


def _between(low: float, high: float, rng: random.Random) -> float:
    """Often at an end, where rounding and clipping go wrong."""
    return float(rng.choice([low, high, rng.uniform(low, high), rng.uniform(low, high)]))


def _compare(written: BoxDataset, back: BoxDataset, tolerance: float) -> None:
    require_same("The classes", back.classes, written.classes)
    require(not back.images["path"].null_count(), "An image was not found once it had moved.")
    before, after = (one.take(one.images["width"].arg_sort().to_list()) for one in (written, back))
    for column in _IMAGE_COLUMNS[2:]:
        found, expected = after.images[column].to_list(), before.images[column].to_list()
        require_same(f"The images' `{column}`", found, expected)
    for what, columns in (("boxes", ("image", "class", "weight")), ("ignore regions", ("image",))):
        old, new = (one.boxes.filter(ignore=what != "boxes") for one in (before, after))
        require_same(f"The {what}", new.select(columns).rows(), old.select(columns).rows())
        moved = np.abs(corners(new) - corners(old)).max(initial=0)
        require(moved <= tolerance, f"A corner of the {what} moved by {moved:.3f} pixels.")


def _one_box(image: dict[str, Any], **more: Any) -> BoxDataset:
    image = {"name": "a.jpg", "width": 64, "height": 64} | image
    box = {"image": 0, "class": "cat", "x1": 10, "y1": 10, "x2": 30, "y2": 30} | more
    images, boxes = ({key: [value] for key, value in row.items()} for row in (image, box))
    return BoxDataset.build(["cat", "dog"], images, boxes)


def _check_mask(name: str, path: Path) -> None:
    width, height = _SIZES[2]
    pixels = np.zeros((height, width), bool)
    pixels[2:16, 10:24] = pixels[6:16, 28:44] = True
    mask = masks.encode(pixels, 0, 0, width, height)
    image = {"path": str(path), "width": width, "height": height}
    dataset = _one_box(image, y1=2, x2=44, y2=16, mask=mask, score=0.5, state="accepted")
    found = _round_trip(name, dataset).boxes["mask"][0]
    require(found, "The mask was lost, though the format has `keeps_masks`.")
    back = masks.decode(found, width, height)
    overlap = (back & pixels).sum() / (back | pixels).sum()
    require(overlap > 0.93, f"A mask in two parts came back with an overlap of {overlap:.2f}.")


def _check_details(name: str) -> None:
    details = {"score": 0.25, "state": "rejected", "text": 'naïve "猫" 🐈\n'}
    about: dict[str, Any] = {"group": "clip 1", "source_path": "photos/a.jpg"}
    about |= {"unknown": ["cat"] if formats.get(name).keeps_unknown else []}
    back = _round_trip(name, _one_box(about, **details))
    require_same("A box's details", back.boxes.select(*details).row(0, named=True), details)
    require_same("An image's details", back.images.select(*about).row(0, named=True), about)
