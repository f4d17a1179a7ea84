"""Precision and recall of the machine's labels, from the blind random sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from labelwright.annotations.answers import answered_picks
from labelwright.core.batch import FULL, PARTIAL, UNKNOWN, Batch, positions
from labelwright.core.boxes import CORNERS
from labelwright.core.errors import listed
from labelwright.core.labels import PASSED
from labelwright.core.progress import Progress, silent
from labelwright.detection.audit.results import ErrorRates
from labelwright.detection.labels.batches import Translate
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.detection.labels.track_sets import is_run
from labelwright.detection.labels.truth import gold_truth
from labelwright.detection.masks.scoring import BY_SHAPE, shaped_labels, shaped_truth
from labelwright.detection.scoring.leakage import NoUnseenGold, unseen_by_students
from labelwright.methods.comparison import compare, group_numbers, narrowed
from labelwright.methods.intervals import NOT_MEASURED
from labelwright.methods.matching import OVERLAPS, Overlap
from labelwright.methods.scoring import estimates
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

UNMEASURED = ErrorRates(NOT_MEASURED, NOT_MEASURED, NOT_MEASURED, 0, 0, False)
# The boxes that each later source vouches for.
_VOUCHED = {
    "refiner": pl.col("boundary_check") == PASSED,
    "verifier": pl.col("verifier_claim").is_not_null()
    & ~pl.col("reasons").list.contains("verifier_other_class"),
}


@dataclass(frozen=True)
class Measured:
    """The error rates on the audit sample: overall, by class and by source."""

    sample: str | None = None
    pictures: int = 0
    groups: int = 0
    overall: ErrorRates = UNMEASURED
    accepted: ErrorRates = UNMEASURED
    by_class: dict[str, ErrorRates] = field(default_factory=dict)
    by_source: dict[str, ErrorRates] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def measure(
    workspace: Workspace,
    run: Run | None,
    classes: Sequence[str],
    translate: Translate,
    *,
    exhaustive: bool,
    matching: str = "iou",
    progress: Progress = silent,
) -> Measured:
    """The error rates of the machine labels that a default export would write."""
    gold, items = gold_truth(workspace, classes), workspace.items.table()
    picks = answered_picks(workspace).filter("gold", how="random")
    is_excluded = pl.col("item").is_in(workspace.actions.excluded().implode())
    picks, excluded = picks.filter(~is_excluded), picks.filter(is_excluded).height
    sample = narrowed(gold, picks["item"]) if picks.height else gold
    notes: list[str] = []
    try:
        sample = unseen_by_students(workspace, sample, run.sources if run else [], notes)
    except NoUnseenGold as error:
        return Measured(notes=[str(error)])
    scope = Scope(only="machine", run=run.id if run else None, items=sample.items)
    labels = CurrentLabels(workspace, scope)
    # Gold is read in these classes, in this order.
    labels.classes, labels.translate = list(classes), translate
    if by_shape := matching in BY_SHAPE and len(sample.items):
        sample = shaped_truth(sample, matching, notes)

    def rates(batch: Batch, notes: list[str]) -> Measured:
        if by_shape:
            batch = shaped_labels(workspace, batch, sample, matching, progress, notes)
        return _rates(batch, sample, items, exhaustive, OVERLAPS[matching])

    whole = rates(labels.merged.merged, notes)
    if whole.sample is None:
        why = (
            "no machine has labelled the gold images for gold's classes. Run `labelwright label`."
            if len(sample.items)
            else "there is no audit sample. Run `labelwright pick --strategy audit`, then "
            "`labelwright review`."
        )
        return Measured(notes=[f"Precision and recall are not measured: {why}"])

    resolved = {entry.record.name for entry in labels.resolved}
    sources: dict[str, Batch] = {}
    for layer in labels.layers:
        if run and is_run(layer):
            sources |= _by_role(run, layer)
        elif layer.kind == "machine" and layer.name not in resolved:
            sources[f"dataset {layer.name}"] = layer
    by_source = {name: rates(one, []).overall for name, one in sources.items()}
    notes += _sample_notes(workspace, picks, len(gold.items), items)
    if excluded:
        notes.append(f"Images of the sample that are excluded, and are not scored: {excluded}.")
    if whole.overall.precision_is_lower_bound:
        notes.append(
            "Gold does not box every object, so precision is a lower bound, and recall is of the "
            "objects that it does box."
        )
    if lacking := [name for name in classes if name not in whole.by_class]:
        notes.append(f"Not measured, as the sample or the machine lacks them: {listed(lacking)}.")
    kind = "audit" if picks.height else "imported gold"
    return replace(whole, sample=kind, by_source=by_source, notes=notes)


def _rates(
    labels: Batch, sample: Batch, items: pl.DataFrame, exhaustive: bool, matching: Overlap
) -> Measured:
    """Where gold boxes a class only in part, a box that matches nothing counts as wrong."""
    as_if_full = np.where(sample.coverage == UNKNOWN, UNKNOWN, FULL)
    comparison = compare(labels, replace(sample, coverage=as_if_full), matching=matching)
    if not comparison.by_class:
        return Measured()
    groups = group_numbers(items, comparison.items)
    coverage = sample.coverage[positions(comparison.items, sample.items)]
    in_part = dict(zip(sample.classes, (coverage == PARTIAL).any(axis=0), strict=True))

    def rates(names: Sequence[str], subset: str = "kept_counts") -> ErrorRates:
        counts = np.sum([getattr(comparison.by_class[name], subset) for name in names], axis=0)
        right, wrong, objects = counts.sum(axis=0).tolist()
        is_bound = not exhaustive or any(in_part[name] for name in names)
        scores = estimates(counts, groups)
        return ErrorRates(
            scores.precision, scores.recall, scores.f1, right + wrong, objects, is_bound
        )

    names = list(comparison.by_class)
    return Measured(
        *("sample", len(comparison.items), int(groups.max()) + 1),
        *(rates(names), rates(names, "accepted_counts")),
        by_class={name: rates([name]) for name in names},
    )


def _by_role(run: Run, batch: Batch) -> dict[str, Batch]:
    sampled = run.scan("labels").filter("keep", pl.col("item").is_in(batch.items.implode()))
    boxes = batch.boxes.with_columns(item=batch.items.gather(batch.boxes["image"]))
    found = {"detector": batch}
    for role in (source.role for source in run.sources if source.role in _VOUCHED):
        vouched = sampled.filter(_VOUCHED[role]).collect()
        own = boxes.join(vouched, on=["item", *CORNERS], how="semi").drop("item")
        found[role] = replace(batch, boxes=own)
    return found


def _sample_notes(
    workspace: Workspace, picks: pl.DataFrame, gold: int, items: pl.DataFrame
) -> list[str]:
    if not picks.height:
        return [
            "Imported gold stands in for a random sample. These figures hold for the other "
            "images only if it was drawn from them at random, as `pick --strategy audit` does."
        ]
    notes = []
    if imported := gold - picks.height:
        notes.append(
            f"Gold images that are left out, as they were not picked at random: {imported}."
        )
    if waiting := len(
        {task.item for task in workspace.queues.waiting() if task.gold} - set(picks["item"])
    ):
        notes.append(
            f"Images of the sample that await an answer: {waiting}. Answer them all, as leaving "
            "out the hard ones makes the scores look better than they are."
        )
    labelled = [
        workspace.answers.items(),
        *map(workspace.datasets.members, workspace.datasets.all("human", "gold")),
    ]
    free = items.drop_nulls(["path", "width"]).filter(
        ~pl.col("item").is_in(pl.concat(labelled).implode())
    )
    if free.height > picks["pool"].to_numpy().min():
        notes.append(
            "Images were added since the sample was begun, and it does not represent them. Run "
            "`labelwright pick --strategy audit` again."
        )
    return notes
