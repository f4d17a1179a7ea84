"""Seeded splits that keep groups whole."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence


def split_groups(groups: Sequence[str], shares: Mapping[str, float], seed: int) -> list[str]:
    """The split of each item, given its group. What `shares` leaves over is `train`.

    Groups are taken in the order of a seeded hash, so the order of the items doesn't matter and
    adding some moves few others. Each split gets a group if there are enough to go round.
    """
    sizes = Counter(groups)
    waiting = sorted(sizes, key=lambda group: hashlib.sha256(f"{seed}:{group}".encode()).digest())
    chosen: dict[str, str] = {}
    for split, share in shares.items():
        room = share * len(groups)
        taken: list[str] = []
        for group in waiting:
            if room <= 0.5:
                break
            # Take a group only when that brings the split closer to its share.
            if sizes[group] < 2 * room and len(taken) + 1 < len(waiting):
                taken.append(group)
                room -= sizes[group]
        if share > 0 and not taken and len(waiting) > 1:
            taken = [min(waiting, key=sizes.__getitem__)]
        if taken:
            chosen |= dict.fromkeys(taken, split)
            waiting = [group for group in waiting if group not in chosen]
    return [chosen.get(group, "train") for group in groups]
