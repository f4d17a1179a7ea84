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


def tally(run: Run) -> Arrays:
    """Counts by (class, state, bin of score), kept by (check, outcome), and by (reason, kept)."""
    classes = run.manifest["coverage"]["classes"]
    scores = np.zeros((len(classes), len(STATES), _BINS), int)
    checks, reasons = np.zeros((len(CHECKS), len(_OUTCOMES)), int), np.zeros((len(REASONS), 2), int)
    number = (pl.col("score") * _BINS).cast(pl.Int32).clip(0, _BINS - 1)
    columns = [f"{check}_check" for check in CHECKS]
    for part in run.shards("labels", ("class", "state", "score", "keep", "reasons", *columns)):
        for name, state, index, count in part.group_by("class", "state", number).len().rows():
            scores[classes.index(name), STATES.index(state), index] += count
        for row, column in enumerate(columns):
            for outcome, count in part[column].filter(part["keep"]).value_counts().rows():
                checks[row, _OUTCOMES.index(outcome)] += count
        given = part.select("reasons", "keep").explode("reasons").drop_nulls()
        for reason, keep, count in given.group_by("reasons", "keep").len().rows():
            reasons[list(REASONS).index(reason), int(keep)] += count
    return {"scores": scores, "checks": checks, "reasons": reasons}


def write_run_page(
    run: Run, path: Path, shown: Sequence[Shown], counts: Arrays, **sections: Any
) -> Path:
    """`counts` is the run's `tally`."""
    classes, thresholds = run.manifest["coverage"]["classes"], run.manifest["thresholds"]
    boxes = _boxes(run.rows_of("labels", [image.item for image in shown]), classes)
    reasons = zip(REASONS, counts["reasons"].tolist(), strict=True)
    return write_page(
        "run.html",
        path,
        manifest={"learned": None, "certificate": None, **run.manifest},
        states=STATES,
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
        pictures=[
            {**vars(image), **boxes.get(image.item, {"boxes": [], "kept": 0})} for image in shown
        ],
        **sections,
    )


def _boxes(labels: pl.DataFrame, classes: list[str]) -> dict[str, dict[str, Any]]:
    kind = (
        pl.when(pl.col("state").is_in([ACCEPTED, REJECTED]))
        .then("state")
        .when("keep")
        .then(pl.lit("kept"))
        .otherwise(pl.lit("dropped"))
    )
    labels = labels.with_columns(kind=kind, kept=pl.col("keep").sum().over("item"))
    most = pl.when("keep").then(_MOST_KEPT).otherwise(_MOST_OTHERS)
    images: dict[str, dict[str, Any]] = {}
    for row in labels.filter(pl.int_range(pl.len()).over("item", "kind") < most).to_dicts():
        is_exact = row["name"] == row["class"]
        box = {
            **{key: row[key] for key in ("label", "score", "state", "kind")},
            "id": label_id(row["item"], row["label"]),
            "position": classes.index(row["class"]),
            "caption": row["name"] if is_exact else f"{row['name']} ({row['class']}?)",
            "why": "; ".join(REASONS[reason][1] for reason in row["reasons"]),
            "x": round(row["x1"]),
            "y": round(row["y1"]),
            "width": max(round(row["x2"] - row["x1"]), 1),
            "height": max(round(row["y2"] - row["y1"]), 1),
        }
        images.setdefault(row["item"], {"boxes": [], "kept": row["kept"]})["boxes"].append(box)
    return images
