"""The clips that people are working on, kept so that an edit reads no run again."""

import threading
from collections import OrderedDict

from labelwright.store.answers import Mark, Opinion
from labelwright.store.workspace import Workspace
from labelwright.workflows.track_review.paths import ANCHORS, HAS_AREA
from labelwright.workflows.track_review.reel import (
    Reel,
    machine_reel,
    standing_tracks,
    with_answers,
)

_CLIPS_KEPT = 4


class Reels:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[tuple[int, str], tuple[int, Reel]] = OrderedDict()

    def get(self, workspace: Workspace, run: int, sequence: str) -> Reel:
        with self._lock:
            version = workspace.answers.version()
            read_at, reel = self._kept.pop((run, sequence), None) or (
                -1,
                machine_reel(workspace, workspace.runs.get(run), sequence),
            )
            if read_at != version:
                answers = standing_tracks(workspace).get(sequence, [])
                reel = with_answers(reel, answers, workspace.ontology())
            self._kept[run, sequence] = version, reel
            if len(self._kept) > _CLIPS_KEPT:
                self._kept.popitem(last=False)
            return reel

    def opinion_on(self, workspace: Workspace, item: str) -> Opinion:
        """What answers on whole tracks say of one frame."""
        run, clips = workspace.runs.latest(), workspace.sequences.of_item(item)
        if not (run and clips):
            return Opinion()
        reel = self.get(workspace, run.id, clips[0][0])
        boxes, rejected = [], []
        judged = reel.boxes.filter(HAS_AREA, frame=clips[0][1]).drop_nulls("right")
        for row in judged.iter_rows(named=True):
            mark = Mark(name=row["class"], box=(row["x1"], row["y1"], row["x2"], row["y2"]))
            if row["right"]:
                boxes.append(mark.model_copy(update={"ignore": not row["observed"]}))
            if row["was_class"]:
                x1, y1, x2, y2 = (row[corner] for corner in ANCHORS)
                rejected.append(Mark(name=row["was_class"], box=(x1, y1, x2, y2)))
        return Opinion(boxes=tuple(boxes), rejected=tuple(rejected))
