"""Where rows lie: the features that `train` would use, scaled."""

from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import polars as pl

from labelwright.active.picking.pool import NothingToRankBy, Pool
from labelwright.classification.features import FeatureChoice, Features
from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import fingerprint
from labelwright.sources.rows.protocol import IMAGE, TEXT
from labelwright.training.row_encoders import NoFeatures

_SOURCE, _LAYOUT_VERSION = "picked-terms", 1
_SPARSE_PARTS = ("data", "indices", "indptr")
_ROWS_TO_TELL_PROSE = 1000


def _prose_column(rows: pl.DataFrame) -> str | None:
    """The first whose values mostly differ and have several words, unlike a category's."""
    for column in rows.head(_ROWS_TO_TELL_PROSE).drop("id").select(pl.col(pl.String)):
        values = column.drop_nulls()
        if 2 * values.unique().str.contains(r"\w \w+ \w").sum() > len(values):
            return column.name
    return None


class RowSpace:
    def __init__(self, pool: Pool, rows: pl.DataFrame, choice: FeatureChoice) -> None:
        self._pool, self._rows, self._choice = pool, rows, choice
        if not {TEXT, IMAGE} & set(rows.columns) and (prose := _prose_column(rows)):
            pool.notes.append(
                f"The words in column {prose!r} are not read. If they matter, add the table again "
                "with --text-column naming it."
            )

    @cached_property
    def matrix(self) -> Any:
        """(N, D). Counting terms is most of a pick's time, so the next round finds them cached."""
        from scipy import sparse

        cache, hashes = self._pool.workspace.cache, self._rows.hash_rows().to_numpy()
        described = (repr(self._choice), self._rows.columns, pl.__version__)
        key = fingerprint(_LAYOUT_VERSION, sha256(hashes.tobytes()).hexdigest(), *described)
        if (stored := cache.get(_SOURCE, "latest")) and stored["key"] == key:
            parts = tuple(stored[part] for part in _SPARSE_PARTS)
            return sparse.csr_array(parts, tuple(stored["shape"]))
        matrix = self._scaled[0]
        if sparse.issparse(matrix) and not self._encoder.models:
            arrays = {part: np.asarray(getattr(matrix, part)) for part in (*_SPARSE_PARTS, "shape")}
            cache.put(_SOURCE, "latest", arrays | {"key": np.array(key)})
        return matrix

    def placed(self, rows: pl.DataFrame) -> Any:
        """Other rows, in the same space."""
        from labelwright.methods.selection.members import rescaled

        matrix, usable = self._encoder.encode(self._pool.workspace, rows, self._pool.progress)
        if not usable.all():
            blank = rows["id"].filter(~usable)[0]
            raise LabelwrightError(f"Row {blank!r} has nothing to compare. Choose another example.")
        return rescaled(matrix, *self._scaled[1:])

    @cached_property
    def _encoder(self) -> Features:
        try:
            return Features.fit(self._pool.workspace, self._rows, self._choice)
        except NoFeatures:
            raise NothingToRankBy("text, images or columns that describe the rows") from None

    @cached_property
    def _scaled(self) -> tuple[Any, Floats, Floats]:
        """A row with nothing readable lies at the origin."""
        from scipy import sparse

        from labelwright.methods.feature_scaling import scaled

        matrix, usable = self._encoder.encode(self._pool.workspace, self._rows, self._pool.progress)
        if not usable.any():
            raise NothingToRankBy("rows whose text, image or columns can be read")
        matrix, centre, scale = scaled(matrix)
        if not usable.all():
            places = sparse.eye_array(len(usable), dtype=np.float32, format="csc")[:, usable]
            matrix = places @ matrix
        return (sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix), centre, scale
