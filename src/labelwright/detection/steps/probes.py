"""Fit the probe on cached box embeddings: once on all the images, and once without each fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Arrays, Bools, Floats
from labelwright.core.batch import FULL
from labelwright.core.items import fingerprint
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.steps.supervision import LabelledImage
from labelwright.methods import probe
from labelwright.methods.probe import Probe, fit_probe
from labelwright.methods.probe_rows import Rows, training_rows
from labelwright.pipeline.inference import InferenceRunner

_FOLDS = 4
# With 518 features a row, this many take 50 MB.
_MOST_ROWS = 24_000
# A name is taken to mean nothing to the detector when this many objects are boxed, and on their
# images no box at all reaches this strength.
_FEWEST_EXAMPLES, _FOUND_STRENGTH = 3, -1.0


@dataclass(frozen=True)
class Probes:
    weights: Floats
    """Without each fold, then with all. (folds + 1, D + 1, K)."""
    prompted: Bools
    by_example: Bools
    left_out: dict[str, tuple[int, Bools]]
    """Each taught image's fold, and the classes that are labelled in full on it."""

    def for_labelling(self, item: str) -> Probe:
        """Where people labelled a class in full, the machine's labels serve only to check theirs.

        So they come from the probe that never saw the image.
        """
        fold, complete = self.left_out.get(item, (-1, False))
        return Probe(np.where(complete, self.weights[fold], self.weights[-1]), self.prompted)

    def unseen(self, item: str) -> Probe:
        return Probe(self.weights[self.left_out[item][0]], self.prompted)


def fit_probes(
    runner: InferenceRunner,
    source: TiledDetector,
    taught: Sequence[LabelledImage],
    prompted: Bools,
    digest: str,
) -> Probes | None:
    """`digest` identifies `taught`. None if none of its images could be examined."""
    folds = _folds(taught)
    key = fingerprint(digest, prompted.tolist(), probe.VERSION)
    fitted = runner.cache.get("probe", key)
    if fitted is None:
        parts = _rows(runner, source, taught, folds)
        if not parts:
            return None
        fitted = _fit(runner, taught, Rows.concat([*parts.values()]), prompted)
        # Failures are retried, so a probe that lacks an image is not kept.
        if len(parts) == len(taught):
            runner.cache.put("probe", key, fitted)
    left_out = {one.item.id: (folds[one.item.id], one.marks.coverage == FULL) for one in taught}
    return Probes(fitted["weights"], prompted, fitted["by_example"], left_out)


def _folds(taught: Sequence[LabelledImage]) -> dict[str, int]:
    """Groups stay whole, unless there is only one."""
    grouped = len({one.unit for one in taught}) > 1
    units = [one.unit if grouped else one.item.id for one in taught]
    numbers = np.unique(units, return_inverse=True)[1] % _FOLDS
    return {one.item.id: int(fold) for one, fold in zip(taught, numbers, strict=True)}


def _rows(
    runner: InferenceRunner,
    source: TiledDetector,
    taught: Sequence[LabelledImage],
    folds: dict[str, int],
) -> dict[str, Rows]:
    """By image, in the order of their ids, whatever order they finish in."""
    marks, pivot = {one.item.id: one.marks for one in taught}, source.detector.card.pivot
    most = _MOST_ROWS / sum(source.count_views(one.item) for one in taught)
    parts = {}
    for outcome in runner.over((one.item for one in taught), len(taught), "Reading answers"):
        item = outcome.item.id
        if observed := runner.cache.get(source.cache_key, item):
            generator = np.random.default_rng(list(item.encode()))
            parts[item] = Rows.concat(
                [
                    training_rows(seen, vectors, marks[item], pivot, folds[item], most, generator)
                    for seen, vectors in source.embedded(observed)
                ]
            )
    return dict(sorted(parts.items()))


def _fit(
    runner: InferenceRunner, taught: Sequence[LabelledImage], rows: Rows, prompted: Bools
) -> Arrays:
    complete = np.sum([one.marks.coverage == FULL for one in taught], axis=0)
    has_examples = (rows.targets == 1).sum(axis=0) >= _FEWEST_EXAMPLES
    finds_nothing = rows.strengths.max(axis=0, initial=-np.inf) < _FOUND_STRENGTH
    by_example = ~prompted | (has_examples & finds_nothing & (complete == 0))
    weights = []
    for fold in range(_FOLDS + 1):
        runner.progress("Learning", fold, _FOLDS + 1)
        others = rows.take(rows.folds != fold)
        weights.append(fit_probe(others, prompted, by_example, complete, len(taught)).weights)
    return {"weights": np.stack(weights), "by_example": by_example}
