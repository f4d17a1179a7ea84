"""Train a round's student, with and without machine labels, and let validation choose.

Validation is the loop's random picks, which no round's student trains on. Gold chooses nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from labelwright.active.loop.metrics import Metrics
from labelwright.active.loop.trainer import TrainedModel, Trainer, TrainingPlan, Untrainable
from labelwright.store.runs import Run


@dataclass(frozen=True)
class ScoredModel:
    """A trained student with its validation score."""

    trained: TrainedModel
    metrics: Metrics | None


@dataclass(frozen=True)
class RoundOutcome:
    """The student that validation chose, and whether pseudo-labels lowered the score."""

    best: ScoredModel | None
    self_training_fell: bool
    notes: list[str]


def held_out(trainer: Trainer, validation: pl.Series, notes: list[str]) -> pl.Series:
    """The validation items and the rest of their groups, unless that takes most of the labels."""
    pool = trainer.items()
    own = pl.col("item").is_in(validation.implode())
    groups = pool.filter(own)["group"].drop_nulls().implode()
    mates = pool.filter(pl.col("group").is_in(groups), ~own)
    if 2 * mates["human"].sum() <= pool.filter(~own)["human"].sum():
        return pl.concat([validation.alias("item"), mates["item"]])
    notes.append(
        "There are too few groups to hold whole ones out, so validation shares groups with "
        "training, and its score may flatter."
    )
    return validation


def best_teacher(trainer: Trainer, runs: Sequence[Run], validation: pl.Series) -> Run | None:
    """The first of `runs`, unless a later one is better on validation."""
    if len(runs) < 2:
        return next(iter(runs), None)
    measured = [trainer.evaluate(run, validation) for run in runs]
    scores = [metrics.score.value if metrics else 0 for metrics in measured]
    return runs[scores.index(max(scores))]


def train_round(trainer: Trainer, training: TrainingPlan, validation: pl.Series) -> RoundOutcome:
    """Train with the teacher's labels and without, and keep the better student.

    Pseudo-labels are tried only when there is enough validation to check them. A detector's labels
    are always tried.
    """
    teacher, notes = training.teacher, []
    pseudo = teacher is not None and trainer.is_student_run(teacher)
    can_choose = len(validation) >= trainer.enough_to_choose

    def attempt(run: Run | None) -> ScoredModel | None:
        try:
            trained = trainer.fit_round(replace(training, teacher=run))
        except Untrainable as reason:
            notes.append(str(reason))
            return None
        return ScoredModel(trained, trainer.evaluate(trained.model, validation))

    helped = attempt(teacher) if teacher and (can_choose or not pseudo) else None
    alone = attempt(None) if can_choose or not helped else None
    if not (helped and alone):
        best = helped or alone
        return RoundOutcome(best, False, [] if best else [f"No student was trained. {notes[-1]}"])
    if not (helped.metrics and alone.metrics) or helped.metrics.gain_over(alone.metrics)[0] >= 0:
        return RoundOutcome(helped, False, [])
    if pseudo:
        before, after = alone.metrics.score, helped.metrics.score
        notes.append(
            f"Self-training stopped: with pseudo-labels, validation {trainer.metric} fell from "
            f"{before.value:.3f} to {after.value:.3f} on {after.items:,} {trainer.noun}s."
        )
    return RoundOutcome(alone, pseudo, notes)
