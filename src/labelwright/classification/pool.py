"""Classification's pool for `pick`: its rows, their features, its strategies and its default.

Gold is never among them.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from types import MappingProxyType
from typing import Any

import numpy as np
import polars as pl

from labelwright.active.picking.pool import (
    DEFAULT,
    MOST_TO_FIT,
    Candidates,
    Choose,
    Classified,
    NothingToRankBy,
    Pool,
    Strategy,
    as_picks,
)
from labelwright.active.picking.strategies import (
    COVERAGE,
    DOUBT,
    MOST_EXAMPLES_A_CLASS,
    RANDOM_SHARE,
    SHARED,
    ranking,
    refuse_gold_example,
    suspect_picks,
)
from labelwright.classification.access import row_pool
from labelwright.classification.contents import all_rows, row_key, with_image_ids
from labelwright.classification.features import FeatureChoice, Features
from labelwright.classification.human_labels import open_disputes, with_people
from labelwright.classification.labels import (
    HUMAN,
    VOTES,
    CurrentLabels,
    probability_columns,
)
from labelwright.classification.presence import is_multi_label, presence
from labelwright.classification.student import RowStudent
from labelwright.classification.suspects import find_suspects
from labelwright.classification.training_rows import training_rows
from labelwright.core.arrays import Floats, Ints
from labelwright.core.batch import positions
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import fingerprint
from labelwright.sources.rows.protocol import IMAGE, TEXT
from labelwright.store.workspace import Workspace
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
    """The rows' feature space: the features that `train` would use, scaled."""

    def __init__(self, pool: Pool, rows: pl.DataFrame, choice: FeatureChoice) -> None:
        self._pool, self._rows, self._choice = pool, rows, choice
        if not {TEXT, IMAGE} & set(rows.columns) and (prose := _prose_column(rows)):
            pool.notes.append(
                f"The words in column {prose!r} are not read. If they matter, add the table again "
                "with --text-column naming it."
            )

    @cached_property
    def matrix(self) -> Any:
        """(N, D) the rows' features. Term counts are cached, as they take most of a pick's time."""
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

    def encode(self, rows: pl.DataFrame) -> Any:
        """The features of other rows, in the same space."""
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
# When every row is picked, only the order is at stake, and the rest follow at random.
_MOST_ROWS_TO_ORDER = 1000
# Early and late. Once a table's classes are mapped out, what is left to learn is their borders.
_LABELS_A_CLASS, _BREADTH, _WEIGHT_OF_TREES = (15, 25), (10.0, 2.0), (0.5, 0.2)


class RowUnits(Classified):
    """The rows of a pool, as units with features and class probabilities."""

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
        rows = training_rows(fields, CurrentLabels(workspace, rows=fields).machine, [])
        self.every_row = fields
        self._rows = rows.where(pl.col("id").is_in(pl.concat([free, pool.seen]).implode()))
        self.pool, self.items, self.n_classes = pool, self._rows.labels["id"], len(pool.classes)
        self.candidates = self.items.filter(self.items.is_in(free.implode()))
        self.labels = self._given()

    def _given(self) -> Ints:
        given = self._rows.labels["human"].cast(pl.String)
        return positions(given, pl.Series(self.pool.classes, dtype=pl.String))

    @property
    def features(self) -> Any:
        """(U, D) each row's scaled features."""
        return self.space.matrix

    @cached_property
    def probabilities(self) -> Floats:
        """(U, K) class probabilities, blending the votes, the student and a linear model."""
        return self.blended(lambda: self.refitted("linear"))

    def blended(self, refit: Callable[[], Floats]) -> Floats:
        """(U, K) the mean probabilities of a refitted model, the votes and the student.

        Each counts only where it has an opinion. The student counts by the share of today's answers
        that it was trained on.
        """
        opinions = [(self.votes, 1.0)]
        # A zero-shot run has learned from the answers itself, and knows the classes they lack.
        if not self.is_zero_shot:
            with suppress(NothingToRankBy):
                opinions.append((refit(), 1.0))
        if self._student:
            answered = self.items.filter(self.labels >= 0)
            share = int(answered.is_in(self._student.taught).sum()) / max(len(answered), 1)
            opinions.append((self._by_student, share**2 if len(answered) else 1.0))
        total = sum(weight * np.nan_to_num(shares) for shares, weight in opinions)
        if self.n_classes < 2 or not np.any(total):
            raise NothingToRankBy("votes, or people's labels of two classes")
        from labelwright.methods.class_arrays import normalised

        return normalised(np.asarray(total))

    @cached_property
    def is_zero_shot(self) -> bool:
        """Whether zero-shot models took part in the latest run."""
        run = self.pool.workspace.runs.latest()
        return bool(run and "zero_shot" in run.row_manifest)

    @cached_property
    def votes(self) -> Floats:
        """(U, K) the label model's probabilities, or NaN where no source voted."""
        labels = self._rows.labels
        if self.n_classes < 2:
            return np.full((labels.height, 1), np.nan)
        shares = labels.select(probability_columns(self.pool.classes)).to_numpy()
        return np.where(labels["origin"].eq_missing(VOTES).to_numpy()[:, None], shares, np.nan)

    def model_alone(self) -> Floats:
        """(U, K) the student's probabilities, or those of a model fitted to labels and votes."""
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
        """(U,) each row's lead over its second class, or its score less the given threshold."""
        second, first = np.partition(self.probabilities, -2, axis=1)[:, -2:].T
        return first / (first + second) - 0.5 if threshold is None else first - threshold

    @cached_property
    def space(self) -> RowSpace:
        """The feature space, with the student's kinds of feature since the user chose those."""
        choice = self._student.features.choice if self._student else FeatureChoice()
        return RowSpace(self.pool, self._rows.fields, choice)

    @cached_property
    def _student(self) -> RowStudent | None:
        student = RowStudent.latest(self.pool.workspace)
        return student if student and student.fits(self.pool.workspace, self._rows.fields) else None

    @cached_property
    def _by_student(self) -> Floats:
        assert self._student
        return self._student.predict(self.pool.workspace, self._rows.fields, self.pool.progress)


class MultiLabelUnits(RowUnits):
    """Multi-label rows, each as the question of whether its most doubtful class is present."""

    def _given(self) -> Ints:
        """Of the class on which people's answers are most even, for a strategy that fits one."""
        self.n_classes, self._said = 2, presence(self._rows.labels, self.pool.classes, "human")
        rarer = np.minimum((self._said == 0).sum(axis=0), (self._said == 1).sum(axis=0))
        return self._said[:, rarer.argmax()].astype(int)

    @cached_property
    def _by_run(self) -> Floats:
        return self._rows.labels.select(probability_columns(self.pool.classes)).to_numpy()

    @cached_property
    def _shares(self) -> Floats:
        """(U, K) the mean of the run's probability and a linear model's; 0.5 with neither."""
        opinions = [self._by_run]
        with suppress(NothingToRankBy):
            opinions.append(self._fitted("linear", self._said))
        known = (~np.isnan(opinions)).sum(axis=0)
        if not known.any():
            raise NothingToRankBy("votes, or a class that people have given and denied")
        # A class of which nothing is known anywhere tells no row from another.
        unknown = np.where(known.any(axis=0), 0.5, 0.0)
        shares = np.where(known, np.nansum(opinions, axis=0) / known.clip(1), unknown)
        return np.where(self._said >= 0, self._said, shares)

    def _in_doubt(self, shares: Floats) -> Floats:
        """(U, K) -> (U, 2) the absence and presence of each row's most doubtful class."""
        own = shares[np.arange(len(shares)), abs(self._shares - 0.5).argmin(axis=1)]
        return np.column_stack([1 - own, own])

    def _fitted(self, member: str, given: Ints, **options: Any) -> Floats:
        """(U, K) by a model for each class that is both given and denied, and else NaN."""
        from labelwright.methods.selection.members import beliefs, fit_member

        shares = np.full(given.shape, np.nan)
        for place, own in enumerate(given.T):
            rows = np.flatnonzero(own >= 0)
            rows = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_TO_FIT])
            if len(np.unique(own[rows])) == 2:
                model = fit_member(member, self.features[rows], own[rows].astype(int), **options)
                shares[:, place] = beliefs(model, self.features, 2)[:, 1]
        if np.isnan(shares).all():
            raise NothingToRankBy("a class that is present on some rows and absent on others")
        return shares

    def blended(self, refit: Callable[[], Floats]) -> Floats:
        """(U, 2) the probabilities of the run and of a linear model, averaged."""
        return self._in_doubt(self._shares)

    def refitted(self, member: str, *, balanced: bool = False) -> Floats:
        """(U, 2) the probabilities by models of this sort, fitted to the answers so far."""
        return np.nan_to_num(self._in_doubt(self._fitted(member, self._said)), nan=0.5)

    @cached_property
    def votes(self) -> Floats:
        """(U, 2) the run's probabilities, or NaN where it has none."""
        return self._in_doubt(self._by_run)

    def model_alone(self) -> Floats:
        """(U, 2) the probabilities of linear models that are fitted to labels and votes."""
        weak = np.where(np.isnan(self._by_run), -1, self._by_run > 0.5)
        shares = self._fitted("linear", np.where(self._said >= 0, self._said, weak), setting=1)
        return np.nan_to_num(self._in_doubt(shares), nan=0.5)


def _units(pool: Pool, budget: int, generator: np.random.Generator) -> RowUnits:
    is_multi = is_multi_label(pool.workspace) and pool.classes
    return (MultiLabelUnits if is_multi else RowUnits)(pool, budget, generator)


def by_default(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    """The `auto` strategy: cover the rows in doubt, or all rows while there is no model."""
    from labelwright.methods.feature_scaling import looks_like_a_table
    from labelwright.methods.selection import coverage, doubtful_coverage, margin

    rows = _units(pool, budget, generator)
    if budget >= pool.items.height:
        budget = min(budget, _MOST_ROWS_TO_ORDER)
    try:
        doubt = margin(rows.blended(lambda: _refit(rows)))
    except NothingToRankBy:
        return as_picks(rows.items[coverage(rows.features, budget, rows.seen, generator)], COVERAGE)
    try:
        features = rows.features
    except NothingToRankBy:
        return as_picks(rows.ranked(doubt, budget, generator), DOUBT)
    breadth = _by_stage(rows, _BREADTH) if looks_like_a_table(features) else _BREADTH[0]
    breadth = (
        _BREADTH[1] if rows.is_zero_shot else breadth
    )  # The names have mapped the classes out.
    chosen = doubtful_coverage(features, doubt, budget, rows.seen, generator, breadth=breadth)
    return as_picks(rows.items[chosen], DOUBT)


def _refit(rows: RowUnits) -> Floats:
    """Probabilities from the answers so far. Trees join the linear model only for columns."""
    from labelwright.methods.feature_scaling import looks_like_a_table

    if not looks_like_a_table(rows.training_data()[0]):
        return rows.refitted("linear", balanced=True)
    trees = _by_stage(rows, _WEIGHT_OF_TREES)
    return (1 - trees) * rows.refitted("linear") + trees * rows.refitted("extra-trees")


def _by_stage(rows: RowUnits, early_and_late: tuple[float, float]) -> float:
    a_class = np.count_nonzero(rows.labels >= 0) / rows.n_classes
    return float(np.interp(a_class, _LABELS_A_CLASS, early_and_late))


def in_disagreement(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    """The rows on which the model differs most from the label model's votes."""
    from labelwright.methods.selection import disagreement

    rows = _units(pool, budget, generator)
    voted = ~np.isnan(rows.votes[:, 0])
    if not voted.any():
        raise NothingToRankBy("votes from `label` to set a model against")
    scores = np.zeros(len(voted))
    scores[voted] = disagreement(rows.model_alone()[voted], rows.votes[voted])
    return as_picks(rows.ranked(scores, budget, generator), "disagreement")


def suspect_rows(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    """The rows whose human label is likeliest to be wrong."""
    workspace, progress = pool.workspace, pool.progress
    fields = with_image_ids(workspace, all_rows(workspace), progress)
    rows = training_rows(fields, CurrentLabels(workspace, rows=fields).table, [], HUMAN)
    if not rows.labels.height:
        raise LabelwrightError("No row has a person's label to check. Review or add some first.")
    flagged = find_suspects(workspace, rows, FeatureChoice(), 0, progress).flagged
    suspects = {
        item: [{"class": label, "why": "labelled earlier, and in doubt"} for (label,) in labels]
        for item, labels in flagged["id", "label"].rows_by_key("id").items()
    }
    return suspect_picks(pool, suspects, budget)


def _raising(kind: type[Exception], message: str) -> Choose:
    def choose(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
        raise kind(message)

    return choose


_NO_BOXES = _raising(
    LabelwrightError, "`mirror` compares boxes, and this project has rows. Use `entropy`."
)
_NO_EVENTS = _raising(
    LabelwrightError, "`events` picks frames, and this project has rows. Use `entropy`."
)


class RowPool(Pool):
    """The pool of a classification project: its rows."""

    strategies = MappingProxyType(
        {
            DEFAULT: ranking(by_default, random_share=RANDOM_SHARE),
            **SHARED,
            "suspects": Strategy(suspect_rows, rechecks=True),
            "disagreement": ranking(in_disagreement),
            # These are for images. They are listed so that the user is told why they fail.
            "mirror": ranking(_NO_BOXES),
            "hindsight": Strategy(_raising(NothingToRankBy, "a tracked clip"), fills=True),
            "events": Strategy(_NO_EVENTS, takes=("events",)),
        }
    )

    @classmethod
    def candidates(cls, workspace: Workspace, notes: list[str]) -> Candidates:
        """Every row. One whose answer has lost its class, or lacks one, may be picked again."""
        # A whole answer that leaves a class unknown is final, until the classes change.
        recent = workspace.answers.since_ontology(workspace.ontology().version, ("item", "ruling"))
        final = [*(answer.item for answer in recent), *open_disputes(workspace)]
        answered = pl.col("item").is_in(workspace.answers.items().implode())
        answered &= pl.col("human") | pl.col("gold") | pl.col("item").is_in(final)
        rows = row_pool(workspace).select(
            "item", "id", "group", "gold", "human", answered=answered & ~pl.col("class_removed")
        )
        return Candidates(rows, workspace.ontology().names)

    def classified(
        self, budget: int, generator: np.random.Generator, *, with_features: bool
    ) -> RowUnits:
        """The rows, with the probabilities of the votes, the student and a refitted model."""
        return self.embedded(budget, generator)

    def embedded(self, budget: int, generator: np.random.Generator) -> RowUnits:
        """The rows, with the features that `train` would use."""
        if self.options.boxes:
            raise LabelwrightError(
                "--boxes is for images, and this project has rows. Leave it out."
            )
        return _units(self, budget, generator)

    def examples(self, generator: np.random.Generator) -> tuple[RowUnits, Any, pl.Series]:
        """Every row, the example rows' features, and the example rows' keys."""
        units = self.embedded(0, generator)
        rows = _example_rows(self, units.every_row, self.options.examples)
        return units, units.space.encode(rows), rows["id"]


def _example_rows(pool: Pool, rows: pl.DataFrame, examples: Sequence[str]) -> pl.DataFrame:
    people, wanted = with_people(pool.workspace, rows), []
    for example in examples:
        own = people.filter(pl.col("id") == pl.lit(row_key(pool.workspace, example), pl.String))
        if entry := pool.workspace.ontology().find(example):
            has_it = people.get_column(f"human_{entry.name}", default=people["human"] == entry.name)
            labelled = people.filter(has_it).head(MOST_EXAMPLES_A_CLASS)
            own = own if own.height else labelled
        if own.is_empty():
            raise LabelwrightError(
                f"The example {example!r} is neither a row's id nor a class that people have "
                "given a row. Give ids from the table."
            )
        refuse_gold_example(example, own["gold"].any())
        wanted += own["id"].to_list()
    return rows.filter(pl.col("id").is_in(wanted))
