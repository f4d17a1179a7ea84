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
    """What a seat holds while the question is open."""
    key = (ticket.kind, ticket.queue, ticket.item)
    return (*key, ticket.name, ticket.box) if ticket.box else key


@dataclass
class Lease:
    """One reviewer's open page."""

    reviewer: str
    after: int = 0
    """The search for their next task starts after this one."""
    dealt: set[Hashable] = field(default_factory=set)
    held: dict[Hashable, float] = field(default_factory=dict)
    chance: random.Random = field(default_factory=random.Random)

    def hold(self, key: Hashable) -> None:
        self.dealt.add(key)
        self.held[key] = time.monotonic() + _HELD_SECONDS

    def tasks(self, workspace: Workspace) -> Iterator[list[Task]]:
        """Waiting tasks, a few at a time: from where they were, then from the start."""
        for after in dict.fromkeys((self.after, 0)):
            while tasks := workspace.queues.waiting(self.reviewer, after, TASKS_AT_ONCE):
                yield tasks
                after = tasks[-1].id


class Leases:
    def __init__(self) -> None:
        self._leases: dict[str, Lease] = {}
        self.checked: dict[str, set[Hashable]] = defaultdict(set)
        """The known-wrong items that each reviewer was dealt. A second sight would tell."""

    def of(self, reviewer: str, *, fresh: bool = False) -> Lease:
        if fresh or reviewer not in self._leases:
            self._leases[reviewer] = Lease(reviewer)
        return self._leases[reviewer]

    def is_free(self, lease: Lease, key: Hashable, wanted: int) -> bool:
        now = time.monotonic()
        holders = sum(other.held.get(key, 0) > now for other in self._leases.values())
        return key not in lease.dealt and holders < wanted
