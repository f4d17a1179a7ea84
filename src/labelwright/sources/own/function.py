"""A plain Python function from an image to boxes, as a model."""

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core import masks, oriented
from labelwright.core.boxes import clip
from labelwright.core.errors import ImageError, LabelwrightError, listed, one_line
from labelwright.core.items import fingerprint
from labelwright.core.ontology import class_names
from labelwright.sources.checkpoint import GIVEN_FUNCTIONS, GIVEN_PREFIX, Checkpoint
from labelwright.sources.own.found import Found, likeliest
from labelwright.sources.rows.code_fingerprint import code_fingerprint
from labelwright.sources.rows.functions import UserCode, describe_error

Function = Callable[[Image.Image], Any]
_ARRAYS = {"boxes": "box", "labels": "label", "scores": "score", "masks": "mask", "obbs": "obb"}
_FORM = "Return a list of (x1, y1, x2, y2, class, score), in pixels"
# Few models can be called by several threads at once.
_ONE_AT_A_TIME = threading.RLock()


def name_function(function: Function) -> str:
    """A name by which a function that was given from Python is a model, while this program runs."""
    declared = _declared(function)
    revision = fingerprint(code_fingerprint(function, Path()), declared)
    own = getattr(function, "__name__", type(function).__name__).strip("<>")
    name = f"{GIVEN_PREFIX}{own}@{revision[:8]}"
    GIVEN_FUNCTIONS[name] = Checkpoint(name, Path(), revision, {}, function=function)
    return name


class FunctionModel:
    """A function that takes a Pillow image and returns its objects.

    Its attribute `classes`, if it has one, lists the classes that it looks for.
    """

    family, threshold = "python", 0.0
    most_boxes: int | None = None

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._name = checkpoint.name
        self._function = checkpoint.function or _in_file(
            checkpoint.folder,
            checkpoint.files[0],
            checkpoint.config["function"],
            checkpoint.revision,
        )
        self.names: Sequence[str] = _declared(self._function)

    def find(self, image: Image.Image, least: float, most: int | None) -> Found:
        """What the function returns. If it raises, or returns no boxes, the image has failed."""
        try:
            with _ONE_AT_A_TIME:
                # A copy, which it may draw on. A generator runs only as it is read.
                returned = self._function(image.copy())
                returned = list(returned) if hasattr(returned, "__next__") else returned
        except Exception as error:  # Whatever the user's code raises.
            raise ImageError(
                f"{self._name} raised {describe_error(error, self._function)}"
            ) from error
        try:
            objects = [self._object(one, image.size) for one in _entries(returned)]
        except (TypeError, ValueError, LookupError) as error:
            raise ImageError(
                f"{self._name} returned {one_line(error).rstrip('.')}. {_FORM}"
            ) from error
        names = list(self.names or dict.fromkeys(one["label"] for one in objects))
        boxes = clip(
            np.array([one["box"] for one in objects], np.float32).reshape(-1, 4), *image.size
        )
        scores = np.array([one["score"] for one in objects], np.float32)
        labels = np.array([names.index(one["label"]) for one in objects], np.intp)
        given = [key for key in ("mask", "obb") if any(key in one for one in objects)]
        columns = {key: [one.get(key) for one in objects] for key in given}
        found = Found.labelled(boxes, scores, labels, names, columns)
        return found.take(likeliest(scores, least, most))

    def _object(self, entry: Any, size: tuple[int, int]) -> dict[str, Any]:
        """One object, checked: its box, label and score, and any mask or oriented box."""
        given = dict(entry) if isinstance(entry, Mapping) else _by_position(entry)
        own: dict[str, Any] = {"score": float(given.get("score", 1))}
        if not 0 <= own["score"] <= 1:
            raise ValueError(f"the score {own['score']:g}, which is not from 0 to 1")
        own["label"] = self._label(_plain(given.get("label", given.get("class"))))
        box = given.get("box")
        if isinstance(box, Mapping):  # As transformers' pipelines give it.
            box = [box.get(key) for key in ("xmin", "ymin", "xmax", "ymax")]
        if given.get("obb") is not None:
            quad = np.array(_plain(given["obb"]), float).reshape(1, 4, 2)
            own["obb"], box = quad.ravel().tolist(), oriented.enclosing(quad)[0]
        if (mask := given.get("mask")) is not None:
            pixels = np.asarray(mask.detach().cpu() if hasattr(mask, "detach") else mask)
            if pixels.shape not in (size[::-1], (1, *size[::-1])):
                raise ValueError(f"a mask of shape {pixels.shape} for an image of {size[::-1]}")
            pixels = pixels.reshape(size[::-1]) > 0.5
            own["mask"] = masks.encode(pixels, 0, 0, *size) if pixels.any() else None
        if box is None:
            raise ValueError(f"an object with {listed(given)}, and no box")
        x1, y1, x2, y2 = own["box"] = list(map(float, box))
        if not (x1 <= x2 and y1 <= y2 and all(map(math.isfinite, own["box"]))):
            raise ValueError(f"the box {own['box']}, which is not two corners in order")
        if 0 < max(x2, y2) <= 1 < min(size) and (x2 - x1) * (y2 - y1) % 1:
            raise ValueError(f"the box {own['box']}, which is in fractions of the image")
        return own

    def _label(self, label: Any) -> str:
        if label is None and len(self.names) == 1:
            return self.names[0]
        if isinstance(label, Real) and label in range(len(self.names)):
            return self.names[int(float(label))]
        if (
            isinstance(label, str)
            and label.strip()
            and label.strip() in (self.names or [label.strip()])
        ):
            return label.strip()
        known = f"its `classes` are {listed(self.names)}" if self.names else "it has no `classes`"
        raise ValueError(f"the class {label!r}, and {known}")


@lru_cache(maxsize=2)
def _in_file(folder: Path, script: str, name: str, revision: str) -> Function:
    """A script is run once for each `revision`, since it may load a model."""
    function: Function = UserCode(folder).named(f"{script}:{name}")[0]
    if not callable(function):
        raise LabelwrightError(f"{name} in {folder / script} is not a function. Correct the name.")
    return function


def _declared(function: Function) -> list[str]:
    """Repeats stay, since a class may be returned as its place in the list."""
    given = getattr(function, "classes", None)
    if isinstance(given, Mapping):
        return [str(given.get(number, "")).strip() for number in range(max(given, default=-1) + 1)]
    if isinstance(given, str):
        return class_names(given)
    return [] if given is None else [str(name).strip() for name in given]


def _entries(returned: Any) -> Iterable[Any]:
    """The objects of a list, or of a mapping of arrays such as torchvision's detectors give."""
    if isinstance(returned, Mapping) and "boxes" in returned:
        arrays = {one: returned[key] for key, one in _ARRAYS.items() if key in returned}
        return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]
    if isinstance(returned, str | Mapping) or not isinstance(returned, Iterable):
        raise TypeError("None" if returned is None else f"a {type(returned).__name__}")
    return returned


def _by_position(entry: Any) -> dict[str, Any]:
    """After the box come a name and a score, in either order, or a score and a class's number."""
    values = list(map(_plain, entry)) if isinstance(entry, Iterable) else []
    values = [*values[0], *values[1:]] if values and isinstance(values[0], list | tuple) else values
    match values[4:]:
        case [str(label), score] | [score, label]:
            return {"box": values[:4], "label": label, "score": score}
        case [str(label)]:
            return {"box": values[:4], "label": label}
        case [] if len(values) == 4:
            return {"box": values}
    raise ValueError(f"the object {str(entry)[:80]}")


def _plain(value: Any) -> Any:
    """A Python value in place of NumPy's or torch's."""
    return value.tolist() if hasattr(value, "tolist") else value
