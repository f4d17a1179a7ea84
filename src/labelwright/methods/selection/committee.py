"""How much several models disagree. Each function takes (M, N, K): members, rows, classes."""

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.methods.class_arrays import checked_probabilities
from labelwright.methods.selection.uncertainty import entropy, margin

# A few members give few distinct tallies. Their mean probabilities order the rows within one.
_TIE_BREAK = 1e-3


def vote_entropy(opinions: ArrayLike) -> Floats:
    """The entropy of the members' votes. -> (N,)."""
    members = _checked(opinions)
    return entropy(_tally(members)) + _TIE_BREAK * margin(members.mean(axis=0))


def vote_margin(opinions: ArrayLike) -> Floats:
    """How close the two classes with most votes are, from 0 (unanimous) to 1 (tied). -> (N,)."""
    members = _checked(opinions)
    return margin(_tally(members)) + _TIE_BREAK * margin(members.mean(axis=0))


def probability_variance(opinions: ArrayLike) -> Floats:
    """The variance of each class's probability over the members, summed. -> (N,)."""
    return _checked(opinions).var(axis=0).sum(axis=1)


def _tally(members: Floats) -> Floats:
    return np.eye(members.shape[2])[members.argmax(axis=2)].mean(axis=0)


def _checked(opinions: ArrayLike) -> Floats:
    members = np.asarray(opinions)
    if members.ndim != 3 or len(members) < 2:
        raise LabelwrightError(
            f"The opinions have shape {members.shape}. "
            "Give (members, rows, classes) probabilities from at least two members."
        )
    return np.stack([checked_probabilities(member) for member in members])
