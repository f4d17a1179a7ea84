"""The lists of steps that label boxes. Every run of the models is put together here.

    photos      Inference of [Detect in several roles, NameCrops, Segment, Detect as verifier]
    documents   Inference of [ReadText, DetectFields] with FieldFusion
    video       the photos' steps on the key frames, Track
    imports     ImportDetections

A project that mixes them has one run with all of their steps. A new built-in step is a class in a
module of its own and a line here: an item step in `photo_job` or `document_job`, and a run step in
`Pipeline.run`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from labelwright.annotations.classes import look_for
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.evidence import Role
from labelwright.core.ontology import ROOT, ObjectClass, Ontology
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.documents.fusion import FieldFusion, boxed_classes, page_policy
from labelwright.detection.documents.steps import DetectFields, ReadText
from labelwright.detection.imports.plan import ImportedDetections
from labelwright.detection.imports.step import ImportDetections
from labelwright.detection.steps.decide import BoxDecider, BoxStep, run_box_steps
from labelwright.detection.steps.detect import Detect, TiledDetector
from labelwright.detection.steps.inference import Inference
from labelwright.detection.steps.job import Job
from labelwright.detection.steps.name_crops import NameCrops
from labelwright.detection.steps.presets import ModelConfig, choose
from labelwright.detection.steps.segment import Segment
from labelwright.detection.steps.specialists import specialists
from labelwright.detection.steps.supervision import gather
from labelwright.detection.video.plan import Plan
from labelwright.detection.video.step import Track
from labelwright.pipeline.item_steps import ItemStep
from labelwright.pipeline.placement import Placement
from labelwright.pipeline.plugins import plugin_steps
from labelwright.pipeline.worker import WorkerSpec
from labelwright.sources.checkpoint import locate
from labelwright.sources.documents.rules import region_sources
from labelwright.sources.registry import classes_of
from labelwright.store import census
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

# Between them, these draw a box from the detector on nearly anything that stands out.
_THINGS = (
    *("person", "animal", "bird", "fish", "insect", "plant", "flower", "leaf", "tree", "fruit"),
    *("vegetable", "food", "bottle", "cup", "bowl", "container", "box", "bag", "hat", "helmet"),
    *(
        "shoe",
        "clothing",
        "vehicle",
        "wheel",
        "boat",
        "sign",
        "lamp",
        "furniture",
        "chair",
        "table",
    ),
    *("window", "door", "screen", "phone", "appliance", "tool", "knife", "pen", "book", "card"),
    *("label", "toy", "figurine", "ball", "coin", "button", "knob", "screw", "pipe", "stone"),
    *("hole", "spot", "ring", "cube", "cylinder"),
)


class Pipeline:
    """The steps of one `label`, as the project's settings choose them."""

    def __init__(
        self,
        workspace: Workspace,
        ontology: Ontology,
        targets: Sequence[ObjectClass],
        policy: Policy,
    ) -> None:
        self._workspace, self._ontology = workspace, ontology
        self._targets, self._policy = targets, policy
        settings = workspace.file.settings
        registered = {labeller.name: labeller.model for labeller in workspace.labellers.ranked()}
        self._preset, self._models, self._placement = choose(settings, registered)
        self._item_plugins, self._run_plugins = plugin_steps(settings.steps)
        self._job: Job | None = None
        self.notes: list[str] = []

    def fetch_models(self) -> Job:
        """The models' job. Once they and the prompts have proved usable, the settings are saved."""
        if self._job is None:
            make = document_job if self._workspace.file.settings.regions else photo_job
            what = self._ontology, self._targets, self._policy, self._item_plugins
            self._job = make(self._workspace, self._models, self._placement, *what)
            self._workspace.save_settings()
        return self._job

    def run(self, tracking: Plan, imports: ImportedDetections, progress: Progress) -> Run:
        """Label the project. No model is fetched if imported detections leave it nothing to do."""
        workspace, ontology, policy = self._workspace, self._ontology, self._policy
        skipped = tracking.skipped | self._imported_in_full(imports)
        steps: list[BoxStep] = []
        decider, preset = BoxDecider(), "tracking" if tracking else "detections"
        if total := workspace.items.counts()["pictures"] - len(skipped):
            job = self.fetch_models()
            people = job.within_limit(gather(workspace, ontology, job.classes, policy, progress))
            images = (item for item in workspace.items.images() if item.id not in skipped)
            steps.append(Inference(job, images, total, people, skipped))
            decider = BoxDecider(job.classes, people)
            preset = "regions" if job.pages else self._preset
        elif self._item_plugins:
            self.notes.append("Plug-ins' item steps did not run, as no model examined an image.")
        if tracking:
            steps.append(Track(tracking))
        if imports:
            steps.append(ImportDetections(imports))
        steps += self._run_plugins
        details = {"preset": preset}
        return run_box_steps(
            workspace, ontology, policy, steps, "label", progress, details, decider
        )

    def _imported_in_full(self, imports: ImportedDetections) -> set[str]:
        if not imports:
            return set()
        covered = imports.in_full([entry.name for entry in self._targets])
        found = census.images(self._workspace.connection)
        return set(found.filter(found.is_in(covered.implode())))


def take_classes(workspace: Workspace, model: str) -> None:
    """Give a project that has no classes those of a model, if that names any."""
    if names := classes_of(locate(model, workspace.root)):
        look_for(workspace, names)


def photo_job(
    workspace: Workspace,
    models: ModelConfig,
    placement: Placement,
    ontology: Ontology,
    classes: Sequence[ObjectClass],
    policy: Policy,
    more_steps: Sequence[ItemStep] = (),
) -> Job:
    """The item steps for photos, with their models fetched and their prompts checked."""
    root = workspace.root
    detect = Detect(
        checkpoint=(first := locate(models.detector, root)),
        runtime=placement.runtime,
        classes=tuple(classes),
        tiling=workspace.file.settings.tiling,
    )
    card = detect.source.detector.card
    shared = tuple(entry for entry in classes if entry.name in card.classes)
    later = replace(detect, needs="detector", classes=shared)
    steps: list[ItemStep] = [detect]
    if models.pools:
        steps += _other_prompts(later, detect.source, ontology)
    steps += specialists(workspace, later, models, policy)
    namer = cache(partial(_namer, models.namer, root, placement)) if models.namer else None
    if namer and not any(step.info.role == "specialist" for step in steps):
        namer()
    if models.refiner:
        steps.append(Segment(checkpoint=locate(models.refiner, root), size=models.refiner_size))
    if models.verifier:
        if (second := locate(models.verifier, root)).revision == first.revision:
            raise LabelwrightError(
                f"{models.verifier} cannot verify its own boxes. Choose another verifier."
            )
        steps.append(replace(later, role="verifier", checkpoint=second))
    if card.calibrated:
        policy = policy.model_copy(update={"box_features": False})
    spec, asked = WorkerSpec.of([*steps, *more_steps], placement), [entry.name for entry in classes]
    known = list(card.classes)
    return Job(workspace, ontology, policy, spec, asked, known, None, namer, models.fine_tuning)


def _namer(model: str, root: Path, placement: Placement) -> NameCrops:
    step = NameCrops(checkpoint=locate(model, root), runtime=placement.runtime)
    if step.checkpoint.model_type not in ("siglip", "siglip2", "dinov2"):
        raise LabelwrightError(
            f"{model} is neither a SigLIP nor a DINOv2 model. Set `policy.namer` to one, or none."
        )
    return step


def _other_prompts(step: Detect, detector: TiledDetector, ontology: Ontology) -> list[Detect]:
    """The detector again, for the classes' parents and for any object, where that costs no pass."""
    if not (detector.has_embeddings and detector.detector.card.is_open):
        return []
    names = dict.fromkeys(
        name for entry in step.classes for name in ontology.lineage(entry.name)[1:]
    )
    parents = tuple(ontology.find(name) or ObjectClass(name=name) for name in names)
    anything = (ObjectClass(name=ROOT, prompts=_THINGS),)
    roles: dict[Role, tuple[ObjectClass, ...]] = {"parents": parents, "objectness": anything}
    return [replace(step, role=role, classes=classes) for role, classes in roles.items() if classes]


def document_job(
    workspace: Workspace,
    models: ModelConfig,
    placement: Placement,
    ontology: Ontology,
    classes: Sequence[ObjectClass],
    policy: Policy,
    more_steps: Sequence[ItemStep] = (),
) -> Job:
    """The item steps for pages, and their fusion with the region rules. A named model votes too."""
    settings, asked = workspace.file.settings, [entry.name for entry in classes]
    rules = region_sources(settings.regions, ontology, workspace.root, workspace.items.images)
    covered = boxed_classes(rules) & set(asked)
    model = models.detector if settings.detector else settings.verifier and models.verifier
    if not (covered or model):
        raise LabelwrightError(
            f"No rule under `regions` boxes {listed(asked)}. Add one, or remove `regions` to "
            "use a detector."
        )
    policy = page_policy(policy, asked)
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
    spec = WorkerSpec.of([replace(read, classes=tuple(names)), *finders, *more_steps], placement)
    fusion = FieldFusion(workspace, rules, finders[0].source if finders else None, names)
    return Job(workspace, ontology, policy, spec, asked, names, fusion)
