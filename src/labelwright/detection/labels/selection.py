"""Choose what a training set is made from: its classes, its batches and its images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from labelwright.annotations.answers import gold_items
from labelwright.annotations.classes import chosen_targets, read_mapping
from labelwright.core.batch import Batch
from labelwright.core.columns import only
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.evidence import FAILED
from labelwright.core.ontology import Ontology, class_names
from labelwright.core.progress import Progress
from labelwright.core.requests import ClassMap, Names
from labelwright.detection.labels.answers import answer_batches, dispute_batches
from labelwright.detection.labels.batches import (
    Translate,
    dataset_batch,
    run_batch,
    stored_batch,
    translator,
)
from labelwright.detection.labels.blind_spots import with_blind_spots
from labelwright.detection.labels.copies import with_copies_pooled
from labelwright.detection.labels.gold_copies import copies_of_gold
from labelwright.detection.labels.parent_boxes import with_parent_regions
from labelwright.detection.labels.raw_imports import replaced_by
from labelwright.detection.labels.tasks import task_classes
from labelwright.detection.labels.thresholding import Thresholding
from labelwright.detection.labels.track_layer import with_reviewed_tracks
from labelwright.detection.labels.track_sets import TrackLayer, named_in, tracked_frames
from labelwright.ingest.name_index import namesakes
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace

ORIGINS = ("human", "machine")


class NothingToSelect(LabelwrightError):
    """No image has labels that may be trained on."""


@dataclass(frozen=True)
class Scope:
    """None means all: every class, task and dataset, and the latest run."""

    classes: Names | None = None
    tasks: Names | None = None
    datasets: Names | None = None
    only: str | None = None
    mapping: ClassMap | None = None
    run: int | None = None
    rejected: bool = False
    whole_tracks: bool = False
    """For a track format: every frame of the clips, with every box of each kept track."""


@dataclass(frozen=True)
class Selection:
    ontology: Ontology
    classes: list[str]
    """The ontology's classes, before `mapping`."""
    mapping: dict[str, str]
    batches: list[Batch]
    """Most trusted first: answers, people's datasets, reviewed tracks, imports, the run."""
    items: pl.DataFrame
    """Of the project's item table, with the `sequence` and `frame` of each."""
    left_out: dict[str, int]
    whole_tracks: bool = False
    blind: Sequence[str] = ()
    """The classes that the run looked for, and has shown that it can't find."""


def select(workspace: Workspace, scope: Scope, progress: Progress) -> Selection:
    """No gold image, nor any copy of one, is ever selected."""
    if scope.only:
        check_choice("value for --only", scope.only, ORIGINS)
    stored = _datasets(workspace, scope.datasets)
    run = workspace.runs.get(scope.run) if scope.run else workspace.runs.latest()
    if not (stored or run or workspace.answers.version()):
        raise NothingToSelect(
            "Nothing is labelled yet. Run `labelwright label`, or add a labelled dataset."
        )
    ontology = workspace.ontology() if stored or not (run and scope.run) else run.ontology
    mapping = _mapping(ontology, scope.mapping)
    # Raw detections give way to the labels made of them, unless they are asked for by name.
    tracking = run if scope.datasets is None and scope.only != "human" else None
    replaced, outranked = (named_in(tracking, how, stored) for how in ("replaces", "outranks"))
    replaced += replaced_by(workspace, tracking, stored)
    stored = [entry for entry in stored if entry not in replaced]
    covers = [name for entry in stored for name in entry.record.covers]
    covers += run.manifest["coverage"]["classes"] if run and replaced else []
    classes = _classes(workspace, ontology, scope, covers, mapping)
    translate = translator(ontology, classes, mapping)
    everything = workspace.items.table()
    frames = workspace.sequences.table().drop("time").unique("item", keep="first")
    thresholding = Thresholding(
        ontology,
        workspace.file.settings.policy,
        scope.rejected,
        frames if scope.whole_tracks else None,
    )
    batches = []
    for entry in stored:
        as_added = partial(stored_batch, workspace, entry, everything)
        read = partial(thresholding.read, as_added, entry.record)
        batches.append(with_parent_regions(read, entry.record.covers, ontology, classes, translate))
    batches = with_copies_pooled(workspace, stored, batches)
    batches += [_what_remains(workspace, entry, classes, translate) for entry in replaced]
    tracked = tracked_frames(tracking)
    members = [batch.items for batch in batches]

    answered = answer_batches(workspace, "human", classes, translate)
    batches = [*answered, *dispute_batches(workspace, classes, translate), *batches]
    batches = [batch for batch in batches if scope.only in (None, batch.kind)]
    blind: list[str] = []
    if run and scope.only != "human":
        which = {"rejected": scope.rejected, "whole_tracks": scope.whole_tracks}
        by_run = run_batch(run, classes, translate, among=None, **which)
        if not scope.rejected:
            by_run, blind = with_blind_spots(by_run, batches)
        batches.append(by_run)
        last = {entry.record.name for entry in outranked}
        batches.sort(key=lambda batch: batch.name in last)
    if scope.only != "machine":
        whole = scope.whole_tracks or scope.rejected
        batches = with_reviewed_tracks(workspace, run, batches, classes, translate, whole=whole)
    if scope.datasets is None:
        members += [batch.imageless for batch in batches if isinstance(batch, TrackLayer)]
    everything = everything.with_columns(
        in_dataset=pl.col("item").is_in(_union(members)),
        has_labels=pl.col("item").is_in(_union([batch.examined for batch in batches])),
    )
    in_dataset, has_labels = pl.col("in_dataset"), pl.col("has_labels")
    has_file = pl.col("path").is_not_null()
    gone = workspace.items.gone()
    had_file = has_file | (has_labels & pl.col("item").is_in(gone))
    pool = everything.filter(in_dataset | (had_file & (scope.datasets is None)))
    pool = pool.join(frames, on="item", how="left")
    is_loose = pl.col("sequence").is_null()
    is_gold = pl.col("item").is_in(gold_items(workspace).implode())
    failed = (
        run.scan("looks").filter(status=FAILED).select("item").collect()["item"] if run else None
    )

    left_out: dict[str, int] = {}
    for cause, applies in {
        "gold": is_gold,
        "changed": pl.col("item").is_in(workspace.items.identities.replaced()),
        "missing": ~has_file & ~in_dataset,
        "failed": ~has_labels & pl.col("item").is_in(_union([] if failed is None else [failed])),
        "between_key_frames": ~has_labels & pl.col("item").is_in(tracked.implode()),
        "unlabelled": ~has_labels,
        "in_no_clip": is_loose & ~is_loose.all() & scope.whole_tracks,
    }.items():
        kept = only(pool, ~applies)
        left_out[cause], pool = pool.height - kept.height, kept
    copies = copies_of_gold(workspace, pool, everything, progress)
    left_out["copy_of_gold"] = int(copies.sum())
    pool = pool.filter(~copies)
    named = namesakes(pool, everything.filter(is_gold))
    left_out["named_like_gold"] = int(named.sum())
    pool = pool.filter(~named).drop("in_dataset", "has_labels").sort("name", "item")
    left_out = {cause: count for cause, count in left_out.items() if count}
    if not pool.height:
        raise _nothing_left(left_out)
    return Selection(ontology, classes, mapping, batches, pool, left_out, scope.whole_tracks, blind)


def _datasets(workspace: Workspace, names: Names | None) -> list[StoredDataset]:
    """People's before machines', and of each kind the one added last first."""
    stored = workspace.datasets.all("human", "machine")
    if names is not None:
        chosen = [workspace.datasets.get(name) for name in class_names(names)]
        if gold := [entry.record.name for entry in chosen if entry.record.kind == "gold"]:
            raise LabelwrightError(f"{listed(gold)} is gold, which never enters a training set.")
        stored = [entry for entry in stored if entry in chosen]
    return sorted(stored, key=lambda entry: (entry.record.kind != "human", -entry.id))


def _what_remains(
    workspace: Workspace, stored: StoredDataset, classes: list[str], translate: Translate
) -> Batch:
    """Of a dataset whose boxes a run replaces: its splits, and its ignore regions."""
    record, scan = stored.record, partial(workspace.datasets.scan, stored)
    images = scan("images").with_columns(unknown=pl.lit(list(record.covers)), normalised=False)
    regions = BoxDataset(record.covers, images.collect(), scan("boxes").filter("ignore").collect())
    lineage = {"dataset": record.name, **record.model_dump(exclude={"name"})}
    members = workspace.datasets.members(stored)
    return dataset_batch(record.name, record.kind, regions, members, classes, translate, lineage)


def _mapping(ontology: Ontology, pairs: ClassMap | None) -> dict[str, str]:
    spellings = [name for entry in ontology.classes for name in (entry.name, *entry.aliases)]
    mapping = {}
    for old, new in read_mapping(pairs, spellings or ["none"]).items():
        target = ontology.find(new)
        for entry in chosen_targets(ontology, [old]):
            mapping[entry.name] = target.name if target else new
    return mapping


def _classes(
    workspace: Workspace,
    ontology: Ontology,
    scope: Scope,
    covers: Sequence[str],
    mapping: dict[str, str],
) -> list[str]:
    named: list[str] = []
    if scope.tasks is not None:
        tasks = task_classes(workspace, ontology)
        for task in [scope.tasks] if scope.tasks in list(tasks) else class_names(scope.tasks):
            check_choice("task", str(task), tasks)
            named += tasks[str(task)]
    if scope.classes is not None:
        for name in class_names(scope.classes):
            mapped = [old for old, new in mapping.items() if new.casefold() == name.casefold()]
            named += [*([name] if ontology.find(name) or not mapped else []), *mapped]
    if named:
        return [entry.name for entry in chosen_targets(ontology, named)]
    wanted = {entry.name for entry in map(ontology.find, covers) if entry}
    if scope.datasets is None or not wanted:
        find = None if scope.run else workspace.file.settings.find
        wanted |= {entry.name for entry in chosen_targets(ontology, find)}
    if classes := [name for name in ontology.names if wanted.intersection(ontology.lineage(name))]:
        return classes
    raise LabelwrightError(
        "The project has no classes. Name some with `labelwright init --classes`."
    )


def _union(parts: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(
        [pl.Series([], dtype=pl.String), *(part.alias("") for part in parts)]
    ).implode()


def _nothing_left(left_out: dict[str, int]) -> LabelwrightError:
    causes = listed(f"{count} {cause.replace('_', ' ')}" for cause, count in left_out.items())
    remedy = "Run `labelwright label`, or widen the choice of datasets."
    if "missing" in left_out:
        remedy = "If the images have moved, give their new folder to `labelwright add`."
    elif any("gold" in cause for cause in left_out):
        remedy = (
            "Gold never enters a training set; add other images, or remove the gold dataset and "
            "score with `eval --gold FILE`."
        )
    return NothingToSelect(f"No image is left for a training set ({causes or 'none'}). {remedy}")
