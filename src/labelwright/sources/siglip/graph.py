"""SigLIP's two towers as ONNX graphs."""

from typing import TYPE_CHECKING

import numpy as np

from labelwright.sources.siglip.layout import Layout
from labelwright.sources.tower import Tower

if TYPE_CHECKING:
    import onnx

    from labelwright.sources.onnx_graph import Graph, Input


def image_tower(graph: "Graph", layout: Layout, *, int8: bool) -> "onnx.ModelProto":
    """The image encoder's graph, for any number of patches.

    uint8 `patches` (N, P, patch * patch * 3) and `positions` (P, D) -> `embeddings` (N, D).
    """
    kernel, bias = graph.pair("vision_model.embeddings.patch_embedding")
    if layout.naflex:
        kernel = kernel.reshape(-1, layout.patch, layout.patch, 3)
    else:
        kernel = kernel.transpose(0, 2, 3, 1)
    x = graph.patch_embedding("patches", kernel, bias, layout.mean, layout.std)
    x = graph.encoder(graph.op("Add", x, "positions"), "vision_model", layout.vision, int8=int8)
    x = graph.norm(x, "vision_model.post_layernorm", layout.vision.epsilon)
    inputs: dict[str, Input] = {
        "patches": (np.uint8, ["N", "P", kernel[0].size]),
        "positions": (np.float32, ["P", len(kernel)]),
    }
    return graph.finish(inputs, {"embeddings": _pool(graph, x, "vision_model.head", layout.vision)})


def text_tower(graph: "Graph", layout: Layout) -> "onnx.ModelProto":
    """The text encoder's graph, without its table of tokens, which is most of its size.

    The table's rows `tokens` (N, max tokens, D) -> `embeddings` (N, D), in float32.
    """
    positions = graph.weights("text_model.embeddings.position_embedding.weight")
    x = graph.encoder(graph.op("Add", "tokens", positions), "text_model", layout.text)
    last = graph.op("Gather", x, np.array(-1), axis=1)
    x = graph.norm(last, "text_model.final_layer_norm", layout.text.epsilon)
    outputs = {"embeddings": graph.linear(x, "text_model.head")}
    return graph.finish({"tokens": (np.float32, ["N", *positions.shape])}, outputs)


def _pool(graph: "Graph", x: str, head: str, tower: Tower) -> str:
    """Attention pooling. (N, P, D) -> (N, D).

    Its one query is a constant, so tokens are pooled first and only the sums are projected.
    """
    to_query, to_key, to_value = np.split(graph.weights(f"{head}.attention.in_proj_weight"), 3)
    query_bias, _, value_bias = np.split(graph.weights(f"{head}.attention.in_proj_bias"), 3)
    by_head = (tower.heads, -1, len(to_query))
    query = (to_query @ graph.weights(f"{head}.probe").ravel() + query_bias).reshape(by_head[:2])
    to_scores = np.einsum("hc,hcd->dh", query * query.shape[1] ** -0.5, to_key.reshape(by_head))
    scores = graph.op("Transpose", graph.op("MatMul", x, to_scores), perm=[0, 2, 1])
    sums = graph.op("MatMul", graph.op("Softmax", scores), x)
    sums = graph.op("Transpose", sums, perm=[1, 0, 2])
    values = graph.op("MatMul", sums, to_value.reshape(by_head).transpose(0, 2, 1))
    values = graph.op("Flatten", graph.op("Transpose", values, perm=[1, 0, 2]))
    x = graph.linear(graph.op("Add", values, value_bias), f"{head}.attention.out_proj")
    return graph.feed_forward(x, f"{head}.layernorm", f"{head}.mlp", tower)
