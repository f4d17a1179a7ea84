"""Small draws from a generator, as plain Python values."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Choice = TypeVar("Choice")


class RandomDraws:
    """A seeded random generator that gives plain Python values."""

    def __init__(self, *seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def pick(self, choices: Sequence[Choice]) -> Choice:
        """One of the choices."""
        return choices[self.whole(0, len(choices) - 1)]

    def whole(self, low: int, high: int) -> int:
        """A whole number from `low` to `high`, both included."""
        return int(self.generator.integers(low, high + 1))

    def between(self, low: float, high: float) -> float:
        """A number from `low` to `high`."""
        return low + (high - low) * self.generator.random()

    def happens(self, probability: float) -> bool:
        """A random draw that is true with this probability."""
        return self.generator.random() < probability

    def fill(self, pattern: str) -> str:
        """The pattern, with a digit for each `#` and a capital for each `?`."""
        kinds = {"#": "0123456789", "?": "ABCDEFGHJKLMNPRSTUVWXYZ"}
        return "".join(self.pick(kinds[c]) if c in kinds else c for c in pattern)
