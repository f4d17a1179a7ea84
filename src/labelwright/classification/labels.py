"""A run's labels for rows, and what they come to once people's labels are laid over them."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np
import polars as pl

from labelwright.annotations.classes import read_mapping
from labelwright.classification.contents import (
    all_rows,
    row_state,
    run_keys,
    run_labels,
    stale_votes_notes,
    tables,
    units,
)
from labelwright.classification.human_labels import with_people
from labelwright.classification.presence import (
    NOT,
    classes_in,
    is_multi_label,
    joined,
    presence_columns,
    regrouped,
    verdicts,
)
from labelwright.core.arrays import Floats
from labelwright.core.class_names import ClassNames, named
from labelwright.core.errors import listed
from labelwright.core.items import fingerprint
from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.core.requests import ClassMap
from labelwright.store.moments import Moment, now
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

UNLABELLED, FAILED = "unlabelled", "failed"
STATES = (ACCEPTED, UNRESOLVED, UNLABELLED, FAILED)
VOTES, STUDENT, HUMAN = "votes", "student", "human"
"""Where a label came from."""

_VOTING_TABLES = ("votes", "machine")
CLASS_REMOVED, VOTES_REMOVED = "class_removed", "votes_removed"
NONE_OF_THESE = "none_of_these"
REASONS = {
    "likely": "its likeliest class reaches `policy.accept`",
    "certified": "its probability reaches the threshold certified for the target precision",
    "unsure": "no class is likely enough",
    "uncertified": "it is not certified at the target precision",
    "no_vote": "no source voted",
    "no_vote_and_failure": "no source voted, and at least one failed",
    "not_in_run": "no run has examined it",
    "human": "a person gave it",
    "disputed": "people disagree",
    NONE_OF_THESE: "it is of none of the classes",
    "classes_decided": "each class is likely enough to be present, or to be absent",
    "class_unsure": "a class is not likely enough to be either present or absent",
    "class_unknown": "nothing has examined it for one of the classes",
    CLASS_REMOVED: "its class was removed",
    VOTES_REMOVED: "its only votes were in a table that was removed",
}


def probability_columns(names: Sequence[str]) -> list[str]:
    """The name of the column that holds each class's probability."""
    return [f"p_{name}" for name in names]


def as_labels(shares: Floats, names: Sequence[str]) -> pl.DataFrame:
    """Probabilities as a table of `label`, `score` and a column a class. NaN rows get nulls."""
    best = np.where(np.isnan(shares[:, 0]), -1, shares.argmax(axis=1))
    frame = pl.DataFrame(shares, probability_columns(names), orient="row")
    return frame.with_columns(label=named(best, names), score=shares.max(axis=1)).fill_nan(None)


class CurrentLabels:
    """The rows' labels as they stand: people's over the latest run's, read when first asked for.

    `rows` are of `contents.all_rows`, and by default all of them. For an earlier moment, give it
    the workspace from `store.moments.as_of`.
    """

    def __init__(
        self, workspace: Workspace, run: Run | None = None, rows: pl.DataFrame | None = None
    ) -> None:
        self.workspace, self.run = workspace, run or workspace.runs.latest()
        self._rows, self.classes = rows, workspace.ontology().names

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The rows' fields, with each one's key as `id`."""
        return all_rows(self.workspace) if self._rows is None else self._rows

    @cached_property
    def moment(self) -> Moment:
        """The moment that it shows, which `store.moments.as_of` can return to."""
        row_state(self.workspace)  # It records any change to the tables or their images.
        return replace(now(self.workspace), run=self.run.id if self.run else None)

    @cached_property
    def machine(self) -> pl.DataFrame:
        """A table of the run's label for each row, beside what people gave it."""
        return machine_labels(self.workspace, self.run, self.rows)

    @cached_property
    def standing(self) -> pl.DataFrame:
        """The `machine` table, with no label for a row whose votes were all in removed tables."""
        if not (self.run and self.removed_sources):
            return self.machine
        orphans = _voted_only_by(self.workspace, self.run, self.removed_sources)
        is_orphan = pl.col("id").is_in(orphans.implode()) & pl.col("origin").eq_missing(VOTES)
        return without_label(self.machine, is_orphan, self.classes, VOTES_REMOVED)

    @cached_property
    def table(self) -> pl.DataFrame:
        """Each row's label as it stands, in the columns of `machine`. Gold keeps the run's."""
        return overlaid(self.standing, self.classes)

    @cached_property
    def exported(self) -> pl.DataFrame:
        """The rows of `table` that are neither gold nor excluded."""
        return self.table.filter(~pl.col("gold"), ~pl.col("excluded"))

    @cached_property
    def removed_sources(self) -> list[str]:
        """The sources whose added votes the run counted, and whose tables have been removed."""
        stored = tables(self.workspace)
        ever, live = (
            {
                name
                for one in stored.all(*_VOTING_TABLES, removed_too=too)
                for name in one.record.sources
            }
            for too in (True, False)
        )
        sources = self.run.row_manifest["sources"] if self.run else []
        return [
            s["name"] for s in sources if s["name"] in ever - live and s["kind"] in _VOTING_TABLES
        ]

    @property
    def notes(self) -> list[str]:
        """What the run has missed since it was made."""
        if self.run is None:
            return []
        notes = stale_votes_notes(self.workspace, self.run)
        if self.removed_sources:
            notes.append(
                f"Run {self.run.id} counted the votes of {listed(self.removed_sources, 5)}, which "
                "were removed. Rows with no other vote are unlabelled. Run `labelwright label` to "
                "decide the rest without them."
            )
        return notes

    @cached_property
    def key(self) -> str:
        """A fingerprint of all that its labels depend on."""
        return fingerprint(asdict(self.moment), self.classes, self.workspace.ontology().version)


def _voted_only_by(workspace: Workspace, run: Run, names: Sequence[str]) -> pl.Series:
    """The keys of the rows on which these sources voted, and no other."""
    numbers = [n for n, source in enumerate(run.row_manifest["sources"]) if source["name"] in names]
    theirs = run.scan("claims").group_by("row").agg(only=pl.col("source").is_in(numbers).all())
    return run_keys(workspace, run).gather(theirs.filter("only").collect()["row"])


def machine_labels(
    workspace: Workspace, run: Run | None, rows: pl.DataFrame | None = None
) -> pl.DataFrame:
    """Every row, or these, with the run's label, its `unit`, and the columns of `with_people`.

    The run gives `label`, `score`, `state`, `reason`, `origin`, a probability a class, and
    `taught`: whether a person's label for this row helped to make the run. Multi-label rows
    also have the columns that `presence` describes.
    """
    names = workspace.ontology().names
    rows = all_rows(workspace) if rows is None else rows
    people = with_people(workspace, rows).with_columns(unit=units(rows))
    is_multi = is_multi_label(workspace) and bool(names)
    # A run that was made before the project became multi-label, or stopped being so, says nothing.
    if run is None or run.row_manifest.get("multi_label", False) != is_multi:
        texts = dict.fromkeys(("state", "reason", "origin"), pl.lit(None, pl.String))
        made = as_labels(np.empty((0, max(len(names), 1))), names or [""]).with_columns(
            id=pl.lit(""), taught=pl.lit(False), **texts
        )
        flags = (*presence_columns(names), *presence_columns(names, "guessed")) * is_multi
        made = made.with_columns(pl.lit(None, pl.Boolean).alias(column) for column in flags)
    else:
        made = _in_present_classes(workspace, run)
    return people.join(made, "id", "left", maintain_order="left").with_columns(
        pl.col("state").fill_null(UNLABELLED),
        pl.col("reason").fill_null("not_in_run"),
        pl.col("taught").fill_null(False),
    )


def overlaid(labels: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The run's labels, with a person's label in the place of any. Gold never replaces one."""
    if classes_in(labels):
        return _overlaid_by_class(labels, names)
    human = pl.col("human")

    def unless_human(column: str, theirs: pl.Expr) -> pl.Expr:
        return pl.when(human.is_not_null()).then(theirs).otherwise(pl.col(column)).alias(column)

    labels = labels.with_columns(
        unless_human("label", human),
        unless_human("score", pl.lit(1.0)),
        unless_human("state", pl.lit(ACCEPTED)),
        unless_human("reason", pl.lit("human")),
        unless_human("origin", pl.lit(HUMAN)),
        *(unless_human(f"p_{name}", (human == name).cast(pl.Float64)) for name in names),
    )
    labels = without_label(labels, pl.col(CLASS_REMOVED), names)
    if labels["none"].any():
        labels = without_label(labels, pl.col("none"), names, NONE_OF_THESE)
        labels = labels.with_columns(
            origin=pl.when("none").then(pl.lit(HUMAN)).otherwise("origin"),
            state=pl.when("none").then(pl.lit(ACCEPTED)).otherwise("state"),
        )
    return _with_disputes(labels)


def _overlaid_by_class(labels: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    columns = []
    for name in names:
        human, machine = pl.col(f"human_{name}"), pl.col(f"is_{name}")
        columns += [
            pl.coalesce(human.cast(pl.Float64), f"p_{name}").alias(f"p_{name}"),
            pl.coalesce(human, pl.when(~pl.col(f"disputed_{name}")).then(machine)).alias(
                f"is_{name}"
            ),
            (pl.col(f"guessed_{name}") & human.is_null()).alias(f"guessed_{name}"),
        ]
    return settled(labels.with_columns(columns), names, with_people=True)


def settled(labels: pl.DataFrame, names: Sequence[str], *, with_people: bool) -> pl.DataFrame:
    """Multi-label rows, with the `label`, `score`, `state`, `reason` and `origin` of their classes.

    The label lists the best guesses, and the score is that of the least sure class. A row on which
    nothing is known keeps its reason. `with_people` says that people's labels are laid over them.
    """
    shares, decided = list(map(pl.col, probability_columns(names))), verdicts(names).values()
    known = [share.is_not_null() for share in shares]
    guessed = [flag.fill_null(False) for flag in verdicts(names, "guessed").values()]
    unaided = [flag.is_null() for flag in verdicts(names, "human").values()]
    machine = [k & own for k, own in zip(known, unaided, strict=True)] if with_people else known
    voted = pl.any_horizontal(own & ~guess for own, guess in zip(machine, guessed, strict=True))
    has_any, had_none = pl.any_horizontal(known), pl.col("state").is_in([UNLABELLED, FAILED])
    is_whole = pl.all_horizontal(flag.is_not_null() for flag in decided)
    unsure = pl.any_horizontal(k & flag.is_null() for k, flag in zip(known, decided, strict=True))
    labels = labels.with_columns(
        label=joined(verdicts(names, "p")),
        score=pl.min_horizontal((share - 0.5).abs() + 0.5 for share in shares),
        state=pl.when(is_whole)
        .then(pl.lit(ACCEPTED))
        .when(has_any)
        .then(pl.lit(UNRESOLVED))
        .when(had_none)
        .then("state")
        .otherwise(pl.lit(UNLABELLED)),
        reason=pl.when(is_whole & ~pl.any_horizontal(machine))
        .then(pl.lit("human"))
        .when(is_whole)
        .then(pl.lit("classes_decided"))
        .when(unsure)
        .then(pl.lit("class_unsure"))
        .when(has_any | ~had_none)
        .then(pl.lit("class_unknown"))
        .otherwise("reason"),
        origin=pl.when(voted)
        .then(pl.lit(VOTES))
        .when(pl.any_horizontal(machine))
        .then(pl.lit(STUDENT))
        .when(has_any)
        .then(pl.lit(HUMAN)),
    )
    return _with_disputes(labels) if with_people else labels


def _with_disputes(labels: pl.DataFrame) -> pl.DataFrame:
    return labels.with_columns(
        state=pl.when("disputed").then(pl.lit(UNRESOLVED)).otherwise("state"),
        reason=pl.when("disputed").then(pl.lit("disputed")).otherwise("reason"),
    )


def without_label(
    labels: pl.DataFrame, removed: pl.Expr, names: Sequence[str], reason: str = CLASS_REMOVED
) -> pl.DataFrame:
    """The labels, in which the `removed` rows are unlabelled for this reason."""
    columns = ("label", "score", "origin", *probability_columns(names))
    columns += tuple(presence_columns(classes_in(labels)))
    return labels.with_columns(
        pl.when(~removed).then(pl.selectors.by_name(columns)).name.keep(),
        state=pl.when(removed).then(pl.lit(UNLABELLED)).otherwise("state"),
        reason=pl.when(removed).then(pl.lit(reason)).otherwise("reason"),
    )


def has_present_classes(workspace: Workspace, run: Run) -> bool:
    """Whether a run was made for the project's classes, and for as many of them a row."""
    own = run.row_manifest["classes"], run.row_manifest.get("multi_label", False)
    return own == (workspace.ontology().names, is_multi_label(workspace))


def run_classes(workspace: Workspace, run: Run) -> list[str]:
    """The present name of each class number in a run's votes. A removed class keeps its own.

    In a multi-label run, the numbers go on as `former_classes.SignedClasses` gives them.
    """
    classes = ClassNames(workspace.ontology())
    found = ((name, classes.find(name)) for name in run.row_manifest["classes"])
    names = [name if number is None else classes.names[number] for name, number in found]
    is_multi = run.row_manifest.get("multi_label")
    return [*names, "", *(NOT + name for name in names)] if is_multi else names


def _in_present_classes(workspace: Workspace, run: Run) -> pl.DataFrame:
    """A class may have been renamed, merged, removed or added since the run."""
    classes, old = ClassNames(workspace.ontology()), run.row_manifest["classes"]
    labels = run_labels(workspace, run)
    if classes_in(labels):
        return _in_merged_classes(workspace, run, labels)
    if old == classes.names:
        return labels
    numbers = [classes.find(name) for name in old]
    removed = [name for name, number in zip(old, numbers, strict=True) if number is None]
    labels = without_label(labels, pl.col("label").is_in(removed).fill_null(False), old)
    return _regrouped(labels, old, numbers, classes.names or [""])


def _in_merged_classes(workspace: Workspace, run: Run, labels: pl.DataFrame) -> pl.DataFrame:
    old, classes = run.row_manifest["classes"], ClassNames(workspace.ontology())
    names, then = classes.names, run.row_manifest["ontology"]["classes"]
    groups = {name: [own for own in old if classes.find(own) == n] for n, name in enumerate(names)}
    examined = {entry["name"] for entry in then} - {entry.get("parent") for entry in then}
    in_part = set(map(run.names.present, run.names.incomplete(examined)))
    if old == names and not in_part:
        return labels
    return settled(regrouped(labels, old, groups, in_part), names, with_people=False)


def merged_classes(
    labels: pl.DataFrame, names: list[str], mapping: ClassMap | None, *, is_overlaid: bool = True
) -> tuple[pl.DataFrame, list[str]]:
    """The labels and their classes, with classes renamed or merged, as in `van=car`."""
    if not (renames := read_mapping(mapping, names or ["none"])):
        return labels, names
    targets = [renames.get(name, name) for name in names]
    new = list(dict.fromkeys(targets))
    if classes_in(labels):
        groups = {name: [old for old in names if renames.get(old, old) == name] for name in new}
        return settled(regrouped(labels, names, groups), new, with_people=is_overlaid), new
    merged = _regrouped(labels, names, [new.index(target) for target in targets], new)
    return merged.with_columns(pl.col("truth").replace(renames)), new


def _regrouped(
    labels: pl.DataFrame, old: list[str], numbers: Sequence[int | None], new: list[str]
) -> pl.DataFrame:
    shares = labels.select(probability_columns(old)).to_numpy()
    grouped = np.zeros((labels.height, len(new)))
    for column, number in enumerate(numbers):
        if number is not None:
            grouped[:, number] += shares[:, column]
    with np.errstate(invalid="ignore"):
        merged = as_labels(grouped / grouped.sum(axis=1, keepdims=True), new)
    return labels.drop(*probability_columns(old), "label", "score").hstack(merged)


def class_labels(labels: pl.DataFrame) -> pl.DataFrame:
    """The `id`, `label`, `state` and `by_people` of each class that a row has, or probably has."""
    if not (names := classes_in(labels)):
        by_people = pl.col("origin").eq_missing(HUMAN)
        return labels.select("id", "label", "state", by_people=by_people).drop_nulls("label")
    return pl.concat(
        labels.filter(guess).select(
            "id",
            label=pl.lit(name),
            state=pl.when(f"is_{name}").then(pl.lit(ACCEPTED)).otherwise(pl.lit(UNRESOLVED)),
            by_people=pl.col(f"human_{name}").is_not_null(),
        )
        for name, guess in verdicts(names, "p").items()
    )


def state_counts(labels: pl.DataFrame) -> dict[str, int]:
    """How many rows are in each state."""
    return {state: int((labels["state"] == state).sum()) for state in STATES}
