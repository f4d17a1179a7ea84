"""What `classes` needs of a project of boxes: counts of labels, and detectors' prompts."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from labelwright.annotations.answers import consensus_by_item
from labelwright.annotations.track_paths import unpacked
from labelwright.core.errors import listed
from labelwright.core.labels import REJECTED
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.detection.tracks.answers import TrackAnswers
from labelwright.store.runs import ADDED
from labelwright.store.workspace import Workspace


def box_counts(workspace: Workspace) -> dict[str, Counter[str]]:
    """For `human`, `gold` and `machine`: how many boxes each spelling of a class has."""
    counts = {kind: Counter[str]() for kind in ("human", "gold", "machine")}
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
    for item, agreed in consensus_by_item(workspace).items():
        names = (mark.name for mark in agreed.opinion.boxes if mark.name and not mark.ignore)
        counts["gold" if item in gold else "human"].update(names)
    for one in TrackAnswers(workspace).standing:
        counts["human"].update(unpacked(one.track.path).filter("right")["class"])
    return counts


def kept_prompts(
    ontology: Ontology, entries: Sequence[ObjectClass], name: str, notes: list[str]
) -> tuple[str, ...]:
    """The prompts with which a detector is asked just what it was asked for these classes."""
    targets = [entry for entry in entries if entry in ontology.targets]
    phrases = tuple(dict.fromkeys(phrase for entry in targets for phrase in entry.phrases))
    if phrases == ObjectClass(name=name).phrases and not ontology.is_parent(entries[0].name):
        return ()
    if phrases:
        notes.append(
            f"Detectors are still asked for {listed(map(repr, phrases))}. To change that, edit "
            f"the `prompts` of {name} in labelwright.yaml."
        )
    return phrases
