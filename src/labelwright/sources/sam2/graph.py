"""SAM 2's image encoder and mask decoder as ONNX graphs.

Features are laid out by cell of 16 pixels, so that the decoder can be given any set of cells.
"""

from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from labelwright.core.arrays import Floats

if TYPE_CHECKING:
    import onnx

    from labelwright.sources.onnx_graph import Graph, Input

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
SIDE_STEP = 32
"""The encoder takes any width and height that are multiples of this."""
_TRUNK, _DECODER = "vision_encoder.backbone", "mask_decoder"
# In the first stages the layers are so narrow that quantising costs as much as it saves.
_LEAST_INT8_WIDTH = 256
_DECODER_EPSILON, _CONVOLUTION_EPSILON = 1e-5, 1e-6


def encoder(graph: "Graph", config: dict[str, Any], *, int8: bool) -> "onnx.ModelProto":
    """The image encoder's graph.

    uint8 `pixels` (1, H, W, 3) -> each stage's features (1, H / stride, W / stride, channels):
    `fine` at stride 4, `middle` at 8 and `coarse` at 16.
    """
    trunk = config["vision_config"]["backbone_config"]
    x, stages = _embedded(graph, trunk), []
    firsts = [0, *accumulate(trunk["blocks_per_stage"])]
    for stage, width in enumerate(trunk["embed_dim_per_stage"]):
        graph.int8 = int8 and width >= _LEAST_INT8_WIDTH
        for index in range(firsts[stage], firsts[stage + 1]):
            x = _block(graph, x, trunk, stage, index, pools=stage > 0 and index == firsts[stage])
        stages.append(x)
    graph.int8 = False

    outputs = {}
    necks = [_pointwise(graph, f"vision_encoder.neck.convs.{3 - stage}") for stage in range(4)]
    for stage, name in enumerate(("fine", "middle")):
        (inner, shift), (outer, bias) = necks[stage], _pointwise(graph, f"{_DECODER}.conv_s{stage}")
        outputs[name] = graph.affine(stages[stage], outer @ inner, outer @ shift + bias)
    top = graph.affine(stages[3], *necks[3])
    top = graph.op("Resize", top, "", np.array([1, 2, 2, 1], np.float32), mode="nearest")
    shift = necks[2][1] + graph.weights("no_memory_embedding").ravel()
    outputs["coarse"] = graph.op("Add", graph.affine(stages[2], necks[2][0], shift), top)
    return graph.finish({"pixels": (np.uint8, [1, "H", "W", 3])}, outputs)


def _embedded(graph: "Graph", trunk: dict[str, Any]) -> str:
    """The pixels' patch embeddings with their positions. -> (1, H / 4, W / 4, channels)."""
    x = graph.op("Cast", "pixels", to=1)
    x = graph.op("Transpose", x, perm=[0, 3, 1, 2])
    x = graph.op("Div", graph.op("Sub", x, 255 * MEAN[:, None, None]), 255 * STD[:, None, None])
    options = {"strides": trunk["patch_stride"], "pads": trunk["patch_padding"] * 2}
    x = graph.op("Conv", x, *graph.pair(f"{_TRUNK}.patch_embed.projection"), **options)
    x = graph.op("Transpose", x, perm=[0, 2, 3, 1])

    # Enlarging an identity matrix gives the interpolation's weights, at a fraction of the cost.
    table = graph.weights(f"{_TRUNK}.pos_embed")[0].transpose(1, 2, 0)
    height, width = _extent(graph, x)
    down, across = (
        graph.op("Resize", np.eye(n, dtype=np.float32), "", "", size, mode="cubic")
        for n, length in zip(table.shape, (height, width), strict=False)
        for size in [_joined(graph, length, n)]
    )
    rows = graph.op("MatMul", down, table.reshape(len(table), -1))
    x = graph.op("Add", x, graph.op("MatMul", across, _reshaped(graph, rows, -1, *table.shape[1:])))
    tile = graph.weights(f"{_TRUNK}.pos_embed_window").transpose(0, 2, 3, 1)
    repeats = graph.op("Div", graph.op("Shape", x), np.array(tile.shape))
    return graph.op("Add", x, graph.op("Tile", tile, repeats))


def _block(
    graph: "Graph", x: str, trunk: dict[str, Any], stage: int, index: int, *, pools: bool
) -> str:
    """One block of Hiera. The first of a stage halves the resolution."""
    name, epsilon = f"{_TRUNK}.blocks.{index}", trunk["layer_norm_eps"]
    width, heads = (
        trunk["embed_dim_per_stage"][stage],
        trunk["num_attention_heads_per_stage"][stage],
    )
    gain, shift = graph.pair(f"{name}.layer_norm1")
    unit = graph.op("LayerNormalization", x, np.ones_like(gain), epsilon=epsilon)
    matrix, bias = graph.pair(f"{name}.attn.qkv")
    # Without their biases, the keys and values of a window's padding are zeros. The keys' bias
    # changes no attention, and the values' is added afterwards.
    query_bias, _, value_bias = np.split(bias, 3)
    offsets = matrix @ shift + np.pad(query_bias, (0, 2 * width))
    joined = graph.affine(unit, matrix * gain, offsets)
    query, key, value = (
        graph.op("Slice", joined, *(np.array([n]) for n in (at * width, (at + 1) * width, 3)))
        for at in range(3)
    )
    if pools:
        matrix, bias = graph.pair(f"{name}.proj")
        x = _pooled(graph, graph.affine(unit, matrix * gain, bias + matrix @ shift))
        query = _pooled(graph, query)

    if index in trunk["global_attention_blocks"]:
        query, key, value = (_reshaped(graph, one, 1, -1, width) for one in (query, key, value))
        mixed = graph.attention(query, key, value, heads)
        mixed = graph.op("Reshape", mixed, graph.op("Shape", x))
    else:
        window = trunk["window_size_per_stage"][stage - pools]
        pads = bool((SIDE_STEP // 4 >> (stage - pools)) % window)
        key, value = (_windows(graph, one, window, width, pads) for one in (key, value))
        query = _windows(graph, query, window >> pools, width, pads)
        mixed = graph.attention(query, key, value, heads)
        mixed = _from_windows(graph, mixed, x, window >> pools, width, pads)
    matrix, bias = graph.pair(f"{name}.attn.proj")
    x = graph.op("Add", x, graph.affine(mixed, matrix, bias + matrix @ value_bias))
    (hidden,) = graph.normed_linears(x, f"{name}.layer_norm2", epsilon, f"{name}.mlp.proj_in")
    return graph.op("Add", x, graph.linear(graph.op("Gelu", hidden), f"{name}.mlp.proj_out"))


def _windows(graph: "Graph", x: str, side: int, channels: int, pads: bool) -> str:
    """(1, H, W, C) -> (windows, side * side, C)."""
    rows, columns = _window_counts(graph, x, side)
    if pads:
        padded = graph.op("Mul", _joined(graph, rows, columns), np.array(side))
        lacking = graph.op("Sub", padded, graph.op("Shape", x, start=1, end=3))
        x = graph.op("Pad", x, _joined(graph, 0, 0, 0, 0, 0, lacking, 0))
    x = _reshaped(graph, x, rows, side, columns, side * channels)
    return _reshaped(graph, graph.op("Transpose", x, perm=[0, 2, 1, 3]), -1, side**2, channels)


def _from_windows(graph: "Graph", x: str, like: str, side: int, channels: int, pads: bool) -> str:
    rows, columns = _window_counts(graph, like, side)
    x = _reshaped(graph, x, rows, columns, side, side * channels)
    x = graph.op("Transpose", x, perm=[0, 2, 1, 3])
    x = _reshaped(graph, x, 1, graph.op("Mul", rows, np.array(side)), -1, channels)
    return graph.op("Slice", x, np.zeros(4, np.int64), graph.op("Shape", like)) if pads else x


def _window_counts(graph: "Graph", x: str, side: int) -> list[str]:
    return [
        graph.op("Div", graph.op("Add", length, np.array(side - 1)), np.array(side))
        for length in _extent(graph, x)
    ]


def _pooled(graph: "Graph", x: str) -> str:
    """The largest of each two by two cells."""
    for axis in (1, 2):
        rest = [np.array([n]) for n in (2**31, axis, 2)]
        x = graph.op("Max", *(graph.op("Slice", x, np.array([first]), *rest) for first in (0, 1)))
    return x


def decoder(graph: "Graph", config: dict[str, Any]) -> "onnx.ModelProto":
    """The mask decoder's graph, for one object.

    It attends from the `prompt` (1, P, D) to the `cells` (1, T, D) at their `positions`. It draws
    only the first R cells, whose `middle` (R, 4, D / 4) and `fine` (R, 16, D / 8) features it is
    given. -> `logits` (R, 16, readings), and each reading's `qualities`.
    """
    shape = config["mask_decoder_config"]
    width, readings = shape["hidden_size"], shape["num_multimask_outputs"] + 1

    def attend(name: str, *inputs: str) -> str:
        parts = (graph.linear(x, f"{name}.{p}_proj") for x, p in zip(inputs, "qkv", strict=True))
        mixed = graph.attention(next(parts), next(parts), next(parts), shape["num_attention_heads"])
        return graph.linear(mixed, f"{name}.o_proj")

    def add_norm(x: str, change: str, name: str) -> str:
        return graph.norm(graph.op("Add", x, change), name, _DECODER_EPSILON)

    learned = [
        f"{_DECODER}.{name}.weight" for name in ("obj_score_token", "iou_token", "mask_tokens")
    ]
    start = graph.op("Concat", np.vstack([*map(graph.weights, learned)])[None], "prompt", axis=1)
    tokens, cells = start, "cells"
    for index in range(shape["num_hidden_layers"]):
        layer = f"{_DECODER}.transformer.layers.{index}"
        asking = graph.op("Add", tokens, start) if index else tokens
        mixed = attend(f"{layer}.self_attn", asking, asking, tokens)
        mixed = graph.op("Add", tokens, mixed) if index else mixed
        tokens = graph.norm(mixed, f"{layer}.layer_norm1", _DECODER_EPSILON)
        asking, placed = graph.op("Add", tokens, start), graph.op("Add", cells, "positions")
        seen = attend(f"{layer}.cross_attn_token_to_image", asking, placed, cells)
        tokens = add_norm(tokens, seen, f"{layer}.layer_norm2")
        tokens = add_norm(tokens, _mlp(graph, tokens, f"{layer}.mlp"), f"{layer}.layer_norm3")
        asking = graph.op("Add", tokens, start)
        told = attend(f"{layer}.cross_attn_image_to_token", placed, asking, tokens)
        cells = add_norm(cells, told, f"{layer}.layer_norm4")
    asking, placed = graph.op("Add", tokens, start), graph.op("Add", cells, "positions")
    seen = attend(f"{_DECODER}.transformer.final_attn_token_to_image", asking, placed, cells)
    tokens = add_norm(tokens, seen, f"{_DECODER}.transformer.layer_norm_final_attn")

    def head(at: int, name: str) -> str:
        return _mlp(graph, graph.op("Gather", tokens, np.array(at), axis=1), f"{_DECODER}.{name}")

    drawn = graph.op("Shape", "middle", end=1)
    x = graph.op("Slice", cells, np.array([0]), drawn, np.array([1]))
    x = graph.op("Add", _enlarged(graph, x, f"{_DECODER}.upscale_conv1", 4), "middle")
    x = graph.op("Gelu", graph.norm(x, f"{_DECODER}.upscale_layer_norm", _CONVOLUTION_EPSILON))
    x = graph.op("Add", _enlarged(graph, x, f"{_DECODER}.upscale_conv2", 16), "fine")
    kernels = [head(2 + n, f"output_hypernetworks_mlps.{n}") for n in range(readings)]
    kernel = graph.op("Transpose", graph.op("Concat", *kernels, axis=0))
    inputs: dict[str, Input] = {
        "prompt": (np.float32, [1, "P", width]),
        "cells": (np.float32, [1, "T", width]),
        "positions": (np.float32, [1, "T", width]),
        "middle": (np.float32, ["R", 4, width // 4]),
        "fine": (np.float32, ["R", 16, width // 8]),
    }
    outputs = {
        "logits": graph.op("MatMul", graph.op("Gelu", x), kernel),
        "qualities": graph.op("Sigmoid", head(1, "iou_prediction_head")),
    }
    return graph.finish(inputs, outputs)


def mask_prompt(graph: "Graph") -> "onnx.ModelProto":
    """The graph that embeds an earlier mask: `logits` (T, 4, 4), by cell -> `embedded` (T, D)."""
    x, name = "logits", "prompt_encoder.mask_embed"
    for layer in (1, 2):
        kernel, bias = graph.pair(f"{name}.conv{layer}")
        matrix = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)
        x = graph.affine(_reshaped(graph, x, -1, matrix.shape[1]), matrix, bias)
        x = graph.op("Gelu", graph.norm(x, f"{name}.layer_norm{layer}", _CONVOLUTION_EPSILON))
    outputs = {"embedded": graph.affine(x, *_pointwise(graph, f"{name}.conv3"))}
    return graph.finish({"logits": (np.float32, ["T", 4, 4])}, outputs)


def _mlp(graph: "Graph", x: str, name: str) -> str:
    x, index = graph.op("Relu", graph.linear(x, f"{name}.proj_in")), 0
    while f"{name}.layers.{index}.weight" in graph.weights:
        x, index = graph.op("Relu", graph.linear(x, f"{name}.layers.{index}")), index + 1
    return graph.linear(x, f"{name}.proj_out")


def _enlarged(graph: "Graph", x: str, name: str, parts: int) -> str:
    """A transposed convolution that splits each part of a cell in four. -> (R, parts, C)."""
    kernel, bias = graph.pair(name)
    matrix = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
    x = graph.affine(_reshaped(graph, x, -1, len(kernel)), matrix, np.tile(bias, 4))
    return _reshaped(graph, x, -1, parts, len(bias))


def _pointwise(graph: "Graph", name: str) -> tuple[Floats, Floats]:
    kernel, bias = graph.pair(name)
    return kernel[:, :, 0, 0], bias


def _extent(graph: "Graph", x: str) -> list[str]:
    return [graph.op("Shape", x, start=axis, end=axis + 1) for axis in (1, 2)]


def _joined(graph: "Graph", *sizes: int | str) -> str:
    return graph.op("Concat", *(n if isinstance(n, str) else np.array([n]) for n in sizes), axis=0)


def _reshaped(graph: "Graph", x: str, *sizes: int | str) -> str:
    return graph.op("Reshape", x, _joined(graph, *sizes))
