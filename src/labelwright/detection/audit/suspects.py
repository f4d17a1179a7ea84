"""Rank people's boxes by how likely they are to be missed, misplaced or misnamed."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from labelwright.core.boxes import CORNERS, corners
from labelwright.core.labels import LABELS
from labelwright.core.progress import Progress
from labelwright.detection.labels.batches import merged_classes
from labelwright.detection.labels.truth import human_truth
from labelwright.detection.steps.supervision import HumanLabels
from labelwright.methods.suspects import find_suspects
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


def rank_suspects(workspace: Workspace, progress: Progress, run: Run | None = None) -> pl.DataFrame:
    """A SUSPECTS table of people's boxes, worst first, by this run or else the latest.

    A run predicts each fully labelled image without that image's labels. Gold is left out:
    mending it wherever the machine disagrees would flatter the machine.
    """
    run = run or workspace.runs.get(None)
    truth = human_truth(workspace, run.manifest["coverage"]["classes"], progress)
    people, classes = HumanLabels(truth), list(truth.classes)
    images = workspace.items.table().filter(pl.col("item").is_in(people.items().implode()))
    # The truth has each class under its present name, which may be an alias's.
    own_names = run.manifest["coverage"]["classes"]
    _, translate = merged_classes(workspace.ontology(), own_names, {})
    places = {name: column for column, name in enumerate(classes)}
    columns = {name: places[translate(name)[0]] for name in own_names}
    found, done = [SUSPECTS.to_frame()], 0
    for own, labels in _with_their_labels(images, run):
        likely = labels.filter(pl.col("score") >= FAINTEST_PREDICTION).select(
            "item", *CORNERS, "score", column=pl.col("class").replace_strict(columns)
        )
        by_item = likely.join(own, on="item", how="semi").partition_by("item", as_dict=True)
        rows = []
        for one in people.marked(own):
            seen = by_item.get((one.item.id,), likely.clear())
            predicted = (
                corners(seen),
                seen["column"].to_numpy().astype(np.intp),
                seen["score"].to_numpy(),
            )
            rows += [
                (
                    *(one.item.id, s.kind, s.box.tolist(), classes[s.column], s.score),
                    None if s.suggested_box is None else s.suggested_box.tolist(),
                    None if s.suggested_column is None else classes[s.suggested_column],
                )
                for s in find_suspects(one.marks, *predicted)
            ]
            progress("Checking human labels", done := done + 1, images.height)
        found.append(pl.DataFrame(rows, SUSPECTS, orient="row"))
    return pl.concat(found).sort("score", "item", descending=[True, False], maintain_order=True)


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
