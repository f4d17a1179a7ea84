"""Count what a default export would write, without compiling more of it than is needed.

The run's manifest already counts its boxes. Only the images on which something else has a say
go through the export's own code.
"""

from dataclasses import asdict, dataclass

import polars as pl

from labelwright.annotations.answers import gold_items
from labelwright.core.batch import BY_MACHINE
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import fingerprint
from labelwright.core.labels import ACCEPTED
from labelwright.core.progress import Progress, silent
from labelwright.detection.export.training_set import exported_boxes
from labelwright.detection.labels.batches import unlocated_pages
from labelwright.detection.labels.current import CurrentLabels
from labelwright.detection.labels.gold_copies import gold_or_copy, is_quick_to_compare
from labelwright.detection.labels.selection import trainable
from labelwright.detection.labels.track_sets import UNOBSERVED
from labelwright.detection.tracks.answers import TrackAnswers
from labelwright.store import census
from labelwright.store.current_run import CurrentRun
from labelwright.store.datasets import StoredDataset

# What can be counted in about a second.
_QUICK_IMAGES, _QUICK_BOXES = 50_000, 500_000
_COUNTS = pl.Schema(
    {"class": pl.String(), "human": pl.Int64(), "machine": pl.Int64(), "accepted": pl.Int64()}
)


@dataclass(frozen=True)
class ExportCounts:
    """The size of a default export, before any labeller fills its gaps."""

    images: int
    boxes: int
    human: int
    """How many of `boxes` people gave."""
    accepted: int
    """How many of `boxes` the run accepted or a reviewer gave. Imported boxes are not counted."""
    by_class: dict[str, dict[str, int]]
    """The `human` and `machine` boxes of each class that has any."""


def export_counts(
    labels: CurrentLabels, progress: Progress = silent, *, quick: bool = False
) -> ExportCounts | None:
    """The counts for an unfiltered view, which are kept until the labels change.

    None if there is nothing that `export` could read or, with `quick`, if counting would be slow.
    """
    cache = labels.workspace.cache
    try:
        if labels.is_empty:
            return None
        key = export_key(labels)
        if quick and not cache.has("counts", key) and _is_slow(labels):
            return None
        counts = cache.remembered("counts", key, lambda: asdict(_count(labels, progress)))
    except LabelwrightError:
        return None
    return ExportCounts(**counts)


def export_key(labels: CurrentLabels) -> str:
    """A fingerprint of all that an export of the view depends on."""
    workspace = labels.workspace
    files = census.stamp(workspace.connection), workspace.items.identities.replaced()
    return fingerprint(labels.key, files)


def _is_slow(labels: CurrentLabels) -> bool:
    workspace, records = labels.workspace, [one.record for one in _with_own_boxes(labels)]
    images = sum(record.pictures for record in records)
    if has_gold := len(gold_items(workspace)):
        images += labels.run.manifest["coverage"]["answered"] if labels.run else 0
    return (
        images > _QUICK_IMAGES
        or sum(record.boxes for record in records) > _QUICK_BOXES
        or bool(has_gold and not is_quick_to_compare(workspace))
    )


def _count(labels: CurrentLabels, progress: Progress) -> ExportCounts:
    run, parts, images = labels.run, [_COUNTS.to_frame()], 0
    shared = _shared_items(labels, run, progress) if run else None
    if run and shared is not None:
        alone, images = _by_run_alone(run, shared)
        names = {own: to[0] for own in alone["class"].unique() if (to := labels.translate(own))}
        alone = alone.filter(pl.col("class").is_in(list(names)))
        parts.append(alone.with_columns(pl.col("class").replace(names)))
    if shared is None or len(shared):
        boxes, items = exported_boxes(trainable(labels.where(items=shared), progress))
        is_accepted = pl.col("state").eq_missing(ACCEPTED) | pl.col("by_reviewer")
        sums = boxes.group_by("class").agg(
            human=(~BY_MACHINE).sum(),
            machine=BY_MACHINE.sum(),
            accepted=(is_accepted & ~pl.col("imported")).sum(),
        )
        parts.append(sums.cast(_COUNTS))
        images += len(items)
    total = pl.concat(parts).group_by("class").sum().filter(pl.col("human") + pl.col("machine") > 0)
    found = total.select("class", "human", "machine").rows_by_key("class", named=True, unique=True)
    human, machine, accepted = (int(total[column].sum()) for column in _COUNTS.names()[1:])
    by_class = {name: found[name] for name in labels.classes if name in found}
    return ExportCounts(images, human + machine, human, accepted, by_class)


def _with_own_boxes(labels: CurrentLabels) -> list[StoredDataset]:
    """The datasets that may still give a box, beside those that the run made of them."""
    return [one for one in labels.datasets if not (one.record.raw and one in labels.resolved)]


def _shared_items(labels: CurrentLabels, run: CurrentRun, progress: Progress) -> pl.Series:
    """The items of which the export may say something other than the run does."""
    workspace = labels.workspace
    parts = [
        workspace.answers.items(),
        workspace.actions.excluded(),
        pl.Series(workspace.items.identities.replaced(), dtype=pl.String),
        unlocated_pages(run, run.scan("labels")),
        *map(workspace.datasets.members, _with_own_boxes(labels)),
        *(workspace.sequences.table(name)["item"] for name in TrackAnswers(workspace).sequences()),
    ]
    if len(gold_items(workspace)):
        answered = run.answered()
        parts.append(answered.filter(gold_or_copy(workspace, answered, progress)))
    return pl.concat([part.alias("item") for part in parts if part is not None]).unique()


def _by_run_alone(run: CurrentRun, shared: pl.Series) -> tuple[pl.DataFrame, int]:
    """The run's boxes (_COUNTS), and how many images it has, outside of `shared`."""
    if run.withdrawn or run.is_tracked:
        answered = run.answered()
        items = answered.filter(~answered.is_in(shared.implode()))
        return _kept(run.scan("labels").join(items.to_frame().lazy(), "item", "semi")), len(items)
    sealed, on_shared = run.manifest["labels"]["by_class"], run.among(shared)
    rows = [(name, 0, row["kept"], row[ACCEPTED]) for name, row in sealed.items()]
    others = _kept(on_shared.scan("labels")).with_columns(-pl.col("machine", "accepted"))
    images = run.manifest["coverage"]["answered"] - len(on_shared.answered())
    return pl.concat([pl.DataFrame(rows, _COUNTS, orient="row"), others]), images


def _kept(labels: pl.LazyFrame) -> pl.DataFrame:
    sums = (
        labels.filter("keep", ~UNOBSERVED)
        .group_by("class")
        .agg(human=pl.lit(0), machine=pl.len(), accepted=(pl.col("state") == ACCEPTED).sum())
    )
    return sums.collect(engine="streaming").cast(_COUNTS)
