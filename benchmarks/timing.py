"""CPU seconds of every verb on every kind of data, at a small size and at ten times that.

Each job runs twice: as commands, each a new process, and as calls in one Python process, where the
first call to need a library pays for its import. Inputs are generated, and a stand-in replaces the
detector. A kind of data is one entry of `timed_jobs.JOBS`.

    python benchmarks/timing.py [--kinds KIND ...] [--through python commands] [--scale X]
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import cpu_seconds, labelwright, print_table
from timed_jobs import JOBS, Step

GROWTH = 10


def as_call(step: Step) -> None:
    from labelwright import Project

    getattr(Project("project"), step.verb)(*step.arguments, **step.options)


def as_command(step: Step) -> None:
    words = step.verb.replace("rename_class", "classes rename").split()
    flags = [
        word
        for name, value in step.options.items()
        for word in (f"--{name.rstrip('_').replace('_', '-')}", value)
        if word is not True
    ]
    labelwright(Path("project"), *words, *step.arguments, *flags)


RUNNERS = {"python": as_call, "commands": as_command}


def time_job(kind: str, size: int, through: str) -> dict[str, float]:
    """Each step's CPU seconds. It changes the working folder, so give it a process of its own."""
    seconds = {}
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for step in JOBS[kind].prepare(size):
            started = cpu_seconds()
            RUNNERS[through](step)
            seconds[step.title] = cpu_seconds() - started
            print(f"{size:,} {kind}, {step.title}: {seconds[step.title]:.2f} s", file=sys.stderr)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--through", nargs="+", choices=RUNNERS, default=list(RUNNERS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes")
    given = parser.parse_args()
    for kind in given.kinds:
        small, columns = round(JOBS[kind].size * given.scale), {}
        for through in given.through:
            for size in (small, GROWTH * small):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    timed = process.submit(time_job, kind, size, through).result()
                columns[f"{through.title()}, {size:,} {JOBS[kind].unit}"] = timed
        rows = [(title, *(f"{own[title]:.2f}" for own in columns.values())) for title in timed]
        print_table((kind.title(), *columns), rows)


if __name__ == "__main__":
    main()
