"""Text and table columns as numbers. What they learn is plain data, so saving needs no pickle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.batching import batched
from labelwright.core.errors import LabelwrightError
from labelwright.formats.tables.reading import as_text_column

_BUCKETS = 2**20
_MOST_TERMS = 30_000
_MOST_TEXTS_FOR_TERMS = 50_000
_TEXTS_AT_ONCE = 10_000
_MOST_CHARACTERS = 1_000
_MOST_CATEGORIES = 100


class NoFeatures(LabelwrightError):
    """The error for rows that have nothing to learn from."""


@dataclass(frozen=True)
class TfIdf:
    """A TF-IDF encoder of text.

    Words and word pairs, beside runs of characters, which also serve scripts without spaces.
    """

    terms: list[list[int]]
    """For each of the two kinds, the hash buckets that are kept."""
    weights: list[list[float]]

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "TfIdf":
        """Choose the terms and their weights from these texts."""
        sample = texts[:: len(texts) // _MOST_TEXTS_FOR_TERMS + 1]
        holding = np.zeros((2, _BUCKETS), int)
        for batch in batched(sample, _TEXTS_AT_ONCE):
            holding += [np.bincount(kind.indices, minlength=_BUCKETS) for kind in _counts(batch)]
        if not holding.any():
            raise NoFeatures("The labelled rows have no text. Choose other --features.")
        least = min(2, holding.max())
        common = [np.argsort(-kind, kind="stable")[:_MOST_TERMS] for kind in holding]
        terms = [np.sort(c[kind[c] >= least]) for c, kind in zip(common, holding, strict=True)]
        weights = [
            np.log((1 + len(sample)) / (1 + kind[kept])) + 1
            for kept, kind in zip(terms, holding, strict=True)
        ]
        return cls([kept.tolist() for kept in terms], [each.round(5).tolist() for each in weights])

    def encode(self, texts: Sequence[str]) -> Any:
        """The texts as a sparse (N, terms) matrix."""
        from scipy import sparse
        from sklearn.preprocessing import normalize

        parts = []
        for batch in batched(texts, _TEXTS_AT_ONCE):
            kinds = []
            for counts, terms, weights in zip(
                _counts(batch), self.terms, self.weights, strict=True
            ):
                if terms:
                    kept = counts[:, terms]
                    kept.data = (1 + np.log(kept.data)) * np.array(weights, "f4")[kept.indices]
                    kinds.append(normalize(kept))
            parts.append(sparse.hstack(kinds, "csr"))
        return sparse.vstack(parts, "csr")


def _counts(texts: Sequence[str]) -> list[Any]:
    from sklearn.feature_extraction.text import HashingVectorizer

    plain = {"n_features": _BUCKETS, "alternate_sign": False, "norm": None, "dtype": np.float32}
    words = HashingVectorizer(ngram_range=(1, 2), token_pattern=r"\w+", **plain)
    letters = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), **plain)
    return [words.transform(texts), letters.transform(text[:_MOST_CHARACTERS] for text in texts)]


@dataclass(frozen=True)
class Columns:
    """An encoder of a table's columns.

    A number gets a flag for where it is missing, and a category a column of its own.
    """

    numbers: dict[str, list[float]]
    """Each column's mean and spread."""
    categories: dict[str, list[str]]

    @classmethod
    def fit(cls, rows: pl.DataFrame) -> "Columns":
        """Find each number's mean and spread, and each other column's common values."""
        numbers, categories = {}, {}
        for column in rows:
            if column.dtype.is_numeric():
                values = _numbers(column)
                if len(known := values[np.isfinite(values)]):
                    numbers[column.name] = [float(known.mean()), float(known.std()) or 1.0]
                continue
            counts = as_text_column(column).alias("value").drop_nulls().value_counts()
            common = counts.filter(pl.col("count") > 1).sort("count", "value", descending=True)
            if common.height:
                categories[column.name] = common["value"].head(_MOST_CATEGORIES).to_list()
        if not numbers and not categories:
            raise NoFeatures(
                "The rows have no column of numbers or repeated values to learn from. Add the "
                "table that describes them, with --text-column if it holds text."
            )
        return cls(numbers, categories)

    def encode(self, rows: pl.DataFrame) -> Any:
        """The rows as a dense (N, D) matrix."""
        parts = []
        for name, (mean, spread) in self.numbers.items():
            values = _numbers(rows[name])
            known = np.isfinite(values)
            parts += [np.where(known, (values - mean) / spread, 0), ~known]
        for name, common in self.categories.items():
            text = as_text_column(rows[name])
            parts += [text.eq_missing(value).to_numpy() for value in common]
        return np.stack(parts, axis=1, dtype=np.float32)


def _numbers(column: pl.Series) -> Any:
    return column.cast(pl.Float64, strict=False).to_numpy()
