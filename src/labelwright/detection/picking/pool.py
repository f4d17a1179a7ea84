"""Detection's pool for `pick`: its images, its own strategies and its default."""

from contextlib import suppress
from types import MappingProxyType

import numpy as np
import polars as pl
from numpy.random import Generator

from labelwright.active.picking.pool import (
    DEFAULT,
    Candidates,
    NothingToRankBy,
    Pool,
    Strategy,
    Units,
    as_picks,
)
from labelwright.active.picking.strategies import COVERAGE, DOUBT, RANDOM_SHARE, SHARED, ranking
from labelwright.annotations.answers import gold_items
from labelwright.annotations.classes import review_classes
from labelwright.core.arrays import Floats
from labelwright.core.batch import FULL, positions
from labelwright.core.errors import LabelwrightError
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.detection.picking.examples import embed_example
from labelwright.detection.picking.frames import by_offline_tracking, is_all_tracked, near_events
from labelwright.detection.picking.masks import doubtful_masks
from labelwright.detection.picking.pages import doubtful_pages
from labelwright.detection.picking.second_opinions import in_disagreement, unlike_the_mirror
from labelwright.detection.picking.survey import Survey
from labelwright.detection.picking.suspects import suspect_images
from labelwright.detection.picking.units import BoxUnits, ImageUnits
from labelwright.store import census
from labelwright.store.items import NAMED
from labelwright.store.workspace import Workspace

# Embedding the candidates for a larger batch would take many minutes.
_MOST_IMAGES_TO_SPREAD = 500
# In a project that wants masks, at most this much of a default batch is picked for its masks.
_SHARE_FOR_MASKS = 0.25


def by_default(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """The `auto` strategy: doubtful pages, doubtful frames, or varied images that are in doubt."""
    if pool.workspace.file.settings.regions:
        return doubtful_pages(pool, budget, generator)
    if is_all_tracked(pool):
        with suppress(NothingToRankBy):
            return by_offline_tracking(pool, budget, generator)
    if not (pool.workspace.file.settings.masks and pool.workspace.masks.stamp()):
        return _doubtful_images(pool, budget, generator)
    for_masks = doubtful_masks(pool, int(budget * _SHARE_FOR_MASKS), generator)
    with suppress(NothingToRankBy):
        rest = _doubtful_images(
            pool.without(for_masks["item"]), budget - for_masks.height, generator
        )
        return pl.concat([rest, for_masks])
    return for_masks


class ImagePool(Pool):
    """The pool of a detection project: photos, frames and pages."""

    strategies = MappingProxyType(
        {
            DEFAULT: ranking(by_default, random_share=RANDOM_SHARE),
            **SHARED,
            "suspects": Strategy(suspect_images, rechecks=True),
            "masks": Strategy(doubtful_masks, rechecks=True),
            "mirror": ranking(unlike_the_mirror),
            "disagreement": ranking(in_disagreement),
            "hindsight": Strategy(by_offline_tracking, fills=True),
            "events": Strategy(near_events, takes=("events",)),
        }
    )

    @classmethod
    def candidates(cls, workspace: Workspace, notes: list[str]) -> Candidates:
        """The images that were found or, where none was, those that labels name."""
        sized = workspace.items.table().drop_nulls("width")
        images = sized.drop_nulls("path")
        has_pixels, never_found = images.height > 0, pl.col("item").str.starts_with(NAMED)
        if not has_pixels:
            images = sized.filter(never_found, _in_a_dataset(workspace))
            notes.append(
                "No image was found, so the page cannot show these. Add their folder, or label "
                "them elsewhere and give the file to `labelwright review --answers`."
            )
        elif lacking := sized.select(never_found.sum()).item():
            notes.append(f"Images that were never found, and are not picked from: {lacking:,}.")
        if not images.height and workspace.datasets.all():
            raise LabelwrightError(
                "The project's labels have no images, and state no size, so nobody could check "
                "them. Add the images or the video with `labelwright add`."
            )
        if not images.height:
            raise LabelwrightError("There is nothing to pick from. Add images or a table first.")
        classes = review_classes(workspace)
        people = CurrentLabels(workspace, Scope(classes, only="human")).merged.merged
        in_full = people.items.filter((people.coverage == FULL).all(axis=1))
        table = images.select(
            *("item", "group"),
            id=pl.coalesce("path", "name"),
            gold=pl.col("item").is_in(gold_items(workspace).implode()),
            human=pl.col("item").is_in(in_full.implode()),
            answered=pl.col("item").is_in(workspace.answers.items().implode()),
        )
        return Candidates(table, classes, has_pixels)

    def classified(self, budget: int, generator: Generator, *, with_features: bool) -> BoxUnits:
        """The newest model's boxes."""
        return BoxUnits(Survey(self, budget), with_features=with_features)

    def embedded(self, budget: int, generator: Generator) -> Units:
        """Whole images, or with `--boxes` the crops of the newest model's boxes."""
        survey = Survey(self, budget)
        if self.options.boxes:
            return BoxUnits(survey, with_features=True)
        return ImageUnits(self, survey.shortlist, survey.seen)

    def examples(self, generator: Generator) -> tuple[Units, Floats, pl.Series]:
        """The images or crops to search, the examples' embeddings, and the examples' items."""
        survey = Survey(self, self.items.height)
        found = [embed_example(survey, example) for example in self.options.examples]
        vectors, own = np.vstack([v for v, _ in found]), pl.concat([i for _, i in found])
        if self.options.boxes:
            return BoxUnits(survey, with_features=True, everywhere=True), vectors, own
        return ImageUnits(self, survey.shortlist, survey.seen[:0]), vectors, own


def _doubtful_images(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    from labelwright.methods.selection.prospects import worthwhile_coverage

    survey = Survey(pool, budget)
    spreads = pool.has_pixels and budget < pool.items.height and budget <= _MOST_IMAGES_TO_SPREAD
    candidates = survey.shortlist if spreads else survey.candidates
    boxes = survey.boxes(candidates)
    how = DOUBT if boxes.height else COVERAGE
    if spreads:
        try:
            units = ImageUnits(pool, candidates, survey.seen)
        except LabelwrightError as error:
            pool.notes.append(
                f"Near-duplicates were not skipped, as DINOv2 could not be loaded. {error}"
            )
        else:
            # People's boxes are counted already; a queued image's are only expected.
            queued = survey.seen.filter(~survey.seen.is_in(survey.truth.examined.implode()))
            prospects = survey.prospects(units.items, pl.concat([boxes, survey.boxes(queued)]))
            chosen = worthwhile_coverage(units.features, prospects, budget, units.seen, generator)
            return as_picks(units.items[chosen], how)
    if boxes.is_empty():
        raise NothingToRankBy("boxes from `label` or `train`")
    merit = survey.prospects(candidates, boxes).merit()
    ranked = pool.items[positions(candidates, pool.items["item"])].with_columns(merit=merit)
    ranked = ranked[generator.permutation(ranked.height)]
    # Frames of one video are alike, so each counts for less than the one before.
    place = pl.col("merit").rank("ordinal", descending=True).over(pl.coalesce("group", "item"))
    ranked = ranked.sort(pl.col("merit") / place, descending=True, maintain_order=True)
    return as_picks(ranked["item"].head(budget), how)


def _in_a_dataset(workspace: Workspace) -> pl.Expr:
    """A dataset that is removed leaves its items behind."""
    if not census.any_dataset_removed(workspace.connection):
        return pl.lit(True)
    members = map(workspace.datasets.members, workspace.datasets.all())
    return pl.col("item").is_in(pl.concat([pl.Series("item", [], pl.String), *members]).implode())
