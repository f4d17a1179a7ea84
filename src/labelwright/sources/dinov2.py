"""DINOv2 embeddings of crops, for telling apart classes that a prompt confuses."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.loading import Lazy
from labelwright.sources.protocol import Runtime

_SIDE = 112
_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class CropEmbedder:
    """A DINOv2 model that embeds the crops of boxes."""

    family = "dinov2"
    trained_on = "web images without labels (see its model card)"

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        if checkpoint.model_type != "dinov2":
            raise LabelwrightError(
                f"{checkpoint.name} is not a DINOv2 model. Set `policy.namer` to one, such as "
                "facebook/dinov2-small, or to none."
            )
        self.settings = {"side": _SIDE}
        self._network = Lazy(checkpoint, lambda: _load(checkpoint, runtime))

    def embed(self, image: Image.Image, boxes: Floats) -> Floats:
        """A unit vector for each box's crop. (N, 4) -> (N, D)."""
        vectors = []
        for x1, y1, x2, y2 in np.rint(boxes).astype(int).tolist():
            crop = image.crop((x1, y1, max(x2, x1 + 1), max(y2, y1 + 1))).resize((_SIDE, _SIDE))
            vectors.append(self._network()((np.asarray(crop, np.float32) / 255 - _MEAN) / _SPREAD))
        return np.stack(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)


def _load(checkpoint: Checkpoint, runtime: Runtime) -> Callable[[Floats], Floats]:
    import torch
    from safetensors.torch import load_file

    from labelwright.training.dinov2 import Dinov2

    torch.set_num_threads(runtime.threads)
    model = Dinov2.from_published(load_file(checkpoint.folder / "model.safetensors"))
    model = model.to(runtime.device).eval().requires_grad_(False)

    def run(pixels: Floats) -> Floats:
        tokens = model(torch.from_numpy(pixels).permute(2, 0, 1)[None].to(runtime.device))
        # The last block knows most of what a thing is.
        return tokens.mean(dim=(0, 1, 2))[-model.patches.out_channels :].cpu().numpy()

    return run
