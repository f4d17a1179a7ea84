"""`diff`: what changed between two snapshots, or since one, and who changed it."""

from dataclasses import dataclass, replace

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.display import Displayable
from labelwright.core.progress import Progress
from labelwright.methods.label_changes import ADDED, MOVED, REMOVED, RENAMED, SAME, label_changes
from labelwright.store.snapshots import DATASET, REVIEWER, Snapshots
from labelwright.store.workspace import Workspace
from labelwright.verbs.snapshots import Version, is_now, read_version

EDITED, CONFIRMED = "edited", "confirmed"
CHANGES = (ADDED, REMOVED, MOVED, RENAMED, EDITED, CONFIRMED)
_COUNTS = [(pl.col("change") == change).sum().alias(change) for change in CHANGES]
_CLASSES = "classes"


@dataclass(frozen=True)
class LabelCounts:
    """How many labels changed in each way."""

    added: int
    removed: int
    moved: int
    renamed: int
    edited: int
    """The same box, with another mask, angle, keypoint, attribute or text."""
    confirmed: int
    """Unchanged, and now a reviewer's."""


@dataclass(frozen=True)
class ClassChanges(LabelCounts):
    """The changes in one class. A renamed label counts under its new class."""

    name: str
    before: int
    after: int
    coverage_gained: int
    """The images in both versions that only the later one has fully labelled for it."""
    coverage_lost: int


@dataclass(frozen=True)
class AuthorChanges(LabelCounts):
    """The changes that one reviewer, dataset or run made."""

    kind: str
    """`reviewer`, `dataset`, `run`, `segmenter`, or `classes` for a change to a class."""
    name: str


@dataclass(frozen=True)
class SplitMove:
    """How many items went from one split to another."""

    before: str | None
    after: str | None
    items: int


@dataclass(frozen=True)
class ChangedItem(LabelCounts):
    """One item that differs, with the changes to its labels."""

    item: str
    path: str
    """The image's file, or the row's id."""
    state: str
    """`added`, `removed`, `excluded`, `included` or `changed`."""
    split_before: str | None
    split_after: str | None
    coverage_changed: bool
    by: list[str]


@dataclass(frozen=True)
class Differences:
    """The changes from one version of the dataset to another, as counts."""

    before: str
    after: str
    unit: str
    labels: LabelCounts
    items: dict[str, int]
    """How many items there are of each `ChangedItem.state`."""
    by_class: list[ClassChanges]
    by_whom: list[AuthorChanges]
    splits: list[SplitMove]
    classes_added: list[str]
    classes_removed: list[str]
    classes_renamed: dict[str, str]
    notes: list[str]


@dataclass(frozen=True)
class DiffResult(Differences, Displayable):
    """What `diff` found."""

    changed: list[ChangedItem]
    """Those with the most changes first."""


@dataclass(frozen=True)
class Comparison:
    """The differences, with the tables that show them item by item."""

    differences: Differences
    items: pl.DataFrame
    """The fields of `ChangedItem`, with `width`, `height` and `text`."""
    before: pl.DataFrame
    """The changed items' earlier labels: `item`, `class`, corners and `change`."""
    after: pl.DataFrame


def diff(workspace: Workspace, first: str, second: str | None, progress: Progress) -> DiffResult:
    """The changes from snapshot `first` to `second`, or to now."""
    found = compare(workspace, first, second, progress)
    rows = found.items.drop("width", "height", "text").iter_rows(named=True)
    return DiffResult(**vars(found.differences), changed=[ChangedItem(**row) for row in rows])


def compare(workspace: Workspace, first: str, second: str | None, progress: Progress) -> Comparison:
    """Compare two versions. Items that wait for a blind audit are left out of both."""
    for name in (first, second):
        if not is_now(name):
            Snapshots(workspace).get(str(name))  # A wrong name is refused before any slow work.
    before, after = (read_version(workspace, name, progress) for name in (first, second))
    blind = pl.col("item").is_in(
        pl.Series(list(workspace.queues.hidden_items()), dtype=pl.String).implode()
    )
    hidden = pl.concat([before.items, after.items]).filter(blind)["item"].n_unique()
    before, after = (
        replace(one, items=one.items.filter(~blind), labels=one.labels.filter(~blind))
        for one in (before, after)
    )
    names = _same_classes(workspace, before, after)
    items = _both_sides(before, after, names)
    labels = _changed_labels(before, after, items, names)
    changes = labels.filter(pl.col("change") != SAME)
    changed = _changed_items(items, changes)
    states = dict(changed["state"].value_counts().rows())
    moves = changed.filter(pl.col("state") == "changed", _SPLIT_CHANGED)
    moves = moves.group_by("split_before", "split_after").len().sort(pl.all())
    authors = changes.group_by(kind="by_kind", name="by").agg(*_COUNTS, total=pl.len())
    authors = authors.sort("total", "name", descending=[True, False]).drop("total")
    kept = {names.get(name, name) for name in before.record.classes}
    differences = Differences(
        *(before.record.name, after.record.name, after.record.unit),
        labels=LabelCounts(*changes.select(_COUNTS).row(0)),
        items={s: states.get(s, 0) for s in (ADDED, REMOVED, "excluded", "included", "changed")},
        by_class=_by_class(labels, items),
        by_whom=[AuthorChanges(**row) for row in authors.to_dicts()],
        splits=[SplitMove(*row) for row in moves.rows()],
        classes_added=[name for name in after.record.classes if name not in kept],
        classes_removed=[
            name
            for name in before.record.classes
            if names.get(name, name) not in after.record.classes
        ],
        classes_renamed=names,
        notes=[f"Items not compared, as they wait for a blind audit: {hidden:,}."] * bool(hidden),
    )
    shown = labels.join(changed, "item", "semi")
    return Comparison(differences, changed, _side(shown, "before"), _side(shown, "after"))


_SPLIT_CHANGED = pl.col("split_before").ne_missing(pl.col("split_after"))


def _same_classes(workspace: Workspace, before: Version, after: Version) -> dict[str, str]:
    """The name in `after` of each class that was renamed or merged since `before`."""
    old, new = (
        {
            n: workspace.ontologies.renaming_since(one.ontology_version).present(n)
            for n in one.classes
        }
        for one in (before.record, after.record)
    )
    heirs: dict[str, list[str]] = {}
    for name, present in new.items():
        heirs.setdefault(present, []).append(name)
    found = {name: heirs.get(present, []) for name, present in old.items()}
    return {name: own[0] for name, own in found.items() if len(own) == 1 and own != [name]}


def _suffixed(table: pl.DataFrame, side: str) -> pl.DataFrame:
    return table.rename(lambda name: name if name == "item" else f"{name}_{side}")


def _both_sides(before: Version, after: Version, names: dict[str, str]) -> pl.DataFrame:
    """Every item of either version, with the columns of both, and who answered it in between."""
    covered = pl.col("covered").list.eval(pl.element().replace(names)).list.unique()
    old = before.items.with_columns(covered) if names else before.items
    items = _suffixed(old.with_columns(held=True), "before").join(
        _suffixed(after.items.with_columns(held=True), "after"), "item", "full", coalesce=True
    )
    for side, version in (("before", before), ("after", after)):
        items = items.join(_suffixed(version.people, side), "item", "left")
    first, last = (pl.col(f"answer_{side}").fill_null(0) for side in ("before", "after"))
    was, now = (pl.col(f"covered_{side}").fill_null([]) for side in ("before", "after"))
    in_both = pl.col("held_before") & pl.col("held_after")
    return items.with_columns(
        pl.col("held_before", "held_after").fill_null(False),
        undone=first > last,
        answered_by=pl.when(last > first)
        .then("reviewer_after")
        .when(first > last)
        .then("reviewer_before"),
        gained=pl.when(in_both).then(now.list.set_difference(was)),
        lost=pl.when(in_both).then(was.list.set_difference(now)),
    )


def _changed_labels(
    before: Version, after: Version, items: pl.DataFrame, names: dict[str, str]
) -> pl.DataFrame:
    """Every label with both its versions, its `change`, and whose doing that is."""
    translated = before.labels.with_columns(pl.col("class").replace(names))
    pairs = label_changes(translated, after.labels)
    old, new = (
        _suffixed(one.labels, side).select(pl.all().gather(pairs[rows]))
        for one, side, rows in ((before, "before", "old"), (after, "after", "new"))
    )
    labels = pl.concat([old.drop("item"), new.drop("item")], how="horizontal")
    labels = labels.with_columns(pairs["change"], item=old["item"].fill_null(new["item"]))
    facts = "undone", "answered_by", "reviewer_before", "reviewer_after"
    own = items.select(
        *("item", *facts, "excluded_by_before", "excluded_by_after"),
        source_kind="by_kind_after",
        source="by_after",
    )
    labels = labels.join(own, "item", "left")

    is_same, is_removed = pl.col("change") == SAME, pl.col("change") == REMOVED
    is_reviewers = pl.col("by_kind_after").eq_missing(REVIEWER)
    by_classes = is_same & (pl.col("class_before") != pl.col("class_after"))
    mask, details = (pl.col(f"{n}_before") != pl.col(f"{n}_after") for n in ("mask", "details"))
    edited = is_same & (mask | details)
    by_segmenter = edited & ~details & pl.col("segmented_after") & pl.col("answered_by").is_null()
    confirmed = is_same & is_reviewers & (pl.col("by_kind_before") != REVIEWER)
    gone_class = ~pl.col("class_before").replace(names).is_in(after.record.classes)
    datasets = pl.concat(
        t.filter(by_kind=DATASET)["by"].unique() for t in (after.items, after.labels)
    )
    gone_dataset = (pl.col("by_kind_before") == DATASET) & ~pl.col("by_before").is_in(
        datasets.implode()
    )
    answered = pl.col("answered_by").is_not_null()
    reviewer = pl.lit(REVIEWER)
    # The first rule that holds, and that names someone, says whose doing a change is.
    rules = (
        (by_classes, pl.lit(_CLASSES), pl.lit("renamed or merged")),
        (is_removed & gone_class & ~gone_dataset, pl.lit(_CLASSES), pl.lit("removed")),
        (by_segmenter, pl.lit("segmenter"), pl.lit("masks")),
        (pl.lit(True), reviewer, pl.coalesce("excluded_by_after", "excluded_by_before")),
        (pl.col("undone") | (answered & is_removed), reviewer, pl.col("answered_by")),
        (edited & is_reviewers & ~answered, pl.col("source_kind"), pl.col("source")),
        (is_reviewers, reviewer, pl.col("reviewer_after")),
        (~is_removed, pl.col("by_kind_after"), pl.col("by_after")),
        (~gone_dataset, pl.col("source_kind"), pl.col("source")),
        (pl.col("by_kind_before") == REVIEWER, reviewer, pl.col("reviewer_before")),
        (pl.lit(True), pl.col("by_kind_before"), pl.col("by_before")),
    )
    return labels.with_columns(
        by_kind=pl.coalesce(
            pl.when(holds & who.is_not_null()).then(kind) for holds, kind, who in rules
        ),
        by=pl.coalesce(pl.when(holds).then(who) for holds, _, who in rules),
        change=pl.when(by_classes)
        .then(pl.lit(RENAMED))
        .when(edited)
        .then(pl.lit(EDITED))
        .when(confirmed)
        .then(pl.lit(CONFIRMED))
        .otherwise("change"),
        counted_as=pl.coalesce("class_after", pl.col("class_before").replace(names)),
        was=pl.col("class_before").replace(names),
    )


def _changed_items(items: pl.DataFrame, changes: pl.DataFrame) -> pl.DataFrame:
    """The items that differ, with the most changed first."""
    by_reviewer = pl.col("by_kind") == REVIEWER
    author = pl.when(by_reviewer).then("by").otherwise(pl.format("{} {}", "by_kind", "by"))
    counts = changes.group_by("item").agg(*_COUNTS, by=author.unique().sort())
    was, now = pl.col("held_before"), pl.col("held_after")
    state = (
        pl.when(was & now)
        .then(pl.lit("changed"))
        .when(pl.col("excluded_by_after").is_not_null())
        .then(pl.lit("excluded"))
        .when(pl.col("excluded_by_before").is_not_null())
        .then(pl.lit("included"))
        .when(now)
        .then(pl.lit(ADDED))
        .otherwise(pl.lit(REMOVED))
    )
    people = pl.concat_list(
        "answered_by",
        pl.coalesce("excluded_by_after", "excluded_by_before"),
        pl.when(_SPLIT_CHANGED).then(pl.coalesce("moved_by_after", "moved_by_before")),
    )
    shown = ("path", "width", "height", "text")
    table = items.join(counts, "item", "left").select(
        *("item", "split_before", "split_after", pl.col(CHANGES).fill_null(0)),
        *(pl.coalesce(f"{name}_after", f"{name}_before").alias(name) for name in shown),
        state=state,
        coverage_changed=(pl.col("gained").list.len() + pl.col("lost").list.len() > 0).fill_null(
            False
        ),
        by=pl.coalesce("by", people.list.drop_nulls().list.unique(maintain_order=True)),
    )
    total, edits = pl.sum_horizontal(CHANGES), pl.sum_horizontal(CHANGES[:-1])
    differs = (
        (pl.col("state") != "changed") | (total > 0) | _SPLIT_CHANGED | pl.col("coverage_changed")
    )
    return table.filter(differs).sort(edits, total, "path", descending=[True, True, False])


def _by_class(labels: pl.DataFrame, items: pl.DataFrame) -> list[ClassChanges]:
    """The classes in which anything changed, the most changed first."""
    table = labels.group_by(name="counted_as").agg(_COUNTS)
    for column, names in (
        ("before", labels["was"]),
        ("after", labels["class_after"]),
        ("coverage_gained", items["gained"].explode()),
        ("coverage_lost", items["lost"].explode()),
    ):
        counts = names.drop_nulls().alias("name").value_counts(name=column)
        table = table.join(counts, "name", "full", coalesce=True)
    total = pl.sum_horizontal(*CHANGES, "coverage_gained", "coverage_lost")
    table = table.fill_null(0).filter((total > 0) | (pl.col("before") != pl.col("after")))
    return [
        ClassChanges(**row)
        for row in table.sort(total, "name", descending=[True, False]).to_dicts()
    ]


def _side(labels: pl.DataFrame, side: str) -> pl.DataFrame:
    own = (pl.col(f"{name}_{side}").alias(name) for name in ("class", *CORNERS))
    return labels.select("item", *own, "change").drop_nulls("class")
