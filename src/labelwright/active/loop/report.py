"""The loop's report: learning curves beside random picks, and each round's probabilities."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from labelwright.active.loop.results import Curve, LoopResult, RoundResult, ending
from labelwright.report import charts
from labelwright.report.curves import Trace, curves
from labelwright.report.pages import write_page
from labelwright.store.loops import Loop, Round

REPORT_NAME = "labelwright-loop.html"


def write_loop_report(path: Path, loop: Loop, result: LoopResult, confidence: float) -> None:
    """Write the loop's HTML report to `path`."""
    on_gold = any(one.gold for one in result.rounds)
    axes: dict[str, Callable[[RoundResult], float]] = {
        f"{result.noun}s answered": lambda one: one.labels,
        "cost": lambda one: one.cost,
    }
    plots = {
        name: curves({a.strategy: [_trace(c, x, on_gold) for c in a.curves] for a in result.arms})
        for name, x in axes.items()
    }
    write_page(
        "loop.html",
        path,
        result=result,
        ending=ending(result),
        plan=loop.plan,
        on_gold=on_gold,
        plots={name: plot for name, plot in plots.items() if plot},
        confidence=confidence,
        histograms=[
            (one, _histogram(one, confidence)) for one in loop.finished if any(one.histogram)
        ],
    )


def _trace(curve: Curve, across: Callable[[RoundResult], float], on_gold: bool) -> Trace:
    scored = ((across(one), one.gold if on_gold else one.validation) for one in curve.rounds)
    end = (across(curve.rounds[-1]), curve.final.value) if curve.final else None
    return Trace([(x, score.value) for x, score in scored if score], end)


def _histogram(one: Round, confidence: float) -> charts.Histogram:
    counts = np.array(one.histogram)
    sure = (np.arange(len(counts)) + 0.5) / len(counts) >= confidence
    return charts.histogram({"confident": counts * sure, "unsure": counts * ~sure}, confidence)
