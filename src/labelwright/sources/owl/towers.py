"""Run an OWL model's image tower: on ONNX Runtime for a CPU, on torch for a GPU.

Both give, for each of the P patches, a box (P, 4) as centre and size, a class embedding (P, D),
and the shift (P, 1) and scale (P, 1) of its logits. OWLv2 adds its objectness (P, 1).
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from labelwright.core.arrays import Floats
from labelwright.sources.batching import Batcher
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.conversion import as_patches
from labelwright.sources.loading import infer, load_pretrained
from labelwright.sources.owl.converted import Converted
from labelwright.sources.owl.layout import Layout
from labelwright.sources.protocol import Runtime

ImageTower = Callable[[NDArray[np.uint8]], list[Floats]]


def onnx_tower(converted: Converted, layout: Layout, runtime: Runtime) -> ImageTower:
    """The image encoder on ONNX Runtime, for a CPU."""
    session = converted.image_tower(runtime)

    def run(pixels: NDArray[np.uint8]) -> list[Floats]:
        patches = as_patches(pixels[None], layout.patch)
        return [output[0] for output in session.run(None, {"patches": patches})]

    return run


def torch_tower(checkpoint: Checkpoint, layout: Layout, runtime: Runtime) -> ImageTower:
    """The image encoder on PyTorch, with batching, for a GPU."""
    import torch
    from transformers import AutoModelForZeroShotObjectDetection

    model = load_pretrained(AutoModelForZeroShotObjectDetection, checkpoint, runtime)
    mean, std = (torch.tensor(v, device=runtime.device) for v in (layout.mean, layout.std))

    def run(squares: Sequence[NDArray[np.uint8]]) -> list[list[Floats]]:
        values = (torch.from_numpy(np.stack(squares)).to(runtime.device) / 255 - mean) / std
        (grid,) = infer(runtime, lambda: model.image_embedder(values.permute(0, 3, 1, 2))[:1])
        # The heads are cheap, and place the boxes, so they stay in float32.
        features, head = grid.flatten(1, 2), model.class_head
        outputs = (
            model.box_predictor(features, grid),
            head.dense0(features),
            head.logit_shift(features),
            head.elu(head.logit_scale(features)) + 1,
            *([model.objectness_head(features)] if layout.has_objectness else []),
        )
        return list(map(list, zip(*(output.cpu().numpy() for output in outputs), strict=True)))

    return Batcher(run, runtime)
