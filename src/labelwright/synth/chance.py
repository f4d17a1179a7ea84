"""Small draws from a generator, as plain Python values."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Choice = TypeVar("Choice")


class RandomDraws:
    def __init__(self, *seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def pick(self, choices: Sequence[Choice]) -> Choice:
        return choices[self.whole(0, len(choices) - 1)]

    def whole(self, low: int, high: int) -> int:
        """Both ends included."""
        return int(self.generator.integers(low, high + 1))

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.generator.random()

    def happens(self, probability: float) -> bool:
        return self.generator.random() < probability

    def fill(self, pattern: str) -> str:
        """Each `#` becomes a digit, and each `?` a capital."""
        kinds = {"#": "0123456789", "?": "ABCDEFGHJKLMNPRSTUVWXYZ"}
        return "".join(self.pick(kinds[c]) if c in kinds else c for c in pattern)
