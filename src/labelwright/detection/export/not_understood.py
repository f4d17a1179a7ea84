"""Leave out of a training set the classes that no model understands, so none passes for absent."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import polars as pl

from labelwright.core.batch import BY_MACHINE, FULL, Batch
from labelwright.core.columns import only
from labelwright.core.errors import LabelwrightError, listed
from labelwright.detection.labels.selection import Selection

_TEACH = "on about ten images with `labelwright review`, then label again"


def left_out_classes(
    selection: Selection, batches: Sequence[Batch], merged: Batch, fillable: Collection[str] = ()
) -> list[str]:
    """The classes that are unknown on some image because one of `batches` doesn't understand them.

    Any class that is exported under the same name goes with them. It is an error if they were asked
    for by name, if people have boxed them, or if no other class remains.
    """
    doubted = {name for batch in batches for name in batch.not_understood}.difference(fillable)
    unknown = [
        name
        for column, name in enumerate(merged.classes)
        if name in doubted and (merged.coverage[:, column] < FULL).any()
    ]
    if not unknown:
        return []
    exported = {name: selection.mapping.get(name, name) for name in merged.classes}
    shared = {exported[name] for name in unknown}
    left_out = [name for name in merged.classes if exported[name] in shared]
    it = _it(unknown)
    problem = f"No model shows a sign of knowing {listed(unknown)}"
    partial = f"keep {it} as unknown with --gaps partial"
    is_drawn = pl.col("class").is_in(left_out) & ~BY_MACHINE & ~pl.col("ignore")
    if drawn := merged.boxes.select(is_drawn.sum()).item():
        others = ", or name the other classes with --classes" * (len(left_out) < len(exported))
        raise LabelwrightError(
            f"{problem}, and leaving {it} out would drop people's boxes ({drawn:,}). Run "
            "`labelwright label` to learn from them, after more review if it already has. Or "
            f"{partial}, export people's labels alone with --only human{others}."
        )
    if len(left_out) == len(exported):
        raise LabelwrightError(
            f"{problem}, so there is no class to export. Box {it} {_TEACH}. Or {partial}."
        )
    if selection.names_classes:
        raise LabelwrightError(
            f"{problem}, and an export would show {it} as absent. Box {it} {_TEACH}. "
            f"Or {partial}, or don't ask for {it}."
        )
    return left_out


def without_classes(merged: Batch, classes: Sequence[str], notes: list[str]) -> Batch:
    """The batch without these classes and their boxes. It appends to `notes` why."""
    if not classes:
        return merged
    goes, it = pl.col("class").is_in(classes).fill_null(False), _it(classes)
    notes.append(left_out_note(classes))
    if count := merged.boxes.select((goes & pl.col("keep")).sum()).item():
        notes.append(f"Machines' boxes left out with {it}, which --gaps partial keeps: {count:,}.")
    columns = [column for column, name in enumerate(merged.classes) if name not in classes]
    return replace(
        merged,
        classes=[merged.classes[column] for column in columns],
        coverage=merged.coverage[:, columns],
        boxes=only(merged.boxes, ~goes),
    )


def left_out_note(classes: Sequence[str]) -> str:
    """That these classes are left out, why, and what to do."""
    it = _it(classes)
    return (
        f"Left out, as no model shows a sign of knowing {it}: {listed(classes)}. Box {it} {_TEACH}."
    )


def _it(classes: Sequence[str]) -> str:
    return "it" if len(classes) == 1 else "them"
