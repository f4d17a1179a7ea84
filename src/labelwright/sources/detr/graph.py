"""DETR with a ResNet backbone as an ONNX graph."""

from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from labelwright.core.arrays import Floats

if TYPE_CHECKING:
    import onnx

    from labelwright.sources.onnx_graph import Graph, Input

BACKBONE = "model.backbone.conv_encoder.model"
_EPSILON = 1e-5
_MICROSOFT = "com.microsoft"


def network(graph: "Graph", config: dict[str, Any]) -> "onnx.ModelProto":
    """The whole model. If the graph has statistics, its convolutions are int8.

    Normalised `pixels` (1, 3, H, W) and the `positions` (P, D) of its P cells of 32 pixels ->
    `boxes` (1, Q, 4) as centre and size, and `logits` (1, Q, classes + 1).
    """
    x = graph.op("Transpose", _ResNet(graph).features("pixels"), perm=[0, 2, 3, 1])
    kernel, bias = graph.pair("model.input_projection")
    x = graph.op("Reshape", x, np.array([1, -1, kernel.shape[1]]))
    x = graph.affine(x, kernel[:, :, 0, 0], bias)

    def attend(x: str, name: str, heads: int, query: str, key: str, value: str) -> str:
        given = zip((query, key, value), "qkv", strict=True)
        q, k, v = (graph.linear(one, f"{name}.{part}_proj") for one, part in given)
        mixed = graph.linear(graph.attention(q, k, v, heads), f"{name}.out_proj")
        return graph.norm(graph.op("Add", x, mixed), f"{name}_layer_norm", _EPSILON)

    def feed_forward(x: str, layer: str) -> str:
        hidden = graph.linear(graph.op("Relu", graph.linear(x, f"{layer}.fc1")), f"{layer}.fc2")
        return graph.norm(graph.op("Add", x, hidden), f"{layer}.final_layer_norm", _EPSILON)

    heads = config["encoder_attention_heads"]
    for index in range(config["encoder_layers"]):
        layer, placed = f"model.encoder.layers.{index}", graph.op("Add", x, "positions")
        x = feed_forward(attend(x, f"{layer}.self_attn", heads, placed, placed, x), layer)
    values, keys = x, graph.op("Add", x, "positions")

    queries = graph.weights("model.query_position_embeddings.weight")[None]
    x, heads = graph.op("Identity", np.zeros_like(queries)), config["decoder_attention_heads"]
    for index in range(config["decoder_layers"]):
        layer, placed = f"model.decoder.layers.{index}", graph.op("Add", x, queries)
        x = attend(x, f"{layer}.self_attn", heads, placed, placed, x)
        x = attend(x, f"{layer}.encoder_attn", heads, graph.op("Add", x, queries), keys, values)
        x = feed_forward(x, layer)
    x = box = graph.norm(x, "model.decoder.layernorm", _EPSILON)

    for index, activation in enumerate(("Relu", "Relu", "Sigmoid")):
        box = graph.op(activation, graph.linear(box, f"bbox_predictor.layers.{index}"))
    inputs: dict[str, Input] = {
        "pixels": (np.float32, [1, 3, "H", "W"]),
        "positions": (np.float32, ["P", len(kernel)]),
    }
    logits = graph.linear(x, "class_labels_classifier")
    return graph.finish(inputs, {"boxes": box, "logits": logits})


@dataclass(frozen=True)
class _Map:
    """A feature map in the graph. If quantised, it stands for `(bytes - zero) * step * units`."""

    name: str
    step: Any = None
    zero: Any = None
    units: Any = 1.0
    """A factor for each channel, which evens out their ranges."""
    mean: Any = 0.0


class _ResNet:
    """A writer of timm's bottleneck ResNets. In int8, maps stay bytes from layer to layer."""

    def __init__(self, graph: "Graph") -> None:
        self._graph = graph

    def features(self, pixels: str) -> str:
        graph = self._graph
        stem = self._folded(f"{BACKBONE}.conv1", f"{BACKBONE}.bn1")
        name = graph.op("Relu", graph.op("Conv", pixels, *stem, strides=[2, 2], pads=[3] * 4))
        name = graph.op("MaxPool", name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        if x := self._range(even=True):
            name = graph.op("Div", name, x.units[:, None, None])
            name = graph.op("QuantizeLinear", name, x.step, x.zero)
        x = self._named(name, x)
        for stage in range(1, 5):
            blocks = (f"{BACKBONE}.layer{stage}.{index}" for index in count())
            known = takewhile(lambda block: f"{block}.conv1.weight" in graph.weights, blocks)
            for index, block in enumerate(known):
                x = self._block(x, block, first=index == 0, stride=1 + (stage > 1 and index == 0))
        return x.name if x.step is None else graph.op("DequantizeLinear", x.name, x.step, x.zero)

    def _block(self, x: _Map, block: str, *, first: bool, stride: int) -> _Map:
        y = self._conv(x, f"{block}.conv1", f"{block}.bn1", 1, relu=True)
        y = self._conv(y, f"{block}.conv2", f"{block}.bn2", stride, relu=True)
        y = self._conv(y, f"{block}.conv3", f"{block}.bn3", 1, relu=False)
        if first:
            x = self._conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride, relu=False)
        if out := self._range(even=False):
            terms = (x.name, x.step, x.zero, y.name, y.step, y.zero, out.step, out.zero)
            return self._named(self._graph.op("QLinearAdd", *terms, domain=_MICROSOFT), out)
        return self._named(self._graph.op("Relu", self._graph.op("Add", y.name, x.name)), None)

    def _conv(self, x: _Map, conv: str, norm: str, stride: int, *, relu: bool) -> _Map:
        from labelwright.sources.onnx_graph import quantised

        graph, (kernel, bias) = self._graph, self._folded(conv, norm)
        shape = {"strides": [stride] * 2, "pads": [kernel.shape[2] // 2] * 4}
        if not (out := self._range(even=relu)):
            name = graph.op("Conv", x.name, kernel, bias, **shape)
            return self._named(graph.op("Relu", name) if relu else name, None)
        kernel = (kernel.transpose(2, 3, 1, 0) * x.units[:, None] / out.units).astype(np.float32)
        whole, steps = quantised(kernel.reshape(-1, len(bias)))
        whole = whole.reshape(kernel.shape)
        # Rounding the weights shifts each channel's mean, and the bias takes that back.
        bias = bias / out.units + (x.mean / x.units) @ (kernel - whole * steps).sum(axis=(0, 1))
        bias = np.rint(bias / (x.step * steps)).clip(-(2**30), 2**30).astype(np.int32)
        weights = (whole.transpose(3, 2, 0, 1), steps, np.zeros(len(steps), np.int8))
        given = (x.name, x.step, x.zero, *weights, out.step, out.zero, bias)
        return self._named(graph.op("QLinearConv", *given, **shape), out)

    def _folded(self, conv: str, norm: str) -> tuple[Floats, Floats]:
        """A convolution's kernel and bias, with the batch norm that follows it."""
        weights, (gain, shift) = self._graph.weights, self._graph.pair(norm)
        gain = gain / np.sqrt(weights(f"{norm}.running_var") + _EPSILON)
        kernel = weights(f"{conv}.weight") * gain[:, None, None, None]
        return kernel, shift - weights(f"{norm}.running_mean") * gain

    def _range(self, *, even: bool) -> _Map | None:
        """How the next map is quantised, if it is. A zero at 0 also does the work of a ReLU."""
        if self._graph.statistics is None:
            return None
        seen = next(self._graph.statistics)
        units = np.ones_like(seen.high)
        if even:
            units = np.sqrt(seen.high + np.median(seen.high) + np.float32(1e-3))
        low = min(float((seen.low / units).min()), 0)
        step = (max(float((seen.high / units).max()), 1e-3) - low) / 255
        zero = np.array(round(-low / step), np.uint8)
        return _Map("", np.array(step, np.float32), zero, units, seen.mean)

    def _named(self, name: str, quantised: _Map | None) -> _Map:
        if self._graph.taps is not None:
            self._graph.taps.append(self._graph.op("Transpose", name, perm=[0, 2, 3, 1]))
        return _Map(name) if quantised is None else replace(quantised, name=name)
