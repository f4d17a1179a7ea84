"""Run a loop from wherever it stands to its next pause, or to its end."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from labelwright.active.loop.budget import batch_size, cost_of, effort_of, reason_to_stop, total
from labelwright.active.loop.queueing import own_queues, queue_batch, waiting
from labelwright.active.loop.reviewer import SimulatedReviewer
from labelwright.active.loop.rounds import RoundLearner
from labelwright.active.loop.stages import StagedProgress
from labelwright.active.loop.trainer import LoopSetup, Trainer
from labelwright.annotations.recording import record
from labelwright.store.answers import SIMULATED
from labelwright.store.loops import Effort, Experiment, Loops, Round, Stop
from labelwright.store.runs import Run


@dataclass(frozen=True)
class Driver:
    """The state machine of one experiment: queue a batch, collect answers, learn, and repeat."""

    setup: LoopSetup
    trainer: Trainer
    experiment: Experiment
    folder: Path
    reviewer: SimulatedReviewer | None
    """None leaves the answers to people."""
    save: Callable[[], None]
    progress: StagedProgress

    def drive(self, *, go_on: bool = False, keep: bool = True) -> Stop | None:
        """Run rounds, and return why they stopped, or None while people have items to answer.

        `go_on` gives up on those items. Without `keep`, the last student is scored and not saved.
        """
        experiment = self.experiment
        learner = RoundLearner(self.trainer, experiment, self.folder, self._relabel)
        learned, stop = False, None
        while not (stop := self._open_round()):
            current = experiment.rounds[-1]
            self.progress.stage = f"round {current.number}"
            if not current.queued:
                challenger = learner.challenger()
                queue_batch(
                    self.setup.pool,
                    self.trainer,
                    experiment.plan,
                    current,
                    challenger,
                    self.save,
                    self.progress,
                )
                if current.size and not own_queues(current):
                    experiment.rounds.pop()
                    stop = "pool"
                    break
                current.queued, experiment.final, go_on = True, None, False
                self.save()
            if not self._collect(current, go_on):
                break
            if current.effort.items or not current.number:
                learner.learn(current)
                learned = True
            elif current.out_of_money:
                experiment.rounds.pop()
                stop = "cost"
                break
            current.finished = True
            self.save()
        self.progress.stage = "finishing"
        if learned or (stop and not experiment.final):
            learner.rescore()
        if stop and not experiment.final:
            experiment.final = learner.finish(keep=keep)
        self.save()
        return stop

    def _relabel(self) -> Run | None:
        return self.setup.relabel(self.trainer.workspace, self.progress)

    def _open_round(self) -> Stop | None:
        """Start a round unless one is open. Returns the reason to stop, if there is one."""
        trainer, experiment = self.trainer, self.experiment
        workspace, rounds = trainer.workspace, experiment.rounds
        if rounds and not rounds[-1].finished:
            return None
        rates = workspace.file.settings.rates
        if stop := reason_to_stop(experiment, rates):
            return stop
        number = rounds[-1].number + 1 if rounds else 1
        by_people = trainer.items()["human"]
        size = batch_size(experiment, rates, trainer.usual_batch, int((~by_people).sum()))
        if not rounds:
            # Shadow mode leaves the current source in its place. Else it learns what there is.
            if not (
                workspace.runs.latest() and (experiment.plan.shadow or not trainer.sources_compete)
            ):
                self._relabel()
            if experiment.plan.shadow and by_people.any():
                number = size = 0
        rounds.append(Round(number=number, size=size, queues_before=workspace.queues.count()))
        self.save()
        return None

    def _collect(self, current: Round, go_on: bool) -> bool:
        """Whether the round has the answers that it will get."""
        workspace = self.trainer.workspace
        if self.reviewer:
            self._simulate(self.reviewer, current)
        current.effort = self._effort(current)
        if not self.reviewer and waiting(workspace, current) and not go_on:
            return False
        if current.out_of_money or not self.reviewer:
            Loops(workspace.connection, workspace.data).withdraw(
                list({task.queue for task in waiting(workspace, current)})
            )
        return True

    def _simulate(self, reviewer: SimulatedReviewer, current: Round) -> None:
        workspace, plan = self.trainer.workspace, self.experiment.plan
        tasks, given = waiting(workspace, current, SIMULATED), self._effort(current)
        known = [task for task in tasks if reviewer.knows(task.item)]
        spent = total([given, *(one.effort for one in self.experiment.finished)])
        money = (plan.max_cost or math.inf) - cost_of(spent, workspace.file.settings.rates)
        answers = reviewer.answer(workspace, known, plan, money)
        record(workspace, secrets.token_hex(16), answers)
        current.out_of_money |= len(answers) < len(known)
        if lacking := len(tasks) - len(known):
            current.notes = [
                f"Queued items that {reviewer.path.name} has no labels for, which are left for "
                f"people: {lacking}."
            ]

    def _effort(self, current: Round) -> Effort:
        queues = own_queues(current)
        return effort_of(a for a in self.trainer.workspace.answers.standing() if a.queue in queues)
