"""`check`: a dataset's health, for either label kind."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl
from pydantic_core import to_json

from labelwright.core.boxes import CORNERS
from labelwright.core.display import Displayable
from labelwright.store.findings import FINDINGS, Findings, Inspection
from labelwright.store.moments import now, state_of
from labelwright.store.workspace import Workspace
from labelwright.verbs.kinds import LabelKind

GROUPED = ("duplicate", "leak")
"""The findings that are groups of items."""
_MOST_LISTED = 1000
# A class is rare with fewer labels than this share of the median class's.
_RARE_SHARE = 0.1
_SIZE_EDGES = (0, 8, 16, 32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True)
class ClassBalance:
    """How much of the dataset one class has."""

    name: str
    labels: int
    items: int
    splits: dict[str, int]
    """Its labels in each split that was imported or chosen."""
    gaps: int
    """The images that were not fully examined for it."""
    rare: bool


@dataclass(frozen=True)
class SizeBin:
    """How many boxes have a size, the root of their area in pixels, from `low` up to `high`."""

    low: int
    high: int | None
    boxes: int


@dataclass(frozen=True)
class Finding:
    """An item or a box that deserves a look."""

    item: str
    path: str
    """The image's file, or the row's id."""
    name: str | None
    """The class."""
    box: list[float] | None
    detail: str | None


@dataclass(frozen=True)
class Health:
    """The figures of one check."""

    checked: str
    unit: str
    """`image` or `row`."""
    items: int
    labels: int
    unlabelled: int
    classes: list[ClassBalance]
    box_sizes: list[SizeBin]
    counts: dict[str, int]
    """For each kind of finding, how many there are. Duplicates and leaks count as groups."""
    notes: list[str]


@dataclass(frozen=True)
class CheckResult(Health, Displayable):
    """What `check` found."""

    duplicates: list[list[str]]
    """Each group of copies as paths, or rows' ids, with the best copy first."""
    leaks: list[list[str]]
    """The groups of copies that are in more than one split."""
    findings: dict[str, list[Finding]]
    """The first 1,000 of each other kind."""


def check(kind: LabelKind, *, learn: bool = True) -> CheckResult:
    """Check the project, and keep the result for the app.

    With `learn`, the models for boxes first learn from any new labels, to find the suspect ones.
    """
    workspace, before = kind.workspace, now(kind.workspace)
    found = kind.inspect(learn)
    flagged = pl.concat([*_groups(found.copies), found.flagged])
    own = {name: flagged.filter(finding=name) for name in FINDINGS}
    health = Health(
        checked=datetime.now(UTC).isoformat(timespec="milliseconds"),
        unit=kind.unit,
        items=found.items,
        labels=found.labels.height,
        unlabelled=found.unlabelled,
        classes=_balance(found),
        box_sizes=_size_bins(found.labels["size"].drop_nulls()),
        counts={n: t["group"].n_unique() if n in GROUPED else t.height for n, t in own.items()},
        notes=found.notes,
    )
    report = to_json({"state": state_of(workspace, before), "health": health}).decode()
    Findings(workspace).save(report, flagged)
    paths = pl.col("path").unique(maintain_order=True)
    duplicates, leaks = (
        own[name].group_by("group", maintain_order=True).agg(paths)["path"].to_list()
        for name in GROUPED
    )
    others = {name: _listed(table) for name, table in own.items() if name not in GROUPED}
    return CheckResult(**vars(health), duplicates=duplicates, leaks=leaks, findings=others)


def last_check(workspace: Workspace) -> tuple[dict[str, object], bool] | None:
    """The last check's `Health` as a mapping, and whether the project has changed since."""
    if (report := Findings(workspace).report()) is None:
        return None
    stored = json.loads(report)
    return stored["health"], stored["state"] != state_of(workspace)


def _groups(copies: pl.DataFrame) -> list[pl.DataFrame]:
    """The duplicates and the leaks as FLAGGED, in the order of their first paths."""
    number = pl.col("path").min().over("group").rank("dense").cast(pl.Int32)
    copies = copies.with_columns(group=number).sort("group", maintain_order=True)
    return [groups_of(name, copies).with_columns(finding=pl.lit(name)) for name in GROUPED]


def groups_of(finding: str, copies: pl.DataFrame) -> pl.DataFrame:
    """The copies whose group has several files, for `duplicate`, or several splits, for `leak`."""
    column = pl.col("path" if finding == "duplicate" else "split")
    return copies.filter(column.drop_nulls().n_unique().over("group") > 1)


def _balance(found: Inspection) -> list[ClassBalance]:
    totals = found.labels.group_by("class").agg(pl.len(), pl.col("item").n_unique())
    counts = {name: (labels, items) for name, labels, items in totals.rows()}
    splits: dict[str, dict[str, int]] = {name: {} for name in found.gaps}
    in_splits = found.labels.drop_nulls("split").group_by("class", "split").len().sort("split")
    for name, split, count in in_splits.rows():
        splits[name][split] = count
    least = _RARE_SHARE * float(np.median(totals["len"])) if counts else 0
    balance = []
    for name, gaps in found.gaps.items():
        labels, items = counts.get(name, (0, 0))
        balance.append(ClassBalance(name, labels, items, splits[name], gaps, labels < least))
    return sorted(balance, key=lambda entry: -entry.labels)


def _size_bins(sizes: pl.Series) -> list[SizeBin]:
    if sizes.is_empty():
        return []
    counts = np.histogram(sizes.to_numpy(), [*_SIZE_EDGES, np.inf])[0].tolist()
    return list(map(SizeBin, _SIZE_EDGES, [*_SIZE_EDGES[1:], None], counts))


def _listed(flagged: pl.DataFrame) -> list[Finding]:
    box = pl.concat_list(pl.col(CORNERS).cast(pl.Float64).round(2))
    box = pl.when(pl.col("x1").is_not_null()).then(box)
    rows = flagged.head(_MOST_LISTED).select("item", "path", "class", box, "detail").rows()
    return [Finding(*row) for row in rows]
