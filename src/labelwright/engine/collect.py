"""Lay workers' outcomes out as the two evidence tables."""

from collections.abc import Container, Sequence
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
from labelwright.engine.worker import Outcome, Worker

# A refiner, a reader or a rule finds only some things, so its silence is no absence.
_EXHAUSTIVE = ("detector", "verifier", "student")


def as_evidence(outcomes: Sequence[Outcome], worker: Worker, asked: Sequence[str]) -> Evidence:
    looks: list[tuple[Any, ...]] = []
    claims = [CLAIMS.to_frame()]
    for source in worker.sources:
        name, exhaustive = source.name, source.role in _EXHAUSTIVE
        is_second = worker.verifier and source.role == worker.verifier.role
        discovery = worker.verifier if is_second and worker.verifier else worker.detector
        classes = list(discovery.detector.card.classes)
        columns = classes if source.role == "verifier" else worker.detector.detector.card.classes
        if source.role == "rule":
            classes = [source.settings["label"]]
        beyond = [own for own in asked if own not in classes] if exhaustive else []
        for outcome in outcomes:
            who = (outcome.item.id, name)
            if name in outcome.faults:
                looks.append((*who, classes, FAILED, False, outcome.faults[name], []))
            elif name in outcome.abstentions:
                looks.append((*who, classes, ABSTAINED, False, outcome.abstentions[name], []))
            elif answer := outcome.answers.get(name):
                views = answer.views.ravel().tolist()
                looks.append((*who, classes, ANSWERED, exhaustive, answer.note, views))
                if beyond:
                    looks.append((*who, beyond, ABSTAINED, False, "not among its classes", []))
        if answered := [outcome for outcome in outcomes if name in outcome.answers]:
            claims.append(_claims(answered, name, columns))
    return Evidence(pl.DataFrame(looks, LOOKS, orient="row"), pl.concat(claims))


def _claims(outcomes: Sequence[Outcome], source: str, classes: Sequence[str]) -> pl.DataFrame:
    answers = [outcome.answers[source] for outcome in outcomes]
    counts = [len(answer.found) for answer in answers]
    found = Detections.concat([answer.found for answer in answers])
    items = pl.Series([outcome.item.id for outcome in outcomes])
    columns: dict[str, Any] = {
        "item": items.gather(np.repeat(np.arange(len(answers)), counts)),
        "claim": np.concatenate([np.arange(count) for count in counts]),
        # A word that was only read has the class -1, which is none.
        "class": pl.Series([*classes, None]).gather(found.classes),
        "score": found.scores,
        **corner_columns(found.boxes),
        "view": found.views,
        "cut": found.cut,
        "baseline": found.baselines,
    }
    if about := [answer.about for answer in answers if answer.about is not None]:
        columns["about"] = pl.Series(np.concatenate(about), dtype=pl.Int32).replace(-1, None)
    if masks := [mask for answer in answers for mask in answer.masks or ()]:
        columns["mask"] = masks
    if texts := [text for answer in answers for text in answer.texts or ()]:
        columns["text"] = texts
    return table(CLAIMS, columns, {"source": source})


def learner_looks(
    outcomes: Sequence[Outcome], learner: SourceInfo, classes: Sequence[str], taught: Container[str]
) -> pl.DataFrame:
    """The learner makes no claims of its own: it changes the scores of the detector's."""
    items = [outcome.item.id for outcome in outcomes if "detector" in outcome.answers]
    reason = f"learned from {learner.trained_on}"
    own = f"{reason}; classes labelled in full here are predicted without this picture"
    columns = {"item": items, "reason": [own if item in taught else reason for item in items]}
    rest = {
        "source": learner.name,
        "classes": list(classes),
        "status": ANSWERED,
        "exhaustive": False,
        "views": [],
    }
    return table(LOOKS, columns, rest)
