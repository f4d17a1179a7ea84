"""People's labels as the truth: gold to score with, and the rest to tune with. They never mix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from labelwright.core.batch import UNKNOWN, Batch
from labelwright.core.progress import Progress
from labelwright.detection.labels.answers import answer_batches
from labelwright.detection.labels.batches import Translate, merged_classes, stored_batch
from labelwright.detection.labels.copies import with_copies_pooled
from labelwright.detection.labels.gold_copies import gold_or_copy
from labelwright.detection.labels.parent_boxes import with_parent_regions
from labelwright.methods.comparison import merge_truth
from labelwright.store.workspace import Workspace


def gold_truth(
    workspace: Workspace, classes: Sequence[str], mapping: Mapping[str, str] | None = None
) -> Batch:
    return _merged(workspace, "gold", classes, mapping or {})


def human_truth(
    workspace: Workspace,
    classes: Sequence[str],
    progress: Progress,
    mapping: Mapping[str, str] | None = None,
) -> Batch:
    """Gold images and their copies are unknown in it."""
    truth = _merged(workspace, "human", classes, mapping or {})
    coverage = truth.coverage.copy()
    coverage[gold_or_copy(workspace, truth.items, progress)] = UNKNOWN
    return replace(truth, coverage=coverage)


def people_batches(
    workspace: Workspace,
    kind: Literal["human", "gold"],
    classes: Sequence[str],
    translate: Translate,
) -> list[Batch]:
    """Added datasets, then answers: the least trusted first, as `merge_truth` takes them."""
    added = dataset_batches(workspace, kind, classes, translate)
    return [*added, *answer_batches(workspace, kind, classes, translate)]


def dataset_batches(
    workspace: Workspace,
    kind: Literal["human", "gold"],
    classes: Sequence[str],
    translate: Translate,
) -> list[Batch]:
    """The added datasets of one kind, in the order added."""
    batches = []
    if stored := workspace.datasets.all(kind):
        items, ontology = workspace.items.table(), workspace.ontology()
        for entry in stored:
            read = partial(stored_batch, workspace, entry, items)
            covers = entry.record.covers
            batches.append(with_parent_regions(read, covers, ontology, classes, translate))
    return with_copies_pooled(workspace, stored, batches)


def _merged(
    workspace: Workspace,
    kind: Literal["human", "gold"],
    classes: Sequence[str],
    mapping: Mapping[str, str],
) -> Batch:
    classes, translate = merged_classes(workspace.ontology(), classes, mapping)
    return merge_truth(people_batches(workspace, kind, classes, translate), classes)
