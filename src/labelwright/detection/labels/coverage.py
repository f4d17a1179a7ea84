"""Which images and classes somebody has labelled, found without reading a box."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import polars as pl

from labelwright.core.evidence import ANSWERED, FAILED
from labelwright.core.ontology import Ontology
from labelwright.detection.labels.batches import not_understood, translator
from labelwright.detection.labels.tasks import best_labellers
from labelwright.store import census
from labelwright.store.current_run import CurrentRun
from labelwright.store.datasets import StoredDataset
from labelwright.store.runs import ADDED, Run
from labelwright.store.workspace import Workspace

UNKNOWN = "unknown"


@dataclass(frozen=True)
class DatasetStatus:
    """One added dataset, and who has labelled each class on its images."""

    name: str
    kind: str
    task: str
    pictures: int
    boxes: int
    classes: dict[str, str]
    """Who labelled each class on its images: `human`, `machine` or `unknown`."""


class Coverage:
    """What is labelled in a project whose current run is `run`. Each part is read on first use."""

    def __init__(self, workspace: Workspace, run: CurrentRun | None) -> None:
        self._workspace, self.run = workspace, run

    @cached_property
    def files(self) -> pl.Series:
        """The image of each file that is still there."""
        return census.images(self._workspace.connection)

    @cached_property
    def images(self) -> pl.Series:
        """Each of those images once."""
        return self.files.unique()

    @cached_property
    def unlabelled(self) -> pl.Series:
        """The images that are not excluded, and that no run, dataset or answer has."""
        workspace = self._workspace
        images = without(self.images, workspace.actions.excluded())
        if self.run and len(images):
            images = without(images, _looks(self.run).select("item").collect()["item"])
        for stored in workspace.datasets.all():
            if len(images):
                images = without(images, workspace.datasets.members(stored))
        return without(images, workspace.answers.items())

    @cached_property
    def untried(self) -> pl.Series:
        """The unlabelled images, less those that have just failed and would only fail again."""
        if self.run is None or self.unlabelled.is_empty():
            return self.unlabelled
        failed = self.run.scan("looks").filter(status=FAILED).select("item").collect()["item"]
        return without(self.unlabelled, failed)

    @cached_property
    def has_unseen_gold(self) -> bool:
        """Whether a gold dataset has an image that is here, and that the run did not try."""
        tried = self.run.scan("looks").select("item").collect()["item"] if self.run else None
        unseen = self.images if tried is None else without(self.images, tried)
        datasets = self._workspace.datasets
        gold = (datasets.members(one).implode() for one in datasets.all("gold"))
        return any(unseen.is_in(members).any() for members in gold)

    @cached_property
    def datasets(self) -> list[DatasetStatus]:
        """The added datasets."""
        workspace, ontology = self._workspace, self._workspace.ontology()
        runs = _filling(workspace.runs.all(), self.run)
        return [_dataset_status(workspace, one, ontology, runs) for one in workspace.datasets.all()]

    @cached_property
    def labellers(self) -> dict[str, str | None]:
        """For each class, the labeller that would fill its gaps."""
        ontology = self._workspace.ontology()
        best = best_labellers(self._workspace, ontology)
        return {name: best[name].name if name in best else None for name in ontology.names}


def without(items: pl.Series, others: pl.Series) -> pl.Series:
    """The items that are not among the others."""
    return items.filter(~items.is_in(others.implode())) if len(items) else items


def _looks(run: Run) -> pl.LazyFrame:
    """Those that count as labelling an image."""
    source = pl.col("source")
    labels = source.is_in(["detector", "tracker"]) | source.str.starts_with(ADDED)
    return run.scan("looks").filter(labels, status=ANSWERED)


def _filling(runs: list[Run], latest: Run | None) -> list[Run]:
    """The runs whose labels stand: the last of `label`, and each labeller's last."""
    fills = {run.manifest["labeller"]: run for run in runs if run.manifest["purpose"] == "fill"}
    return [*fills.values(), *([latest] if latest else [])]


def _dataset_status(
    workspace: Workspace, stored: StoredDataset, ontology: Ontology, runs: list[Run]
) -> DatasetStatus:
    record, translate = stored.record, translator(ontology, ontology.names)
    classes = dict.fromkeys(ontology.names, UNKNOWN)
    author = "machine" if record.kind == "machine" else "human"
    classes |= dict.fromkeys((c for own in record.covers for c in translate(own)), author)
    for run in runs:
        unknown = not_understood(run)
        looked_for = [own for own in run.manifest["coverage"]["classes"] if own not in unknown]
        gaps = [own for own in looked_for if any(classes[c] == UNKNOWN for c in translate(own))]
        for own in _examined_on_all(run, workspace.datasets.members(stored), gaps) if gaps else ():
            classes |= dict.fromkeys(translate(own), "machine")
    return DatasetStatus(
        record.name, record.kind, record.task, record.pictures, record.boxes, classes
    )


def _examined_on_all(run: Run, members: pl.Series, classes: list[str]) -> list[str]:
    looks = _looks(run).filter(pl.col("item").is_in(members.implode()))
    counts = (pl.col("item").filter(pl.col("classes").list.contains(c)).n_unique() for c in classes)
    seen = looks.select(count.alias(str(n)) for n, count in enumerate(counts)).collect().row(0)
    return list(compress(classes, (count == members.n_unique() for count in seen)))
