"""The named strategies: each joins an array method to rows, images or boxes."""

from typing import Any

import numpy as np
import polars as pl

from labelwright.active.picking.pool import Choose, Classified, Pool, Units, as_picks
from labelwright.classification.contents import is_table_project
from labelwright.classification.pool import RowUnits
from labelwright.core.errors import LabelwrightError
from labelwright.detection.picking.survey import Survey
from labelwright.detection.picking.units import BoxUnits, ImageUnits

Generator = np.random.Generator
_USUAL_WINDOW = 0.1


def uncertain(name: str, method: str) -> Choose:
    def choose(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
        units = _classified(pool, budget, generator, with_features=False)
        scores = _method(method)(units.probabilities)
        return as_picks(units.ranked(scores, budget, generator), name)

    return choose


def by_committee(name: str, method: str) -> Choose:
    def choose(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
        from labelwright.methods.selection.members import MEMBERS

        units = _classified(pool, budget, generator, with_features=True)
        scores = _method(method)([units.refitted(member) for member in MEMBERS])
        return as_picks(units.ranked(scores, budget, generator), name)

    return choose


def spread_out(name: str, method: str) -> Choose:
    def choose(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
        units, pick = _placed(pool, budget, generator), _method(method)
        chosen = units.in_order(lambda n: pick(units.features, n, units.seen, generator), budget)
        return as_picks(chosen, name)

    return choose


def in_sparse_places(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    units = _placed(pool, budget, generator)
    scores = _method("sparsity")(units.features, seed=generator)
    return as_picks(units.ranked(scores, budget, generator), "sparsity")


def near_the_plane(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    from sklearn.svm import LinearSVC

    units = _classified(pool, budget, generator, with_features=True)
    model = LinearSVC(random_state=0).fit(*units.lessons())
    scores = _method("plane_nearness")(units.features, model.coef_, model.intercept_)
    return as_picks(units.ranked(scores, budget, generator), "plane")


def from_the_window(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    units, options = _classified(pool, budget, generator, with_features=False), pool.options
    gaps = np.full(len(units.candidates), np.inf)
    np.minimum.at(gaps, units.owners[~units.seen], abs(units.gaps(options.threshold))[~units.seen])
    width = _USUAL_WINDOW if options.window is None else options.window
    chosen, chance = _method("in_window")(gaps, budget, seed=generator, width=width)
    return as_picks(units.candidates.gather(chosen), "window", chance)


def by_gradients(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    units, badge = _classified(pool, budget, generator, with_features=True), _method("badge")
    arrays = {"probabilities": units.probabilities, "features": units.features, "seen": units.seen}
    chosen = units.in_order(lambda count: badge(budget=count, seed=generator, **arrays), budget)
    return as_picks(chosen, "badge")


def refuse_boxes_of_rows(pool: Pool) -> None:
    if pool.options.boxes:
        raise LabelwrightError("--boxes is for images, and this project has rows. Leave it out.")


def _classified(
    pool: Pool, budget: int, generator: Generator, *, with_features: bool
) -> Classified:
    if is_table_project(pool.workspace):
        refuse_boxes_of_rows(pool)
        return RowUnits(pool, budget, generator)
    return BoxUnits(Survey(pool, budget), with_features=with_features)


def _placed(pool: Pool, budget: int, generator: Generator) -> Units:
    if is_table_project(pool.workspace) or pool.options.boxes:
        return _classified(pool, budget, generator, with_features=True)
    survey = Survey(pool, budget)
    return ImageUnits(pool, survey.shortlist, survey.seen)


def _method(name: str) -> Any:
    """Looked up late, since the methods import SciPy, which listing the strategies must not."""
    from labelwright.methods import selection

    return getattr(selection, name)
