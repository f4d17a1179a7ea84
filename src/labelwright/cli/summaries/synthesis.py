"""What `synth` prints, and `train` for pages."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from labelwright.annotations.next_steps import Step
from labelwright.cli.printing import counted, say, table
from labelwright.cli.summaries.common import say_notes, summary
from labelwright.cli.summaries.datasets import say_trained
from labelwright.core.errors import listed
from labelwright.store.synthetic import SyntheticRecord

if TYPE_CHECKING:
    from labelwright.detection.synthetic.render import SynthResult
    from labelwright.detection.training.pages import PagesTrained


@summary
def _synth(result: SynthResult) -> Step | None:
    say(
        f"Rendered {counted(result.pages, 'page')} at {result.dpi:g} dpi in "
        f"{counted(len(result.fonts), 'font')}, {result.seconds:.0f} s: {result.out}"
    )
    say(f"Boxes: {listed(f'{count:,} {name}' for name, count in result.boxes.items())}.")
    if result.matched_scans:
        wear = listed(f"{name} {value:.2g}" for name, value in result.matched_wear.items() if value)
        say(f"Matched to {counted(result.matched_scans, 'scan')}; medians: {wear or 'all 0'}.")
    say_notes(result.notes)
    if not result.name:
        return Step(f"labelwright add {shlex.quote(str(result.out))}", "browse them in a project")
    say(f"They are in the project as {result.name}.", "bold")
    return Step("labelwright train", "train a student on them")


@summary
def _removed(result: SyntheticRecord) -> None:
    say(f"Removed {result.name}, and its {counted(result.pages, 'synthetic page')}.")


@summary
def _trained(result: PagesTrained) -> Step | None:
    from labelwright.detection.training.eval_sets import RECALL_AT

    step = say_trained(result)
    table(
        ("step", "synthetic share", "synthetic", "real", "gold", "gap"),
        (
            (
                *(one.step, one.synthetic_share),
                *(own and own.f1.estimate for own in (one.synthetic, one.real, one.gold)),
                one.gap,
            )
            for one in result.checkpoints
        ),
    )
    say(
        f"F1 of {listed(result.compared_classes)} at score {RECALL_AT}. "
        "The student is the last checkpoint, whatever the scores."
    )
    say(f"Report: {result.report}", "bold")
    return step
