"""People's labels as the truth: gold to score with, and the rest to tune with. They never mix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from labelwright.core.batch import UNKNOWN, Batch
from labelwright.core.progress import Progress
from labelwright.detection.labels.answers import answer_batches
from labelwright.detection.labels.batches import Translate, merged_classes
from labelwright.detection.labels.dataset_layers import dataset_layers
from labelwright.detection.labels.gold_copies import may_train
from labelwright.methods.comparison import merge_truth, narrowed
from labelwright.store.workspace import Workspace


def gold_truth(
    workspace: Workspace, classes: Sequence[str], mapping: Mapping[str, str] | None = None
) -> Batch:
    """The gold datasets and gold answers as one batch, for scoring, less excluded images."""
    gold, excluded = (
        _merged(workspace, "gold", classes, mapping or {}),
        workspace.actions.excluded(),
    )
    if excluded.is_empty():
        return gold
    return narrowed(gold, gold.items.filter(~gold.items.is_in(excluded.implode())))


def human_truth(
    workspace: Workspace,
    classes: Sequence[str],
    progress: Progress,
    mapping: Mapping[str, str] | None = None,
) -> Batch:
    """People's other labels as one batch, for tuning. What may not train is unknown in it."""
    truth = _merged(workspace, "human", classes, mapping or {})
    coverage = truth.coverage.copy()
    coverage[~may_train(workspace, truth.items, progress)] = UNKNOWN
    return replace(truth, coverage=coverage)


def people_batches(
    workspace: Workspace,
    kind: Literal["human", "gold"],
    classes: Sequence[str],
    translate: Translate,
) -> list[Batch]:
    """People's datasets and then their answers: the least trusted first, for `merge_truth`."""
    added = dataset_layers(workspace, workspace.datasets.all(kind), classes, translate)
    return [*added, *answer_batches(workspace, kind, classes, translate)]


def _merged(
    workspace: Workspace,
    kind: Literal["human", "gold"],
    classes: Sequence[str],
    mapping: Mapping[str, str],
) -> Batch:
    classes, translate = merged_classes(workspace.ontology(), classes, mapping)
    return merge_truth(people_batches(workspace, kind, classes, translate), classes)
