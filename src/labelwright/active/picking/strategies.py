"""The query strategies that work on any kind's pool.

To add one, write a function and list it in SHARED, or in one kind's `Pool.strategies`.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from labelwright.active.picking.pool import RANDOM, Choose, Pool, Strategy, as_picks, at_random
from labelwright.core.errors import LabelwrightError
from labelwright.core.tables import table
from labelwright.store.queues import PICKS

COVERAGE, DOUBT = "coverage", "doubt"
"""How a default strategy chose an item, as its queue records it."""
RANDOM_SHARE = 0.1
"""Of a default strategy's picks. Only a random pick finds a model's confident mistakes."""
MOST_EXAMPLES_A_CLASS = 200
_USUAL_WINDOW = 0.1


def ranking(choose: Choose, *takes: str, random_share: float = 0.0) -> Strategy:
    """A strategy that ranks a sample of the pool, and fills any shortfall at random."""
    return Strategy(choose, takes=("sample", *takes), random_share=random_share, fills=True)


def suspect_picks(
    pool: Pool, suspects: Mapping[str, list[dict[str, Any]]], budget: int
) -> pl.DataFrame:
    """PICKS of the first `suspects` that are in the pool.

    Each item maps to what the reviewer is told: a `class`, `why` and any `box` for each suspect.
    """
    free = set(pool.items["item"])
    items = [item for item in suspects if item in free][:budget]
    columns = {"item": items, "focus": [json.dumps(suspects[item]) for item in items]}
    return table(PICKS, columns, {"how": "suspect", "probability": 1.0})


def refuse_gold_example(example: str, is_gold: bool) -> None:
    """Raise if one of `--examples` is gold."""
    if is_gold:
        raise LabelwrightError(
            f"The example {example!r} is gold, which must not steer training. Give another."
        )


def like_the_examples(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """The nearest neighbours of `--examples`, to mine a rare or unseen class."""
    if not pool.options.examples:
        raise LabelwrightError(
            "`similar` needs --examples: row ids, images, or a class that people have labelled."
        )
    units, vectors, own = pool.examples(generator)
    scores, highest = _method("similarity_to")(units.features, vectors), _method("highest")
    # The user knows the examples already, so they come last.
    scores[units.items.is_in(own.implode()).to_numpy()] = -np.inf
    chosen = units.in_order(lambda count: highest(scores, count, units.seen, generator), budget)
    return as_picks(chosen, "similar")


def uncertain(name: str, method: str) -> Choose:
    """Uncertainty sampling, by the score in `methods.selection` that `method` names."""

    def choose(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
        units = pool.classified(budget, generator, with_features=False)
        scores = _method(method)(units.probabilities)
        return as_picks(units.ranked(scores, budget, generator), name)

    return choose


def by_committee(name: str, method: str) -> Choose:
    """Query by committee, by the measure of disagreement that `method` names."""

    def choose(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
        from labelwright.methods.selection.members import MEMBERS

        units = pool.classified(budget, generator, with_features=True)
        scores = _method(method)([units.refitted(member) for member in MEMBERS])
        return as_picks(units.ranked(scores, budget, generator), name)

    return choose


def spread_out(name: str, method: str) -> Choose:
    """Diversity sampling, by the chooser in `methods.selection` that `method` names."""

    def choose(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
        units, pick = pool.embedded(budget, generator), _method(method)
        chosen = units.in_order(lambda n: pick(units.features, n, units.seen, generator), budget)
        return as_picks(chosen, name)

    return choose


def in_sparse_places(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """The items farthest from their neighbours in feature space."""
    units = pool.embedded(budget, generator)
    scores = _method("sparsity")(units.features, seed=generator)
    return as_picks(units.ranked(scores, budget, generator), "sparsity")


def near_the_plane(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """The items nearest the boundary of a linear SVM fitted to the answers."""
    from sklearn.svm import LinearSVC

    units = pool.classified(budget, generator, with_features=True)
    model = LinearSVC(random_state=0).fit(*units.training_data())
    scores = _method("plane_nearness")(units.features, model.coef_, model.intercept_)
    return as_picks(units.ranked(scores, budget, generator), "plane")


def from_the_window(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """A random sample of the items whose scores lie near the threshold."""
    units, options = pool.classified(budget, generator, with_features=False), pool.options
    gaps = np.full(len(units.candidates), np.inf)
    np.minimum.at(gaps, units.owners[~units.seen], abs(units.gaps(options.threshold))[~units.seen])
    width = _USUAL_WINDOW if options.window is None else options.window
    chosen, chance = _method("in_window")(gaps, budget, seed=generator, width=width)
    return as_picks(units.candidates.gather(chosen), "window", chance)


def by_gradients(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """BADGE: items whose loss gradients are both large and varied."""
    units, badge = pool.classified(budget, generator, with_features=True), _method("badge")
    arrays = {"probabilities": units.probabilities, "features": units.features, "seen": units.seen}
    chosen = units.in_order(lambda count: badge(budget=count, seed=generator, **arrays), budget)
    return as_picks(chosen, "badge")


def _method(name: str) -> Any:
    """A function of `methods.selection`, imported late because SciPy is slow to load."""
    from labelwright.methods import selection

    return getattr(selection, name)


SHARED = {
    RANDOM: Strategy(at_random),
    "audit": Strategy(at_random, gold=True),
    "least-confidence": ranking(uncertain("least-confidence", "least_confidence")),
    "margin": ranking(uncertain("margin", "margin")),
    "entropy": ranking(uncertain("entropy", "entropy")),
    "plane": ranking(near_the_plane),
    "window": ranking(from_the_window, "threshold", "window"),
    "k-center": ranking(spread_out("k-center", "k_center"), "boxes"),
    "coverage": ranking(spread_out("coverage", "coverage"), "boxes"),
    "sparsity": ranking(in_sparse_places, "boxes"),
    "badge": ranking(by_gradients),
    "vote-entropy": ranking(by_committee("vote-entropy", "vote_entropy")),
    "vote-margin": ranking(by_committee("vote-margin", "vote_margin")),
    "variance": ranking(by_committee("variance", "probability_variance")),
    "similar": ranking(like_the_examples, "examples", "boxes"),
}
