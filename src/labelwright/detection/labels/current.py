"""`CurrentLabels`: what the dataset says now, for every verb that needs to know."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from labelwright.annotations.classes import chosen_targets, read_mapping
from labelwright.core.batch import BY_MACHINE, PARTIAL, Batch
from labelwright.core.boxes import CORNERS
from labelwright.core.columns import only
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.items import fingerprint
from labelwright.core.labels import LABELS
from labelwright.core.ontology import Ontology, class_names
from labelwright.core.requests import ClassMap, Names
from labelwright.detection.labels.answers import answer_batches, dispute_batches
from labelwright.detection.labels.batches import (
    Translate,
    dataset_batch,
    run_batch,
    stored_batch,
    translator,
)
from labelwright.detection.labels.blind_spots import blind_classes, with_blind_spots
from labelwright.detection.labels.dataset_layers import dataset_layers, without_superseded
from labelwright.detection.labels.machine_masks import with_machine_masks
from labelwright.detection.labels.raw_imports import replaced_by
from labelwright.detection.labels.tasks import task_classes
from labelwright.detection.labels.thresholding import Thresholding
from labelwright.detection.labels.track_layer import with_reviewed_tracks
from labelwright.detection.labels.track_sets import TrackLayer, is_run, named_in
from labelwright.methods.overlay import Overlay, overlay
from labelwright.store import census
from labelwright.store.code_stamp import code_stamp
from labelwright.store.current_run import CurrentRun, current_run
from labelwright.store.datasets import StoredDataset
from labelwright.store.moments import Moment, now
from labelwright.store.workspace import Workspace

ORIGINS = ("human", "machine")
SAME_BOX = ("item", "score", *CORNERS)
"""The columns that, with its class, tell which of a run's labels a box is."""
_HAND_DRAWN = ~BY_MACHINE & ~pl.col("ignore")


@dataclass(frozen=True)
class Scope:
    """A filter on the current labels. None means all, and for `run` the latest."""

    classes: Names | None = None
    tasks: Names | None = None
    datasets: Names | None = None
    only: str | None = None
    """`human` or `machine`."""
    mapping: ClassMap | None = None
    run: int | None = None
    rejected: bool = False
    """Whether a machine's rejected boxes are read too."""
    whole_tracks: bool = False
    """For a track format: every frame of the clips, with every box of each kept track."""
    items: Sequence[str] | pl.Series | None = None
    gold: bool = False
    """Whether gold labels lie on top. They may be shown, and are never trained on."""
    machine_masks: bool = True
    """Whether boxes have the segmenter's masks, in a project that wants masks."""


class CurrentLabels:
    """The project's boxes as they stand: people's over imported ones over the latest run's.

    Nothing is read until it is asked for, and then only what `scope` lets through. For an earlier
    moment, give it the workspace from `store.moments.as_of`.
    """

    def __init__(self, workspace: Workspace, scope: Scope | None = None) -> None:
        self.workspace, self.scope = workspace, scope or Scope()
        if self.scope.only:
            check_choice("value for --only", self.scope.only, ORIGINS)

    def where(self, **filters: Any) -> "CurrentLabels":
        """The view with these fields of its `Scope` changed."""
        view = CurrentLabels(self.workspace, replace(self.scope, **filters))
        if "run" not in filters:
            view.run = self.run
        return view

    @cached_property
    def moment(self) -> Moment:
        """The moment that it shows, which `store.moments.as_of` can return to."""
        return replace(now(self.workspace), run=self.run.id if self.run else None)

    @cached_property
    def run(self) -> CurrentRun | None:
        """The run at the bottom, without what it made of datasets that have been removed."""
        return current_run(self.workspace, self.scope.run)

    @cached_property
    def datasets(self) -> list[StoredDataset]:
        """The datasets in scope: people's before machines', and of each the newest first."""
        stored = self.workspace.datasets.all("human", "machine")
        if self.scope.datasets is not None:
            chosen = list(map(self.workspace.datasets.get, class_names(self.scope.datasets)))
            if gold := [entry.record.name for entry in chosen if entry.record.kind == "gold"]:
                raise LabelwrightError(
                    f"{listed(gold)} is gold, which never enters a training set."
                )
            stored = [entry for entry in stored if entry in chosen]
        return sorted(stored, key=lambda entry: (entry.record.kind != "human", -entry.id))

    @cached_property
    def resolved(self) -> list[StoredDataset]:
        """The datasets whose detections the run turned into its labels or tracks."""
        run = self._resolving_run
        tracked = named_in(run, "replaces", self.datasets)
        return [*tracked, *replaced_by(self.workspace, run, self.datasets)]

    @property
    def is_empty(self) -> bool:
        """Whether the project has no run, dataset or answer to read."""
        return not (self.datasets or self.run or self.workspace.answers.version())

    @cached_property
    def ontology(self) -> Ontology:
        """The project's classes; an earlier run that is read alone keeps its own."""
        if self.run and self.scope.run and not self.datasets:
            return self.run.ontology
        return self.workspace.ontology()

    @cached_property
    def mapping(self) -> dict[str, str]:
        """The name that an export gives each class that `Scope.mapping` renames."""
        ontology, mapping = self.ontology, {}
        spellings = [name for entry in ontology.classes for name in (entry.name, *entry.aliases)]
        for old, new in read_mapping(self.scope.mapping, spellings or ["none"]).items():
            target = ontology.find(new)
            for entry in chosen_targets(ontology, [old]):
                mapping[entry.name] = target.name if target else new
        return mapping

    @cached_property
    def classes(self) -> list[str]:
        """The ontology's classes in scope, before `mapping`."""
        ontology, scope = self.ontology, self.scope
        if named := self._named_classes():
            return [entry.name for entry in chosen_targets(ontology, named)]
        covers = [name for entry in self._unresolved for name in entry.record.covers]
        covers += self.run.manifest["coverage"]["classes"] if self.run and self.resolved else []
        wanted = {entry.name for entry in map(ontology.find, covers) if entry}
        if scope.datasets is None or not wanted:
            find = None if scope.run else self.workspace.file.settings.find
            wanted |= {entry.name for entry in chosen_targets(ontology, find)}
        if classes := [n for n in ontology.names if wanted.intersection(ontology.lineage(n))]:
            return classes
        raise LabelwrightError(
            "The project has no classes. Name some with `labelwright init --classes`."
        )

    @cached_property
    def translate(self) -> Translate:
        """A function from any source's name for a class to the `classes` that it covers."""
        return translator(self.ontology, self.classes, self.mapping)

    @cached_property
    def items(self) -> pl.Series | None:
        """The items in scope, or None for all."""
        items = self.scope.items
        return None if items is None else pl.Series("item", items, pl.String).unique().sort()

    @cached_property
    def item_table(self) -> pl.DataFrame:
        """Their rows of the project's item table."""
        return self.workspace.items.table(self.items)

    @property
    def dataset_layers(self) -> list[Batch]:
        """A layer for each of `datasets`, of either origin. Of a resolved one, what remains."""
        return [*self._human_datasets, *self._machine_datasets]

    @cached_property
    def layers(self) -> list[Batch]:
        """Each source's labels, the most trusted first.

        That is: answers, their disputes, people's datasets, hand-drawn boxes in machines'
        datasets, reviewed tracks, machines' datasets, and the run.
        """
        workspace, scope, run = self.workspace, self.scope, self.run
        asked = self.classes, self.translate
        by_people = [] if scope.only == "machine" else self._by_people
        layers = [layer for layer in by_people if scope.only in (None, layer.kind)]
        layers += [] if scope.only == "human" else self._machine_datasets
        if run and scope.only != "human":
            by_run = run_batch(
                run.among(self.items),
                *asked,
                rejected=scope.rejected,
                whole_tracks=scope.whole_tracks,
            )
            layers.append(with_blind_spots(by_run, self.blind))
            outranked = named_in(self._resolving_run, "outranks", self.datasets)
            last = {entry.record.name for entry in outranked}
            layers.sort(key=lambda layer: layer.name in last)
        layers = _with_people_first(layers, {entry.record.name for entry in self.resolved})
        if scope.only != "machine":
            whole = scope.whole_tracks or scope.rejected
            layers = with_reviewed_tracks(workspace, run, layers, *asked, whole, self.items)
        if scope.whole_tracks and run and run.unknown is not None:
            gone = run.unknown["withdrawn"].explode().unique()
            classes = [name for own in gone for name in self.translate(own)]
            layers += [one.alone(classes) for one in layers if isinstance(one, TrackLayer)]
        if scope.machine_masks and workspace.file.settings.masks:
            stored = workspace.masks.read(self.items).drop_nulls("mask")
            layers = [with_machine_masks(layer, stored) for layer in layers]
        if scope.gold:
            added = dataset_layers(workspace, workspace.datasets.all("gold"), *asked, self.items)
            layers = [*answer_batches(workspace, "gold", *asked, self.items), *added[::-1], *layers]
        return layers

    @cached_property
    def merged(self) -> Overlay:
        """The layers laid over one another: the boxes that stand, and the coverage.

        Its rows are `items`, or else every item that a layer has. Gold images are among them:
        `selection.select` chooses what may be trained on.
        """
        items = self.items
        if items is None:
            listed_items = (layer.items.alias("item") for layer in self.layers)
            items = pl.concat([pl.Series("item", [], pl.String), *listed_items])
        return overlay(self.layers, items.unique(maintain_order=True), self.classes)

    def boxes(self) -> pl.DataFrame:
        """The boxes of `merged`, each with its `item` and the name of its `layer`."""
        merged = self.merged.merged
        names = pl.Series([layer.name for layer in self.layers], dtype=pl.String)
        return merged.boxes.with_columns(
            item=merged.items.gather(merged.boxes["image"]),
            layer=names.gather(merged.boxes["batch"]),
        )

    def run_labels(self) -> pl.DataFrame:
        """The run's rows of LABELS, rejected ones too, with what has become of each.

        `stands` is whether it is among `boxes`, and `exported` whether it is an object there.
        `present_class` is its class among `classes`, or null.
        """
        run = self.run if self.scope.only != "human" else None
        labels = run.among(self.items).scan("labels").collect() if run else LABELS.to_frame()
        names = {own: to[0] for own in labels["class"].unique() if (to := self.translate(own))}
        present = pl.col("class").replace_strict(names, default=None, return_dtype=pl.String)
        numbers = [number for number, layer in enumerate(self.layers) if is_run(layer)]
        standing = (
            self.boxes()
            .filter(pl.col("batch").is_in(numbers))
            .group_by(*SAME_BOX, present_class="class")
            .agg(stands=True, exported=(pl.col("keep") & ~pl.col("ignore")).any())
        )
        return (
            labels.with_columns(present_class=present)
            .join(standing, [*SAME_BOX, "present_class"], "left", maintain_order="left")
            .with_columns(pl.col("stands", "exported").fill_null(False))
        )

    @cached_property
    def blind(self) -> list[str]:
        """The classes that the run looked for, and has shown that it can't find."""
        run, scope = self.run, self.scope
        if not run or scope.only or scope.rejected:
            return []
        counts = run.manifest["labels"]["by_class"].items()
        found = {name for own, row in counts if row["kept"] for name in self.translate(own)[:1]}
        missed = [name for own, _ in counts for name in self.translate(own) if name not in found]
        by_people = [entry for entry in self.datasets if entry.record.kind == "human"]
        if not (missed and (by_people or self.workspace.answers.version())):
            return []

        def judged_on_all_items() -> list[str]:
            whole = self
            if self.items is not None:
                whole = self.where(items=None)
                whole.classes, whole.datasets = self.classes, by_people
            people = [layer for layer in whole._by_people if layer.kind == "human"]
            return blind_classes(run, people, missed, self.translate)

        return self.workspace.cache.remembered("blind", self.key, judged_on_all_items)

    @cached_property
    def key(self) -> str:
        """A fingerprint of all that its labels depend on, other than `items`."""
        workspace, settings = self.workspace, self.workspace.file.settings
        return fingerprint(
            asdict(self.moment),
            repr(replace(self.scope, items=None)),
            [census.rematched(workspace.connection, entry.id) for entry in self.datasets],
            [entry.model_dump(mode="json") for entry in self.ontology.classes],
            settings.model_dump(mode="json", include={"policy", "find"}),
            settings.masks and workspace.masks.stamp(),
            code_stamp(),
        )

    @property
    def _resolving_run(self) -> CurrentRun | None:
        """Detections give way to the labels made of them, unless they are asked for by name."""
        return self.run if self.scope.datasets is None and self.scope.only != "human" else None

    @property
    def _unresolved(self) -> list[StoredDataset]:
        return [entry for entry in self.datasets if entry not in self.resolved]

    @cached_property
    def _by_people(self) -> list[Batch]:
        workspace, asked = self.workspace, (self.classes, self.translate, self.items)
        answered = answer_batches(workspace, "human", *asked)
        return [*answered, *dispute_batches(workspace, *asked), *self._human_datasets]

    @cached_property
    def _human_datasets(self) -> list[Batch]:
        return self._unresolved_layers("human")

    @cached_property
    def _machine_datasets(self) -> list[Batch]:
        layers = self._unresolved_layers("machine")
        # The run lies below every dataset, so older ones must make room for what it resolved.
        for at, entry in enumerate(self._unresolved_of("machine")):
            if newer := [one for one in self.resolved if one.id > entry.id]:
                asked = self.classes, self.translate, layers[at].items
                covering = [stored_batch(self.workspace, one, *asked) for one in newer]
                layers[at] = without_superseded(layers[at], covering)
        return [*layers, *map(self._what_remains, self.resolved)]

    def _unresolved_of(self, kind: str) -> list[StoredDataset]:
        return [entry for entry in self._unresolved if entry.record.kind == kind]

    def _unresolved_layers(self, kind: str) -> list[Batch]:
        workspace, scope = self.workspace, self.scope
        frames = workspace.sequences.table() if scope.whole_tracks else None
        thresholding = Thresholding(
            workspace,
            self.ontology,
            scope.rejected,
            None if frames is None else frames.unique("item", keep="first"),
        )
        asked = self.classes, self.translate, self.items
        return dataset_layers(
            workspace, self._unresolved_of(kind), *asked, thresholding=thresholding
        )

    def _named_classes(self) -> list[str]:
        scope, named = self.scope, list[str]()
        if scope.tasks is not None:
            tasks = task_classes(self.workspace, self.ontology)
            for task in [scope.tasks] if scope.tasks in list(tasks) else class_names(scope.tasks):
                check_choice("task", str(task), tasks)
                named += tasks[str(task)]
        for name in class_names(scope.classes) if scope.classes is not None else ():
            mapped = [old for old, new in self.mapping.items() if new.casefold() == name.casefold()]
            named += [*([name] if self.ontology.find(name) or not mapped else []), *mapped]
        return named

    def _what_remains(self, stored: StoredDataset) -> Batch:
        """Of a dataset that the run resolved: its splits, ignore regions and hand-drawn boxes."""
        record = stored.record
        stays = pl.col("ignore") | ~BY_MACHINE
        dataset, members = self.workspace.datasets.read_part(stored, self.items, stays)
        images = dataset.images.with_columns(unknown=pl.lit(list(record.covers)), normalised=False)
        remains = BoxDataset(record.covers, images, dataset.boxes)
        asked = self.classes, self.translate
        return dataset_batch(record.name, record.kind, remains, members, *asked, record.lineage)


def _with_people_first(layers: Sequence[Batch], resolved: set[str]) -> list[Batch]:
    """The layers, with hand-drawn boxes moved up where another machine's layer would hide them.

    A newer dataset that has hand-drawn boxes on an image corrects an older one's, as people's do.
    """
    people = [layer for layer in layers if layer.kind != "machine"]
    machines: list[Batch] = []
    corrected = pl.Series("item", [], pl.String)
    for layer in (layer for layer in layers if layer.kind == "machine"):
        is_drawn = layer.boxes.select(_HAND_DRAWN & ("dataset" in layer.lineage)).to_series()
        if is_drawn.any():
            items = layer.items.gather(layer.boxes["image"])
            above = pl.concat([items.clear(), *(one.items.alias(items.name) for one in machines)])
            is_hidden = items.is_in(above.implode()) | (layer.name in resolved)
            moves = is_drawn & is_hidden & ~items.is_in(corrected.implode())
            corrected = pl.concat([corrected, items.filter(is_drawn).alias("item")])
            if moves.any():
                people.append(_hand_drawn(layer, layer.boxes.filter(moves)))
                layer = replace(layer, boxes=only(layer.boxes, ~moves.to_numpy()))
        machines.append(layer)
    return [*people, *machines]


def _hand_drawn(layer: Batch, boxes: pl.DataFrame) -> Batch:
    """A layer of these boxes alone, which says nothing of the rest of their images."""
    rows, image = np.unique(boxes["image"].to_numpy(), return_inverse=True)
    coverage = np.zeros((len(rows), len(layer.classes)), np.int8)
    coverage[image, layer.columns_of(boxes)] = PARTIAL
    return Batch(
        *(f"hand-drawn boxes of {layer.name}", "human", layer.classes, layer.items.gather(rows)),
        coverage=coverage,
        boxes=boxes.with_columns(image=image.astype(np.int32)),
        fractional=layer.fractional,
        lineage={"dataset": layer.name, "hand_drawn": boxes.height},
    )
