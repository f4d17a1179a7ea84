"""What a round does with its answers: relabel, train, and choose the next source."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from labelwright.active.loop.metrics import Metrics
from labelwright.active.loop.queueing import SHADOW, VALIDATION
from labelwright.active.loop.self_training import Graded, best_teacher, held_out, teach
from labelwright.active.loop.trainer import School, TrainingPlan, Untrainable
from labelwright.store.loops import Experiment, Final, Round, Score, Verdict
from labelwright.store.runs import Run

BINS = 20
_LEAST_GAIN = 0.005
# With a larger standard error, no gain is no evidence of a plateau.
_MOST_DOUBT = 0.02


@dataclass(frozen=True)
class Learning:
    school: School
    course: Experiment
    folder: Path

    def learn(self, current: Round) -> None:
        """Fills in `current`. After a kill it can be run again from the start."""
        school, plan, runs = self.school, self.course.plan, self.school.workspace.runs
        validation = self._answered(VALIDATION, self.course.rounds)
        if plan.shadow:
            current.verdict = self._settle_shadow(current)
            source = runs.latest() or school.relabel()
        else:
            source = school.relabel()
        teacher = best_teacher(school, self._teachers(source), validation)
        syllabus = TrainingPlan(held_out(school, validation, current.notes), teacher, plan.seed)
        taught = teach(school, syllabus, validation)
        current.notes += taught.notes
        current.self_training_fell = taught.self_training_fell
        if best := taught.best:
            pupil = best.pupil
            school.save(pupil.model, self._path(current))
            gold = school.grade(pupil.model, None)
            scores = {"validation": _score(best.grades), "gold": _score(gold)}
            current.student = pupil.record.model_copy(update=scores)
            if self._deserves_promotion(best, source, validation):
                current.promoted = bool(school.promote(pupil.model, pupil.taught, self.folder))
            current.plateau = self._has_levelled_off(best.grades, validation)
        if run := runs.latest():
            current.run = run.id
            current.histogram = np.histogram(school.scores(run), BINS, (0, 1))[0].tolist()

    def finish(self, *, keep: bool) -> Final:
        """Train the last student as the last round's was, but in full and on every label."""
        school, teacher, promote = self.school, None, not self.school.sources_compete
        for one in self.course.finished:
            if one.student:
                number, promote = one.student.teacher, one.promoted
                teacher = school.workspace.runs.get(number) if number else None
        nothing = pl.Series("item", [], pl.String)
        try:
            pupil = school.train(TrainingPlan(nothing, teacher, self.course.plan.seed, final=True))
        except Untrainable:
            return Final(student=None)
        record = pupil.record.model_copy(update={"gold": _score(school.grade(pupil.model, None))})
        promote &= not self.course.plan.shadow
        name = school.graduate(pupil, promote=promote) if keep else None
        return Final(student=record, name=name, promoted=promote)

    def rescore(self) -> None:
        """Validation grows, so each round's own score is on other items than the next's."""
        validation = self._answered(VALIDATION, self.course.finished)
        for one in self.course.finished:
            model = self.student_of(one)
            one.rescored = _score(model and self.school.grade(model, validation))

    def student_of(self, one: Round) -> Any:
        return self.school.load(self._path(one)) if one.student else None

    def challenger(self) -> Any:
        """In shadow mode, the last round's student, unless it is the source already."""
        done = self.course.finished
        if self.course.plan.shadow and done and not done[-1].promoted:
            return self.student_of(done[-1])
        return None

    def _teachers(self, source: Run | None) -> list[Run]:
        school, plan, done = self.school, self.course.plan, self.course.finished
        runs = [source] if source else []
        if done and done[-1].promoted and not plan.shadow:
            runs.append(school.workspace.runs.get(done[-1].run))
        self_training = plan.self_training != "off" and not any(r.self_training_fell for r in done)
        return [
            run
            for run in runs
            if (self_training if school.is_students(run) else school.sources_compete)
        ]

    def _deserves_promotion(self, best: Graded, source: Run | None, validation: pl.Series) -> bool:
        """A detector keeps its place until a student beats it by more than a standard error."""
        school = self.school
        if self.course.plan.shadow:
            return source is None or not len(school.scores(source))
        if not (school.sources_compete and source):
            return True
        theirs = school.grade(source, validation)
        if not (best.grades and theirs):
            return False
        gain, error = best.grades.gain_over(theirs)
        return gain > error

    def _settle_shadow(self, current: Round) -> Verdict | None:
        """Neither side has learned from the answers on their differences."""
        school, challenger, run = (
            self.school,
            self.challenger(),
            self.school.workspace.runs.latest(),
        )
        items = self._answered(SHADOW, [current])
        if not (challenger and run and len(items)):
            return None
        queued = school.workspace.queues.table().filter(queue=current.queues[SHADOW])
        new = school.grade(challenger, items)
        old = school.grade(school.workspace.runs.get(queued["run"][0]), items)
        if not (new and old):
            return None
        promoted = new.score.value > old.score.value
        if promoted:
            taught = school.pool().filter("human")["item"]
            promoted = bool(school.promote(challenger, taught, self.folder))
        return Verdict(new=new.score, current=old.score, promoted=promoted)

    def _has_levelled_off(self, grades: Metrics | None, validation: pl.Series) -> bool:
        """None of the last `patience` students beats the one before them, on today's validation."""
        patience, done = self.course.plan.patience, self.course.finished
        if not (grades and 0 < patience <= len(done)):
            return False
        if grades.score.items < self.school.enough_to_stop:
            return False
        models = [self.student_of(one) for one in done[-patience:]]
        first, *later = (model and self.school.grade(model, validation) for model in models)
        if not first:
            return False
        gains = [one.gain_over(first) for one in (*later, grades) if one]
        return max(gain for gain, _ in gains) <= _LEAST_GAIN and gains[-1][1] <= _MOST_DOUBT

    def _answered(self, part: str, rounds: list[Round]) -> pl.Series:
        workspace, queues = self.school.workspace, [one.queues.get(part, 0) for one in rounds]
        items = workspace.queues.table().filter(pl.col("queue").is_in(queues))["item"]
        return items.filter(items.is_in(workspace.answers.items().implode())).unique().sort()

    def _path(self, one: Round) -> Path:
        return self.folder / f"round-{one.number}.safetensors"


def _score(grades: Metrics | None) -> Score | None:
    return grades.score if grades else None
