"""DINOv2 embeddings of crops, for telling apart classes that a prompt confuses."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from labelwright.core.arrays import Floats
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
        self.side, self.dimensions = _SIDE, int(checkpoint.config.get("hidden_size", 768))
        self.settings = {"side": _SIDE}
        self.key = checkpoint.revision
        self._network = Lazy(checkpoint, lambda: _load(checkpoint, runtime))

    def embed(self, image: Image.Image, boxes: Floats) -> Floats:
        """A unit vector for each box's crop. (N, 4) -> (N, D)."""
        corners = np.rint(boxes).astype(int).tolist()
        crops = [image.crop((x, y, max(r, x + 1), max(b, y + 1))) for x, y, r, b in corners]
        return self.embed_images(crops)

    def embed_images(self, images: Sequence[Image.Image], side: int | None = None) -> Floats:
        """A unit vector for each RGB image, which is always seen at one `side`. -> (N, D)."""
        squares = (np.asarray(image.resize((_SIDE, _SIDE)), np.float32) / 255 for image in images)
        vectors = np.stack([self._network()((square - _MEAN) / _SPREAD) for square in squares])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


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
