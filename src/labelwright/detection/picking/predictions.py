"""The boxes that machines predict, for picking, and what people's labels say of them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.active.picking.pool import Pool
from labelwright.annotations.answers import consensus_by_item
from labelwright.annotations.consensus import matched
from labelwright.core.arrays import Arrays, Floats, Ints
from labelwright.core.batch import FULL, Batch, positions
from labelwright.core.boxes import CORNER_SCHEMA, CORNERS, area, corners
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import ImageError
from labelwright.core.labels import REJECTED
from labelwright.detection.labels.batches import translator
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.methods.probability import corrected_odds, logit, sigmoid
from labelwright.pipeline.devices import runtime_of
from labelwright.store.answers import Mark
from labelwright.store.labellers import Labeller
from labelwright.store.runs import Run
from labelwright.training.settings import CONFIG_FILE, StudentConfig

PREDICTIONS = pl.Schema(
    {"item": pl.String(), "class": pl.Int32(), "score": pl.Float32(), **CORNER_SCHEMA}
)
"""`class` is a position in the pool's classes."""
_FAINTEST_OF_A_STUDENT = 0.15


def newest_student(pool: Pool) -> Labeller | None:
    """The newest student that `train` made in this project and that knows one of its classes."""
    workspace = pool.workspace
    translate = translator(workspace.ontology(), pool.classes)
    # No labeller has a score for a class without a name, so they are ranked newest first.
    own = (
        labeller
        for labeller in workspace.labellers.ranked(class_name="")
        if (folder := workspace.root / labeller.model).parent == workspace.data / "students"
        and folder.is_dir()
        and any(map(translate, labeller.classes))
    )
    return next(own, None)


def by_a_student(run: Run) -> bool:
    """Whether a student was the run's detector."""
    return run.sources[0].family == StudentConfig.model_fields["model_type"].default


def is_newer(pool: Pool, student: Labeller, run: Run | None) -> bool:
    """Whether a student is newer than the run's detector.

    That detector may be this student, or one that a loop has yet to register.
    """
    if run is None or not by_a_student(run):
        return True
    detector = run.sources[0]
    own, other = (pool.workspace.root / one.model / CONFIG_FILE for one in (student, detector))
    is_older = other.is_file() and own.stat().st_mtime < other.stat().st_mtime
    return detector.revision != student.revision and not is_older


def by_machines(pool: Pool, items: pl.Series) -> pl.DataFrame:
    """PREDICTIONS from the current labels: scored imports over the latest run, without people's."""
    labels = CurrentLabels(pool.workspace, Scope(pool.classes, only="machine", items=items))
    imports = [entry for entry in labels.datasets if entry.record.kind == "machine"]
    if labels.run and all(entry in labels.resolved for entry in imports):
        # There is nothing to lay over the run, so only a few of its columns need be read.
        return by_run(pool, labels.run, items)
    if not labels.layers:
        return PREDICTIONS.to_frame()
    return _numbered(pool, labels.boxes().drop_nulls("score").select(PREDICTIONS.names()))


def by_run(pool: Pool, run: Run, items: pl.Series) -> pl.DataFrame:
    """PREDICTIONS of one run alone."""
    boxes = run.scan_of("labels", items).filter(pl.col("state") != REJECTED)
    return _numbered(pool, boxes.select(PREDICTIONS.names()).collect(engine="streaming"))


def with_rivals(pool: Pool, run: Run | None, boxes: pl.DataFrame) -> pl.DataFrame:
    """The boxes with their sources' `discord`, and a row for each other class that one may be of.

    Only a run knows these. `discord` is the share of the sources' log-odds that cancels out.
    """
    plain = boxes.with_columns(discord=pl.lit(0, pl.Float32))
    if run is None or boxes.is_empty():
        return plain
    parts, keys = pl.col("parts"), ["item", *CORNERS]
    discord = 1 - parts.list.sum().abs() / parts.list.eval(pl.element().abs()).list.sum()
    labels = run.scan_of("labels", boxes["item"].unique()).filter(pl.col("state") != REJECTED)
    labels = labels.select(*keys, "classes", "probabilities", discord=discord.fill_nan(0))
    found = boxes.join(labels.collect(engine="streaming").unique(keys), keys, maintain_order="left")
    rivals = found.with_columns(top=pl.col("probabilities").list.max()).explode(
        "classes", "probabilities"
    )
    numbers = class_numbers(pool, rivals["classes"].drop_nulls().unique())
    number = pl.col("classes").replace_strict(numbers, default=None, return_dtype=pl.Int32)
    rivals = rivals.filter(number != pl.col("class")).with_columns(
        number.alias("class"), score=pl.col("score") * pl.col("probabilities") / pl.col("top")
    )
    tables = plain.join(found, keys, "anti"), found, rivals
    return pl.concat(one[plain.columns].cast(plain.schema) for one in tables).fill_null(0)


def by_student(pool: Pool, student: Labeller, items: pl.Series) -> pl.DataFrame:
    """PREDICTIONS of a student. An unreadable image has no boxes."""
    workspace, found = pool.workspace, [PREDICTIONS.to_frame().cast({"class": pl.String})]
    key, predict = f"sightings-{student.revision}", None
    table = workspace.items.table().filter(pl.col("item").is_in(items.implode())).drop_nulls("path")
    for row, item in enumerate(table["item"]):
        stored = workspace.cache.get(key, item)
        if stored is None:
            predict = predict or _StudentPredictor(pool, workspace.root / student.model)
            if (stored := predict(table[row])) is None:
                continue
            workspace.cache.put(key, item, stored)
            pool.progress("Predicting", row + 1, table.height)
        found.append(pl.DataFrame(stored).select(pl.lit(item).alias("item"), pl.all()))
    return _numbered(pool, pl.concat(found, how="vertical_relaxed"))


class _StudentPredictor:
    def __init__(self, pool: Pool, folder: Path) -> None:
        from labelwright.training import load_student

        self._predict = load_student(folder, runtime_of(pool.workspace).device).predict

    def __call__(self, image: pl.DataFrame) -> Arrays | None:
        columns = image["name", "path", "width", "height"].to_dict()
        try:
            boxes = self._predict(BoxDataset.build((), columns, {}))
        except ImageError:
            return None
        boxes = boxes.filter(pl.col("score") >= _FAINTEST_OF_A_STUDENT)
        numbers = {name: boxes[name].to_numpy() for name in ("score", *CORNERS)}
        return {"class": np.array(boxes["class"].to_list(), str), **numbers}


def class_numbers(pool: Pool, names: Iterable[str]) -> dict[str, int]:
    """The position in the pool's classes of each of a source's class names that is among them."""
    translate = translator(pool.workspace.ontology(), pool.classes)
    return {name: pool.classes.index(own[0]) for name in names if (own := translate(name))}


def _numbered(pool: Pool, boxes: pl.DataFrame) -> pl.DataFrame:
    known = class_numbers(pool, boxes["class"].unique())
    number = pl.col("class").replace_strict(known, default=None, return_dtype=pl.Int32)
    return boxes.with_columns(number).drop_nulls("class").cast(PREDICTIONS)


def outcomes(pool: Pool, boxes: pl.DataFrame, truth: Batch) -> Floats:
    """(B,) 1 for a box that people vouch for, 0 for one that they rule out, and else NaN."""
    outcome = np.full(boxes.height, np.nan)
    placed = boxes.with_row_index().with_columns(image=positions(boxes["item"], truth.items))
    placed = placed.filter(pl.col("image") >= 0)
    rows, images, classes = (placed[name].to_numpy() for name in ("index", "image", "class"))
    outcome[rows[truth.coverage[images, classes] == FULL]] = 0

    consensus = consensus_by_item(pool.workspace)
    for (item,), own in placed.group_by("item"):
        if item in consensus and (rejected := consensus[item].opinion.rejected):
            shown = own.select("class", *CORNERS).rows()
            marks = [Mark(name=pool.classes[row[0]], box=row[1:]) for row in shown]
            outcome[own["index"].filter(matched(marks, rejected, REJECTED_IOU))] = 0

    objects = truth.boxes.filter(~pl.col("ignore"))
    groups = images, objects["image"].to_numpy()
    pairs = close_pairs(corners(placed), corners(objects), SAME_OBJECT_IOU, groups)
    outcome[rows[pairs.first[classes[pairs.first] == truth.columns_of(objects)[pairs.second]]]] = 1
    return outcome


def corrected(boxes: pl.DataFrame, outcome: Floats, n_classes: int) -> Floats:
    """(B,) the scores, recalibrated by class, level and size on the boxes that people judged."""
    judged, classes = ~np.isnan(outcome), boxes["class"].to_numpy()
    prior, size = logit(boxes["score"].to_numpy()), np.log1p(area(corners(boxes)))
    shared = np.column_stack([np.ones(len(prior)), prior, size - size.sum() / max(len(size), 1)])
    known = prior[judged], shared[judged], classes[judged], outcome[judged]
    weights = corrected_odds(*known, n_classes)
    return sigmoid(prior + shared @ weights[:3] + weights[3:][classes])


def class_counts(truth: Batch) -> Ints:
    """(K,) how many boxes people have given."""
    columns = truth.columns_of(truth.boxes.filter(~pl.col("ignore")))
    return np.bincount(columns[columns >= 0], minlength=len(truth.classes))
