"""Review items that are a grid of crops, all of one class."""

from collections import defaultdict
from itertools import islice

from labelwright.detection.review.proposals import Candidate
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.dealing import ReviewItem
from labelwright.review.honeypots import wrong_crops
from labelwright.review.messages import Ticket
from labelwright.store.queues import Task

CROPS_A_PAGE = 32
HONEYPOT_SHARE = 0.08


def next_grid(dealing: BoxDealing) -> ReviewItem | None:
    """The reviewer's next grid of crops, with a few honeypots among them."""
    by_class = _open_crops(dealing)
    if not by_class:
        return None
    # Boxes that the default export would hold come before the faint ones.
    name = max(by_class, key=lambda n: (sum(c.keep for _, c in by_class[n]), len(by_class[n])))
    real = sorted(by_class[name], key=lambda pair: (not pair[1].keep, -pair[1].score))
    real, chance = real[:CROPS_A_PAGE], dealing.lease.chance
    wanted = sum(chance.random() < HONEYPOT_SHARE for _ in real)
    tickets = [
        dealing.seals.sealed(
            Ticket(kind="box", queue=real[0][0].queue, item=item, name=name, box=mark.box),
            honeypot=True,
        )
        for item, mark in islice(wrong_crops(dealing, name), wanted)
    ]
    for task, candidate in real[: CROPS_A_PAGE - len(tickets)]:
        box = candidate.mark.box
        dealing.lease.hold(("box", task.queue, task.item, name, box))
        ticket = Ticket(kind="box", queue=task.queue, item=task.item, name=name, box=box)
        tickets.append(dealing.seals.sealed(ticket))
    chance.shuffle(tickets)
    return {"type": "grid", "name": name, "crops": [{"ticket": ticket} for ticket in tickets]}


def _open_crops(dealing: BoxDealing) -> dict[str, list[tuple[Task, Candidate]]]:
    """Of the first few tasks that have any."""
    lease, by_class = dealing.lease, defaultdict(list)
    for tasks in lease.tasks(dealing.workspace):
        shown = [task for task in tasks if not dealing.hides_machine(task)]
        dealing.proposals.load([task.item for task in shown])
        for task in shown:
            for candidate in dealing.proposals.open_candidates(task.item, dealing.known(task)):
                key = ("box", task.queue, task.item, candidate.mark.name, candidate.mark.box)
                if dealing.leases.is_free(lease, key, task.wanted):
                    by_class[str(candidate.mark.name)].append((task, candidate))
        if by_class:
            break
        lease.after = tasks[-1].id
    return by_class
