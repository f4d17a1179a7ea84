"""The loop's simulated reviewer, who knows the truth, is shown the suggestions, and may slip."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from labelwright.active.loop.budget import cost_of, effort_of
from labelwright.store.answers import SIMULATED, Answer, Opinion
from labelwright.store.loops import Effort, Plan
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace


class SimulatedReviewer(ABC):
    """A reviewer who answers from a file of true labels. Each label kind has a subclass."""

    def __init__(self, path: Path, truth: Mapping[str, Opinion]) -> None:
        self.path, self._truth = path, truth

    @abstractmethod
    def suggestions(self, workspace: Workspace, items: list[str]) -> Mapping[str, Opinion]:
        """What the review page would show for each item at first sight."""

    @abstractmethod
    def judge(
        self, truth: Opinion, suggested: Opinion, plan: Plan, random: np.random.Generator
    ) -> Opinion:
        """The answer to one item, with slips at the plan's error rate."""

    def knows(self, item: str) -> bool:
        """Whether the file has labels for this item."""
        return item in self._truth

    def by_hand(self, items: Sequence[str]) -> Effort:
        """The effort of labelling those of `items` that it knows, with no suggestions."""
        known = [self._truth[item] for item in items if item in self._truth]
        drawn = sum(len(one.boxes) + (one.label is not None) for one in known)
        return Effort(items=len(known), drawn=drawn)

    def answer(
        self, workspace: Workspace, tasks: Sequence[Task], plan: Plan, money: float
    ) -> list[Answer]:
        """Answers in order, up to the first that `money` would not cover. It must know each."""
        shown = self.suggestions(workspace, [task.item for task in tasks])
        answers = []
        for task in tasks:
            # Seeded by item, so that a resumed loop, and each strategy, meets the same slips.
            digest = hashlib.sha256(task.item.encode()).digest()
            random = np.random.default_rng([plan.seed, int.from_bytes(digest[:8])])
            opinion = self.judge(self._truth[task.item], shown[task.item], plan, random)
            answer = Answer(SIMULATED, SIMULATED, "item", task.queue, task.item, None, opinion)
            money -= cost_of(effort_of([answer]), workspace.file.settings.rates)
            if money < 0:
                break
            answers.append(answer)
        return answers
