"""The detector that `label` fine-tunes on people's labels, with out-of-fold predictions.

One model is trained without each fold. The final model starts from the mean of their weights and
goes on with every image, so their training serves twice. It is then self-trained on what all
sources together find on unreviewed images. Each model is a file in the cache, which makes it a
checkpoint too. Only training and predicting import torch.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image
from pydantic import BaseModel, ValidationError

from labelwright.core import pictures
from labelwright.core.arrays import Arrays, Bools, Floats
from labelwright.core.batch import FULL
from labelwright.core.boxes import area
from labelwright.core.detections import Detections
from labelwright.core.errors import ImageError
from labelwright.core.evidence import SourceInfo
from labelwright.core.files import replacing
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.detection.steps.supervision import LabelledImage
from labelwright.methods.human_boxes import EVERY_CLASS, OBJECT, REGION, HumanBoxes
from labelwright.methods.splitting import extend_folds
from labelwright.pipeline.item_steps import Abstain, ItemStep, StepOutput, WorkItem
from labelwright.sources.batching import turn_on
from labelwright.sources.protocol import Runtime
from labelwright.sources.student import locate_backbone
from labelwright.store.workspace import Workspace
from labelwright.training.examples import Example, teachable, with_scale
from labelwright.training.settings import DETAIL_BACKBONE, StudentConfig, StudentSettings

if TYPE_CHECKING:
    from labelwright.training import Student

FOLDS = 3
_FINAL = FOLDS  # The number of the model that trains on every fold.
_SELF_TRAINED = _FINAL + 1
_VERSION = 1  # Goes up when the same labels would give other weights.
_CACHE = "fine-tuned"
_FINAL_SHARE, _SELF_TRAINING_SHARE = 0.37, 0.3  # Of the steps. Self-training comes on top.
_USUAL_IMAGES, _USUAL_CONTENT = 10, 120  # Content is counted in crops and pairs of objects.
_LEAST_WARM_SHARE, _NEW_EMPHASIS = 0.15, 2.0
_FAINTEST, _FAINTEST_SHARE = (
    0.005,
    0.02,
)  # A claim has this score, and this share of its box's best.
_MOST_SCALE_DRIFT = 1.4


@dataclass(frozen=True)
class FineTuning:
    """The size and length of the fine-tuning."""

    backbone: str = DETAIL_BACKBONE
    """A ResNet, by hub name or folder. A DINOv2 is put beside the usual ResNet."""
    steps: int = 500
    """Of all the models together, on ten usual images. Others take 0.5 to 1.6 times as many."""
    settings: StudentSettings = field(default_factory=StudentSettings)
    seed: int = 0


ACCURATE = FineTuning("timm/resnet50.a1_in1k", steps=1200)
ON_A_GPU = replace(ACCURATE, steps=3000, settings=StudentSettings(batch_size=16))


def stable_folds(workspace: Workspace, training: Sequence[LabelledImage]) -> dict[str, int]:
    """Each image's fold, by its id. An image stays in its fold as answers are added.

    Groups stay whole, unless there is only one.
    """
    grouped = len({one.unit for one in training}) > 1
    units = {one.item.id: one.unit if grouped else one.item.id for one in training}
    classes: dict[str, set[int]] = {unit: set() for unit in units.values()}
    for one in training:
        classes[units[one.item.id]].update(one.marks.classes[one.marks.kinds == OBJECT].tolist())
    earlier: dict[str, int] = workspace.cache.remembered(_CACHE, "folds", dict)
    folds = extend_folds(classes, earlier, FOLDS)
    if not folds.items() <= earlier.items():
        workspace.cache.remembered(_CACHE, "folds", lambda: earlier | folds, afresh=True)
    return {item: folds[unit] for item, unit in units.items()}


class _Record(BaseModel):
    """What a set of models was trained on."""

    classes: tuple[str, ...]
    settings: StudentSettings
    folds: dict[str, int]
    facts: dict[str, frozenset[str]]
    """By image, a hash of each thing that people said of it."""
    files: dict[int, str] = {}
    """By model. One that had nothing to learn from has none."""
    renewed: float = 1.0
    """The share of a whole training that these models had beyond the earlier ones'."""

    def leads_to(self, later: "_Record") -> bool:
        """Whether all that these models learned is still true, and they are of use for `later`."""
        before, after = self.settings, later.settings
        drift = abs(math.log((after.picture_size or 1) / (before.picture_size or 1)))
        return (
            self.classes == later.classes
            and drift < math.log(_MOST_SCALE_DRIFT)
            and all(
                later.folds.get(item) == fold and self.facts[item] <= later.facts[item]
                for item, fold in self.folds.items()
            )
        )


@dataclass
class FineTuned:
    """A fine-tuned detector and its fold models. It pickles, and any thread may call it."""

    learned: Bools
    """(classes,) Those with a box and a fully labelled image. The others' scores are 0: unknown."""
    fingerprint: str
    """Changes with its weights and scale, and so with its predictions."""
    folds: dict[str, int]
    """The fold of each image that it trained on."""
    steps: int
    """How many steps this run trained for."""
    _weights: dict[int, bytes]
    _runtime: Runtime
    _folder: Path
    _students: dict[int, "Student"] = field(default_factory=dict)

    def is_held_out(self, item: str) -> bool:
        """Whether some model that never saw this image can predict for it."""
        return self.folds.get(item, _FINAL) in self._weights

    def predict(self, image: Image.Image, item: str | None = None) -> tuple[Floats, Floats]:
        """One box for each likely object, (N, 4) in pixels, and its scores, (N, classes).

        A box's scores sum to its objectness, and the best comes first. Given the id of an image
        that it trained on, it answers by the model that never saw that fold, or with no boxes
        where there is none.
        """
        number = self.folds.get(item or "", _FINAL)
        if number not in self._weights:
            return np.zeros((0, 4), np.float32), np.zeros((0, len(self.learned)), np.float32)
        with _LOADING:
            if number not in self._students:
                self._students[number] = _student(self._weights[number], self._runtime)
        with turn_on(self._runtime):
            boxes, own = self._students[number].candidates(image)
        scores = np.zeros((len(boxes), len(self.learned)), np.float32)
        scores[:, self.learned] = own
        return boxes * np.array(image.size * 2, np.float32), scores

    def on(self, runtime: Runtime) -> "FineTuned":
        """The same detector, to predict with another device or number of threads."""
        return replace(self, _runtime=runtime, _students={})

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_students": {}}


_LOADING = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class DetectFineTuned(ItemStep):
    """The item step that finds boxes with the fine-tuned detector."""

    model: FineTuned
    backbone: str
    classes: tuple[str, ...]
    """Those that it has learned."""

    @cached_property
    def info(self) -> SourceInfo:
        """The source, which is stored as `finetuned`."""
        own = self.model.fingerprint
        trained_on = "ImageNet, then the project's human labels and pseudo-labels"
        return SourceInfo("finetuned", "finetuned", self.backbone, own, own, "student", trained_on)

    @property
    def looks_for(self) -> Sequence[str]:
        """The classes that it has learned."""
        return self.classes

    @cached_property
    def _placed(self) -> FineTuned:
        return self.model.on(self.runtime)

    def run(self, work: WorkItem) -> StepOutput:
        """Its boxes: on an image that it trained on, those of the model without that fold."""
        item = work.item
        if not self.model.is_held_out(item.id):
            raise Abstain("it trained on this image, and has no model without it")

        def predict(image: Image.Image) -> Arrays:
            boxes, scores = self._placed.predict(image, item.id)
            return {"boxes": boxes, "scores": scores[:, self.model.learned]}

        seen = work.cached(self.cache_key, predict)
        scores = seen["scores"]
        best = scores.max(axis=1, keepdims=True)
        rows, classes = np.nonzero(scores >= np.maximum(_FAINTEST_SHARE * best, _FAINTEST))
        found = Detections.on_whole_image(seen["boxes"][rows], scores[rows, classes], classes)
        whole = np.array([[0, 0, item.width, item.height]])
        return StepOutput(found.take(area(found.boxes) >= 1), whole, classes=self.classes)


def fine_tune(
    workspace: Workspace,
    training: Sequence[LabelledImage],
    folds: Mapping[str, int],
    classes: Sequence[str],
    options: FineTuning,
    runtime: Runtime,
    progress: Progress,
) -> FineTuned | None:
    """The detector for these labels: the cached one, that one trained further, or a new one.

    It trains further only if labels were merely added. None if no class has both a box and a fully
    labelled image, as nothing would then show what is background.
    """
    training = sorted(training, key=lambda one: one.item.id)
    if not teachable([one.marks for one in training]).any():
        return None
    checkpoints = locate_backbone(options.backbone, workspace.root)
    recipe = fingerprint(
        _VERSION,
        [checkpoint.revision for checkpoint in checkpoints],
        [options.steps, options.seed, options.settings.model_dump()],
        list(classes),
    )
    folder = workspace.cache.folder / _CACHE / recipe
    earlier, weights = _read(folder)
    # An image that the models have already learned need not be readable to reuse them.
    known = earlier.facts if earlier else {}
    training = [one for one in training if one.item.id in known or _is_readable(one)]
    facts = {one.item.id: _facts(one) for one in training}
    steps = 0
    if earlier and facts == earlier.facts and earlier.folds.items() <= folds.items():
        learned = teachable([one.marks for one in training])
        record = earlier
    else:
        training = [one for one in training if one.item.id not in known or _is_readable(one)]
        learned = teachable([one.marks for one in training])
        if not learned.any():
            return None
        examples = {one.item.id: _example(one, learned) for one in training}
        record = _Record(
            classes=tuple(compress(classes, learned)),
            settings=with_scale(options.settings, list(examples.values())),
            folds={item: folds[item] for item in examples},
            facts={item: facts[item] for item in examples},
        )
        if not (earlier and earlier.leads_to(record)):
            earlier, weights = None, {}
        if _SELF_TRAINED in weights:
            weights[_FINAL] = weights.pop(_SELF_TRAINED)
        backbone = [checkpoint.folder for checkpoint in checkpoints]
        trainer = _Trainer(folder, backbone, record.classes, options, runtime, progress)
        with workspace.scratch_folder() as scratch:
            record, weights = trainer.train(record, examples, earlier, weights, scratch)
        steps = trainer.trained
        _write(folder, record)
    weights.pop(_SELF_TRAINED, None)
    hashes = {number: hashlib.sha256(one).hexdigest() for number, one in weights.items()}
    identity = fingerprint(hashes, record.folds, learned.tolist(), version("torch"))
    return FineTuned(learned, identity, record.folds, steps, weights, runtime, folder)


def self_train(
    workspace: Workspace,
    model: FineTuned,
    training: Sequence[LabelledImage],
    pseudo_labelled: Callable[[], Sequence[LabelledImage]],
    options: FineTuning,
    progress: Progress,
) -> FineTuned:
    """The detector with its final model trained further, half on people's labels and half on these.

    The fold models stay as they are, or people's labels would reach them through the pseudo-labels.
    It trains once for each set of people's labels, whatever images are added later.
    """
    record, weights = _read(model._folder)
    if record is None:
        return model
    steps = 0
    if _SELF_TRAINED not in weights:
        others = [_example(one, model.learned) for one in pseudo_labelled() if _is_readable(one)]
        known = (one for one in training if others and one.item.id in record.folds)
        reviewed = [_example(one, model.learned) for one in known if _is_readable(one)]
        if not teachable([one.marks for one in reviewed]).any():
            return model
        from labelwright.training.mosaics import ScaledImages
        from labelwright.training.trainer import fit

        whole = options.steps * _effort(reviewed, record.settings)
        steps = math.ceil(whole * _SELF_TRAINING_SHARE * record.renewed)
        examples = reviewed + [replace(one, emphasis=len(reviewed) / len(others)) for one in others]
        student = _student(weights[_FINAL], model._runtime)
        with workspace.scratch_folder() as scratch:
            given = examples, ScaledImages(scratch, record.settings), steps, options.seed
            fit(student, *given, lambda _, done, total: progress("Self-training", done, total))
        weights[_SELF_TRAINED], name = student.to_bytes(), f"self-{record.files[_FINAL]}"
        with replacing(model._folder / name) as draft:
            draft.write_bytes(weights[_SELF_TRAINED])
        files = record.files | {_SELF_TRAINED: name}
        _write(model._folder, record.model_copy(update={"files": files}))
    content = weights[_SELF_TRAINED]
    return replace(
        model,
        fingerprint=fingerprint(model.fingerprint, hashlib.sha256(content).hexdigest()),
        steps=model.steps + steps,
        _weights=model._weights | {_FINAL: content},
        _students={},
    )


class _Trainer:
    """Trains each model that is not yet in the folder."""

    def __init__(
        self,
        folder: Path,
        backbone: Sequence[Path],
        classes: tuple[str, ...],
        options: FineTuning,
        runtime: Runtime,
        progress: Progress,
    ) -> None:
        self._folder, self._backbone, self._classes = folder, backbone, classes
        self._options, self._runtime, self._progress = options, runtime, progress
        self.trained = 0

    def train(
        self,
        record: _Record,
        examples: Mapping[str, Example],
        earlier: _Record | None,
        starts: Mapping[int, bytes],
        scratch: Path,
    ) -> tuple[_Record, dict[int, bytes]]:
        """The record with its files, and their content. `starts` has the `earlier` weights."""
        from labelwright.training.mosaics import ScaledImages
        from labelwright.training.trainer import fit

        new = {i for i in examples if not earlier or earlier.facts.get(i) != record.facts[i]}
        if earlier:
            renewed = max(len(new) / len(examples), _LEAST_WARM_SHARE)
            record = record.model_copy(update={"settings": earlier.settings, "renewed": renewed})
        examples = {
            item: replace(one, emphasis=_NEW_EMPHASIS) if item in new else one
            for item, one in examples.items()
        }
        plan = list(self._plan(record, examples, new, starts))
        images = ScaledImages(scratch, record.settings)
        done, total = 0, sum(steps for _, _, steps in plan)
        # A file's name covers all that led to it, so one that a killed run left is safe to take.
        facts = {item: sorted(own) for item, own in record.facts.items()}
        run = fingerprint(facts, record.folds, earlier.files if earlier else None)
        files, weights = dict[int, str](), dict[int, bytes]()
        for number, own, steps in plan:
            files[number] = f"{run}-{number}.safetensors"
            content = _weights_in(self._folder / files[number])
            if content is None:
                if steps:
                    start = [starts[number]] if number in starts else []
                    if number == _FINAL and not start:
                        start = list(weights.values())
                    student = self._start(record.settings, start)
                    fit(student, own, images, steps, self._options.seed, self._report(done, total))
                    self.trained += steps
                content = student.to_bytes() if steps else starts[number]
                with replacing(self._folder / files[number]) as draft:
                    draft.write_bytes(content)
            weights[number], done = content, done + steps
        return record.model_copy(update={"files": files}), weights

    def _plan(
        self,
        record: _Record,
        examples: Mapping[str, Example],
        new: set[str],
        starts: Mapping[int, bytes],
    ) -> Iterator[tuple[int, list[Example], int]]:
        """Each model that has something to learn from, with its images and its steps."""
        whole = self._options.steps * _effort(list(examples.values()), record.settings)
        without_folds = True
        for number in range(FOLDS + 1):
            items = [item for item in examples if record.folds[item] != number]
            own = teachable([examples[item].marks for item in items])
            if not own.any() or (number != _FINAL and len(items) == len(examples)):
                continue
            share = (1 - _FINAL_SHARE) / FOLDS
            if number == _FINAL:
                share = _FINAL_SHARE * (2 if without_folds else 1)
            if number in starts:
                share *= 0 if new.isdisjoint(items) else record.renewed
            without_folds = False
            yield number, [_without(examples[i], ~own) for i in items], math.ceil(whole * share)

    def _start(self, settings: StudentSettings, weights: Sequence[bytes]) -> "Student":
        """A student with the mean of these weights, or a new one where there are none."""
        import torch

        from labelwright.training import Backbone, Student

        torch.set_num_threads(self._runtime.threads)
        if not weights:
            backbone = Backbone.from_folders(*self._backbone).to(self._runtime.device)
            return Student(self._classes, settings, backbone)
        student, *others = (_student(one, self._runtime) for one in weights)
        states = [other.state_dict() for other in others]
        for name, weight in student.state_dict().items():
            if weight.is_floating_point():
                weight += sum(state[name] - weight for state in states) / len(weights)
        return student

    def _report(self, before: int, total: int) -> Progress:
        return lambda _, done, __: self._progress("Fine-tuning", before + done, total)


def _effort(examples: Sequence[Example], settings: StudentSettings) -> float:
    """A factor on the steps. A few small images are soon learned, and more steps add nothing."""
    from labelwright.training.mosaics import count_crops

    objects = sum(int((one.marks.kinds == OBJECT).sum()) for one in examples)
    content = (count_crops(examples, settings) + objects / 2) / _USUAL_CONTENT
    many = (len(examples) / _USUAL_IMAGES) ** 0.2
    return float(np.clip(content**0.3, 0.5, 1.15) * np.clip(many, 1, 1.4))


def _facts(one: LabelledImage) -> frozenset[str]:
    """Adding a box to a fully labelled class takes a fact away: that there was none there."""
    marks = one.marks
    rows = [*zip(marks.classes.tolist(), marks.kinds.tolist(), marks.boxes.tolist(), strict=True)]
    complete = [
        [label, sorted(marks.of(OBJECT, label).tolist()), sorted(marks.of(REGION, label).tolist())]
        for label in np.flatnonzero(marks.coverage == FULL).tolist()
    ]
    return frozenset(map(fingerprint, [*rows, *complete]))


def _is_readable(one: LabelledImage) -> bool:
    with suppress(ImageError):
        return pictures.load_item(one.item).size == (one.item.width, one.item.height)
    return False


def _example(one: LabelledImage, learned: Bools) -> Example:
    """The image with its labels for the `learned` classes alone."""
    marks = one.marks
    rows = np.append(learned, True)[marks.classes]  # EVERY_CLASS is the last.
    classes = np.append(learned.cumsum() - 1, EVERY_CLASS)[marks.classes[rows]]
    marks = HumanBoxes(marks.coverage[learned], marks.boxes[rows], classes, marks.kinds[rows])
    size = (one.item.width or 0, one.item.height or 0)
    return Example(partial(pictures.load_item, one.item), size, marks, np.ones(len(classes)))


def _without(example: Example, lacking: Bools) -> Example:
    """The example for a fold model that cannot learn some classes, and must not guess them."""
    marks = example.marks
    rows = ~np.append(lacking, False)[marks.classes]
    coverage = np.where(lacking, FULL, marks.coverage)
    marks = HumanBoxes(coverage, marks.boxes[rows], marks.classes[rows], marks.kinds[rows])
    return replace(example, marks=marks, weights=example.weights[rows])


def _student(content: bytes, runtime: Runtime) -> "Student":
    import torch

    from labelwright.training import Student

    torch.set_num_threads(runtime.threads)
    return Student.from_bytes(content, runtime.device)


def _weights_in(file: Path) -> bytes | None:
    """A model's file, or None if it is missing or damaged."""
    with suppress(OSError):
        if StudentConfig.within(content := file.read_bytes()):
            with suppress(OSError):
                file.touch()  # The cache drops what was used least recently.
            return content
    return None


def _read(folder: Path) -> tuple[_Record | None, dict[int, bytes]]:
    """The last finished models. They are read at once, as the cache may be trimmed in a run."""
    with suppress(OSError, ValidationError):
        record = _Record.model_validate_json((folder / "record.json").read_bytes())
        found = {number: _weights_in(folder / name) for number, name in record.files.items()}
        weights = {number: content for number, content in found.items() if content}
        if len(weights) == len(found):
            with suppress(OSError):
                (folder / "record.json").touch()
            return record, weights
    return None, {}


def _write(folder: Path, record: _Record) -> None:
    with replacing(folder / "record.json") as draft:
        draft.write_text(record.model_dump_json(), encoding="utf-8")
    for file in folder.glob("[!.]*.safetensors"):
        if file.name not in record.files.values():
            file.unlink(missing_ok=True)
