"""Evidence: who looked at what, and what they found.

Silence means "absent" only inside an answered, exhaustive look.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from labelwright.core import geometry
from labelwright.core.boxes import CORNER_SCHEMA

ANSWERED, ABSTAINED, FAILED = "answered", "abstained", "failed"
OWN_THRESHOLD = "own_threshold"
"""The key in a detector's settings of the threshold at which it is deployed, if it has one."""
Role = Literal[
    "detector",
    "parents",
    "objectness",
    "specialist",
    "finetuned",
    "fusion",
    "refiner",
    "verifier",
    "learner",
    "namer",
    "reader",
    "rule",
    "student",
    "tracker",
    "dataset",
    "check",
]

LOOKS = pl.Schema(
    {
        "item": pl.String(),
        "source": pl.String(),
        "classes": pl.List(pl.String()),
        "status": pl.String(),
        "exhaustive": pl.Boolean(),
        "reason": pl.String(),
        # What was looked at, as `xyxy` after `xyxy`: the whole image, then its tiles.
        "views": pl.List(pl.Int32()),
    }
)

CLAIMS = pl.Schema(
    {
        "item": pl.String(),
        "source": pl.String(),
        # Counts from 0 within one item and source. Sources that propose boxes share one count.
        "claim": pl.Int32(),
        "class": pl.String(),
        "score": pl.Float32(),
        **CORNER_SCHEMA,
        # 0 is the whole image; tiles count from 1.
        "view": pl.Int16(),
        # The box touches an edge of its tile that is not an edge of the image.
        "cut": pl.Boolean(),
        # The box's score for a prompt that names no class; NaN where the source has none.
        "baseline": pl.Float32(),
        # Set on a verdict: the proposing claim that it is about.
        "about": pl.Int32(),
        **geometry.schema(claimed=True),
    }
)


@dataclass(frozen=True)
class SourceInfo:
    """What a run records of a source, so that each label can say where it came from."""

    name: str
    role: Role
    model: str
    revision: str
    fingerprint: str
    """Changes with anything that changes the answers: weights, prompts, settings, libraries."""
    family: str
    """Sources of one family share a model, so their agreement is not independent."""
    trained_on: str
    pivot: float = 0.5
    """The score at which this source usually works best; it puts sources on one scale."""
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """What sources examined (a LOOKS table) and what they found (a CLAIMS table)."""

    looks: pl.DataFrame
    claims: pl.DataFrame

    @classmethod
    def concat(cls, parts: Iterable["Evidence"]) -> "Evidence":
        """The evidence of all the parts, in order."""
        parts = list(parts)
        return cls(
            pl.concat([LOOKS.to_frame(), *(part.looks for part in parts)], rechunk=True),
            pl.concat([CLAIMS.to_frame(), *(part.claims for part in parts)], rechunk=True),
        )
