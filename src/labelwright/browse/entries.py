"""A page's entries, as the app shows them."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from labelwright.browse.listings import Crops, Tracks, box_id
from labelwright.browse.messages import Entry, ShownBox, ShownRow, ShownTrack
from labelwright.browse.results import Results
from labelwright.browse.tables import OWN, SEPARATOR, SHAPES
from labelwright.core.arrays import Ints
from labelwright.core.boxes import CORNERS
from labelwright.sources.rows.protocol import TELLTALE_COLUMNS, TEXT

_MOST_BOXES, _MOST_CELLS, _MOST_CHARACTERS = 300, 30, 400


def entries_of(results: Results, numbers: Ints) -> list[Entry]:
    """These entries of a query's listing, with their current labels."""
    listing, visible = results.listing, results.visible
    items = visible.items[listing.item[numbers]]
    boxes: dict[int, list[ShownBox]] = defaultdict(list)
    rows = listing.shown_by(numbers) if listing.of_boxes else visible.boxes_on(numbers)
    if isinstance(listing, Crops) and not visible.live[rows].all():
        rows = _successors(listing, rows)
    if not listing.of_boxes:
        rows = _first_boxes(results, rows)
    owners = numbers if listing.of_boxes else visible.image[rows]
    for number, box in zip(owners.tolist(), _shown(results, rows), strict=True):
        boxes[number].append(box)
    cells = _cells(items)
    entries = []
    for at, (number, item) in enumerate(
        zip(numbers.tolist(), items.drop(cells.columns).to_dicts(), strict=True)
    ):
        entry = Entry(
            id=item["item"],
            has_image=item["path"] is not None or not visible.record.of_rows,
            reviewers=item["reviewer"].split(SEPARATOR) if item["reviewer"] else [],
            box_count=item.pop("boxes", None),
            boxes=boxes[number],
            **item,
        )
        if results.scores is not None and not np.isnan(results.scores[number]):
            entry.score = round(float(results.scores[number]), 4)
        if isinstance(listing, Tracks):
            track = listing.table.drop("rows").row(number, named=True)
            entry.id, entry.doubt, entry.track = track["id"], track["doubt"], ShownTrack(**track)
        elif listing.of_boxes:
            entry.id, entry.doubt = entry.boxes[0].id, entry.boxes[0].doubt
            entry.gone = not visible.live[rows[at]]
        elif visible.record.of_rows:
            own = [(c.name.removeprefix(OWN), c[at]) for c in cells if c[at] is not None]
            if item["status"] == "blind" and entry.has_image:
                entry.name = entry.name.rpartition("/")[2]
                own = [cell for cell in own if cell[0] not in TELLTALE_COLUMNS]
            classes = item["class"].split(SEPARATOR) if item["class"] else []
            entry.row = ShownRow(label=item["class"], classes=classes, cells=own, **item)
        entries.append(entry)
    return entries


def _successors(crops: Crops, rows: Ints) -> Ints:
    """Each box, or the one in its place since an answer replaced its item's boxes."""
    visible = crops.visible
    standing = visible.boxes_on(np.unique(visible.image[rows]))
    places = visible.boxes.select("image", *CORNERS)
    by_place = dict(zip(places[standing].iter_rows(), standing.tolist(), strict=True))
    same = crops.numbers(crops.ids(rows))
    moved = [by_place.get(place, -1) for place in places[rows].iter_rows()]
    return np.where(same >= 0, same, np.where(np.array(moved) >= 0, moved, rows))


def _first_boxes(results: Results, rows: Ints) -> Ints:
    """Of a crowded image's boxes, the matching ones are shown first."""
    if len(rows) <= _MOST_BOXES:
        return rows
    rows = rows[np.argsort(~results.boxes[rows], kind="stable")]
    images = pl.DataFrame({"image": results.visible.image[rows]})
    places = images.select(pl.int_range(pl.len()).over("image")).to_series().to_numpy()
    return rows[places < _MOST_BOXES]


def _shown(results: Results, rows: Ints) -> list[ShownBox]:
    visible = results.visible
    boxes = visible.boxes[rows].with_columns(
        pl.col("confidence", "doubt").cast(pl.Float64).round(4),
        item=visible.items["item"][visible.image[rows]],
        matches=results.boxes[rows],
    )

    def shown(box: dict[str, Any]) -> ShownBox:
        corners, name = tuple(box[edge] for edge in CORNERS), box["class"]
        optional: dict[str, Any] = {"text": None, "track": None}
        optional["has_shape"] = any(box.get(name) is not None for name in SHAPES)
        return ShownBox(
            id=box_id(box["item"], corners, name), name=name, box=corners, **optional | box
        )

    return list(map(shown, boxes.to_dicts()))


def _cells(items: pl.DataFrame) -> pl.DataFrame:
    """The start of the table's own columns as text, with `text` first."""
    own = sorted((c for c in items if c.name.startswith(OWN)), key=lambda c: c.name != OWN + TEXT)
    return pl.DataFrame([c.cast(pl.String).str.head(_MOST_CHARACTERS) for c in own[:_MOST_CELLS]])
