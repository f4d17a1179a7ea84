"""One clip's tracks as they stand: a run's, with people's answers in their place."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import polars as pl

from labelwright.annotations.track_paths import ANCHORS, HAS_AREA, PATH, interpolated, without_gaps
from labelwright.core.boxes import CORNERS
from labelwright.core.class_history import is_removed
from labelwright.core.labels import REJECTED
from labelwright.core.tables import conformed
from labelwright.detection.tracks.answers import (
    ClipAnswers,
    ReviewedTrack,
    TrackAnswers,
    distinct_frames,
    in_current_names,
)
from labelwright.detection.tracks.matching import main_tracks, matched
from labelwright.methods.tracking.clips import USUAL_RATE
from labelwright.store import census
from labelwright.store.answers import Mark, Opinion
from labelwright.store.current_run import current_run
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

TRACK_BOXES = pl.Schema(
    {
        **{name: kind for name, kind in PATH.items() if name != "item"},
        "track": pl.Int32(),
        # The run's label that the row is, or that it stands in for, with its score and best guess.
        "label": pl.Int32(),
        "score": pl.Float32(),
        "keep": pl.Boolean(),
        # Its place among the clip's `answers`.
        "answer": pl.Int32(),
        # On a frame that was added to the clip after the person answered its track.
        "implied": pl.Boolean(),
        # Changed since it was read, and so still to be saved.
        "edited": pl.Boolean(),
    }
)
IS_OPEN = pl.col("right").is_null()
# What is left of a run's track beside a person's needs this many observed boxes to be kept.
_FEWEST_BOXES = 4
_NEVER = 2**31 - 1
_CLIPS_KEPT = 4


@dataclass(frozen=True)
class ClipTracks:
    """The tracks of one clip. The page, `tracks`, `explain` and every export read ids from here."""

    sequence: str
    rate: float
    size: tuple[int, int] | None
    frames: pl.DataFrame
    """`frame` and `item`, in order. Of identical frames, the first stands for all."""
    machine: pl.DataFrame
    """The run's own boxes. TRACK_BOXES."""
    boxes: pl.DataFrame
    """TRACK_BOXES. A track has at most one on a frame."""
    answers: Sequence[ReviewedTrack] = ()
    retired: frozenset[int] = frozenset()
    """Ids that people's work has used up, though no track here has them."""
    judged: pl.DataFrame = field(default_factory=TRACK_BOXES.to_frame)
    """The stored boxes that have a verdict, even those of a class that was removed. TRACK_BOXES."""
    displaced: pl.DataFrame = field(default_factory=TRACK_BOXES.to_frame)
    """The run's boxes that answers have taken, with each one's `track`, `class` and verdict."""

    @property
    def spare_id(self) -> int:
        """An id above that of every track, past or present."""
        return max(_last_id(self.boxes), _last_id(self.machine), *self.retired) + 1


def tracked_sequences(run: Run | None) -> list[str]:
    """The names of the clips that a run tracked."""
    return run.tracked_sequences if run else []


def machine_tracks(workspace: Workspace, run: Run | None, sequence: str) -> ClipTracks:
    """A clip as a run labelled it, without people's answers."""
    known, frames = workspace.sequences.get(sequence), distinct_frames(workspace, sequence)
    boxes = TRACK_BOXES.to_frame()
    if run:
        labels = (
            run.scan("labels")
            .filter(pl.col("track").is_not_null() | (pl.col("state") != REJECTED))
            .select(
                *("item", "label", "class", *CORNERS, "box3d", "observed", "track", "score", "keep")
            )
            .join(frames.lazy(), on="item")
            .collect()
        )
        labels = in_current_names(labels, workspace.ontology(), ["class"]).with_columns(
            pl.col("observed").fill_null(True),
            **dict(zip(ANCHORS, CORNERS, strict=True)),
            was_class="class",
            key=False,
            implied=False,
            edited=False,
        )
        boxes = conformed(labels, TRACK_BOXES).sort("frame", "label")
    size = workspace.sequences.size(known) if known else None
    return ClipTracks(sequence, (known and known.fps) or USUAL_RATE, size, frames, boxes, boxes)


def with_answers(workspace: Workspace, clip: ClipTracks, stored: TrackAnswers) -> ClipTracks:
    """A clip with people's tracks in place of the run's boxes of the same objects.

    A person's track has the frames, boxes and id that they left it with, whatever the run found.
    """
    given, answers = stored.about(clip.sequence), stored.on(workspace, clip.sequence)
    if not answers.tracks:
        return ClipTracks(
            clip.sequence, clip.rate, clip.size, clip.frames, clip.machine, clip.machine
        )
    ids, used = _answered_ids(workspace, clip, stored, given, answers)
    answered = _with_added_frames(answers.boxes, clip.frames)
    pairs = matched(answered, clip.machine, clip.rate)
    theirs = clip.machine[pairs["theirs"]].with_columns(pairs["own", "answer"].get_columns())
    verdicts = answered.group_by("answer").agg(
        verdict=pl.col("right").first(), first=pl.col("frame").min(), last=pl.col("frame").max()
    )

    # On a frame that the person never saw, the run's box is better than a guess.
    judged = answered.with_row_index("own").filter(~IS_OPEN)
    found = theirs.filter("observed").join(
        judged.filter("implied").select("own", "class", "right", "implied"), on="own"
    )
    found = found.with_columns(
        pl.col("class_right").alias("class"), right="right_right", implied="implied_right"
    )
    judged = judged.join(found, on="own", how="anti").join(
        theirs.select("own", "label", "score", "keep"), on="own", how="left"
    )
    # A split says only which track each box is in, so the boxes stay the run's.
    regrouped = theirs.join(verdicts.filter(pl.col("verdict").is_null()), on="answer")
    regrouped = regrouped.sort("own", nulls_last=True).unique(["answer", "frame"], keep="first")
    own = pl.concat(
        conformed(part, TRACK_BOXES) for part in (judged, found, regrouped)
    ).with_columns(
        track=pl.col("answer").replace_strict(dict(enumerate(ids)), return_dtype=pl.Int32),
        edited=False,
    )
    whole = own.select("answer", "track", "class", "right").unique("answer")
    displaced = theirs.drop("track", "class", "right").join(whole, on="answer")
    shown = own.filter(~pl.col("class").is_in(list(filter(is_removed, own["class"].unique()))))
    taken = pairs.join(verdicts, on="answer").drop("own", "track")
    return replace(
        clip,
        boxes=pl.concat([_remainder(clip.machine, taken, used), shown.sort("track", "frame")]),
        answers=answers.tracks,
        retired=frozenset(used.difference(shown["track"])),
        judged=own.filter(~IS_OPEN),
        displaced=conformed(displaced, TRACK_BOXES),
    )


def current_tracks(
    workspace: Workspace, run: Run | None, sequence: str, stored: TrackAnswers | None = None
) -> ClipTracks:
    """A clip as a run labelled it and people have left it."""
    clip = machine_tracks(workspace, run, sequence)
    return with_answers(workspace, clip, stored or TrackAnswers(workspace))


def answered_clips(
    workspace: Workspace, run: Run | None, among: Sequence[str] | None = None
) -> list[ClipTracks]:
    """The clips in which people have answered some track, in order of name."""
    stored = TrackAnswers(workspace)
    names = (name for name in stored.sequences() if among is None or name in among)
    clips = (current_tracks(workspace, run, name, stored) for name in names)
    return [clip for clip in clips if clip.answers]


def track_table(boxes: pl.DataFrame) -> pl.DataFrame:
    """A table with a row for each track. `right` is its verdict, or null while it is open."""
    right = pl.col("right")
    return (
        boxes.drop_nulls("track")
        .group_by("track")
        .agg(
            pl.col("class").sort_by("frame").first(),
            first=pl.col("frame").min(),
            last=pl.col("frame").max(),
            boxes=pl.len(),
            observed=pl.col("observed").sum(),
            score=pl.col("score").max(),
            keep=right.fill_null(pl.col("keep")).any(),
            right=right.first(),
        )
        .sort("track")
    )


class ClipCache:
    """A cache of the clips last asked for, which follows new answers. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._kept: OrderedDict[tuple[int | None, str], tuple[ClipTracks, list[ReviewedTrack]]]
        self._kept = OrderedDict()
        self._stored: tuple[int, TrackAnswers] | None = None
        self._counted_run: int | None = None
        # By clip: the answers that were counted, the judged tracks, and those with the open ones.
        self._counts: dict[str, tuple[list[ReviewedTrack], int, int]] = {}

    def get(self, workspace: Workspace, run: int | None, sequence: str) -> ClipTracks:
        """A clip as that run labelled it and people have left it. None stands for no run."""
        with self._lock:
            if (run, sequence) not in self._kept:
                shown = current_run(workspace, run) if run else None
                self._kept[run, sequence] = machine_tracks(workspace, shown, sequence), []
            clip, applied = self._kept.pop((run, sequence))
            stored = self._answers(workspace)
            if applied != (given := stored.about(sequence)):
                clip = with_answers(workspace, clip, stored)
            self._kept[run, sequence] = clip, given
            if len(self._kept) > _CLIPS_KEPT:
                self._kept.popitem(last=False)
            return clip

    def progress(self, workspace: Workspace, run: Run) -> tuple[int, int]:
        """How many of a run's tracks are judged, and how many those and the open kept ones are."""
        with self._lock:
            if self._counted_run != run.id:
                kept = _kept_tracks(workspace, run)
                self._counts = {name: ([], 0, kept.get(name, 0)) for name in tracked_sequences(run)}
                self._counted_run = run.id
            stored = self._answers(workspace)
            for name, (counted, _, _) in self._counts.items():
                if counted != (given := stored.about(name)):
                    boxes = self.get(workspace, run.id, name).boxes.filter(HAS_AREA)
                    tracks = track_table(boxes).filter(~IS_OPEN | pl.col("keep"))
                    self._counts[name] = given, tracks["right"].count(), tracks.height
            counts = self._counts.values()
            return sum(judged for _, judged, _ in counts), sum(every for _, _, every in counts)

    def opinion_on(self, workspace: Workspace, item: str) -> Opinion:
        """What answers on whole tracks say of one frame. The machine's boxes have given way."""
        stored = self._answers(workspace)
        places = [at for at in workspace.sequences.of_item(item) if stored.about(at[0])]
        if not places:
            return Opinion()
        (sequence, frame), run = places[0], workspace.runs.latest()
        clip = self.get(workspace, run.id if run else None, sequence)
        boxes = [
            Mark(name=name, box=tuple(box), ignore=not observed)
            for name, observed, *box in clip.boxes.filter(HAS_AREA, "right", frame=frame)
            .select("class", "observed", *CORNERS)
            .rows()
        ]
        shown = pl.concat([clip.judged, clip.displaced.filter(~IS_OPEN)])
        turned_down = shown.filter(HAS_AREA, frame=frame).drop_nulls("was_class")
        rows = turned_down.select("was_class", *ANCHORS).unique(maintain_order=True).rows()
        rejected = [Mark(name=name, box=tuple(box)) for name, *box in rows if not is_removed(name)]
        return Opinion(boxes=tuple(boxes), rejected=tuple(rejected))

    def _answers(self, workspace: Workspace) -> TrackAnswers:
        with self._lock:
            version = workspace.answers.version()
            if self._stored is None or self._stored[0] != version:
                self._stored = version, TrackAnswers(workspace)
            return self._stored[1]


def _kept_tracks(workspace: Workspace, run: Run) -> dict[str, int]:
    """How many tracks a run kept in each clip."""
    frames = workspace.sequences.table().lazy()
    labels = (current_run(workspace, run.id) or run).scan("labels").filter("keep", HAS_AREA)
    tracks = labels.select("item", "track").drop_nulls().join(frames, on="item")
    return dict(tracks.group_by("sequence").agg(pl.col("track").n_unique()).collect().rows())


def _with_added_frames(answered: pl.DataFrame, frames: pl.DataFrame) -> pl.DataFrame:
    """Confirmed tracks, carried over the frames that the clip has gained between their ends."""
    answered = answered.with_columns(implied=False)
    place = pl.lit(frames["frame"]).search_sorted(pl.col("frame"))
    has_gap = (place.max() - place.min() >= pl.len()).over("answer") & pl.col("right")
    answered = answered.with_columns(has_gap=has_gap.fill_null(False))
    filled = (
        interpolated(without_gaps(path, frames)).with_columns(
            pl.col("answer", "class", "right").forward_fill(), pl.col("implied").fill_null(True)
        )
        for path in answered.filter("has_gap").partition_by("answer")
    )
    parts = (answered.filter(~pl.col("has_gap")), *filled)
    return pl.concat(conformed(part, TRACK_BOXES) for part in parts).drop(
        "track", "label", "score", "keep"
    )


def _remainder(machine: pl.DataFrame, taken: pl.DataFrame, used: set[int]) -> pl.DataFrame:
    """The run's boxes that no answer has. Each stretch beside an answer is a track of its own.

    A stretch is dropped if it is a stub, or if it is the lesser part of a rejected track and lies
    beyond that track's ends. One that leaves a rejected track earlier is on another object.
    """
    is_taken, verdict = pl.col("answer").is_not_null(), pl.col("verdict")
    rows = machine.drop("answer").with_row_index("theirs").join(taken, on="theirs", how="left")
    is_changed = pl.col("track").is_not_null() & (
        pl.col("track").is_in(list(used)) | is_taken.any().over("track")
    )
    rows = rows.with_columns(is_changed=is_changed).sort("track", "frame")
    frame, rejected = pl.col("frame"), verdict.eq_missing(False)
    # Where a run's box next to the stretch was taken, the frame that the stretch must lie beyond.
    ended = pl.when(is_taken).then(pl.when(rejected).then("last").otherwise(_NEVER)).forward_fill()
    began = pl.when(is_taken).then(pl.when(rejected).then("first").otherwise(-1)).backward_fill()
    pieces = (
        rows.filter("is_changed")
        .with_columns(
            piece=is_taken.cum_sum().over("track"),
            is_cut=is_taken.any().over("track"),
            rejected=rejected.sum().over("track"),
            is_beyond=((frame > ended) & (frame < began)).fill_null(True).over("track"),
        )
        .filter(~is_taken)
    )
    piece = ["track", "piece"]
    is_stub = pl.col("observed").sum().over(piece) < _FEWEST_BOXES
    goes_on_rejected = pl.col("is_beyond").all().over(piece) & (
        pl.len().over(piece) <= pl.col("rejected")
    )
    pieces = pieces.with_columns(
        keep=pl.col("keep") & ~(pl.col("is_cut") & (is_stub | goes_on_rejected))
    )
    names = pieces.select(piece).unique(maintain_order=True)
    ids = pl.Series(_open_ids(names["track"], used, _last_id(machine)), dtype=pl.Int32)
    pieces = pieces.join(names.with_columns(id=ids), on=piece).with_columns(track="id")
    rest = rows.filter(~pl.col("is_changed"), ~is_taken)
    return pl.concat(part.select(TRACK_BOXES.names()) for part in (rest, pieces)).sort(
        "frame", "label"
    )


def _open_ids(tracks: pl.Series, used: set[int], last: int) -> list[int]:
    """An id for each stretch of the run's `tracks`: the first free of t, t + last, t + 2 last.

    Each of the run's tracks has its own series, so answering one never renumbers another.
    """
    series = {track: count(track, last) for track in tracks}
    return [next(one for one in series[track] if one not in used) for track in tracks]


def _answered_ids(
    workspace: Workspace,
    clip: ClipTracks,
    stored: TrackAnswers,
    given: Sequence[ReviewedTrack],
    answers: ClipAnswers,
) -> tuple[list[int], set[int]]:
    """The id of each of `answers`, and every id that people's work has used in the clip."""
    own = [*answers.tracks, *(one for one in given if one.track.sequence == clip.sequence)]
    used = {number for one in own for number in (one.track.track, *one.track.retired) if number}
    older: dict[str, int] = {}
    if not all(one.track.track for one in own):
        older = _ids_at_upgrade(workspace, clip.sequence, stored)
        used.update(older.values())
    ids: dict[int, None] = {}
    for one in answers.tracks:
        # Two programs that answer at the same moment can both take the same new id.
        if (number := one.track.track or older.get(one.track.id)) is None or number in ids:
            used.add(number := max(used, default=0) + 1)
        ids[number] = None
    return list(ids), used


def _ids_at_upgrade(workspace: Workspace, sequence: str, stored: TrackAnswers) -> dict[str, int]:
    """Format 6 stored no ids, so its answers keep those of the last run that it made."""
    answers = stored.on(workspace, sequence, unnumbered=True)
    number = census.run_before_track_ids(workspace.connection)
    clip = machine_tracks(workspace, workspace.runs.get(number) if number else None, sequence)
    main = main_tracks(matched(answers.boxes, clip.machine, clip.rate))
    claims = (
        answers.boxes.group_by("answer")
        .agg(pl.col("frame").min())
        .join(main, on="answer", how="left")
        .sort("frame", "answer")
        .select("answer", track=pl.when(pl.col("track").is_first_distinct()).then("track"))
        .sort("answer")
    )
    spare = count(clip.spare_id)
    return {answers.tracks[at].track.id: track or next(spare) for at, track in claims.rows()}


def _last_id(boxes: pl.DataFrame) -> int:
    return int(boxes.select(pl.col("track").max().fill_null(0)).item())
