"""Train a round's student, with and without machine labels, and let validation choose.

Validation is the loop's random picks, which no round's student trains on. Gold chooses nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from labelwright.active.loop.metrics import Metrics
from labelwright.active.loop.trainer import School, TrainedModel, TrainingPlan, Untrainable
from labelwright.store.runs import Run


@dataclass(frozen=True)
class Graded:
    pupil: TrainedModel
    grades: Metrics | None


@dataclass(frozen=True)
class Taught:
    best: Graded | None
    self_training_fell: bool
    notes: list[str]


def held_out(school: School, validation: pl.Series, notes: list[str]) -> pl.Series:
    """The validation items and the rest of their groups, unless that takes most of the labels."""
    pool = school.pool()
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


def best_teacher(school: School, runs: Sequence[Run], validation: pl.Series) -> Run | None:
    """The first of `runs`, unless a later one is better on validation."""
    if len(runs) < 2:
        return next(iter(runs), None)
    graded = [school.grade(run, validation) for run in runs]
    scores = [grades.score.value if grades else 0 for grades in graded]
    return runs[scores.index(max(scores))]


def teach(school: School, syllabus: TrainingPlan, validation: pl.Series) -> Taught:
    """Pseudo-labels are tried only when they can be checked; a detector's labels always are."""
    teacher, notes = syllabus.teacher, []
    pseudo = teacher is not None and school.is_students(teacher)
    can_choose = len(validation) >= school.enough_to_choose

    def attempt(run: Run | None) -> Graded | None:
        try:
            pupil = school.train(replace(syllabus, teacher=run))
        except Untrainable as reason:
            notes.append(str(reason))
            return None
        return Graded(pupil, school.grade(pupil.model, validation))

    helped = attempt(teacher) if teacher and (can_choose or not pseudo) else None
    alone = attempt(None) if can_choose or not helped else None
    if not (helped and alone):
        best = helped or alone
        return Taught(best, False, [] if best else [f"No student was trained. {notes[-1]}"])
    if not (helped.grades and alone.grades) or helped.grades.gain_over(alone.grades)[0] >= 0:
        return Taught(helped, False, [])
    if pseudo:
        before, after = alone.grades.score, helped.grades.score
        notes.append(
            f"Self-training stopped: with pseudo-labels, validation {school.metric} fell from "
            f"{before.value:.3f} to {after.value:.3f} on {after.items:,} {school.noun}s."
        )
    return Taught(alone, pseudo, notes)
