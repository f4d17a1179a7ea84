"""Choose the detector for a checkpoint, through the `labelwright.detectors` entry points."""

from collections.abc import Sequence
from importlib.metadata import entry_points

from labelwright.core.ontology import ObjectClass, class_names
from labelwright.core.plugins import load_plugin
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.label_names import trained_labels
from labelwright.sources.protocol import Detector, DetectorFactory, Runtime
from labelwright.store.student_classes import LearnedNames
from labelwright.training.settings import STUDENT_FAMILY, StudentConfig

_ANY_OTHER_TYPE = "closed-set"


def open_detector(
    checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
) -> Detector:
    """The detector for a checkpoint.

    Entry points are named after the `model_type` in a checkpoint's config.json.
    """
    if checkpoint.is_own:
        from labelwright.sources.own.detector import OwnDetector

        return OwnDetector(checkpoint, classes, runtime)
    plugins = entry_points(group="labelwright.detectors")
    name = checkpoint.model_type if checkpoint.model_type in plugins.names else _ANY_OTHER_TYPE
    factory: DetectorFactory = load_plugin(plugins[name])
    return factory(checkpoint, classes, runtime)


def classes_of(checkpoint: Checkpoint) -> list[str]:
    """The classes that a model was trained on, in its order. Empty if it names none."""
    names: Sequence[str] = ()
    if checkpoint.is_own:
        from labelwright.sources.own.detector import open_model

        names = open_model(checkpoint, Runtime()).names
    elif checkpoint.model_type == STUDENT_FAMILY:
        changes = LearnedNames.read(checkpoint.folder).changes
        names = [changes.get(n, n) for n in StudentConfig.read(checkpoint.folder).classes]
    elif checkpoint.model_type not in entry_points(group="labelwright.detectors").names:
        names = list(trained_labels(checkpoint.config).values())
    return class_names(names) if any(names) else []
