"""What a run records of its sources: coverage, overlap, conflict, agreement and accuracy."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from labelwright.classification.voting import Poll
from labelwright.core.errors import listed
from labelwright.core.ontology import name_key
from labelwright.core.row_sources import ZERO_SHOT

if TYPE_CHECKING:
    from labelwright.methods.label_models import LabelModel

_MOST_IN_MATRIX = 20


def diagnose(poll: Poll, model: "LabelModel | None", names: list[str]) -> dict[str, Any]:
    """The manifest's `sources`, `votes`, `agreement` and `counted_as_one`."""
    if not poll.cards:
        return {"sources": [], "votes": None, "agreement": None, "counted_as_one": []}
    from labelwright.methods.vote_diagnostics import agreement, summarise

    votes = poll.votes()
    summary, pairs = summarise(votes, len(names)), agreement(votes, _MOST_IN_MATRIX)
    failed = np.bincount(poll.failures["source"].to_numpy(), minlength=len(poll.cards))
    sources = [
        {
            **asdict(card),
            "votes": int(summary.votes[at]),
            "failed": int(failed[at]),
            "classes": [names[number] for number in np.flatnonzero(summary.by_class[at])],
            "coverage": _share(summary.coverage[at]),
            "overlap": _share(summary.overlap[at]),
            "conflict": _share(summary.conflict[at]),
            "accuracy": _share(model.accuracy_[at]) if model else None,
            "constant": bool(model and model.constant_[at]),
            **poll.findings.get(card.name, {}),
        }
        for at, card in enumerate(poll.cards)
    ]
    groups = model.groups_ if model else []
    return {
        "sources": sources,
        "votes": {
            "covered": summary.items_covered,
            "overlapping": summary.items_overlapping,
            "in_conflict": summary.items_in_conflict,
            "unvoted_classes": [names[number] for number in summary.unvoted_classes],
        },
        "agreement": {
            "sources": [poll.cards[at].name for at in pairs.sources],
            "shared": pairs.shared.tolist(),
            "rate": [[_share(rate) for rate in row] for row in pairs.rate],
        },
        "counted_as_one": [[poll.cards[at].name for at in g] for g in groups if len(g) > 1],
    }


def source_notes(found: dict[str, Any]) -> list[str]:
    """Notes on classes without votes, and on idle, constant, unchecked and correlated sources."""
    notes = []
    if found["votes"] and (unvoted := found["votes"]["unvoted_classes"]):
        notes.append(f"No source votes for {listed(unvoted)}. Add a rule or human labels for it.")
    if idle := [s["name"] for s in found["sources"] if not s["votes"] and not s["failed"]]:
        notes.append(f"Sources that never voted: {listed(idle)}.")
    voters = [
        source for source in found["sources"] if source["votes"] and source["kind"] != ZERO_SHOT
    ]
    if constant := [s["name"] for s in voters if s["constant"]]:
        notes.append(
            f"Sources that give every row the same class: {listed(constant, 5)}. Their votes are "
            "no evidence, and a row with no other vote is not accepted."
        )
    if unknown := [s["name"] for s in voters if s["accuracy"] is None and not s["constant"]]:
        notes.append(
            "Too little overlap with independent sources to estimate the accuracy of "
            f"{listed(unknown, 5)}. To measure it, label a sample: "
            "`labelwright pick --strategy audit`."
        )
    notes += [f"Counted as one source: {listed(group)}." for group in found["counted_as_one"][:5]]
    return notes


def kinship_notes(sources: list[dict[str, Any]], student_models: list[str]) -> list[str]:
    """Notes on sources that share a family with the student.

    A model tends to repeat, and to approve, the mistakes of its own family.
    """
    return [
        f"{source['name']} and the student's {model} are of one family, so the student may "
        "repeat its mistakes, and their agreement proves little. Trust only the score on gold."
        for model in student_models
        for source in sources
        if _family(model) in {_family(source[key]) for key in ("family", "model") if source[key]}
    ]


def _family(model: str) -> str:
    """The first word of the name that tells models apart: `Qwen/Qwen3-Embedding` gives `qwen`."""
    words = name_key(model.rstrip("/").rpartition("/")[2].partition("@")[0]).split()
    own = [word for word in words if word not in ("all", "meta", "paraphrase", "multilingual")]
    return next(iter(own), model).partition(":")[0].rstrip("0123456789.") or model


def class_counts(labels: pl.DataFrame, names: list[str]) -> dict[str, dict[str, int]]:
    """For each class, how many of its labels are accepted and how many unresolved."""
    counts = {
        (label, state): n for label, state, n in labels.group_by("label", "state").len().rows()
    }
    return {n: {s: counts.get((n, s), 0) for s in ("accepted", "unresolved")} for n in names}


def _share(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)
