"""Train the probes on a detector's cached box embeddings."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from labelwright.core.arrays import Arrays, Bools
from labelwright.core.batch import FULL
from labelwright.core.items import Item, fingerprint
from labelwright.core.progress import Progress
from labelwright.detection.steps.decide import BoxDraft
from labelwright.detection.steps.detect import Detect
from labelwright.detection.steps.fine_tuning import FOLDS
from labelwright.detection.steps.supervision import LabelledImage
from labelwright.methods import probe
from labelwright.methods.probe import Probes, Rows, fit_probe, training_rows
from labelwright.pipeline.item_steps import ItemStep, Outcome
from labelwright.store.cache import ArrayCache

Outcomes = Callable[[Sequence[ItemStep], Sequence[Item], str], Iterator[Outcome]]
# With 518 features a row, this many take 50 MB.
_MOST_ROWS = 24_000
# A name is taken to mean nothing to the detector when this many objects are boxed, and on their
# images no box at all reaches this strength.
_FEWEST_EXAMPLES, _FOUND_STRENGTH = 3, -1.0


def fit_probes(
    step: Detect,
    training: Sequence[LabelledImage],
    folds: Mapping[str, int],
    prompted: Bools,
    digest: str,
    outcomes: Outcomes,
    draft: BoxDraft,
) -> Probes | None:
    """Fit the step's probes, or take them from the cache.

    `digest` identifies `training` and the step. None if none of its images could be examined.
    """
    cache, key = draft.workspace.cache, fingerprint(digest, prompted.tolist(), probe.VERSION)
    fitted = cache.get("probe", key)
    if fitted is None:
        examined = outcomes([step], [one.item for one in training], "Reading answers")
        parts = _rows(step, training, folds, examined, cache)
        if not parts:
            return None
        fitted = _fit(training, Rows.concat([*parts.values()]), prompted, draft.progress)
        # Failures are retried, so a probe that lacks an image is not kept.
        if len(parts) == len(training):
            cache.put("probe", key, fitted)
    left_out = {one.item.id: (folds[one.item.id], one.marks.coverage == FULL) for one in training}
    return Probes(fitted["weights"], prompted, fitted["by_example"], left_out)


def _rows(
    step: Detect,
    training: Sequence[LabelledImage],
    folds: Mapping[str, int],
    examined: Iterator[Outcome],
    cache: ArrayCache,
) -> dict[str, Rows]:
    """By image, in the order of their ids, whatever order they finish in."""
    marks, source = {one.item.id: one.marks for one in training}, step.source
    most = _MOST_ROWS / sum(source.count_tiles(one.item) for one in training)
    parts, pivot = {}, source.detector.card.pivot
    for item in (outcome.item.id for outcome in examined):
        if observed := cache.get(source.cache_key, item):
            generator = np.random.default_rng(list(item.encode()))
            parts[item] = Rows.concat(
                [
                    training_rows(seen, vectors, marks[item], pivot, folds[item], most, generator)
                    for seen, vectors in source.embedded(observed, step.adaptation)
                ]
            )
    return dict(sorted(parts.items()))


def _fit(
    training: Sequence[LabelledImage], rows: Rows, prompted: Bools, progress: Progress
) -> Arrays:
    complete = np.sum([one.marks.coverage == FULL for one in training], axis=0)
    has_examples = (rows.targets == 1).sum(axis=0) >= _FEWEST_EXAMPLES
    finds_nothing = rows.strengths.max(axis=0, initial=-np.inf) < _FOUND_STRENGTH
    by_example = ~prompted | (has_examples & finds_nothing & (complete == 0))
    weights = []
    for fold in range(FOLDS + 1):
        progress("Learning", fold, FOLDS + 1)
        others = rows.take(rows.folds != fold)
        weights.append(fit_probe(others, prompted, by_example, complete, len(training)).weights)
    return {"weights": np.stack(weights), "by_example": by_example}
