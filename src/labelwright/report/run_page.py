"""The report of one run. Its size doesn't grow with the run: the gallery is a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Arrays
from labelwright.core.labels import (
    ACCEPTED,
    CHECKS,
    FAILED,
    PASSED,
    REASONS,
    REJECTED,
    STATES,
    UNCHECKED,
    UNRESOLVED,
    UNSURE,
    label_id,
)
from labelwright.report import charts
from labelwright.report.pages import write_page
from labelwright.store.runs import Run

_BINS = 20
_OUTCOMES = (PASSED, UNSURE, FAILED, UNCHECKED)
# For each image: every exported box up to the first limit, and the likeliest of the others.
_MOST_KEPT, _MOST_OTHERS = 500, 6


@dataclass(frozen=True)
class Shown:
    """An image for the gallery."""

    item: str
    name: str
    width: int
    height: int
    jpeg: bytes | None
    exported: bool
    """Whether the default export has the image at all."""


def tally(run: Run) -> Arrays:
    """A run's labels counted: by class, state and score; by check and outcome; and by reason."""
    classes = run.manifest["coverage"]["classes"]
    scores = np.zeros((len(classes), len(STATES), _BINS), int)
    checks, reasons = np.zeros((len(CHECKS), len(_OUTCOMES)), int), np.zeros((len(REASONS), 2), int)
    number = (pl.col("score") * _BINS).cast(pl.Int32).clip(0, _BINS - 1)
    columns = [f"{check}_check" for check in CHECKS]
    for shard in run.shards("labels", ("class", "state", "score", "keep", "reasons", *columns)):
        for name, state, index, count in shard.group_by("class", "state", number).len().rows():
            scores[classes.index(name), STATES.index(state), index] += count
        for row, column in enumerate(columns):
            for outcome, count in shard[column].filter(shard["keep"]).value_counts().rows():
                checks[row, _OUTCOMES.index(outcome)] += count
        given = shard.select("reasons", "keep").explode("reasons").drop_nulls()
        for reason, keep, count in given.group_by("reasons", "keep").len().rows():
            reasons[list(REASONS).index(reason), int(keep)] += count
    return {"scores": scores, "checks": checks, "reasons": reasons}


def write_run_page(
    run: Run,
    path: Path,
    shown: Sequence[Shown],
    drawn: pl.DataFrame,
    counts: Arrays,
    **sections: Any,
) -> Path:
    """Write a run's report. `counts` is its `tally`, and `drawn` the boxes of the `shown` images.

    A box has `item`, the corners, `class` and `score`. An exported one has its `layer`, and
    whether a `human` gave it. One of the run's has `label`, `name`, `state`, `keep` and `reasons`.
    """
    classes, thresholds = run.manifest["coverage"]["classes"], run.manifest["thresholds"]
    exported = sections["exported"].by_class if sections["exported"] else {}
    names = list(dict.fromkeys([*classes, *exported, *drawn["class"].unique().sort()]))
    left_out = [image.item for image in shown if not image.exported]
    boxes = _boxes(drawn, {name: position for position, name in enumerate(names)}, left_out)
    reasons = zip(REASONS, counts["reasons"].tolist(), strict=True)
    return write_page(
        "run.html",
        path,
        manifest={"learned": None, "certificate": None, **run.manifest},
        states=STATES,
        class_names=names,
        meanings=REASONS,
        checks={
            check: dict(zip(_OUTCOMES, row, strict=True))
            for check, row in zip(CHECKS, counts["checks"].tolist(), strict=True)
        },
        reasons=[(reason, kept, kept + rest) for reason, (rest, kept) in reasons if kept + rest],
        histograms={
            name: charts.histogram(dict(zip(STATES, bins, strict=True)), thresholds[name])
            for name, bins in zip(classes, counts["scores"], strict=True)
        },
        images=[
            {**vars(image), **boxes.get(image.item, {"boxes": [], "kept": 0})} for image in shown
        ],
        **sections,
    )


def _boxes(
    drawn: pl.DataFrame, positions: dict[str, int], left_out: list[str]
) -> dict[str, dict[str, Any]]:
    """By item, the `boxes` to draw and how many are `kept` in the export."""
    state, is_exported = pl.col("state"), pl.col("layer").is_not_null()
    is_left_out = pl.col("item").is_in(left_out)
    kind = (
        pl.when("human")
        .then(pl.lit("human"))
        .when(is_exported)
        .then(pl.when(state == UNRESOLVED).then(pl.lit("kept")).otherwise(pl.lit(ACCEPTED)))
        .when(state == REJECTED)
        .then(state)
        .when("keep")
        .then(pl.when(is_left_out).then(pl.lit("left-out")).otherwise(pl.lit("overruled")))
        .otherwise(pl.lit("dropped"))
    )
    drawn = drawn.with_columns(kind=kind, kept=is_exported.sum().over("item"))
    most = pl.when(is_exported | pl.col("keep")).then(_MOST_KEPT).otherwise(_MOST_OTHERS)
    images: dict[str, dict[str, Any]] = {}
    for row in drawn.filter(pl.int_range(pl.len()).over("item", "kind") < most).to_dicts():
        boxes = images.setdefault(row["item"], {"boxes": [], "kept": row["kept"]})["boxes"]
        name, is_runs = row["name"] or row["class"], row["label"] is not None
        why = [REASONS[reason][1] for reason in row["reasons"] or ()]
        boxes.append(
            {
                **{key: row[key] for key in ("score", "kind")},
                "label": len(boxes),
                "state": "human" if row["human"] else row["state"] or ACCEPTED,
                "id": label_id(row["item"], row["label"]) if is_runs else "",
                "position": positions[row["class"]],
                "caption": name if name == row["class"] else f"{name} ({row['class']}?)",
                "why": " ".join(why) if is_runs else f"From {row['layer']}.",
                "x": round(row["x1"]),
                "y": round(row["y1"]),
                "width": max(round(row["x2"] - row["x1"]), 1),
                "height": max(round(row["y2"] - row["y1"]), 1),
            }
        )
    return images
