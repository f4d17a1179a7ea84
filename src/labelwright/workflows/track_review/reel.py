"""One clip's tracks as they now stand: a run's, with people's answers in their place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.labels import REJECTED
from labelwright.core.ontology import Ontology
from labelwright.core.tables import conformed
from labelwright.methods.tracking.clips import USUAL_RATE
from labelwright.store.answers import TrackAnswer
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace
from labelwright.workflows.track_review.matching import main_tracks, matched
from labelwright.workflows.track_review.paths import ANCHORS, PATH, unpacked

REEL = pl.Schema(
    {
        **PATH,
        "track": pl.Int32(),
        # The run's label that the row is, or that it stands in for, with its score and best guess.
        "label": pl.Int32(),
        "score": pl.Float32(),
        "keep": pl.Boolean(),
        # Its place among the reel's `answers`.
        "answer": pl.Int32(),
        # Changed since it was read, and so still to be saved.
        "edited": pl.Boolean(),
    }
)
IS_OPEN = pl.col("right").is_null()


@dataclass(frozen=True)
class Said:
    reviewer: str
    track: TrackAnswer


@dataclass(frozen=True)
class Reel:
    sequence: str
    rate: float
    size: tuple[int, int] | None
    frames: pl.DataFrame
    """`frame` and `item`, in order. Of identical frames, the first stands for all."""
    machine: pl.DataFrame
    """The run's own boxes. REEL."""
    boxes: pl.DataFrame
    """REEL. A track has at most one on a frame."""
    answers: Sequence[Said] = ()


def standing_tracks(workspace: Workspace) -> dict[str, list[Said]]:
    """By sequence, oldest first, without those that a later answer was made from."""
    answers = workspace.answers.standing(("track",))
    said = [Said(answer.reviewer, one) for answer in answers for one in answer.opinion.tracks]
    replaced = {earlier for one in said for earlier in one.track.replaces}
    found: dict[str, list[Said]] = {}
    for one in said:
        if one.track.id not in replaced:
            found.setdefault(one.track.sequence, []).append(one)
    return found


def tracked_sequences(run: Run | None) -> list[str]:
    return list(run.manifest.get("tracking", {}).get("sequences", ())) if run else []


def answered_reels(
    workspace: Workspace, run: Run, among: Sequence[str] | None = None
) -> list[Reel]:
    """Of the clips in which people have answered some track."""
    return [
        with_answers(machine_reel(workspace, run, sequence), answers, workspace.ontology())
        for sequence, answers in standing_tracks(workspace).items()
        if among is None or sequence in among
    ]


def machine_reel(workspace: Workspace, run: Run, sequence: str) -> Reel:
    clip = workspace.sequences.get(sequence)
    frames = workspace.sequences.table(sequence).select("frame", "item")
    frames = frames.filter(pl.col("item").is_first_distinct())
    labels = (
        run.scan("labels")
        .filter(pl.col("track").is_not_null() | (pl.col("state") != REJECTED))
        .select("item", "label", "class", *CORNERS, "box3d", "observed", "track", "score", "keep")
        .join(frames.lazy(), on="item")
        .collect()
    )
    labels = _in_current_names(labels, workspace.ontology(), ["class"]).with_columns(
        pl.col("observed").fill_null(True),
        **dict(zip(ANCHORS, CORNERS, strict=True)),
        was_class="class",
        key=False,
        edited=False,
    )
    boxes = conformed(labels, REEL).sort("frame", "label")
    size = workspace.sequences.size(clip) if clip else None
    return Reel(sequence, (clip and clip.fps) or USUAL_RATE, size, frames, boxes, boxes)


def with_answers(reel: Reel, answers: Sequence[Said], ontology: Ontology) -> Reel:
    """Each of a person's boxes takes the place of at most one of the run's."""
    paths = [
        unpacked(one.track.path).with_columns(answer=pl.lit(number, pl.Int32))
        for number, one in enumerate(answers)
    ]
    answered = pl.concat(paths).join(reel.frames, on="frame", how="semi") if paths else None
    if answered is None or answered.is_empty():
        return replace(reel, boxes=reel.machine, answers=answers)
    answered = _in_current_names(answered, ontology, ["class", "was_class"])
    pairs = matched(answered, reel.machine)
    is_taken = pl.int_range(pl.len(), dtype=pl.UInt32).is_in(pairs["theirs"].implode())
    rest = reel.machine.filter(~is_taken)
    theirs = reel.machine[pairs["theirs"]].with_columns(pairs["own"], pairs["answer"])
    judged = (
        answered.with_row_index("own")
        .filter(~IS_OPEN)
        .join(theirs.select("own", "label", "score", "keep"), on="own", how="left")
    )
    regrouped = theirs.join(judged, on="own", how="anti")
    own = pl.concat([conformed(judged, REEL), conformed(regrouped, REEL)])
    ids = _ids(own, main_tracks(pairs), rest, next_track(reel.machine))
    own = own.drop("track").join(ids, on="answer").with_columns(edited=False)
    return replace(reel, boxes=pl.concat([rest, conformed(own, REEL)]), answers=answers)


def next_track(boxes: pl.DataFrame) -> int:
    return int(boxes.select(pl.col("track").max().fill_null(0)).item()) + 1


def track_table(boxes: pl.DataFrame) -> pl.DataFrame:
    """A row a track. `right` is null until one verdict holds for all of it."""
    right = pl.col("right")
    return (
        boxes.drop_nulls("track")
        .group_by("track")
        .agg(
            pl.col("class").sort_by(IS_OPEN, "frame").first(),
            first=pl.col("frame").min(),
            last=pl.col("frame").max(),
            boxes=pl.len(),
            observed=pl.col("observed").sum(),
            score=pl.col("score").max(),
            keep=right.fill_null(pl.col("keep")).any(),
            right=pl.when(right.n_unique() == 1).then(right.first()),
        )
        .sort("track")
    )


def _ids(own: pl.DataFrame, main: pl.DataFrame, rest: pl.DataFrame, spare: int) -> pl.DataFrame:
    """An answer keeps the id of the run's track that it was made of, where that is unambiguous.

    So the boxes that a later run adds at a track's ends stay in that track.
    """
    starts = own.group_by("answer").agg(pl.col("frame").min())
    claims = starts.join(main, on="answer", how="left").sort("frame", "answer")
    placed = own.select("answer", "frame").join(main, on="answer")
    clashing = placed.join(rest, on=["track", "frame"], how="semi")["answer"]
    track = pl.col("track")
    is_heir = (
        track.is_not_null()
        & track.is_first_distinct()
        & (track.is_unique() | ~track.is_in(rest["track"].unique().implode()))
        & ~pl.col("answer").is_in(clashing.implode())
    )
    fresh = (spare - 1 + (~pl.col("heir")).cum_sum()).cast(pl.Int32)
    claims = claims.with_columns(heir=is_heir).sort("answer")
    return claims.select("answer", pl.when("heir").then(track).otherwise(fresh))


def _in_current_names(boxes: pl.DataFrame, ontology: Ontology, columns: list[str]) -> pl.DataFrame:
    names = {name for column in columns for name in boxes[column].drop_nulls().unique()}
    renamed = {name: entry.name for name in names if (entry := ontology.find(name))}
    return boxes.with_columns(pl.col(columns).replace(renamed)) if renamed else boxes
