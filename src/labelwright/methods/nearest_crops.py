"""Name a box after the human-labelled crops that it is most like."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from labelwright.core.arrays import Floats

_NEIGHBOURS = 3
# A closer call than this, in cosine similarity, leaves the box at its parent class.
_MARGIN = 0.03


def nearest_class(crop: Floats, references: Mapping[str, Floats]) -> tuple[str, float] | None:
    """The class whose references a crop is most similar to, and that similarity.

    None if it is a close call. All are unit vectors: `crop` is (D,), and each reference (N, D).

    Every class has a reference, and is judged by as many neighbours as the rarest has.
    """
    count = min(_NEIGHBOURS, *map(len, references.values()))
    similarity = {
        name: float(np.sort(vectors @ crop)[-count:].mean()) for name, vectors in references.items()
    }
    first, second, *_ = sorted(similarity, key=similarity.__getitem__, reverse=True)
    return (first, similarity[first]) if similarity[first] - similarity[second] >= _MARGIN else None


def renamed(candidates: pl.DataFrame, verdicts: pl.DataFrame) -> pl.DataFrame:
    """Candidates with the classes that a namer's claims give them."""
    if not verdicts.height:
        return candidates
    named = verdicts.select("item", claim="about", named="class")
    return (
        candidates.join(named, on=["item", "claim"], how="left", maintain_order="left")
        .with_columns(
            *(pl.coalesce("named", column).alias(column) for column in ("name", "class")),
            pl.col("classes_compete", "parent_class") & pl.col("named").is_null(),
        )
        .drop("named")
    )
