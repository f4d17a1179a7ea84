"""What a round does with its answers: relabel, train, and choose the next source."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from labelwright.active.loop.metrics import Metrics
from labelwright.active.loop.queueing import SHADOW, VALIDATION
from labelwright.active.loop.self_training import ScoredModel, best_teacher, held_out, train_round
from labelwright.active.loop.trainer import Trainer, TrainingPlan, Untrainable
from labelwright.store.loops import Experiment, Final, Round, Score, Verdict
from labelwright.store.runs import Run

BINS = 20
_LEAST_GAIN = 0.005
# With a larger standard error, no gain is no evidence of a plateau.
_MOST_DOUBT = 0.02


@dataclass(frozen=True)
class RoundLearner:
    """The learning half of each round, which follows the review."""

    trainer: Trainer
    experiment: Experiment
    folder: Path
    relabel: Callable[[], Run | None]

    def learn(self, current: Round) -> None:
        """Relabel, train and promote, and record it in `current`. It can be rerun after a kill."""
        trainer, plan, runs = self.trainer, self.experiment.plan, self.trainer.workspace.runs
        validation = self._answered(VALIDATION, self.experiment.rounds)
        if plan.shadow:
            current.verdict = self._judge_shadow(current)
            source = runs.latest() or self.relabel()
        else:
            source = self.relabel()
        teacher = best_teacher(trainer, self._teachers(source), validation)
        training = self._training(held_out(trainer, validation, current.notes), teacher)
        outcome = train_round(trainer, training, validation)
        current.notes += outcome.notes
        current.self_training_fell = outcome.self_training_fell
        if best := outcome.best:
            trained = best.trained
            trainer.save(trained.model, self._path(current))
            gold = trainer.evaluate(trained.model, None)
            scores = {"validation": _score(best.metrics), "gold": _score(gold)}
            current.student = trained.record.model_copy(update=scores)
            if self._deserves_promotion(best, source, validation):
                current.promoted = bool(trainer.promote(trained.model, trained.items, self.folder))
            current.plateau = self._has_levelled_off(best.metrics, validation)
        if run := runs.latest():
            current.run = run.id
            current.histogram = np.histogram(trainer.scores(run), BINS, (0, 1))[0].tolist()

    def finish(self, *, keep: bool) -> Final:
        """Train the last student as the last round's was, but in full and on every label."""
        trainer, teacher, promote = self.trainer, None, not self.trainer.sources_compete
        for one in self.experiment.finished:
            if one.student:
                number, promote = one.student.teacher, one.promoted
                teacher = trainer.workspace.runs.get(number) if number else None
        nothing = pl.Series("item", [], pl.String)
        try:
            trained = trainer.fit_round(self._training(nothing, teacher, final=True))
        except Untrainable:
            return Final(student=None)
        record = trained.record.model_copy(
            update={"gold": _score(trainer.evaluate(trained.model, None))}
        )
        promote &= not self.experiment.plan.shadow
        name = trainer.register_final(trained, promote=promote) if keep else None
        return Final(student=record, name=name, promoted=promote)

    def rescore(self) -> None:
        """Score every round's student on the latest validation set, which grows each round."""
        validation = self._answered(VALIDATION, self.experiment.finished)
        for one in self.experiment.finished:
            model = self.student_of(one)
            one.rescored = _score(model and self.trainer.evaluate(model, validation))

    def student_of(self, one: Round) -> Any:
        """A round's saved student, or None."""
        return self.trainer.load(self._path(one)) if one.student else None

    def challenger(self) -> Any:
        """The student that shadow mode tests: the last round's, unless it is the source already."""
        done = self.experiment.finished
        if self.experiment.plan.shadow and done and not done[-1].promoted:
            return self.student_of(done[-1])
        return None

    def _training(
        self, held: pl.Series, teacher: Run | None, *, final: bool = False
    ) -> TrainingPlan:
        plan = self.experiment.plan
        confidence = plan.confidence or self.trainer.usual_confidence
        noisy = plan.self_training == "noisy"
        return TrainingPlan(held, teacher, plan.seed, confidence, noisy, final)

    def _teachers(self, source: Run | None) -> list[Run]:
        trainer, plan, done = self.trainer, self.experiment.plan, self.experiment.finished
        runs = [source] if source else []
        if done and done[-1].promoted and not plan.shadow:
            runs.append(trainer.workspace.runs.get(done[-1].run))
        self_training = plan.self_training != "off" and not any(r.self_training_fell for r in done)
        return [
            run
            for run in runs
            if (self_training if trainer.is_student_run(run) else trainer.sources_compete)
        ]

    def _deserves_promotion(
        self, best: ScoredModel, source: Run | None, validation: pl.Series
    ) -> bool:
        """A detector keeps its place until a student beats it by more than a standard error."""
        trainer = self.trainer
        if self.experiment.plan.shadow:
            return source is None or not len(trainer.scores(source))
        if not (trainer.sources_compete and source):
            return True
        theirs = trainer.evaluate(source, validation)
        if not (best.metrics and theirs):
            return False
        gain, error = best.metrics.gain_over(theirs)
        return gain > error

    def _judge_shadow(self, current: Round) -> Verdict | None:
        """Compare challenger and source on their differences, which neither has trained on."""
        trainer, challenger, run = (
            self.trainer,
            self.challenger(),
            self.trainer.workspace.runs.latest(),
        )
        items = self._answered(SHADOW, [current])
        if not (challenger and run and len(items)):
            return None
        queued = trainer.workspace.queues.table().filter(queue=current.queues[SHADOW])
        new = trainer.evaluate(challenger, items)
        old = trainer.evaluate(trainer.workspace.runs.get(queued["run"][0]), items)
        if not (new and old):
            return None
        promoted = new.score.value > old.score.value
        if promoted:
            labelled = trainer.items().filter("human")["item"]
            promoted = bool(trainer.promote(challenger, labelled, self.folder))
        return Verdict(new=new.score, current=old.score, promoted=promoted)

    def _has_levelled_off(self, metrics: Metrics | None, validation: pl.Series) -> bool:
        """None of the last `patience` students beats the one before them, on today's validation."""
        patience, done = self.experiment.plan.patience, self.experiment.finished
        if not (metrics and 0 < patience <= len(done)):
            return False
        if metrics.score.items < self.trainer.enough_to_stop:
            return False
        models = [self.student_of(one) for one in done[-patience:]]
        first, *later = (model and self.trainer.evaluate(model, validation) for model in models)
        if not first:
            return False
        gains = [one.gain_over(first) for one in (*later, metrics) if one]
        return max(gain for gain, _ in gains) <= _LEAST_GAIN and gains[-1][1] <= _MOST_DOUBT

    def _answered(self, part: str, rounds: list[Round]) -> pl.Series:
        workspace, queues = self.trainer.workspace, [one.queues.get(part, 0) for one in rounds]
        items = workspace.queues.table().filter(pl.col("queue").is_in(queues))["item"]
        return items.filter(items.is_in(workspace.answers.items().implode())).unique().sort()

    def _path(self, one: Round) -> Path:
        return self.folder / f"round-{one.number}.safetensors"


def _score(metrics: Metrics | None) -> Score | None:
    return metrics.score if metrics else None
