"""How results and datasets look in a notebook: the command's summary, and a few of the images.

Images are drawn here and embedded, so a saved notebook shows them without the project.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.browse.box_reader import BoxReader
from labelwright.browse.find import FindOptions, FindResult, find
from labelwright.classification.explain import RowExplanation
from labelwright.classification.label import RowsLabelled
from labelwright.classification.status import RowsStatus
from labelwright.cli.printing import Line, Table, recording, say, table
from labelwright.cli.summaries import summarise
from labelwright.core import pictures
from labelwright.core.boxes import CORNERS
from labelwright.core.dataset import SPLITS, BoxDataset, RowDataset
from labelwright.core.errors import ImageError, LabelwrightError, counted, listed
from labelwright.core.files import as_path
from labelwright.core.progress import silent
from labelwright.detection.explain import Explanation
from labelwright.detection.label import LabelResult
from labelwright.detection.predict import PredictResult
from labelwright.detection.status import Status
from labelwright.formats.previews import colour_of, preview
from labelwright.report.pages import render
from labelwright.review.server import ReviewServer
from labelwright.sources.rows.protocol import IMAGE
from labelwright.store.workspace import open_workspace

_MOST_IMAGES, _MOST_BLOCKS, _MOST_ROWS, _MOST_COLUMNS = 12, 60, 30, 16
_MOST_CHARACTERS, _MOST_IN_A_CELL = 600, 120
_SIDE_ALONE, _SIDE_WITH_BOXES, _SIDE_OF_A_ROW = 800, 400, 200

Record = Mapping[str, Any]


@dataclass(frozen=True)
class _Figure:
    """An image to show, with its boxes as rows of BOXES, or else with its label."""

    name: str
    path: str | None
    boxes: Sequence[Record] | None = None
    note: str = ""


@dataclass(frozen=True)
class _Gallery:
    figures: Sequence[_Figure] = ()
    title: str = ""
    classes: Sequence[str] = field(default_factory=list)
    """In the project's order, which decides their colours."""


def displayed(value: object) -> dict[str, str]:
    """A result or a dataset as HTML and as plain text, by MIME type. Both are bounded in size."""
    with recording() as blocks:
        gallery = _describe(value)
    blocks = [_shortened(block) for block in blocks if block != Line("")]
    if len(blocks) > _MOST_BLOCKS:
        blocks[_MOST_BLOCKS:] = [Line("The rest is in the result's fields.")]
    link = value.url if isinstance(value, ReviewServer) and value.is_running else None
    html = render("notebook.html", blocks=blocks, link=link, **_drawn(gallery))
    lines = (one.text if isinstance(one, Line) else one.padded() for one in blocks)
    return {"text/html": html, "text/plain": "\n".join([*lines, *filter(None, [link])])}


def _describe(value: object) -> _Gallery:
    """Say what there is to say of it, and choose its images."""
    match value:
        case BoxDataset():
            _say_boxes(value)
            return _of_dataset(value)
        case RowDataset():
            return _of_rows(value)
        case ReviewServer():
            running = "The app is running on this machine, until `stop()` or the kernel's end."
            say(running if value.is_running else "The app has stopped. `review()` starts it again.")
            return _Gallery()
    summarise(value)
    match value:
        case Status() | RowsStatus():
            say(f"Next: {value.next_step}", "bold")
        case PredictResult():
            return _of_dataset(value.dataset)
        case FindResult():
            return _Gallery(list(map(_found, value.items[:_MOST_IMAGES])))
        case Explanation():
            boxes = list(map(_as_box, value.current))
            return _Gallery([_Figure(value.name, path, boxes) for path in value.paths[:1]])
        case RowExplanation(picture=str(path)):
            return _Gallery([_Figure(value.id, path, note=_label(value.label))])
        case LabelResult() | RowsLabelled():
            # The project may have gone since, and the counts are still worth showing.
            with suppress(LabelwrightError):
                return _most_doubtful(value)
    return _Gallery()


def _say_boxes(dataset: BoxDataset) -> None:
    images, objects = dataset.images, dataset.boxes.filter(~pl.col("ignore"))
    splits = listed(f"{n:,} {name}" for name in SPLITS if (n := (images["split"] == name).sum()))
    regions = dataset.boxes.height - objects.height
    whole = counted(images.height, "image") + f" ({splits})" * bool(splits)
    ignored = f" and {counted(regions, 'ignore region')}" * bool(regions)
    say(f"{whole}, with {counted(objects.height, 'box')}{ignored}.", "bold")
    counts = objects.group_by("class").agg(pl.len(), pl.col("image").n_unique(), pl.count("mask"))
    by_class = {name: own for name, *own in counts.iter_rows()}
    gaps = images.select(pl.concat_list("unknown", "partial").explode()).to_series().value_counts()
    unknown = dict(gaps.iter_rows())
    table(
        ("class", "boxes", "images", "masks", "images not fully labelled"),
        ((n, *by_class.get(n, (0, 0, 0)), unknown.get(n, 0)) for n in dataset.classes),
    )


def _of_dataset(dataset: BoxDataset) -> _Gallery:
    count = dataset.images.height
    some, figures = dataset.take(_spread(count)), []
    for row, image in enumerate(some.images.iter_rows(named=True)):
        boxes = some.boxes.filter(image=row).rows(named=True)
        gaps = [*image["unknown"], *image["partial"]]
        note = f"not fully labelled for {listed(gaps, 3)}" if gaps else ""
        figures.append(_Figure(image["name"], image["path"], boxes, note))
    return _Gallery(figures, _share(len(figures), count), dataset.classes)


def _of_rows(rows: RowDataset) -> _Gallery:
    say(f"{counted(rows.height, 'row')}, with {counted(rows.width, 'column')}.", "bold")
    if "label" in rows:
        labels = rows["label"]
        labels = labels.explode() if labels.dtype == pl.List else labels
        table(("label", "rows"), labels.value_counts(sort=True).iter_rows())
    first = rows if rows.height <= _MOST_ROWS else rows.head(_MOST_IMAGES)
    table(first.columns, first.iter_rows(), text_columns=rows.width)
    paths = rows.get_column(IMAGE, default=rows.image_paths)
    if paths is None or paths.dtype != pl.String or len(paths) != rows.height:
        return _Gallery()
    some = {at: rows.row(at, named=True) for at in _spread(rows.height)}
    figures = [
        _Figure(str(row.get("id", "")), paths[at], note=_label(row.get("label")))
        for at, row in some.items()
    ]
    return _Gallery(figures, _share(len(figures), rows.height))


def _most_doubtful(result: LabelResult | RowsLabelled) -> _Gallery:
    root = Path(result.report).parent
    items = find(root, FindOptions(limit=_MOST_IMAGES), silent).items
    if not any(item["source_path"] or "boxes" in item for item in items):
        rows = ((item["id"], item["text"] or "", _label(item["class"])) for item in items)
        table(("most doubtful rows", "text", "label"), rows, text_columns=3)
        return _Gallery()
    shapes = {}
    if isinstance(result, LabelResult):
        with open_workspace(root, "read") as workspace:
            found = BoxReader(workspace).shapes(pl.Series([item["id"] for item in items]))
        shapes = {_place(box["item"], box): box for box in found.iter_rows(named=True)}

        def is_dropped(box: Record) -> bool:
            least = result.thresholds.get(box["class"], 0)
            return box["state"] == "unresolved" and (box["confidence"] or 0) < least

        items = [i | {"boxes": [box for box in i["boxes"] if not is_dropped(box)]} for i in items]
    figures = [_found(item, shapes) for item in items]
    return _Gallery(figures, "The most doubtful images", result.classes)


def _found(item: Record, shapes: Mapping[object, Record] | None = None) -> _Figure:
    """One of `find`'s items. `shapes` has masks and the like, by `_place`."""
    note = item["status"] if item["status"] in ("blind", "unlabelled") else ""
    if "boxes" not in item:
        return _Figure(item["name"], item["source_path"], note=note or _label(item["class"]))
    boxes = [_as_box(box) for box in item["boxes"]]
    boxes = [{**(shapes or {}).get(_place(item["id"], box), {}), **box} for box in boxes]
    return _Figure(item["name"], item["source_path"], boxes, note)


def _as_box(record: Record) -> Record:
    corners = dict(zip(CORNERS, record["box"], strict=True))
    return {"class": record["class"], "score": record.get("confidence"), **corners}


def _place(item: str, box: Record) -> object:
    return item, *(round(box[corner], 1) for corner in CORNERS)


def _drawn(gallery: _Gallery) -> dict[str, Any]:
    """The template's values for a gallery. Rows without an image have no place in one."""
    figures = [one for one in gallery.figures if one.path or one.boxes is not None]
    found = Counter(box["class"] for one in figures for box in one.boxes or () if box["class"])
    classes = list(dict.fromkeys([*gallery.classes, *sorted(found)]))
    side = _SIDE_WITH_BOXES if any(one.boxes is not None for one in figures) else _SIDE_OF_A_ROW
    side = _SIDE_ALONE if len(figures) == 1 else side
    shown = []
    for figure in figures:
        jpeg, notes = None, [figure.note]
        try:
            if figure.path is None:
                raise ImageError("its file was not found")
            image = pictures.load(as_path(figure.path), at_least=None if figure.boxes else side)
            jpeg = pictures.thumbnail(preview(image, figure.boxes or (), classes, side), side)
        except ImageError as error:
            notes.append(f"not shown: {error}")
        if figure.boxes is not None:
            own = Counter(box["class"] for box in figure.boxes if not box.get("ignore"))
            notes.insert(0, listed((f"{n:,} {name}" for name, n in own.most_common() if name), 4))
        note = "; ".join(_cut(one, _MOST_IN_A_CELL) for one in notes if one) or "no boxes"
        shown.append((jpeg, _cut(figure.name, _MOST_IN_A_CELL), note))
    legend = [
        (_cut(name, _MOST_IN_A_CELL), colour_of(classes.index(name)))
        for name, _ in found.most_common(_MOST_ROWS)
    ]
    return {"figures": shown, "title": gallery.title, "legend": legend, "side": side}


def _shortened(block: Line | Table) -> Line | Table:
    if isinstance(block, Line):
        return Line(_cut(block.text, _MOST_CHARACTERS), block.style)

    def cut(cells: Iterable[str]) -> list[str]:
        own = [_cut(cell, _MOST_IN_A_CELL) for cell in cells]
        half = _MOST_COLUMNS // 2
        return own if len(own) <= _MOST_COLUMNS else [*own[:half], "...", *own[-half:]]

    heads, rows = cut(block.heads), [cut(row) for row in block.rows[:_MOST_ROWS]]
    if more := len(block.rows) - len(rows):
        rows.append([f"and {more:,} more", *[""] * (len(heads) - 1)])
    return Table(heads, rows, block.text_columns)


def _cut(text: str, most: int) -> str:
    # A file's name may hold bytes that are no text, which a notebook cannot save.
    text = text if len(text) <= most else f"{text[: most - 3]}..."
    return text.encode(errors="replace").decode()


def _label(label: object) -> str:
    if isinstance(label, list | tuple):
        return listed(label, 6) or "none"
    return "no label" if label is None else str(label)


def _spread(count: int) -> list[int]:
    """Rows from all over a table, as its first ones are often of one class or one clip."""
    shown = min(count, _MOST_IMAGES)
    return [number * count // shown for number in range(shown)]


def _share(shown: int, count: int) -> str:
    return f"{shown} of {count:,} images" if shown < count else ""
