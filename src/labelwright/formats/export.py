"""`Export`, which is what a format's writer is handed."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import polars as pl

from labelwright.core import attributes, details, geometry, oriented
from labelwright.core.boxes import CORNERS
from labelwright.core.columns import by_image, only
from labelwright.core.dataset import SPLITS, BoxDataset
from labelwright.core.errors import ImageError, LabelwrightError, check_choice, listed
from labelwright.core.files import as_path
from labelwright.core.labels import REJECTED
from labelwright.core.ontology import ClassDetails
from labelwright.core.pictures import read_header, write_portable
from labelwright.core.progress import Progress
from labelwright.formats.naming import (
    made_safe,
    relative_names,
    relative_sources,
    stems_and_suffixes,
)

SET_ASIDE = "ignored-regions.csv"
BY_MACHINE = pl.col("score").is_not_null() | pl.col("state").is_not_null()
HUMAN_MASK = pl.col("mask").is_not_null() & pl.col(geometry.MASK_BY).is_null() & ~BY_MACHINE
"""Whether a box has a mask that a person drew."""
ROBOFLOW_FOLDER = pl.col("split").fill_null("train").replace("val", "valid")
_BOXES_AT_ONCE = 100_000
_NAMING = ("name", "group", "sequence")

Row = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """What a format's files can hold, and the units of their boxes."""

    keeps_unknown: bool = False
    """That a class is unknown, or boxed only in part, on an image."""
    keeps_ignore: bool = False
    trainers_skip_ignore: bool = False
    """Its usual trainers drop an ignore region, and so learn it as background."""
    keeps_weights: bool = False
    keeps_masks: bool = False
    needs_masks: bool = False
    """Every object is written as a mask, so `export` segments the boxes that have none."""
    without_mask: str = "rectangles"
    """What such a format writes for the boxes that still have none."""
    needs_obb: bool = False
    """Every object is written as an oriented box. One that has none gets that of its mask."""
    only_rectangles: bool = False
    """An oriented box is a size and an angle, so its corners must be square."""
    keeps_details: bool = False
    """A box's score, state and text, and a mask that a person drew."""
    keeps_tracks: bool = False
    """Whole tracks, whose unobserved boxes are objects like the rest."""
    keeps_columns: Collection[str] = ()
    """The further optional columns of a box that it writes (see `core.geometry`)."""
    keeps_attributes: Collection[str] = ()
    """The attributes that it has fields for, where it can't hold all."""
    units: Literal["pixels", "fractions", "either"] = "pixels"

    def holds(self, column: str) -> bool:
        """Whether the format writes this optional column of a box."""
        implied = {"mask": self.keeps_masks or self.keeps_details, "text": self.keeps_details}
        implied["obb"] = self.needs_obb
        return column in self.keeps_columns or implied.get(column, False)


class Export:
    """A dataset that is ready to write, with methods for writing its files.

    What the format cannot hold has been refused, or left out with a note. `images` gains `stem` and
    `file`, which are safe file names. `boxes` are in the format's units.
    """

    def __init__(
        self,
        dataset: BoxDataset,
        out: Path,
        format: str,
        abilities: Abilities,
        with_images: bool,
        progress: Progress,
        rates: Mapping[str, float],
    ) -> None:
        self.rates = rates
        self.classes, self.class_ids = dataset.classes, dataset.class_ids
        self.images = dataset.images
        self.boxes = by_image(dataset.boxes)
        self.out, self.format, self.with_images = out, format, with_images
        self.notes: list[str] = []
        self._progress = progress
        self._refuse_what_would_mislead(abilities)
        self._details = {name: own.details for name, own in dataset.details.items()}
        if abilities.holds("attributes") or abilities.holds("keypoints"):
            self.boxes = details.conformed(self.boxes, self._details)
            self._details = details.covering(self.boxes, self._details)
        if abilities.needs_obb:
            self._orient_boxes()
        if abilities.only_rectangles and self.boxes["obb"].count():
            self._square_corners()
        if abilities.needs_masks:
            self._outline_oriented_boxes()
        self._convert_units(abilities)
        self._name_images()
        if not abilities.keeps_ignore:
            self._set_regions_aside()
        if abilities.needs_masks:
            lacking = pl.col("mask").is_null() | pl.col(geometry.MASK_BY).eq_missing(
                geometry.MASK_BY_BOX
            )
            written = f"with no mask, written as {abilities.without_mask}"
            self.note(f"Boxes {written}", lacking & ~pl.col("ignore"))
            self.note(f"Regions {written}", lacking & pl.col("ignore"))
        if not abilities.keeps_weights:
            self.note(f"Box weights left out, as {format} has none", pl.col("weight") != 1)
        if not abilities.keeps_details:
            rejected = pl.col("state") == REJECTED
            self.note(f"Rejected boxes that {format} shows as objects; do not train", rejected)
        for column in geometry.COLUMNS:
            if column.left_out and not abilities.holds(column.name):
                lost = pl.col(column.name).is_not_null()
                # A segmenter gives every box a mask, which nobody misses in a format of boxes.
                lost = HUMAN_MASK if column.name == "mask" else lost
                if column.name == "attributes":
                    self._note_attributes(abilities.keeps_attributes)
                elif column.name == "obb" and abilities.needs_masks:
                    self.note(f"Oriented boxes left out, as {format} has only masks", lost)
                elif column.name == "mask" and abilities.needs_obb:
                    self.note(f"Masks written as an oriented box, as {format} has none", lost)
                else:
                    self.note(f"{column.left_out}, as {format} has none", lost)

    def details(self, name: str | None) -> ClassDetails:
        """The attributes and keypoints of a class: those it declares, and any that boxes have."""
        return self._details.get(name or "", details.NO_DETAILS)

    def note(self, what: str, boxes: pl.Expr) -> None:
        """Add a note with the number of boxes that meet a condition, if any do."""
        if times := self.boxes.select(boxes.sum()).item():
            self.notes.append(f"{what}: {times}.")

    def merge_regions(self, name: str) -> None:
        """Give every ignore region the class `name`, for a format with only one such class."""
        regions = pl.col("ignore") & pl.col("class").is_not_null()
        self.note(f"Regions of one class written as {name}, which holds for every class", regions)
        merged = pl.when("ignore").then(pl.lit(name)).otherwise("class")
        self.boxes = self.boxes.with_columns(merged.alias("class"))

    def ids(self, lowest: int) -> list[int]:
        """An id for each class: its own if none is below `lowest`, or else 1, 2, 3 and so on."""
        if self.class_ids and min(self.class_ids) >= lowest:
            return list(self.class_ids)
        return list(range(1, len(self.classes) + 1))

    def column(self, expression: pl.Expr) -> list[Any]:
        """The value of an expression for each image."""
        return self.images.with_columns(value=expression)["value"].to_list()

    def each_picture(self) -> Iterator[tuple[Row, list[Row]]]:
        """Each image with its boxes, as rows. A box also has its `corners` as one list."""
        digits = pl.col(CORNERS).cast(pl.Float64).round(6)
        rows = self.boxes.with_columns(corners=pl.concat_list(digits)).iter_rows(named=True)
        counts = dict(self.boxes["image"].value_counts().iter_rows())
        for index, image in enumerate(self.images.iter_rows(named=True)):
            yield image, [next(rows) for _ in range(counts.get(index, 0))]
            self.advance("Writing labels", index)

    def advance(self, step: str, index: int, every: int = 64) -> None:
        """Report progress at image `index`, once in `every` images."""
        if index % every == 0 or index + 1 == self.images.height:
            self._progress(step, index + 1, self.images.height)

    def write_text(self, name: str, text: str) -> None:
        """Write a UTF-8 file at this path below the export's folder."""
        path = self.out / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())

    def write_lines(self, name: str, lines: Sequence[str]) -> None:
        """Write a text file, with a newline after each line."""
        self.write_text(name, "".join(f"{line}\n" for line in lines))

    def write_json(self, name: str, content: Any) -> None:
        """Write an indented JSON file."""
        self.write_text(name, json.dumps(content, indent=1) + "\n")

    def write_xml(self, name: str, root: Element) -> None:
        """Write an indented XML file."""
        indent(root)
        self.write_text(name, tostring(root, encoding="unicode") + "\n")

    def copy_pictures(self, folder: pl.Expr) -> None:
        """Copy each image into the folder that the expression gives it.

        The folders are made even in an export without images.
        """
        places = self.images.with_columns(folder=folder)["path", "folder", "file"]
        for name in places["folder"].unique():
            (self.out / name).mkdir(parents=True, exist_ok=True)
        if not self.with_images:
            return
        for index, path, name, file in places.with_row_index().drop_nulls("path").iter_rows():
            self.copy_image(path, self.out / name / file)
            self.advance("Copying images", index)

    def copy_image(self, path: str, target: Path) -> None:
        """Copy one image, in a file format that trainers read and without its metadata."""
        try:
            write_portable(as_path(path), target)
        except ImageError as error:
            raise _unreadable(path, error) from error

    def _refuse_what_would_mislead(self, abilities: Abilities) -> None:
        for split in self.images["split"].drop_nulls().unique():
            check_choice("split", split, SPLITS)
        if strays := set(self.boxes["class"].drop_nulls().unique()) - set(self.classes):
            raise LabelwrightError(
                f"Boxes of {listed(sorted(strays))} are not of the export's classes. Map them."
            )
        gaps = self.images.select("name", gaps=pl.concat_list("unknown", "partial"))
        gaps = gaps.filter(pl.col("gaps").list.len() > 0)
        if gaps.height and not abilities.keeps_unknown:
            name, classes = gaps.row(0)
            raise LabelwrightError(
                f"{self.format} would show unlabelled objects as background on {gaps.height} "
                f"images, such as {listed(classes)} on {name}. Fill the gaps, or export as coco."
            )
        masked = self.boxes.select((pl.col("ignore") & BY_MACHINE).sum()).item()
        if masked and not abilities.keeps_ignore:
            raise LabelwrightError(
                f"{self.format} would show {masked} masked boxes as background. "
                "Choose another --unresolved, or export as coco."
            )

    def _note_attributes(self, held: Collection[str]) -> None:
        lost: Counter[str] = Counter()
        for text, times in self.boxes["attributes"].drop_nulls().value_counts().iter_rows():
            lost.update({name: times for name in attributes.decode(text) if name not in held})
        if lost:
            what = f"Attributes left out, as {self.format} has no place for them"
            self.notes.append(f"{what} ({listed(sorted(lost), 5)}): {lost.total()}.")

    def _orient_boxes(self) -> None:
        """Give every box an oriented one: its own, that of its mask, or else itself."""
        quads = oriented.corners(self.boxes)
        lacking = pl.col("obb").is_null() & ~pl.col("ignore")
        self.note("Oriented boxes made from masks", lacking & pl.col("mask").is_not_null())
        self.note(
            "Boxes with no angle and no mask, left upright", lacking & pl.col("mask").is_null()
        )
        for row, mask in self.boxes.with_row_index().filter(lacking)["index", "mask"].iter_rows():
            if mask and (around := oriented.of_mask(mask)) is not None:
                quads[row] = around
        self.boxes = self.boxes.with_columns(oriented.column(quads))

    def _square_corners(self) -> None:
        """An angle means nothing until the image's size is known."""
        sizeless = pl.lit(self.images["normalised"].gather(self.boxes["image"]))
        is_given = pl.col("obb").is_not_null()
        self.note(
            "Oriented boxes written upright, as their image's size is unknown", is_given & sizeless
        )
        rows = self.boxes.select(is_given & ~sizeless).to_series().to_numpy()
        given, squared = oriented.corners(self.boxes), np.full((self.boxes.height, 4, 2), np.nan)
        squared[rows] = oriented.squared(given[rows])
        gaps = np.linalg.norm(given[:, :, None] - squared[:, None], axis=3).min(axis=2).max(axis=1)
        self.note(
            "Four-cornered shapes written as the rectangle around them",
            pl.lit(pl.Series(gaps > 0.5)),
        )
        self.boxes = self.boxes.with_columns(oriented.column(squared))

    def _outline_oriented_boxes(self) -> None:
        """An oriented box stands in for a mask better than the upright box around it does."""
        if not self.boxes["obb"].count():
            return
        stands_in = pl.col("mask").is_null() & pl.col("obb").is_not_null()
        numbers = pl.col("obb").cast(pl.List(pl.String)).list.join(",")
        by = pl.when(stands_in).then(pl.lit(geometry.MASK_BY_BOX)).otherwise(geometry.MASK_BY)
        self.boxes = self.boxes.with_columns(
            by.alias(geometry.MASK_BY), mask=pl.coalesce("mask", "[[" + numbers + "]]")
        )

    def _convert_units(self, abilities: Abilities) -> None:
        if abilities.units == "either":
            return
        to_fractions = abilities.units == "fractions"
        change = pl.col("normalised") != to_fractions
        sizeless = self.images.select(change & pl.col("width").is_null()).to_series().arg_true()
        if len(rows := sizeless.filter(sizeless.is_in(self.boxes["image"].unique().implode()))):
            raise LabelwrightError(
                f"{self.format} needs the size of {self.images['name'][rows[0]]}, whose image "
                "was never found. Give the images' folder to `labelwright add`."
            )
        across, down = (
            pl.when(change).then(pl.col(side) ** (-1.0 if to_fractions else 1.0)).otherwise(1.0)
            for side in ("width", "height")
        )
        factors = self.images.select(change=change, across=across, down=down)
        written = list(filter(abilities.holds, geometry.names())) if to_fractions else None
        across, down, parts = pl.col("across"), pl.col("down"), []
        for part in self.boxes.iter_slices(_BOXES_AT_ONCE) if self.boxes.height else [self.boxes]:
            boxes = part.hstack(factors[part["image"]])
            boxes = boxes.with_columns(
                *geometry.scaled(boxes, pl.col("change"), across, down, written),
                pl.col("x1", "x2").cast(pl.Float64) * across,
                pl.col("y1", "y2").cast(pl.Float64) * down,
            )
            parts.append(boxes.drop(factors.columns))
        self.boxes = pl.concat(parts)

    def _name_images(self) -> None:
        stems, suffixes = stems_and_suffixes(self.images["name"])
        if self.with_images:
            rows = self.images["path"].is_not_null().arg_true()
            portable = [_portable_suffix(path) for path in self.images["path"].gather(rows)]
            suffixes = suffixes.scatter(rows, pl.Series(portable, dtype=pl.String))
        stems = made_safe(stems)
        self.images = self.images.with_columns(
            stem=stems,
            file=stems + suffixes,
            # No path of this machine is written, whether the project or a label file gave it.
            source_path=relative_sources(self.images),
            **{column: relative_names(self.images[column]) for column in _NAMING},
        )
        if self.with_images and (missing := self.images["path"].null_count()):
            self.notes.append(
                f"Images that were never found, so only their labels were written: {missing}."
            )

    def _set_regions_aside(self) -> None:
        """A person's crowd is not one object, and this format has no other way to hold it."""
        regions = only(self.boxes, pl.col("ignore"))
        if regions.height:
            self.note(
                f"Crowd or ignore regions that {self.format} cannot hold, so a trainer sees "
                f"background there unless they are painted out; listed in {SET_ASIDE}",
                pl.col("ignore"),
            )
            stems = self.images["stem"].gather(regions["image"]).alias("picture")
            regions.select(stems, "class", *CORNERS).write_csv(self.out / SET_ASIDE)
            self.boxes = self.boxes.filter(~pl.col("ignore"))


def split_folder(name: str) -> pl.Expr:
    """The folder `name` inside each image's split, or at the top where it has none."""
    return pl.concat_str("split", pl.lit(name), separator="/", ignore_nulls=True)


def whole_pixels(corners: Sequence[float]) -> tuple[int, int, int, int]:
    """A box's corners as integers. The box stays at least one pixel wide and high."""
    x1, y1, x2, y2 = (round(value) for value in corners)
    x2, y2 = max(x2, 1), max(y2, 1)
    return min(x1, x2 - 1), min(y1, y2 - 1), x2, y2


def add_children(parent: Element, /, **texts: object) -> None:
    """Add an XML element with text for each keyword."""
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)


def _portable_suffix(path: str) -> str:
    try:
        return read_header(as_path(path)).portable_suffix
    except ImageError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: str, error: ImageError) -> LabelwrightError:
    return LabelwrightError(f"{path}: {error}. Restore the image, or export without images.")
