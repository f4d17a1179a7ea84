"""What a reader has collected before it is checked: images, raw boxes and faults."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.dataset import BOXES
from labelwright.core.files import as_text

_FLAWS_NAMED = 20
RAW_BOXES = pl.Schema(
    {
        **BOXES,
        **dict.fromkeys(CORNERS, pl.Float64()),
        # The line or record of its image's label file.
        "where": pl.String(),
        # In place of `where`: a number that `Findings.places` spells out, should it be at fault.
        "record": pl.Int32(),
        # The shape may rightly reach past the image's edge, as a turned or tracked box does.
        "overhangs": pl.Boolean(),
        # One of the copies, one for each class, of a region that holds for all of them.
        "all_classes": pl.Boolean(),
    }
)


@dataclass(slots=True)
class Entry:
    """One image, as a label file describes it."""

    name: str
    file: Path
    where: str = ""
    width: int | None = None
    height: int | None = None
    split: str | None = None
    group: str | None = None
    sequence: str | None = None
    frame: int | None = None
    fractions: bool = False
    """Its boxes and polygons are given in fractions of its size."""
    examined: Collection[str] | None = None
    """The classes looked for here; None for all of them, and empty where never labelled."""
    partial: Collection[str | None] = ()
    """Classes that are boxed only in part; None among them stands for every class."""
    absent: Collection[str] | None = None
    """Classes verified absent, as LVIS lists them; any other with no box is then unknown."""
    other_name: str | None = None
    """A name to try where no image has the first."""
    annotator: str | None = None
    """Who submitted these labels, where the file records that; empty if it gives no name."""
    path: str | None = None
    source_path: str | None = None


@dataclass
class Findings:
    """The faults and counts of one import.

    Faults stop it, unless the user asks to skip them. Counts become notes.
    """

    faults: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    flaws: dict[str, list[str]] = field(default_factory=dict)
    """The places of the shapes that could not be used as they are, by what is wrong."""
    places: dict[Path, Callable[[int], str]] = field(default_factory=dict)

    def fault(self, file: Path, where: str, message: str) -> None:
        """Record what is wrong at a place in a file."""
        self.faults.append(
            as_text(f"{file}, {where}: {message}" if where else f"{file}: {message}")
        )

    def flaw(self, file: Path, where: str, message: str) -> None:
        """Record what is wrong with one shape. It becomes a note, and stops nothing."""
        self.flaws.setdefault(message, []).append(as_text(f"{file}, {where}"))

    def count(self, what: str, times: int = 1) -> None:
        """Add to the count of something that the user should be told."""
        if times:
            self.counts[what] += times

    def notes(self) -> list[str]:
        """A sentence for each count, and for the first flaws of each kind."""
        notes = [f"{what}: {times}." for what, times in self.counts.items()]
        flaws = [
            f"{place}: {message}"
            for message, places in self.flaws.items()
            for place in places[:_FLAWS_NAMED]
        ][: 4 * _FLAWS_NAMED]
        if more := sum(map(len, self.flaws.values())) - len(flaws):
            flaws.append(f"More shapes with such flaws, treated in the same way: {more}.")
        return notes + flaws
