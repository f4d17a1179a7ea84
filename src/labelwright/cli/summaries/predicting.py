"""What `predict` prints."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from labelwright.annotations.next_steps import Step
from labelwright.cli.printing import counted, say, table
from labelwright.cli.summaries.common import say_failures, say_notes, summary

if TYPE_CHECKING:
    from labelwright.detection.predict import PredictResult


@summary
def _predict(result: PredictResult) -> Step | None:
    say(
        f"{result.model} found {counted(result.boxes, 'box')} in "
        f"{counted(result.images, 'image')}, {result.seconds:.1f} s."
    )
    found = [(n, count, result.thresholds[n]) for n, count in result.by_class.items() if count]
    if found:
        table(("class", "boxes", "threshold"), found)
    elif result.thresholds:
        say(f"Nothing scored {min(result.thresholds.values()):g} or more. Try a lower --threshold.")
    say_failures(result.failures)
    say_notes(result.notes)
    if result.out is None:
        return None
    say(f"Wrote {result.format} to {result.out}")
    if result.previews:
        say(f"Previews: {result.previews}")
    command = f"labelwright add {shlex.quote(result.out)} --as machine"
    return Step(command, "review these boxes in a project")
