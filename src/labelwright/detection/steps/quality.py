"""How well a run labels the reviewed images, each by learners that never saw it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from labelwright.core.arrays import Bools, any_along
from labelwright.core.manifest import Quality
from labelwright.methods import scoring
from labelwright.methods.calibration import HeldOut

# Review is judged against the last run that had at most this share of the images. It is paying
# if F1 has risen by this much since, and it takes this many objects to say that it is not.
_EARLIER, _GAIN, _ENOUGH_OBJECTS = 0.67, 0.02, 60


def measure(held_out: HeldOut, thresholds: Mapping[str, float], earlier: Quality | None) -> Quality:
    """The scores at the run's `thresholds`, which are in the order of its classes."""
    kept = held_out.scores >= np.array(list(thresholds.values()))[held_out.classes]
    images = len(held_out.objects)

    def scores(classes: Bools) -> dict[str, Any]:
        own = kept & classes[held_out.classes]
        right, wrong = (
            np.bincount(held_out.images[own & (held_out.right == side)], minlength=images)
            for side in (True, False)
        )
        objects = held_out.objects[:, classes].sum(axis=1)
        found = scoring.estimates(np.column_stack([right, wrong, objects]), np.arange(images))
        return {"objects": int(objects.sum()), **asdict(found)}

    columns, has_objects = np.arange(len(thresholds)), any_along(held_out.objects, 0)
    by_class = {name: scores(columns == n) for n, name in enumerate(thresholds) if has_objects[n]}
    overall = scores(columns >= 0)
    history = [
        point for point in (earlier["history"] if earlier else []) if point["images"] < images
    ]
    history.append({"images": images, "f1": overall["f1"]["estimate"]})
    paying = _is_paying(history, overall["objects"])
    return Quality(
        images=images, by_class=by_class, overall=overall, history=history, paying=paying
    )


def _is_paying(history: Sequence[Mapping[str, Any]], objects: int) -> bool | None:
    now = history[-1]
    before = [point for point in history if point["images"] <= _EARLIER * now["images"]]
    if not before:
        return None
    if now["f1"] - before[-1]["f1"] >= _GAIN:
        return True
    return False if objects >= _ENOUGH_OBJECTS else None
