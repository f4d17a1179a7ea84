"""The loop's students for rows and whole images."""

from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from labelwright.active.loop import metrics
from labelwright.active.loop.trainer import TrainedModel, TrainingPlan, Untrainable
from labelwright.classification.contents import all_rows, tables, with_image_ids
from labelwright.classification.features import FeatureChoice, Features
from labelwright.classification.label import fill_gaps, make_run
from labelwright.classification.labels import (
    HUMAN,
    STUDENT,
    VOTES,
    as_labels,
    machine_labels,
    overlaid,
    probability_columns,
)
from labelwright.classification.report import overview
from labelwright.classification.student import RowStudent
from labelwright.classification.training_rows import training_rows
from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.sources.rows.protocol import GROUP
from labelwright.store.loops import Plan, StudentRecord
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training.classifier import Classifier

# More would drown the answers that contradict the teacher, which are the ones that were paid for.
_PSEUDO_LABELS_A_LABEL = 2
_NOISY_COPIES = 3


class RowSchool:
    metric, noun = "accuracy", "row"
    usual_batch, enough_to_choose, enough_to_stop = 50, 20, 50
    sources_compete = False

    def __init__(self, workspace: Workspace, plan: Plan, progress: Progress) -> None:
        self.workspace, self._plan, self._progress = workspace, plan, progress
        self.confidence = plan.confidence or 0.9
        self._names = workspace.ontology().names
        if len(self._names) < 2:
            raise LabelwrightError("Name at least two classes, such as --classes ham,spam.")
        self._fields = with_image_ids(workspace, all_rows(workspace), progress)
        free = training_rows(self._fields, machine_labels(workspace, None, self._fields), []).fields
        # Fitted on every row that is not gold, which takes no label, and so serves every round.
        choice = FeatureChoice(plan.features, None, plan.backbone)
        self._features = Features.fit(workspace, free, choice)
        self._matrix, usable = self._features.encode(workspace, self._fields, progress)
        self._place = np.where(usable, usable.cumsum() - 1, -1)
        self._digest = fingerprint(self._features.learnt, self._names)

    def on(self, workspace: Workspace) -> "RowSchool":
        other = copy(self)
        other.workspace = workspace
        return other

    def relabel(self) -> Run | None:
        workspace, last = self.workspace, self.workspace.runs.latest()
        if not workspace.file.settings.sources:
            kinds = {source["kind"] for source in last.row_manifest["sources"]} if last else set()
            if kinds - {"votes", "machine"}:
                return last  # Its sources were handed over in Python, and are not here to run.
            if not (tables(workspace).all("votes", "machine") or self.pool()["human"].any()):
                return None
        return make_run(workspace, (), self._progress, [], with_last_student=False)

    def pool(self) -> pl.DataFrame:
        group = self._fields.get_column(GROUP, default=pl.lit(None, pl.String))
        labels = self._labels(None).with_columns(group=group).filter(~pl.col("gold"))
        return labels.select(item="id", group="group", human=pl.col("human").is_not_null())

    def is_students(self, run: Run) -> bool:
        return bool(run.row_manifest.get("student"))

    def train(self, syllabus: TrainingPlan) -> TrainedModel:
        from scipy import sparse

        from labelwright.training.end_model import fit_classifier
        from labelwright.training.noisy_student import noised_rows

        random, teacher = np.random.default_rng(syllabus.seed), syllabus.teacher
        rows = self._learnable(self.workspace.runs.latest(), syllabus)
        rows = rows.filter(pl.col("origin").is_in([HUMAN, VOTES]))
        if rows["label"].n_unique() < 2:
            raise Untrainable("The labels that can be learnt from hold fewer than two classes.")
        given = rows.height
        targets = rows.select(probability_columns(self._names)).to_numpy()
        if teacher:
            guessed = self._learnable(teacher, syllabus).join(rows, on="id", how="anti")
            guessed = guessed.filter(pl.col("score") >= self.confidence, origin=STUDENT).sort("id")
            if guessed.is_empty():
                raise Untrainable(f"No prediction reaches a confidence of {self.confidence:g}.")
            # A random share of them, so that they stand for the pool as it is.
            guessed = guessed[random.permutation(guessed.height)[: _PSEUDO_LABELS_A_LABEL * given]]
            numbers = guessed["label"].cast(pl.Enum(self._names)).to_physical().to_numpy()
            targets = np.vstack([targets, np.eye(len(self._names))[numbers]])
            rows = pl.concat([rows, guessed])
        matrix = self._matrix[rows["place"].to_numpy()]
        if teacher and self._plan.self_training == "noisy":
            stack = sparse.vstack if sparse.issparse(matrix) else np.vstack
            matrix = stack([noised_rows(matrix, random) for _ in range(_NOISY_COPIES)])
            targets = np.tile(targets, (_NOISY_COPIES, 1))
        classifier = fit_classifier(matrix, targets, seed=syllabus.seed, progress=self._progress)
        record = StudentRecord(
            items=rows.height,
            machine_labels=rows.height - given,
            teacher=teacher.id if teacher else None,
            pseudo_labels=teacher is not None,
        )
        return TrainedModel(classifier, record, rows.filter(origin=HUMAN)["id"])

    def grade(self, model: "Classifier | Run", items: pl.Series | None) -> metrics.Metrics | None:
        rows = self._labels(model if isinstance(model, Run) else None)
        if items is not None:
            rows = rows.filter(pl.col("id").is_in(items.implode())).with_columns(truth="human")
        rows = rows.drop_nulls("truth")
        guesses = rows["label"] if isinstance(model, Run) else self._predict(model, rows)[0]
        return metrics.accuracy(
            guesses.eq_missing(rows["truth"]).to_numpy(), rows["unit"].to_numpy()
        )

    def differences(self, model: "Classifier", run: Run) -> pl.DataFrame:
        """The surer both are of their different classes, the greater."""
        rows = self._unlabelled(run).filter(pl.col("place") >= 0)
        guesses, scores = self._predict(model, rows)
        differing = rows.with_columns(difference=pl.col("score") * scores)
        return differing.filter(pl.col("label") != guesses).select(
            item="id", difference="difference"
        )

    def scores(self, run: Run) -> Floats:
        return self._unlabelled(run)["score"].to_numpy()

    def save(self, model: "Classifier", path: Path) -> None:
        """With its features' digest, as rows that are added later change what the columns mean."""
        model.save(path.with_stem(f"{path.stem}-{self._digest}"))

    def load(self, path: Path) -> "Classifier | None":
        from labelwright.training.classifier import Classifier

        path = path.with_stem(f"{path.stem}-{self._digest}")
        return Classifier.load(path) if path.is_file() else None

    def promote(self, model: "Classifier", taught: pl.Series, folder: Path) -> Run | None:
        workspace, features = self.workspace, self._features
        run = workspace.runs.get(None)
        card = {"run": run.id, "features": list(features.learnt), "loss": "soft-ce"}
        card |= {"seed": self._plan.seed}
        student = RowStudent(
            tables(workspace).new_folder(), self._names, features, taught.to_list(), card
        )
        student.save(workspace, model)
        return fill_gaps(workspace, run, self._fields, student, self._progress)

    def graduate(self, pupil: TrainedModel, *, promote: bool) -> str | None:
        """A student for rows is kept only as the one that fills gaps."""
        if not promote:
            return None
        self.promote(pupil.model, pupil.taught, Path())
        return as_text(tables(self.workspace).latest_student() or "")

    def write_report(self) -> None:
        overview(self.workspace, self.workspace.runs.get(None))

    def _labels(self, run: Run | None) -> pl.DataFrame:
        """Every row, with its `place` in the matrix, or -1 if it has no feature."""
        return machine_labels(self.workspace, run, self._fields).with_columns(place=self._place)

    def _learnable(self, run: Run | None, syllabus: TrainingPlan) -> pl.DataFrame:
        rows = training_rows(self._fields, overlaid(self._labels(run), self._names), []).labels
        return rows.filter(pl.col("place") >= 0, ~pl.col("id").is_in(syllabus.held_out.implode()))

    def _unlabelled(self, run: Run) -> pl.DataFrame:
        return (
            self._labels(run).filter(~pl.col("gold"), pl.col("human").is_null()).drop_nulls("label")
        )

    def _predict(self, model: "Classifier", rows: pl.DataFrame) -> tuple[pl.Series, Floats]:
        """Each row's class and its probability. A row with no feature has no class."""
        place, shares = rows["place"].to_numpy(), np.full((rows.height, len(self._names)), np.nan)
        if (place >= 0).any():
            shares[place >= 0] = model.predict_proba(self._matrix[place[place >= 0]])
        guesses = as_labels(shares, self._names)
        return guesses["label"], guesses["score"].to_numpy()
