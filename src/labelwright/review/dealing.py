"""What every view needs in order to deal one reviewer's next card."""

from dataclasses import dataclass
from typing import Any

from labelwright.annotations.consensus import amended, consensus
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.tracks.clip_tracks import ClipCache
from labelwright.review.leases import Lease, Leases
from labelwright.review.tickets import Seals
from labelwright.store.answers import Opinion
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace

ReviewItem = dict[str, Any]


@dataclass(frozen=True)
class Dealing:
    workspace: Workspace
    proposals: Proposals
    seals: Seals
    leases: Leases
    lease: Lease
    blind: bool
    has_rows: bool
    clip_cache: ClipCache

    def hides_machine(self, task: Task) -> bool:
        return self.blind or task.gold

    def take_task(self) -> tuple[Task, list[Task]] | None:
        """The reviewer's next whole item, and the tasks that follow it."""
        for tasks in self.lease.tasks(self.workspace):
            for position, task in enumerate(tasks):
                key = ("item", task.queue, task.item)
                if self.leases.is_free(self.lease, key, task.wanted):
                    self.lease.hold(key)
                    self.lease.after = task.id
                    return task, tasks[position:]
        return None

    def give_back(self, task: Task) -> None:
        """It will be the reviewer's next again."""
        key = ("item", task.queue, task.item)
        self.lease.dealt.discard(key)
        del self.lease.held[key]
        self.lease.after = task.id - 1

    def known(self, task: Task) -> Opinion:
        """What people have said of the image, except those who were asked the same question."""
        visible = [
            answer
            for answer in self.workspace.answers.standing(item=task.item)
            if answer.queue != task.queue
            or task.overlap == 1
            or answer.reviewer == self.lease.reviewer
        ]
        labelled = self.proposals.labelled.get(task.item, Opinion())
        if task.overlap == 1:
            by_track = self.clip_cache.opinion_on(self.workspace, task.item)
            labelled = amended(self.proposals.in_current_names(by_track), labelled)
        if not visible:
            return labelled
        return amended(labelled, self.proposals.in_current_names(consensus(visible).opinion))
