"""The report of one run. Its size doesn't grow with the run: the gallery is a sample."""

from collections import Counter
from collections.abc import Mapping, Sequence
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
    reasons_in_words,
)
from labelwright.report import charts
from labelwright.report.pages import write_page
from labelwright.report.shapes import shapes_of
from labelwright.store.runs import Run

_BINS = 20
_OUTCOMES = (PASSED, UNSURE, FAILED, UNCHECKED)
# For each image: every exported box up to the first limit, and the likeliest of the others.
_MOST_KEPT, _MOST_OTHERS = 500, 6
# More than are shown, since people may have answered some of them since the run.
_MOST_RANKED = 5000
_IN_DOUBT = pl.col("state").eq_missing(UNRESOLVED)
# An image's doubt is how many of its unresolved boxes are expected to be guessed wrongly.
_DOUBT = (
    pl.when("keep").then(1 - pl.col("score")).otherwise("score").filter(_IN_DOUBT).sum()
).alias("doubt")
_SCORE_REASONS = ("unlikely", "unconfirmed")
_RIVAL_SHARE, _TINY_SIDE = 0.15, 16
_WITHOUT_BOXES = {"boxes": (), "kept": 0, "unresolved": 0, "doubt": 0.0}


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
    """A run's labels counted: by class, state and score; by check and outcome; and by reason.

    `doubtful` has its most doubtful items, worst first.
    """
    classes = run.manifest["coverage"]["classes"]
    scores = np.zeros((len(classes), len(STATES), _BINS), int)
    checks, reasons = np.zeros((len(CHECKS), len(_OUTCOMES)), int), np.zeros((len(REASONS), 2), int)
    number = (pl.col("score") * _BINS).cast(pl.Int32).clip(0, _BINS - 1)
    columns = [f"{check}_check" for check in CHECKS]
    worst = pl.DataFrame(schema={"item": pl.String, "doubt": pl.Float32})
    read = ("item", "class", "state", "score", "keep", "reasons", *columns)
    for shard in run.shards("labels", read):
        doubts = shard.filter(_IN_DOUBT).group_by("item").agg(_DOUBT).cast(worst.schema)
        worst = pl.concat([worst, doubts]).sort(-pl.col("doubt"), "item").head(_MOST_RANKED)
        for name, state, index, count in shard.group_by("class", "state", number).len().rows():
            scores[classes.index(name), STATES.index(state), index] += count
        for row, column in enumerate(columns):
            for outcome, count in shard[column].filter(shard["keep"]).value_counts().rows():
                checks[row, _OUTCOMES.index(outcome)] += count
        given = shard.select("reasons", "keep").explode("reasons").drop_nulls()
        for reason, keep, count in given.group_by("reasons", "keep").len().rows():
            reasons[list(REASONS).index(reason), int(keep)] += count
    doubtful = np.array(worst["item"].to_list(), "S")
    return {"scores": scores, "checks": checks, "reasons": reasons, "doubtful": doubtful}


def write_run_page(
    run: Run,
    path: Path,
    shown: Sequence[Shown],
    drawn: pl.DataFrame,
    counts: Arrays,
    **sections: Any,
) -> Path:
    """Write a run's report. `counts` is its `tally`, and `drawn` the boxes of the `shown` images.

    A box has `item`, the corners, `class` and `score`. An exported one has its `layer`, its
    shape, and whether a `human` gave it. One of the run's has the other columns of LABELS that
    explain it.
    """
    classes, thresholds = run.manifest["coverage"]["classes"], run.manifest["thresholds"]
    exported = sections["exported"].by_class if sections["exported"] else {}
    names = list(dict.fromkeys([*classes, *exported, *drawn["class"].unique().sort()]))
    positions = {name: position for position, name in enumerate(names)}
    boxes = _boxes(drawn, positions, shown, thresholds)
    images = [{**vars(one), **boxes.get(one.item, _WITHOUT_BOXES)} for one in shown]
    kept = Counter(drawn.filter(pl.col("layer").is_not_null() | pl.col("keep"))["class"])
    commonest = sorted(names, key=lambda name: -kept[name])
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
        has_masks=any(box["mask"] for image in images for box in image["boxes"]),
        images=sorted(images, key=lambda image: -image["doubt"]),
        legend=[(name, kept[name], positions[name]) for name in commonest if kept[name]],
        # The first hues are the furthest apart, so the commonest classes get them.
        hues={positions[name]: rank for rank, name in enumerate(commonest)},
        **sections,
    )


def _boxes(
    drawn: pl.DataFrame,
    positions: dict[str, int],
    shown: Sequence[Shown],
    thresholds: Mapping[str, float],
) -> dict[str, dict[str, Any]]:
    """By item, the `boxes` to draw, how many are `kept` or `unresolved`, and its `doubt`."""
    state, is_exported = pl.col("state"), pl.col("layer").is_not_null()
    is_left_out = pl.col("item").is_in([image.item for image in shown if not image.exported])
    sides = {image.item: max(image.width, image.height) for image in shown}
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
    drawn = drawn.with_columns(kind=kind)
    # The run's boxes stay unresolved in its tables after a person has dealt with their image.
    is_open = pl.col("kind").is_in(["kept", "dropped"]) & pl.col("stands").fill_null(True)
    totals = drawn.group_by("item").agg(kept=is_exported.sum(), unresolved=is_open.sum())
    doubts = drawn.filter(is_open, ~is_left_out).group_by("item").agg(_DOUBT)
    totals = totals.join(doubts, "item", "left").fill_null(0)
    most = pl.when(is_exported | pl.col("keep")).then(_MOST_KEPT).otherwise(_MOST_OTHERS)
    images = {row.pop("item"): {**row, "boxes": []} for row in totals.to_dicts()}
    for row in drawn.filter(pl.int_range(pl.len()).over("item", "kind") < most).to_dicts():
        boxes = images[row["item"]]["boxes"]
        name, is_runs = row["name"] or row["class"], row["label"] is not None
        boxes.append(
            {
                **{key: row[key] for key in ("score", "kind")},
                "label": len(boxes),
                "state": "human" if row["human"] else row["state"] or ACCEPTED,
                "id": label_id(row["item"], row["label"]) if is_runs else "",
                "position": positions[row["class"]],
                "caption": name if name == row["class"] else f"{name} ({row['class']}?)",
                "why": _why(row, thresholds.get(row["class"]))
                if is_runs
                else f"From {row['layer']}.",
                **shapes_of(row, sides[row["item"]]),
                "x": round(row["x1"]),
                "y": round(row["y1"]),
                "width": max(round(row["x2"] - row["x1"]), 1),
                "height": max(round(row["y2"] - row["y1"]), 1),
            }
        )
    return images


def _why(box: dict[str, Any], threshold: float | None) -> str:
    """What there is to doubt about one of the run's boxes, the most particular first."""
    if box["state"] == ACCEPTED and not box["reasons"]:
        return "It passed every required check."
    said = [text for code, text in reasons_in_words(box).items() if code not in _SCORE_REASONS]
    shares = zip(box["classes"] or (), box["probabilities"] or (), strict=False)
    rival, share = next(((n, share) for n, share in shares if n != box["class"]), ("", 0))
    if share >= _RIVAL_SHARE:
        said.append(f'It may be "{rival}" instead ({share:.0%}).')
    for code in set(box["reasons"]).intersection(_SCORE_REASONS):
        low = f"{REASONS[code][1].removesuffix('.')} ({box['score']:.2f})"
        if threshold is not None and box["keep"] == (box["score"] >= threshold):
            low += f", {'but above' if box['keep'] else 'below'} the threshold of {threshold:.2f}"
        said.append(f"{low}.")
    width, height = box["x2"] - box["x1"], box["y2"] - box["y1"]
    if 0 < min(width, height) < _TINY_SIDE:
        said.append(f"It is only {width:.0f} by {height:.0f} pixels.")
    return " ".join(said)
