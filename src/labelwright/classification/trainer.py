"""`train` for rows: fit a student to the labels, score it on gold, and let it fill the gaps."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from labelwright.classification import diagnostics
from labelwright.classification.committee import MODELS, NETWORK, Member, fit_committee
from labelwright.classification.contents import (
    all_rows,
    stale_votes_notes,
    tables,
    with_image_ids,
)
from labelwright.classification.features import FeatureChoice, Features
from labelwright.classification.label import fill_gaps, make_run
from labelwright.classification.labels import (
    HUMAN,
    STUDENT,
    VOTES,
    as_labels,
    current_labels,
    probability_columns,
)
from labelwright.classification.report import overview
from labelwright.classification.scoring import RowScores, score
from labelwright.classification.student import RowStudent
from labelwright.classification.suspects import find_suspects
from labelwright.classification.training_rows import BEST_GUESS, TrainingRows, training_rows
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_text
from labelwright.core.labels import ACCEPTED
from labelwright.core.progress import Progress
from labelwright.sources.rows.protocol import TEXT
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training.classifier import Classifier
    from labelwright.training.committee import Stack


@dataclass(frozen=True)
class RowTrainOptions:
    features: FeatureChoice
    loss: str | None = None
    drop_flagged: bool = False
    only: str | None = None
    unresolved: str = BEST_GUESS
    seed: int = 0
    model: str | None = None


@dataclass(frozen=True)
class RowsTrained:
    accuracy: float | None
    """The student's, on gold. None without gold. `scores.recall` gives its interval."""
    scores: RowScores | None
    rows: int
    """Those that it learnt from."""
    human: int
    dropped: int
    features: list[str]
    columns: list[str]
    loss: str
    members: list[Member]
    """What `--model` tuned. Empty for the network."""
    filled: int
    """Rows with no vote that it has now labelled."""
    run: int
    model: str
    report: str
    seconds: float
    notes: list[str]


def train_rows(workspace: Workspace, options: RowTrainOptions, progress: Progress) -> RowsTrained:
    from labelwright.training.end_model import LOSSES, fit_classifier

    started, loss = time.monotonic(), options.loss or LOSSES[0]
    check_choice("loss", loss, LOSSES)
    check_choice("model", model := options.model or NETWORK, MODELS)
    if options.loss and model != NETWORK:
        raise LabelwrightError(f"--loss is for the network, not for --model {model}. Leave it out.")
    run, names, notes = run_to_learn_from(workspace, progress), workspace.ontology().names, []
    fields = with_image_ids(workspace, all_rows(workspace), progress)
    labels = current_labels(workspace, run, fields)
    if run.row_manifest["classes"] != names:
        raise LabelwrightError(
            f"The classes have changed since run {run.id}. Run `labelwright label` first."
        )
    if labels.filter("gold", "taught", origin=VOTES).height:
        raise LabelwrightError(
            f"Run {run.id} learnt from labels that are now gold. Run `labelwright label` first."
        )
    if late := labels.filter(~pl.col("gold"), reason="not_in_run").height:
        notes.append(
            f"{late:,} rows were added after run {run.id}. Run `label` to learn from them."
        )
    notes += stale_votes_notes(workspace, run)
    rows = training_rows(fields, labels, notes, options.only, options.unresolved).taught_by_others()
    _check_classes(rows, names, notes)
    before = rows.labels.height
    if options.drop_flagged:
        flagged = find_suspects(workspace, rows, options.features, options.seed, progress).flagged
        rows = rows.where(~pl.col("id").is_in(flagged["id"].implode()))
    dropped = before - rows.labels.height

    features = Features.fit(workspace, rows.fields, options.features)
    matrix, usable = features.encode(workspace, rows.fields, progress)
    if not usable.all():
        notes.append(f"Labelled rows with nothing readable to learn from: {(~usable).sum():,}.")
        rows = rows.where(pl.Series(usable))
        _check_classes(rows, names, [])
    targets = rows.labels.select(probability_columns(names)).to_numpy()
    classifier: Classifier | Stack
    members: list[Member] = []
    if model == NETWORK:
        classifier = fit_classifier(
            matrix, targets, loss=loss, seed=options.seed, progress=progress
        )
    else:
        units, loss = rows.labels["unit"].to_numpy(), model
        classifier, members = fit_committee(model, matrix, targets, units, options.seed, progress)
    taught = rows.labels.filter(origin=HUMAN)["id"].to_list()
    card = {"run": run.id, "features": list(features.learnt), "loss": loss, "seed": options.seed}
    card |= {} if model == NETWORK else {"members": [member.name for member in members]}
    student = RowStudent(tables(workspace).new_folder(), names, features, taught, card)
    student.save(workspace, classifier)

    gold = TrainingRows(fields, labels).where(pl.col("truth").is_not_null())
    scores = _score_on_gold(workspace, student, gold, rows, notes, progress)
    notes += diagnostics.kinship_notes(run.row_manifest["sources"], features.models)
    result = overview(workspace, fill_gaps(workspace, run, fields, student, progress))
    return RowsTrained(
        accuracy=scores.recall.estimate if scores else None,
        scores=scores,
        rows=rows.labels.height,
        human=len(taught),
        dropped=dropped,
        features=list(features.learnt),
        columns=features.columns,
        loss=loss,
        members=members,
        filled=result.origins[STUDENT],
        run=result.run,
        model=as_text(student.folder),
        report=result.report,
        seconds=round(time.monotonic() - started, 2),
        notes=notes,
    )


def run_to_learn_from(workspace: Workspace, progress: Progress) -> Run:
    """Added votes and human labels are resolved afresh. Rules and models run only in `label`."""
    last = workspace.runs.latest()
    kinds = {source["kind"] for source in last.row_manifest["sources"]} if last else set()
    if workspace.file.settings.sources or kinds - {"votes", "machine"}:
        run = workspace.runs.get(None)
        if run.row_manifest["classes"] != workspace.ontology().names:
            raise LabelwrightError(
                f"The classes have changed since run {run.id}. Run `labelwright label` again."
            )
        return run
    return make_run(workspace, (), progress, [], with_last_student=False)


def _check_classes(rows: TrainingRows, names: list[str], notes: list[str]) -> None:
    present = set(rows.labels["label"].unique())
    if len(present) < 2:
        raise LabelwrightError(
            f"The {rows.labels.height:,} rows that can be learnt from have "
            f"{f'only the class {min(present)!r}' if present else 'no label'}; gold is never "
            "among them. Add rules, votes or human labels for at least two classes."
        )
    if absent := [name for name in names if name not in present]:
        notes.append(f"No training row is of {listed(absent)}, so the student will not learn it.")


def _score_on_gold(
    workspace: Workspace,
    student: RowStudent,
    gold: TrainingRows,
    learnt: TrainingRows,
    notes: list[str],
    progress: Progress,
) -> RowScores | None:
    if gold.labels.is_empty():
        return None
    if TEXT in gold.fields:
        repeats = gold.fields[TEXT].is_in(learnt.fields[TEXT].implode()).sum()
        if repeats:
            notes.append(f"Gold rows with the very text of a training row: {repeats:,}.")
    guesses = as_labels(student.predict(workspace, gold.fields, progress), student.classes)
    sure = pl.col("score") >= workspace.file.settings.policy.accept
    guesses = guesses.select(
        "label", state=pl.when(sure).then(pl.lit(ACCEPTED)).otherwise(pl.lit(""))
    )
    return score(guesses.hstack(gold.labels.select("truth", "unit")), student.classes)
