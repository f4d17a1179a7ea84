"""The verbs that put people in the loop."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import overload

import polars as pl

from labelwright import verbs
from labelwright.project.base import Base, PathLike
from labelwright.review.server import ReviewServer, serve
from labelwright.store.workspace import open_workspace


class Reviewing(Base):
    """None of these takes the project's lock, so people can work while a model runs."""

    def pick(
        self,
        budget: int = 50,
        *,
        strategy: str | None = None,
        seed: int = 0,
        overlap: int = 1,
        replace: bool = False,
        random_share: float | None = None,
        sample: int | None = None,
        boxes: bool = False,
        examples: PathLike | Iterable[PathLike | int] = (),
        threshold: float | None = None,
        window: float | None = None,
        events: PathLike | None = None,
    ) -> verbs.PickResult:
        """Queue items for people. `replace` withdraws what is still waiting.

        `strategy` is one name, or a schedule such as `k-center:2,margin+badge`.
        """
        given = examples if isinstance(examples, Iterable) else [examples]
        options = verbs.PickOptions(
            *(budget, strategy, seed, overlap, replace, random_share, sample, boxes),
            examples=_listed(examples) if isinstance(examples, str) else tuple(map(str, given)),
            threshold=threshold,
            window=window,
            events=None if events is None else Path(events).expanduser(),
        )
        with open_workspace(self.folder, "read") as workspace:
            return verbs.pick(workspace, options, self._progress)

    @overload
    def review(self, *, port: int | None = None, blind: bool = False) -> ReviewServer: ...

    @overload
    def review(self, *, answers: PathLike, reviewer: str | None = None) -> verbs.AnswersResult: ...

    def review(
        self,
        *,
        answers: PathLike | None = None,
        reviewer: str | None = None,
        port: int | None = None,
        blind: bool = False,
    ) -> ReviewServer | verbs.AnswersResult:
        """Serve the page in the background, or simulate the queue's `answers` from labels."""
        with open_workspace(self.folder, "read") as workspace:
            if answers is not None:
                return verbs.simulate(workspace, Path(answers).expanduser(), reviewer)
            waiting = len(workspace.queues.waiting())
        return serve(self.folder, waiting, port, blind)

    def tracks(self, sequence: str | None = None) -> pl.DataFrame:
        """A row for each track of the last run, as reviewers have left it."""
        with open_workspace(self.folder, "read") as workspace:
            return verbs.tracks(workspace, sequence)

    def review_track(
        self,
        track: int,
        *,
        sequence: str | None = None,
        right: bool | None = None,
        name: str | None = None,
        split: int | None = None,
        join: int | None = None,
        boxes: Mapping[int, Sequence[float]] | None = None,
        reviewer: str = "python",
    ) -> pl.DataFrame:
        """Answer one of `tracks`, and give its clip's tracks as they then stand.

        `split` is the first frame of a second part, `join` another track, and `boxes` key frames.
        """
        changes = verbs.TrackChanges(join, boxes or None, split, right, name)
        with open_workspace(self.folder, "read") as workspace:
            return verbs.review_track(workspace, sequence, track, changes, reviewer)

    def send_queue(self, out: PathLike, *, format: str, blind: bool = False) -> verbs.SendResult:
        """Write the waiting images for `cvat` or `label-studio`."""
        with open_workspace(self.folder, "read") as workspace:
            return verbs.send(workspace, Path(out).expanduser(), format, blind, self._progress)

    def receive_answers(
        self, path: PathLike, *, reviewer: str | None = None, finished: bool = False
    ) -> verbs.AnswersResult:
        """Read that tool's export. `finished` vouches that every image in it was checked."""
        with open_workspace(self.folder, "read") as workspace:
            return verbs.receive(workspace, Path(path).expanduser(), reviewer, finished)


def _listed(text: str) -> tuple[str, ...]:
    """Parted at commas, unless it is one file's name."""
    parts = [text] if os.path.isfile(text) else text.split(",")  # noqa: PTH113 (never raises)
    return tuple(part.strip() for part in parts if part.strip())
