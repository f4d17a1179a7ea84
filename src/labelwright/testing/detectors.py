"""The contract of a detector: what the pipeline relies on."""

import io
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.ontology import ObjectClass
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Detector, Runtime
from labelwright.sources.registry import open_detector
from labelwright.testing.terms import require, require_same

Model = str | os.PathLike[str]
_ROUNDING = 2e-3
_CACHED_RUN = """
import sys, numpy
from labelwright.testing.detectors import _open
_open(sys.argv[2], sys.argv[3:]).read(dict(numpy.load(sys.argv[1])))
print(*sorted({"torch", "transformers"} & set(sys.modules)), end="")
"""


def check_detector(model: Model, classes: Sequence[str], shown: Image.Image | None = None) -> None:
    """Check the installed detector that opens `model`, a folder or a hub name.

    `classes` are two or more that it can look for. `shown` is an image in which it finds
    something; a network that always gives boxes needs none.
    """
    detector = _open(model, classes)
    card = detector.card
    require_same("The card's classes", card.classes, tuple(classes))
    require(0 < card.pivot < 1, f"The card's pivot is {card.pivot}, not between 0 and 1.")
    stored_card = json.loads(json.dumps(asdict(card), default=repr))
    require_same("The card's settings, through JSON", stored_card["settings"], card.settings)
    require_same("The card, when opened again", _open(model, classes).card, card)

    tiles = [(shown or blocks(120, 70)).convert("RGB"), blocks(50, 90), blocks(9, 7)]
    # From several threads, the first load included, it must answer as it does from one.
    with ThreadPoolExecutor(len(tiles)) as pool:
        together = list(pool.map(detector.observe, tiles * 2))
    for tile, observation in zip(tiles * 2, together, strict=True):
        alone = detector.observe(tile)
        same = (_close(observation.get(name), array, _ROUNDING) for name, array in alone.items())
        require(all(same), "`observe` gave two answers on one image.")
        _check_reading(detector, observation)

    boxes, scores = detector.read(together[0])
    require(len(boxes) and scores.max() > 0, "It found nothing. Give an image as `shown`.")
    require(not _close(detector.read(together[1])[1], scores), "Two images got the same scores.")
    stored = through_the_cache(together[0], "observe")
    require(_close(detector.read(stored)[1], scores, 0), "A cached observation reads differently.")

    # The cache hands an observation to any detector with the same key.
    reordered, count = _open(model, classes[::-1]), len(classes)
    if reordered.card.observation_key == card.observation_key:
        require(
            _close(reordered.read(stored)[1][:, :count], scores[:, :count][:, ::-1]),
            "With the classes in another order, a cached observation gave the wrong columns. "
            "Put the classes in `observation_key`, or choose the columns in `read`.",
        )


def check_cached_run(model: Model, classes: Sequence[str]) -> None:
    """Check, in a new process, that reading a cached answer imports no model library."""
    observation = _open(model, classes).observe(blocks(60, 40))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(stored := Path(folder, "stored.npz"), allow_pickle=False, **observation)
        command = [sys.executable, "-c", _CACHED_RUN, str(stored), os.fspath(model), *classes]
        imported = subprocess.check_output(command, text=True)
    require(not imported, f"A cached run imported {imported}. Import them in `observe`.")


def _open(model: Model, classes: Sequence[str]) -> Detector:
    entries = [ObjectClass(name=name) for name in classes]
    return open_detector(locate(os.fspath(model)), entries, Runtime())


def _check_reading(detector: Detector, observation: Arrays) -> None:
    boxes, scores = detector.read(observation)
    columns = len(detector.card.classes) + detector.card.has_baseline
    require_same("The boxes' shape", boxes.shape, (len(boxes), 4))
    require_same("The scores' shape", scores.shape, (len(boxes), columns))
    require_same("The arrays' types", (boxes.dtype, scores.dtype), (np.float32, np.float32))
    require((boxes[:, 2:] >= boxes[:, :2]).all(), "A box is not x1, y1, x2, y2.")
    # A network's boxes may overhang, above all where it pads the image.
    require((abs(boxes) <= 4).all(), "Boxes must be in fractions of the tile, not pixels.")
    require(((scores >= 0) & (scores <= 1)).all(), "A score is not between 0 and 1.")


def through_the_cache(observation: Arrays, method: str) -> Arrays:
    """The arrays that `method` gave, as the cache would give them back."""
    file = io.BytesIO()
    try:
        np.savez(file, allow_pickle=False, **observation)
    except ValueError as error:
        raise AssertionError(f"`{method}` must give plain arrays, with no objects.") from error
    file.seek(0)
    return dict(np.load(file))


def _close(one: Floats | None, other: Floats, by: float = 1e-6) -> bool:
    if one is None or np.shape(one) != np.shape(other):
        return False
    return bool(np.array_equal(one, other) or np.allclose(one, other, rtol=0, atol=by))


def blocks(width: int, height: int) -> Image.Image:
    """An image of soft, random blocks of colour."""
    colours = np.random.default_rng(width).integers(0, 256, (5, 7, 3), np.uint8)
    return Image.fromarray(colours).resize((width, height))
