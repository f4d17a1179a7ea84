"""What each view lists: items, boxes or tracks. Each entry has a number within its listing."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from labelwright.browse.messages import Corners, View
from labelwright.browse.visible import Visible
from labelwright.core.arrays import Bools, Ints
from labelwright.core.batch import positions
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import LabelwrightError

_EDGE = r"(-?\d{1,9}\.\d)"
_BOX_ID = re.compile(rf"([0-9a-f]+):{_EDGE},{_EDGE},{_EDGE},{_EDGE}:.*", re.DOTALL)


def box_id(item: str, corners: Sequence[float], name: str | None) -> str:
    """A box's id, which lasts as long as its place and class do."""
    return f"{item}:{','.join(f'{edge:.1f}' for edge in corners)}:{name or ''}"


def box_of(id: str) -> tuple[str, Corners] | None:
    """The item and the corners in a box's id. None for any other id."""
    if not (match := _BOX_ID.fullmatch(id)):
        return None
    x1, y1, x2, y2 = map(float, match.groups()[1:])
    return match[1], (x1, y1, x2, y2)


def corners_of(text: str) -> Corners:
    """The corners that an address spells as `x1,y1,x2,y2`."""
    with suppress(ValueError):
        x1, y1, x2, y2 = corners = tuple(map(float, text.split(",")))
        if all(abs(edge) < 10**9 for edge in corners):
            return x1, y1, x2, y2
    raise LabelwrightError("A box is four numbers: x1,y1,x2,y2.")


class Listing(ABC):
    """The entries that a view can show, and how they relate to items and boxes."""

    of_boxes = True
    """Whether each entry is shown by one box."""

    def __init__(self, visible: Visible) -> None:
        self.visible = visible

    @property
    @abstractmethod
    def item(self) -> Ints:
        """The row of each entry's item."""

    @property
    @abstractmethod
    def exists(self) -> Bools:
        """Whether the view has each entry."""

    @property
    def names(self) -> pl.Series | None:
        """Each entry's id, where a later index has it under the same one."""
        return None

    @abstractmethod
    def owners(self, boxes: Ints) -> Ints:
        """The entry that each of these boxes belongs to."""

    @abstractmethod
    def numbers(self, ids: Sequence[str]) -> Ints:
        """The entry that has each id, or -1."""

    def shown_by(self, entries: Ints) -> Ints:
        """The box that shows each of these entries."""
        return entries

    @abstractmethod
    def held(self, boxes: Bools, entries: Bools) -> Bools:
        """Of these boxes, those that belong to these entries."""

    def holding(self, boxes: Bools) -> Bools:
        """Whether each entry has one of these boxes."""
        entries = np.zeros(len(self.item) + 1, bool)
        entries[self.owners(np.flatnonzero(boxes))] = True
        return entries[:-1]

    def in_order(self, entries: Bools) -> Ints:
        """The chosen entries, in the order that breaks ties."""
        return np.flatnonzero(entries)

    def of_items(self, values: NDArray[Any]) -> NDArray[Any]:
        """A value for each item, as one for each entry."""
        return values[self.item]


class Items(Listing):
    """Images or rows; or, of the images, those that are pages."""

    of_boxes = False

    def __init__(self, visible: Visible, *, only_pages: bool = False) -> None:
        super().__init__(visible)
        self._only_pages = only_pages

    @cached_property
    def item(self) -> Ints:
        """Each entry is its item."""
        return np.arange(self.visible.items.height)

    @cached_property
    def exists(self) -> Bools:
        """A page is part of a document, or an image with text in a box."""
        visible = self.visible
        if not self._only_pages:
            return np.ones(visible.items.height, bool)
        pages = visible.items["is_page"].to_numpy()
        if "text" not in visible.boxes:
            return pages
        return pages | self.holding(visible.boxes["text"].is_not_null().to_numpy() & visible.live)

    @property
    def names(self) -> pl.Series:
        """The items' ids."""
        return self.visible.tables.item_ids

    def owners(self, boxes: Ints) -> Ints:
        """Their items."""
        return self.visible.image[boxes]

    def numbers(self, ids: Sequence[str]) -> Ints:
        """The items' rows."""
        return self.visible.tables.rows_of(ids)

    def held(self, boxes: Bools, entries: Bools) -> Bools:
        """Of these boxes, those on these items."""
        return boxes & entries[self.visible.image]

    def in_order(self, entries: Bools) -> Ints:
        """Images by name, and rows as their tables have them."""
        by_rank = self.visible.tables.by_rank
        return by_rank[entries[by_rank]]

    def of_items(self, values: NDArray[Any]) -> NDArray[Any]:
        """The values themselves."""
        return values


class Crops(Listing):
    """Single boxes."""

    @property
    def item(self) -> Ints:
        """The boxes' items."""
        return self.visible.image

    @property
    def exists(self) -> Bools:
        """The boxes that stand."""
        return self.visible.live

    def owners(self, boxes: Ints) -> Ints:
        """Each entry is its box."""
        return boxes

    def numbers(self, ids: Sequence[str]) -> Ints:
        """The boxes' rows."""
        tables = self.visible.tables
        items = np.unique(tables.rows_of([box[0] for id in ids if (box := box_of(id))]))
        rows = self.visible.boxes_on(items[items >= 0])
        known = dict(zip(self.ids(rows), rows.tolist(), strict=True))
        return np.array([known.get(id, -1) for id in ids], int)

    def ids(self, rows: Ints) -> list[str]:
        """The ids of the boxes in these rows."""
        boxes = self.visible.boxes.select("class", *CORNERS)[rows]
        items = self.visible.items["item"][self.item[rows]]
        pairs = zip(items, boxes.iter_rows(), strict=True)
        return [box_id(item, corners, name) for item, (name, *corners) in pairs]

    def held(self, boxes: Bools, entries: Bools) -> Bools:
        """The boxes that are both."""
        return boxes & entries

    def holding(self, boxes: Bools) -> Bools:
        """The boxes themselves."""
        return boxes


class Tracks(Listing):
    """Tracks, each shown by its largest box."""

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row for each track, with its `id`, its `rows` of boxes and the `box` that shows it."""
        visible = self.visible
        if "track" not in (boxes := visible.boxes):
            boxes = boxes.clear().with_columns(track=pl.lit(None, pl.Int32))
        area = (pl.col("x2") - pl.col("x1")) * (pl.col("y2") - pl.col("y1"))
        is_seen = pl.col("state").cast(pl.String) != "ignored"
        boxes = boxes.select("image", "track", "doubt", area=area * is_seen).with_row_index("rows")
        boxes = boxes.filter(visible.live[: boxes.height]).drop_nulls("track")
        boxes = boxes.hstack(visible.items.select("sequence", "frame")[boxes["image"]])
        return (
            boxes.drop_nulls("sequence")
            .group_by("sequence", "track")
            .agg(
                "rows",
                pl.col("doubt").max(),
                box=pl.col("rows").get(pl.col("area").arg_max()),
                first_frame=pl.col("frame").min(),
                last_frame=pl.col("frame").max(),
                frames=pl.col("frame").n_unique(),
            )
            .sort("sequence", "track")
            .with_columns(id=pl.format("track:{}:{}", "track", "sequence"))
        )

    @cached_property
    def item(self) -> Ints:
        """The frames that show the tracks."""
        return self.visible.image[self.table["box"].to_numpy()]

    @property
    def exists(self) -> Bools:
        """Every track."""
        return np.ones(self.table.height, bool)

    @cached_property
    def names(self) -> pl.Series:
        """The tracks' ids."""
        return self.table["id"]

    @cached_property
    def _of_box(self) -> Ints:
        pairs = self.table.select("rows").with_row_index().explode("rows")
        tracks = np.full(self.visible.boxes.height, -1, np.int32)
        tracks[pairs["rows"].to_numpy()] = pairs["index"].to_numpy()
        return tracks

    def owners(self, boxes: Ints) -> Ints:
        """Their tracks, or -1."""
        return self._of_box[boxes]

    def numbers(self, ids: Sequence[str]) -> Ints:
        """The tracks' rows of `table`."""
        return positions(pl.Series(ids, dtype=pl.String), self.names)

    def shown_by(self, entries: Ints) -> Ints:
        """Their largest boxes."""
        return self.table["box"].to_numpy()[entries]

    def held(self, boxes: Bools, entries: Bools) -> Bools:
        """Of these boxes, those in these tracks."""
        return boxes & np.append(entries, False)[self._of_box]


def listings_of(visible: Visible) -> dict[View, Listing]:
    """The views of a project's kind, the default first."""
    if visible.record.of_rows:
        # Rows that are mostly images open as thumbnails.
        has_images = 2 * visible.items["path"].count() > visible.items.height
        views: tuple[View, ...] = ("images", "rows") if has_images else ("rows",)
        return dict.fromkeys(views, Items(visible))
    pages = Items(visible, only_pages=True)
    return {
        "images": Items(visible),
        "pages": pages,
        "crops": Crops(visible),
        "tracks": Tracks(visible),
    }
