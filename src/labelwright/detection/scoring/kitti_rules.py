"""What KITTI's benchmark counts as a match, and what it counts neither way."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from labelwright.core.batch import Batch
from labelwright.core.ontology import name_key
from labelwright.methods.matching import IOU_3D, Overlap

_VEHICLES = ("car", "van", "truck", "bus", "tram", "trailer", "vehicle")
# `Person` is the tracking benchmark's name for `Person_sitting`.
_LOOK_ALIKES = {"car": ("Van",), "pedestrian": ("Person_sitting", "Person")}
_SOLID = pl.col("box3d").is_not_null()
_OUT_OF_VIEW = pl.col("x2") <= pl.col("x1")


def usual_overlap(name: str, matching: Overlap) -> float:
    """The overlap that a match needs by default: 0.7 for a vehicle in 3D, and otherwise 0.5."""
    return 0.7 if matching is IOU_3D and name_key(name) in _VEHICLES else 0.5


def is_3d(batch: Batch) -> bool:
    """Whether it has objects, and all of them have 3D boxes."""
    objects = batch.boxes.filter(~pl.col("ignore"))
    return objects.height > 0 and not objects["box3d"].has_nulls()


def look_alikes(classes: Sequence[str]) -> list[str]:
    """The classes whose true boxes excuse a box of one of these."""
    return [other for name in classes for other in _LOOK_ALIKES.get(name_key(name), ())]


def excusing(truth: Batch, classes: Sequence[str], notes: list[str]) -> Batch:
    """The truth with each look-alike 3D box, such as a van's, also an ignore region for cars."""
    regions = []
    for name in classes:
        if not (keys := set(map(name_key, look_alikes([name])))):
            continue
        others = [other for other in truth.classes if name_key(other) in keys]
        found = truth.boxes.filter(_SOLID, pl.col("class").is_in(others))
        if found.height:
            other = found["class"][0]
            regions.append(found.with_columns(pl.lit(name).alias("class"), ignore=True))
            notes.append(
                f"As in KITTI's benchmark, a {name} box on a true {other} counts neither way; "
                f"--map {other}={name} makes them one class."
            )
    return replace(truth, boxes=pl.concat([truth.boxes, *regions]))


def within_view_of(truth: Batch, labels: Batch, notes: list[str]) -> Batch:
    """The labels without their boxes outside the image, unless gold has such boxes too."""
    outside = labels.boxes.select(_OUT_OF_VIEW & _SOLID).to_series()
    if not outside.any() or truth.boxes.select(_OUT_OF_VIEW.any()).item():
        return labels
    if kept := (outside & labels.boxes["keep"]).sum():
        notes.append(f"Boxes outside the image, where gold has none, are not scored: {kept}.")
    return replace(labels, boxes=labels.boxes.filter(~outside))
