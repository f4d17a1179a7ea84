"""Geometry for learning curves: a series' mean over its seeds, in the band that they span."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Floats

WIDTH, HEIGHT = 520, 260
"""The plotting area, in SVG units."""

Point = tuple[float, float]


@dataclass(frozen=True)
class Trace:
    """One seed's points, from left to right, and a last one that stands apart."""

    points: list[Point]
    end: Point | None = None


@dataclass(frozen=True)
class Series:
    """One method's curve in SVG units: its mean `line`, its `band`, and each seed's points."""

    name: str
    seeds: int
    line: str
    band: str
    dots: list[Point]
    ends: list[Point]


@dataclass(frozen=True)
class Plot:
    """A chart of learning curves, with the place and text of each tick `across` and `up`."""

    series: list[Series]
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    size: tuple[int, int] = (WIDTH, HEIGHT)


def curves(traces: Mapping[str, Sequence[Trace]]) -> Plot | None:
    """A plot of scores from 0 to 1, whose axis spans only those used. None without points."""
    drawn = {name: [t for t in own if t.points] for name, own in traces.items()}
    every = [p for own in drawn.values() for t in own for p in (*t.points, t.end) if p]
    if not every:
        return None
    xs, ys = np.array(every).T
    lowest = min(ys.min(), 0.95)
    across, up = _ticks(0, xs.max() or 1), _ticks(lowest, max(ys.max(), lowest + 0.05))

    def placed(points: Sequence[Point] | Floats) -> list[Point]:
        x, y = np.reshape(points, (-1, 2)).T
        left = np.interp(x, across[[0, -1]], (0, WIDTH))
        top = np.interp(y, up[[0, -1]], (HEIGHT, 0))
        return list(map(tuple, np.column_stack([left, top]).round(1).tolist()))

    def path(x: Floats, y: Floats) -> str:
        return " ".join(f"{left},{top}" for left, top in placed(np.stack([x, y], axis=1)))

    series = []
    for name, own in drawn.items():
        if own:
            x, heights = _on_one_grid(own)
            edges = np.concatenate([heights.max(axis=0), heights.min(axis=0)[::-1]])
            band = path(np.concatenate([x, x[::-1]]), edges)
            dots = placed([point for trace in own for point in trace.points])
            ends = placed([trace.end for trace in own if trace.end])
            series.append(Series(name, len(own), path(x, heights.mean(axis=0)), band, dots, ends))
    return Plot(
        series,
        [(placed([(x, 0)])[0][0], f"{x:,.10g}") for x in across],
        [(placed([(0, y)])[0][1], f"{y:.3g}") for y in up],
    )


def _on_one_grid(traces: Sequence[Trace]) -> tuple[Floats, Floats]:
    """The xs that every seed spans, and each seed's height there: (X,) and (seeds, X)."""
    lines = [np.array(trace.points).T for trace in traces]
    grid = np.unique(np.concatenate([x for x, _ in lines]))
    grid = grid[(grid >= max(x[0] for x, _ in lines)) & (grid <= min(x[-1] for x, _ in lines))]
    return grid, np.array([np.interp(grid, x, y) for x, y in lines])


def _ticks(low: float, high: float) -> Floats:
    """Round numbers that enclose the range, in at most seven steps."""
    power = 10 ** np.floor(np.log10((high - low) / 6))
    step = next(power * n for n in (1, 2, 5, 10) if (high - low) / (power * n) <= 6)
    return np.arange(np.floor(low / step + 1e-9), np.ceil(high / step - 1e-9) + 1) * step
