"""Pick the frames where offline tracking and the detector disagree, or those around events."""

from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from labelwright.active.picking.pool import NothingToRankBy, Pool, as_picks
from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.tables import table
from labelwright.detection.labels.track_layer import judged_labels
from labelwright.detection.labels.track_sets import tracked_frames
from labelwright.formats.tables.events import read_events
from labelwright.methods.tracking.clips import USUAL_RATE
from labelwright.store.current_run import current_run
from labelwright.store.queues import PICKS

_DISAGREEMENTS = ["weak_alone", "likely_alone", "unobserved", "outvoted"]
_LOW_CONFIDENCE = ["unconfirmed", "faint_track", "classes_compete"]
# Frames this close are near-duplicates, and an event reaches this far either side. In seconds.
_ALIKE, _AROUND = 1.0, 2.0
_MOST_LISTED = 5


def is_all_tracked(pool: Pool) -> bool:
    """Whether every item of the pool is a frame that the latest run tracked."""
    tracked = tracked_frames(current_run(pool.workspace))
    return bool(len(tracked)) and pool.items["item"].is_in(tracked.implode()).all()


def by_offline_tracking(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    """The `hindsight` strategy: frames where the tracks and the frame's own boxes disagree."""
    frames = _frames(pool)
    if not frames["doubt"].sum():
        raise NothingToRankBy("a clip on which `label` has left some doubt")
    picked = frames[_spread(frames, frames["doubt"].to_numpy(), budget)]
    pool.notes.append(f"The most doubtful stretches: {_stretches(picked)}.")
    how = pl.when(pl.col("disagrees")).then(pl.lit("hindsight")).otherwise(pl.lit("low confidence"))
    return table(PICKS, picked.select("item", how=how).to_dict(), {"probability": 1.0})


def near_events(pool: Pool, budget: int, generator: np.random.Generator) -> pl.DataFrame:
    """The `events` strategy: each event's own frame, then the most doubtful frames around it."""
    if pool.options.events is None:
        raise LabelwrightError("`events` needs a table of moments: --events FILE.")
    frames, events = _frames(pool), read_events(pool.options.events)
    if frames.is_empty():
        raise LabelwrightError("Events are moments in clips, and the project has none. Add one.")
    clips = {name: own for (name,), own in frames.with_row_index("row").group_by("sequence")}
    near, nearest, beyond = np.zeros(frames.height, bool), [], []
    for place, clip, start, end, in_frames in events.iter_rows():
        own = clips[_named(clip, sorted(map(str, clips)), place)]
        times, numbers, rows = (own[name].to_numpy() for name in ("time", "frame", "row"))
        if in_frames:
            pace = np.ptp(times) / np.ptp(numbers) if len(own) > 1 else 1 / USUAL_RATE
            span = np.array([start, end])
            start, end = (
                np.interp(span, numbers, times) + (span - span.clip(*numbers[[0, -1]])) * pace
            )
        away = np.maximum(start - times, times - end).clip(0)
        if away.min() > _AROUND:
            beyond.append(place)
            continue
        near[rows[away <= _AROUND]] = True
        nearest.append(int(rows[away.argmin()]))
    if not nearest:
        raise LabelwrightError(
            f"No event of {pool.options.events} lies within a clip. Give times in seconds from "
            "the clip's start, or frame numbers."
        )
    if beyond:
        pool.notes.append(f"Events outside their clip: {len(beyond)}; the first is {beyond[0]}.")
    doubt = frames["doubt"].to_numpy()
    merit = near * (1 + doubt / (1 + doubt))
    first = sorted(set(nearest), key=lambda row: (-doubt[row], row))
    return as_picks(frames["item"].gather(_spread(frames, merit, budget, first)), "event")


def _frames(pool: Pool) -> pl.DataFrame:
    """Each frame of a clip, in order, with its `doubt` and whether it is `free` or `seen`."""
    frames = pool.workspace.sequences.table().unique("item", keep="first", maintain_order=True)
    run = current_run(pool.workspace)
    doubts = pl.DataFrame(schema={"item": pl.String, "doubt": pl.Float64, "disagrees": pl.Boolean})
    if run and run.is_tracked:

        def has(reasons: list[str]) -> pl.Expr:
            return pl.any_horizontal(map(pl.col("reasons").list.contains, reasons))

        disagrees, unsure = has(_DISAGREEMENTS), has(_LOW_CONFIDENCE)
        judged = judged_labels(pool.workspace, run).lazy()
        still_open = run.scan("labels").join(judged, on=["item", "label"], how="anti")
        labels = still_open.filter(disagrees | unsure).group_by("item")
        # A box that is merely unsure counts for its chance of being wrong, at most a half.
        chance = pl.min_horizontal("score", 1 - pl.col("score")).cast(pl.Float64)
        doubt = pl.when(disagrees).then(1.0).otherwise(chance).sum()
        doubts = labels.agg(doubt=doubt, disagrees=disagrees.any()).collect()
    first = pl.col("frame").min().over("sequence")
    return frames.join(doubts, on="item", how="left", maintain_order="left").with_columns(
        pl.col("time").fill_null((pl.col("frame") - first.clip(upper_bound=1)) / USUAL_RATE),
        pl.col("doubt").fill_null(0).round(6),
        free=pl.col("item").is_in(pool.items["item"].implode()),
        seen=pl.col("item").is_in(pool.seen.implode()),
    )


def _spread(
    frames: pl.DataFrame, merit: Floats, budget: int, first: list[int] | None = None
) -> list[int]:
    """The rows `first`, then the best; each pick, like each answer, discounts its neighbours."""
    # One time line for all clips, with room between them.
    times = frames["time"].to_numpy()
    times = times + frames["sequence"].rle_id().to_numpy() * (np.ptp(times) + 2 * _ALIKE)
    merit, nearest = merit * frames["free"].to_numpy(), np.ones(len(times))

    def discount(row: int) -> None:
        around = slice(*np.searchsorted(times, [times[row] - _ALIKE, times[row] + _ALIKE]))
        apart = (np.abs(times[around] - times[row]) / _ALIKE).clip(1e-6)
        nearest[around] = np.minimum(nearest[around], apart)
        nearest[row] = 0

    picked = [row for row in first or () if merit[row]][:budget]
    for row in (*frames["seen"].arg_true(), *picked):
        discount(row)
    while len(picked) < budget and (left := merit * nearest**2).any():
        picked.append(int(left.argmax()))
        discount(picked[-1])
    return picked


def _stretches(picked: pl.DataFrame) -> str:
    """Picks that follow one another within a few seconds, by how much doubt they hold."""
    apart = (pl.col("time").diff().over("sequence") > _AROUND).fill_null(True)
    stretches = (
        picked.sort("sequence", "frame")
        .group_by("sequence", apart.cum_sum(), maintain_order=True)
        .agg(pl.sum("doubt"), first=pl.min("frame"), last=pl.max("frame"))
        .sort("doubt", descending=True, maintain_order=True)
    )
    names = (
        f"{sequence} frame {first}" if first == last else f"{sequence} frames {first} to {last}"
        for sequence, first, last in stretches["sequence", "first", "last"].rows()
    )
    return listed(names, _MOST_LISTED) or "none is left"


def _named(clip: str | None, names: list[str], place: str) -> str:
    """The clip with this name, or this video's, in any case. A spreadsheet may make 1 of 0001."""
    if clip in names or (clip is None and len(names) == 1):
        return clip or names[0]
    by_key = defaultdict(list)
    for name in names:
        by_key[name.casefold().lstrip("0")].append(name)
    file = PurePosixPath((clip or "").replace("\\", "/").casefold())
    for key in (file.name, file.stem) if clip else ():
        if len(found := by_key[key.lstrip("0")]) == 1:
            return found[0]
    problem = f"there is no clip {clip!r}" if clip else "it names no clip"
    raise LabelwrightError(
        f"{place}: {problem}. Give a `clip` column with one of: {listed(names)}."
    )
