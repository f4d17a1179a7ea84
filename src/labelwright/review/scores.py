"""Measured scores, in the same terms for boxes and rows."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel

from labelwright.classification.scoring import RowScores
from labelwright.methods.intervals import Estimate


class ClassScores(BaseModel):
    """The machine's precision and recall, for one class or for all."""

    name: str
    objects: int
    """The true objects, or rows, behind the figures."""
    precision: Estimate
    recall: Estimate

    @classmethod
    def of(cls, name: str, objects: int, scores: Mapping[str, Any]) -> Self:
        """The precision and recall in any record of scores."""
        return cls.model_validate({**scores, "name": name, "objects": objects})


class QualityPoint(BaseModel):
    """The F1 that a run reached with so many reviewed images."""

    images: int
    f1: float | None


class MeasuredQuality(BaseModel):
    """The latest run's scores: on gold, or on reviewed images by learners that never saw them."""

    on: Literal["reviewed", "gold"]
    items: int
    f1: Estimate
    overall: ClassScores
    by_class: list[ClassScores]
    history: list[QualityPoint]
    paying: bool | None
    """Whether F1 still rises with more review. None where that isn't known."""


def quality_of_boxes(manifest: Mapping[str, Any]) -> MeasuredQuality | None:
    """The quality that a run measured of itself, if it did."""
    if not (record := manifest.get("quality")):
        return None
    overall = record["overall"]
    return MeasuredQuality(
        on="reviewed",
        items=record["images"],
        f1=overall["f1"],
        overall=ClassScores.of("All classes", overall["objects"], overall),
        by_class=[ClassScores.of(n, own["objects"], own) for n, own in record["by_class"].items()],
        history=record["history"],
        paying=record["paying"],
    )


def quality_of_rows(scores: RowScores) -> MeasuredQuality:
    """A run's scores on gold rows."""
    return MeasuredQuality(
        on="gold",
        items=scores.gold,
        f1=scores.f1,
        overall=ClassScores.of("All classes", scores.gold, vars(scores)),
        by_class=[ClassScores.of(n, own["gold"], own) for n, own in scores.by_class.items()],
        history=[],
        paying=None,
    )
