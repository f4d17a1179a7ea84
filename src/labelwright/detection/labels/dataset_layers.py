"""Added datasets as layers of the current labels."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from labelwright.core.batch import Batch
from labelwright.detection.labels.batches import Translate, stored_batch
from labelwright.detection.labels.copies import with_copies_pooled
from labelwright.detection.labels.parent_boxes import with_parent_regions
from labelwright.detection.labels.thresholding import Thresholding
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace


def dataset_layers(
    workspace: Workspace,
    stored: Sequence[StoredDataset],
    classes: Sequence[str],
    translate: Translate,
    among: pl.Series | None = None,
    thresholding: Thresholding | None = None,
) -> list[Batch]:
    """A batch for each dataset, in the same order; with `among`, of those items alone."""
    ontology, layers = workspace.ontology(), []
    for entry in stored:
        read = partial(stored_batch, workspace, entry, among=among)
        decided = partial(thresholding.read, entry, among) if thresholding else read
        covers = entry.record.covers
        layers.append(with_parent_regions(decided, covers, ontology, classes, translate))
    return with_copies_pooled(workspace, stored, layers)
