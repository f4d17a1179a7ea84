"""Choose what a person should label next.

A score is (N,), and higher where a label is worth more; `highest` turns one into picks. A chooser
returns distinct rows, best first: `budget` of them, or all that are not `seen`.
"""

from labelwright.methods.selection.coverage import coverage, doubtful_coverage
from labelwright.methods.selection.detection import (
    box_disagreement,
    by_image,
    inconsistency,
    mirror_score,
)
from labelwright.methods.selection.diversity import badge, k_center, similarity_to, sparsity
from labelwright.methods.selection.ranking import highest
from labelwright.methods.selection.uncertainty import (
    disagreement,
    entropy,
    in_window,
    least_confidence,
    margin,
    plane_nearness,
    probability_variance,
    vote_entropy,
    vote_margin,
)

__all__ = [
    "badge",
    "box_disagreement",
    "by_image",
    "coverage",
    "disagreement",
    "doubtful_coverage",
    "entropy",
    "highest",
    "in_window",
    "inconsistency",
    "k_center",
    "least_confidence",
    "margin",
    "mirror_score",
    "plane_nearness",
    "probability_variance",
    "similarity_to",
    "sparsity",
    "vote_entropy",
    "vote_margin",
]
