"""What to do next in a project. Every command ends with it, and the app's home page leads with it.

It is asked after each command, so it reads counts and ids, and never the labels themselves.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from labelwright.store.loops import Loops
from labelwright.store.workspace import Workspace

Page = Literal["add", "classes", "seed", "label", "review", "learn", "audit", "export"]
"""A step that can be taken in the app. `seed` is labelling the first rows by hand."""
# Gold is never exported, so an audit takes at most a fifth of the items, and needs enough of them.
_FEWEST_TO_AUDIT, _USUAL_SAMPLE = 100, 50


class Step(NamedTuple):
    """A command that is worth running, and why."""

    command: str
    purpose: str
    """Words that follow "to"."""
    page: Page | None = None


SNAPSHOT = Step("labelwright snapshot NAME", "keep this version, and compare it later")


class NextSteps(ABC):
    """The steps that a project calls for, most pressing first. Each label kind adds its own.

    `after` is the verb that has just run, if that is known.
    """

    def __init__(self, workspace: Workspace, after: str | None = None) -> None:
        self.workspace, self.after, self.run = workspace, after, workspace.runs.latest()

    def __iter__(self) -> Iterator[Step]:
        workspace, run = self.workspace, self.run
        if start := self._start():
            yield start
        if workspace.queues.waiting(most=1):
            yield Step("labelwright review", "answer what is queued", "review")
        if self._has_disputes():
            yield Step("labelwright review", "settle the disputes", "review")
        if Loops(workspace.connection, workspace.data).is_under_way():
            yield Step("labelwright loop", "go on with the loop")
        yield from (s for s in self._labelling() if not s.page == self.after == "label")
        if self._has_new_answers():
            yield Step("labelwright label", "learn from the new answers", "learn")
        if run and self.after == "review" and self._has_gold_answers:
            yield Step("labelwright audit", "see the error rates")
        if run and self._needs_review():
            yield Step("labelwright review", "check the doubtful labels, and teach it", "review")
        if run and not self._has_gold() and (left := self._count_unreviewed()) >= _FEWEST_TO_AUDIT:
            budget = f" --budget {left // 5}" * (left // 5 < _USUAL_SAMPLE)
            command = f"labelwright pick --strategy audit{budget}"
            yield Step(command, "measure the error rate on a blind sample", "audit")
        yield from self._finishing()

    def first(self) -> Step:
        """The most pressing step."""
        return next(iter(self))

    def _has_new_answers(self) -> bool:
        if not (self.run and (newest := self.workspace.answers.newest_to_learn_from())):
            return False
        sealed = datetime.fromisoformat(self.run.manifest["sealed"])
        # Times are in whole seconds.
        return newest > sealed or (newest == sealed and self.after == "review")

    @cached_property
    def _has_gold_answers(self) -> bool:
        return bool(len(self.workspace.answers.items(only_gold=True)))

    @abstractmethod
    def _start(self) -> Step | None:
        """What the project lacks before anything can be labelled."""

    @abstractmethod
    def _has_disputes(self) -> bool:
        """Whether an item waits for a ruling."""

    @abstractmethod
    def _labelling(self) -> Iterator[Step]:
        """The machine's work that is still to do."""

    @abstractmethod
    def _needs_review(self) -> bool:
        """Whether more answers would teach the machine."""

    @abstractmethod
    def _has_gold(self) -> bool:
        """Whether there is anything to measure the quality on."""

    @abstractmethod
    def _count_unreviewed(self) -> int:
        """About how many items have only the machine's labels."""

    @abstractmethod
    def _finishing(self) -> Iterator[Step]:
        """The way to a training set. There is always a step, and one is on the page `export`."""
