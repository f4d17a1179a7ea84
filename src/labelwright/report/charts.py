"""Geometry for the pages' SVG charts. Drawn directly, since a plotting library slows each rerun."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Floats, Ints

WIDTH, HEIGHT = 300, 130
"""The plotting area, in SVG units."""


@dataclass(frozen=True)
class Bar:
    """One bar of a histogram, in SVG units, with its tooltip as `title`."""

    x: float
    y: float
    width: float
    height: float
    state: str
    title: str


@dataclass(frozen=True)
class Histogram:
    """A histogram's bars, the height and text of each tick, and its threshold's place across."""

    bars: list[Bar]
    ticks: list[tuple[float, str]]
    threshold: float


def histogram(counts: Mapping[str, Ints], threshold: float) -> Histogram:
    """Side-by-side bars for each state over scores from 0 to 1, on a logarithmic scale."""
    tallest = max(int(column.max()) for column in counts.values())
    decades = max(1, int(np.ceil(np.log10(max(tallest, 1)))))

    def height(count: float) -> float:
        return float(HEIGHT * (np.log10(count) + 0.3) / (decades + 0.3))

    bars = []
    for number, in_bin in enumerate(zip(*counts.values(), strict=True)):
        present = [(state, int(n)) for state, n in zip(counts, in_bin, strict=True) if n]
        step = 1 / len(next(iter(counts.values())))
        for place, (state, count) in enumerate(present):
            width = (WIDTH * step - 1) / len(present)
            title = f"{count:,} {state}, scores {number * step:.2f} to {(number + 1) * step:.2f}"
            x = number * step * WIDTH + place * width
            bars.append(Bar(x, HEIGHT - height(count), width, height(count), state, title))
    ticks = [(HEIGHT - height(10**n), _power_of_ten(n)) for n in range(decades + 1)]
    return Histogram(bars, ticks, threshold * WIDTH)


def point(x: float, y: float) -> tuple[float, float]:
    """The place in the plotting area of a point of the unit square, whose y runs upwards."""
    return round(x * WIDTH, 1), round((1 - y) * HEIGHT, 1)


def polyline(xs: Floats | Sequence[float], ys: Floats | Sequence[float]) -> str:
    """The `points` of an SVG polyline through these points of the unit square."""
    return " ".join("{},{}".format(*point(x, y)) for x, y in zip(xs, ys, strict=True))


def _power_of_ten(exponent: int) -> str:
    """Short enough for an axis: 100, 10k, 1M."""
    return f"{10 ** (exponent % 3)}{('', 'k', 'M', 'G')[exponent // 3]}"
