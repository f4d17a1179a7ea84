"""Classification's trainer, which serves `train` and `loop`: fit, score on gold, and fill gaps."""

import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from labelwright.active.loop.metrics import FOLDS, Metrics
from labelwright.active.loop.trainer import ACCURACY, TrainedModel, TrainingPlan, Untrainable
from labelwright.classification import diagnostics
from labelwright.classification.committee import MODELS, NETWORK, Member, fit_committee
from labelwright.classification.contents import all_rows, stale_votes_notes, tables, with_image_ids
from labelwright.classification.features import FeatureChoice, Features
from labelwright.classification.label import fill_gaps, make_run
from labelwright.classification.labels import (
    HUMAN,
    STUDENT,
    VOTES,
    CurrentLabels,
    as_labels,
    has_present_classes,
    machine_labels,
    probability_columns,
)
from labelwright.classification.presence import classes_in, is_multi_label
from labelwright.classification.report import overview
from labelwright.classification.scoring import RowScores, score
from labelwright.classification.student import RowStudent
from labelwright.classification.suspects import find_suspects
from labelwright.classification.training_rows import BEST_GUESS, TrainingRows, training_rows
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_text
from labelwright.core.items import fingerprint
from labelwright.core.labels import ACCEPTED
from labelwright.core.progress import Progress
from labelwright.methods.intervals import proportion, unit_sums
from labelwright.methods.splitting import folds_in_order
from labelwright.sources.rows.protocol import GROUP, TEXT
from labelwright.store.loops import Plan, Score, StudentRecord
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training.classifier import Classifier
    from labelwright.training.committee import Stack

# More would drown the answers that contradict the teacher, which are the ones that were paid for.
_PSEUDO_LABELS_A_LABEL = 2
_NOISY_COPIES = 3


@dataclass(frozen=True)
class RowTrainOptions:
    """The options of `train` for rows, under the names of its flags."""

    features: FeatureChoice
    loss: str | None = None
    drop_flagged: bool = False
    only: str | None = None
    unresolved: str = BEST_GUESS
    seed: int = 0
    model: str | None = None


@dataclass(frozen=True)
class RowsTrained(Displayable):
    """The result of `train` for rows: the student, its score on gold, and the run that it made."""

    accuracy: float | None
    """On gold. None without gold, or if multi-label. `scores.recall` has its interval."""
    scores: RowScores | None
    rows: int
    """How many rows it was trained on."""
    human: int
    dropped: int
    features: list[str]
    columns: list[str]
    loss: str
    members: list[Member]
    """What `--model` tuned. Empty for the network."""
    filled: int
    """How many rows with no vote it labelled."""
    run: int
    model: str
    report: str
    seconds: float
    notes: list[str]


@dataclass(frozen=True)
class _Encoded:
    """Every row's features, which all the rounds of a loop share."""

    features: Features
    matrix: Any
    place: Ints
    """Each row's position in `matrix`, or -1 if it has no feature."""
    digest: str


class RowTrainer:
    """The trainer of a classification project. It implements the loop's `Trainer` protocol."""

    metric, noun = ACCURACY, "row"
    usual_batch, enough_to_choose, enough_to_stop = 50, 20, 50
    usual_confidence, sources_compete = 0.9, False

    def __init__(self, workspace: Workspace, options: RowTrainOptions, progress: Progress) -> None:
        self.workspace, self._options, self._progress = workspace, options, progress
        self._model = options.model or NETWORK
        check_choice("model", self._model, MODELS)
        self._is_multi = is_multi_label(workspace)
        if self._is_multi and (options.loss or self._model != NETWORK):
            raise LabelwrightError(
                "Multi-label rows train the network, with a loss that skips the unknown classes. "
                "Leave out --model and --loss."
            )
        if options.loss and self._model != NETWORK:
            raise LabelwrightError(
                f"--loss is for the network, not for --model {self._model}. Leave it out."
            )
        if options.loss:
            check_choice("loss", options.loss, _losses())

    @classmethod
    def for_loop(cls, workspace: Workspace, plan: Plan, progress: Progress) -> Self:
        """A trainer with the options of a loop. Unusable features are refused at once."""
        if len(workspace.ontology().names) < 2:
            raise LabelwrightError("Name at least two classes, such as --classes ham,spam.")
        choice = FeatureChoice(plan.features, None, plan.backbone)
        trainer = cls(workspace, RowTrainOptions(choice, seed=plan.seed), progress)
        _ = trainer._encoded
        return trainer

    def train(self) -> RowsTrained:
        """Train one student on the current labels, score it, and let it label unvoted rows."""
        started, workspace, progress = time.monotonic(), self.workspace, self._progress
        options, run, notes = self._options, run_to_learn_from(workspace, progress), list[str]()
        labels = CurrentLabels(workspace, run, self._rows).table
        rows = self._training_rows(run, labels, notes)
        before = rows.labels.height
        if options.drop_flagged:
            flagged = find_suspects(
                workspace, rows, options.features, options.seed, progress
            ).flagged
            rows = rows.where(~pl.col("id").is_in(flagged["id"].implode()))
        dropped = before - rows.labels.height

        features = Features.fit(workspace, rows.fields, options.features)
        matrix, usable = features.encode(workspace, rows.fields, progress)
        if not usable.all():
            notes.append(f"Labelled rows with nothing readable to learn from: {(~usable).sum():,}.")
            rows = rows.where(pl.Series(usable))
            _check_classes(rows, self._classes, [])
        classifier, members = self._fit(
            matrix, self._targets(rows.labels), rows.labels["unit"].to_numpy(), options.seed
        )
        by_people = rows.labels.filter(pl.col("origin") == HUMAN)["id"]
        if self._is_multi and options.only != "machine":
            by_people = rows.labels.drop_nulls("human")["id"]
        student = self._save(classifier, members, features, by_people, run)

        is_scored = pl.col("truth").is_not_null() & ~pl.col("excluded")
        gold = TrainingRows(self._rows, labels).where(is_scored)
        scores = _score_on_gold(workspace, student, gold, rows, notes, progress)
        notes += diagnostics.kinship_notes(run.row_manifest["sources"], features.models)
        result = overview(workspace, fill_gaps(workspace, run, self._rows, student, progress))
        return RowsTrained(
            accuracy=scores.recall.estimate if scores and not self._is_multi else None,
            scores=scores,
            rows=rows.labels.height,
            human=len(by_people),
            dropped=dropped,
            features=list(features.fitted),
            columns=features.columns,
            loss=student.card["loss"],
            members=members,
            filled=result.origins[STUDENT],
            run=result.run,
            model=as_text(student.folder),
            report=result.report,
            seconds=round(time.monotonic() - started, 2),
            notes=notes,
        )

    def on(self, workspace: Workspace) -> Self:
        """The same trainer on a trial's copy of the project, sharing its features."""
        other = copy(self)
        other.workspace = workspace
        return other

    def items(self) -> pl.DataFrame:
        """Every row but gold and excluded ones. Columns: item, group, and human."""
        group = self._rows.get_column(GROUP, default=pl.lit(None, pl.String))
        labels = self._labels(None).with_columns(group=group).filter(gold=False, excluded=False)
        return labels.select(item="id", group="group", human=pl.col("human").is_not_null())

    def is_student_run(self, run: Run) -> bool:
        """Whether a student filled the run's gaps."""
        return bool(run.row_manifest.get("student"))

    def fit_round(self, plan: TrainingPlan) -> TrainedModel:
        """Train one student of the loop, on labels and votes and the teacher's pseudo-labels."""
        from scipy import sparse

        from labelwright.training.noisy_student import noised_rows

        random, teacher = np.random.default_rng(plan.seed), plan.teacher
        rows = self._learnable(None, plan)
        rows = rows.filter(pl.col("origin").is_in([HUMAN, VOTES]))
        if rows["label"].n_unique() < 2:
            raise Untrainable("The labels to train on hold fewer than two classes.")
        given = rows.height
        targets = self._targets(rows)
        if teacher:
            guessed = self._learnable(teacher, plan).join(rows, on="id", how="anti")
            guessed = guessed.filter(pl.col("score") >= plan.confidence, origin=STUDENT).sort("id")
            if guessed.is_empty():
                raise Untrainable(f"No prediction reaches a confidence of {plan.confidence:g}.")
            # A random share of them, so that they stand for the pool as it is.
            guessed = guessed[random.permutation(guessed.height)[: _PSEUDO_LABELS_A_LABEL * given]]
            numbers = guessed["label"].cast(pl.Enum(self._classes)).to_physical().to_numpy()
            targets = np.vstack([targets, np.eye(len(self._classes))[numbers]])
            rows = pl.concat([rows, guessed])
        matrix, units = self._encoded.matrix[rows["place"].to_numpy()], rows["unit"].to_numpy()
        if teacher and plan.noisy:
            stack = sparse.vstack if sparse.issparse(matrix) else np.vstack
            matrix = stack([noised_rows(matrix, random) for _ in range(_NOISY_COPIES)])
            targets, units = np.tile(targets, (_NOISY_COPIES, 1)), np.tile(units, _NOISY_COPIES)
        classifier, _ = self._fit(matrix, targets, units, plan.seed)
        record = StudentRecord(
            items=rows.height,
            machine_labels=rows.height - given,
            teacher=teacher.id if teacher else None,
            pseudo_labels=teacher is not None,
        )
        return TrainedModel(classifier, record, rows.filter(origin=HUMAN)["id"])

    def evaluate(self, model: "Classifier | Run", items: pl.Series | None) -> Metrics | None:
        """The accuracy of a student or a run against people's labels on `items`, or on gold."""
        rows = self._labels(model if isinstance(model, Run) else None)
        if items is not None:
            rows = rows.filter(pl.col("id").is_in(items.implode())).with_columns(truth="human")
        rows = rows.drop_nulls("truth")
        guesses = rows["label"] if isinstance(model, Run) else self._predict(model, rows)[0]
        return _accuracy(guesses.eq_missing(rows["truth"]).to_numpy(), rows["unit"].to_numpy())

    def differences(self, model: "Classifier", run: Run) -> pl.DataFrame:
        """The unlabelled rows on which student and run differ, weighted by both confidences."""
        rows = self._unlabelled(run).filter(pl.col("place") >= 0)
        guesses, scores = self._predict(model, rows)
        differing = rows.with_columns(difference=pl.col("score") * scores)
        return differing.filter(pl.col("label") != guesses).select(
            item="id", difference="difference"
        )

    def scores(self, run: Run) -> Floats:
        """The run's scores on rows that nobody has labelled."""
        return self._unlabelled(run)["score"].to_numpy()

    def save(self, model: "Classifier", path: Path) -> None:
        """Write a round's student under its features' digest, which added rows would change."""
        model.save(path.with_stem(f"{path.stem}-{self._encoded.digest}"))

    def load(self, path: Path) -> "Classifier | None":
        """A round's student, or None if it is gone or was trained on other features."""
        from labelwright.training.classifier import Classifier

        path = path.with_stem(f"{path.stem}-{self._encoded.digest}")
        return Classifier.load(path) if path.is_file() else None

    def promote(self, model: "Classifier", items: pl.Series, folder: Path) -> Run | None:
        """Save the student as the project's, and seal a run in which it labels unvoted rows."""
        run = self.workspace.runs.get(None)
        student = self._save(model, [], self._encoded.features, items, run)
        return fill_gaps(self.workspace, run, self._rows, student, self._progress)

    def register_final(self, trained: TrainedModel, *, promote: bool) -> str | None:
        """Promote the loop's last student, and give its folder. Only a promoted one is kept."""
        if not promote:
            return None
        self.promote(trained.model, trained.items, Path())
        return as_text(tables(self.workspace).latest_student() or "")

    @property
    def _loss(self) -> str:
        from labelwright.training.classifier import PARTIAL_LOSS

        return PARTIAL_LOSS if self._is_multi else self._options.loss or _losses()[0]

    @cached_property
    def _classes(self) -> list[str]:
        return self.workspace.ontology().names

    @cached_property
    def _rows(self) -> pl.DataFrame:
        return with_image_ids(self.workspace, all_rows(self.workspace), self._progress)

    @cached_property
    def _encoded(self) -> _Encoded:
        workspace, rows = self.workspace, self._rows
        # Fitted on every row that is not gold, which takes no label, and so serves every round.
        free = training_rows(rows, machine_labels(workspace, None, rows), []).fields
        features = Features.fit(workspace, free, self._options.features)
        matrix, usable = features.encode(workspace, rows, self._progress)
        place = np.where(usable, usable.cumsum() - 1, -1)
        return _Encoded(features, matrix, place, fingerprint(features.fitted, self._classes))

    def _training_rows(self, run: Run, labels: pl.DataFrame, notes: list[str]) -> TrainingRows:
        if labels.filter("gold", "taught", origin=VOTES).height:
            raise LabelwrightError(
                f"Run {run.id} learnt from labels that are now gold. Run `labelwright label` first."
            )
        if late := labels.filter(~pl.col("gold"), reason="not_in_run").height:
            notes.append(
                f"{late:,} rows were added after run {run.id}. Run `label` to learn from them."
            )
        notes += stale_votes_notes(self.workspace, run)
        only, unresolved = self._options.only, self._options.unresolved
        rows = training_rows(self._rows, labels, notes, only, unresolved).without_student_labels()
        _check_classes(rows, self._classes, notes)
        return rows

    def _targets(self, labels: pl.DataFrame) -> Floats:
        return labels.select(probability_columns(self._classes)).to_numpy()

    def _fit(
        self, matrix: Any, targets: Floats, units: Ints, seed: int
    ) -> tuple["Classifier | Stack", list[Member]]:
        from labelwright.training.end_model import fit_classifier, fit_multi_label

        if self._is_multi:
            return fit_multi_label(matrix, targets, seed=seed, progress=self._progress), []
        if self._model != NETWORK:
            return fit_committee(self._model, matrix, targets, units, seed, self._progress)
        return fit_classifier(
            matrix, targets, loss=self._loss, seed=seed, progress=self._progress
        ), []

    def _save(
        self,
        classifier: "Classifier | Stack",
        members: list[Member],
        features: Features,
        by_people: pl.Series,
        run: Run,
    ) -> RowStudent:
        is_network = self._model == NETWORK
        card = {
            "run": run.id,
            "features": list(features.fitted),
            "loss": self._loss if is_network else self._model,
            "seed": self._options.seed,
        }
        card |= {} if is_network else {"members": [member.name for member in members]}
        card |= {"multi_label": True} if self._is_multi else {}
        folder = tables(self.workspace).new_folder()
        student = RowStudent(folder, self._classes, features, by_people.to_list(), card)
        student.save(self.workspace, classifier)
        return student

    def _labels(self, run: Run | None) -> pl.DataFrame:
        """Every row, with its `place` in the matrix, or -1 if it has no feature."""
        labels = machine_labels(self.workspace, run, self._rows)
        return labels.with_columns(place=self._encoded.place)

    def _learnable(self, run: Run | None, plan: TrainingPlan) -> pl.DataFrame:
        """The current labels over this run, or the latest, of the rows that may be trained on."""
        labels = CurrentLabels(self.workspace, run, self._rows).table
        rows = training_rows(self._rows, labels.with_columns(place=self._encoded.place), []).labels
        return rows.filter(pl.col("place") >= 0, ~pl.col("id").is_in(plan.held_out.implode()))

    def _unlabelled(self, run: Run) -> pl.DataFrame:
        labels = self._labels(run).filter(gold=False, excluded=False)
        return labels.filter(pl.col("human").is_null()).drop_nulls("label")

    def _predict(self, model: "Classifier", rows: pl.DataFrame) -> tuple[pl.Series, Floats]:
        """Each row's class and its probability. A row with no feature has no class."""
        place, shares = rows["place"].to_numpy(), np.full((rows.height, len(self._classes)), np.nan)
        if (place >= 0).any():
            shares[place >= 0] = model.predict_proba(self._encoded.matrix[place[place >= 0]])
        guesses = as_labels(shares, self._classes)
        return guesses["label"], guesses["score"].to_numpy()


def has_run_sources(run: Run | None) -> bool:
    """Whether a run had rules or models among its sources, and not only added votes and labels."""
    kinds = {source["kind"] for source in run.row_manifest["sources"]} if run else set()
    return bool(kinds - {"votes", "machine"})


def run_to_learn_from(workspace: Workspace, progress: Progress) -> Run:
    """The run whose labels `train` uses.

    Added votes and human labels are resolved afresh. Rules and models run only in `label`.
    """
    if workspace.file.settings.sources or has_run_sources(workspace.runs.latest()):
        run = workspace.runs.get(None)
        if not has_present_classes(workspace, run):
            raise LabelwrightError(
                f"The classes have changed since run {run.id}. Run `labelwright label` again."
            )
        return run
    return make_run(workspace, (), progress, [], with_last_student=False)


def _losses() -> Sequence[str]:
    """The network's losses, the default first. They import torch, which a paused loop must not."""
    from labelwright.training.end_model import LOSSES

    return LOSSES


def _check_classes(rows: TrainingRows, names: list[str], notes: list[str]) -> None:
    if classes_in(rows.labels):
        return _check_both_sides(rows, names, notes)
    present = set(rows.labels["label"].unique())
    if len(present) < 2:
        raise LabelwrightError(
            f"The {rows.labels.height:,} rows to train on have "
            f"{f'only the class {min(present)!r}' if present else 'no label'}; gold is never "
            "among them. Add rules, votes or human labels for at least two classes."
        )
    if absent := [name for name in names if name not in present]:
        notes.append(f"No training row is of {listed(absent)}, so the student will not learn it.")
    return None


def _check_both_sides(rows: TrainingRows, names: list[str], notes: list[str]) -> None:
    from labelwright.training.end_model import learnable

    learnt = learnable(rows.labels.select(probability_columns(names)).to_numpy())
    if not learnt.any():
        raise LabelwrightError(
            f"No class is present on one of the {rows.labels.height:,} rows to train on and absent "
            "on another, and unknown is never taken as absent. Review some rows, or give a rule "
            "`exhaustive: true`."
        )
    if one_sided := [name for name, can in zip(names, learnt, strict=True) if not can]:
        notes.append(
            "Classes that the student leaves unknown, as no training row has them or none is known "
            f"to lack them: {listed(one_sided)}."
        )


def _score_on_gold(
    workspace: Workspace,
    student: RowStudent,
    gold: TrainingRows,
    training: TrainingRows,
    notes: list[str],
    progress: Progress,
) -> RowScores | None:
    if gold.labels.is_empty():
        return None
    if TEXT in gold.fields:
        repeats = gold.fields[TEXT].is_in(training.fields[TEXT].implode()).sum()
        if repeats:
            notes.append(f"Gold rows with the same text as a training row: {repeats:,}.")
    guesses = as_labels(student.predict(workspace, gold.fields, progress), student.classes)
    accept = workspace.file.settings.policy.accept
    if names := classes_in(gold.labels):
        shares = guesses.select(probability_columns(names))
        sure_of = ((shares[f"p_{name}"] >= accept).alias(f"is_{name}") for name in names)
        has_any = pl.when(pl.any_horizontal(one.is_not_null() for one in shares)).then(pl.lit(""))
        return score(gold.labels.with_columns(*shares, *sure_of, label=has_any), names)
    sure = pl.col("score") >= accept
    guesses = guesses.select(
        "label", state=pl.when(sure).then(pl.lit(ACCEPTED)).otherwise(pl.lit(""))
    )
    return score(guesses.hstack(gold.labels.select("truth", "unit")), student.classes)


def _accuracy(right: Bools, units: Ints) -> Metrics | None:
    """Accuracy, from whether each row is right and the unit that it belongs to."""
    if not len(right):
        return None
    counts = np.stack([right, np.ones(len(right))], axis=1)
    share = proportion(right, units)
    folds = unit_sums(counts, folds_in_order(units, FOLDS))
    hits, totals = (folds.sum(axis=0) - folds).T
    score = Score(value=share.estimate or 0, low=share.low, high=share.high, items=len(right))
    return Metrics(score, hits / totals.clip(1))
