"""Time whole processes, and print tables."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float
    output: Any


def measure(*command: object, env: dict[str, str] | None = None) -> Measured:
    """Run a command that prints JSON, from the start of its interpreter to its exit."""
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, env=os.environ | (env or {})
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"Failed: {process.args}")
        output.seek(0)
        # Linux counts kibibytes and macOS bytes.
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Measured(seconds, peak / 1e9, json.load(output))


def cpu_seconds() -> float:
    """Of this process, and of its children that have ended."""
    return time.process_time() + sum(os.times()[2:4])


def labelwright(project: Path, *arguments: object, env: dict[str, str] | None = None) -> Measured:
    command = shutil.which("labelwright", path=Path(sys.executable).parent)
    return measure(command, *arguments, "--project", project, "--json", env=env)


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("", f"| {' | '.join(heads)} |", "|---" * len(heads) + "|", sep="\n")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
