"""A run as it counts today: without the labels that it made of datasets since removed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import polars as pl

from labelwright.core.manifest import DetectionManifest
from labelwright.core.tables import Frame
from labelwright.store.runs import ADDED, Run, Table
from labelwright.store.workspace import Workspace

_SECTIONS = ("added", "tracking")


@dataclass(frozen=True)
class CurrentRun(Run):
    """A run of boxes whose tables leave out what is withdrawn, and can be narrowed to items."""

    removed: tuple[str, ...] = ()
    """The datasets that it made labels of, and that have been removed or replaced."""
    withdrawn: tuple[str, ...] = ()
    """Those, and the older datasets that they stood in for, which count on their own again."""
    unknown: pl.DataFrame | None = field(default=None, compare=False, repr=False)
    """For each `item`, the `withdrawn` classes: those of which the run has nothing to say."""
    items: pl.Series | None = field(default=None, compare=False, repr=False)

    def among(self, items: pl.Series | None) -> "CurrentRun":
        """The run on these items alone, which reads only the shards that hold them."""
        return self if items is None else replace(self, items=items)

    def scan(self, table: Table) -> pl.LazyFrame:
        """One of its tables."""
        return super().scan(table) if self.items is None else self.scan_of(table, self.items)

    @cached_property
    def manifest(self) -> DetectionManifest:
        """What made it. Its counts are as sealed, but it `replaces` no withdrawn dataset."""
        manifest: dict[str, Any] = dict(self._renamed.manifest())
        for name in filter(manifest.__contains__, _SECTIONS):
            digests = manifest[name]["replaces"].items()
            standing = {one: digest for one, digest in digests if one not in self.withdrawn}
            manifest[name] = {**manifest[name], "replaces": standing}
        return cast(DetectionManifest, manifest)

    def _whole(self, table: Table, frame: Frame) -> Frame:
        frame = super()._whole(table, frame)
        if self.unknown is None or table == "claims":
            return frame
        gone = pl.col("withdrawn")
        rows = frame.lazy().join(self.unknown.lazy(), "item", "left", maintain_order="left")
        if table == "labels":
            rows = rows.filter(gone.is_null() | ~gone.list.contains(pl.col("class")))
        else:
            left = pl.col("classes").list.set_difference(gone)
            rows = rows.with_columns(classes=pl.coalesce(left, "classes"))
            rows = rows.filter(gone.is_null() | (pl.col("classes").list.len() > 0))
        rows = rows.drop("withdrawn")
        return rows if isinstance(frame, pl.LazyFrame) else rows.collect()


def current_run(workspace: Workspace, run_id: int | None = None) -> CurrentRun | None:
    """That run of boxes, or the latest, as it counts today. None if nothing has been run."""
    run = workspace.runs.get(run_id) if run_id else workspace.runs.latest()
    if run is None:
        return None
    manifest = cast(dict[str, Any], run.manifest)
    used = {
        name: digest
        for section in _SECTIONS
        for name, digest in manifest.get(section, {}).get("replaces", {}).items()
    }
    present = {
        one.record.name: one.id
        for one in (workspace.datasets.all("machine") if used else ())
        if used.get(one.record.name) == one.record.digest
    }
    removed = [name for name in used if name not in present]
    if not removed:
        return CurrentRun(run.id, run.folder, run.names)
    older = {
        number
        for name in removed
        for number in workspace.datasets.superseded_by(name, used[name], present.values())
    }
    withdrawn = (*removed, *(name for name, number in present.items() if number in older))
    unknown = _imported_classes(workspace, run, withdrawn)
    return CurrentRun(run.id, run.folder, run.names, tuple(removed), withdrawn, unknown)


def _imported_classes(workspace: Workspace, run: Run, datasets: tuple[str, ...]) -> pl.DataFrame:
    """Each `item` with the classes that these datasets gave the run there, as `withdrawn`."""
    is_theirs = pl.col("source").is_in([ADDED + name for name in datasets])
    looks = run.scan("looks").filter(is_theirs).select("item", "classes").collect()
    if tracked := run.tracked_sequences:
        # Tracks carry a dataset's boxes to the frames of its clip that it doesn't list.
        frames = workspace.sequences.table().filter(pl.col("sequence").is_in(tracked))
        clips = looks.join(frames, on="item").select("sequence", "classes").unique()
        looks = pl.concat([looks, frames.join(clips, on="sequence").select("item", "classes")])
    if not looks["item"].is_duplicated().any():
        return looks.rename({"classes": "withdrawn"})
    return looks.explode("classes").unique().group_by("item").agg(withdrawn="classes")
