"""The clips that people are working on, kept so that an edit reads no run again."""

import threading
from collections import OrderedDict

from labelwright.store.answers import Mark, Opinion
from labelwright.store.workspace import Workspace
from labelwright.workflows.track_review.paths import ANCHORS, HAS_AREA
from labelwright.workflows.track_review.reel import (
    Reel,
    Said,
    machine_reel,
    standing_tracks,
    with_answers,
)

_CLIPS_KEPT = 4


class Reels:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._kept: OrderedDict[tuple[int, str], Reel] = OrderedDict()
        self._standing: tuple[int, dict[str, list[Said]]] = (-1, {})

    def get(self, workspace: Workspace, run: int, sequence: str) -> Reel:
        with self._lock:
            reel = self._kept.pop((run, sequence), None)
            reel = reel or machine_reel(workspace, workspace.runs.get(run), sequence)
            if list(reel.answers) != (answers := self._answers(workspace, sequence)):
                reel = with_answers(reel, answers, workspace.ontology())
            self._kept[run, sequence] = reel
            if len(self._kept) > _CLIPS_KEPT:
                self._kept.popitem(last=False)
            return reel

    def opinion_on(self, workspace: Workspace, item: str) -> Opinion:
        """What answers on whole tracks say of one frame. The machine's boxes have given way."""
        clips = [at for at in workspace.sequences.of_item(item) if self._answers(workspace, at[0])]
        if not (clips and (run := workspace.runs.latest())):
            return Opinion()
        (sequence, frame), boxes, rejected = clips[0], [], []
        judged = self.get(workspace, run.id, sequence).boxes.filter(HAS_AREA, frame=frame)
        for row in judged.drop_nulls("right").iter_rows(named=True):
            if row["right"]:
                box = row["x1"], row["y1"], row["x2"], row["y2"]
                boxes.append(Mark(name=row["class"], box=box, ignore=not row["observed"]))
            if row["was_class"]:
                x1, y1, x2, y2 = (row[corner] for corner in ANCHORS)
                rejected.append(Mark(name=row["was_class"], box=(x1, y1, x2, y2)))
        return Opinion(boxes=tuple(boxes), rejected=tuple(rejected))

    def _answers(self, workspace: Workspace, sequence: str) -> list[Said]:
        with self._lock:
            if self._standing[0] != (version := workspace.answers.version()):
                self._standing = version, standing_tracks(workspace)
            return self._standing[1].get(sequence, [])
