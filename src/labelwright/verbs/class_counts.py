"""`classes`: the project's classes, and how many labels each has."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from labelwright.verbs.kinds import LabelKind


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


def class_list(kind: LabelKind, done: str | None = None, notes: Sequence[str] = ()) -> ClassList:
    """Every class with its id, aliases, parent and counts."""
    workspace = kind.workspace
    ontology, history = workspace.ontology(), workspace.ontologies.history()
    spelled = kind.label_counts()
    counts = {origin: Counter[str]() for origin in spelled}
    for origin, own in spelled.items():
        for spelling, number in own.items():
            if entry := spelling and ontology.find(spelling):
                counts[origin][entry.name] += number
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
