"""The scores of each checkpoint of a student for pages. No score feeds back into training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from labelwright.core.batch import positions
from labelwright.detection.training.eval_sets import EvalSet
from labelwright.methods.comparison import Comparison
from labelwright.methods.scoring import PrecisionRecall


@dataclass(frozen=True)
class PageMetrics(PrecisionRecall):
    """A student's scores on some pages: at IoU 0.5, and all but AP50 at score 0.4."""

    pages: int
    ap50: float | None
    f1_by_class: dict[str, float | None]


@dataclass(frozen=True)
class CheckpointScores:
    """One checkpoint's scores on synthetic, real and gold pages."""

    step: int
    synthetic_share: float
    """Of the crops since the checkpoint before."""
    synthetic: PageMetrics | None
    real: PageMetrics | None
    gold: PageMetrics | None
    gap: float | None
    """F1 on synthetic pages less F1 on real ones, or on gold where no other is labelled."""


def checkpoint_scores(
    step: int,
    synthetic_share: float,
    classes: Sequence[str],
    scored: Mapping[str, tuple[EvalSet, Comparison]],
) -> tuple[CheckpointScores, list[str]]:
    """One checkpoint's scores, and which of the student's `classes` they are for.

    `scored` has the keys `synthetic`, `real` and `gold`, where the project has such pages.
    """
    # A gap means something only between figures for the same classes.
    shared = [n for n in classes if all(n in found.by_class for _, found in scored.values())]
    compared = shared or list(classes)
    metrics = {kind: _metrics(*pair, compared) for kind, pair in scored.items()}
    synthetic, real, gold = map(metrics.get, ("synthetic", "real", "gold"))
    ends = [one.f1.estimate if one else None for one in (synthetic, real or gold)]
    gap = None
    if shared and ends[0] is not None and ends[1] is not None:
        gap = round(ends[0] - ends[1], 4)
    return CheckpointScores(step, round(synthetic_share, 3), synthetic, real, gold, gap), compared


def _metrics(pages: EvalSet, comparison: Comparison, classes: list[str]) -> PageMetrics | None:
    """Over those of `classes` that these pages are labelled for."""
    names = [name for name in comparison.by_class if name in classes]
    if not names:
        return None
    groups = pages.groups[positions(comparison.items, pages.items)]
    scores = comparison.scores(groups, names)
    by_class = {name: comparison.scores(groups, [name]).f1.estimate for name in names}
    return PageMetrics(
        scores.precision, scores.recall, scores.f1, len(groups), scores.ap50, by_class
    )
