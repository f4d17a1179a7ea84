"""SAM 2 as a run's refiner: one mask for each box, which checks and tightens it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core.arrays import Bools, Floats
from labelwright.core.boxes import clip
from labelwright.core.errors import LabelwrightError
from labelwright.sources.batching import Batcher, turn_on
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.loading import Lazy, library_versions, load_pretrained
from labelwright.sources.protocol import Runtime
from labelwright.sources.sam2.graph import MEAN, STD

# The decoder copies the image's features for each box, so this bounds its memory.
_BOXES_A_PASS = 8
# A mask may reach this far past its box, as a share of the box. Specks further off are noise.
_REACH = 0.2


@dataclass(frozen=True)
class SegmentMask:
    """A mask, as a tightly cropped `patch` at (`left`, `top`). An empty mask has no pixels."""

    patch: Bools
    left: int
    top: int
    quality: float
    """SAM's own estimate of the mask's IoU with the object."""


class Sam2Refiner:
    """A SAM 2 model that segments boxes."""

    family = "sam"
    trained_on = "SA-1B and SA-V masks, which have no class names"

    def __init__(self, checkpoint: Checkpoint, side: int, runtime: Runtime) -> None:
        require_sam2(checkpoint)
        self.settings = {"side": side, "reach": _REACH, **library_versions("transformers")}
        self._side, self._runtime = side, runtime
        self._embedder = Batcher(self._embed_all, runtime)
        self._model = Lazy(checkpoint, lambda: load_sam2(checkpoint, side, runtime))

    def embed(self, view: Image.Image) -> Any:
        """The features of an image or tile. This is the slow part, which serves every prompt."""
        square = np.asarray(view.resize((self._side,) * 2, Image.Resampling.BILINEAR), np.float32)
        return self._embedder((square / 255 - MEAN) / STD)

    def segment(self, view: Image.Image, boxes: Floats) -> list[SegmentMask]:
        """A mask for each of the (N, 4) pixel `xyxy` boxes on an image or tile."""
        model, features = self._model(), self.embed(view)
        import torch

        from labelwright.training.precision import fast_autocast

        prompts = torch.tensor(boxes * self._side / np.tile(view.size, 2), dtype=torch.float32)
        masks = []
        for start in range(0, len(boxes), _BOXES_A_PASS):
            batch = slice(start, start + _BOXES_A_PASS)
            with turn_on(self._runtime), fast_autocast(model.device):
                answer = model(
                    image_embeddings=features,
                    input_boxes=prompts[None, batch].to(model.device),
                    multimask_output=False,
                )
            logits = answer.pred_masks[0, :, 0].float().cpu().numpy()
            qualities = answer.iou_scores[0, :, 0].tolist()
            masks += [
                _near_box(mask, box, view.size, quality)
                for mask, box, quality in zip(logits, boxes[batch], qualities, strict=True)
            ]
        return masks

    def _embed_all(self, squares: Sequence[Floats]) -> list[list[Any]]:
        model = self._model()
        import torch

        from labelwright.training.precision import fast_autocast

        pixels = torch.from_numpy(np.stack(squares)).permute(0, 3, 1, 2)
        with fast_autocast(model.device):
            levels = model.get_image_embeddings(pixels.to(model.device))
        return [[level[at : at + 1] for level in levels] for at in range(len(squares))]


def require_sam2(checkpoint: Checkpoint) -> None:
    """Refuse a checkpoint of another model."""
    if checkpoint.model_type not in ("sam2", "sam2_video"):
        raise LabelwrightError(
            f"The refiner {checkpoint.name} is a {checkpoint.model_type!r} model. Choose a "
            "SAM 2 checkpoint such as facebook/sam2.1-hiera-tiny, or `none`."
        )


def load_sam2(checkpoint: Checkpoint, side: int, runtime: Runtime) -> Any:
    """The transformers model, for images of this side."""
    from transformers import Sam2Config, Sam2Model
    from transformers.utils import logging

    logging.set_verbosity_error()
    config = Sam2Config.from_pretrained(checkpoint.folder)
    config.prompt_encoder_config.image_size = side
    config.vision_config.backbone_config.image_size = [side, side]
    config.vision_config.backbone_feature_sizes = [[side // step] * 2 for step in (4, 8, 16)]
    return load_pretrained(Sam2Model, checkpoint, runtime, config=config)


def _near_box(logits: Floats, box: Floats, size: tuple[int, int], quality: float) -> SegmentMask:
    """Enlarge only the part of the coarse mask around its box, which is all that is kept."""
    reach = np.tile(_REACH * (box[2:] - box[:2]) + 2, 2) * np.array([-1, -1, 1, 1])
    window = np.rint(clip(box + reach, *size)).astype(int)
    left, top, right, bottom = window.tolist()
    coarse_window = tuple(window * len(logits) / np.tile(size, 2))
    enlarged = Image.fromarray(logits).resize(
        (right - left, bottom - top), Image.Resampling.BILINEAR, box=coarse_window
    )
    mask = np.asarray(enlarged) > 0
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not len(rows):
        return SegmentMask(mask[:0, :0], left, top, quality)
    patch = mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return SegmentMask(patch, left + int(columns[0]), top + int(rows[0]), quality)
