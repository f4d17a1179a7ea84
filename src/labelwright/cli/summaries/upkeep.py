"""What `init`, `status` and `gc` print."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from labelwright.cli.printing import counted, say, table
from labelwright.cli.summaries.common import say_notes, summary
from labelwright.cli.summaries.reviewing import say_review
from labelwright.core.errors import listed
from labelwright.core.labels import STATES
from labelwright.ingest.set_aside import set_aside_notes
from labelwright.report.learning_notes import not_understood_line

if TYPE_CHECKING:
    from labelwright.detection.status import Status
    from labelwright.verbs.gc import GcResult
    from labelwright.verbs.init import InitResult

_MOST_CLASS_COLUMNS = 6
_MOST_CLASSES_SHOWN = 120


@summary
def _init(result: InitResult) -> None:
    say(f"Project in {result.project}, with classes: {listed(result.classes) or 'none yet'}.")
    say(f"Its settings are in {result.settings}.")


@summary
def _status(result: Status) -> None:
    say(f"Project {result.project}", "bold")
    say(
        f"Classes (ontology version {result.ontology_version}): {listed(result.classes) or 'none'}."
    )
    excluded = f", {result.excluded:,} excluded" if result.excluded else ""
    say(
        f"{counted(result.pictures, 'image')}: {result.unlabelled:,} unlabelled{excluded}. "
        f"{counted(result.duplicates, 'duplicate file')}, {result.missing:,} missing."
    )
    say_notes(set_aside_notes(result.set_aside))
    _say_coverage(result)
    for one in result.synthetic:
        say(f"Synthetic set {one.name}: {counted(one.pages, 'page')} of {listed(one.classes)}.")
    if run := result.latest_run:
        totals = (f"{sum(row[s] for row in run['by_class'].values()):,} {s}" for s in STATES)
        say(f"Run {run['run']} ({run['preset']}): {listed(totals)}; {run['failed']:,} failed.")
    if labels := result.labels:
        say(
            f"Current labels: {counted(labels.boxes, 'box')} on {counted(labels.images, 'image')}, "
            f"{labels.human:,} of them from people."
        )
    elif result.latest_run or result.datasets:
        say("Current labels: not counted. `labelwright export OUT --dry-run` counts them.")
    if result.not_understood:
        say(not_understood_line(result.not_understood), "bold")
    say_notes(result.notes)
    say(f"Quality: {result.quality}.")
    say(
        f"Cost: {result.machine_seconds:,.0f} s of machine time in {counted(result.runs, 'run')}; "
        f"{result.cache_bytes / 1e6:,.0f} MB of cache."
    )
    say_review(result.review, result.cost)


def _say_coverage(result: Status) -> None:
    if len(result.classes) > _MOST_CLASSES_SHOWN and result.datasets:
        authors = ("human", "machine", "unknown")
        counts = [Counter(d.classes.values()) for d in result.datasets]
        table(
            ("dataset", "kind", "images", *(f"{author} classes" for author in authors)),
            (
                (d.name, d.kind, d.pictures, *(own[author] for author in authors))
                for d, own in zip(result.datasets, counts, strict=True)
            ),
            text_columns=2,
        )
        say("`labelwright status --json` tells who labelled each class.")
        return
    # A wide table is folded into several, so that every class shows.
    for start in range(
        0, max(len(result.classes), 1) if result.datasets else 0, _MOST_CLASS_COLUMNS
    ):
        classes = result.classes[start : start + _MOST_CLASS_COLUMNS]
        rows: list[Sequence[object]] = [
            (
                d.name + (" (gold)" if d.kind == "gold" else ""),
                d.task,
                d.pictures,
                *map(d.classes.get, classes),
            )
            for d in result.datasets
        ]
        rows.append(("labeller", "", "", *(result.labellers[name] or "none" for name in classes)))
        table(("dataset", "task", "images", *classes), rows, text_columns=2)


@summary
def _gc(result: GcResult) -> None:
    say(
        f"Freed {result.freed_bytes / 1e6:,.1f} MB of cache; {result.kept_bytes / 1e6:,.1f} MB "
        f"remain. Cleared {counted(result.removed_leftovers, 'leftover')} of killed commands."
    )
