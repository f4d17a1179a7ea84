"""Ways to choose what people look at. To add one, write a function and list it in STRATEGIES."""

import numpy as np
import polars as pl

from labelwright.active.picking import choosers
from labelwright.active.picking.default import auto
from labelwright.active.picking.examples import like_the_examples
from labelwright.active.picking.pool import Choose, Pool, Strategy, at_random
from labelwright.core.tables import table
from labelwright.detection.picking.frames import by_hindsight, near_events
from labelwright.detection.picking.second_opinions import in_disagreement, unlike_the_mirror
from labelwright.detection.picking.suspects import suspect_items
from labelwright.store.queues import PICKS

DEFAULT = "auto"
# A model is blind to its own confident mistakes, which only a random pick can find.
RANDOM_SHARE = 0.1


def worst_suspects(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    suspects = suspect_items(pool.workspace, pool.progress)
    worst = suspects.filter(pl.col("item").is_in(pool.items["item"].implode())).head(budget)
    return table(PICKS, worst.to_dict(), {"how": "suspect", "probability": 1.0})


def _ranking(choose: Choose, *takes: str, random_share: float = 0.0) -> Strategy:
    return Strategy(choose, takes=("sample", *takes), random_share=random_share, fills=True)


STRATEGIES = {
    DEFAULT: _ranking(auto, random_share=RANDOM_SHARE),
    "random": Strategy(at_random),
    "audit": Strategy(at_random, gold=True),
    "suspects": Strategy(worst_suspects, second_look=True),
    "least-confidence": _ranking(choosers.uncertain("least-confidence", "least_confidence")),
    "margin": _ranking(choosers.uncertain("margin", "margin")),
    "entropy": _ranking(choosers.uncertain("entropy", "entropy")),
    "plane": _ranking(choosers.near_the_plane),
    "window": _ranking(choosers.from_the_window, "threshold", "window"),
    "k-center": _ranking(choosers.spread_out("k-center", "k_center"), "boxes"),
    "coverage": _ranking(choosers.spread_out("coverage", "coverage"), "boxes"),
    "sparsity": _ranking(choosers.in_sparse_places, "boxes"),
    "badge": _ranking(choosers.by_gradients),
    "vote-entropy": _ranking(choosers.by_committee("vote-entropy", "vote_entropy")),
    "vote-margin": _ranking(choosers.by_committee("vote-margin", "vote_margin")),
    "variance": _ranking(choosers.by_committee("variance", "probability_variance")),
    "mirror": _ranking(unlike_the_mirror),
    "disagreement": _ranking(in_disagreement),
    "similar": _ranking(like_the_examples, "examples", "boxes"),
    "hindsight": Strategy(by_hindsight, fills=True),
    "events": Strategy(near_events, takes=("events",)),
}
