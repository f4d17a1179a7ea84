"""Schedules: which strategies choose each round, as in `k-center:2,margin+badge`."""

import re

from labelwright.core.errors import LabelwrightError

Stage = tuple[tuple[str, ...], int]
"""The strategies that share a round's budget, and for how many rounds."""


def read_schedule(text: str) -> list[Stage]:
    """Commas part the stages, `:N` repeats one, and `+` mixes strategies within one."""
    stages = []
    for part in text.lower().replace("_", "-").split(","):
        mix, repeated, rounds = (piece.strip() for piece in part.partition(":"))
        names = tuple(name.strip().replace(" ", "-") for name in mix.split("+"))
        if not all(names) or (repeated and not re.fullmatch(r"[1-9][0-9]{0,8}", rounds)):
            raise LabelwrightError(
                f"Cannot read {part!r} in the strategy {text!r}. "
                "Write one name, or a schedule such as k-center:2,margin+badge."
            )
        stages.append((names, int(rounds or 1)))
    return stages


def written(stages: list[Stage]) -> str:
    return ",".join("+".join(names) + f":{rounds}" * (rounds > 1) for names, rounds in stages)


def in_round(stages: list[Stage], number: int) -> tuple[str, ...]:
    """Rounds count from 0, and the last stage goes on for ever."""
    for names, rounds in stages:
        if number < rounds:
            return names
        number -= rounds
    return stages[-1][0]
