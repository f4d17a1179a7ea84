"""The current labels of a project of boxes, read for the index."""

from functools import cached_property

import numpy as np
import polars as pl

from labelwright.browse.tables import (
    BOXES,
    ORIGIN,
    OWN,
    STATUS,
    LabelReader,
    as_choice,
    choices_of,
    codes_of,
    has_choice,
    joined,
)
from labelwright.core import attributes, geometry, oriented
from labelwright.core.arrays import Bools, Ints, any_along
from labelwright.core.batch import BY_MACHINE, FULL, UNKNOWN, Batch
from labelwright.core.boxes import CORNERS
from labelwright.core.columns import by_image, only
from labelwright.core.items import fingerprint
from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.detection.labels.track_sets import is_run
from labelwright.methods.overlay import Overlay, overlay
from labelwright.store import census
from labelwright.store.items import GONE

IGNORED = "ignored"
_BY_PEOPLE = ("human", "gold")


class BoxReader(LabelReader):
    """The reader of images, frames and pages, with gold on top of their other labels."""

    def items_key(self) -> str:
        """A fingerprint of the files and the datasets."""
        connection = self.workspace.connection
        datasets = self.workspace.datasets.all()
        matches = [(one.id, census.rematched(connection, one.id)) for one in datasets]
        return fingerprint(str(self.workspace.root), census.checksum(connection), matches)

    def items(self) -> pl.DataFrame:
        """The items that have a file, had one or are in a dataset.

        Their own columns are `dataset`, `sequence`, `frame` and `is_page`.
        """
        workspace, members = self.workspace, self._members()
        is_listed = (
            pl.col("path").is_not_null()
            | pl.col("item").is_in(members["item"].implode())
            | pl.col("item").is_in(census.gone(workspace.connection, GONE).implode())
        )
        items = only(workspace.items.table().drop("group", "content"), is_listed)
        frames = workspace.sequences.table().drop("time").unique("item", keep="first")
        splits = members.select("item", "split").drop_nulls().unique("item", keep="first")
        for table in (frames, splits):
            items = items.join(table, "item", "left", maintain_order="left")
        return items.with_columns(
            as_choice(items["sequence"]),
            as_choice(items["split"]),
            dataset=joined(items["item"], members.drop("split")),
            rank=pl.col("name").rank("ordinal"),
            is_page=pl.col("path").str.contains(r"#page=\d+$").fill_null(False),
        )

    def labels(self, items: pl.Series, *, whole: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The labels. An item's own columns are `boxes`, a count, and `complete`."""
        count = len(items)
        boxes, people, machines = BOXES.to_frame(), np.zeros(count, bool), np.zeros(count, bool)
        gold, examined, complete = people.copy(), people.copy(), people.copy()
        if self.workspace.ontology().names:
            current = self._current if whole else self._current.where(items=items)
            merged = overlay(current.layers, items, current.classes)
            declared = [one.name for c in self.workspace.ontology().classes for one in c.attributes]
            boxes = _boxes(merged, current.layers, declared)
            kinds = [one.kind for one in current.layers]
            people, gold = (
                _decided_by(merged, kinds, _BY_PEOPLE),
                _decided_by(merged, kinds, ("gold",)),
            )
            machines = _decided_by(merged, kinds, ("machine",))
            examined = any_along(merged.merged.coverage != UNKNOWN, 1)
            complete = ~any_along(merged.merged.coverage != FULL, 1)
        image: Ints = boxes["image"].to_numpy()
        machines[image[has_choice(boxes["origin"], "machine")]] = True
        examined[image] = True
        doubt = np.zeros(count, np.float32)
        np.maximum.at(doubt, image, boxes["doubt"].to_numpy())
        objects = image[~has_choice(boxes["state"], IGNORED)]
        status = np.where(people & ~machines, 0, np.where(examined, 1, 2))
        labels = pl.DataFrame(
            {
                "status": pl.Series(["reviewed", "labelled", "unlabelled"], dtype=STATUS)[status],
                "gold": gold,
                "complete": complete,
                "reviewer": self.reviewers(items, whole),
                "doubt": doubt,
                "boxes": np.bincount(objects, minlength=count).astype(np.int32),
            }
        )
        # An image that nobody examined doesn't have no boxes: their number is unknown.
        known = pl.when(pl.lit(pl.Series(examined))).then(pl.col("doubt", "boxes")).name.keep()
        return labels.with_columns(known), boxes

    def shapes(self, items: pl.Series) -> pl.DataFrame:
        """These items' boxes that have a mask, an oriented box or keypoints, each with `item`."""
        current = self._current.where(items=items)
        boxes = overlay(current.layers, items, current.classes).merged.boxes
        shapes = geometry.filled(boxes, ("mask", "obb", "keypoints"))
        boxes = boxes.filter(pl.any_horizontal(False, *(pl.col(n).is_not_null() for n in shapes)))
        return boxes.select(
            "class",
            *CORNERS,
            *shapes,
            item=items.gather(boxes["image"]),
            mask_by=_by_segmenter(boxes),
        )

    def changed_since(self, version: int) -> set[str]:
        """The answered items, and every frame of a clip whose tracks were answered."""
        answers, sequences = self.workspace.answers, self.workspace.sequences
        on_tracks = answers.changed_since(version, ["track"])
        clips = {name for item in on_tracks for name, _ in sequences.of_item(item)}
        return answers.changed_since(version).union(*(sequences.table(c)["item"] for c in clips))

    @cached_property
    def _current(self) -> CurrentLabels:
        return CurrentLabels(self.workspace, Scope(gold=True))

    def _members(self) -> pl.DataFrame:
        """Each dataset's `item`, `dataset` and `split`, the most trusted first."""
        datasets = self.workspace.datasets
        tables = (
            datasets.scan(stored, "images")
            .select("split", dataset=pl.lit(stored.record.name))
            .collect()
            .with_columns(datasets.members(stored))
            .select("item", "dataset", "split")
            for stored in [*self._current.datasets, *datasets.all("gold")]
        )
        none = pl.DataFrame(schema=dict.fromkeys(("item", "dataset", "split"), pl.String))
        return pl.concat([none, *tables])


def _decided_by(merged: Overlay, kinds: list[str], wanted: tuple[str, ...]) -> Bools:
    """Whether a layer of these kinds examined some class in full, on each item."""
    is_wanted = np.array([*(kind in wanted for kind in kinds), False])
    return any_along(is_wanted[merged.provider], 1)


def _boxes(merged: Overlay, layers: list[Batch], declared: list[str]) -> pl.DataFrame:
    found = merged.merged.boxes
    optional = geometry.filled(found, ("text", "track"))
    extras = [*_shapes(found), *_attributes(found, declared)]
    found = found.select("image", *CORNERS, "class", "score", "state", "ignore", "batch", *optional)
    sources = ["run" if is_run(one) else one.lineage.get("dataset", one.name) for one in layers]
    is_gold = pl.Series([one.kind == "gold" for one in layers], dtype=pl.Boolean)
    is_machine = pl.Series([one.kind == "machine" for one in layers], dtype=pl.Boolean)
    is_open, batch = pl.col("state").eq_missing(UNRESOLVED), pl.col("batch")
    by_machine = pl.lit(is_machine).gather(batch) & (
        pl.col("score").is_not_null() | pl.col("state").is_not_null()
    )
    state = pl.when("ignore").then(2).when(is_open).then(1).otherwise(0)
    origin = pl.when(pl.lit(is_gold).gather(batch)).then(2).when(by_machine).then(1).otherwise(0)
    # Every unresolved box comes before any other, and of each the nearest to an even chance.
    unsure = pl.when(by_machine).then(1 - (2 * pl.col("score").clip(0, 1) - 1).abs())
    doubt = (is_open + unsure.fill_null(is_open.cast(pl.Float32))) / 2

    def chosen(names: list[str], number: pl.Expr) -> pl.Expr:
        return pl.lit(as_choice(pl.Series(names, dtype=pl.String))).gather(number)

    boxes = found.with_columns(
        as_choice(found["class"]),
        confidence="score",
        doubt=pl.when(~pl.col("ignore")).then(doubt).fill_null(0).cast(pl.Float32),
        state=chosen([ACCEPTED, UNRESOLVED, IGNORED], state),
        origin=chosen(["human", "machine", "gold"], origin),
        source=chosen(sources, batch),
    )
    return by_image(boxes.select(*BOXES, *optional).hstack(extras)).rechunk()


def _by_segmenter(boxes: pl.DataFrame) -> pl.Expr:
    """Whether a machine made each box's mask."""
    is_stated = pl.col(geometry.MASK_BY).is_not_null() if geometry.MASK_BY in boxes else False
    return BY_MACHINE | is_stated


def _shapes(boxes: pl.DataFrame) -> list[pl.Series]:
    """Those of `SHAPES` that any box has."""
    columns: dict[str, pl.Expr] = {}
    shapes = geometry.filled(boxes, ("mask", "obb", "keypoints"))
    if "mask" in shapes:
        maker = pl.when(_by_segmenter(boxes)).then(pl.lit("machine")).otherwise(pl.lit("human"))
        columns["mask_by"] = pl.when(pl.col("mask").is_not_null()).then(maker).cast(ORIGIN)
    if "obb" in shapes:
        angles = pl.Series(oriented.xywha(oriented.corners(boxes))[:, 4].round(2), dtype=pl.Float32)
        columns["angle"] = pl.when(pl.col("obb").is_not_null()).then(angles)
    if "keypoints" in shapes:
        columns["keypoints"] = pl.col("keypoints").str.count_matches(r'":\s*\[').cast(pl.Int32)
    return boxes.select(**columns).get_columns()


def _attributes(boxes: pl.DataFrame, declared: list[str]) -> list[pl.Series]:
    """A column of text for each attribute that a class declares or a box has."""
    texts = (
        boxes["attributes"] if "attributes" in boxes else pl.repeat(None, len(boxes), eager=True)
    )
    choice = as_choice(texts.cast(pl.String))
    values = [*map(attributes.decode, choices_of(choice)), {}]
    names = dict.fromkeys([*declared, *sorted({name for one in values for name in one})])
    codes = codes_of(choice)

    def column(name: str) -> pl.Series:
        own = [attributes.as_text(one[name]) if name in one else None for one in values]
        return as_choice(pl.Series(OWN + name, own, pl.String)).gather(codes)

    return [*map(column, names)]
