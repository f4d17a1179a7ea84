"""Turn the overlapping boxes of several sources into fields, one class at a time.

Within a family, the strongest claim sets a field's score and the strongest objection lowers it:
rules that read one OCR pass agree because they read the same text, so their number adds nothing.
What each other family's vote or silence adds is learned by the label model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.boxes import inside
from labelwright.methods.overlaps import find_overlaps, suppress
from labelwright.methods.probability import logit, sigmoid

if TYPE_CHECKING:
    from labelwright.methods.label_models import LabelModel

# The label model's votes.
_YES, _NO, _SILENT, _NEVER_LOOKED = 1, 0, -1, -2
# Boxes are one field when they overlap this much, or when one rule's lies this far in another's.
_SAME_FIELD, _NESTED = 0.4, 0.8
# A student has learned from the rules, so the label model takes them for more independent than
# they are. Other families move a score by no more than this many log-odds.
_MOST_SWAY = 2.0
# How likely a page is to have a field that no source saw, before any hint.
_MISSED = 0.1


@dataclass(frozen=True)
class Voters:
    """The sources that vote on fields. Each array has one entry a source."""

    families: Sequence[str]
    against: Bools
    is_model: Bools
    speaks_from: Floats
    """The score from which a claim is a vote."""


@dataclass(frozen=True)
class Fields:
    """One class's candidates on one page."""

    leaders: Ints
    """(F,) the claim that gives each its box."""
    owners: Ints
    """(claims,) the field that each claim is about, or -1."""
    votes: Ints
    """(F, sources), as the label model takes them."""
    levels: Floats
    """(F,) the score that the leader's family gives."""
    leading: Bools
    """(F, sources): the leader's family."""


def gather(boxes: Floats, scores: Floats, sources: Ints, voters: Voters, looked: Bools) -> Fields:
    """Group one class's claims into fields, with each source's vote on each.

    `boxes`, `scores` and `sources` have a row a claim; `looked` has one a source.
    """
    against, by_model = voters.against[sources], voters.is_model[sources]
    pairs = find_overlaps(boxes, _SAME_FIELD)
    nested = np.maximum(pairs.inside, pairs.covers) >= _NESTED
    same = (pairs.iou >= _SAME_FIELD) | (nested & (by_model[pairs.box] == by_model[pairs.other]))
    # A rule's box follows the characters, so it leads a model's whatever their scores.
    winner = suppress(
        pairs.where(same & ~against[pairs.box] & ~against[pairs.other]), scores - by_model
    )
    leaders = np.unique(winner[~against])
    owners = np.where(against, -1, np.searchsorted(leaders, winner))

    best = np.zeros((len(leaders), len(looked)))
    np.maximum.at(best, (owners[~against], sources[~against]), scores[~against])
    for claim in np.flatnonzero(against):
        own = boxes[claim : claim + 1]
        shared = np.maximum(inside(boxes[leaders], own)[:, 0], inside(own, boxes[leaders])[0])
        hit = np.flatnonzero(shared >= _NESTED)
        best[hit, sources[claim]] = np.maximum(best[hit, sources[claim]], scores[claim])
        owners[claim] = hit[0] if len(hit) else -1
    spoke = (best > 0) & (best >= voters.speaks_from)
    votes = np.where(spoke, np.where(voters.against, _NO, _YES), _SILENT)
    votes[:, ~looked] = _NEVER_LOOKED
    families = np.array(voters.families, object)
    leading = families[sources[leaders], None] == families
    objection = (best * (leading & voters.against)).max(axis=1, initial=0)
    return Fields(leaders, owners, votes, scores[leaders] * (1 - objection), leading)


def fit(votes: Ints, truth: Ints, voters: Voters) -> "LabelModel | None":
    """The label model for these votes, or None with only one family or no vote.

    `truth` is 1, 0 or -1 for a field that people confirmed, ruled out or never saw.

    None where there is nothing to weigh: one family, or no vote.
    """
    if len(set(voters.families)) < 2 or not (votes >= 0).any():
        return None
    from labelwright.methods.label_models import LabelModel

    voted = (votes >= 0).any(axis=1)
    return LabelModel(n_classes=2).fit(votes[voted], truth[voted], families=voters.families)


def scored(fields: Fields, model: "LabelModel | None") -> Floats:
    """(F,): how likely each field is to be right."""
    if model is None or not len(fields.leaders):
        return fields.levels
    parts = model.contributions(fields.votes)
    others = ((parts[:, :, _YES] - parts[:, :, _NO]) * ~fields.leading).sum(axis=1)
    return sigmoid(logit(fields.levels) + others.clip(-_MOST_SWAY, _MOST_SWAY))


def given_present(scores: Floats, sure: float) -> Floats:
    """The scores, once it is this sure that the page has at least one such field."""
    some = 1 - (1 - _MISSED) * np.prod(1 - scores)
    return scores * max(sure / some, 1)
