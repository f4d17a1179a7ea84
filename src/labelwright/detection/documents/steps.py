"""The steps for documents: OCR, perhaps a model, and region rules that a label model fuses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from typing import Any

from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.core.policy import Policy
from labelwright.detection.documents.fusion import LIKELY, FieldFusion
from labelwright.detection.documents.ocr_steps import DetectFields, ReadText
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.steps.inference import Job
from labelwright.detection.steps.presets import ModelConfig
from labelwright.detection.steps.supervision import LabelledImage
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import ItemStep, Outcome
from labelwright.pipeline.placement import Placement
from labelwright.pipeline.worker import WorkerSpec
from labelwright.sources.checkpoint import locate
from labelwright.sources.documents.rules import RegionSource, region_sources
from labelwright.store.workspace import Workspace

# The label model is fitted on this many pages, besides those that people labelled.
_PAGES_TO_FIT = 300


def document_job(
    workspace: Workspace,
    models: ModelConfig,
    placement: Placement,
    ontology: Ontology,
    classes: Sequence[ObjectClass],
    policy: Policy,
    more_steps: Sequence[ItemStep] = (),
) -> Job:
    """The job for a project with region rules. A model that the settings name votes beside them."""
    settings, asked = workspace.file.settings, [entry.name for entry in classes]
    every = region_sources(settings.regions, ontology, workspace.root, workspace.items.pictures)
    covered = {s.rule.label for s in every if not (s.rule.hint or s.rule.against)} & set(asked)
    model = models.detector if settings.detector else settings.verifier and models.verifier
    if not (covered or model):
        raise LabelwrightError(
            f"No rule under `regions` boxes {listed(asked)}. Add one, or remove `regions` to "
            "use a detector."
        )
    if policy.sensitivity is not None:
        raise LabelwrightError("Region rules have no verifier to fit. Use --sensitivity off.")
    threshold = policy.threshold
    if not isinstance(threshold, float):
        threshold = dict.fromkeys(asked, LIKELY) | (threshold or {})
    policy = policy.model_copy(update={"threshold": threshold, "box_features": False})

    # OCR runs on the CPU, a page to a core.
    placement = replace(placement, int8=True)
    if not model:
        placement = replace(placement, device="cpu", more_devices=())
    shared: dict[str, Any] = {"runtime": placement.runtime, "tiling": settings.tiling}
    read = ReadText(ocr=settings.ocr, root=workspace.root, classes=(), **shared)
    finders = []
    if model:
        checkpoint, key = locate(model, workspace.root), read.reader.card.observation_key
        finders.append(
            DetectFields(checkpoint=checkpoint, classes=tuple(classes), reading_key=key, **shared)
        )
        covered |= set(finders[0].looks_for)
    names = [name for name in asked if name in covered]
    more = (replace(step, runtime=placement.runtime) for step in more_steps)
    spec = WorkerSpec((replace(read, classes=tuple(names)), *finders, *more), placement)
    rules = [source for source in every if source.rule.label in names]
    fusion = RuleFusion(workspace, rules, finders[0].source if finders else None, names)
    return Job(workspace, ontology, policy, spec, asked, names, fusion)


class RuleFusion:
    """The region rules, and the label model that fuses their boxes and a model's into fields."""

    def __init__(
        self,
        workspace: Workspace,
        rules: Sequence[RegionSource],
        student: TiledDetector | None,
        classes: Sequence[str],
    ) -> None:
        self._workspace, self._rules = workspace, rules
        self._panel = FieldFusion(rules, student, classes, workspace.file.settings.ocr.margin)
        self._fitted: dict[str, Any] = {}

    @property
    def looks_for(self) -> Mapping[str, Sequence[str]]:
        """Each rule's one class."""
        return {source.info.name: [source.rule.label] for source in self._rules}

    def sources(self, of_steps: Sequence[SourceInfo]) -> list[SourceInfo]:
        """The fused fields, which are stored as the detector's; the reader; the rules; the rest."""
        reader, *others = of_steps
        fused = [reader, *(source.info for source in self._rules), *others]
        identity = fingerprint([source.fingerprint for source in fused], version("labelwright"))
        own = SourceInfo(
            name="detector",
            role="detector",
            model="region rules and label model",
            revision=identity,
            fingerprint=identity,
            family=reader.family,
            trained_on="the other sources' votes",
            settings=self._fitted,
        )
        return [own, *fused]

    def identity(self) -> object:
        """The pages' names, if a table or a Python rule goes by them. They are in no item's id."""
        names = 0
        if any(rule.known or rule.python for rule in self._workspace.file.settings.regions):
            for item in self._workspace.items.pictures():
                names ^= int(fingerprint(item.id, item.name, str(item.path), item.group), 16)
        return names

    def fit(self, runner: InferenceRunner, labelled: Sequence[LabelledImage]) -> None:
        """Fit the label model, where a class has several families of sources."""
        if self._panel.has_rivals:
            first = islice(self._workspace.items.pictures(), _PAGES_TO_FIT)
            pages = {item.id: item for item in (*first, *(one.item for one in labelled))}
            outcomes = runner.over(pages.values(), len(pages), "Weighing the sources")
            weights = self._panel.fit(outcomes, {one.item.id: one.marks for one in labelled})
            self._fitted = {"weights": weights}

    def complete(self, outcome: Outcome) -> None:
        """Add each rule's boxes, and the fields."""
        self._panel.complete(outcome)
