"""Long work, run in a child process, one job at a time."""

import json
import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import count
from pathlib import Path
from typing import IO, Any, Literal, cast

from pydantic import BaseModel

from labelwright.core.progress import Progress
from labelwright.pipeline.devices import THREAD_LIMITS, usable_cores

# A cancelled job gets this long to tidy up. Every verb also survives a kill.
_GRACE_SECONDS = 3
_HISTORY = 30


class Priority(IntEnum):
    """How urgent a job is. A running job gives way to a more urgent one, and starts again later."""

    ASKED = 0
    LEARNING = 1
    IDLE = 2


@dataclass(frozen=True)
class Job:
    """Work for a child process.

    `work` must pickle, as a `functools.partial` of a module's function does. It is called with a
    progress function, and returns something that can be written as JSON.
    """

    kind: str
    title: str
    work: Callable[[Progress], object]
    priority: Priority = Priority.ASKED
    on_end: Callable[["JobStatus"], None] | None = None
    """Called in the server, once the job is done, has failed or was cancelled."""


@dataclass(frozen=True)
class Outcome:
    """What a job may return to tell the user what it did. `result` is for the routes."""

    summary: str
    notes: list[str]
    result: object = None


class JobStatus(BaseModel):
    """Where a job stands, and what came of it."""

    id: int
    kind: str
    title: str
    background: bool
    state: Literal["waiting", "running", "cancelling", "done", "failed", "cancelled"]
    step: str
    done: int
    total: int
    error: str | None = None
    summary: str | None = None
    notes: list[str] = []
    result: Any = None

    @property
    def has_ended(self) -> bool:
        """Whether nothing more will come of the job."""
        return self.state in ("done", "failed", "cancelled")


class Jobs:
    """A server's jobs. Only one runs at a time, so that two models never share the cores."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._ids = count(time.time_ns() // 10**6)  # Those of an earlier server stay lower.
        self._statuses: dict[int, JobStatus] = {}
        self._open: dict[int, Job] = {}
        self._running: tuple[int, subprocess.Popen[bytes]] | None = None
        self._working = self._closed = False

    def submit(self, job: Job) -> JobStatus:
        """Queue a job. A background job is not queued while one of its kind is waiting."""
        background = job.priority != Priority.ASKED
        with self._changed:
            for status in self._statuses.values():
                if background and (status.kind, status.state) == (job.kind, "waiting"):
                    return status.model_copy()
            status = JobStatus(
                id=next(self._ids),
                kind=job.kind,
                title=job.title,
                background=background,
                state="cancelled" if self._closed else "waiting",
                step="",
                done=0,
                total=0,
            )
            self._statuses[status.id] = status
            if not self._closed:
                self._open[status.id] = job
                self._make_way(job.priority)
            return status.model_copy()

    def all(self) -> list[JobStatus]:
        """The open jobs and the last that ended, oldest first."""
        with self._changed:
            return [status.model_copy() for status in self._statuses.values()]

    def latest(self, kind: str) -> JobStatus | None:
        """The newest job of a kind."""
        return next((status for status in self.all()[::-1] if status.kind == kind), None)

    def cancel(self, job: int) -> None:
        """Stop a job, or take it out of the queue. What it has stored is kept."""
        with self._changed:
            if job not in self._open:
                return
            if self._running and self._running[0] == job:
                self._statuses[job].state = "cancelling"
                _interrupt(self._running[1])
                return
            tell = self._end(job, "cancelled")
        tell()

    def wait(self, job: int) -> JobStatus:
        """Block until a job has ended."""
        with self._changed:
            status = self._statuses[job]
            self._changed.wait_for(lambda: status.has_ended)
            return status.model_copy()

    def close(self) -> None:
        """Cancel every job, and wait until the running one has stopped."""
        with self._changed:
            self._closed, jobs = True, list(self._open)
        for job in jobs:
            self.cancel(job)
        with self._changed:
            self._changed.wait_for(lambda: not self._working)

    def _make_way(self, priority: Priority) -> None:
        if self._running and self._open[self._running[0]].priority > priority:
            _interrupt(self._running[1])
        if not self._working:
            self._working = True
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._open or self._closed:
                    self._working = False
                    self._changed.notify_all()
                    return
                number, job = min(self._open.items(), key=lambda pair: pair[1].priority)
                status = self._statuses[number]
                try:
                    child = _start(job)
                except (OSError, pickle.PicklingError) as error:
                    status.error = f"The job could not be started: {error}"
                    self._end(number, "failed")()
                    continue
                status.state, self._running = "running", (number, child)
            tell = self._follow(status, child)
            try:
                tell()
            except Exception:  # The jobs that wait must still run.
                logging.getLogger(__name__).exception("After the job %r:", job.title)

    def _follow(self, status: JobStatus, child: subprocess.Popen[bytes]) -> Callable[[], None]:
        """Copy a child's messages into its status until it exits."""
        outcome = None
        for line in cast(IO[bytes], child.stdout):
            with suppress(ValueError), self._changed:  # A kill may cut the last line short.
                message = json.loads(line)
                outcome = message.pop("outcome", None)
                for name, value in message.items():
                    setattr(status, name, value)
        child.wait()
        with self._changed, child:
            self._running = None
            if outcome == "done":
                return self._end(status.id, "done")
            if status.state == "cancelling":
                status.error = None
                return self._end(status.id, "cancelled")
            if cast(IO[bytes], child.stdin).closed:  # It gave way to a more urgent job.
                status.state, status.error = "waiting", None
                return lambda: None
            status.error = status.error or (
                f"The job stopped without a message (exit code {child.returncode}). The machine "
                "may have run out of memory. What was finished is kept, so try again."
            )
            return self._end(status.id, "failed")

    def _end(
        self, number: int, state: Literal["done", "failed", "cancelled"]
    ) -> Callable[[], None]:
        """Mark a job as ended, and return the call to make once the lock is released."""
        job, status = self._open.pop(number), self._statuses[number]
        status.state = state
        # Frequent background jobs must not push out those that people asked for.
        alike = [s for s in self._statuses.values() if s.has_ended and s.kind == status.kind]
        for old in alike[: -1 if status.background else -_HISTORY]:
            del self._statuses[old.id]
        self._changed.notify_all()
        return lambda: job.on_end(status.model_copy()) if job.on_end else None


def _start(job: Job) -> subprocess.Popen[bytes]:
    # A job that nobody waits for leaves a core to the server and the browser.
    threads = max(1, usable_cores() - (job.priority != Priority.ASKED))
    limits = dict.fromkeys(THREAD_LIMITS, str(threads))
    # It starts with the server's import path, on which plug-ins may lie.
    request = pickle.dumps((sys.path, pickle.dumps(job.work), 5 + 7 * job.priority))
    child = subprocess.Popen(
        [sys.executable, "-P", Path(__file__).with_name("job_process.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=limits | dict(os.environ),
        # Out of Ctrl+C's reach. In a session of its own, Linux would ignore that it is niced.
        process_group=0,
    )
    pipe = cast(IO[bytes], child.stdin)
    pipe.write(request)
    pipe.flush()
    return child


def _interrupt(child: subprocess.Popen[bytes]) -> None:
    """Close a child's input, which asks it to stop, and kill it if it takes too long."""
    with suppress(OSError):
        cast(IO[bytes], child.stdin).close()
    timer = threading.Timer(_GRACE_SECONDS, child.kill)
    timer.daemon = True
    timer.start()
