"""The item steps for photos: detect, then segment and verify if the models name those."""

from collections.abc import Sequence
from dataclasses import replace

from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.core.policy import Policy
from labelwright.detection.steps.detect import Detect
from labelwright.detection.steps.inference import Job
from labelwright.detection.steps.presets import ModelConfig
from labelwright.detection.steps.segment import Segment
from labelwright.pipeline.item_steps import ItemStep
from labelwright.pipeline.placement import Placement
from labelwright.pipeline.worker import WorkerSpec
from labelwright.sources.checkpoint import locate
from labelwright.store.workspace import Workspace


def photo_job(
    workspace: Workspace,
    models: ModelConfig,
    placement: Placement,
    ontology: Ontology,
    classes: Sequence[ObjectClass],
    policy: Policy,
    more_steps: Sequence[ItemStep] = (),
) -> Job:
    """Fetch the models and check the prompts. No model loads until an image needs it."""
    root, runtime = workspace.root, placement.runtime
    detect = Detect(
        checkpoint=(first := locate(models.detector, root)),
        runtime=runtime,
        classes=tuple(classes),
        tiling=workspace.file.settings.tiling,
        with_zero_shot=bool(models.refiner) and not policy.outline_learned,
    )
    card = detect.source.detector.card
    steps: list[ItemStep] = [detect]
    if models.refiner:
        segmenter, size = locate(models.refiner, root), models.refiner_size
        steps.append(Segment(checkpoint=segmenter, runtime=runtime, size=size, pivot=card.pivot))
    if models.verifier:
        if (second := locate(models.verifier, root)).revision == first.revision:
            raise LabelwrightError(
                f"{models.verifier} cannot verify its own boxes. Choose another verifier."
            )
        shared = tuple(entry for entry in classes if entry.name in card.classes)
        steps.append(
            replace(detect, role="verifier", needs="detector", checkpoint=second, classes=shared)
        )
    steps += (replace(step, runtime=runtime) for step in more_steps)
    if card.calibrated:
        policy = policy.model_copy(update={"box_features": False})
    spec, asked = WorkerSpec(tuple(steps), placement), [entry.name for entry in classes]
    return Job(workspace, ontology, policy, spec, asked, list(card.classes), namer=models.namer)
