"""Seeded votes from known models, each with the probabilities that its true model gives."""

import numpy as np
from scipy.special import softmax
from vote_sets import VoteSet

RAREST_SHARES = (0.5, 0.2, 0.1, 0.03)
"""The rarer of two classes' share. More classes fall geometrically, from first to last, as far."""
HARD_TO_EASY = 0.25


def judge(accuracy, coverage: float, n_classes: int) -> np.ndarray:
    """(K, K + 1): P(label or, last, silence | class). `accuracy` may be one a class."""
    right = np.broadcast_to(accuracy, n_classes)[:, None]
    table = np.where(np.eye(n_classes, dtype=bool), right, (1 - right) / (n_classes - 1))
    return np.column_stack([coverage * table, np.full(n_classes, 1 - coverage)])


def rule(label: int, hit: float, false_alarm: float, n_classes: int) -> np.ndarray:
    table = np.zeros((n_classes, n_classes + 1))
    table[:, label] = np.where(np.arange(n_classes) == label, hit, false_alarm)
    table[:, -1] = 1 - table[:, label]
    return table


def judges(random, count: int, coverage: float, k: int = 2, by_class: bool = False) -> list:
    return [
        judge(random.uniform(0.6, 0.92, k if by_class else 1), coverage, k) for _ in range(count)
    ]


def rules(random, count: int, most_hits: float, k: int = 2) -> list:
    hits = random.uniform(most_hits / 3, most_hits, count)
    return [rule(n % k, hit, hit * random.uniform(0.02, 0.25), k) for n, hit in enumerate(hits)]


def misled_together(tables: list) -> list:
    """Each table with K more rows, for the hard items, on which every judge is near to guessing."""
    k = len(tables[0])
    return [np.vstack([t, judge(1.1 / k, 1 - t[0, -1], k)]) for t in tables]


# Each kind's items, sources, and the number of copies of its first source.
KINDS = {
    "4 dense judges": (3000, lambda r: judges(r, 4, 0.9), 0),
    "3 dense judges, accuracy by class": (3000, lambda r: judges(r, 3, 1, by_class=True), 0),
    "10 sparse judges": (3000, lambda r: judges(r, 10, 0.2), 0),
    "6 very sparse judges": (5000, lambda r: judges(r, 6, 0.1), 0),
    "10 sparse judges, accuracy by class": (3000, lambda r: judges(r, 10, 0.3, by_class=True), 0),
    "A crowd of 100": (3000, lambda r: judges(r, 100, 0.04), 0),
    "5 judges, 200 rows": (200, lambda r: judges(r, 5, 0.8), 0),
    "7 judges, a fifth of items hard": (3000, lambda r: misled_together(judges(r, 7, 0.8)), 0),
    "8 dense rules": (4000, lambda r: rules(r, 8, 0.6), 0),
    "20 sparse rules": (5000, lambda r: rules(r, 20, 0.15), 0),
    "3 judges and 4 rules": (3000, lambda r: judges(r, 3, 0.6) + rules(r, 4, 0.4), 0),
    "5 judges and 3 copies": (3000, lambda r: judges(r, 5, 0.7), 3),
    "4 judges and a constant": (3000, lambda r: [*judges(r, 4, 0.5), rule(1, 1, 1, 2)], 0),
    "8 sparse judges, 5 classes": (3000, lambda r: judges(r, 8, 0.3, 5), 0),
    "15 rules, 5 classes": (4000, lambda r: rules(r, 15, 0.5, 5), 0),
    "5 judges, 30 classes": (2000, lambda r: judges(r, 5, 0.6, 30), 0),
}


def draw(kind: str, rarest: float, seed: int) -> tuple[VoteSet, np.ndarray]:
    """The votes, and the true model's probabilities."""
    n_items, make, copies = KINDS[kind]
    random = np.random.default_rng([seed, list(KINDS).index(kind), round(100 * rarest)])
    tables = make(random)
    k = tables[0].shape[1] - 1
    balance = np.geomspace(1 - rarest, rarest, k)
    shares = np.kron([1, HARD_TO_EASY], balance)[: len(tables[0])]
    state = random.choice(len(shares), n_items, p=shares / shares.sum())
    outputs = [(random.random((n_items, 1)) > t.cumsum(axis=1)[state, :-1]).sum(1) for t in tables]
    scores = sum(np.log(t.T[o] + 1e-300) for t, o in zip(tables, outputs, strict=True))
    votes = np.column_stack(outputs + outputs[:1] * copies)
    best = softmax(scores + np.log(shares), axis=1).reshape(n_items, -1, k).sum(axis=1)
    return VoteSet(kind, np.where(votes == k, -1, votes), state % k, k, None), best
