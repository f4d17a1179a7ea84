"""Who holds what, so that people working at once are not dealt the same item."""

import random
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from labelwright.review.messages import Ticket
from labelwright.store.queues import Task
from labelwright.store.workspace import Workspace

TASKS_AT_ONCE = 200
# After this long, what someone was dealt and never answered goes to others.
_HELD_SECONDS = 600


def held_as(ticket: Ticket) -> Hashable:
    """The key under which a lease holds a ticket's question."""
    key = (ticket.kind, ticket.queue, ticket.item)
    return (*key, ticket.name, ticket.box) if ticket.box else key


@dataclass
class Lease:
    """What one reviewer's open page has been dealt, and still holds."""

    reviewer: str
    after: int = 0
    """The search for their next task starts after this one."""
    dealt: set[Hashable] = field(default_factory=set)
    held: dict[Hashable, float] = field(default_factory=dict)
    chance: random.Random = field(default_factory=random.Random)

    def hold(self, key: Hashable) -> None:
        """Mark a question as dealt, and keep it from others for a while."""
        self.dealt.add(key)
        self.held[key] = time.monotonic() + _HELD_SECONDS

    def tasks(self, workspace: Workspace) -> Iterator[list[Task]]:
        """Waiting tasks, a few at a time: from where they were, then from the start."""
        for after in dict.fromkeys((self.after, 0)):
            while tasks := workspace.queues.waiting(self.reviewer, after, TASKS_AT_ONCE):
                yield tasks
                after = tasks[-1].id


class Leases:
    """Every reviewer's lease."""

    def __init__(self) -> None:
        self._leases: dict[str, Lease] = {}
        self.checked: dict[str, set[Hashable]] = defaultdict(set)
        """The honeypots that each reviewer was dealt, which they would recognise again."""

    def of(self, reviewer: str, *, fresh: bool = False) -> Lease:
        """A reviewer's lease. `fresh` starts a new one, which releases what they held."""
        if fresh or reviewer not in self._leases:
            self._leases[reviewer] = Lease(reviewer)
        return self._leases[reviewer]

    def is_free(self, lease: Lease, key: Hashable, wanted: int) -> bool:
        """Whether this reviewer may be dealt a question that `wanted` people should answer."""
        now = time.monotonic()
        holders = sum(other.held.get(key, 0) > now for other in self._leases.values())
        return key not in lease.dealt and holders < wanted
