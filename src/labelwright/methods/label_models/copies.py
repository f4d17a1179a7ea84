"""Find the sources that repeat one another, so that each group can be counted once."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy import sparse
from scipy.special import bdtr

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.methods.class_arrays import normalised
from labelwright.methods.label_models.ballots import Ballots

# Cohen's kappa, with silence as one more label, from which a pair is examined.
_SUSPECT = 0.4
# Detectors that fire this much alike are one rule written twice.
_SAME_DETECTOR = 0.7
_FEWEST_SAME = 3
# Judges that never differ in this many votes are copies, whatever the others say.
_IDENTICAL_VOTES = 30
# A witness is at most this share as like either of the pair as they are like each other.
_WITNESS_SIMILARITY = 0.85
# For how many votes all judges' habits count towards those of one.
_HABIT_VOTES = 10
# Against independent judges of their skill, copies are seen to differ a third as often, or are
# proved to differ under two thirds as often.
_SEEN_DIFFERENCES, _PROVED_DIFFERENCES = 1 / 3, 2 / 3
# Strict, because a crowd has thousands of pairs.
_SIGNIFICANCE = 1e-4


def group_sources(
    ballots: Ballots, judges: Bools, families: Sequence[Hashable | None] | None
) -> Ints:
    """(S,) each source's group, numbered by its first member."""
    group = np.arange(ballots.n_sources)
    founders: dict[Hashable, int] = {}
    for source, family in enumerate(() if families is None else families):
        if family is not None:
            group[source] = founders.setdefault(family, source)

    first, second, same, kappa = _similarity(ballots)
    given = ballots.by_source().sum(axis=1)
    voters = ballots.voted().tocsc()
    # Two workers who agree on the few items that they share say nothing of each other's other work.
    mostly = same >= np.maximum(np.minimum(given[first], given[second]) / 2, _FEWEST_SAME)
    suspects = np.flatnonzero((kappa >= _SUSPECT) & mostly)
    # The original is the source most like the rest. Only it takes in copies, because chains of
    # similarity would swallow a whole group of good workers.
    central = np.bincount(first[suspects], kappa[suspects], len(group)).argsort().argsort()
    suspects = suspects[central[first[suspects]] > central[second[suspects]]]
    is_copy = np.zeros(len(group), bool)
    for pair in suspects[np.argsort(-kappa[suspects], kind="stable")]:
        one, other = first[pair], second[pair]
        if is_copy[one] or is_copy[other] or group[one] == group[other]:
            continue
        if not (judges[one] and judges[other]):
            copies = kappa[pair] >= _SAME_DETECTOR
        elif kappa[pair] == 1 and same[pair] >= _IDENTICAL_VOTES:
            copies = True
        elif same[pair] * np.log(ballots.n_classes) < -np.log(_SIGNIFICANCE):
            copies = False  # Even guessers could agree this often.
        else:
            near = np.isin(first, (one, other)) & (kappa > _WITNESS_SIMILARITY * kappa[pair])
            witnesses = group == np.arange(len(group))
            witnesses[group[second[near]]] = False
            shared = np.flatnonzero(voters[:, [one, other]].sum(axis=1) == 2)
            copies = _agree_beyond_skill(ballots.take(shared), (one, other), witnesses, judges)
        if copies:
            is_copy[other] = True
            low, high = sorted((group[one], group[other]))
            group[group == high] = low
    return group


def _similarity(ballots: Ballots) -> tuple[Ints, Ints, Floats, Floats]:
    """Every ordered pair that ever agreed, how often, and its kappa on the items both examined."""
    voted, failed = ballots.voted(), ballots.failed
    by_label = [ballots.cast[:, label :: ballots.n_classes] for label in range(ballots.n_classes)]
    stacked = sparse.vstack(by_label, format="csr")
    pairs = (stacked.T @ stacked).tocoo()
    first, second = pairs.coords
    if not pairs.nnz:
        return first, second, pairs.data, pairs.data

    given = ballots.by_source()
    votes, examined = given.sum(axis=1), ballots.n_items - failed.sum(axis=0)
    unmatched = (voted.T @ failed).tocsr()
    either = votes[first] + votes[second] - (voted.T @ voted).tocsr()[first, second]
    either -= unmatched[first, second] + unmatched[second, first]
    if failed.nnz > examined.sum():  # A crowd: multiply the sparser of the two.
        seen = sparse.csr_array(~failed.astype(bool).toarray(), dtype=np.float32)
        both_examined = (seen.T @ seen).tocsr()[first, second]
    else:
        both_failed = (failed.T @ failed).tocsr()[first, second]
        both_examined = examined[first] + examined[second] - ballots.n_items + both_failed
    outputs = normalised(np.column_stack([given, examined - votes]))
    by_chance = both_examined * (1 - (outputs[first] * outputs[second]).sum(axis=1))
    return first, second, pairs.data, 1 - (either - pairs.data) / by_chance.clip(1e-9)


def _agree_beyond_skill(
    ballots: Ballots, pair: tuple[int, int], witnesses: Bools, judges: Bools
) -> bool:
    """Whether two judges, who voted on all these items, differ far less than independent ones.

    Good judges agree too, but they also agree with the witnesses W. If all are independent given
    the truth, their covariances obey  (one, other) (W, W) = (one, W) (other, W).
    """
    heard, squares, count = _testimony(ballots, witnesses, judges)
    if (count > 1).sum() < 2:
        return False
    products = ((heard**2).sum(axis=1) - squares)[count > 1]
    # Less one standard error: witnesses who may be guessing can convict nobody.
    surely = products.sum() - products.std() * np.sqrt(len(products))
    if surely <= 0:
        return False

    _, source, label = ballots.listed()
    votes = np.eye(ballots.n_classes)[[label[source == one] for one in pair]]
    habits = votes.mean(axis=1)
    with_witnesses = np.einsum("pnk,nk->p", votes - habits[:, None], heard) / count.sum()
    by_skill = with_witnesses.prod() * (count * (count - 1)).sum() / surely
    expected = 1 - habits[0] @ habits[1] - max(by_skill, 0)
    differ = np.count_nonzero(votes[0] != votes[1]) // 2
    if differ > ballots.n_items * expected * _SEEN_DIFFERENCES:
        expected *= _PROVED_DIFFERENCES
    return expected > 0 and bdtr(differ, ballots.n_items, expected) < _SIGNIFICANCE


def _testimony(ballots: Ballots, witnesses: Bools, judges: Bools) -> tuple[Floats, Floats, Floats]:
    """Sums over the witnesses of each item: how each one's output departs from its habit (N, K),
    the square length of that (N,), and 1 (N,). A detector's silence is an output; a judge's is not.
    """
    given = ballots.by_source()
    usual = normalised(given[judges].sum(axis=0) + 1.0)
    examined = ballots.n_items - ballots.failed.sum(axis=0)
    habit = np.where(
        judges[:, None], normalised(given + _HABIT_VOTES * usual), given / examined.clip(1)[:, None]
    )
    outputs = np.eye(ballots.n_classes + 1, ballots.n_classes) - habit[:, None, :]
    outputs -= outputs.mean(axis=2, keepdims=True)
    squares = (outputs**2).sum(axis=2, keepdims=True)
    table = np.concatenate([outputs, squares, np.ones_like(squares)], axis=2)
    table[~witnesses] = table[judges, -1] = 0
    sums = ballots.total(table[:, :-1], table[:, -1]).astype(np.float64)
    return sums[:, :-2], sums[:, -2], sums[:, -1]
