"""Tune and stack a committee by cross-validation, and score that whole recipe by an outer one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.progress import Progress, silent
from labelwright.methods.class_arrays import Features, checked_features, checked_probabilities
from labelwright.methods.feature_scaling import scaled
from labelwright.methods.selection.members import MEMBERS, SETTINGS, beliefs, fit_member
from labelwright.methods.splitting import deal_folds
from labelwright.training.committee.frozen import frozen
from labelwright.training.committee.stack import Stack, fit_weights, pooled

_FOLDS = 3
_FEWEST_GROUPS, _MOST_TO_TUNE_ON = 6, 2000


@dataclass(frozen=True)
class Tuned:
    """A tuned committee, with each member's setting and the results of cross-validation."""

    stack: Stack
    settings: dict[str, float]
    rows: Ints
    """(T,) those that were cross-validated: all, or a random 2,000."""
    agrees: dict[str, Bools]
    """(T,) for each member and for `stack`: whether it gave the row's label, when neither its
    fitting nor its tuning had seen the row or its group."""


@dataclass(frozen=True)
class _Examples:
    features: Features
    targets: Floats
    groups: Ints
    seed: int

    def part(self, rows: Bools | Ints) -> "_Examples":
        return _Examples(self.features[rows], self.targets[rows], self.groups[rows], self.seed)

    @property
    def labels(self) -> Ints:
        return self.targets.argmax(axis=1)

    def folds(self) -> list[Bools]:
        fold = deal_folds(self.labels, self.groups, _FOLDS, self.seed)
        return [fold == number for number in np.unique(fold)]

    def fit(self, member: str, setting: float) -> object:
        """A doubtful label counts for less."""
        weights, seed = self.targets.max(axis=1), self.seed
        return fit_member(
            member, self.features, self.labels, weights=weights, setting=setting, seed=seed
        )

    def opinion(self, member: str, setting: float, others: Features) -> Floats:
        n_classes = self.targets.shape[1]
        if len(np.unique(self.labels)) < 2:
            return np.eye(n_classes)[np.full(others.shape[0], self.labels[0])]
        return beliefs(self.fit(member, setting), others, n_classes)


def fit_stack(
    features: Features,
    probabilities: ArrayLike,
    members: Sequence[str] = MEMBERS,
    *,
    groups: ArrayLike | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Tuned:
    """Fit (N, D) `features` to (N, K) `probabilities`. No fold splits a group."""
    for member in members:
        check_choice("committee member", member, MEMBERS)
    targets = checked_probabilities(probabilities)
    matrix, centre, scale = scaled(checked_features(features, len(targets)))
    units = np.arange(len(targets)) if groups is None else np.asarray(groups)
    everything = _Examples(matrix, targets, units, seed)
    rows = np.sort(np.random.default_rng(seed).permutation(len(targets))[:_MOST_TO_TUNE_ON])
    sample = everything.part(rows)
    if (count := len(np.unique(sample.groups))) < _FEWEST_GROUPS or np.ptp(everything.labels) == 0:
        raise LabelwrightError(
            f"Cannot tune on {count} labelled rows or groups. Give at least {_FEWEST_GROUPS}, "
            "of two classes or more, or train the default model."
        )
    agrees = {name: np.zeros(len(rows), bool) for name in (*members, "stack")}
    for done, held in enumerate(sample.folds()):
        progress("Tuning", done, _FOLDS + 1)
        inner, outer = sample.part(~held), sample.part(held)
        settings, weights = _tune(inner, members)
        opinions = np.stack([inner.opinion(*pair, outer.features) for pair in settings.items()])
        for name, shares in zip(agrees, (*opinions, pooled(opinions, weights)), strict=True):
            agrees[name][held] = shares.argmax(axis=1) == outer.labels
    settings, weights = _tune(sample, members)
    fitted = {name: frozen(name, everything.fit(name, value)) for name, value in settings.items()}
    progress("Tuning", _FOLDS + 1, _FOLDS + 1)
    says = dict(zip(members, weights.tolist(), strict=True))
    return Tuned(Stack(fitted, says, centre, scale, targets.shape[1]), settings, rows, agrees)


def _tune(examples: _Examples, members: Sequence[str]) -> tuple[dict[str, float], Floats]:
    """Each member's best setting, and their weights in the stack."""
    folds = [(held, examples.part(~held)) for held in examples.folds()]
    settings, opinions = {}, []
    for member in members:
        tried = np.empty((len(SETTINGS[member]), *examples.targets.shape))
        for shares, setting in zip(tried, SETTINGS[member], strict=True):
            for held, others in folds:
                shares[held] = others.opinion(member, setting, examples.features[held])
        # Each is judged at its own best weight, so that a timid member is not taken for a poor one.
        best = int(np.argmin([fit_weights(shares[None], examples.targets)[1] for shares in tried]))
        settings[member] = SETTINGS[member][best]
        opinions.append(tried[best])
    return settings, fit_weights(np.stack(opinions), examples.targets)[0]
