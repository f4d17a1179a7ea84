"""Read a run's Parquet tables and its manifest."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Literal, cast

import polars as pl

from labelwright.core.class_history import UNCHANGED, Renaming
from labelwright.core.evidence import ANSWERED, CLAIMS, LOOKS, Evidence, SourceInfo
from labelwright.core.labels import LABELS
from labelwright.core.manifest import ClassificationManifest, DetectionManifest
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.core.tables import Frame, conformed
from labelwright.store.runs.renaming import RenamedRun

Table = Literal["looks", "claims", "labels"]
SCHEMAS = {"looks": LOOKS, "claims": CLAIMS, "labels": LABELS}
ADDED = "dataset "
"""Starts the name of a source that is a dataset of detections, standing in for the detector."""
ANY_ID = ("", "~")


class Tables:
    """The looks, claims and labels of a run or a draft.

    Each table is cut into numbered shards. An item's labels are all in one shard.
    """

    folder: Path

    def scan(self, table: Table) -> pl.LazyFrame:
        """A whole table, lazily."""
        return self._scan(table, self._shards(table))

    def shards(
        self, table: Table, columns: Sequence[str | pl.Expr] = ("*",)
    ) -> Iterator[pl.DataFrame]:
        """These columns of a table, a shard at a time."""
        for shard in self._shards(table):
            yield self._whole(table, pl.scan_parquet(shard, glob=False)).select(columns).collect()

    def evidence(self) -> Iterator[Evidence]:
        """The looks and claims, a shard at a time."""
        return map(Evidence, self.shards("looks"), self.shards("claims"))

    def answered(self) -> pl.Series:
        """The items that the detector examined."""
        is_detector = (pl.col("source") == "detector") | pl.col("source").str.starts_with(ADDED)
        looks = self.scan("looks").filter(is_detector, status=ANSWERED)
        return looks.select("item").unique(maintain_order=True).collect()["item"]

    def _scan(self, table: Table, shards: list[Path]) -> pl.LazyFrame:
        if not shards:
            return SCHEMAS[table].to_frame(eager=False)
        return self._whole(table, pl.scan_parquet(shards, glob=False))

    def _whole(self, table: Table, frame: Frame) -> Frame:
        return frame

    def _shards(self, table: Table) -> list[Path]:
        return sorted(self.folder.glob(f"{table}-*.parquet"))


@dataclass(frozen=True)
class Run(Tables):
    """A sealed run: its tables, and the manifest that says what made them."""

    id: int
    folder: Path
    names: Renaming = field(default=UNCHANGED, compare=False, repr=False)
    """Its manifest and tables are read in the project's present classes."""

    @cached_property
    def manifest(self) -> DetectionManifest:
        """What made a run of boxes. The keys of `Manifest` hold for any run."""
        return cast(DetectionManifest, self._renamed.manifest())

    @property
    def row_manifest(self) -> ClassificationManifest:
        """What made a run of rows."""
        return cast(ClassificationManifest, self.manifest)

    @cached_property
    def _renamed(self) -> RenamedRun:
        return RenamedRun(json.loads((self.folder / "manifest.json").read_bytes()), self.names)

    def _whole(self, table: Table, frame: Frame) -> Frame:
        """A run is never rewritten, so one sealed by an earlier version may lack columns."""
        of_boxes = "item" in frame.collect_schema()  # A run over rows has tables of its own.
        frame = conformed(frame, SCHEMAS[table]) if of_boxes else frame
        return frame if self.names is UNCHANGED else self._renamed.table(table, frame)

    def rows_of(self, table: Table, items: Sequence[str] | pl.Series) -> pl.DataFrame:
        """A table's rows for these items."""
        return self.scan_of(table, items).collect(engine="streaming")

    def scan_of(self, table: Table, items: Sequence[str] | pl.Series) -> pl.LazyFrame:
        """A table's rows for these items, lazily. Only shards that may hold one are opened."""
        wanted = pl.Series(items, dtype=pl.String).sort()
        ranges, shards = self.manifest.get("item_ranges", {}), self._shards(table)
        lowest, highest = (
            pl.Series([ranges.get(shard.name, ANY_ID)[end] for shard in shards], dtype=pl.String)
            for end in (0, 1)
        )
        holds = wanted.search_sorted(lowest) < wanted.search_sorted(highest, "right")
        rows = self._scan(table, list(compress(shards, holds)))
        return rows.filter(pl.col("item").is_in(wanted.implode()))

    @property
    def sources(self) -> list[SourceInfo]:
        """The sources that it ran."""
        return [SourceInfo(**source) for source in self.manifest["sources"]]

    def has_role(self, role: str) -> bool:
        """Whether one of its sources has this role."""
        return any(source.role == role for source in self.sources)

    @property
    def is_tracked(self) -> bool:
        """Whether the tracking step was among its steps."""
        return "tracking" in self.manifest

    @property
    def tracked_sequences(self) -> list[str]:
        """The names of the clips that it tracked."""
        return list(self.manifest["tracking"]["sequences"]) if self.is_tracked else []

    @property
    def ontology(self) -> Ontology:
        """The ontology that it ran with."""
        record = self.manifest["ontology"]
        return Ontology([ObjectClass(**entry) for entry in record["classes"]], record["version"])
