"""The clips that people are working on, kept so that an edit reads no run again."""

import threading
from collections import OrderedDict

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.class_history import is_removed
from labelwright.store.answers import Mark, Opinion
from labelwright.store.workspace import Workspace
from labelwright.workflows.track_review.clip_tracks import (
    IS_OPEN,
    ClipTracks,
    machine_tracks,
    with_answers,
)
from labelwright.workflows.track_review.paths import ANCHORS, HAS_AREA
from labelwright.workflows.track_review.standing import ReviewedTrack, TrackAnswers

_CLIPS_KEPT = 4


class ClipCache:
    """A cache of the clips last asked for, which follows new answers. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._kept: OrderedDict[tuple[int | None, str], tuple[ClipTracks, list[ReviewedTrack]]]
        self._kept = OrderedDict()
        self._stored: tuple[int, TrackAnswers] | None = None

    def get(self, workspace: Workspace, run: int | None, sequence: str) -> ClipTracks:
        """A clip as that run labelled it and people have left it. None stands for no run."""
        with self._lock:
            clip, applied = self._kept.pop((run, sequence), None) or (
                machine_tracks(workspace, workspace.runs.get(run) if run else None, sequence),
                [],
            )
            stored = self._answers(workspace)
            if applied != (given := stored.about(sequence)):
                clip = with_answers(workspace, clip, stored)
            self._kept[run, sequence] = clip, given
            if len(self._kept) > _CLIPS_KEPT:
                self._kept.popitem(last=False)
            return clip

    def opinion_on(self, workspace: Workspace, item: str) -> Opinion:
        """What answers on whole tracks say of one frame. The machine's boxes have given way."""
        stored = self._answers(workspace)
        places = [at for at in workspace.sequences.of_item(item) if stored.about(at[0])]
        if not places:
            return Opinion()
        (sequence, frame), run = places[0], workspace.runs.latest()
        clip = self.get(workspace, run.id if run else None, sequence)
        boxes = [
            Mark(name=name, box=box, ignore=not observed)
            for name, observed, *box in clip.boxes.filter(HAS_AREA, "right", frame=frame)
            .select("class", "observed", *CORNERS)
            .rows()
        ]
        shown = pl.concat([clip.judged, clip.displaced.filter(~IS_OPEN)])
        turned_down = shown.filter(HAS_AREA, frame=frame).drop_nulls("was_class")
        rows = turned_down.select("was_class", *ANCHORS).unique(maintain_order=True).rows()
        rejected = [Mark(name=name, box=box) for name, *box in rows if not is_removed(name)]
        return Opinion(boxes=tuple(boxes), rejected=tuple(rejected))

    def _answers(self, workspace: Workspace) -> TrackAnswers:
        with self._lock:
            version = workspace.answers.version()
            if self._stored is None or self._stored[0] != version:
                self._stored = version, TrackAnswers(workspace)
            return self._stored[1]
