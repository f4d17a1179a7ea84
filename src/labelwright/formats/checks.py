"""Check every box against its picture and the declared classes, and build the dataset."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.dataset import BOXES, BoxDataset
from labelwright.core.errors import listed
from labelwright.core.files import as_text
from labelwright.formats import outlines
from labelwright.formats.entries import Entry, Findings
from labelwright.formats.lvis import boxed_classes
from labelwright.formats.naming import class_name, marks_ignore, roboflow_original

# How far rounding may carry a box past the edge: in pixels, and for fractions of the picture.
_SLACK_PIXELS = 2.0
_SLACK_FRACTION = 0.01
# Less than this is the error of printing a number, and not worth a note.
_NOISE = 0.01

_X1, _Y1, _X2, _Y2 = (pl.col(name) for name in CORNERS)
_AXES = {"x1": "right", "y1": "bottom", "x2": "right", "y2": "bottom"}


def checked(
    entries: list[Entry],
    boxes: pl.DataFrame,
    declared: Mapping[str, int | None],
    findings: Findings,
) -> BoxDataset:
    boxes, declared = _respelled(entries, boxes, declared)
    regions = [name for name in boxes["class"].unique() if name and marks_ignore(name)]
    is_region = pl.col("class").is_in(regions).fill_null(False) | pl.col("all_classes")
    boxes = boxes.with_columns(
        pl.when(~is_region).then("class").alias("class"), ignore=pl.col("ignore") | is_region
    )
    if boxes["all_classes"].any():
        first = pl.struct("image", "all_classes", *CORNERS).is_first_distinct()
        boxes = boxes.filter(first | ~pl.col("all_classes"))
    named = {name for entry in entries for name in entry.partial if name}
    named.update(boxes["class"].drop_nulls().unique())
    classes = list(declared) or sorted(name for name in named if not marks_ignore(name))
    alike = len(classes) - len({name.casefold() for name in classes})
    findings.count("Classes that differ from another only in letter case, kept apart", alike)
    boxes = _sound(entries, _with_bounds(entries, boxes), classes, findings)
    _apply_absences(entries, boxes, classes)
    ids = [id for id in declared.values() if id is not None]
    return BoxDataset(
        tuple(classes),
        BoxDataset.build(classes, _image_columns(entries, classes), {}).images,
        boxes.sort("image", maintain_order=True).select(BOXES.names()).cast(BOXES),
        tuple(ids) if classes and len(set(ids)) == len(classes) else None,
    )


def _respelled(
    entries: list[Entry], boxes: pl.DataFrame, declared: Mapping[str, int | None]
) -> tuple[pl.DataFrame, Mapping[str, int | None]]:
    names = {*declared, *boxes["class"].unique(), *(n for e in entries for n in e.partial)}
    tidy = {name: class_name(name) for name in names if name and name != class_name(name)}
    if not tidy:
        return boxes, declared
    for entry in entries:
        entry.partial = {name and class_name(name) for name in entry.partial}
        entry.examined = entry.examined and set(map(class_name, entry.examined))
        entry.absent = entry.absent and set(map(class_name, entry.absent))
    return (
        boxes.with_columns(pl.col("class").replace(tidy)),
        {class_name(name): id for name, id in declared.items()},
    )


def _with_bounds(entries: list[Entry], boxes: pl.DataFrame) -> pl.DataFrame:
    """Scale fractions to pixels where the size is known, and add each box's limits."""
    pictures = pl.DataFrame(
        [(entry.width, entry.height, entry.fractions) for entry in entries],
        {"right": pl.Float64, "bottom": pl.Float64, "fractions": pl.Boolean},
        orient="row",
    )
    fractions = pl.col("fractions")
    boxes = boxes.hstack(pictures[boxes["image"]]).with_columns(
        pl.when(fractions).then(pl.col(side).fill_null(1)).otherwise(side).alias(side)
        for side in ("right", "bottom")
    )
    return boxes.with_columns(
        *(
            pl.when(fractions).then(pl.col(name) * pl.col(side)).otherwise(name).alias(name)
            for name, side in _AXES.items()
        ),
        outlines.scaled_masks(boxes, fractions, pl.col("right"), pl.col("bottom")),
        pixel=pl.when(fractions & (pl.col("right") == 1)).then(0.001).otherwise(1.0),
    ).with_columns(
        slack=pl.max_horizontal(
            _SLACK_PIXELS * pl.col("pixel"),
            fractions * _SLACK_FRACTION * pl.max_horizontal("right", "bottom"),
        ),
        beyond=pl.max_horizontal(-_X1, -_Y1, _X2 - pl.col("right"), _Y2 - pl.col("bottom")),
    )


def _sound(
    entries: list[Entry], boxes: pl.DataFrame, classes: list[str], findings: Findings
) -> pl.DataFrame:
    """The boxes that pass, clipped. Each other one leaves its class partial on its picture."""

    def without(failing: pl.Expr, message: Callable[[dict[str, Any]], str] | str) -> pl.DataFrame:
        failed = boxes.select(failing.fill_null(False)).to_series()
        for row in boxes.filter(failed).iter_rows(named=True):
            entry = entries[row["image"]]
            entry.partial = {*entry.partial, row["class"]}
            if isinstance(message, str):
                findings.count(message)
            else:
                findings.fault(entry.file, row["where"], message(row))
        return boxes.filter(~failed) if failed.any() else boxes

    boxes = without(
        ~pl.col("class").is_in(classes),
        lambda row: (
            f"class {row['class']!r} is not among {listed(classes)}. Correct it or the class list."
        ),
    )
    boxes = without(
        ~pl.all_horizontal(pl.col(CORNERS).cast(pl.Float32).is_finite().fill_null(False)),
        lambda row: "a box needs four finite numbers. Correct it.",
    )
    boxes = without(
        (_X2 < _X1) | (_Y2 < _Y1),
        lambda row: f"{_describe(row)} has a negative width or height. Correct it.",
    )
    boxes = without((pl.col("beyond") > pl.col("slack")) & ~pl.col("overhangs"), _outside)
    clipped = boxes.select((pl.col("beyond") > _NOISE * pl.col("pixel")).sum()).item()
    findings.count("Boxes clipped to their picture's edge", clipped)
    boxes = boxes.with_columns(
        pl.min_horizontal(pl.col(name).clip(0), side).cast(pl.Float32).alias(name)
        for name, side in _AXES.items()
    )
    return without(
        # A 3D box that is out of the camera's view rightly has no image box.
        ((_X2 <= _X1) | (_Y2 <= _Y1)) & pl.col("box3d").is_null(),
        "Boxes with no area, left out; their class is now partial on that picture",
    )


def _apply_absences(entries: list[Entry], boxes: pl.DataFrame, classes: list[str]) -> None:
    if all(entry.absent is None for entry in entries):
        return
    boxed = boxed_classes(boxes)
    for image, entry in enumerate(entries):
        if entry.absent is not None:
            seen = {*entry.absent, *boxed.get(image, ()), *filter(None, entry.partial)}
            entry.examined = None if seen.issuperset(classes) else seen


def _describe(row: dict[str, Any]) -> str:
    return "the box from ({:g}, {:g}) to ({:g}, {:g})".format(*(row[name] for name in CORNERS))


def _outside(row: dict[str, Any]) -> str:
    size = f" of {row['right']:g} x {row['bottom']:g}" if row["right"] else ""
    units = "; values are fractions from 0 to 1" if row["fractions"] else ""
    return f"{_describe(row)} reaches outside its picture{size}. Correct it{units}."


def _image_columns(entries: list[Entry], classes: list[str]) -> dict[str, Any]:
    known = set(classes)
    unknown, partial = [], []
    for entry in entries:
        unsure = known if not known.issuperset(entry.partial) else entry.partial
        unseen = set() if entry.examined is None else known.difference(entry.examined)
        unknown.append([name for name in classes if name in unseen] if unseen else [])
        partial.append([n for n in classes if n in unsure and n not in unseen] if unsure else [])
    return {
        "name": [as_text(entry.name) for entry in entries],
        "path": [entry.path and as_text(entry.path) for entry in entries],
        "source_path": [entry.source_path for entry in entries],
        "width": [entry.width for entry in entries],
        "height": [entry.height for entry in entries],
        "normalised": [entry.fractions and entry.width is None for entry in entries],
        "split": [entry.split for entry in entries],
        "group": [entry.group or roboflow_original(as_text(entry.name)) for entry in entries],
        "sequence": [entry.sequence and as_text(entry.sequence) for entry in entries],
        "frame": [entry.frame for entry in entries],
        "unknown": _lists(unknown),
        "partial": _lists(partial),
    }


def _lists(rows: list[list[str]]) -> pl.Series:
    """Polars is slow to take many short lists, so it gets each distinct one once."""
    distinct: dict[tuple[str, ...], int] = {}
    codes = [distinct.setdefault(tuple(row), len(distinct)) for row in rows]
    return pl.Series([list(row) for row in distinct], dtype=pl.List(pl.String)).gather(codes)
