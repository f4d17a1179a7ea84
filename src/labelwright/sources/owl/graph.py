"""OWL-ViT's and OWLv2's two towers as ONNX graphs."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from labelwright.sources.owl.layout import Layout

if TYPE_CHECKING:
    import onnx

    from labelwright.sources.onnx_graph import Graph


def image_tower(graph: "Graph", layout: Layout, *, int8: bool) -> "onnx.ModelProto":
    """The image encoder's graph.

    uint8 `patches` (1, P, patch * patch * 3) -> the outputs that `towers` lists.
    """
    weights, epsilon = graph.weights, layout.vision.epsilon
    prefix = f"{layout.model_type}.vision_model"
    kernel = weights(f"{prefix}.embeddings.patch_embedding.weight").transpose(0, 2, 3, 1)
    x = graph.patch_embedding("patches", kernel, 0.0, layout.mean, layout.std)
    class_token = weights(f"{prefix}.embeddings.class_embedding")[None, None]
    x = graph.op("Concat", class_token, x, axis=1)
    x = graph.op("Add", x, weights(f"{prefix}.embeddings.position_embedding.weight"))
    x = graph.norm(x, f"{prefix}.pre_layernorm", epsilon)
    x = graph.encoder(x, prefix, layout.vision, int8=int8)
    x = graph.norm(x, f"{prefix}.post_layernorm", epsilon)
    places = graph.op("Gather", x, np.arange(1, layout.grid**2 + 1), axis=1)
    x = graph.op("Mul", places, graph.op("Gather", x, np.array([0]), axis=1))
    x = graph.norm(x, "layer_norm", epsilon)

    box = graph.op("Add", _head(graph, x, "box_head"), _box_prior(layout.grid))
    scale = graph.op("Elu", graph.linear(x, "class_head.logit_scale"))
    outputs = {
        "boxes": graph.op("Sigmoid", box),
        "embeddings": graph.linear(x, "class_head.dense0"),
        "shift": graph.linear(x, "class_head.logit_shift"),
        "scale": graph.op("Add", scale, np.array(1, np.float32)),
    }
    if layout.has_objectness:
        outputs["objectness"] = _head(graph, x, "objectness_head")
    return graph.finish({"patches": (np.uint8, [1, layout.grid**2, kernel[0].size])}, outputs)


def text_tower(graph: "Graph", layout: Layout) -> "onnx.ModelProto":
    """The text encoder's graph.

    `tokens` (N, max tokens) -> `embeddings` (N, max tokens, D), in float32.
    """
    weights, prefix = graph.weights, f"{layout.model_type}.text_model"
    x = graph.op("Gather", weights(f"{prefix}.embeddings.token_embedding.weight"), "tokens")
    x = graph.op("Add", x, weights(f"{prefix}.embeddings.position_embedding.weight"))
    x = graph.encoder(x, prefix, layout.text, causal=True)
    x = graph.norm(x, f"{prefix}.final_layer_norm", layout.text.epsilon)
    x = graph.op("MatMul", x, weights(f"{layout.model_type}.text_projection.weight").T)
    return graph.finish({"tokens": (np.int64, ["N", layout.max_tokens])}, {"embeddings": x})


def _head(graph: "Graph", x: str, name: str) -> str:
    """Three linear layers with GELU between them."""
    for layer in ("dense0", "dense1"):
        x = graph.op("Gelu", graph.linear(x, f"{name}.{layer}"))
    return graph.linear(x, f"{name}.dense2")


def _box_prior(grid: int) -> NDArray[np.float32]:
    """Logits of a box one cell wide, centred on each cell's lower right corner. -> (P, 4)."""
    x, y = np.meshgrid(np.arange(1, grid + 1), np.arange(1, grid + 1))
    prior = np.stack([x, y, np.ones_like(x), np.ones_like(x)], axis=-1).reshape(-1, 4) / grid
    return (np.log(prior + 1e-4) - np.log(1 - prior + 1e-4)).astype(np.float32)
