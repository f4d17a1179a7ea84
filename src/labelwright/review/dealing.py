"""What every view needs in order to deal one reviewer's next card."""

from dataclasses import dataclass
from typing import Any

from labelwright.annotations.consensus import amended, settle
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.tracks.clip_tracks import ClipCache
from labelwright.review.seats import Seat, Seats
from labelwright.review.tickets import Seals
from labelwright.store.answers import Opinion
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace

Card = dict[str, Any]


@dataclass(frozen=True)
class Dealing:
    workspace: Workspace
    proposals: Proposals
    seals: Seals
    seats: Seats
    seat: Seat
    blind: bool
    has_rows: bool
    clip_cache: ClipCache

    def hides_machine(self, task: Task) -> bool:
        return self.blind or task.gold

    def take_task(self) -> tuple[Task, list[Task]] | None:
        """The reviewer's next whole item, and the tasks that follow it."""
        for tasks in self.seat.tasks(self.workspace):
            for position, task in enumerate(tasks):
                key = ("item", task.queue, task.item)
                if self.seats.is_free(self.seat, key, task.wanted):
                    self.seat.hold(key)
                    self.seat.after = task.id
                    return task, tasks[position:]
        return None

    def give_back(self, task: Task) -> None:
        """It will be the reviewer's next again."""
        key = ("item", task.queue, task.item)
        self.seat.dealt.discard(key)
        del self.seat.held[key]
        self.seat.after = task.id - 1

    def known(self, task: Task) -> Opinion:
        """What people have said of the picture, except those who were asked the same question."""
        visible = [
            answer
            for answer in self.workspace.answers.standing(item=task.item)
            if answer.queue != task.queue
            or task.overlap == 1
            or answer.reviewer == self.seat.reviewer
        ]
        labelled = self.proposals.labelled.get(task.item, Opinion())
        if task.overlap == 1:
            by_track = self.clip_cache.opinion_on(self.workspace, task.item)
            labelled = amended(self.proposals.in_current_names(by_track), labelled)
        if not visible:
            return labelled
        return amended(labelled, self.proposals.in_current_names(settle(visible).opinion))
