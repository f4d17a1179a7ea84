"""What the views of boxes share: the machine's suggestions, and people's earlier labels."""

from dataclasses import dataclass

from labelwright.annotations.consensus import amended, consensus
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.tracks.clip_tracks import ClipCache
from labelwright.review.dealing import Dealing
from labelwright.store.answers import Opinion
from labelwright.store.queues import Task


@dataclass(frozen=True)
class BoxDealing(Dealing):
    """A `Dealing` in a project of boxes, with the boxes and tracks that it shows."""

    proposals: Proposals
    clip_cache: ClipCache

    def known(self, task: Task) -> Opinion:
        """People's labels on the image, except from others who were asked the same question."""
        visible = [
            answer
            for answer in self.workspace.answers.standing(item=task.item)
            if answer.queue != task.queue
            or task.overlap == 1
            or answer.reviewer == self.lease.reviewer
        ]
        labelled = self.proposals.labelled(task.item)
        if task.overlap == 1:
            by_track = self.clip_cache.opinion_on(self.workspace, task.item)
            labelled = amended(self.proposals.in_current_names(by_track), labelled)
        if not visible:
            return labelled
        return amended(labelled, self.proposals.in_current_names(consensus(visible).opinion))
