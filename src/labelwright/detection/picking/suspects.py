"""The `suspects` strategy for boxes: images whose human labels a model disagrees with."""

from typing import Any

import polars as pl
from numpy.random import Generator

from labelwright.active.picking.pool import Pool
from labelwright.active.picking.strategies import suspect_picks
from labelwright.core.errors import LabelwrightError
from labelwright.core.policy import Policy
from labelwright.detection.audit.suspects import rank_suspects
from labelwright.detection.imports.plan import find_imports
from labelwright.detection.imports.step import ImportDetections
from labelwright.detection.labels.truth import human_truth
from labelwright.store.current_run import current_run
from labelwright.store.items import as_items
from labelwright.store.runs import Run

_MOST_AN_IMAGE = 5


def suspect_images(pool: Pool, budget: int, generator: Generator) -> pl.DataFrame:
    """The images whose human boxes are likeliest to be missed, misplaced or misnamed."""
    ranked = pl.concat(rank_suspects(pool.workspace, pool.progress, run) for run in _runs(pool))
    ranked = ranked.sort("score", "item", descending=[True, False], maintain_order=True)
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
    return suspect_picks(pool, found, budget)


def _runs(pool: Pool) -> list[Run]:
    """Predictions on the labelled images. None of the new runs changes the project's labels.

    The latest run comes first, then imported detections, then the project's own detector.
    """
    workspace, latest = pool.workspace, current_run(pool.workspace)
    labelled = human_truth(workspace, pool.classes, pool.progress).examined
    if labelled.is_empty():
        raise LabelwrightError(
            "No image has a person's labels to check, and reviewed tracks don't count. "
            "Review some images, or add a labelled dataset."
        )
    runs: list[Run] = [latest] if latest else []

    def unpredicted() -> pl.Series:
        predicted = pl.concat([labelled.clear(), *(run.answered() for run in runs)])
        return labelled.filter(~labelled.is_in(predicted.implode()))

    ontology, policy = workspace.ontology(), workspace.file.settings.policy
    if not latest and (imports := find_imports(workspace, ontology)):
        from labelwright.detection.steps.decide import run_box_steps

        steps = [ImportDetections(imports)]
        runs.append(run_box_steps(workspace, ontology, policy, steps, "score", pool.progress, {}))
    images = workspace.items.table(unpredicted()).drop_nulls(["path", "width"]).sort("item")
    # A project that labels with imports or tracks alone may have no model that knows its classes.
    uses_detector = all(run.has_role("detector") for run in runs)
    if images.height and uses_detector:
        runs.append(_predict(pool, images))
    if not runs:
        raise LabelwrightError(
            "`suspects` checks labels against a model, and the labelled images were not found. "
            "Add their folder, or a model's detections, with `labelwright add`."
        )
    if lacking := len(unpredicted()):
        pool.notes.append(f"Labelled images not checked, as no model examined them: {lacking:,}.")
    return runs


def _predict(pool: Pool, images: pl.DataFrame) -> Run:
    """A run of the project's own models, which `label` finds cached. It changes no label."""
    # Every pick loads this module, and few need the models.
    from labelwright.detection.pipelines import document_job, photo_job
    from labelwright.detection.steps.inference import run_alone
    from labelwright.detection.steps.presets import choose

    workspace = pool.workspace
    settings, ontology = workspace.file.settings, workspace.ontology()
    registered = {labeller.name: labeller.model for labeller in workspace.labellers.ranked()}
    _, models, placement = choose(settings, registered)
    make_job = document_job if settings.regions else photo_job
    classes = [ontology.get(name) for name in pool.classes]
    job = make_job(workspace, models, placement, ontology, classes, Policy())
    return run_alone(job, as_items(images), images.height, "score", pool.progress, {})
