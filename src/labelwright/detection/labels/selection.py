"""Choose the images of the current labels that a training set may have."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from labelwright.annotations.answers import gold_items
from labelwright.core.batch import Batch
from labelwright.core.columns import only
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.evidence import FAILED
from labelwright.core.ontology import Ontology
from labelwright.core.progress import Progress, silent
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.detection.labels.gold_copies import copies_of_gold
from labelwright.detection.labels.track_sets import TrackLayer, tracked_frames
from labelwright.ingest.name_index import namesakes
from labelwright.store.current_run import CurrentRun
from labelwright.store.workspace import Workspace


class NothingToSelect(LabelwrightError):
    """The error raised when no image has labels that may be trained on."""


@dataclass(frozen=True)
class Selection:
    """The current labels, with the images that may be trained on."""

    ontology: Ontology
    classes: list[str]
    """The ontology's classes, before `mapping`."""
    mapping: dict[str, str]
    batches: list[Batch]
    """`CurrentLabels.layers`."""
    items: pl.DataFrame
    """Of the project's item table, with the `sequence` and `frame` of each."""
    left_out: dict[str, int]
    """How many other images there are, by cause."""
    whole_tracks: bool = False
    blind: Sequence[str] = ()
    """The classes that the run looked for, and has shown that it can't find."""
    notes: Sequence[str] = ()
    names_classes: bool = False
    """Whether the classes were asked for, by name or by task."""


def select(workspace: Workspace, scope: Scope, progress: Progress) -> Selection:
    """What a training set is made from. It is an error if that is nothing."""
    labels = CurrentLabels(workspace, scope)
    if labels.is_empty:
        raise NothingToSelect(
            "Nothing is labelled yet. Run `labelwright label`, or add a labelled dataset."
        )
    selection = trainable(labels, progress)
    if not selection.items.height:
        raise _nothing_left(selection)
    return selection


def trainable(labels: CurrentLabels, progress: Progress = silent) -> Selection:
    """The view's images that may be trained on, if any: never excluded, gold or a copy of it."""
    workspace, scope, layers = labels.workspace, labels.scope, labels.layers
    run = labels.run and labels.run.among(labels.items)
    members = [layer.items for layer in labels.dataset_layers]
    if scope.datasets is None:
        members += [layer.imageless for layer in layers if isinstance(layer, TrackLayer)]
    everything = labels.item_table.with_columns(
        in_dataset=pl.col("item").is_in(_union(members)),
        has_labels=pl.col("item").is_in(_union([layer.examined for layer in layers])),
    )
    in_dataset, has_labels = pl.col("in_dataset"), pl.col("has_labels")
    has_file = pl.col("path").is_not_null()
    had_file = has_file | (has_labels & pl.col("item").is_in(workspace.items.gone()))
    pool = everything.filter(in_dataset | (had_file & (scope.datasets is None)))
    frames = workspace.sequences.table().drop("time")
    pool = pool.join(frames.unique("item", keep="first"), on="item", how="left")
    is_loose, gold = pl.col("sequence").is_null(), gold_items(workspace)
    failed = (
        [run.scan("looks").filter(status=FAILED).select("item").collect()["item"]] if run else []
    )
    tracked = tracked_frames(run if scope.datasets is None and scope.only != "human" else None)

    left_out: dict[str, int] = {}
    for cause, applies in {
        "gold": pl.col("item").is_in(gold.implode()),
        "excluded": pl.col("item").is_in(workspace.actions.excluded().implode()),
        "changed": pl.col("item").is_in(workspace.items.identities.replaced()),
        "missing": ~has_file & ~in_dataset,
        "failed": ~has_labels & pl.col("item").is_in(_union(failed)),
        "between_key_frames": ~has_labels & pl.col("item").is_in(tracked.implode()),
        "unlabelled": ~has_labels,
        "in_no_clip": is_loose & ~is_loose.all() & scope.whole_tracks,
    }.items():
        kept = only(pool, ~applies)
        left_out[cause], pool = pool.height - kept.height, kept
    originals = workspace.items.table(gold)
    copies = copies_of_gold(workspace, pool, originals, progress)
    left_out["copy_of_gold"] = int(copies.sum())
    pool = pool.filter(~copies)
    named = namesakes(pool, originals)
    left_out["named_like_gold"] = int(named.sum())
    pool = pool.filter(~named).drop("in_dataset", "has_labels").sort("name", "item")
    return Selection(
        *(labels.ontology, labels.classes, labels.mapping, layers, pool),
        left_out={cause: count for cause, count in left_out.items() if count},
        whole_tracks=scope.whole_tracks,
        blind=labels.blind,
        notes=removal_notes(run) if scope.only != "human" else [],
        names_classes=scope.classes is not None or scope.tasks is not None,
    )


def removal_notes(run: CurrentRun | None) -> list[str]:
    """A note that names the removed datasets which the run made labels of, if there are any."""
    if not (run and run.removed):
        return []
    return [
        f"The labels that run {run.id} made of {listed(run.removed)} are left out, because "
        "those detections were removed or replaced."
    ]


def _union(parts: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(
        [pl.Series([], dtype=pl.String), *(part.alias("") for part in parts)]
    ).implode()


def _nothing_left(selection: Selection) -> LabelwrightError:
    left_out = selection.left_out
    causes = listed(f"{count} {cause.replace('_', ' ')}" for cause, count in left_out.items())
    remedy = "Run `labelwright label`, or widen the choice of datasets."
    if "missing" in left_out:
        remedy = "If the images have moved, give their new folder to `labelwright add`."
    elif "excluded" in left_out:
        remedy = "Bring some back with `labelwright find --where excluded --include`."
    elif any("gold" in cause for cause in left_out):
        remedy = (
            "Gold never enters a training set; add other images, or remove the gold dataset and "
            "score with `eval --gold FILE`."
        )
    problem = f"No image is left for a training set ({causes or 'none'})."
    return NothingToSelect(" ".join([problem, *selection.notes, remedy]))
