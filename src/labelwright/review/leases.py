"""Who holds what, so that people working at once are not dealt the same item."""

import random
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from labelwright.review.messages import Ticket
from labelwright.store.queues import Task
from labelwright.store.reviewers import reviewer_key
from labelwright.store.workspace import Workspace

TASKS_AT_ONCE = 200
# After this long, what someone was dealt and never answered goes to others.
_HELD_SECONDS = 600
# An open page is heard from at least once a minute, even in a tab that the browser slows down.
_SILENT_SECONDS = 90
_FORGOTTEN_SECONDS = 86_400


def held_as(ticket: Ticket) -> Hashable:
    """The key under which a lease holds a ticket's question."""
    key = (ticket.kind, ticket.queue, ticket.item)
    is_of_class = ticket.box or (ticket.kind == "correction" and ticket.name)
    return (*key, ticket.name, ticket.box) if is_of_class else key


@dataclass
class Lease:
    """What one pass of a reviewer through a view has been dealt, and still holds."""

    reviewer: str
    after: int = 0
    """The search for their next task starts after this one."""
    prefers: str | None = None
    """The class that they want grids of."""
    dealt: set[Hashable] = field(default_factory=set)
    held: dict[Hashable, float] = field(default_factory=dict)
    counted: set[str] = field(default_factory=set)
    """The items that its progress has counted, in a view that keeps no record of what is done."""
    heard: float = 0
    is_released: bool = False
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
    """Every open page's lease."""

    def __init__(self) -> None:
        self._leases: dict[str, Lease] = {}
        self.checked: dict[str, set[Hashable]] = defaultdict(set)
        """The honeypots that each reviewer was dealt, which they would recognise again."""

    def of(self, id: str, reviewer: str) -> Lease:
        """The lease with this id, which has just been heard from. A new id starts one."""
        now = time.monotonic()
        if id not in self._leases:
            recent = now - _FORGOTTEN_SECONDS
            self._leases = {k: one for k, one in self._leases.items() if one.heard > recent}
        lease = self._leases.setdefault(id, Lease(reviewer))
        lease.heard = now
        return lease

    def release(self, id: str) -> None:
        """Free what a lease holds, with whatever a request that is still on its way is dealt."""
        self.of(id, "").is_released = True

    def answered(self, reviewer: str, ticket: Ticket) -> None:
        """Stop holding a question that a reviewer has replied to."""
        for lease in self._leases.values():
            if reviewer_key(lease.reviewer) == reviewer_key(reviewer):
                lease.held.pop(held_as(ticket), None)

    def is_free(self, lease: Lease, key: Hashable, wanted: int) -> bool:
        """Whether this lease may be dealt a question that `wanted` people should answer."""
        if key in lease.dealt:
            return False
        now = time.monotonic()
        holders = {
            reviewer_key(other.reviewer)
            for other in self._leases.values()
            if other.held.get(key, 0) > now
            and not other.is_released
            and other.heard > now - _SILENT_SECONDS
        }
        return len(holders) < wanted and reviewer_key(lease.reviewer) not in holders
