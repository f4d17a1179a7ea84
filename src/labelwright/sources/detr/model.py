"""Run a DETR checkpoint on ONNX Runtime, with its image processor's steps done in NumPy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.boxes import from_centres
from labelwright.sources.calibration import calibration_images
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.conversion import Conversion
from labelwright.sources.detr import graph
from labelwright.sources.label_names import has_coco_labels
from labelwright.sources.loading import library_versions
from labelwright.sources.protocol import Runtime
from labelwright.sources.weights import Weights

_GRAPH_VERSION = 1
"""Raise it when a change to `graph` changes any output."""
_STRIDE = 32
# COCO's DETRs trained on shorter sides from 480 px up, so this longer side suits them, at about
# half the cost of their own 1,333 px. Other checkpoints may have seen only one size.
_FAST_SIDE = 800
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The graph is written for these values, which are also transformers' defaults.
_CONFIG = {"activation_function": "relu", "position_embedding_type": "sine", "dilation": False}
_PROCESSOR = {"do_resize": True, "do_rescale": True, "do_normalize": True, "pad_size": None}


@dataclass(frozen=True)
class OnnxDetr:
    """A DETR with a ResNet-50 or ResNet-101 backbone, for a CPU."""

    checkpoint: Checkpoint
    runtime: Runtime
    shortest: int
    longest: int
    """An image is resized until one of its sides reaches its limit."""

    @classmethod
    def of(cls, checkpoint: Checkpoint, runtime: Runtime) -> "OnnxDetr | None":
        """The model, or None if the checkpoint is of a variant that the graph doesn't cover."""
        config = checkpoint.config
        if checkpoint.model_type != "detr" or runtime.device != "cpu":
            return None
        backbone = config.get("backbone_config") or config
        if backbone.get("backbone") not in ("resnet50", "resnet101"):
            return None
        pixels = checkpoint.image_settings()
        size = pixels.get("size", {})
        usual = (
            all(config.get(key, value) == value for key, value in _CONFIG.items())
            and all(pixels.get(key, value) == value for key, value in _PROCESSOR.items())
            and backbone.get("output_stride") in (None, _STRIDE)
            and isinstance(size, dict)
            and all(size.get(key) for key in ("shortest_edge", "longest_edge"))
            and f"{graph.BACKBONE}.conv1.weight" in Weights(checkpoint)
        )
        if not usual:
            return None
        longest = size["longest_edge"]
        if runtime.int8 and has_coco_labels(config):
            longest = min(longest, _FAST_SIDE)
        return cls(checkpoint, runtime, size["shortest_edge"], longest)

    @property
    def settings(self) -> dict[str, Any]:
        """What, besides the weights, changes its answers."""
        return {
            "precision": "int8" if self.runtime.int8 else "float32",
            "size": [self.shortest, self.longest],
            "graph": _GRAPH_VERSION,
            **library_versions("onnxruntime"),
        }

    def load(self) -> Callable[[Image.Image], Arrays]:
        """A detector's `observe`. The first load converts the checkpoint."""
        config, pixels = self.checkpoint.config, self.checkpoint.image_settings()
        mean = np.array(pixels.get("image_mean", _MEAN), np.float32)[:, None, None]
        std = np.array(pixels.get("image_std", _STD), np.float32)[:, None, None]
        int8 = self.runtime.int8

        def inputs(image: Image.Image) -> Arrays:
            planes = np.stack([np.asarray(band) for band in image.split()])
            rows, columns = (-(-side // _STRIDE) for side in planes.shape[1:])
            return {
                "pixels": (planes * (1 / (255 * std)) - mean / std)[None],
                "positions": _positions(rows, columns, config["d_model"]),
            }

        def samples() -> Iterator[Arrays]:
            return (inputs(Image.fromarray(one)) for one in calibration_images(6, 320))

        session = Conversion(self.checkpoint, _GRAPH_VERSION).session(
            "model-int8.onnx" if int8 else "model.onnx",
            lambda new: graph.network(new, config),
            self.runtime,
            samples if int8 else None,
        )

        def observe(view: Image.Image) -> Arrays:
            scale = min(self.shortest / min(view.size), self.longest / max(view.size))
            width, height = (max(1, int(side * scale + 1e-6)) for side in view.size)
            resized = view.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
            boxes, logits = session.run(None, inputs(resized))
            return {"boxes": from_centres(boxes[0]), "logits": logits[0].astype(np.float16)}

        return observe


def _positions(rows: int, columns: int, width: int) -> Floats:
    """The sine embedding of each cell's row and then its column. -> (rows * columns, width)."""
    frequencies = 10000.0 ** -(np.arange(width // 4) / (width // 4))
    places = (np.indices((rows, columns)).reshape(2, -1).T + 1) / np.array([rows, columns])
    angles = 2 * np.pi * places[..., None] * frequencies
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    return waves.reshape(rows * columns, width).astype(np.float32)
