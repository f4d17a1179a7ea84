"""Strategies that compare two predictions: two models', or an image's and its mirror image's."""

import numpy as np
import polars as pl
from PIL import ImageOps

from labelwright.active.picking.pool import NothingToRankBy, Pool, as_picks
from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.boxes import corners
from labelwright.core.errors import ImageError
from labelwright.core.items import Item
from labelwright.detection.picking import predictions
from labelwright.detection.picking.survey import Survey
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.steps.presets import choose
from labelwright.methods.merging import merge_tiles
from labelwright.methods.probability import logit, sigmoid
from labelwright.sources.checkpoint import locate
from labelwright.sources.registry import open_detector
from labelwright.store.current_run import current_run

Boxes = tuple[Floats, Floats]
"""(B, 4) corners, and (B, K + 1) probabilities that end with background."""


def in_disagreement(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    """The images on which the newest student and the sources' last run differ most."""
    from labelwright.methods.selection import box_disagreement, highest

    survey, workspace = Survey(pool, budget), pool.workspace
    by_sources = [run for run in workspace.runs.all("label") if not predictions.by_a_student(run)]
    other = current_run(workspace, by_sources[-1].id) if by_sources else None
    if not (survey.run and other) or (not survey.student and survey.run.id == other.id):
        raise NothingToRankBy("both a run of `label` and a student from `train`")
    # An image that the run never examined is unknown to it, and not empty.
    items = survey.shortlist.filter(survey.shortlist.is_in(other.answered().implode()))
    student, labeller = survey.boxes(items), predictions.by_run(pool, other, items)
    newest, older = (run.manifest["coverage"]["classes"] for run in (survey.run, other))
    known = (survey.student.classes if survey.student else newest, older)
    first, second = (set(predictions.class_numbers(pool, names).values()) for names in known)
    shared = pl.col("class").is_in(list(first & second))
    sides = [_by_item(pool, boxes.filter(shared)) for boxes in (student, labeller)]
    none = (np.zeros((0, 4)), np.zeros((0, len(pool.classes) + 1)))
    apart = [
        box_disagreement(*sides[0].get(item, none), *sides[1].get(item, none)) for item in items
    ]
    return as_picks(items.gather(highest(apart, budget, seed=generator)), "disagreement")


def unlike_the_mirror(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    """The images whose detections change most when the image is mirrored."""
    from labelwright.methods.selection import by_image, highest, mirror_score

    pool.require_pixels()
    survey = Survey(pool, budget)
    source, items = _newest_detector(survey), survey.shortlist
    scores = np.full(len(items), np.nan)
    for row, name in enumerate(items):
        item = pool.workspace.items.get(name)
        try:
            plain, mirrored = (_detect(pool, source, item, mirror=flag) for flag in (False, True))
            scores[row] = mirror_score(*plain, *mirrored, item.width or 0)
        except ImageError:
            scores[row] = -1
        pool.progress("Detecting in mirrored images", row + 1, len(items))
    found = np.flatnonzero(~np.isnan(scores))
    best = highest(by_image(scores[found], found, len(items)), budget, seed=generator)
    return as_picks(items.gather(best), "mirror")


def _by_item(pool: Pool, boxes: pl.DataFrame) -> dict[str, Boxes]:
    from labelwright.methods.selection.detection import with_background

    return {
        str(item): (
            corners(own),
            with_background(own["class"].to_numpy(), own["score"].to_numpy(), len(pool.classes)),
        )
        for (item,), own in boxes.group_by("item")
    }


def _newest_detector(survey: Survey) -> TiledDetector:
    workspace = survey.pool.workspace
    detectors = (s for s in (survey.run.sources if survey.run else ()) if s.name == "detector")
    if not (newest := survey.student or next(detectors, None)):
        raise NothingToRankBy("a detector from `label` or `train`")
    placement, checkpoint = choose(workspace.file.settings)[2], locate(newest.model, workspace.root)
    classes = [workspace.ontology().get(name) for name in survey.pool.classes]
    detector = open_detector(checkpoint, classes, placement.runtime)
    return TiledDetector("detector", checkpoint, detector, workspace.file.settings.tiling)


def _detect(pool: Pool, source: TiledDetector, item: Item, *, mirror: bool) -> Boxes:
    from labelwright.methods.selection.detection import with_background

    cache, key = pool.workspace.cache, source.cache_key + "-mirror" * mirror
    if (observed := cache.get(key, item.id)) is None:
        assert item.path
        image = pictures.load(item.path)
        observed = source.observe(ImageOps.mirror(image) if mirror else image)
        cache.put(key, item.id, observed)
    found, card = source.detections(observed), source.detector.card
    found = found.take(merge_tiles(found) == np.arange(len(found)))
    chances = sigmoid(logit(found.scores) - logit(card.pivot))
    return found.boxes, with_background(found.classes, chances, len(card.classes))
