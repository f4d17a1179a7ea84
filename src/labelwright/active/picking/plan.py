"""From `pick`'s options to this round's strategies, and from those to one batch.

A schedule such as `k-center:2,margin+badge` says which strategies choose in each round.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from labelwright.active.picking.pool import (
    DEFAULT,
    OWN_OPTIONS,
    RANDOM,
    NothingToRankBy,
    PickOptions,
    Pool,
    Strategy,
    at_random,
)
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class PickPlan:
    """The strategies that choose this round's batch, and its share of random picks."""

    name: str
    """The strategy or the whole schedule, as queues record it."""
    parts: dict[str, Strategy]
    """Those that share this round's budget."""
    random_share: float

    @classmethod
    def of(cls, workspace: Workspace, pool_type: type[Pool], options: PickOptions) -> "PickPlan":
        """The plan for these options, at the round that their schedule has reached."""
        stages = read_schedule(options.strategy or ("events" if options.events else DEFAULT))
        name, names = written(stages), [one for mix, _ in stages for one in mix]
        _check(pool_type.strategies, names, options)
        # A round is over once it has an answer, so picking again before then repeats it.
        rounds = 0
        if len(stages) > 1:
            own = workspace.queues.table().filter(strategy=name)["queue"]
            rounds = len({answer.queue for answer in workspace.answers.standing()} & set(own))
        parts = {one: pool_type.strategies[one] for one in in_round(stages, rounds)}
        usual = max(part.random_share for part in parts.values())
        return cls(name, parts, usual if options.random_share is None else options.random_share)

    @property
    def gold(self) -> bool:
        """Whether the answers to these picks become gold."""
        return any(part.gold for part in self.parts.values())

    @property
    def rechecks(self) -> bool:
        """Whether it picks items that people have labelled already."""
        return any(part.rechecks for part in self.parts.values())

    def choose(self, pool: Pool, generator: np.random.Generator) -> pl.DataFrame:
        """The batch, as PICKS. Its random share is drawn first, so that it is a fair sample."""
        budget = min(pool.options.budget, pool.items.height)
        active = {name: part for name, part in self.parts.items() if part.choose is not at_random}
        share = max(self.random_share, 1 - len(active) / len(self.parts))
        drawn = max(round(budget * share), share > 0 and budget > 1)
        batches, left = [at_random(pool, drawn, generator)], pool
        for place, (name, part) in enumerate(active.items()):
            left = left.without(batches[-1]["item"])
            count = -((sum(map(len, batches)) - budget) // (len(active) - place))
            try:
                batches.append(part.choose(left, count, generator) if count else batches[0].clear())
            except NothingToRankBy as lack:
                if budget < pool.items.height:
                    pool.notes.append(f"`{name}` needs {lack}, so its picks are random for now.")
                batches.append(batches[0].clear())
        short = budget - sum(map(len, batches))
        if short and all(part.fills for part in active.values()):
            if not any(map(len, batches[1:])):
                return at_random(pool, budget, generator)
            left = left.without(batches[-1]["item"])
            batches.append(at_random(left, short, generator, f"{RANDOM} of the rest"))
        # Interleaved, so that someone who stops half way has done a share of each.
        at = pl.int_range(1, pl.len() + 1) / pl.len()
        placed = (batch.with_columns(at=at) for batch in (*batches[1:], batches[0]))
        return pl.concat(placed).sort("at", maintain_order=True).drop("at")


def _check(strategies: Mapping[str, Strategy], names: list[str], options: PickOptions) -> None:
    for name in names:
        check_choice("strategy", name, strategies)
        alone = strategies[name].gold or strategies[name].rechecks
        if alone and (len(names) > 1 or options.random_share):
            raise LabelwrightError(f"`{name}` cannot be mixed with other picks. Run it by itself.")
    for flag, least in (("budget", 1), ("overlap", 1), ("seed", 0), ("sample", 1)):
        if (value := getattr(options, flag)) is not None and not least <= value < 2**63:
            raise LabelwrightError(f"--{flag} must be a whole number from {least}, not {value}.")
    for flag in ("random_share", "threshold", "window"):
        if (value := getattr(options, flag)) is not None and not 0 <= value <= 1:
            raise LabelwrightError(f"--{flag.replace('_', '-')} must be from 0 to 1, not {value}.")
    for flag in OWN_OPTIONS:
        takers = [name for name, strategy in strategies.items() if flag in strategy.takes]
        if getattr(options, flag) != getattr(PickOptions, flag) and not set(takers) & set(names):
            raise LabelwrightError(
                f"--{flag} has no meaning for {listed(dict.fromkeys(names))}. "
                f"It goes with --strategy {listed(takers, 20)}."
            )


Stage = tuple[tuple[str, ...], int]
"""The strategies that share a round's budget, and for how many rounds."""


def read_schedule(text: str) -> list[Stage]:
    """The stages of a schedule. Commas separate them, `:N` repeats one, and `+` mixes."""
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
    """A schedule in its standard spelling."""
    return ",".join("+".join(names) + f":{rounds}" * (rounds > 1) for names, rounds in stages)


def in_round(stages: list[Stage], number: int) -> tuple[str, ...]:
    """The strategies for a round. Rounds count from 0, and the last stage never ends."""
    for names, rounds in stages:
        if number < rounds:
            return names
        number -= rounds
    return stages[-1][0]
