"""What the last `check` found, kept so that the app can show it and filter by it."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from labelwright.core.boxes import CORNER_SCHEMA
from labelwright.core.files import replacing
from labelwright.store.workspace import Workspace

FINDINGS = (
    *("duplicate", "leak", "repeated_box", "suspect", "gap"),
    *("tiny_box", "huge_box", "odd_shape", "size_outlier"),
)
FLAGGED = pl.Schema(
    {
        "item": pl.String(),
        "finding": pl.String(),
        # Numbers the groups of duplicates and of leaks. A group's best copy comes first.
        "group": pl.Int32(),
        # The file, or a row's id.
        "path": pl.String(),
        "split": pl.String(),
        "class": pl.String(),
        **CORNER_SCHEMA,
        "width": pl.Int32(),
        "height": pl.Int32(),
        # A few words on what is wrong, such as "3 x 2 px".
        "detail": pl.String(),
    }
)


@dataclass(frozen=True)
class Inspection:
    """What a label kind finds in its project, for `check` to count and report."""

    items: int
    unlabelled: int
    gaps: dict[str, int]
    """For each class, the items that were not fully examined for it."""
    labels: pl.DataFrame
    """Each label's `item`, `class`, `split` and, for a box of known size, `size` in pixels."""
    copies: pl.DataFrame
    """FLAGGED, with any `group` names: a row for each copy of anything, the best copy first."""
    flagged: pl.DataFrame
    """FLAGGED, of all other findings."""
    notes: list[str] = field(default_factory=list)


class Findings:
    """The last check's report, and a FLAGGED table of the items and boxes that it names."""

    def __init__(self, workspace: Workspace) -> None:
        self._file: Path = workspace.data / "check.parquet"

    def save(self, report: str, flagged: pl.DataFrame) -> None:
        """Replace both at once. The report is JSON."""
        with replacing(self._file, durable=False) as draft:
            flagged.write_parquet(draft, metadata={"report": report})

    def report(self) -> str | None:
        """The report, or None if the project was never checked."""
        return pl.read_parquet_metadata(self._file)["report"] if self.stamp() else None

    def flagged(self) -> pl.DataFrame:
        """The table, which is empty if the project was never checked."""
        return pl.read_parquet(self._file, glob=False) if self.stamp() else FLAGGED.to_frame()

    def stamp(self) -> int:
        """A number that changes with each check; 0 before the first."""
        return self._file.stat().st_mtime_ns if self._file.is_file() else 0
