"""Ask an entailment model whether texts belong to classes. Each pair is computed once."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.deberta import GRAPH_VERSION, Deberta, is_deberta_v3
from labelwright.sources.loading import Lazy, infer, library_versions
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.networks import Network
from labelwright.sources.rows.protocol import TEXT
from labelwright.store.cache import ArrayCache
from labelwright.store.row_cache import RowCache

DEFAULT_ENTAILMENT = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
_MOST_TOKENS = 256
# A batch holds about this many characters, so short texts go many at a time.
_CPU_CHARACTERS, _GPU_CHARACTERS, _CHARACTERS_A_TOKEN = 4_000, 40_000, 5

_Classifier = Callable[[Sequence[str], Sequence[str]], Floats]
"""Premises and their hypotheses -> (N, labels) logits."""


def is_entailment_model(checkpoint: Checkpoint) -> bool:
    """Whether one of the model's labels is `entailment`."""
    return _column(checkpoint, "entail") is not None


def entailment_odds(
    texts: pl.DataFrame,
    hypotheses: Sequence[str],
    wanted: Bools,
    checkpoint: Checkpoint,
    cache: ArrayCache,
    runtime: Runtime,
    progress: Progress,
) -> tuple[Floats, Bools]:
    """The log-odds that each `text` entails each hypothesis, and which rows took new work.

    Only the (N, H) `wanted` pairs are asked; the others get NaN. -> (N, H), (N,).
    """
    settings: dict[str, object]
    if runtime.device == "cpu" and is_deberta_v3(checkpoint):
        classify: Lazy[_Classifier] = Lazy(
            checkpoint, lambda: Deberta(checkpoint, runtime, _MOST_TOKENS)
        )
        settings = {"graph": GRAPH_VERSION, "int8": runtime.int8, **library_versions("onnxruntime")}
    else:
        classify = Lazy(checkpoint, lambda: _in_torch(checkpoint, runtime))
        settings = {**library_versions("transformers")}
    key = fingerprint(checkpoint.revision, _MOST_TOKENS, settings)
    blank = np.array(np.nan, np.float32)
    stores = [RowCache(cache, fingerprint(key, one), texts, [TEXT], blank) for one in hypotheses]
    missing = wanted & ~np.column_stack([store.known for store in stores])
    rows, columns = np.nonzero(missing)
    lengths = texts[TEXT].str.len_chars().to_numpy()[rows] + np.take(
        [len(one) for one in hypotheses], columns
    )
    lengths = lengths.clip(max=_MOST_TOKENS * _CHARACTERS_A_TOKEN)
    # Pairs of like length share a batch, so that little of it is padding.
    order = np.argsort(lengths, kind="stable")
    budget = _CPU_CHARACTERS if runtime.device == "cpu" else _GPU_CHARACTERS
    ends = np.flatnonzero(np.diff(lengths[order].cumsum() // budget)) + 1
    with ExitStack() as saving:
        for store in stores:
            saving.enter_context(store.saving())
        done = 0
        for batch in np.split(order, ends) if len(order) else ():
            asked = [hypotheses[column] for column in columns[batch]]
            premises = texts[TEXT].gather(rows[batch]).to_list()
            odds = _odds(classify()(premises, asked), checkpoint)
            for column in np.unique(columns[batch]):
                own = columns[batch] == column
                stores[column].put(rows[batch][own], odds[own])
            done += len(batch)
            progress("Asking the entailment model", done, len(order))
    known = np.column_stack([store.values for store in stores])
    return np.where(wanted, known, np.nan), missing.any(axis=1)


def _in_torch(checkpoint: Checkpoint, runtime: Runtime) -> _Classifier:
    network = Network.load("AutoModelForSequenceClassification", checkpoint, runtime, False)
    limit = min(network.preprocessor.model_max_length, _MOST_TOKENS)

    def classify(premises: Sequence[str], hypotheses: Sequence[str]) -> Floats:
        options = {"padding": True, "truncation": True, "max_length": limit}
        tokens = network.preprocessor(premises, hypotheses, **options, return_tensors="pt")
        tokens = tokens.to(network.model.device)
        (logits,) = infer(runtime, lambda: [network.model(**tokens).logits])
        return np.asarray(logits.cpu())

    return classify


def _odds(logits: Floats, checkpoint: Checkpoint) -> Floats:
    yes = _column(checkpoint, "entail")
    assert yes is not None
    # Where a model has three labels, "neutral" is its answer to most classes, right or wrong.
    no = _column(checkpoint, "contradict")
    others = np.delete(logits, yes, axis=1) if no is None else logits[:, [no]]
    return logits[:, yes] - np.logaddexp.reduce(others, axis=1)


def _column(checkpoint: Checkpoint, start: str) -> int | None:
    labels = checkpoint.config.get("id2label", {}).items()
    return next((int(at) for at, name in labels if str(name).lower().startswith(start)), None)
