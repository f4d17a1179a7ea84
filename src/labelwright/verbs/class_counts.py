"""`classes`: the project's classes, and how many labels each has."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from labelwright.annotations.answers import consensus_by_item
from labelwright.annotations.track_paths import unpacked
from labelwright.classification.contents import all_rows, is_table_project
from labelwright.classification.human_labels import with_people
from labelwright.core.labels import REJECTED
from labelwright.detection.tracks.answers import TrackAnswers
from labelwright.store.runs import ADDED
from labelwright.store.workspace import Workspace

Counts = dict[str, Counter[str]]
"""For `human`, `gold` and `machine`: the labels under each spelling of a class."""


@dataclass(frozen=True)
class ClassInfo:
    """One class. Its counts are of boxes, or of rows, in all datasets, answers and the last run."""

    id: int
    name: str
    parent: str | None
    aliases: list[str]
    prompts: list[str]
    merged: list[str]
    """The classes that were merged into it."""
    human: int
    gold: int
    machine: int


@dataclass(frozen=True)
class ClassList:
    """The project's classes, after a change if one was made."""

    classes: list[ClassInfo]
    ontology_version: int
    changes: list[str]
    """The changes that can be undone, oldest first."""
    done: str | None
    """What this command changed."""
    notes: list[str]


def class_list(
    workspace: Workspace, done: str | None = None, notes: Sequence[str] = ()
) -> ClassList:
    """Every class with its id, aliases, parent and counts."""
    ontology, history = workspace.ontology(), workspace.ontologies.history()
    spelled = _of_rows(workspace) if is_table_project(workspace) else _of_boxes(workspace)
    counts: Counts = {kind: Counter() for kind in spelled}
    for kind, own in spelled.items():
        for spelling, number in own.items():
            if entry := spelling and ontology.find(spelling):
                counts[kind][entry.name] += number
    classes = [
        ClassInfo(
            *(class_id, entry.name, entry.parent, list(entry.aliases), list(entry.prompts)),
            merged=history.merged_into(entry.name),
            human=counts["human"][entry.name],
            gold=counts["gold"][entry.name],
            machine=counts["machine"][entry.name],
        )
        for class_id, entry in ontology.by_id.items()
    ]
    changes = [change.summary for change in workspace.ontologies.changes()]
    return ClassList(classes, ontology.version if classes else 0, changes, done, list(notes))


def _of_boxes(workspace: Workspace) -> Counts:
    counts: Counts = {kind: Counter() for kind in ("human", "gold", "machine")}
    run = workspace.runs.latest()
    if run:
        counts["machine"].update(
            {n: c["kept"] for n, c in run.manifest["labels"]["by_class"].items()}
        )
    in_run = {source.name for source in run.sources} if run else set()
    for stored in workspace.datasets.all():
        if ADDED + stored.record.name not in in_run:
            boxes = workspace.datasets.scan(stored, "boxes")
            objects = boxes.filter(~pl.col("ignore"), pl.col("state").ne_missing(REJECTED))
            counts[stored.record.kind].update(
                dict(objects.group_by("class").len().collect().rows())
            )
    gold = set(workspace.answers.items(only_gold=True))
    for item, settled in consensus_by_item(workspace).items():
        names = (mark.name for mark in settled.opinion.boxes if mark.name and not mark.ignore)
        counts["gold" if item in gold else "human"].update(names)
    for one in TrackAnswers(workspace).standing:
        counts["human"].update(unpacked(one.track.path).filter("right")["class"])
    return counts


def _of_rows(workspace: Workspace) -> Counts:
    people, run = with_people(workspace, all_rows(workspace)), workspace.runs.latest()
    guesses = run.scan("labels").select("label").collect()["label"] if run else pl.Series()
    columns = {"human": people["human"], "gold": people["truth"], "machine": guesses}
    return {kind: Counter(dict(own.value_counts().rows())) for kind, own in columns.items()}
