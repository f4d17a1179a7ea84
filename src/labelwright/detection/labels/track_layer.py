"""People's tracks as a layer of their own, above every machine's labels.

A track says nothing of the objects that pass it, so it doesn't displace whatever overlaps its
boxes. Each machine's batch gives up only the boxes that `matching` finds in it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from labelwright.annotations.review_status import set_aside_note
from labelwright.core import geometry
from labelwright.core.batch import BATCH_BOXES, PARTIAL, Batch, positions
from labelwright.core.boxes import CORNERS
from labelwright.core.labels import UNRESOLVED
from labelwright.core.tables import conformed
from labelwright.detection.labels.batches import Translate
from labelwright.detection.labels.machine_masks import taking
from labelwright.detection.labels.track_sets import TrackLayer, is_run, tracked_frames
from labelwright.detection.tracks.answers import TrackAnswers
from labelwright.detection.tracks.clip_tracks import (
    IS_OPEN,
    TRACK_BOXES,
    ClipTracks,
    answered_clips,
)
from labelwright.detection.tracks.matching import matched
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

_SAME_ROW = ["item", "track", "score", *CORNERS]


def with_reviewed_tracks(
    workspace: Workspace,
    run: Run | None,
    batches: Sequence[Batch],
    classes: Sequence[str],
    translate: Translate,
    whole: bool,
    among: pl.Series | None,
) -> list[Batch]:
    """The batches, with people's tracks below people's other labels and above the machines'.

    `whole` is for a track format, in which unobserved boxes are objects. With `among`, only the
    clips that show one of those items are read.
    """
    stored = TrackAnswers(workspace)
    if not stored.standing:
        return list(batches)
    names = stored.sequences()
    if among is not None:
        frames = (workspace.sequences.table(name) for name in names)
        has_one = (one["item"].is_in(among.implode()).any() for one in frames)
        if not (names := list(compress(names, has_one))):
            return list(batches)
    clips = answered_clips(workspace, run, names)
    machines = [batch for batch in batches if batch.kind == "machine"]
    by_run = next(filter(is_run, machines), None)
    boxes = _confirmed(clips, by_run, translate, whole=whole)
    rejected = _people(clips, False, translate)
    items = pl.concat([boxes["item"], rejected["item"]]).unique().sort()
    boxes, rejected = (
        one.with_columns(image=pl.Series(positions(one["item"], items), dtype=pl.Int32))
        for one in (boxes, rejected)
    )
    held = {one.track.id: one.reviewer for clip in clips for one in clip.answers}
    notes = [f"Tracks that are as reviewers left them: {len(held)}."] if held else []
    if aside := stored.set_aside(held):
        notes.append(set_aside_note(aside))
    shown = boxes.filter(~pl.col("ignore"))
    # No detector examined the frames between key frames, and one track doesn't label a frame.
    labelled = shown["item"]
    if run and by_run and not whole:
        skipped = (
            tracked_frames(run).to_frame().join(run.answered().to_frame("item"), "item", "anti")
        )
        labelled = labelled.filter(~labelled.is_in(skipped["item"].implode()))
    layer = TrackLayer(
        *("reviewed tracks", "human", classes, items),
        coverage=np.zeros((len(items), len(classes)), np.int8),
        boxes=conformed(boxes, BATCH_BOXES),
        untouched=items.filter(~items.is_in(labelled.implode())),
        lineage={"answered_tracks": len(held), "reviewers": sorted(set(held.values()))},
        notes=notes,
        rejected=conformed(rejected, BATCH_BOXES),
        reconciled=frozenset(batch.name for batch in machines),
        spare_ids={clip.sequence: clip.spare_id for clip in clips},
    )
    layer.coverage[shown["image"].to_numpy(), layer.columns_of(shown)] = PARTIAL
    machines = [
        _run_remainder(batch, clips, whole=whole)
        if batch is by_run
        else _dataset_remainder(batch, clips, translate)
        for batch in machines
    ]
    return [*(batch for batch in batches if batch.kind != "machine"), layer, *machines]


def judged_labels(workspace: Workspace, run: Run) -> pl.DataFrame:
    """The run's labels whose track a person has judged. Columns: item, label."""
    none = pl.Schema({"item": pl.String(), "label": pl.Int32()}).to_frame()
    found = (
        clip.displaced.filter(~IS_OPEN).join(clip.frames, on="frame")[none.columns]
        for clip in answered_clips(workspace, run)
    )
    return pl.concat([none, *found])


def _on_items(clips: Sequence[ClipTracks], tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A table for each clip as one, with `item`. Of clips that share a frame, the first has it."""
    parts = (
        table.join(clip.frames, on="frame").with_columns(clip=number)
        for number, (clip, table) in enumerate(zip(clips, tables, strict=True))
    )
    return pl.concat(parts).filter(pl.col("clip") == pl.col("clip").min().over("item"))


def _people(clips: Sequence[ClipTracks], verdict: bool, translate: Translate) -> pl.DataFrame:
    """The boxes with that verdict, under the names of the wanted classes."""
    if not clips:
        return pl.DataFrame(schema={**TRACK_BOXES, "item": pl.String()})
    boxes = _on_items(clips, [clip.boxes.filter(right=verdict) for clip in clips])
    names = {name: to[0] for name in boxes["class"].unique() if (to := translate(name))}
    boxes = boxes.filter(pl.col("class").is_in(list(names)))
    return boxes.with_columns(pl.col("class").replace(names)).sort("frame", "track")


def _confirmed(
    clips: Sequence[ClipTracks], by_run: Batch | None, translate: Translate, *, whole: bool
) -> pl.DataFrame:
    """Confirmed tracks' boxes. One that is still the run's own keeps its optional columns."""
    boxes, implied = _people(clips, True, translate), pl.col("implied")
    if by_run and boxes.height:
        optional = geometry.names(of_track=False)
        extras = by_run.boxes.filter(pl.any_horizontal(pl.col(optional).is_not_null()))
        extras = taking(extras, extras["mask"])  # Confirming a track doesn't make its masks theirs.
        extras = extras.select(*CORNERS, *optional, item=by_run.items.gather(extras["image"]))
        keys = ["item", *CORNERS]
        boxes = boxes.join(extras.unique(keys), on=keys, how="left", maintain_order="left")
    hidden = ~pl.col("observed") & (not whole)
    return boxes.with_columns(
        score=pl.when(implied & pl.col("observed")).then("score"),
        state=pl.when(hidden).then(pl.lit(UNRESOLVED)),
        ignore=hidden,
        weight=pl.lit(1, BATCH_BOXES["weight"]),
        keep=True,
        contested=False,
    )


def _run_remainder(batch: Batch, clips: Sequence[ClipTracks], *, whole: bool) -> Batch:
    """The run's batch without the boxes that people judged, and with the ids that they see."""
    if not clips:
        return batch
    changes = _on_items(clips, list(map(_changes, clips))).unique(_SAME_ROW)
    boxes = batch.boxes.with_columns(item=batch.items.gather(batch.boxes["image"])).join(
        changes.select(*_SAME_ROW, "gone", "dropped", "id"),
        on=_SAME_ROW,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    # A stretch that was dropped beside a person's track may well show an object.
    dropped = pl.col("dropped").fill_null(False)
    unknown = dropped & (not whole)
    boxes = boxes.filter(pl.col("gone").ne_missing(True)).with_columns(
        track=pl.coalesce("id", "track"),
        state=pl.when(dropped).then(pl.lit(UNRESOLVED)).otherwise("state"),
        keep=pl.col("keep") & ~(dropped & whole),
        ignore=pl.col("ignore") | unknown,
        observed=pl.when(unknown).then(False).otherwise("observed"),
    )
    return replace(batch, boxes=boxes.select(BATCH_BOXES.names()))


def _changes(clip: ClipTracks) -> pl.DataFrame:
    """The run's boxes that are `gone`, that were `dropped`, or whose track has another `id`."""
    still_open = clip.boxes.filter(IS_OPEN).select("frame", "label", id="track", kept="keep")
    return (
        clip.machine.join(still_open, on=["frame", "label"], how="left")
        .with_columns(gone=pl.col("kept").is_null(), dropped=pl.col("keep") & ~pl.col("kept"))
        .filter(pl.col("gone") | pl.col("dropped") | pl.col("id").ne_missing(pl.col("track")))
    )


def _dataset_remainder(batch: Batch, clips: Sequence[ClipTracks], translate: Translate) -> Batch:
    """A machine's dataset without its boxes of the objects that people judged."""
    rows = batch.boxes.select(
        *("image", "class", *CORNERS, "track", "keep", "ignore"),
        pl.col("observed").fill_null(True),
    )
    rows, stays = rows.with_row_index("row").filter(~pl.col("ignore")), np.ones(len(rows), bool)
    for clip in clips:
        image = pl.Series(positions(clip.frames["item"], batch.items), dtype=pl.Int32)
        theirs = rows.join(clip.frames.select("frame", image=image), on="image").sort("row")
        judged = clip.judged
        if theirs.height and judged.height:
            spellings = pl.concat([judged["class"], judged["was_class"]]).drop_nulls().unique()
            names = {name: to[0] for name in spellings if (to := translate(name))}
            judged = judged.with_columns(pl.col("class", "was_class").replace(names))
            stays[theirs["row"].gather(matched(judged, theirs, clip.rate)["theirs"])] = False
    return replace(batch, boxes=batch.boxes.filter(stays))
