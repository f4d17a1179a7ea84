"""DeBERTa-v3 classifiers of text pairs on ONNX Runtime, which is quicker on a CPU than torch."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labelwright.core.arrays import Arrays, Floats, Ints
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.conversion import Conversion
from labelwright.sources.protocol import Runtime

if TYPE_CHECKING:
    import onnx

    from labelwright.sources.onnx_graph import Graph, Input

GRAPH_VERSION = 1
"""Raise it when a change to the graph changes any output."""
# The settings that every DeBERTa-v3 has, and that the graph takes for granted.
_V3 = {
    "model_type": "deberta-v2",
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
    "type_vocab_size": 0,
    "hidden_act": "gelu",
    "pooler_hidden_act": "gelu",
    "max_relative_positions": -1,
    "conv_kernel_size": None,
    "embedding_size": None,
}
_TOKENS_AT_ONCE = 400
# int8 is calibrated on these, so that a user's data never changes a converted model.
_SAMPLES = (
    (
        "The council voted on Tuesday to close the old bridge for repairs.",
        "This is about politics.",
    ),
    ("omg lol cant believe u did that!!! call me 2nite :)", "This example is a complaint."),
    ("Where can I change the address on my order #48213?", "This example is a question."),
    ("Revenue rose 4.2% to $31 million, while costs fell.", "This text is about gardening."),
    ("Dull, slow and far too long. I left before the end.", "This example is negative."),
    ("Patients given the drug recovered sooner than the controls.", "This example is sport."),
)


def is_deberta_v3(checkpoint: Checkpoint) -> bool:
    """Whether the checkpoint is one that `Deberta` can run."""
    config = checkpoint.config
    return (
        all(config.get(key) == value for key, value in _V3.items())
        and set(config.get("pos_att_type") or ()) == {"p2c", "c2p"}
        and config.get("position_buckets", 0) > 0
        and (checkpoint.folder / "tokenizer.json").is_file()
    )


class Deberta:
    """A DeBERTa-v3 model that classifies pairs of texts, cut to `most_tokens` together."""

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime, most_tokens: int) -> None:
        from tokenizers import Tokenizer

        self._config, self._files = checkpoint.config, Conversion(checkpoint, GRAPH_VERSION)
        self._tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(most_tokens)

        def samples() -> Iterator[Arrays]:
            return (self._inputs(np.array([self._tokenizer.encode(*one).ids])) for one in _SAMPLES)

        self._session = self._files.session(
            "pairs-int8.onnx" if runtime.int8 else "pairs.onnx",
            lambda new: _classifier(new, self._config, int8=runtime.int8),
            runtime,
            samples if runtime.int8 else None,
        )

    def __call__(self, firsts: Sequence[str], seconds: Sequence[str]) -> Floats:
        """Each pair's logits. Those of one length go together, without padding. -> (N, labels)."""
        ids = [self._tokenizer.encode(*pair).ids for pair in zip(firsts, seconds, strict=True)]
        lengths = np.array([len(one) for one in ids])
        logits = np.empty((len(ids), len(self._config["id2label"])), np.float32)
        for length in np.unique(lengths):
            rows, step = np.flatnonzero(lengths == length), _TOKENS_AT_ONCE // length + 1
            for batch in np.split(rows, range(step, len(rows), step)):
                inputs = self._inputs(np.array([ids[row] for row in batch]))
                logits[batch] = self._session.run(None, inputs)[0]
        return logits

    def _inputs(self, ids: Ints) -> Arrays:
        used, places = np.unique(ids, return_inverse=True)
        table = self._files.weights.rows("deberta.embeddings.word_embeddings.weight", used.tolist())
        length = ids.shape[1]
        query, key = np.indices((length, length))
        distance = query - key + length - 1
        return {
            "tokens": table[places],
            "buckets": _buckets(np.arange(1 - length, length), self._config),
            "by_query": query * (2 * length - 1) + distance,
            "by_key": key * (2 * length - 1) + distance,
        }


def _buckets(distances: Ints, config: dict[str, Any]) -> Ints:
    """The row of the table of relative positions for each distance. Far ones share rows."""
    span = config["position_buckets"]
    near, size = span // 2, np.abs(distances)
    reach = np.log((config["max_position_embeddings"] - 1) / near)
    far = np.ceil(np.log(np.maximum(size, near) / near) / reach * (near - 1)) + near
    bucket = np.where(size <= near, distances, np.sign(distances) * far)
    return (bucket + span).clip(0, 2 * span - 1).astype(np.int64)


def _classifier(graph: "Graph", config: dict[str, Any], *, int8: bool) -> "onnx.ModelProto":
    """The graph from the embeddings of `tokens` (N, L, D) to `logits`.

    `buckets` (2L - 1,) are the relative positions that occur. `by_query` and `by_key` (L, L) pick
    each pair of tokens out of the products of a token with each of those.
    """
    epsilon = config["layer_norm_eps"]
    table = graph.weights("deberta.encoder.rel_embeddings.weight")
    gain, shift = graph.pair("deberta.encoder.LayerNorm")
    table = table - table.mean(axis=1, keepdims=True)
    table = table / np.sqrt((table**2).mean(axis=1, keepdims=True) + epsilon) * gain + shift
    x = graph.norm("tokens", "deberta.embeddings.LayerNorm", epsilon)
    graph.int8 = int8
    for index in range(config["num_hidden_layers"]):
        layer = f"deberta.encoder.layer.{index}"
        mixed = _attention(graph, x, f"{layer}.attention.self", table, config)
        x = graph.op("Add", x, graph.linear(mixed, f"{layer}.attention.output.dense"))
        x = graph.norm(x, f"{layer}.attention.output.LayerNorm", epsilon)
        hidden = graph.op("Gelu", graph.linear(x, f"{layer}.intermediate.dense"))
        x = graph.op("Add", x, graph.linear(hidden, f"{layer}.output.dense"))
        x = graph.norm(x, f"{layer}.output.LayerNorm", epsilon)
    graph.int8 = False
    first = graph.op("Gather", x, np.array(0), axis=1)
    logits = graph.linear(graph.op("Gelu", graph.linear(first, "pooler.dense")), "classifier")
    inputs: dict[str, Input] = {
        "tokens": (np.float32, ["N", "L", table.shape[1]]),
        "buckets": (np.int64, ["R"]),
        "by_query": (np.int64, ["L", "L"]),
        "by_key": (np.int64, ["L", "L"]),
    }
    return graph.finish(inputs, {"logits": logits})


def _attention(graph: "Graph", x: str, name: str, table: Floats, config: dict[str, Any]) -> str:
    """Attention whose scores add each query's and each key's product with their distance."""
    heads = config["num_attention_heads"]
    width = table.shape[1] // heads
    layers = [graph.pair(f"{name}.{part}_proj") for part in ("query", "key", "value")]
    joined = graph.affine(x, *map(np.concatenate, zip(*layers, strict=True)))
    joined = graph.op("Reshape", joined, np.array([0, 0, 3, heads, width]))
    joined = graph.op("Transpose", joined, perm=[2, 0, 3, 1, 4])
    query, key, value = (graph.op("Gather", joined, np.array(part)) for part in range(3))
    scores = graph.op("MatMul", query, graph.op("Transpose", key, perm=[0, 1, 3, 2]))
    for tokens, (matrix, bias), pairs in (
        (query, layers[1], "by_query"),
        (key, layers[0], "by_key"),
    ):
        # The distances' projections are the same for every text, so they are constants.
        constant = (table @ matrix.T + bias).astype(np.float32).reshape(-1, heads, width)
        own = graph.op("Transpose", graph.op("Gather", constant, "buckets"), perm=[1, 2, 0])
        products = graph.op("Reshape", graph.op("MatMul", tokens, own), np.array([0, 0, -1]))
        scores = graph.op("Add", scores, graph.op("Gather", products, pairs, axis=2))
    shares = graph.op("Softmax", graph.op("Mul", scores, np.array((3 * width) ** -0.5, "f4")))
    mixed = graph.op("Transpose", graph.op("MatMul", shares, value), perm=[0, 2, 1, 3])
    return graph.op("Reshape", mixed, np.array([0, 0, -1]))
