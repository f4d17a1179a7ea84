"""Write a transformer as an ONNX graph, straight from its weights.

Tracing the model would be slower and would quantise less well. Plain int8 loses accuracy to a few
outlying channels and tokens, so here each layer norm's gain is folded into the next matrix, and
each token is scaled by its own peak.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import gcd
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from labelwright.sources.calibration import Statistics
from labelwright.sources.tower import Tower
from labelwright.sources.weights import Weights

RUNTIME_OPERATORS = "com.microsoft"
# Seven bits: on CPUs without VNNI, products of full bytes overflow ONNX Runtime's 16-bit sums.
_WEIGHT_LIMIT = 63
_ROTATED_CHANNELS = 32
# Larger constants go to a file of their own, at offsets that can be mapped into memory.
_INLINE_BYTES, _ALIGNMENT = 16384, 4096

Input = tuple[type[np.generic], Sequence[int | str]]
"""A graph input's type and shape. A name stands for a size that varies."""


class Graph:
    """An ONNX graph that is being written. Large constants go to disk at once, to spare memory."""

    def __init__(self, weights: Weights, stream: BinaryIO, location: str) -> None:
        self.weights = weights
        self.int8 = False
        """Whether the linear layers that are added next are quantised."""
        self.taps: list[str] | None = None
        """If set, layers are not quantised, and their inputs are listed here to be measured."""
        self.statistics: Iterator[Statistics] | None = None
        """Those measurements, in the same order. They make int8 more exact."""
        self._stream, self._location = stream, location
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add an operator, and give the name of its output. Arrays become constants."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = attributes.pop("output", f"value{len(self._nodes)}")
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def finish(self, inputs: Mapping[str, Input], outputs: Mapping[str, str]) -> onnx.ModelProto:
        """The model with these inputs and float32 outputs, by name."""
        if self.taps is not None:
            outputs = {f"tap{index}": value for index, value in enumerate(self.taps)}
        for name, value in outputs.items():
            self.op("Identity", value, output=name)
        given = [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)
            for n, (kind, shape) in inputs.items()
        ]
        results = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in outputs]
        return helper.make_model(
            helper.make_graph(self._nodes, "model", given, results, self._constants),
            opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(RUNTIME_OPERATORS, 1)],
            ir_version=10,
        )

    def pair(self, name: str) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """A layer's weight and bias."""
        return self.weights(f"{name}.weight"), self.weights(f"{name}.bias")

    def affine(self, x: str, matrix: NDArray[Any], bias: NDArray[Any]) -> str:
        """x @ matrix.T + bias."""
        matrix, bias = matrix.T.astype(np.float32), bias.astype(np.float32)
        if self.int8 and self.taps is not None:
            self.taps.append(x)
        if not self.int8 or self.taps is not None:
            return self.op("Add", self.op("MatMul", x, matrix), bias)
        if self.statistics is not None:
            return self._calibrated(x, matrix, bias)
        step = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / np.float32(_WEIGHT_LIMIT)
        whole = np.rint(matrix / step).astype(np.int8)
        peak = self.op("ReduceMax", self.op("Abs", x), np.array([-1]))
        peak = self.op("Add", peak, np.array(1e-6, np.float32))
        product = self.op(
            "DynamicQuantizeMatMul", self.op("Div", x, peak), whole, step, domain=RUNTIME_OPERATORS
        )
        return self.op("Add", self.op("Mul", product, peak), bias)

    def linear(self, x: str, name: str) -> str:
        """The checkpoint's linear layer of this name."""
        return self.affine(x, *self.pair(name))

    def patch_embedding(
        self,
        patches: str,
        kernel: NDArray[Any],
        bias: NDArray[Any] | float,
        mean: Sequence[float],
        std: Sequence[float],
    ) -> str:
        """A kernel (D, patch, patch, 3) on patches of bytes, with pixel normalisation folded in."""
        kernel = kernel / np.array(std)
        offset = bias - (kernel * np.array(mean)).sum(axis=(1, 2, 3))
        x = self.op("Cast", patches, to=TensorProto.FLOAT)
        return self.affine(x, kernel.reshape(len(kernel), -1) / 255, offset)

    def norm(self, x: str, name: str, epsilon: float) -> str:
        """The checkpoint's layer norm of this name."""
        return self.op("LayerNormalization", x, *self.pair(name), epsilon=epsilon)

    def normed_linears(self, x: str, norm: str, epsilon: float, *linears: str) -> list[str]:
        """A layer norm, then each linear layer, with the norm's gain and shift folded in."""
        gain, shift = self.pair(norm)
        unit = self.op("LayerNormalization", x, np.ones_like(gain), epsilon=epsilon)
        layers = [(m * gain, bias + m @ shift) for m, bias in map(self.pair, linears)]
        if len(layers) > 1 and (self.taps is not None or self.statistics is not None):
            # As one layer, their shared input is quantised once.
            joined = self.affine(unit, *map(np.concatenate, zip(*layers, strict=True)))
            parts = [f"{joined}.{index}" for index in range(len(layers))]
            split = helper.make_node("Split", [joined], parts, axis=-1, num_outputs=len(parts))
            self._nodes.append(split)
            return parts
        return [self.affine(unit, *layer) for layer in layers]

    def attention(self, query: str, key: str, value: str, heads: int, causal: bool = False) -> str:
        """Multi-head attention, without its projections."""
        options = {"num_heads": heads, "unidirectional": int(causal)}
        return self.op("MultiHeadAttention", query, key, value, **options, domain=RUNTIME_OPERATORS)

    def feed_forward(self, x: str, norm: str, mlp: str, tower: Tower) -> str:
        """A layer norm and two linear layers, added to their input."""
        (hidden,) = self.normed_linears(x, norm, tower.epsilon, f"{mlp}.fc1")
        if tower.activation == "quick_gelu":
            hidden = self.op("QuickGelu", hidden, alpha=1.702, domain=RUNTIME_OPERATORS)
        elif tower.activation == "gelu":
            hidden = self.op("Gelu", hidden)
        else:
            hidden = self.op("Gelu", hidden, approximate="tanh")
        return self.op("Add", x, self.linear(hidden, f"{mlp}.fc2"))

    def encoder(
        self, x: str, prefix: str, tower: Tower, *, causal: bool = False, int8: bool = False
    ) -> str:
        """The layers of an encoder like CLIP's. What comes before and after stays in float32."""
        self.int8 = int8
        for index in range(tower.layers):
            layer = f"{prefix}.encoder.layers.{index}"
            projections = [f"{layer}.self_attn.{part}_proj" for part in "qkv"]
            q, k, v = self.normed_linears(x, f"{layer}.layer_norm1", tower.epsilon, *projections)
            mixed = self.attention(q, k, v, tower.heads, causal)
            x = self.op("Add", x, self.linear(mixed, f"{layer}.self_attn.out_proj"))
            x = self.feed_forward(x, f"{layer}.layer_norm2", f"{layer}.mlp", tower)
        self.int8 = False
        return x

    def _calibrated(self, x: str, matrix: NDArray[np.float32], bias: NDArray[np.float32]) -> str:
        """x @ matrix + bias in int8, with channels evened out first (SmoothQuant)."""
        assert self.statistics is not None
        mean, spread, _, _ = next(self.statistics)
        bias = (bias + mean @ matrix).astype(np.float32)
        x = self.op("Sub", x, mean)
        spread = np.hypot(spread, np.median(spread) / 3) + 1e-6
        factor = np.sqrt((np.linalg.norm(matrix, axis=1) + 1e-6) / spread)
        x, matrix = self.op("Mul", x, factor), matrix / factor[:, None]
        if len(matrix) > matrix.shape[1] and (size := gcd(len(matrix), _ROTATED_CHANNELS)) > 1:
            # After an activation, outliers move from token to token. A rotation spreads them out.
            turn = np.ones((1, 1), np.float32)
            while len(turn) < size:
                turn = np.block([[turn, turn], [turn, -turn]]) * np.float32(0.5**0.5)
            blocks = self.op("MatMul", self.op("Reshape", x, np.array([-1, size])), turn)
            x = self.op("Reshape", blocks, self.op("Shape", x))
            matrix = (turn @ matrix.reshape(-1, size, matrix.shape[1])).reshape(matrix.shape)
        whole, step = quantised(matrix)
        peak = self.op("ReduceMax", self.op("Abs", x), np.array([-1]))
        peak = self.op("Add", peak, np.array(1e-6, np.float32))
        unit, zero = np.array(1 / 127, np.float32), np.array(128, np.uint8)
        x = self.op("QuantizeLinear", self.op("Div", x, peak), unit, zero)
        product = self.op(
            "MatMulIntegerToFloat", x, whole, unit, step, zero, domain=RUNTIME_OPERATORS
        )
        return self.op("Add", self.op("Mul", product, peak), bias)

    def _constant(self, value: NDArray[Any]) -> str:
        name, value = f"constant{len(self._constants)}", np.asarray(value, order="C")
        if value.nbytes <= _INLINE_BYTES:
            self._constants.append(numpy_helper.from_array(value, name))
            return name
        self._stream.write(bytes(-self._stream.tell() % _ALIGNMENT))
        place = {"location": self._location, "offset": self._stream.tell(), "length": value.nbytes}
        self._stream.write(value.data)
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        tensor = TensorProto(name=name, dims=value.shape, data_type=kind)
        tensor.data_location = TensorProto.EXTERNAL
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))
        self._constants.append(tensor)
        return name


def quantised(matrix: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """A matrix (K, N) as bytes, and each column's step (N,).

    CPUs without VNNI add the products of two neighbouring rows in 16 bits. Limiting each such
    pair, and not each weight, prevents an overflow and keeps nearly all of the eighth bit.
    """
    pairs = np.abs(matrix[:-1:2] + matrix[1::2]).max(axis=0, initial=1e-12)
    step = np.maximum(pairs, np.abs(matrix).max(axis=0)) / np.float32(127)
    return np.rint(matrix / step).astype(np.int8), step
