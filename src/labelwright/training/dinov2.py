"""DINOv2's forward pass over its published weights.

transformers renames these weights between versions, which would strand saved students, and its
attention takes twice as long in bfloat16 on a CPU. A test holds this equal to its model.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PATCH = 14
_HEAD_WIDTH = 64  # In every size of DINOv2.
_PUBLISHED_NAMES = {
    "class_token": "embeddings.cls_token",
    "positions": "embeddings.position_embeddings",
    "patches.weight": "embeddings.patch_embeddings.projection.weight",
    "patches.bias": "embeddings.patch_embeddings.projection.bias",
}
_PUBLISHED_LAYERS = {
    "norm1": "norm1",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "mix": "attention.output.dense",
    "norm2": "norm2",
    "expand": "mlp.fc1",
    "reduce": "mlp.fc2",
}


class Dinov2(nn.Module):
    """A DINOv2 vision transformer that gives the features of three of its blocks."""

    def __init__(self, width: int, depth: int, positions: int) -> None:
        super().__init__()
        self.class_token = nn.Parameter(torch.empty(1, 1, width))
        self.positions = nn.Parameter(torch.empty(1, positions, width))
        self.side = math.isqrt(positions - 1)
        self.patches = nn.Conv2d(3, width, PATCH, PATCH)
        self.blocks = nn.ModuleList(_Block(width) for _ in range(depth))
        # Middle blocks know more of edges and parts, and the last more of what a thing is.
        self.taps = (depth // 2, depth * 3 // 4, depth)

    @classmethod
    def from_published(cls, weights: Mapping[str, Tensor]) -> "Dinov2":
        """The model that a published safetensors file's weights make."""
        _, positions, width = weights[_PUBLISHED_NAMES["positions"]].shape
        depth = sum(name.endswith("norm1.weight") for name in weights)
        names = dict(_PUBLISHED_NAMES)
        for block in range(depth):
            ours, theirs = f"blocks.{block}", f"encoder.layer.{block}"
            for layer, published in _PUBLISHED_LAYERS.items():
                for part in ("weight", "bias"):
                    names[f"{ours}.{layer}.{part}"] = f"{theirs}.{published}.{part}"
            for scale in ("scale1", "scale2"):
                names[f"{ours}.{scale}"] = f"{theirs}.layer_{scale}.lambda1"
        with torch.device("meta"):
            model = cls(width, depth, positions)
        model.load_state_dict({ours: weights[name] for ours, name in names.items()}, assign=True)
        return model

    def forward(self, pixels: Tensor) -> Tensor:
        """The tapped blocks, each normalised. (1, 3, 14 h, 14 w) -> (1, h, w, taps x width)."""
        patches = self.patches(pixels)
        rows, columns = patches.shape[2:]
        square = self.positions[:, 1:].reshape(1, self.side, self.side, -1).permute(0, 3, 1, 2)
        positions = F.interpolate(square.float(), size=(rows, columns), mode="bicubic")
        tokens = (patches + positions).flatten(2).transpose(1, 2)
        tokens = torch.cat([(self.class_token + self.positions[:, :1]).float(), tokens], dim=1)
        tapped = []
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if number in self.taps:
                tapped.append(F.layer_norm(tokens[:, 1:], (self.patches.out_channels,), eps=1e-6))
        return torch.cat(tapped, dim=2).reshape(1, rows, columns, -1)


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(width, eps=1e-6) for _ in range(2))
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.expand, self.reduce = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.scale1, self.scale2 = (nn.Parameter(torch.empty(width)) for _ in range(2))

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        query, key, value = (
            layer(normed)
            .view(1, -1, layer.out_features // _HEAD_WIDTH, _HEAD_WIDTH)
            .transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        attended = _attend(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.scale1 * self.mix(attended)
        return tokens + self.scale2 * self.reduce(F.gelu(self.expand(self.norm2(tokens))))


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each is (1, heads, tokens, 64), as is the result."""
    if query.device.type != "cpu" or query.dtype != torch.bfloat16:
        return F.scaled_dot_product_attention(query, key, value)
    # The fused CPU kernel gains nothing from bfloat16. Plain products do, and one head at a time
    # stays in the processor's cache.
    heads = zip(query[0] * _HEAD_WIDTH**-0.5, key[0], value[0], strict=True)
    return torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in heads])[None]
