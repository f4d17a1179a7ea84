"""`check` for boxes: copies among the images, and what is odd or missing in their labels."""

import numpy as np
import polars as pl

from labelwright.annotations.answers import gold_items
from labelwright.core.batch import FULL, positions
from labelwright.core.boxes import CORNERS
from labelwright.core.columns import lists_of
from labelwright.core.progress import Progress
from labelwright.core.tables import conformed
from labelwright.detection.audit.held_out import run_for_a_summary
from labelwright.detection.audit.suspects import rank_suspects
from labelwright.detection.labels.current import CurrentLabels
from labelwright.formats.naming import split_in
from labelwright.ingest import scanning
from labelwright.ingest.near_duplicates import count_uncompared, near_duplicates
from labelwright.methods.odd_boxes import HEIGHT, SIZE, WIDTH, repeats, size_findings
from labelwright.store.findings import FLAGGED, Inspection
from labelwright.store.workspace import Workspace

_LIKELY_WRONG = 0.5
# A file's last folders and its name, which outlast a move of the dataset.
_ENDING = pl.col("path").str.replace_all("\\", "/", literal=True).str.extract(r"((?:/[^/]*){0,3})$")
_LABELS = {"item": pl.String, "class": pl.String, "split": pl.String, "size": pl.Float32}


def inspect(workspace: Workspace, progress: Progress, learn: bool) -> Inspection:
    """What there is to find in the images that are not excluded, and in their current labels.

    The labels of gold, and of images that wait for a blind audit, are not looked at.
    """
    notes = scanning.refresh_unless_busy(workspace, progress)
    view, entries = CurrentLabels(workspace), _imported_splits(workspace)
    labelled = pl.Series([], dtype=pl.String) if view.is_empty else view.merged.merged.items
    apart = pl.Series(workspace.items.identities.replaced(), dtype=pl.String)
    apart = pl.concat([apart, workspace.actions.excluded()])
    chosen = workspace.actions.splits().select("item", chosen="split")
    gold = gold_items(workspace)
    blind = pl.Series(list(workspace.queues.hidden_items()), dtype=pl.String)
    items = (
        view.item_table.filter(pl.col("path").is_not_null() | _is_in(labelled), ~_is_in(apart))
        .join(chosen, "item", "left", maintain_order="left")
        .join(entries.unique("item", keep="first"), "item", "left", maintain_order="left")
        .with_columns(split=pl.coalesce("chosen", "split"), sealed=_is_in(pl.concat([gold, blind])))
        .drop("ending")
    )
    copies = _copies(workspace, view, items, entries, progress)
    if unread := count_uncompared(workspace, items.drop_nulls("path")["item"]):
        notes.append(f"Images not compared, as they cannot be read: {unread:,}.")
    if sealed := items["sealed"].sum():
        notes.append(f"Gold and blind audit images, whose labels are not checked: {sealed:,}.")
    shown = items.filter(~pl.col("sealed")).with_columns(path=pl.coalesce("path", "name"))
    if view.is_empty:
        gaps = dict.fromkeys(workspace.ontology().names, shown.height)
        nothing = pl.DataFrame(schema=_LABELS), copies, FLAGGED.to_frame()
        return Inspection(items.height, shown.height, gaps, *nothing, notes)

    boxes = view.boxes().filter("keep", ~pl.col("ignore"))
    boxes = boxes.select("item", "image", "class", "score", *CORNERS)
    boxes = boxes.join(shown["item", "path", "split", "width", "height"], "item")
    # Of two boxes on one object, the one to keep comes first.
    boxes = boxes.sort("image", "score", *CORNERS, descending=[False, True, *[False] * 4])
    sized = boxes.with_columns(detail=pl.format("{} x {} px", _rounded(WIDTH), _rounded(HEIGHT)))
    gapped, gaps, unlabelled = _gaps(workspace, view, shown)
    found = [
        sized.filter(repeats(boxes)).with_columns(finding=pl.lit("repeated_box")),
        sized.with_columns(size_findings(boxes)).drop_nulls("finding"),
        _suspects(workspace, view, shown, notes, progress, learn),
        gapped,
    ]
    sizes = pl.when(pl.col("width").is_not_null()).then(SIZE)
    labels = boxes.select("item", "class", "split", size=sizes)
    flagged = pl.concat(conformed(one, FLAGGED).cast(FLAGGED) for one in found)
    return Inspection(items.height, unlabelled, gaps, labels, copies, flagged, notes)


def _is_in(items: pl.Series) -> pl.Expr:
    return pl.col("item").is_in(items.implode())


def _rounded(pixels: pl.Expr) -> pl.Expr:
    return pixels.round().cast(pl.Int64, strict=False)


def _imported_splits(workspace: Workspace) -> pl.DataFrame:
    """Each `item` and file `ending` with each `split` that its most trusted dataset gives it."""
    store = workspace.datasets
    stored = sorted(store.all(), key=lambda one: (one.record.kind == "machine", -one.id))
    parts = [pl.DataFrame(schema=dict.fromkeys(("item", "ending", "split"), pl.String))]
    for one in stored:
        split = pl.coalesce("split", pl.lit("gold")) if one.record.kind == "gold" else "split"
        own = store.scan(one, "images").select(ending=_ENDING, split=split).collect()
        own = own.select(store.members(one), "ending", "split").drop_nulls("split")
        parts.append(own.join(pl.concat(parts), ["item", "ending"], "anti", maintain_order="left"))
    entries = pl.concat(parts).unique(maintain_order=True)
    # A lone validation or test file has no splits that an export would keep.
    return entries.clear() if set(entries["split"]) in ({"val"}, {"test"}) else entries


def _copies(
    workspace: Workspace,
    view: CurrentLabels,
    items: pl.DataFrame,
    entries: pl.DataFrame,
    progress: Progress,
) -> pl.DataFrame:
    """Every file of each image that has a copy or two splits, the best copy first.

    The best is gold, or else one that people labelled, or else the largest.
    """
    groups = near_duplicates(workspace, items, progress)
    in_two_splits = entries.filter(pl.col("item").is_duplicated())["item"]
    files = workspace.items.files_of_copies(pl.concat([groups["item"], in_two_splits]))
    files = (
        files.with_row_index("added").with_columns(ending=_ENDING).join(items.drop("path"), "item")
    )
    files = files.join(groups, "item", "left")
    files = files.join(entries.rename({"split": "own"}), ["item", "ending"], "left")
    # Where no dataset gives a split, a folder such as `train` does.
    folders = [split_in(*filter(str.isalnum, ending.split("/")[:-1])) for ending in files["ending"]]
    layers = [] if view.is_empty else view.layers
    by_people = [one.examined for one in layers if one.kind == "human"]
    files = files.with_columns(
        group=pl.coalesce("copy", "item"),
        split=pl.coalesce("chosen", "own", "split", pl.Series(folders, dtype=pl.String)),
        by_people=_is_in(pl.concat([items["item"].clear(), *by_people])),
        pixels=pl.col("width").cast(pl.Int64) * pl.col("height"),
    )
    merits = "sealed", "by_people", "pixels", "bytes"
    ranked = files.sort(*merits, "added", descending=[*[True] * 4, False], nulls_last=True)
    return conformed(ranked, FLAGGED)


def _gaps(
    workspace: Workspace, view: CurrentLabels, items: pl.DataFrame
) -> tuple[pl.DataFrame, dict[str, int], int]:
    """The images with a gap, how many lack each class, and how many have no labels at all."""
    merged = view.merged.merged
    rows = positions(items["item"], merged.items)
    # The frames between key frames are left to the tracker.
    is_frame = items["item"].is_in(workspace.sequences.table()["item"].implode()).to_numpy()
    counted = (rows >= 0) | ~is_frame
    coverage = np.vstack([merged.coverage, np.zeros((1, len(merged.classes)), np.int8)])[rows]
    is_gap = (coverage < FULL) & counted[:, None]
    has_gap = is_gap.any(axis=1)
    lacking = lists_of(is_gap[has_gap], list(merged.classes), pl.String())
    more = (lacking.list.len() > 4).replace_strict({True: " and more", False: ""})
    detail = "Not examined for " + lacking.list.head(4).list.join(", ") + more.cast(pl.String)
    gapped = items.filter(has_gap).with_columns(finding=pl.lit("gap"), detail=detail).drop("group")
    counts = dict(zip(merged.classes, is_gap.sum(axis=0).tolist(), strict=True))
    return gapped, counts, int((counted & ~coverage.any(axis=1)).sum())


def _suspects(
    workspace: Workspace,
    view: CurrentLabels,
    items: pl.DataFrame,
    notes: list[str],
    progress: Progress,
    learn: bool,
) -> pl.DataFrame:
    """People's boxes that the models find likelier wrong than right."""
    if not any(layer.kind == "human" for layer in view.layers):
        return FLAGGED.to_frame()
    if not (run := run_for_a_summary(workspace, progress, notes, learn=learn)):
        return FLAGGED.to_frame()
    ranked = rank_suspects(workspace, progress, run).filter(pl.col("score") >= _LIKELY_WRONG)
    is_other = pl.col("suggested_class") != pl.col("class")
    seen = pl.when(is_other).then(": the model sees " + pl.col("suggested_class"))
    return ranked.join(items.drop("group"), "item", maintain_order="left").with_columns(
        *(pl.col("box").list.get(place).alias(name) for place, name in enumerate(CORNERS)),
        finding=pl.lit("suspect"),
        detail=pl.concat_str(pl.lit("May be "), "kind", seen, ignore_nulls=True),
    )
