"""The human labels that most deserve a second look, with what to tell the reviewer of each."""

import json
from typing import Any

import polars as pl

from labelwright.classification.contents import all_rows, is_table_project, with_image_ids
from labelwright.classification.features import FeatureChoice
from labelwright.classification.labels import HUMAN, current_labels
from labelwright.classification.suspects import find_suspects
from labelwright.classification.training_rows import training_rows
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.detection.audit.suspects import rank_suspects
from labelwright.store.workspace import Workspace

_FOCUSED = pl.Schema({"item": pl.String(), "focus": pl.String()})
_MOST_AN_IMAGE = 5


def suspect_items(workspace: Workspace, progress: Progress) -> pl.DataFrame:
    """Worst first. `focus` is a JSON list of each suspect's `class`, `why` and any `box`."""
    find = _in_rows if is_table_project(workspace) else _in_images
    rows = [(item, json.dumps(focus)) for item, focus in find(workspace, progress).items()]
    return pl.DataFrame(rows, _FOCUSED, orient="row")


def _in_images(workspace: Workspace, progress: Progress) -> dict[str, list[dict[str, Any]]]:
    ranked = rank_suspects(workspace, progress)
    # Every box has some score; an image is queued for those that come near its worst.
    serious = (pl.col("score") > 0) & (pl.col("score") >= pl.max("score").over("item") / 2)
    worst = ranked.filter(serious, pl.int_range(pl.len()).over("item") < _MOST_AN_IMAGE)
    found: dict[str, list[dict[str, Any]]] = {}
    for row in worst.iter_rows(named=True):
        why = f"it may have been {row['kind']}"
        if row["suggested_class"] not in (None, row["class"]):
            why += f": the model sees {row['suggested_class']}"
        found.setdefault(row["item"], []).append(
            {"class": row["class"], "box": row["box"], "why": why}
        )
    return found


def _in_rows(workspace: Workspace, progress: Progress) -> dict[str, list[dict[str, Any]]]:
    fields = with_image_ids(workspace, all_rows(workspace), progress)
    rows = training_rows(
        fields, current_labels(workspace, workspace.runs.latest(), fields), [], HUMAN
    )
    if not rows.labels.height:
        raise LabelwrightError("No row has a person's label to doubt. Review or add some first.")
    flagged = find_suspects(workspace, rows, FeatureChoice(), 0, progress).flagged
    return {
        item: [{"class": label, "why": "labelled earlier, and in doubt"}]
        for item, label in flagged["id", "label"].iter_rows()
    }
