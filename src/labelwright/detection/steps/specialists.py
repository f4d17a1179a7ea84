"""The specialists that join a run by themselves: closed-set detectors that know its classes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from labelwright.core.errors import LabelwrightError
from labelwright.core.policy import Policy
from labelwright.detection.steps.detect import Detect
from labelwright.detection.steps.presets import ModelConfig
from labelwright.sources.checkpoint import locate, read_config
from labelwright.sources.closed_set import known_classes
from labelwright.store.workspace import Workspace


def specialists(
    workspace: Workspace, step: Detect, models: ModelConfig, policy: Policy
) -> list[Detect]:
    """`step` again, with each specialist that knows one of its classes. No other is fetched."""
    found: list[Detect] = []
    if models.specialist and models.specialist not in (models.detector, models.verifier):
        config = read_config(models.specialist, workspace.root)
        # A plug-in's model has no list of labels in its config, and says for itself what it knows.
        if "id2label" not in config or known_classes(config, step.classes):
            checkpoint = locate(models.specialist, workspace.root)
            own = replace(step, role="specialist", checkpoint=checkpoint)
            found += [own] * bool(own.looks_for)
    if models.pools:
        taken = {step.checkpoint.revision, *(one.checkpoint.revision for one in found)}
        for labeller in _labellers(workspace, step):
            # A student may have trained on the images that a certificate is tested on.
            is_unfair = labeller.is_student and policy.precision is not None
            found += [labeller] * (labeller.checkpoint.revision not in taken and not is_unfair)
    return found


def _labellers(workspace: Workspace, step: Detect) -> Iterator[Detect]:
    """The newest registered labeller of each class. Gold scores play no part in choosing it."""
    ontology, left = workspace.ontology(), {entry.name: entry for entry in step.classes}
    for labeller in workspace.labellers.all():
        names = [entry.name for entry in map(ontology.find, labeller.classes) if entry]
        if classes := tuple(left.pop(name) for name in dict.fromkeys(names) if name in left):
            # One that has gone or changed is refused where it is asked for, and not here.
            with suppress(LabelwrightError):
                checkpoint, name = (
                    locate(labeller.model, workspace.root),
                    f"labeller {labeller.name}",
                )
                own = replace(
                    step, role="specialist", name=name, checkpoint=checkpoint, classes=classes
                )
                if checkpoint.revision == labeller.revision and own.looks_for:
                    yield own
