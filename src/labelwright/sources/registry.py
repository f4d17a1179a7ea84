"""Choose the detector for a checkpoint, through the `labelwright.detectors` entry points."""

from collections.abc import Sequence
from importlib.metadata import entry_points

from labelwright.core.ontology import ObjectClass
from labelwright.core.plugins import load_plugin
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.protocol import Detector, DetectorFactory, Runtime

_ANY_OTHER_TYPE = "closed-set"


def open_detector(
    checkpoint: Checkpoint, classes: Sequence[ObjectClass], runtime: Runtime
) -> Detector:
    """The detector for a checkpoint.

    Entry points are named after the `model_type` in a checkpoint's config.json.
    """
    plugins = entry_points(group="labelwright.detectors")
    name = checkpoint.model_type if checkpoint.model_type in plugins.names else _ANY_OTHER_TYPE
    factory: DetectorFactory = load_plugin(plugins[name])
    return factory(checkpoint, classes, runtime)
