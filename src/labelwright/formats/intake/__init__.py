"""`Intake`, which is what a format's reader fills in.

The modules beside this one then find the images and check the boxes, in one way for every format.
"""

import csv
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.core import attributes, details
from labelwright.core.columns import completed
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.files import replacing
from labelwright.core.ontology import ClassDetails
from labelwright.core.tables import table
from labelwright.formats import polygons
from labelwright.formats.export import SET_ASIDE
from labelwright.formats.intake import checks, locating
from labelwright.formats.intake.entries import RAW_BOXES, Entry, Findings
from labelwright.formats.intake.finder import Finder
from labelwright.formats.intake.split_lists import SplitList, assign_splits
from labelwright.formats.naming import CLASS_LISTS, class_name, marks_ignore, split_in
from labelwright.formats.parsing import BadInput, number, read_lines, read_rows, whole_number
from labelwright.formats.survey import Survey

PASSED_OVER = "Files passed over because they hold no labels in this format"
_BOX_DEFAULTS = {"ignore": False, "weight": 1.0, "overhangs": False, "all_classes": False}


@dataclass(frozen=True)
class Imported:
    """A dataset that was read, with its format, notes and skipped faults."""

    dataset: BoxDataset
    format: str
    skipped: list[str]
    """Each fault that `skip_bad` let through, by file and line."""
    notes: list[str]
    rates: dict[str, float] = field(default_factory=dict)
    """Frames a second, for the sequences whose files say."""
    annotators: list[str | None] = field(default_factory=list)
    """Each image's `Entry.annotator`."""
    crowd_classes: frozenset[str] = frozenset()
    """The classes on whose CVAT boxes people had a checkbox for crowds."""
    assumed: frozenset[str] = frozenset()
    """The names in `classes` that the files neither declare nor use."""


@dataclass(slots=True)
class _Reading:
    """A class, since it is entered once an image and a generator would take thrice as long."""

    intake: "Intake"
    file: Path
    where: str
    image: int | None
    name: Any
    first_new: int

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        where = self.where
        if error is None:
            return False
        if isinstance(error, BadInput):
            where, message = error.where or where, str(error)
        elif isinstance(error, OSError):
            message = f"cannot be read ({error.strerror}). Check the file."
        elif isinstance(error, KeyError):
            message = f"{error} is missing. Add it."
        elif isinstance(error, TypeError | ValueError | AttributeError | LookupError | csv.Error):
            message = f"does not have the layout of this format ({one_line(error)}). Correct it."
        else:
            return False
        self.intake.fault(self.file, where, message, self.image, self.name)
        for entry in self.intake.entries[self.first_new :]:
            entry.partial = {None}
        return True


class Intake:
    """The images and boxes that a reader has collected, and the faults that it met.

    A reader calls `declare`, `picture` and `box` inside `with intake.reading(file)`. An image is
    referred to by the number that `picture` returned.
    """

    def __init__(
        self,
        survey: Survey,
        images: Path | None,
        classes: Sequence[str] | None,
        unpack: Path | None,
        detections: bool = False,
    ) -> None:
        self.detections = detections
        self.rates: dict[str, float] = {}
        self.format = ""
        """The name that it is being read under, as several may share a reader."""
        self.split_lists: dict[Path, SplitList] = {}
        self.opened: set[Path] = set()
        """Every file that a reader has been `reading`."""
        self._stated: set[str] = set()
        self.finished = False
        self.masks_apart = False
        self.turnable = False
        """Its tool draws turned and upright boxes alike, so both are oriented boxes."""
        self.details: dict[str, ClassDetails] = {}
        self.crowd_classes: set[str] = set()
        self.survey = survey
        self.finder = Finder(survey, images)
        self.given_classes = list(classes or ())
        self.notes: list[str] = []
        self.entries: list[Entry] = []
        self.findings = Findings()
        self.count = self.findings.count
        self._unpack = unpack
        self._declared: dict[str, int | None] = {}
        self._rows: list[dict[str, Any]] = []
        self._frames: list[pl.DataFrame] = []
        self._splits: dict[Path, str | None] = {}
        self._unlabelled_within: Sequence[Path] | None = None

    def label_files(
        self, suffix: str, pattern: str, is_copy: Callable[[Path], bool] | None = None
    ) -> list[Path]:
        """The files that show `pattern`, for a format with many images in one file.

        If any is at the top of the folder, those in subfolders are passed over with a note. Files
        that `is_copy` picks out are passed over silently.
        """
        files = self.survey.matching(suffix, pattern)
        self.count(PASSED_OVER, max(0, len(self.survey.files(suffix)) - len(files)))
        files = [file for file in files if not (is_copy and is_copy(file))]
        chosen = [file for file in files if file.parent == self.survey.root] or files
        if deeper := [file.relative_to(self.survey.root) for file in files if file not in chosen]:
            self.notes.append(f"Label files in subfolders were not read: {listed(deeper)}.")
        return chosen

    def declare(self, names: Iterable[str], ids: Iterable[int | None] | None = None) -> None:
        """Add to the dataset's classes. Once any is declared, a box of another is a fault."""
        ids, is_stated = iter(ids or ()), names is not self.given_classes
        for name in names:
            if is_stated:
                self._stated.add(class_name(name))
            self._declared.setdefault(name, next(ids, None))

    def describe(self, name: str, declared: ClassDetails) -> None:
        """Record the attributes and keypoints that a file declares for a class."""
        name = class_name(name)
        self.details |= details.merged([(name, self.details.get(name, declared)), (name, declared)])

    def class_list(self, *folders: Path) -> list[str]:
        """The names in a class list that lies in these folders or at the top."""
        for folder in dict.fromkeys((*folders, self.survey.root)):
            for file in filter(Path.is_file, (folder / name for name in CLASS_LISTS)):
                with self.reading(file):
                    return [line for _, line in read_lines(file)]
        return []

    def split_list(self, file: Path, split: str, home: Path | None = None) -> list[str]:
        """Read a file that lists one split of the images labelled in `home`. Returns its lines."""
        lines = []
        with self.reading(file):
            lines = [line for _, line in read_lines(file)]
        self.split_lists.setdefault(file, SplitList(split, lines, home))
        return lines

    def split_of(self, file: Path, *, named: bool = False) -> str | None:
        """The split that a label file's folders give. If `named`, its own name comes first."""
        folder = file.parent
        if folder not in self._splits:
            top = self.survey.root.name
            # The user's own folder may be called "my test photos"; only a bare split name counts.
            bare = top.rstrip("0123456789").isalpha()
            self._splits[folder] = split_in(top if bare else "", *self.finder.below_root(folder))
        return (split_in(file.stem) if named else None) or self._splits[folder]

    def picture(self, name: str, file: Path, where: str = "", **known: Any) -> int:
        """Add an image, and return its number. `known` holds other fields of `Entry`."""
        if not isinstance(name, str) or not name.strip():
            raise BadInput(f"expected an image's name, found {name!r}. Name the image.")
        self.entries.append(Entry(name.replace("\\", "/"), file, where, **known))
        return len(self.entries) - 1

    def state_size(self, image: int, width: Any, height: Any) -> None:
        """Record an image's size as its label file gives it. 0 or a blank means unknown."""
        across, down = (whole_number(width), whole_number(height)) if width and height else (0, 0)
        if across > 0 and down > 0:
            if across >= 2**31 or down >= 2**31:
                raise BadInput(f"the size {width} x {height} is impossible. Correct it.")
            self.entries[image].width, self.entries[image].height = across, down

    def embed(self, image: int, content: bytes) -> None:
        """Unpack an image that is stored inside its label file. An image file outranks it."""
        if self._unpack is None:
            self.count("Images stored inside label files, which were not unpacked")
            return
        suffix = ".png" if content.startswith(b"\x89PNG") else ".jpg"
        path = self._unpack.absolute() / (hashlib.sha256(content).hexdigest()[:32] + suffix)
        with replacing(path, durable=False) as draft:
            draft.write_bytes(content)
        self.entries[image].path = str(path)

    def box(
        self, image: int, name: str | None, corners: Iterable[Any], where: str, **more: Any
    ) -> None:
        """Add a box by its corners: x1, y1, x2, y2.

        `more` holds other columns of RAW_BOXES. Its `attributes` may be a mapping.
        """
        if isinstance(values := more.get("attributes"), Mapping):
            more["attributes"] = attributes.encode(values) if values else None
        if not (isinstance(name, str) and name.strip()) and not more.get("ignore"):
            raise BadInput(f"expected a class name, found {name!r}. Name the class.")
        x1, y1, x2, y2 = map(number, corners)
        row = {"image": image, "class": name, "x1": x1, "y1": y1, "x2": x2, "y2": y2}
        self._rows.append({**_BOX_DEFAULTS, **row, "where": where, **more})

    def segment(
        self, image: int, name: str, rings: Sequence[polygons.Ring], where: str, **more: Any
    ) -> None:
        """Add an object by its polygons, with the box around them."""
        corners = polygons.enclosing([point for ring in rings for point in ring])
        self.box(image, name, corners, where, mask=polygons.as_mask(rings), **more)

    def turned(self, image: int, name: str, ring: polygons.Ring, where: str, **more: Any) -> None:
        """Add an oriented box by its four corners, with the upright box around them."""
        self.box(image, name, polygons.enclosing(ring), where, **self.oriented(ring) | more)

    def oriented(self, ring: polygons.Ring) -> dict[str, Any]:
        """The columns of an oriented box with these four corners."""
        self.turnable = True
        return {"obb": polygons.flat(ring), "overhangs": True}

    def flaw(self, image: int, where: str, message: str) -> None:
        """Name a shape that can't be used. The import goes on."""
        self.findings.flaw(self.entries[image].file, where, message)

    def boxless(self, image: int, name: str | None, kind: str) -> None:
        """Record a label with no box, such as a point. Its class becomes partial on the image."""
        self.count(f"Labels with no box ({kind}), which make their class partial on that image")
        self.entries[image].partial = {*self.entries[image].partial, name or None}

    def unnamed(self, image: int, corners: Iterable[Any], where: str) -> None:
        """Add a box that has no class as an ignore region, since it is not background."""
        self.count("Boxes with no class, read as ignore regions")
        self.box(image, None, corners, where, ignore=True)

    def box_columns(self, columns: dict[str, Any]) -> None:
        """Add many boxes at once, as columns of RAW_BOXES."""
        self._frames.append(table(RAW_BOXES, columns, _BOX_DEFAULTS))

    def box_records(self, file: Path, boxes: pl.DataFrame, place: Callable[[int], str]) -> None:
        """Add a table of RAW_BOXES. `place` turns a box's `record` into words for a fault."""
        self.findings.places[file] = place
        self._frames.append(completed(boxes, RAW_BOXES, _BOX_DEFAULTS))

    def include_unlabelled(self, within: Sequence[Path] = ()) -> None:
        """Also add the images that no label file names, as unlabelled."""
        if self.survey.is_folder or within:
            self._unlabelled_within = within

    def fault(
        self, file: Path, where: str, message: str, image: int | None, name: Any = None
    ) -> None:
        """Record a fault.

        What was skipped may have been an object, so its class becomes partial on the image. If the
        class is not known, every class does.
        """
        self.findings.fault(file, where, message)
        if image is not None:
            known = (
                isinstance(name, str) and name and (name in self._declared or not self._declared)
            )
            self.entries[image].partial = {*self.entries[image].partial, name if known else None}

    def reading(
        self, file: Path, where: str = "", image: int | None = None, name: Any = None
    ) -> "_Reading":
        """A block in which an error becomes a fault of this file, image or box."""
        self.opened.add(file)
        return _Reading(self, file, where, image, name, len(self.entries))

    def finish(self, format: str, skip_bad: bool) -> Imported:
        """Find the images, check the boxes and build the dataset.

        The first fault is raised, unless `skip_bad`.
        """
        self._restore_set_aside()
        boxes = pl.concat([pl.DataFrame(self._rows, schema=RAW_BOXES), *self._frames])
        self._rows, self._frames = [], []
        boxes = locating.locate(self.entries, boxes, self.finder, self.findings)
        labelled = len(self.entries)
        if self._unlabelled_within is not None and labelled:
            locating.add_unlabelled(
                self.entries, self.finder, self._unlabelled_within, self.findings
            )
        assign_splits(self.entries, self.split_lists, self.findings)
        declared = {name: id for name, id in self._declared.items() if not marks_ignore(name)}
        dataset = checks.checked(self.entries, boxes, declared, self.findings)
        dataset = self._described(_upright_as_oriented(dataset) if self.turnable else dataset)
        faults = self.findings.faults
        if faults and not (skip_bad and labelled):
            more = f" This is the first of {len(faults)} faults." if len(faults) > 1 else ""
            skip = " Nothing was imported; --skip-bad imports the rest." if labelled else ""
            raise LabelwrightError(faults[0] + more + skip)
        if not labelled:
            raise LabelwrightError(
                f"{self.survey.path}: found no {format} labels. Check the path and --format."
            )
        notes, people = self.notes + self.findings.notes(), [e.annotator for e in self.entries]
        crowds, assumed = frozenset(self.crowd_classes), self._assumed(dataset)
        return Imported(dataset, format, faults, notes, self.rates, people, crowds, assumed)

    def _described(self, dataset: BoxDataset) -> BoxDataset:
        declared = {name: own for name, own in self.details.items() if name in dataset.classes}
        boxes = details.conformed(dataset.boxes, declared)
        self.count("Oriented boxes", boxes["obb"].count())
        self.count("Objects with keypoints", boxes["keypoints"].count())
        return replace(dataset, boxes=boxes, details=details.covering(boxes, declared))

    def _assumed(self, dataset: BoxDataset) -> frozenset[str]:
        if not (names := frozenset(map(class_name, self.given_classes)) - self._stated):
            return names
        partial = (name for entry in self.entries for name in entry.partial)
        return names.difference(dataset.boxes["class"].unique(), partial)

    def _restore_set_aside(self) -> None:
        """Ignore regions that an export had to list apart from its label files."""
        file = self.survey.root / SET_ASIDE
        if not file.is_file():
            return
        # An image goes by its label file's name or, where one file lists many, by its own.
        images = {Path(entry.name).stem: at for at, entry in enumerate(self.entries)}
        images |= {entry.file.stem: at for at, entry in enumerate(self.entries)}
        with self.reading(file):
            for where, row in read_rows(file, ("picture", "class", "x1", "y1", "x2", "y2")):
                if (image := images.get(row["picture"])) is not None:
                    corners = (row[name] for name in ("x1", "y1", "x2", "y2"))
                    place = f"{SET_ASIDE} {where}"
                    self.box(image, row["class"] or None, corners, place, ignore=True)


def _upright_as_oriented(dataset: BoxDataset) -> BoxDataset:
    """Among the turned boxes of a class, an upright one was left at 0 degrees on purpose."""
    is_upright = pl.col("mask").is_null() & ~pl.col("ignore")
    is_upright &= pl.col("obb").is_not_null().any().over("class")
    upright = pl.concat_list("x1", "y1", "x2", "y1", "x2", "y2", "x1", "y2")
    obb = pl.coalesce("obb", pl.when(is_upright).then(upright))
    return replace(dataset, boxes=dataset.boxes.with_columns(obb))
