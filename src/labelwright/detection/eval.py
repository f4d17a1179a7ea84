"""`eval`: score a run against gold labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from labelwright import formats
from labelwright.annotations.classes import read_mapping
from labelwright.core.batch import Batch, positions
from labelwright.core.dataset import BoxDataset
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_path
from labelwright.core.ontology import name_key
from labelwright.core.progress import Progress, silent
from labelwright.core.requests import ClassMap
from labelwright.detection.labels.batches import dataset_batch, in_pixels, merged_classes, run_batch
from labelwright.detection.labels.narrowing import as_people
from labelwright.detection.labels.truth import people_batches
from labelwright.detection.masks.scoring import BY_SHAPE, shaped_labels, shaped_truth
from labelwright.detection.scoring import kitti_rules
from labelwright.detection.scoring.leakage import unseen_by_students
from labelwright.ingest.identity import Recogniser
from labelwright.ingest.name_index import NameIndex
from labelwright.methods.comparison import Comparison, Scores, compare, group_numbers, merge_truth
from labelwright.methods.matching import OVERLAPS
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

MATCHINGS = tuple(OVERLAPS)


@dataclass(frozen=True)
class EvalResult(Scores, Displayable):
    """The result of `eval` for boxes: the scores overall and by class."""

    run: int
    pictures: int
    groups: int
    """The independent units behind the intervals: images, or their groups."""
    matching: str
    overlap: float
    by_class: dict[str, Scores]
    notes: list[str]


def evaluate(
    workspace: Workspace,
    run: Run,
    gold: Path | None = None,
    images: Path | None = None,
    mapping: ClassMap | None = None,
    matching: str | None = None,
    overlap: float | None = None,
    progress: Progress = silent,
) -> tuple[EvalResult, Comparison]:
    """Score a run against the project's gold, or against the file `gold` without adding it.

    By default boxes match by IoU at 0.5, and by KITTI's rules where both sides are 3D. To match
    by mask or by oriented box, the run's boxes on the gold images are segmented as an export's are.
    """
    check_choice("matching", matching or "iou", MATCHINGS)
    if overlap is not None and not 0 < overlap <= 1:
        raise LabelwrightError(f"The overlap must be above 0 and at most 1, not {overlap}.")
    stored = workspace.datasets.all("gold")
    audited = gold is None and len(workspace.answers.items(only_gold=True)) > 0
    if gold is None and not stored and not audited:
        raise LabelwrightError(
            "Not measured: there are no gold labels. Add some with `labelwright add FILE --as "
            "gold`, or review a `labelwright pick --strategy audit`."
        )
    read = formats.read(gold, images=images) if gold else None
    from_file = read.dataset if read else None
    gold_names = from_file.classes if from_file else [n for s in stored for n in s.record.covers]
    own = run.manifest["coverage"]["classes"]
    ontology = workspace.ontology()
    gold_names = [*gold_names, *(ontology.names if audited else [])]
    renamed = read_mapping(mapping, [*own, *gold_names])
    for format, covers in (
        [(read.format, gold_names)]
        if read
        else [(s.record.format, s.record.covers) for s in stored]
    ):
        renamed = as_people(format, covers, own) | renamed
    wanted, _ = merged_classes(ontology, own, renamed)
    in_gold = set(map(name_key, gold_names))
    alike = [name for name in kitti_rules.look_alikes(wanted) if name_key(name) in in_gold]
    classes, translate = merged_classes(ontology, [*own, *alike], renamed)
    items = workspace.items.table()
    if from_file:
        members = _members(workspace, from_file)
        dataset = in_pixels(from_file, members, items)
        truths = [dataset_batch("gold", "gold", dataset, members, classes, translate, {})]
        own_groups = pl.DataFrame({"item": members, "group": from_file.images["group"]})
        items = items.update(own_groups.unique("item"), on="item")
    else:
        truths = people_batches(workspace, "gold", classes, translate)
    notes = [note for batch in truths for note in batch.notes]
    truth = unseen_by_students(workspace, merge_truth(truths, classes), run.sources, notes)
    truth = kitti_rules.excusing(truth, wanted, notes)
    labels = run_batch(run, classes, translate, rejected=True, among=truth.items)
    labels = kitti_rules.within_view_of(truth, labels, notes)
    how = _matching(matching, labels, truth)
    if how in BY_SHAPE:
        truth = shaped_truth(truth, how, notes)
        labels = shaped_labels(workspace, labels, truth, how, progress, notes)
    overlaps = {name: overlap or kitti_rules.usual_overlap(name, OVERLAPS[how]) for name in classes}
    comparison = compare(labels, truth, overlaps, OVERLAPS[how])
    if not comparison.by_class:
        raise _nothing_shared(run, labels, truth, gold_names)

    groups = group_numbers(items, comparison.items)
    strictest = max(overlaps[name] for name in comparison.by_class)
    if eased := [name for name in comparison.by_class if overlaps[name] < strictest]:
        notes.append(f"As in KITTI's benchmark, {listed(eased)} match at {overlaps[eased[0]]}.")
    if unlabelled := len(truth.items) - len(comparison.items):
        notes.append(
            f"Gold images that are not scored, as the run or gold skipped them: {unlabelled}."
        )
    if unmeasured := [name for name in wanted if name not in comparison.by_class]:
        notes.append(
            f"Not measured, as gold does not cover them (see --map): {listed(unmeasured)}."
        )
    result = EvalResult(
        **vars(comparison.scores(groups)),
        run=run.id,
        pictures=len(comparison.items),
        groups=int(groups.max()) + 1,
        matching=how,
        overlap=strictest,
        by_class={name: comparison.scores(groups, [name]) for name in comparison.by_class},
        notes=notes,
    )
    return result, comparison


def _members(workspace: Workspace, gold: BoxDataset) -> pl.Series:
    """Each gold image's item: by what it shows, else by its place in a clip, else by its name."""
    index, frames = NameIndex(workspace.items), workspace.sequences.table()
    images = gold.images.join(frames, on=["sequence", "frame"], how="left", maintain_order="left")

    absent, recogniser = NameIndex(workspace.items, waiting=True), Recogniser(workspace)

    def find(name: str, path: str | None, width: int, height: int, frame: str | None) -> str:
        if not path:
            return (
                frame or index.find(name, width, height) or absent.find(name, width, height) or name
            )
        # The project may know the frame without its image, or from a video of the same name.
        own = recogniser.item_at(as_path(path))
        return frame if frame and not workspace.items.paths_of(own) else own

    rows = images["name", "path", "width", "height", "item"].iter_rows()
    return pl.Series([find(*row) for row in rows])


def _matching(asked: str | None, labels: Batch, truth: Batch) -> str:
    flat = [
        side for side, batch in (("run", labels), ("gold", truth)) if not kitti_rules.is_3d(batch)
    ]
    if asked == "iou3d" and flat:
        raise LabelwrightError(
            f"Some of the {flat[0]}'s objects have no 3D box, which iou3d needs. Use --match iou."
        )
    return asked or ("iou" if flat else "iou3d")


def _nothing_shared(
    run: Run, labels: Batch, truth: Batch, gold_names: Sequence[str]
) -> LabelwrightError:
    if (positions(truth.items, labels.items) < 0).all():
        return LabelwrightError(
            f"Run {run.id} labelled none of the gold images. Run `labelwright label` after "
            "adding them, with --images if they were not found."
        )
    return LabelwrightError(
        f"Run {run.id} has {listed(labels.classes)}, and gold covers {listed(gold_names)} in full. "
        "Match them with --map old=new."
    )
