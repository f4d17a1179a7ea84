"""Check every box against its image and the declared classes, and build the dataset."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import polars as pl

from labelwright.core import geometry
from labelwright.core.boxes import CORNERS
from labelwright.core.columns import by_image, completed
from labelwright.core.dataset import BOXES, BoxDataset
from labelwright.core.errors import listed
from labelwright.core.files import as_text
from labelwright.core.ontology import distinct_names
from labelwright.formats.intake.entries import Entry, Findings
from labelwright.formats.intake.shape_checks import with_sound_shapes
from labelwright.formats.lvis import boxed_classes
from labelwright.formats.naming import class_name, marks_ignore, roboflow_original

# How far rounding may carry a box past the edge: in pixels, and for fractions of the image.
_SLACK_PIXELS = 2.0
_SLACK_FRACTION = 0.01
# Less than this is the error of printing a number, and not worth a note.
_NOISE = 0.01
# A detector's fractions may reach a little past 1.
_MOST_FRACTION = 1.5
_BOXES_AT_ONCE = 100_000

_X1, _Y1, _X2, _Y2 = (pl.col(name) for name in CORNERS)
_AXES = {"x1": "right", "y1": "bottom", "x2": "right", "y2": "bottom"}


def checked(
    entries: list[Entry],
    boxes: pl.DataFrame,
    declared: Mapping[str, int | None],
    findings: Findings,
) -> BoxDataset:
    """The dataset of the boxes that pass every check. The others are recorded in `findings`."""
    _mark_fractions(entries, boxes, findings)
    boxes, declared = _respelled(entries, boxes, declared, findings)
    regions = [name for name in _classes_of(boxes) if marks_ignore(name)]
    is_region = pl.col("class").is_in(regions).fill_null(False) | pl.col("all_classes")
    if regions or boxes["all_classes"].any():
        boxes = boxes.with_columns(
            pl.when(~is_region).then("class").alias("class"), ignore=pl.col("ignore") | is_region
        )
    if boxes["all_classes"].any():
        first = pl.struct("image", "all_classes", *CORNERS).is_first_distinct()
        boxes = boxes.filter(first | ~pl.col("all_classes"))
    classes = list(declared) or sorted(n for n in _named(entries, boxes) if not marks_ignore(n))
    alike = len(classes) - len({name.casefold() for name in classes})
    findings.count("Classes that differ from another only in letter case, kept apart", alike)
    images = pl.DataFrame(
        {
            "right": [entry.width for entry in entries],
            "bottom": [entry.height for entry in entries],
            "fractions": [entry.fractions for entry in entries],
        },
        {"right": pl.Int32, "bottom": pl.Int32, "fractions": pl.Boolean},
    ).cast({"right": pl.Float64, "bottom": pl.Float64})
    parts = (
        _with_shapes(entries, images, part, findings) for part in boxes.iter_slices(_BOXES_AT_ONCE)
    )
    parts = (_with_bounds(images, part) for part in parts)
    sound = [completed(_sound(entries, part, classes, findings), BOXES, {}) for part in parts]
    boxes = by_image(pl.concat([BOXES.to_frame(), *sound]))
    _apply_absences(entries, boxes, classes)
    ids = [id for id in declared.values() if id is not None]
    return BoxDataset(
        tuple(classes),
        BoxDataset.build(classes, _image_columns(entries, classes), {}).images,
        boxes,
        tuple(ids) if classes and len(set(ids)) == len(classes) else None,
    )


def _mark_fractions(entries: list[Entry], boxes: pl.DataFrame, findings: Findings) -> None:
    """Mark the images of each file that gives fractions of the image where pixels are usual."""
    is_tiny = pl.max_horizontal(CORNERS) < _MOST_FRACTION
    if all(entry.fractions for entry in entries) or not boxes.select(is_tiny.any()).item():
        return
    numbers = {file: at for at, file in enumerate(dict.fromkeys(e.file for e in entries))}
    files = pl.Series("file", [None if e.fractions else numbers[e.file] for e in entries], pl.Int32)
    by_file = (
        boxes.select(files.gather(boxes["image"]), *CORNERS)
        .drop_nulls("file")
        .group_by("file")
        .agg(is_tiny.all().alias("tiny"), pl.len(), split=((_X2 % 1 != 0) | (_Y2 % 1 != 0)).any())
    )
    # Among files in pixels, a single tiny box is more likely a stray click.
    tiny = pl.col("tiny")
    chosen = set(by_file.filter(tiny, "split", (pl.col("len") > 1) | tiny.all())["file"])
    findings.count("Label files with no value much above 1, read as fractions", len(chosen))
    for entry in entries:
        entry.fractions |= numbers[entry.file] in chosen


def _classes_of(boxes: pl.DataFrame) -> list[str]:
    return boxes.lazy().select("class").unique().drop_nulls().collect()["class"].to_list()


def _named(entries: list[Entry], boxes: pl.DataFrame) -> set[str]:
    return {*_classes_of(boxes), *(name for e in entries for name in e.partial if name)}


def _respelled(
    entries: list[Entry],
    boxes: pl.DataFrame,
    declared: Mapping[str, int | None],
    findings: Findings,
) -> tuple[pl.DataFrame, Mapping[str, int | None]]:
    names = {*declared, *_named(entries, boxes)}
    tidy = {name: class_name(name) for name in names if name}
    if not declared and len(set(distinct_names(tidy.values()).values())) < len(set(tidy.values())):
        # With no class list, people typed each name, and `Car` is a slip for the usual `car`.
        uses = dict(boxes["class"].value_counts().iter_rows())

        def by_use(name: str) -> tuple[int, str]:
            return -uses.get(name, 0), name.swapcase()  # Lower case wins a tie.

        usual = distinct_names(tidy[n] for n in sorted(tidy, key=by_use))
        for slip, name in usual.items():
            findings.count(f"Spellings read as {name} ({slip})", slip != name)
        tidy = {name: usual[spelling] for name, spelling in tidy.items()}
    if not (tidy := {name: spelling for name, spelling in tidy.items() if name != spelling}):
        return boxes, declared

    def spelled(name: str) -> str:
        return tidy.get(name) or class_name(name)

    for entry in entries:
        entry.partial = {name and spelled(name) for name in entry.partial}
        entry.examined = entry.examined and set(map(spelled, entry.examined))
        entry.absent = entry.absent and set(map(spelled, entry.absent))
    return (
        boxes.with_columns(pl.col("class").replace(tidy)),
        {class_name(name): id for name, id in declared.items()},
    )


def _place(entry: Entry, row: Mapping[str, Any], findings: Findings) -> str:
    return row["where"] if row["record"] is None else findings.places[entry.file](row["record"])


def _with_shapes(
    entries: list[Entry], images: pl.DataFrame, boxes: pl.DataFrame, findings: Findings
) -> pl.DataFrame:
    places = boxes["image", "where", "record"]

    def report(at: int, message: str) -> None:
        row = places.row(at, named=True)
        entry = entries[row["image"]]
        findings.flaw(entry.file, _place(entry, row, findings), message)

    sizes = images["right", "bottom"][boxes["image"]].cast(pl.Int64)
    return with_sound_shapes(boxes, sizes, report)


def _with_bounds(images: pl.DataFrame, boxes: pl.DataFrame) -> pl.DataFrame:
    """Scale fractions to pixels where the size is known, and add each box's limits."""
    fractions = pl.col("fractions")
    boxes = boxes.hstack(images[boxes["image"]]).with_columns(
        pl.when(fractions).then(pl.col(side).fill_null(1)).otherwise(side).alias(side)
        for side in ("right", "bottom")
    )
    return boxes.with_columns(
        *(
            pl.when(fractions).then(pl.col(name) * pl.col(side)).otherwise(name).alias(name)
            for name, side in _AXES.items()
        ),
        *geometry.scaled(boxes, fractions, pl.col("right"), pl.col("bottom")),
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
    """The boxes that pass, clipped. Each other one leaves its class partial on its image."""

    def without(failing: pl.Expr, message: Callable[[dict[str, Any]], str] | str) -> pl.DataFrame:
        failed = boxes.select(failing.fill_null(False)).to_series()
        if not failed.any():
            return boxes
        for row in boxes.filter(failed).iter_rows(named=True):
            entry = entries[row["image"]]
            entry.partial = {*entry.partial, row["class"]}
            if isinstance(message, str):
                findings.count(message)
            else:
                findings.fault(entry.file, _place(entry, row, findings), message(row))
        return boxes.filter(~failed)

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
    # Many detectors don't clip. Boxes in the wrong units would mostly have their centres outside.
    unclipped = pl.col("score").is_not_null() & pl.all_horizontal(
        ((low + high) / 2).is_between(0, pl.col(side).fill_null(float("inf")))
        for low, high, side in ((_X1, _X2, "right"), (_Y1, _Y2, "bottom"))
    )
    may_overhang = pl.col("overhangs") | unclipped
    boxes = without((pl.col("beyond") > pl.col("slack")) & ~may_overhang, _outside)
    clipped = boxes.select((pl.col("beyond") > _NOISE * pl.col("pixel")).sum()).item()
    findings.count("Boxes clipped to their image's edge", clipped)
    boxes = boxes.with_columns(
        pl.min_horizontal(pl.col(name).clip(0), side).cast(pl.Float32).alias(name)
        for name, side in _AXES.items()
    )
    return without(
        # A 3D box that is out of the camera's view rightly has no image box.
        ((_X2 <= _X1) | (_Y2 <= _Y1)) & pl.col("box3d").is_null(),
        "Boxes with no area, left out, which makes their class partial on that image",
    )


def _apply_absences(entries: list[Entry], boxes: pl.DataFrame, classes: list[str]) -> None:
    if all(entry.absent is None for entry in entries):
        return
    examined: dict[frozenset[str], frozenset[str] | None] = {frozenset(classes): None}
    for entry, boxed in zip(entries, boxed_classes(boxes, len(entries), classes), strict=True):
        if entry.absent is not None:
            seen = frozenset((*entry.absent, *boxed, *filter(None, entry.partial)))
            entry.examined = examined.setdefault(seen, seen)


def _describe(row: dict[str, Any]) -> str:
    return "the box from ({:g}, {:g}) to ({:g}, {:g})".format(*(row[name] for name in CORNERS))


def _outside(row: dict[str, Any]) -> str:
    size = f" of {row['right']:g} x {row['bottom']:g}" if row["right"] else ""
    units = "; values are fractions from 0 to 1" if row["fractions"] else ""
    return f"{_describe(row)} reaches outside its image{size}. Correct it{units}."


def _image_columns(entries: list[Entry], classes: list[str]) -> dict[str, Any]:
    known = set(classes)
    kinds: dict[tuple[frozenset[str] | None, frozenset[str | None]], int] = {}
    kind_of = [
        kinds.setdefault(
            (None if e.examined is None else frozenset(e.examined), frozenset(e.partial)),
            len(kinds),
        )
        for e in entries
    ]
    unknown, partial = [], []
    for examined, in_part in kinds:
        unsure: Collection[str | None] = in_part if known.issuperset(in_part) else known
        unseen = set() if examined is None else known.difference(examined)
        unknown.append([name for name in classes if name in unseen])
        partial.append([name for name in classes if name in unsure and name not in unseen])
    names = [entry.name if entry.name.isascii() else as_text(entry.name) for entry in entries]
    return {
        "name": names,
        "path": [entry.path and as_text(entry.path) for entry in entries],
        "source_path": [entry.source_path for entry in entries],
        "width": [entry.width for entry in entries],
        "height": [entry.height for entry in entries],
        "normalised": [entry.fractions and entry.width is None for entry in entries],
        "split": [entry.split for entry in entries],
        "group": [
            e.group or roboflow_original(name) for e, name in zip(entries, names, strict=True)
        ],
        "sequence": [entry.sequence and as_text(entry.sequence) for entry in entries],
        "frame": [entry.frame for entry in entries],
        # Polars is slow to take many short lists, so it gets each distinct one once.
        "unknown": pl.Series(unknown, dtype=pl.List(pl.String)).gather(kind_of),
        "partial": pl.Series(partial, dtype=pl.List(pl.String)).gather(kind_of),
    }
