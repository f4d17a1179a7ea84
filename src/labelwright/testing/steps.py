"""What the runner relies on, of every item step."""

import json
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from typing import NoReturn

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays
from labelwright.core.detections import Detections
from labelwright.core.items import Item
from labelwright.pipeline.item_steps import ItemStep, Loader, StepOutput, WorkItem
from labelwright.testing.detectors import blocks, through_the_cache
from labelwright.testing.terms import require, require_same

_ROUNDING = 2e-3


@dataclass(frozen=True)
class _Cache:
    entries: dict[str, Arrays] = field(default_factory=dict)

    def get(self, source: str, item: str) -> Arrays | None:
        return self.entries.get(source)


def check_step(
    step: ItemStep, shown: Image.Image | None = None, boxes: Sequence[Sequence[float]] = ()
) -> None:
    """Check that an item step pickles, gives stable answers, and needs no pixels once cached.

    `shown` is an image to try it on. If the step `needs` an earlier source, that source is taken
    to have found `boxes` there, as `xyxy` in pixels, or else one box in the middle.
    """
    require(isinstance(step, ItemStep), f"{type(step).__name__} is not an ItemStep.")
    image = (shown or blocks(120, 70)).convert("RGB")
    item, info = Item("0" * 32, "shown.png", None, *image.size), step.info
    stored_info = json.loads(json.dumps(asdict(info), default=repr))
    require_same("The source's settings, through JSON", stored_info["settings"], info.settings)

    def run(one: ItemStep, cache: _Cache, load: Loader = lambda _: image) -> WorkItem:
        work = WorkItem(item, load, cache)
        if one.needs:
            work.outcome.outputs[one.needs] = _earlier(image, boxes)
        work.outcome.outputs[info.name] = one.run(work)
        return work

    # From several threads, the first load included, it must answer as it does from one.
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(run, [step] * 3, [_Cache()] * 3)
    output = first.outcome.outputs[info.name]
    require(isinstance(output, StepOutput), "`run` must give a StepOutput.")
    for name, values in {"about": output.about, **output.columns}.items():
        if values is not None:
            require_same(f"The length of `{name}`", len(values), len(output.found))

    def require_same_output(work: WorkItem, breach: str) -> None:
        require(_alike(work.outcome.outputs[info.name], output), breach)

    for work in (*others, run(step, _Cache())):
        require_same_output(work, "`run` gave two answers on one image.")

    try:
        sent, _ = pickle.loads(pickle.dumps((step, first.outcome)))
    except (pickle.PickleError, TypeError, AttributeError) as error:
        raise AssertionError(
            f"The step or its output does not pickle ({error}), so it cannot run on a cluster. "
            "Keep plain values in its fields, and open models in a `cached_property`."
        ) from error
    for twin in (sent, replace(step)):
        require_same("The source of a copy", twin.info, info)
        require_same("The cache key of a copy", twin.cache_key, step.cache_key)
        require_same_output(run(twin, _Cache()), "A copy of the step gave another answer.")

    fresh = first.outcome.fresh
    require(set(fresh) <= {step.cache_key}, "It cached something under another key than its own.")
    cache = _Cache({key: through_the_cache(arrays, "run") for key, arrays in fresh.items()})
    again = run(sent, cache, _no_pixels)
    require(not again.outcome.fresh, "It cached an image again that was in the cache.")
    require_same_output(again, "A cached image gave another answer.")


def _no_pixels(item: Item) -> NoReturn:
    raise AssertionError("It read the pixels of a cached image. Read them within `work.cached`.")


def _earlier(image: Image.Image, boxes: Sequence[Sequence[float]]) -> StepOutput:
    whole = np.array([[0, 0, *image.size]])
    corners = np.array(boxes) if len(boxes) else np.tile(image.size, (1, 2)) * [0.2, 0.2, 0.8, 0.8]
    return StepOutput(Detections.on_whole_image(corners, np.full(len(corners), 0.9), 0), whole)


def _alike(one: StepOutput, other: StepOutput) -> bool:
    ours, theirs = one.found, other.found
    return (
        np.array_equal(ours.classes, theirs.classes)
        and np.allclose(ours.boxes, theirs.boxes, atol=0.5)
        and np.allclose(ours.scores, theirs.scores, atol=_ROUNDING)
        and _listed(one) == _listed(other)
    )


def _listed(output: StepOutput) -> dict[str, list[object]]:
    return {name: list(values) for name, values in output.columns.items()}
