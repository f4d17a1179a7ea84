"""Run one verb: progress on standard error, then its result or a one-line error."""

import errno
import gc
import json
import os
import shlex
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import typer

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.memory import lacks_memory
from labelwright.core.progress import Progress

if TYPE_CHECKING:
    from labelwright.annotations.next_steps import Step
    from labelwright.project import Project

Result = TypeVar("Result")
_SECONDS_BETWEEN_LINES = 10
_DISK_FULL = "The disk is full. Free some space and run this again; finished work is kept."
_GPU_FULL = (
    "The GPU ran out of memory. Stop other programs that use it and run this again, or set "
    "`device: cpu` in labelwright.yaml; finished work is kept."
)


def run(
    folder: Path,
    as_json: bool,
    call: Callable[["Project"], Result],
    verb: str | None = None,
    *,
    ends: bool = True,
) -> Result:
    """Call one verb on the project, and print its result. An error ends the program.

    If this `ends` the command, the next step follows. Name the `verb` where that depends on it.
    """
    from pydantic_core import to_jsonable_python

    from labelwright.project import Project

    gc.freeze()  # What the imports made holds no garbage, so it need never be searched for any.
    gc.enable()
    try:
        # Whatever a library prints must not mix with the JSON.
        with redirect_stdout(sys.stderr), _bars() if sys.stderr.isatty() else _lines() as progress:
            result = call(Project(folder, progress=progress))
    except KeyboardInterrupt:
        typer.echo("Stopped. Run the command again to go on; finished work is kept.", err=True)
        raise typer.Exit(130) from None
    except Exception as error:
        from labelwright.cli.printing import printable

        if _is_full_disk(error):
            message = line = _DISK_FULL
        elif isinstance(error, LabelwrightError | OSError | sqlite3.OperationalError):
            message, line = str(error), one_line(error)
        elif lacks_memory(error):
            message = line = _GPU_FULL
        else:
            raise
        typer.echo(f"Error: {printable(line)}", err=True)
        if as_json:
            typer.echo(json.dumps({"error": message}))
        raise typer.Exit(1) from None
    if as_json:
        typer.echo(json.dumps(to_jsonable_python(result)))
    else:
        from labelwright.cli.summaries import summarise

        step = summarise(result)
        if ends:
            say_next(folder, verb, step)
    return result


def say_next(folder: Path, verb: str | None, step: "Step | None" = None) -> None:
    """Print the command to run next: `step`, or else the one that the project calls for."""
    from labelwright.cli.printing import say
    from labelwright.project import Project

    project = Project(folder)
    try:
        command, purpose, _ = step or project.next_step(verb)
    except (LabelwrightError, OSError, sqlite3.OperationalError):
        return  # The command has done its work, and must not fail over advice.
    if command.startswith("labelwright ") and project.folder != Path.cwd():
        command += f" --project {shlex.quote(str(folder))}"
    say(f"Next, to {purpose}: {command}", "bold")


def _is_full_disk(error: BaseException | None) -> bool:
    """By the words, since SQLite, Polars and safetensors each have an error class of their own."""
    if error is None:
        return False
    signs = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "disk is full")
    return any(sign in str(error) for sign in signs) or _is_full_disk(error.__cause__)


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
        rich.TextColumn("left"),
    )
    display = rich.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    )
    with display:
        bar = display.add_task("Starting", total=None)

        def show(step: str, done: int, total: int) -> None:
            if display.tasks[0].description != step:
                display.reset(bar, description=step, total=total, completed=done)
            display.update(bar, completed=done, total=total)

        yield show


@contextmanager
def _lines() -> Iterator[Progress]:
    """For a log file: a line every few seconds."""
    current, started, first, printed = "", 0.0, 0, time.monotonic()

    def show(step: str, done: int, total: int) -> None:
        nonlocal current, started, first, printed
        now = time.monotonic()
        # The pace is taken from the first result on, since that one includes loading the models.
        if step != current or done <= first or not first:
            current, started, first = step, now, done
        elif now - printed >= _SECONDS_BETWEEN_LINES and now - started >= 1:
            left = round((now - started) * (total - done) / (done - first))
            typer.echo(f"{step}: {done}/{total}, {left // 60}:{left % 60:02d} left", err=True)
            printed = now

    yield show
