"""Kill commands at random moments, and fill their disk. Any lost or half-written work stops this.

    python -m benchmarks.mishaps [--kills 50]

The full disks need the right to mount a tmpfs.
"""

import argparse
import random
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.measuring import print_table
from tests import blobs
from tests.mishaps import STEPS, Scene, small_disk

SERVER = "review, serving"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, killed, starved = random.Random(arguments.seed), Counter[str](), Counter[str]()
    command = shutil.which("labelwright", path=Path(sys.executable).parent)
    with (
        tempfile.TemporaryDirectory() as name,
        blobs.installed(Path(name, "site")),
        small_disk(Path(name, "work"), 64) as mounted,
    ):
        scene = Scene(Path(name), Path(name, "work"), command, pictures=400)
        while killed.total() < arguments.kills:
            step = min((*STEPS, SERVER), key=killed.__getitem__)
            if step == SERVER:
                scene.kill_the_server(chance.uniform(0.05, 1))
            # A command that had already ended doesn't count.
            killed[step] += step == SERVER or scene.kill(step, chance.random())
        for step in STEPS if mounted else ():
            for free in (
                0,
                chance.randrange(10_000, 100_000),
                chance.randrange(100_000, 2_000_000),
            ):
                starved[step] += scene.starve(step, free)
    print_table(
        ("Command", "Kills survived", "Full disks survived"),
        ((step, count, starved[step]) for step, count in killed.items()),
    )


if __name__ == "__main__":
    main()
