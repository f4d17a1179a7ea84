"""Relabel in the background as answers come in."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.review.jobs import Job, Jobs, JobStatus, Priority
from labelwright.store.locks import in_background, is_wanted
from labelwright.store.loops import Loops
from labelwright.store.workspace import DATA_FOLDER, SETTINGS_NAME, Workspace, open_workspace

KIND = "learn"
FEWEST_ANSWERS = 5
_SECONDS_BETWEEN_LOOKS = 2
_SECONDS_OF_QUIET = 30


class LearningState(BaseModel):
    """Whether the app learns from answers, and how many it has yet to learn from."""

    on: bool
    pending: int
    paused: str | None
    """Why it can't learn from this project as it stands."""


class Learner:
    """A thread that queues a relabelling after every few answers, or when the answers pause.

    It watches the database, so answers count wherever they were given.
    """

    def __init__(self, root: Path, jobs: Jobs, project_type: Callable[..., Any], on: bool) -> None:
        self._root, self._jobs, self._project_type = root, jobs, project_type
        self.state = LearningState(on=on, pending=0, paused=None)
        self._learned = self._version = self._answered = 0
        self._stamp: object = None
        self._answered_at = self._rested_at = 0.0
        self._busy = self._gave_way = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def start(self) -> None:
        """Start watching. Earlier answers wait for the first new one."""
        with suppress(LabelwrightError), open_workspace(self._root, "read") as workspace:
            self._learned = self._version = workspace.answers.version()
        self._thread.start()

    def stop(self) -> None:
        """Stop watching."""
        self._stopped.set()
        self._thread.join()

    def switch(self, on: bool) -> None:
        """Turn learning on or off. Off also stops a relabelling that is under way."""
        self.state.on = on
        if not on and (job := self._jobs.latest(KIND)) and not job.has_ended:
            self._gave_way = True
            self._jobs.cancel(job.id)

    def _watch(self) -> None:
        while not self._stopped.wait(0.2 if self._busy else _SECONDS_BETWEEN_LOOKS):
            # There may be no project yet, or its settings may be half edited.
            with suppress(LabelwrightError, OSError, sqlite3.Error):
                if self._busy:
                    self._give_way_if_wanted()
                elif self.state.on:
                    self._count()
                    self._relabel_if_due()

    def _give_way_if_wanted(self) -> None:
        job = self._jobs.latest(KIND)
        if job and job.state == "running" and is_wanted(self._root / DATA_FOLDER):
            self._gave_way = True
            self._jobs.cancel(job.id)

    def _count(self) -> None:
        if (stamp := (revision(self._root), self._learned)) == self._stamp:
            return
        with open_workspace(self._root, "read") as workspace:
            answers = workspace.answers
            if (version := answers.version()) != self._version:
                self._version, self._answered_at = version, time.monotonic()
            changed = answers.changed_since(self._learned)
            self.state.pending = len(changed - set(answers.items(only_gold=True)))
            self.state.paused = _why_paused(workspace)
            self._answered = len(answers.items())
        self._stamp = stamp

    def _relabel_if_due(self) -> None:
        now, pending = time.monotonic(), self.state.pending
        if self.state.paused or not pending or now < self._rested_at:
            return
        # Each run is kept, and five more answers teach less the more there are.
        enough = max(FEWEST_ANSWERS, self._answered // 20)
        if pending >= enough or now - self._answered_at > _SECONDS_OF_QUIET:
            self._busy, self._gave_way = True, False
            work = partial(_relabel, self._project_type, self._root)
            ended = partial(self._ended, self._version, now)
            self._jobs.submit(Job(KIND, "Learning from answers", work, Priority.LEARNING, ended))

    def _ended(self, version: int, started: float, status: JobStatus) -> None:
        now = time.monotonic()
        gave_way = not status.result and (self._gave_way or status.state == "done")
        # One that failed or was cancelled is tried again after the next few answers.
        if not gave_way:
            self._learned, self.state.pending = version, 0
        # The rest leaves the cores to other work for half of the time.
        self._rested_at = now + (_SECONDS_OF_QUIET if gave_way else min(now - started, 300))
        self._busy = False


def revision(root: Path) -> str:
    """A text that changes whenever the project's database or settings do."""
    files = root / DATA_FOLDER / "project.db", root / SETTINGS_NAME
    return "-".join(str(file.stat().st_mtime_ns) for file in files if file.is_file())


def _why_paused(workspace: Workspace) -> str | None:
    settings, run = workspace.file.settings, workspace.runs.latest()
    reasons = {
        "Nothing has been labelled yet.": run is None,
        "The setting `policy.learn` is off.": not settings.policy.learn,
        "Each run is a new test of the target precision, and repeated tests would weaken it.": (
            settings.policy.precision
        ),
        "A language model votes, and asking it may cost money.": any(
            source.language_model for source in settings.sources
        ),
        "The last run had sources that were given in Python.": (
            run and "given_sources" in run.manifest
        ),
        "`labelwright loop` is under way, and learns after each round.": Loops(
            workspace.connection, workspace.data
        ).is_under_way(),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _relabel(project_type: Callable[..., Any], root: Path, progress: Progress) -> bool:
    """Label again. False if a command has the project."""
    with in_background(root / DATA_FOLDER) as is_free:
        if is_free:
            project_type(root, progress=progress).label()
    return is_free
