"""Lay workers' outcomes out as the two evidence tables."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.boxes import corner_columns
from labelwright.core.detections import Detections
from labelwright.core.evidence import (
    ABSTAINED,
    ANSWERED,
    CLAIMS,
    FAILED,
    LOOKS,
    Evidence,
    SourceInfo,
)
from labelwright.core.tables import table
from labelwright.methods.proposals import FINDERS
from labelwright.pipeline.item_steps import Outcome

# A refiner, a reader or a rule finds only some things, so its silence is no absence.
_EXHAUSTIVE = ("detector", "specialist", "finetuned", "verifier", "student")


def as_evidence(
    outcomes: Sequence[Outcome],
    sources: Sequence[SourceInfo],
    looks_for: Mapping[str, Sequence[str]],
    run_classes: Sequence[str],
    asked: Sequence[str],
) -> Evidence:
    """The looks and claims of `outcomes`. `looks_for` has the sources with classes of their own."""
    looks: list[tuple[Any, ...]] = []
    claims = [CLAIMS.to_frame()]
    proposed = Counter[str]()
    for source in sources:
        name, exhaustive = source.name, source.role in _EXHAUSTIVE
        classes = list(looks_for.get(name, run_classes))
        beyond = [own for own in asked if own not in classes] if exhaustive else []
        for outcome in outcomes:
            who = (outcome.item.id, name)
            if name in outcome.faults:
                looks.append((*who, classes, FAILED, False, outcome.faults[name], []))
            elif name in outcome.abstentions:
                looks.append((*who, classes, ABSTAINED, False, outcome.abstentions[name], []))
            elif output := outcome.outputs.get(name):
                views = output.views.ravel().tolist()
                looks.append((*who, classes, ANSWERED, exhaustive, output.note, views))
                if beyond:
                    looks.append((*who, beyond, ABSTAINED, False, "not among its classes", []))
        if answered := [outcome for outcome in outcomes if name in outcome.outputs]:
            shares_numbers = source.role in FINDERS
            claims.append(_claims(answered, name, run_classes, proposed if shares_numbers else {}))
            if shares_numbers:
                proposed.update({one.item.id: len(one.outputs[name].found) for one in answered})
    return Evidence(pl.DataFrame(looks, LOOKS, orient="row"), pl.concat(claims))


def _claims(
    outcomes: Sequence[Outcome], source: str, classes: Sequence[str], firsts: Mapping[str, int]
) -> pl.DataFrame:
    """`firsts` has the number of the source's first claim on each image, where that is not 0."""
    outputs = [outcome.outputs[source] for outcome in outcomes]
    counts = [len(output.found) for output in outputs]
    found = Detections.concat([output.found for output in outputs])
    items = pl.Series([outcome.item.id for outcome in outcomes])
    columns: dict[str, Any] = {
        "item": items.gather(np.repeat(np.arange(len(outputs)), counts)),
        "claim": np.concatenate(
            [np.arange(n) + firsts.get(item, 0) for item, n in zip(items, counts, strict=True)]
        ),
        # A word that was only read has the class -1, which is none.
        "class": pl.Series([*(outputs[0].classes or classes), None], dtype=pl.String).gather(
            found.classes
        ),
        "score": found.scores,
        **corner_columns(found.boxes),
        "view": found.views,
        "cut": found.cut,
        "baseline": found.baselines,
    }
    if about := [output.about for output in outputs if output.about is not None]:
        columns["about"] = pl.Series(np.concatenate(about), dtype=pl.Int32).replace(-1, None)
    for name in {name for output in outputs for name in output.columns}:
        columns[name] = [
            value
            for output, count in zip(outputs, counts, strict=True)
            for value in output.columns.get(name, [None] * count)
        ]
    return table(CLAIMS, columns, {"source": source})


def learner_looks(
    outcomes: Sequence[Outcome],
    learner: SourceInfo,
    classes: Sequence[str],
    training: Container[str],
) -> pl.DataFrame:
    """The learner's look at each image.

    The learner makes no claims of its own: it changes the scores of the detector's.
    """
    items = [outcome.item.id for outcome in outcomes if "detector" in outcome.outputs]
    reason = f"learned from {learner.trained_on}"
    own = f"{reason}; classes labelled in full here are predicted without this image"
    columns = {"item": items, "reason": [own if item in training else reason for item in items]}
    rest = {
        "source": learner.name,
        "classes": list(classes),
        "status": ANSWERED,
        "exhaustive": False,
        "views": [],
    }
    return table(LOOKS, columns, rest)
