"""What `check`, `snapshot` and `diff` print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labelwright.cli.printing import counted, say, say_some, table
from labelwright.cli.summaries.common import say_notes, summary
from labelwright.core.errors import listed

if TYPE_CHECKING:
    from labelwright.store.snapshots import Snapshot
    from labelwright.verbs.check import CheckResult
    from labelwright.verbs.diff import ChangedItem, DiffResult, LabelCounts
    from labelwright.verbs.snapshots import SnapshotList

_TITLES = {
    "repeated_box": "Repeated boxes",
    "suspect": "Suspect labels",
    "gap": "Gaps in coverage",
    "tiny_box": "Tiny boxes",
    "huge_box": "Boxes that fill their image",
    "odd_shape": "Very long or tall boxes",
    "size_outlier": "Boxes of an unusual size for their class",
}
_CHANGES = ("added", "removed", "moved", "renamed", "edited", "confirmed")
_EXAMPLES = 3


@summary
def _checked(result: CheckResult) -> None:
    is_boxes = result.unit == "image"
    labels = counted(result.labels, "box" if is_boxes else "label")
    say(f"Checked {counted(result.items, result.unit)} with {labels}.", "bold")
    if result.labels:
        splits = sorted({split for entry in result.classes for split in entry.splits})
        extra = ["images", "gaps"] if is_boxes else []
        rows = (
            [
                c.name,
                c.labels,
                *[c.items, c.gaps][: len(extra)],
                *(c.splits.get(s, 0) for s in splits),
            ]
            for c in result.classes
        )
        table(["class", "labels", *extra, *splits], rows)
    if rare := [entry.name for entry in result.classes if entry.rare]:
        say(f"Rare classes: {listed(rare)}.", "yellow")
    for title, groups in (
        ("Near-duplicates", result.duplicates),
        ("Leaks between splits", result.leaks),
    ):
        if groups:
            say(f"{title}: {counted(len(groups), 'group')}", "yellow")
            say_some([listed(group, 4) for group in groups])
    for name, title in _TITLES.items():
        if result.counts[name]:
            say(f"{title}: {result.counts[name]:,}", "yellow")
            examples = (
                (one.path, one.name, one.detail) for one in result.findings[name][:_EXAMPLES]
            )
            say_some([": ".join(filter(None, parts)) for parts in examples])
    say_notes(result.notes)
    if any(result.counts.values()):
        say("See and fix them on the Health page of `labelwright review`.")
    else:
        say("No near-duplicates, leaks or faulty labels were found.", "green")


@summary
def _taken(result: Snapshot) -> None:
    held = f"{counted(result.items, result.unit)} and {counted(result.labels, 'label')}"
    say(f"Snapshot {result.name} holds {held}.", "bold")
    say("Give its name to `labelwright diff`, or to `labelwright export --snapshot`.")


@summary
def _snapshots(result: SnapshotList) -> None:
    if not result.snapshots:
        say("There is no snapshot. Take one with `labelwright snapshot NAME`.")
        return
    rows = (
        (one.name, one.created[:16].replace("T", " "), one.items, one.labels, len(one.classes))
        for one in result.snapshots
    )
    table(["snapshot", "taken (UTC)", "items", "labels", "classes"], rows, 2)


@summary
def _compared(result: DiffResult) -> None:
    span = f"from {result.before} to {result.after}"
    classes = {
        "added": result.classes_added,
        "removed": result.classes_removed,
        "renamed": [f"{old} to {new}" for old, new in result.classes_renamed.items()],
    }
    if not (result.changed or any(classes.values())):
        say(f"Nothing changed {span}.", "bold")
    else:
        states = ", ".join(f"{count:,} {state}" for state, count in result.items.items() if count)
        say(f"{result.unit.capitalize()}s {span}: {states or 'no change'}.", "bold")
    for what, names in classes.items():
        if names:
            say(f"Classes {what}: {listed(names)}.")
    if result.by_class:
        rows = ((one.name, one.before, one.after, *_counts(one)) for one in result.by_class)
        table(["class", "before", "after", *_CHANGES], rows)
    if result.by_whom:
        authors = ((f"{one.kind} {one.name}", *_counts(one)) for one in result.by_whom)
        table(["by", *_CHANGES], authors)
    for word in ("gained", "lost"):
        coverage = ((one.name, getattr(one, f"coverage_{word}")) for one in result.by_class)
        if texts := [
            f"{name} on {counted(count, result.unit)}" for name, count in coverage if count
        ]:
            say(f"Coverage {word}: {listed(texts, 6)}.")
    if moves := [
        f"{m.items:,} from {m.before or 'none'} to {m.after or 'none'}" for m in result.splits
    ]:
        say(f"Splits: {listed(moves)}.")
    say_some(list(map(_described, result.changed)))
    say_notes(result.notes)


def _counts(counts: LabelCounts) -> list[int]:
    return [getattr(counts, change) for change in _CHANGES]


def _described(item: ChangedItem) -> str:
    parts = [f"{n} {change}" for n, change in zip(_counts(item), _CHANGES, strict=True) if n]
    if item.state != "changed":
        parts = [item.state]
    elif item.split_before != item.split_after:
        parts.append(f"now in {item.split_after or 'no split'}")
    by = f", by {listed(item.by, 3)}" if item.by else ""
    return f"{item.path}: {', '.join(parts) or 'coverage changed'}{by}"
