"""Where rows lie: the features that `train` would use, scaled."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import polars as pl

from labelwright.active.picking.pool import Classified, NothingToRankBy, Pool
from labelwright.classification.contents import all_rows, with_image_ids
from labelwright.classification.features import FeatureChoice, Features
from labelwright.classification.labels import VOTES, machine_labels, probability_columns
from labelwright.classification.student import RowStudent
from labelwright.classification.training_rows import training_rows
from labelwright.core.arrays import Floats
from labelwright.core.batch import positions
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


_USUAL_SAMPLE, _USUAL_SAMPLE_OF_IMAGES = 50_000, 2_000
_CANDIDATES_A_PICK = 4


class RowUnits(Classified):
    def __init__(self, pool: Pool, budget: int, generator: np.random.Generator) -> None:
        """`budget` sizes the sample of a large pool; 0 examines every row."""
        workspace, fields = pool.workspace, all_rows(pool.workspace)
        usual = _USUAL_SAMPLE_OF_IMAGES if IMAGE in fields else _USUAL_SAMPLE
        most = pool.options.sample or (budget and max(usual, _CANDIDATES_A_PICK * budget))
        free = pool.items["item"]
        if 0 < most < len(free):
            pool.notes.append(f"Examined {most:,} of {len(free):,} rows; --sample sets how many.")
            # The same images each round, so that their embeddings are in the cache.
            order = free.hash().arg_sort() if IMAGE in fields else generator.permutation(len(free))
            free = free.gather(order[:most])
        fields = with_image_ids(workspace, fields, pool.progress)
        rows = training_rows(fields, machine_labels(workspace, workspace.runs.latest(), fields), [])
        self.every_row = fields
        self._rows = rows.where(pl.col("id").is_in(pl.concat([free, pool.seen]).implode()))
        self.pool, self.items, self.n_classes = pool, self._rows.labels["id"], len(pool.classes)
        self.candidates = self.items.filter(self.items.is_in(free.implode()))
        given = self._rows.labels["human"].cast(pl.String)
        self.labels = positions(given, pl.Series(pool.classes, dtype=pl.String))

    @property
    def features(self) -> Any:
        return self.space.matrix

    @cached_property
    def probabilities(self) -> Floats:
        return self.blended(lambda: self.refitted("linear"))

    def blended(self, refit: Callable[[], Floats]) -> Floats:
        """(U, K) the mean of a refitted model, the votes and the student, where each speaks.

        The student counts by the share of today's answers that it learnt from.
        """
        opinions = [(self.votes, 1.0)]
        with suppress(NothingToRankBy):
            opinions.append((refit(), 1.0))
        if self._student:
            answered = self.items.filter(self.labels >= 0)
            learnt = int(answered.is_in(self._student.taught).sum()) / max(len(answered), 1)
            opinions.append((self._by_student, learnt**2 if len(answered) else 1.0))
        total = sum(weight * np.nan_to_num(shares) for shares, weight in opinions)
        if self.n_classes < 2 or not np.any(total):
            raise NothingToRankBy("votes, or people's labels of two classes")
        from labelwright.methods.class_arrays import normalised

        return normalised(np.asarray(total))

    @cached_property
    def votes(self) -> Floats:
        """(U, K) by the label model, or NaN where no source voted."""
        labels = self._rows.labels
        if self.n_classes < 2:
            return np.full((labels.height, 1), np.nan)
        shares = labels.select(probability_columns(self.pool.classes)).to_numpy()
        return np.where(labels["origin"].eq_missing(VOTES).to_numpy()[:, None], shares, np.nan)

    def model_alone(self) -> Floats:
        """(U, K) by the student, or else by a model fitted to people's labels and the votes."""
        from labelwright.methods.class_arrays import normalised
        from labelwright.methods.selection.members import beliefs, fit_member

        if self._student:
            return normalised(np.nan_to_num(self._by_student))
        weak = np.where(np.isnan(self.votes[:, 0]), -1, self.votes.argmax(axis=1))
        given = np.where(self.labels >= 0, self.labels, weak)
        if len(np.unique(given[given >= 0])) < 2:
            raise NothingToRankBy("votes or labels of two classes")
        # Held back hard, or it would learn each vote by heart and never differ from one.
        model = fit_member("linear", self.features[given >= 0], given[given >= 0], setting=1)
        return beliefs(model, self.features, self.n_classes)

    def gaps(self, threshold: float | None) -> Floats:
        second, first = np.partition(self.probabilities, -2, axis=1)[:, -2:].T
        return first / (first + second) - 0.5 if threshold is None else first - threshold

    @cached_property
    def space(self) -> RowSpace:
        """Of the student's kinds of feature, since the user chose those."""
        choice = self._student.features.choice if self._student else FeatureChoice()
        return RowSpace(self.pool, self._rows.fields, choice)

    @cached_property
    def _student(self) -> RowStudent | None:
        student = RowStudent.latest(self.pool.workspace)
        return student if student and student.fits(self.pool.classes, self._rows.fields) else None

    @cached_property
    def _by_student(self) -> Floats:
        assert self._student
        return self._student.predict(self.pool.workspace, self._rows.fields, self.pool.progress)
