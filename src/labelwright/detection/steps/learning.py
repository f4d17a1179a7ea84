"""Fit a job's steps before it labels: to a sample of the images, then to people's labels.

Each stage passes a few images through some of the steps, and gives the next its result. All are
cached, so a job with no new labels trains nothing.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from itertools import compress
from typing import Any, TypeVar

import numpy as np

from labelwright.core.arrays import Arrays, Bools, Floats, Ints, ranks_within
from labelwright.core.batch import FULL
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import Item, fingerprint
from labelwright.detection.steps.candidates import Assessor
from labelwright.detection.steps.decide import BoxDraft
from labelwright.detection.steps.detect import Detect
from labelwright.detection.steps.fine_tuning import (
    FOLDS,
    DetectFineTuned,
    fine_tune,
    self_train,
    stable_folds,
)
from labelwright.detection.steps.job import Job
from labelwright.detection.steps.name_crops import NameCrops, side_for
from labelwright.detection.steps.probing import fit_probes
from labelwright.detection.steps.segment import Segment
from labelwright.detection.steps.supervision import LabelledImage, Supervision
from labelwright.detection.steps.survey import Survey, Surveyed
from labelwright.methods import scoring
from labelwright.methods.calibration import HeldOut, Labelled, calibrate
from labelwright.methods.crop_classifier import allowed_columns
from labelwright.methods.fusion import NAMER, Fusion
from labelwright.methods.human_boxes import OBJECT, REFUSED
from labelwright.methods.operating_point import LOWEST_THRESHOLD
from labelwright.methods.proposals import FINDERS, UNNAMED
from labelwright.methods.pseudo_labels import pseudo_labels
from labelwright.methods.verification import agreeing_scores, sensitive_threshold
from labelwright.pipeline.devices import usable_cores
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import ItemStep, Outcome
from labelwright.pipeline.worker import WorkerSpec
from labelwright.store.code_stamp import code_stamp

S = TypeVar("S", bound=ItemStep)
# The crop classifier trains on this many of people's boxes a class, and this many in all.
_MOST_CROPS_A_CLASS, _MOST_HUMAN_CROPS = 30, 600
# Unreviewed images make up this many crops, in which it looks for each class's mean.
_CROPS_TO_CLUSTER = 300
# With more crops an image than this, it costs more than all other sources, and must add this to F1.
_MANY_CROPS, _WORTH_MANY_CROPS = 3.5, 0.015
# Self-training needs this many unreviewed images for each reviewed one.
_LEAST_UNREVIEWED = 0.5
# A source whose weights have all fallen under this is not worth running.
_NEGLIGIBLE = 0.04


@dataclass(frozen=True)
class Fitted:
    """A job's steps as they label, and what fitting them has to record."""

    steps: list[ItemStep]
    assessor: Assessor
    """Its sources are the steps', then the learner and the fusion where there are any."""
    training: Sequence[LabelledImage]
    learned: dict[str, Any] | None
    sensitivity: dict[str, Any] | None
    held_out: HeldOut | None


def fit(
    job: Job, people: Supervision, sample: Callable[[], Sequence[Item]], draft: BoxDraft
) -> Fitted:
    """Fit what the `sample` of the images and the labels allow."""
    fitter = _Fitter(job, people, sample, draft)
    fitter.survey()
    if fitter.training:
        fitter.probe()
        fitter.fine_tune()
    sensitivity = fitter.sensitivity()
    if fitter.training:
        fitter.calibrate()
        fitter.self_train()
    return fitter.finished(sensitivity)


class _Fitter:
    """The stages of fitting, which change `steps` and `fusion` in turn."""

    def __init__(
        self, job: Job, people: Supervision, sample: Callable[[], Sequence[Item]], draft: BoxDraft
    ) -> None:
        self._job, self._people, self._sample, self._draft = job, people, cache(sample), draft
        self.training = people.training if job.policy.learn else []
        self._folds = stable_folds(job.workspace, self.training) if self.training else {}
        self._digest = fingerprint(sorted(map(_digest, self.training)), self._folds)
        self._history: list[object] = []
        self._learners: dict[str, Bools] = {}
        self._held_out: HeldOut | None = None
        self._confirms_from: float | None = None
        self._surveyed_crops: Floats | None = None
        self._all_examined = True
        seen = frozenset(one.item.id for one in (*people.training, *people.test))
        self.steps = [
            step.given(trained_on=seen) if _is_student(step) else step for step in job.spec.steps
        ]
        is_open = bool(job.detector and job.detector.detector.card.is_open)
        self.fusion = replace(Fusion.of_detector(len(job.classes)), is_open=is_open)
        self._selection = self.fusion
        if job.pages:
            with closing(InferenceRunner(job.spec, draft.cache, draft.progress)) as runner:
                job.pages.fit(runner, self.training)

    def survey(self) -> None:
        """Fit the zero-shot sources to the images, where there is more than the detector."""
        job, sample = self._job, self._sample
        if any(step.info.role == "specialist" for step in self.steps):
            self._surveyed(sample(), Survey.weigh_specialists)
        if job.namer and len(self.fusion.vouched) < len(job.classes):
            namer = job.namer().zero_shot([job.ontology.get(n) for n in job.classes], job.ontology)
            boxes = [one.marks.boxes[one.marks.kinds == OBJECT] for one in self.training]
            if len(boxed := np.vstack([np.zeros((0, 4)), *boxes])):
                namer = namer.given(side=side_for(boxed) or namer.embedder.side)
            self.steps.insert(len(self._finders()), namer)
            arrays = self._surveyed(sample(), lambda survey: survey.judge_prompts(namer))
            assert namer.classifier
            classifier = replace(namer.classifier, biases=arrays["biases"])
            self._put(namer.given(classifier=classifier, side=int(arrays["side"])))
            self._surveyed_crops = arrays.get("crops")
        self._selection = self.fusion

    def _surveyed(self, sample: Sequence[Item], stage: Callable[[Survey], Surveyed]) -> Arrays:
        """Run one stage of the survey, and take on its weights and adapted prompts."""
        finders = [step for step in self._finders() if isinstance(step, Detect)]

        def work_out() -> Arrays:
            given = self._assessor(finders), self._examine, self._job.workspace.cache
            fusion, arrays = stage(Survey(finders, sample, *given))
            return arrays | {"fusion": _packed(fusion)}

        arrays = self._cached("survey", [item.id for item in sample], work_out)
        self.fusion = _unpacked(arrays["fusion"])
        for step in finders:
            if step.role == "specialist" and step.info.name not in self.fusion.weights:
                del self.steps[self._place(step)]
            elif step.role in arrays:
                self._put(step.given(adaptation=arrays[step.role]))
        return arrays

    def probe(self) -> None:
        """Train the probes on the detector's embeddings: one by class, and one for any object."""
        for step in [s for s in self.steps if isinstance(s, Detect) and s.source.has_embeddings]:
            if step.role not in ("detector", "objectness"):
                continue
            training, prompted = self.training, np.ones(1, bool)
            if step.role == "detector":
                examples = (self._job.ontology.get(name).examples for name in self._job.classes)
                prompted = np.array([not own for own in examples])
            else:
                training = [replace(one, marks=one.marks.as_one_class()) for one in training]
            key = fingerprint(step.info.fingerprint, self._digest, self._history)
            probes = fit_probes(
                step, training, self._folds, prompted, key, self._outcomes, self._draft
            )
            self._put(step.given(probes=probes))
            if probes and step.role == "objectness":
                self._learners[step.role] = self._boxed_and_complete()
        if any(step.info.role == "parents" for step in self.steps):
            ontology = self._job.ontology
            has_parent = [bool(ontology.get(name).parent) for name in self._job.classes]
            self._learners["parents"] = self._boxed_and_complete() & has_parent

    def fine_tune(self) -> None:
        """Fine-tune a detector, which can find what nothing else proposes."""
        job = self._job
        if not job.fine_tuning:
            return
        runtime = job.spec.on_driver().placement.runtime
        runtime = replace(runtime, workers=1, threads=usable_cores())
        given = self.training, self._folds, job.classes, job.fine_tuning
        if model := fine_tune(job.workspace, *given, runtime, self._draft.progress):
            classes = tuple(compress(job.classes, model.learned))
            step = DetectFineTuned(
                model=model,
                backbone=job.fine_tuning.backbone,
                classes=classes,
                runtime=job.spec.placement.runtime,
                needs="detector",
            )
            self.steps.insert(len(self._finders()), step)
            self._learners[step.info.name] = model.learned
            self.fusion = replace(self.fusion, naming=self.fusion.naming | {step.info.name: 1.0})

    def sensitivity(self) -> dict[str, Any] | None:
        """Fit the verifier's threshold on the detector's boxes that people show to be right."""
        target, frozen = self._job.policy.sensitivity, self._people.frozen
        verifier = next((s.info for s in self.steps if s.info.role == "verifier"), None)
        if target is None or not verifier:
            return None
        record: dict[str, Any] = {"target": target, "verifier": verifier.fingerprint}
        record = (
            frozen if frozen and record.items() <= frozen.items() else record | self._passes(target)
        )
        self._confirms_from = record["threshold"]
        return record

    def calibrate(self) -> None:
        """Train the crop classifier and weigh all sources, on out-of-fold predictions."""
        arrays = self._cached("calibration", [self._digest, self._confirms_from], self._calibrated)
        self._selection, fusion = _unpacked(arrays["selection"]), _unpacked(arrays["fusion"])
        taught = np.unique(np.concatenate([_object_classes(one) for one in self.training]))
        self.fusion = replace(fusion, taught=taught.tolist())
        if "scores" in arrays:
            self._held_out = HeldOut(*(arrays[name] for name in HeldOut.__annotations__))
        if (namer := self._step(NameCrops)) and namer.classifier and "heads" in arrays:
            complete = (one.item.id for one in self.training if FULL in one.marks.coverage)
            folds = {item: self._folds[item] for item in complete}
            self._put(
                namer.given(
                    classifier=replace(namer.classifier, heads=arrays["heads"], folds=folds)
                )
            )

    def self_train(self) -> None:
        """Train the fine-tuned detector further, on what all sources find on unreviewed images."""
        job, tuned = self._job, self._step(DetectFineTuned)
        if tuned and job.fine_tuning and self.fusion.best_f1:
            given = self.training, self._pseudo_labelled, job.fine_tuning, self._draft.progress
            self._put(replace(tuned, model=self_train(job.workspace, tuned.model, *given)))

    def _pseudo_labelled(self) -> list[LabelledImage]:
        """The sample's unreviewed images with the fused labels. None if they would add little."""
        items = self._unreviewed()
        if len(items) < _LEAST_UNREVIEWED * len(self.training):
            return []
        steps = [step for step in self._finders() if not self._is_useless(step)]
        if (namer := self._step(NameCrops)) and not self._is_useless(namer):
            steps.append(namer.given(assessor=self._assessor(steps, self._selection)))
        assessor = self._assessor(steps)
        seen = dict(
            assessor.seen(self._examine(steps, items, "Pseudo-labelling"), every_image=True)
        )
        items = [item for item in items if item.id in seen]
        found = [assessor.assess(seen[item.id]) for item in items]
        labels = pseudo_labels(found, self._job.classes, self.fusion)
        return [LabelledImage(item, own) for item, own in zip(items, labels, strict=True)]

    def _unreviewed(self) -> list[Item]:
        """The sample's images that nothing learns people's labels from, in no telling order."""
        others = (item for item in self._sample() if item.id not in self._folds)
        return sorted(others, key=lambda item: item.id)

    def finished(self, sensitivity: dict[str, Any] | None) -> Fitted:
        """The steps that are worth running, each with the candidates that it is to look at."""
        self.steps = [step for step in self.steps if not self._is_useless(step)]
        if namer := self._step(NameCrops):
            self._put(namer.given(assessor=self._assessor(self._finders(), self._selection)))
        if segment := self._step(Segment):
            self._put(segment.given(assessor=self._assessor(self.steps[: self._place(segment)])))
        assessor, learned = self._assessor(self.steps), self._record()
        sources, identity = list(assessor.sources), fingerprint(self._history, self._digest)
        if learned and (parts := [name for name, key in _PARTS.items() if learned[key]]):
            images = f"{learned['pictures']:,} image{'s' * (learned['pictures'] != 1)}"
            about = " and ".join(parts), f"the project's human labels on {images}"
            sources.append(_own_source("learner", sources[0], identity, *about))
        if self.fusion != Fusion.of_detector(len(self._job.classes)):
            about = "weighted log-odds", "the other sources' claims"
            own = _own_source("fusion", sources[0], identity, *about)
            sources.append(replace(own, settings={"fusion": asdict(self.fusion)}))
        assessor = replace(assessor, sources=sources)
        return Fitted(self.steps, assessor, self.training, learned, sensitivity, self._held_out)

    def _calibrated(self) -> Arrays:
        steps = [_out_of_fold(step) for step in self._finders()]
        steps += [step for step in self.steps if step.info.role == "verifier" or self._job.pages]
        steps = list({step.info.name: step for step in steps}.values())
        selection, held_out = self._fitted_on(steps, self.fusion, self._learners, "Calibrating")
        fusion, arrays = selection, {"selection": _packed(selection)}
        if namer := self._step(NameCrops):
            namer = namer.given(assessor=self._assessor(steps, selection))
            heads, crops = self._train_namer(namer, steps)
            if heads is not None and namer.classifier:
                classifier = replace(namer.classifier, heads=heads, folds=self._folds)
                steps.append(namer.given(classifier=classifier))
                fusion, with_crops = self._fitted_on(steps, self.fusion, self._learners, "Weighing")
                gain = (fusion.best_f1 or 1) - (selection.best_f1 or 0)
                if crops > _MANY_CROPS and gain < _WORTH_MANY_CROPS:
                    fusion = selection.without(NAMER)
                else:
                    arrays["heads"], held_out = heads, with_crops
        return arrays | {"fusion": _packed(fusion)} | (vars(held_out) if held_out else {})

    def _fitted_on(
        self, steps: Sequence[ItemStep], start: Fusion, learners: dict[str, Bools], name: str
    ) -> tuple[Fusion, HeldOut | None]:
        assessor = self._assessor(steps)
        items = [one.item for one in self.training]
        seen = dict(assessor.seen(self._examine(steps, items, name), every_image=True))
        examined = [one for one in self.training if one.item.id in seen]

        def assessed(fusion: Fusion) -> Labelled:
            return [
                (one.marks, self._folds[one.item.id], assessor.assess(replace(own, fusion=fusion)))
                for one in examined
                for own in [seen[one.item.id]]
            ]

        return calibrate(start, assessed, learners) if examined else (start, None)

    def _train_namer(
        self, namer: NameCrops, finders: Sequence[ItemStep]
    ) -> tuple[Floats | None, float]:
        """The classifier's heads, and how many crops an image it is asked about.

        It trains on people's boxes, and on the candidates that it will be shown.
        """
        assert namer.classifier
        room = min(_MOST_CROPS_A_CLASS, max(_MOST_HUMAN_CROPS // len(self._job.classes), 2))
        step = namer.given(wanted=_spread_over_images(self.training, room))
        items, stored = [one.item for one in self.training], self._job.workspace.cache
        shown = self._shown([*finders, step], items)
        parts = []
        for one in (one for one in self.training if one.item.id in shown):
            boxes = np.vstack([step.wanted[one.item.id], shown[one.item.id]])
            vectors, rows = np.unique(step.embedded(stored, one.item.id, boxes), True, axis=0)
            allowed = allowed_columns(boxes[rows], one.marks)
            usable = allowed.any(axis=1) & vectors.any(axis=1)
            parts.append(
                (vectors[usable], allowed[usable], np.full(usable.sum(), self._folds[one.item.id]))
            )
        crops = sum(map(len, shown.values())) / len(items)
        if not any(len(vectors) for vectors, _, _ in parts):
            return None, crops
        vectors, allowed, folds = map(np.concatenate, zip(*parts, strict=True))
        others = vectors[:0] if self._surveyed_crops is None else self._surveyed_crops
        heads = namer.classifier.trained(vectors, allowed, folds, FOLDS, others)
        # The run would embed these crops in any case.
        more = self._unreviewed()[: max(int((_CROPS_TO_CLUSTER - len(vectors)) / max(crops, 1)), 0)]
        shown = self._shown([*finders, namer], more) if more else {}
        pool = np.vstack([vectors, *(step.embedded(stored, *own) for own in sorted(shown.items()))])
        return namer.classifier.clustered(heads, pool[pool.any(axis=1)]), crops

    def _shown(self, steps: Sequence[ItemStep], items: Sequence[Item]) -> dict[str, Floats]:
        """The boxes that the crop classifier is asked about on each image."""
        return {
            outcome.item.id: np.unique(outcome.outputs[NAMER].found.boxes, axis=0)
            for outcome in self._examine(steps, items, "Reading crops")
            if NAMER in outcome.outputs
        }

    def _passes(self, target: float) -> dict[str, Any]:
        steps = [_out_of_fold(s) for s in self.steps if s.info.role in ("detector", "verifier")]
        assessor = self._assessor(steps, Fusion.of_detector(len(self._job.classes)))
        marked = {one.item.id: one for one in self._people.training}
        outcomes = self._examine(steps, [one.item for one in marked.values()], "Calibrating")
        scores: list[Floats] = [np.zeros(0)]
        units = set()
        for item, seen in assessor.seen(outcomes):
            if seen.second:
                found = assessor.assess(seen)
                right = marked[item].marks.judge(found.boxes, found.classes) == scoring.RIGHT
                right &= found.columns["unverified_score"] >= LOWEST_THRESHOLD
                boxes, classes = found.boxes[right], found.classes[right]
                scores.append(agreeing_scores(boxes, classes, list(seen.classes), seen.second))
                units.add(marked[item].unit)
        given = np.concatenate(scores)
        threshold = sensitive_threshold(given, target)
        reached = None if threshold is None else round(float((given >= threshold).mean()), 4)
        return {
            "threshold": threshold,
            "boxes": len(given),
            "reached": reached,
            "units": sorted(units),
        }

    def _record(self) -> dict[str, Any] | None:
        if not self.training:
            return None
        marks, counts = [one.marks for one in self.training], self._people.counts
        by_class = {
            name: {
                "complete_pictures": sum(bool(m.coverage[column] == FULL) for m in marks),
                "objects": sum(len(m.of(OBJECT, column)) for m in marks),
                "refused": sum(len(m.of(REFUSED, column)) for m in marks),
            }
            for column, name in enumerate(self._job.classes)
        }
        detector, namer, tuned = (
            self._step(Detect),
            self._step(NameCrops),
            self._step(DetectFineTuned),
        )
        probes = detector.probes if detector else None
        return {
            "pictures": len(marks),
            "held_out": counts["held_out"],
            "unused": counts["labelled"] - counts["held_out"] - len(marks),
            "probe": probes is not None,
            "crops": bool(namer and namer.classifier and namer.classifier.heads is not None),
            "fine_tuned": tuned is not None,
            "steps": tuned.model.steps if tuned else 0,
            "calibrated": bool(self.fusion.measured),
            "by_example": list(compress(self._job.classes, probes.by_example)) if probes else [],
            "by_class": by_class,
        }

    def _is_useless(self, step: ItemStep) -> bool:
        """Whether labels show that a costly source adds nothing, or a prompt is unused."""
        name, fusion = step.info.name, self.fusion
        if step.info.role in UNNAMED:
            return name not in fusion.weights
        if step.info.role not in ("specialist", "namer"):
            return False
        return max([*fusion.weights.get(name, ()), fusion.naming.get(name, 0)]) < _NEGLIGIBLE

    def _boxed_and_complete(self) -> Bools:
        boxed = np.concatenate([_object_classes(one) for one in self.training])
        complete = np.any([one.marks.coverage == FULL for one in self.training], axis=0)
        return complete & np.isin(np.arange(len(complete)), boxed)

    def _cached(self, stage: str, given: object, work_out: Callable[[], Arrays]) -> Arrays:
        """A stage's arrays. Failed images are tried again, so a stage that had one is not kept."""
        job, stored = self._job, self._job.workspace.cache
        sources = [source.fingerprint for source in self._assessor(self.steps).sources]
        key = fingerprint(given, sources, self._history, job.identity(), code_stamp())
        if (arrays := stored.get(stage, key)) is None:
            arrays = work_out()
            if self._all_examined:
                stored.put(stage, key, arrays)
        self._history.append(
            {name: sha256(own.tobytes()).hexdigest() for name, own in arrays.items()}
        )
        return arrays

    def _outcomes(
        self, steps: Sequence[ItemStep], items: Sequence[Item], name: str
    ) -> Iterator[Outcome]:
        spec = WorkerSpec(tuple(steps), self._job.spec.placement)
        with closing(InferenceRunner(spec, self._draft.cache, self._draft.progress)) as runner:
            for outcome in self._job.completed(runner.over(items, len(items), name)):
                self._all_examined &= not outcome.faults
                yield outcome

    def _examine(
        self, steps: Sequence[ItemStep], items: Sequence[Item], name: str
    ) -> list[Outcome]:
        return list(self._outcomes(steps, items, name))

    def _assessor(self, steps: Sequence[ItemStep], fusion: Fusion | None = None) -> Assessor:
        assessor = self._job.assessor(steps, fusion or self.fusion)
        if self._job.policy.sensitivity is None:
            return assessor
        fitted = {"confirms_from": self._confirms_from}
        sources = [
            replace(one, settings=one.settings | fitted) if one.role == "verifier" else one
            for one in assessor.sources
        ]
        return replace(assessor, sources=sources)

    def _finders(self) -> list[ItemStep]:
        return [step for step in self.steps if step.info.role in FINDERS]

    def _step(self, kind: type[S]) -> S | None:
        return next((s for s in self.steps if type(s) is kind), None)

    def _place(self, step: ItemStep) -> int:
        return [other.info.name for other in self.steps].index(step.info.name)

    def _put(self, step: ItemStep) -> None:
        self.steps[self._place(step)] = step


_PARTS = {"probe": "probe", "calibration": "calibrated"}


def _is_student(step: ItemStep) -> bool:
    return isinstance(step, Detect) and step.role == "specialist" and step.is_student


def _out_of_fold(step: ItemStep) -> ItemStep:
    has_probes = isinstance(step, Detect) and step.probes
    return step.given(probes=has_probes.out_of_fold()) if has_probes else step


def _digest(one: LabelledImage) -> str:
    marks = [np.asarray(value).tolist() for value in vars(one.marks).values()]
    return fingerprint(one.item.id, one.unit, marks)


def _object_classes(one: LabelledImage) -> Ints:
    return one.marks.classes[one.marks.kinds == OBJECT]


def _spread_over_images(training: Sequence[LabelledImage], most: int) -> dict[str, Floats]:
    """At most so many of people's boxes of each class, taken from each image in turn."""
    images = np.concatenate(
        [np.full(len(_object_classes(one)), n) for n, one in enumerate(training)]
    )
    classes = np.concatenate([_object_classes(one) for one in training])
    boxes = np.concatenate([one.marks.boxes[one.marks.kinds == OBJECT] for one in training])
    turn = ranks_within(images * (classes.max(initial=0) + 1) + classes)
    order = np.argsort(turn, kind="stable")
    chosen = order[ranks_within(classes[order]) < most]
    return {one.item.id: boxes[chosen[images[chosen] == n]] for n, one in enumerate(training)}


def _own_source(
    role: Any, detector: SourceInfo, identity: str, model: str, trained_on: str
) -> SourceInfo:
    identity = fingerprint(identity, detector.fingerprint, version("labelwright"))
    return SourceInfo(role, role, model, identity, identity, detector.family, trained_on)


def _packed(fusion: Fusion) -> np.ndarray:
    return np.frombuffer(json.dumps(asdict(fusion)).encode(), np.uint8)


def _unpacked(packed: np.ndarray) -> Fusion:
    return Fusion(**json.loads(packed.tobytes()))
