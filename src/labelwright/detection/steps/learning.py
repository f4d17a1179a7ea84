"""Learn from human labels before a run: the probe, the verifier's threshold, the calibration."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from itertools import compress
from typing import Any

import numpy as np

from labelwright.core.arrays import Arrays, Bools, Floats
from labelwright.core.batch import FULL
from labelwright.core.evidence import Evidence, SourceInfo
from labelwright.core.items import Item, fingerprint
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.steps.supervision import LabelledImage, Supervision
from labelwright.methods import probe, scoring
from labelwright.methods.assessment import Assessed, Seen, assess
from labelwright.methods.calibration import Calibration, fit_calibration
from labelwright.methods.human_boxes import OBJECT, REFUSED, HumanBoxes
from labelwright.methods.operating_point import LOWEST_THRESHOLD
from labelwright.methods.probe import Probe, Rows, fit_probe, training_rows
from labelwright.methods.resolve import images_seen
from labelwright.methods.splitting import folds_in_order
from labelwright.methods.verification import agreeing_scores, sensitive_threshold
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import ProbeFor

# Fainter candidates are nearly all of the rows, and none is ever kept.
_FAINTEST_CALIBRATED = 0.002
_FOLDS = 4
# With 518 features a row, this many take 50 MB.
_MOST_ROWS = 24_000
# A name is taken to mean nothing to the detector when this many objects are boxed, and on their
# images no box at all reaches this strength.
_FEWEST_EXAMPLES, _FOUND_STRENGTH = 3, -1.0


@dataclass(frozen=True)
class Probes:
    """The linear probes on a detector's box embeddings: one without each fold, one with all."""

    weights: Floats
    """Without each fold, then with all. (folds + 1, D + 1, K)."""
    prompted: Bools
    by_example: Bools
    left_out: dict[str, tuple[int, Bools]]
    """Each training image's fold, and the classes that are labelled in full on it."""

    def for_labelling(self, item: str) -> Probe:
        """The probe with which to label an image.

        Where people labelled a class in full, the machine's labels serve only to check theirs. So
        those come from the probe that never saw the image.
        """
        fold, complete = self.left_out.get(item, (-1, False))
        return Probe(np.where(complete, self.weights[fold], self.weights[-1]), self.prompted)

    def unseen(self, item: str) -> Probe:
        """The probe that was fitted without this training image's fold."""
        return Probe(self.weights[self.left_out[item][0]], self.prompted)


@dataclass(frozen=True)
class Fitted:
    """What a run fitted on human labels."""

    sources: list[SourceInfo]
    """The worker's, with what was fitted in their settings, and the learner itself."""
    training: list[LabelledImage] = field(default_factory=list)
    probes: Probes | None = None
    learned: dict[str, Any] | None = None
    sensitivity: dict[str, Any] | None = None

    def probe_for(self, item: str) -> Probe | None:
        """The probe with which to label an image."""
        return self.probes.for_labelling(item) if self.probes else None


def learn(
    runner: InferenceRunner,
    examine: Callable[[Sequence[Item], ProbeFor], Evidence],
    detector: TiledDetector | None,
    sources: Sequence[SourceInfo],
    classes: Sequence[str],
    supervision: Supervision,
    ontology: Ontology,
    policy: Policy,
) -> Fitted:
    """Fit what the labels allow. `examine` gives the evidence on some images under a probe."""
    training, sources, probes = supervision.training, list(sources), None
    digest = fingerprint(sources[0].fingerprint, sorted(map(_digest, training)))
    if training and policy.learn and detector and detector.has_embeddings:
        prompted = np.array([not ontology.get(name).examples for name in classes])
        probes = fit_probes(runner, detector, training, prompted, digest)
    evidence = Evidence.concat([])
    if training:
        evidence = examine(
            [one.item for one in training], probes.unseen if probes else lambda _: None
        )
    marked = {one.item.id: one for one in training}

    def assessed() -> list[tuple[LabelledImage, Seen, Assessed]]:
        seen = images_seen(evidence, sources)
        return [(marked[item], one, assess(one, ontology, policy)) for item, one in seen]

    sensitivity = None
    verifier = next((source for source in sources if source.role == "verifier"), None)
    if policy.sensitivity is not None and verifier:
        sensitivity = {"target": policy.sensitivity, "verifier": verifier.fingerprint}
        if supervision.frozen and sensitivity.items() <= supervision.frozen.items():
            sensitivity = supervision.frozen
        else:
            sensitivity |= _fit_sensitivity(assessed(), policy.sensitivity)
        settings = {**verifier.settings, "confirms_from": sensitivity["threshold"]}
        sources[sources.index(verifier)] = replace(verifier, settings=settings)
    if not (training and policy.learn):
        return Fitted(sources, sensitivity=sensitivity)

    # One image leaves none to try the probe on.
    calibration = _calibrate(assessed()) if len(training) > 1 else None
    learned = _record(training, supervision, classes, probes, calibration)
    if probes or calibration:
        sources.append(_learner(sources[0], learned, calibration, digest))
    return Fitted(sources, training, probes, learned, sensitivity)


def _digest(one: LabelledImage) -> str:
    return fingerprint(
        one.item.id, one.unit, [np.asarray(v).tolist() for v in vars(one.marks).values()]
    )


def _fit_sensitivity(
    images: Sequence[tuple[LabelledImage, Seen, Assessed]], target: float
) -> dict[str, Any]:
    """On the detector's boxes that people show to be right: those are what a verifier judges."""
    scores: list[Floats] = [np.zeros(0)]
    units = set()
    for one, seen, found in images:
        if seen.second:
            right = one.marks.judge(found.boxes, found.classes) == scoring.RIGHT
            right &= found.columns["unverified_score"] >= LOWEST_THRESHOLD
            boxes, classes = found.boxes[right], found.classes[right]
            scores.append(agreeing_scores(boxes, classes, seen.classes, seen.second))
            units.add(one.unit)
    given = np.concatenate(scores)
    threshold = sensitive_threshold(given, target)
    reached = None if threshold is None else round(float((given >= threshold).mean()), 4)
    return {"threshold": threshold, "boxes": len(given), "reached": reached, "units": sorted(units)}


def _calibrate(images: Sequence[tuple[LabelledImage, Seen, Assessed]]) -> Calibration | None:
    # Boxes that were only ever confirmed would say that every box is right.
    both_ways = any(REFUSED in one.marks.kinds for one, _, _ in images)
    parts, classes, objects = [], [], 0
    for one, seen, found in images:
        outcome = one.marks.judge(found.boxes, found.classes)
        complete = one.marks.coverage == FULL
        fair = complete[found.classes] | (one.marks.has_verdicts and both_ways)
        rows = fair & (outcome != scoring.IGNORED) & (found.columns["score"] > _FAINTEST_CALIBRATED)
        known = {
            "given": found.columns["score"],
            "outcome": outcome,
            "whole": complete[found.classes],
        }
        parts.append({name: values[rows] for name, values in (found.features | known).items()})
        classes += [seen.classes[column] for column in found.classes[rows]]
        objects += int(complete[one.marks.classes[one.marks.kinds == OBJECT]].sum())
    if not classes:
        return None
    features = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    scores, outcome, whole = map(features.pop, ("given", "outcome", "whole"))
    scores = scores.astype(float)
    fitted = fit_calibration(scores, classes, features, outcome == scoring.RIGHT, len(images))
    if not objects:
        return fitted
    calibrated = fitted.apply(scores, classes, features)
    _, precision, recall = scoring.precision_recall(calibrated[whole], outcome[whole], objects)
    return replace(fitted, best_f1=round(float(scoring.f1(precision, recall).max(initial=0)), 4))


def _record(
    training: Sequence[LabelledImage],
    supervision: Supervision,
    classes: Sequence[str],
    probes: Probes | None,
    calibration: Calibration | None,
) -> dict[str, Any]:
    marks: list[HumanBoxes] = [one.marks for one in training]
    by_class = {
        name: {
            "complete_pictures": sum(bool(m.coverage[column] == FULL) for m in marks),
            "objects": sum(len(m.of(OBJECT, column)) for m in marks),
            "refused": sum(len(m.of(REFUSED, column)) for m in marks),
        }
        for column, name in enumerate(classes)
    }
    return {
        "pictures": len(training),
        "held_out": supervision.counts["held_out"],
        "unused": supervision.counts["labelled"] - supervision.counts["held_out"] - len(training),
        "probe": probes is not None,
        "calibrated": calibration is not None,
        "by_example": list(compress(classes, probes.by_example)) if probes else [],
        "by_class": by_class,
    }


def _learner(
    detector: SourceInfo, learned: dict[str, Any], calibration: Calibration | None, digest: str
) -> SourceInfo:
    parts = [
        name for name, used in (("probe", learned["probe"]), ("calibration", calibration)) if used
    ]
    settings = {"calibration": asdict(calibration) if calibration else None}
    identity = fingerprint(digest, settings, version("labelwright"))
    images = f"{learned['pictures']:,} image{'s' * (learned['pictures'] != 1)}"
    return SourceInfo(
        name="learner",
        role="learner",
        model=" and ".join(parts),
        revision=identity,
        fingerprint=identity,
        family=detector.family,
        trained_on=f"the project's human labels on {images}",
        settings=settings,
    )


def fit_probes(
    runner: InferenceRunner,
    source: TiledDetector,
    training: Sequence[LabelledImage],
    prompted: Bools,
    digest: str,
) -> Probes | None:
    """Fit the probes, or take them from the cache.

    `digest` identifies `training`. None if none of its images could be examined.
    """
    folds = _folds(training)
    key = fingerprint(digest, prompted.tolist(), probe.VERSION)
    fitted = runner.cache.get("probe", key)
    if fitted is None:
        parts = _rows(runner, source, training, folds)
        if not parts:
            return None
        fitted = _fit(runner, training, Rows.concat([*parts.values()]), prompted)
        # Failures are retried, so a probe that lacks an image is not kept.
        if len(parts) == len(training):
            runner.cache.put("probe", key, fitted)
    left_out = {one.item.id: (folds[one.item.id], one.marks.coverage == FULL) for one in training}
    return Probes(fitted["weights"], prompted, fitted["by_example"], left_out)


def _folds(training: Sequence[LabelledImage]) -> dict[str, int]:
    """Groups stay whole, unless there is only one."""
    grouped = len({one.unit for one in training}) > 1
    units = [one.unit if grouped else one.item.id for one in training]
    numbers = folds_in_order(units, _FOLDS)
    return {one.item.id: int(fold) for one, fold in zip(training, numbers, strict=True)}


def _rows(
    runner: InferenceRunner,
    source: TiledDetector,
    training: Sequence[LabelledImage],
    folds: dict[str, int],
) -> dict[str, Rows]:
    """By image, in the order of their ids, whatever order they finish in."""
    marks, pivot = {one.item.id: one.marks for one in training}, source.detector.card.pivot
    most = _MOST_ROWS / sum(source.count_tiles(one.item) for one in training)
    parts = {}
    for outcome in runner.over((one.item for one in training), len(training), "Reading answers"):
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
    runner: InferenceRunner, training: Sequence[LabelledImage], rows: Rows, prompted: Bools
) -> Arrays:
    complete = np.sum([one.marks.coverage == FULL for one in training], axis=0)
    has_examples = (rows.targets == 1).sum(axis=0) >= _FEWEST_EXAMPLES
    finds_nothing = rows.strengths.max(axis=0, initial=-np.inf) < _FOUND_STRENGTH
    by_example = ~prompted | (has_examples & finds_nothing & (complete == 0))
    weights = []
    for fold in range(_FOLDS + 1):
        runner.progress("Learning", fold, _FOLDS + 1)
        others = rows.take(rows.folds != fold)
        weights.append(fit_probe(others, prompted, by_example, complete, len(training)).weights)
    return {"weights": np.stack(weights), "by_example": by_example}
