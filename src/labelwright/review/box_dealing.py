"""What the views of boxes share: the machine's suggestions, and people's earlier labels."""

from dataclasses import dataclass

from labelwright.annotations.consensus import amended
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.tracks.clip_tracks import ClipCache
from labelwright.review.dealing import Dealing
from labelwright.review.messages import Ticket
from labelwright.store.answers import Opinion


@dataclass(frozen=True)
class BoxDealing(Dealing):
    """A `Dealing` in a project of boxes, with the boxes and tracks that it shows."""

    proposals: Proposals
    clip_cache: ClipCache

    def known(self, ticket: Ticket) -> Opinion:
        """People's labels on the image, as far as they may be shown with this question."""
        answered = self.proposals.answered(ticket.item, self.answers(ticket))
        if self.workspace.queues.is_gold(ticket.queue):
            return answered
        labelled = self.proposals.labelled(ticket.item)
        if not self.is_independent(ticket):
            by_track = self.clip_cache.opinion_on(self.workspace, ticket.item)
            labelled = amended(self.proposals.in_current_names(by_track), labelled)
        return amended(labelled, answered)
