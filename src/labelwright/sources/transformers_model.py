"""A transformers detection model with the image processor that was saved beside it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.errors import LabelwrightError
from labelwright.sources.batching import Batcher
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.loading import library_versions, load_pretrained, precision_of
from labelwright.sources.protocol import Runtime


def engine_settings(runtime: Runtime) -> dict[str, str]:
    """What, besides weights and prompts, changes such a model's answers."""
    return {"precision": precision_of(runtime), **library_versions("transformers")}


@dataclass(frozen=True)
class TransformersModel:
    """A detection network with its image processor.

    Neither part keeps state between calls, so threads can share one.
    """

    network: Any
    processor: Any

    @classmethod
    def load(
        cls, model_class: Any, checkpoint: Checkpoint, runtime: Runtime
    ) -> "TransformersModel":
        """Load a checkpoint as `model_class`."""
        from transformers import AutoImageProcessor

        config = _config(checkpoint)
        return cls(
            load_pretrained(model_class, checkpoint, runtime, config=config),
            AutoImageProcessor.from_pretrained(checkpoint.folder, config=config),
        )

    def prepare(self, view: Image.Image) -> tuple[Any, Floats]:
        """The network's image inputs, and what scales its `xyxy` to fractions of the view.

        A processor that pads to a fixed size also trains on fractions of the padded image.
        """
        inputs = self.processor(view, return_tensors="pt")
        padded = unpadded = inputs["pixel_values"].shape
        if self.processor.do_pad and self.processor.pad_size:
            unpadded = self.processor(view, do_pad=False, return_tensors="pt")["pixel_values"].shape
        return inputs, np.array([padded[axis] / unpadded[axis] for axis in (3, 2, 3, 2)], "f4")

    def on_device(self, prepared: Sequence[Any]) -> dict[str, Any]:
        """The inputs of several images of one shape, as one batch."""
        import torch

        return {
            name: torch.cat([one[name] for one in prepared]).to(self.network.device)
            for name in prepared[0]
        }

    def tokens(self, ids: list[int]) -> Any:
        """Token ids as a batch of one, on the network's device."""
        import torch

        return torch.tensor([ids], device=self.network.device)


def boxes_and_logits(output: Any) -> tuple[Any, Any]:
    """The two tensors of a detection model's output that are kept."""
    return output.pred_boxes, output.logits


def batched_observer(
    model: TransformersModel, runtime: Runtime, run: Callable[[dict[str, Any]], Arrays]
) -> Callable[[Image.Image], Arrays]:
    """A detector's `observe`, which batches the calls of many threads.

    `run` gives arrays with a row for each image of a batch, `boxes` as `xyxy` among them.
    """

    def run_batch(prepared: Sequence[Any]) -> list[Arrays]:
        arrays = run(model.on_device(prepared))
        return [{name: rows[at] for name, rows in arrays.items()} for at in range(len(prepared))]

    batcher = Batcher(run_batch, runtime, lambda inputs: inputs["pixel_values"].shape)

    def observe(view: Image.Image) -> Arrays:
        inputs, to_view = model.prepare(view)
        arrays = batcher(inputs)
        return arrays | {"boxes": arrays["boxes"] * to_view}

    return observe


def _config(checkpoint: Checkpoint) -> Any:
    from transformers import CONFIG_MAPPING, AutoConfig

    saved = checkpoint.config
    # Given only a backbone's name and options, transformers would ask the hub what it is.
    if saved.get("backbone") and not saved.get("backbone_config"):
        if not saved.get("use_timm_backbone", True):
            raise LabelwrightError(
                f"Model {checkpoint.name} only names its backbone, {saved['backbone']}. Load it "
                "with transformers and call `save_pretrained`, which writes the backbone's config."
            )
        if options := saved.get("backbone_kwargs"):
            backbone = {"model_type": "timm_backbone", "backbone": saved["backbone"], **options}
            config_class = CONFIG_MAPPING[checkpoint.model_type]
            return config_class.from_dict(saved | {"backbone_config": backbone})
    config = AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
    return getattr(config, "detector_config", config)  # A video model holds a detector.
