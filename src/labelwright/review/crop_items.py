"""Review items that are a grid of crops, all of one class."""

import secrets
from collections import defaultdict
from itertools import islice

from labelwright.browse.extras import extras_of
from labelwright.detection.review.proposals import Candidate
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.honeypots import disguised, wrong_crops
from labelwright.review.items import CropsItem
from labelwright.review.messages import Ticket
from labelwright.store.answers import Mark
from labelwright.store.queues import Task

CROPS_A_PAGE = 32
HONEYPOT_SHARE = 0.08
# The crops of a longer queue are estimated from this many of its images.
_IMAGES_COUNTED = 200


def next_grid(dealing: BoxDealing) -> CropsItem | None:
    """The reviewer's next grid of crops, with a few honeypots among them."""
    by_class = _open_crops(dealing)
    if not by_class:
        return None
    # Boxes that the default export would hold come before the faint ones.
    name = max(by_class, key=lambda n: (sum(c.keep for _, c in by_class[n]), len(by_class[n])))
    real = sorted(by_class[name], key=lambda pair: (not pair[1].keep, -pair[1].score))
    real, chance = real[:CROPS_A_PAGE], dealing.lease.chance
    wanted = sum(chance.random() < HONEYPOT_SHARE for _ in real)
    crops: list[tuple[Ticket, Mark]] = []
    for item, mark in islice(wrong_crops(dealing, name), wanted):
        ticket = dealing.ticket("box", real[0][0].queue, item, name=name, box=mark.box)
        planted = disguised(mark, real[len(crops)][1].mark)
        crops.append((dealing.seals.sealed(ticket, honeypot=True), planted))
    for task, candidate in real[: CROPS_A_PAGE - len(crops)]:
        box = candidate.mark.box
        dealing.lease.hold(("box", task.queue, task.item, name, box))
        ticket = dealing.ticket("box", task.queue, task.item, name=name, box=box)
        crops.append((dealing.seals.sealed(ticket), candidate.mark))
    chance.shuffle(crops)
    return CropsItem(
        key=f"crops:{secrets.token_hex(8)}",
        title=name,
        classes=[name],
        name=name,
        crops=[ticket for ticket, _ in crops],
        extras=[extras_of(mark.columns()) for _, mark in crops],
    )


def crop_progress(dealing: BoxDealing) -> tuple[int, int, bool]:
    """How many crops have a verdict, of how many in all, and whether that is an estimate."""
    tasks = [t for t in dealing.workspace.queues.waiting(dealing.lease.reviewer) if not t.gold]
    counted = tasks[:_IMAGES_COUNTED]
    dealing.proposals.load([task.item for task in counted])
    left = sum(len(_undecided(dealing, task)) for task in counted)
    done = dealing.workspace.answers.count("box")
    return done, done + round(left * len(tasks) / max(len(counted), 1)), len(tasks) > len(counted)


def _undecided(dealing: BoxDealing, task: Task) -> list[Candidate]:
    known = dealing.known(dealing.ticket("box", task.queue, task.item))
    return dealing.proposals.open_candidates(task.item, known)


def _open_crops(dealing: BoxDealing) -> dict[str, list[tuple[Task, Candidate]]]:
    """Of the first few tasks that have any."""
    lease, by_class = dealing.lease, defaultdict(list)
    for tasks in dealing.tasks():
        shown = [task for task in tasks if not (dealing.blind or task.gold)]
        dealing.proposals.load([task.item for task in shown])
        for task in shown:
            for candidate in _undecided(dealing, task):
                key = ("box", task.queue, task.item, candidate.mark.name, candidate.mark.box)
                if dealing.leases.is_free(lease, key, task.wanted):
                    by_class[str(candidate.mark.name)].append((task, candidate))
        if by_class:
            break
        lease.after = tasks[-1].id
    return by_class
