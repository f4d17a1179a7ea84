"""Rank people's boxes by how likely they are to be missed, misplaced, misnamed or spurious."""

from collections.abc import Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from labelwright.core.arrays import Floats
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.labels import LABELS
from labelwright.core.progress import Progress
from labelwright.detection.labels.batches import merged_classes
from labelwright.detection.labels.truth import human_truth
from labelwright.detection.steps.supervision import HumanLabels
from labelwright.methods.suspects import CheckedImage, Habits, find_suspects
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

SUSPECTS = pl.Schema(
    {
        "item": pl.String(),
        "kind": pl.String(),
        # `xyxy`: the person's box, or the machine's for one that was missed.
        "box": pl.List(pl.Float32()),
        "class": pl.String(),
        "score": pl.Float32(),
        "suggested_box": pl.List(pl.Float32()),
        "suggested_class": pl.String(),
    }
)
FAINTEST_PREDICTION = 0.02
_IMAGES_FOR_HABITS, _ROWS_AT_ONCE = 500, 20_000


def rank_suspects(workspace: Workspace, progress: Progress, run: Run) -> pl.DataFrame:
    """A SUSPECTS table of people's boxes, worst first, by a `held_out_run`.

    Gold is left out: mending it wherever the machine disagrees would flatter the machine.
    """
    truth = human_truth(workspace, run.manifest["coverage"]["classes"], progress)
    people, classes = HumanLabels(truth), list(truth.classes)
    images = workspace.items.table().filter(pl.col("item").is_in(people.items().implode()))
    # The truth has each class under its present name, which may be an alias's.
    own_names = run.manifest["coverage"]["classes"]
    _, translate = merged_classes(workspace.ontology(), own_names, {})
    places = {name: column for column, name in enumerate(classes)}
    columns = {name: places[translate(name)[0]] for name in own_names}
    checked = _checked(people, images, run, columns, len(classes))
    sample = list(islice(checked, _IMAGES_FOR_HABITS))
    habits, found = Habits.of([image for _, image in sample], len(classes)), [SUSPECTS.to_frame()]
    rows = []
    for done, (item, image) in enumerate(chain(sample, checked), 1):
        rows += [
            (
                *(item, s.kind, s.box.tolist(), classes[s.column], s.score),
                None if s.suggested_box is None else s.suggested_box.tolist(),
                None if s.suggested_column is None else classes[s.suggested_column],
            )
            for s in find_suspects(image, habits)
        ]
        if len(rows) > _ROWS_AT_ONCE:
            found, rows = [*found, pl.DataFrame(rows, SUSPECTS, orient="row")], []
        progress("Checking human labels", done, images.height)
    ranked = pl.concat([*found, pl.DataFrame(rows, SUSPECTS, orient="row")])
    return ranked.sort("score", "item", descending=[True, False], maintain_order=True)


def _checked(
    people: HumanLabels, images: pl.DataFrame, run: Run, columns: dict[str, int], n_classes: int
) -> Iterator[tuple[str, CheckedImage]]:
    """Each image that the run examined, with its labels. `columns` places the run's classes."""
    for own, labels in _with_their_labels(images, run):
        likely = labels.filter(pl.col("score") >= FAINTEST_PREDICTION).join(own, "item", "semi")
        likely = likely.select(
            *("item", *CORNERS, "score", "probabilities"),
            column=pl.col("class").replace_strict(columns),
            rivals=pl.col("classes").list.eval(
                pl.element().replace_strict(columns, default=-1, return_dtype=pl.Int32)
            ),
        )
        by_item = likely.partition_by("item", as_dict=True)
        for one in people.marked(own):
            seen = by_item.get((one.item.id,), likely.clear())
            size = one.item.width or 1, one.item.height or 1
            predicted = corners(seen), seen["column"].to_numpy().astype(np.intp)
            yield one.item.id, CheckedImage(one.marks, size, *predicted, _chances(seen, n_classes))


def _chances(seen: pl.DataFrame, n_classes: int) -> Floats:
    """(N, K) each box's score for its class, and in proportion for its rivals."""
    chances, rows = np.zeros((seen.height, n_classes), np.float32), np.arange(seen.height)
    boxes = seen.select("score", "rivals", "probabilities").rows()
    for row, (score, rivals, shares) in enumerate(boxes):
        for rival, share in zip(rivals or (), shares or (), strict=True):
            if rival >= 0:
                chances[row, rival] = score * share / max(shares)
    chances[rows, seen["column"].to_numpy().astype(np.intp)] = seen["score"]
    return chances


def _with_their_labels(
    images: pl.DataFrame, run: Run
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Those that the run examined, one shard of its labels at a time, and last those with none."""
    waiting = images.filter(pl.col("item").is_in(run.answered().implode()))
    for labels in run.shards("labels"):
        is_here = waiting["item"].is_in(labels["item"].unique().implode())
        yield waiting.filter(is_here), labels
        waiting = waiting.filter(~is_here)
    yield waiting, LABELS.to_frame()
