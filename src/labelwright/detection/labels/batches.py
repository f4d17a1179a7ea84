"""Read stored datasets and runs as batches over a chosen list of classes."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from labelwright.core import geometry
from labelwright.core.arrays import Ints, any_along
from labelwright.core.batch import BATCH_BOXES, FULL, PARTIAL, UNKNOWN, Batch, positions
from labelwright.core.boxes import CORNERS
from labelwright.core.columns import collected, completed, only, renaming
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import listed
from labelwright.core.evidence import ANSWERED
from labelwright.core.labels import PASSED, REJECTED
from labelwright.core.ontology import Ontology, name_key
from labelwright.detection.labels.track_sets import UNOBSERVED, tracked_frames
from labelwright.methods.copies import pool
from labelwright.store.datasets import StoredDataset
from labelwright.store.runs import ADDED, Run
from labelwright.store.workspace import Workspace

Translate = Callable[[str], list[str]]
"""The wanted classes that a source's class covers. Its boxes go to the first."""


def translator(
    ontology: Ontology, classes: Sequence[str], mapping: Mapping[str, str] | None = None
) -> Translate:
    """A `Translate` that goes by name or alias. A parent covers the classes mapped up to it."""
    mapping, wanted = mapping or {}, set(classes)
    mapped_to: dict[str, list[str]] = {}
    for name in filter(mapping.__contains__, classes):
        mapped_to.setdefault(name_key(mapping[name]), []).append(name)

    def translate(spelling: str) -> list[str]:
        entry = ontology.find(spelling)
        name = entry.name if entry else spelling
        return [name] if name in wanted else mapped_to.get(name_key(name), [])

    return translate


def merged_classes(
    ontology: Ontology, names: Sequence[str], mapping: Mapping[str, str]
) -> tuple[list[str], Translate]:
    """What `names` come to under `mapping`, and how any source's names lead to those."""

    def canonical(spelling: str) -> str:
        entry = ontology.find(spelling)
        return entry.name if entry else spelling

    def key(name: str) -> str:
        """Two of the project's classes may differ in letter case alone."""
        return name if ontology.find(name) else name_key(name)

    renamed = {key(canonical(old)): canonical(new) for old, new in mapping.items()}

    def final(spelling: str) -> str:
        return renamed.get(key(canonical(spelling)), canonical(spelling))

    classes = list(dict.fromkeys(map(final, names)))
    by_key = {key(name): [name] for name in classes}
    return classes, lambda spelling: by_key.get(key(final(spelling)), [])


def stored_batch(
    workspace: Workspace,
    stored: StoredDataset,
    classes: Sequence[str],
    translate: Translate,
    among: pl.Series | None = None,
) -> Batch:
    """An added dataset as a batch, in pixels; with `among`, of those items alone."""
    record, (dataset, members) = stored.record, workspace.datasets.read_part(stored, among)
    if dataset.images["normalised"].any():
        dataset = in_pixels(dataset, members, workspace.items.table(among))
    asked = classes, translate
    return dataset_batch(record.name, record.kind, dataset, members, *asked, record.lineage)


def dataset_batch(
    name: str,
    kind: str,
    dataset: BoxDataset,
    members: pl.Series,
    classes: Sequence[str],
    translate: Translate,
    lineage: dict[str, Any],
) -> Batch:
    """A dataset as a batch over `classes`. `members` is the item of each of its images."""
    covered = {own: translate(own) for own in dataset.classes}
    own = np.full((len(members), len(dataset.classes)), FULL, np.int8)
    own_classes = pl.Series(dataset.classes, dtype=pl.String)
    for column, level in (("partial", PARTIAL), ("unknown", UNKNOWN)):
        marks = dataset.images.select(column).with_row_index().explode(column).drop_nulls()
        own[marks["index"], positions(marks[column], own_classes)] = level
    coverage: Ints = np.full((len(members), len(classes)), UNKNOWN, np.int8)
    sources_of: dict[str, list[int]] = {}
    for source, targets in enumerate(covered.values()):
        for target in targets:
            sources_of.setdefault(target, []).append(source)
    for position, target in enumerate(classes):
        if sources := sources_of.get(target):
            coverage[:, position] = joint_coverage(own[:, sources])

    notes = []
    renamed = {own: targets[0] for own, targets in covered.items() if targets}
    is_wanted = pl.col("class").is_in(list(renamed)) | pl.col("class").is_null()
    if len(others := dataset.boxes.select("class").filter(~is_wanted)["class"]):
        names = listed(others.unique(maintain_order=True), 5)
        notes.append(f"Boxes of other classes in {name} ({names}): {len(others)}.")
        if name == "review":
            notes.append(
                "If one of those classes was renamed by hand, list its old name in the class's "
                "`aliases` in labelwright.yaml."
            )
    boxes = only(dataset.boxes, is_wanted).with_columns(
        renaming("class", renamed), keep=pl.col("state").ne_missing(REJECTED), contested=False
    )
    rows, is_examined = np.arange(len(members)), (own != UNKNOWN).any(axis=1)
    untouched = members.filter(~is_examined)
    if members.n_unique() < len(members):
        firsts = _fullest_entries(members, coverage, boxes)
        pooled = pool(firsts, coverage, boxes, classes)
        rows = np.flatnonzero(firsts == rows)
        image = np.searchsorted(rows, pooled.boxes["image"].to_numpy()).astype(np.int32)
        coverage, boxes = pooled.coverage, pooled.boxes.with_columns(image=image)
        untouched = untouched.filter(~untouched.is_in(members.filter(is_examined).implode()))
        repeats = len(members) - len(rows)
        notes.append(f"Entries of {name} that repeat an image, and are merged with it: {repeats}.")
        if groups := [dataset.images["name"].gather(one).to_list() for one in pooled.disagreements]:
            notes.append(disagreement_note(groups))
    items, images = members[rows], dataset.images["normalised", "split"][rows]
    return Batch(
        *(name, kind, classes, items, coverage[rows], boxes),
        untouched=untouched.unique(maintain_order=True),
        fractional=items.filter(images["normalised"]),
        splits=images["split"],
        lineage=lineage,
        notes=notes,
    )


def disagreement_note(groups: Sequence[Sequence[str]]) -> str:
    """A note that names the copies of each image whose labels contradict one another."""
    names = listed(" and ".join(sorted(set(group))[:4]) for group in groups)
    return (
        f"The same image has labels that disagree: {names}. Every box is kept, and no class that "
        "one of them has counts as absent."
    )


def _fullest_entries(members: pl.Series, coverage: Ints, boxes: pl.DataFrame) -> Ints:
    """For each entry, the one of its item that covers most, and then has most boxes."""
    box_counts = np.bincount(boxes["image"].to_numpy(), minlength=len(members))
    fullest = np.lexsort((-box_counts, -coverage.sum(axis=1, dtype=int)))
    leading = fullest[members.gather(fullest).is_first_distinct().to_numpy()]
    return np.asarray(leading[positions(members, members.gather(leading))])


def run_batch(
    run: Run,
    classes: Sequence[str],
    translate: Translate,
    *,
    rejected: bool = False,
    whole_tracks: bool = False,
    among: pl.Series | None = None,
) -> Batch:
    """A run as a batch of the images that its detector examined, or of those `among` them.

    With `whole_tracks` or `rejected`, also the frames that only its tracker labelled. Without,
    a box that its frame doesn't show is an ignore region.
    """
    covered = {own: translate(own) for own in run.manifest["coverage"]["classes"]}
    renamed = {own: targets[0] for own, targets in covered.items() if targets}
    items, tracked = run.answered(), tracked_frames(run)
    if whole_tracks or rejected:
        items = pl.concat([items, tracked])
    if len(tracked):
        items = items.unique(maintain_order=True)
    reached = {name for targets in covered.values() for name in targets}
    labels = run.scan("labels").filter(pl.col("class").is_in(list(renamed)))
    if among is not None:
        items = items.filter(items.is_in(among.implode()))
        labels = labels.filter(pl.col("item").is_in(among.implode()))
    # Joined as it streams, since an item's id would take more room than the rest of a box.
    rows = items.to_frame("item").with_columns(image=pl.int_range(pl.len(), dtype=pl.Int32))
    found = collected(
        (labels if rejected else labels.filter(pl.col("state") != REJECTED))
        .select(
            *("item", *CORNERS, "score", "state", "keep", renaming("class", renamed)),
            *geometry.names(),
            ignore=UNOBSERVED & (not (whole_tracks or rejected)),
            contested=pl.col("class_check") != PASSED,
        )
        .join(rows.lazy(), on="item", maintain_order="left", build_side="force_right")
        .drop("item")
    )
    unknown = run.manifest["coverage"].get("not_understood", [])
    guessed = [name for own in unknown for name in covered[own]]
    looked = [name in reached and name not in guessed for name in classes]
    coverage: Ints = np.tile(np.where(looked, FULL, UNKNOWN).astype(np.int8), (len(items), 1))
    if run.has_role("dataset"):
        coverage = _coverage_by_look(run, items, classes, covered, whole_tracks or rejected)
    if in_part := run.manifest["coverage"].get("in_part"):
        merged = np.isin(classes, [name for own in in_part for name in covered[own]])
        coverage[:, merged] = np.minimum(coverage[:, merged], PARTIAL)
    lineage = {"run": run.id, **{k: run.manifest[k] for k in ("sealed", "thresholds", "sources")}}
    return Batch(
        name=f"run {run.id}",
        kind="machine",
        classes=classes,
        items=items,
        coverage=coverage,
        boxes=completed(found, BATCH_BOXES, {"weight": 1.0}),
        unlocated=unlocated_pages(run, labels),
        lineage=lineage,
        not_understood=guessed,
    )


def not_understood(run: Run | None) -> list[str]:
    """The classes that a run's models don't understand, less those imported for every image."""
    unknown = run.manifest["coverage"].get("not_understood", []) if run else []
    if not (run and unknown and run.has_role("dataset")):
        return unknown
    covered = {name: [name] for name in unknown}
    coverage = _coverage_by_look(run, run.answered(), unknown, covered, False)
    return list(compress(unknown, any_along(coverage < FULL, 0)))


def unlocated_pages(run: Run, labels: pl.LazyFrame) -> pl.Series | None:
    """The pages on which these labels mark a field that nobody could place; None for photos."""
    if not run.has_role("reader"):
        return None
    marks = labels.filter(pl.col("reasons").list.contains("unlocated"))
    return marks.select("item").collect()["item"]


def _coverage_by_look(
    run: Run,
    items: pl.Series,
    classes: Sequence[str],
    covered: Mapping[str, list[str]],
    by_tracker: bool,
) -> Ints:
    """Added detections and the models may have looked for different classes."""
    looked = pl.col("exhaustive") | ((pl.col("source") == "tracker") & by_tracker)
    looks = run.scan("looks").filter(looked, status=ANSWERED)
    looks = looks.select("item", "classes", added=pl.col("source").str.starts_with(ADDED))
    unknown = run.manifest["coverage"].get("not_understood", ())
    coverage = np.zeros((len(items), len(classes)), np.int8)
    # There are few distinct lists of classes, and each is held once.
    rows = items.to_frame("item").with_row_index("row").lazy()
    looks = looks.with_columns(pl.col("classes").list.join("\0")).join(rows, on="item")
    kinds = looks.group_by("classes", "added").agg("row").collect(engine="streaming")
    columns = {name: column for column, name in enumerate(classes)}
    for names, added, seen in zip(kinds["classes"], kinds["added"], kinds["row"], strict=True):
        known = (own for own in names.split("\0") if added or own not in unknown)
        targets = [columns[target] for own in known for target in covered.get(own, ())]
        coverage[np.ix_(seen.to_numpy(), targets)] = FULL
    return coverage


def joint_coverage(members: Ints) -> Ints:
    """The coverage of classes that become one: full only where all are. (N, K) -> (N,)."""
    return np.where(members.min(axis=1) == FULL, FULL, np.minimum(members.max(axis=1), PARTIAL))


def in_pixels(dataset: BoxDataset, members: pl.Series, items: pl.DataFrame) -> BoxDataset:
    """Scale the boxes that were read as fractions, where the project now knows the size."""
    if not dataset.images["normalised"].any():
        return dataset
    known = members.to_frame("item").join(items, on="item", how="left", maintain_order="left")
    sizes = known["width", "height"]
    scalable = dataset.images["normalised"] & sizes["width"].is_not_null()
    if not scalable.any():
        return dataset
    boxes = dataset.boxes.hstack(sizes.with_columns(scale=scalable)[dataset.boxes["image"]])
    across, down = (pl.when("scale").then(side).otherwise(1) for side in ("width", "height"))
    boxes = boxes.with_columns(
        *geometry.scaled(boxes, pl.col("scale"), across, down),
        (pl.col("x1", "x2") * across).cast(pl.Float32),
        (pl.col("y1", "y2") * down).cast(pl.Float32),
    )
    return BoxDataset(dataset.classes, dataset.images, boxes.select(dataset.boxes.columns))
