"""Write OWL-ViT's and OWLv2's two towers as ONNX graphs, straight from the weights.

Tracing the model would be slower and would quantise less well. Plain int8 loses accuracy to a few
outlying channels and tokens, so here each layer norm's gain is folded into the next matrix, each
token is scaled by its own peak, and the heads stay in float32.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from labelwright.sources.owl.layout import Layout, Tower

Weights = Callable[[str], NDArray[np.float32]]
_RUNTIME_OPERATORS = "com.microsoft"
# Seven bits: on CPUs without VNNI, products of full bytes overflow ONNX Runtime's 16-bit sums.
_WEIGHT_LIMIT = 63


class _Builder:
    def __init__(self, weights: Weights, tower: Tower, *, int8: bool) -> None:
        self.weights = weights
        self.tower = tower
        self.int8 = int8
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = attributes.pop("output", f"value{len(self._nodes)}")
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def finish(self, inputs: onnx.ValueInfoProto, outputs: dict[str, str]) -> onnx.ModelProto:
        for name, value in outputs.items():
            self.op("Identity", value, output=name)
        results = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in outputs]
        return helper.make_model(
            helper.make_graph(self._nodes, "owl", [inputs], results, self._constants),
            opset_imports=[helper.make_opsetid("", 20), helper.make_opsetid(_RUNTIME_OPERATORS, 1)],
            ir_version=10,
        )

    def affine(
        self, x: str, matrix: NDArray[Any], bias: NDArray[Any], *, exact: bool = False
    ) -> str:
        """x @ matrix.T + bias, in int8 unless `exact`."""
        matrix, bias = matrix.T.astype(np.float32), bias.astype(np.float32)
        if exact or not self.int8:
            return self.op("Add", self.op("MatMul", x, matrix), bias)
        step = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / np.float32(_WEIGHT_LIMIT)
        whole = np.rint(matrix / step).astype(np.int8)
        peak = self.op("ReduceMax", self.op("Abs", x), np.array([-1]))
        peak = self.op("Add", peak, np.array(1e-6, np.float32))
        product = self.op(
            "DynamicQuantizeMatMul", self.op("Div", x, peak), whole, step, domain=_RUNTIME_OPERATORS
        )
        return self.op("Add", self.op("Mul", product, peak), bias)

    def linear(self, x: str, name: str, *, exact: bool = False) -> str:
        matrix, bias = self.weights(f"{name}.weight"), self.weights(f"{name}.bias")
        return self.affine(x, matrix, bias, exact=exact)

    def head(self, x: str, name: str) -> str:
        """Three exact linear layers with GELU between them."""
        for layer in ("dense0", "dense1"):
            x = self.op("Gelu", self.linear(x, f"{name}.{layer}", exact=True))
        return self.linear(x, f"{name}.dense2", exact=True)

    def norm(self, x: str, name: str) -> str:
        gain, shift = self.weights(f"{name}.weight"), self.weights(f"{name}.bias")
        return self.op("LayerNormalization", x, gain, shift, epsilon=self.tower.epsilon)

    def normed_linears(self, x: str, norm: str, *linears: str) -> list[str]:
        """A layer norm, then each linear layer, with the norm's gain and shift folded in."""
        gain, shift = self.weights(f"{norm}.weight"), self.weights(f"{norm}.bias")
        unit = self.op("LayerNormalization", x, np.ones_like(gain), epsilon=self.tower.epsilon)
        layers = [(self.weights(f"{n}.weight"), self.weights(f"{n}.bias")) for n in linears]
        return [self.affine(unit, matrix * gain, bias + matrix @ shift) for matrix, bias in layers]

    def encoder(self, x: str, prefix: str, *, causal: bool) -> str:
        for index in range(self.tower.layers):
            layer = f"{prefix}.encoder.layers.{index}"
            attention = f"{layer}.self_attn"
            projections = [f"{attention}.{part}_proj" for part in "qkv"]
            mixed = self.op(
                "MultiHeadAttention",
                *self.normed_linears(x, f"{layer}.layer_norm1", *projections),
                num_heads=self.tower.heads,
                unidirectional=int(causal),
                domain=_RUNTIME_OPERATORS,
            )
            x = self.op("Add", x, self.linear(mixed, f"{attention}.out_proj"))
            (hidden,) = self.normed_linears(x, f"{layer}.layer_norm2", f"{layer}.mlp.fc1")
            if self.tower.activation == "quick_gelu":
                hidden = self.op("QuickGelu", hidden, alpha=1.702, domain=_RUNTIME_OPERATORS)
            else:
                hidden = self.op("Gelu", hidden)
            x = self.op("Add", x, self.linear(hidden, f"{layer}.mlp.fc2"))
        return x

    def _constant(self, value: NDArray[Any]) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, order="C"), name))
        return name


def image_tower(weights: Weights, layout: Layout, *, int8: bool) -> onnx.ModelProto:
    """The image encoder's graph.

    uint8 `patches` (1, P, patch * patch * 3) -> the outputs that `towers` lists.
    """
    graph = _Builder(weights, layout.vision, int8=int8)
    prefix = f"{layout.model_type}.vision_model"
    # Pixel normalisation is folded into the patch embedding, so the input stays as bytes.
    kernel = weights(f"{prefix}.embeddings.patch_embedding.weight").transpose(0, 2, 3, 1)
    kernel = kernel / np.array(layout.std)
    offset = -(kernel * np.array(layout.mean)).sum(axis=(1, 2, 3))
    matrix = kernel.reshape(len(kernel), -1) / 255
    x = graph.op("Cast", "patches", to=TensorProto.FLOAT)
    x = graph.affine(x, matrix, offset, exact=True)
    class_token = weights(f"{prefix}.embeddings.class_embedding")[None, None]
    x = graph.op("Concat", class_token, x, axis=1)
    x = graph.op("Add", x, weights(f"{prefix}.embeddings.position_embedding.weight"))
    x = graph.encoder(graph.norm(x, f"{prefix}.pre_layernorm"), prefix, causal=False)
    x = graph.norm(x, f"{prefix}.post_layernorm")
    places = graph.op("Gather", x, np.arange(1, layout.grid**2 + 1), axis=1)
    x = graph.norm(
        graph.op("Mul", places, graph.op("Gather", x, np.array([0]), axis=1)), "layer_norm"
    )

    box = graph.op("Add", graph.head(x, "box_head"), _box_prior(layout.grid))
    scale = graph.op("Elu", graph.linear(x, "class_head.logit_scale", exact=True))
    patches = helper.make_tensor_value_info(
        "patches", TensorProto.UINT8, [1, layout.grid**2, matrix.shape[1]]
    )
    return graph.finish(
        patches,
        {
            "boxes": graph.op("Sigmoid", box),
            "embeddings": graph.linear(x, "class_head.dense0", exact=True),
            "shift": graph.linear(x, "class_head.logit_shift", exact=True),
            "scale": graph.op("Add", scale, np.array(1, np.float32)),
            **({"objectness": graph.head(x, "objectness_head")} if layout.has_objectness else {}),
        },
    )


def text_tower(weights: Weights, layout: Layout) -> onnx.ModelProto:
    """The text encoder's graph.

    `tokens` (N, max tokens) -> `embeddings` (N, max tokens, D), in float32.
    """
    graph = _Builder(weights, layout.text, int8=False)
    prefix = f"{layout.model_type}.text_model"
    x = graph.op("Gather", weights(f"{prefix}.embeddings.token_embedding.weight"), "tokens")
    x = graph.op("Add", x, weights(f"{prefix}.embeddings.position_embedding.weight"))
    x = graph.norm(graph.encoder(x, prefix, causal=True), f"{prefix}.final_layer_norm")
    x = graph.op("MatMul", x, weights(f"{layout.model_type}.text_projection.weight").T)
    tokens = helper.make_tensor_value_info("tokens", TensorProto.INT64, ["N", layout.max_tokens])
    return graph.finish(tokens, {"embeddings": x})


def _box_prior(grid: int) -> NDArray[np.float32]:
    """Logits of a box one cell wide, centred on each cell's lower right corner. -> (P, 4)."""
    x, y = np.meshgrid(np.arange(1, grid + 1), np.arange(1, grid + 1))
    prior = np.stack([x, y, np.ones_like(x), np.ones_like(x)], axis=-1).reshape(-1, 4) / grid
    return (np.log(prior + 1e-4) - np.log(1 - prior + 1e-4)).astype(np.float32)
