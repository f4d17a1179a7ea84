"""Which datasets are a detector's raw output, and when a run stands in their place."""

from collections.abc import Sequence

import polars as pl

from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError
from labelwright.store import census
from labelwright.store.datasets import StoredDataset
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace


def is_raw(dataset: BoxDataset) -> bool:
    """Whether a dataset is a detector's raw output: all scored, and none decided or masked."""
    score = pl.col("score")
    undecided = score.is_not_null() & pl.col("state").is_null() & ~pl.col("ignore")
    # Some annotation tools give every drawn box a score of 1.
    return bool(dataset.boxes.select(undecided.all() & (score != 1).any()).item())


def resolved_in(run: Run | None, stored: Sequence[StoredDataset]) -> list[StoredDataset]:
    """The datasets whose detections on still images the run turned into its labels."""
    digests = run.manifest.get("added", {}).get("replaces", {}) if run else {}
    return [one for one in stored if digests.get(one.record.name) == one.record.digest]


def is_outdated(workspace: Workspace, run: Run, stored: StoredDataset) -> bool:
    """Whether images of a dataset that the run resolved have since been found."""
    then: int = run.manifest["added"]["rematched"][stored.record.name]
    return census.rematched(workspace.connection, stored.id) != then


def replaced_by(
    workspace: Workspace, run: Run | None, stored: Sequence[StoredDataset]
) -> list[StoredDataset]:
    """The datasets whose boxes give way to the run's labels. An outdated run is an error."""
    resolved = resolved_in(run, stored)
    for one in resolved:
        if run and is_outdated(workspace, run, one):
            raise LabelwrightError(
                f"Run {run.id} resolved {one.record.name} before its images were found. "
                "Run `labelwright label` again."
            )
    return resolved
