"""`train --model` for rows: a tuned member of the committee, or all of them stacked."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from labelwright.core.arrays import Floats, Ints
from labelwright.core.progress import Progress
from labelwright.methods.intervals import Estimate, ratio

if TYPE_CHECKING:
    from labelwright.training.committee import Stack

NETWORK, COMMITTEE = "network", "committee"
MODELS = (NETWORK, COMMITTEE, "linear", "forest", "extra-trees", "kernel")


@dataclass(frozen=True)
class Member:
    """One tuned model of the committee, or the stack of them all."""

    name: str
    setting: float | None
    """As tuning chose it. None for the stack, as is `weight`."""
    weight: float | None
    agreement: Estimate
    """With the training labels, by nested cross-validation. Only gold measures accuracy."""


def fit_committee(
    model: str, features: Any, targets: Floats, groups: Ints, seed: int, progress: Progress
) -> tuple["Stack", list[Member]]:
    """A stack of the models that `model` names, tuned by cross-validation, and their scores."""
    from labelwright.methods.selection.members import MEMBERS
    from labelwright.training.committee import fit_stack

    names = MEMBERS if model == COMMITTEE else (model,)
    tuned = fit_stack(features, targets, names, groups=groups, seed=seed, progress=progress)
    unit = np.unique(groups[tuned.rows], return_inverse=True)[1]
    return tuned.stack, [
        Member(
            name,
            tuned.settings.get(name),
            tuned.stack.weights.get(name),
            ratio(np.bincount(unit, agrees), np.bincount(unit)),
        )
        for name, agrees in tuned.agrees.items()
        if name in names or model == COMMITTEE
    ]
