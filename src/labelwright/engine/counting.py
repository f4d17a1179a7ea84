"""Count a run's labels for its manifest, a part at a time."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from labelwright.core.labels import STATES
from labelwright.store.runs import Draft


def count_labels(draft: Draft, classes: Iterable[str]) -> dict[str, Any]:
    by_class = {name: dict.fromkeys((*STATES, "kept"), 0) for name in classes}
    with_objects = 0
    for labels in draft.parts("labels", ("item", "class", "state", "keep")):
        with_objects += labels["item"].filter(labels["keep"]).n_unique()
        groups = labels.group_by("class", "state").agg(pl.len(), pl.col("keep").sum())
        for name, state, count, kept in groups.rows():
            by_class[name][state] += count
            by_class[name]["kept"] += kept
    return {"by_class": by_class, "pictures_with_objects": with_objects}
