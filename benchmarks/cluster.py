"""The Ray executor beside the local one, on the same two cores and real images.

    python -m benchmarks.cluster DATA [--pictures N]

Two nodes of one core each run on this host. The pace is timed from the tenth image to the last,
which leaves out start-up.
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import polars as pl

from benchmarks.measuring import print_table
from labelwright import Project
from tests.ray_cluster import two_nodes

CLASSES = "person,chair,bottle,book,car,cup,bowl,dining table,donut,apple"
WARM = 10


def label(
    photos: Path, executor: str, midway: Callable[[], None] | None = None
) -> tuple[float, float, pl.DataFrame]:
    """Seconds an image, seconds in all, and the labels."""
    reached = {}

    def progress(step: str, done: int, total: int) -> None:
        if step == "Labelling":
            reached[done] = time.perf_counter()
            if midway and done == total // 2:
                midway()

    with tempfile.TemporaryDirectory() as folder:
        project, started = Project(folder, progress=progress), time.perf_counter()
        count = project.label(photos, classes=CLASSES, preset="fast", executor=executor).computed
        seconds = time.perf_counter() - started
        pace = (reached[count] - reached[WARM]) / (count - WARM)
        return pace, seconds, project.labels().sort("item", "label")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pictures", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        photos = Path(folder)
        for file in sorted((arguments.data / "everyday/images").iterdir())[: arguments.pictures]:
            shutil.copy(file, photos)
        # With no cluster running, so that its idle cost counts against Ray alone.
        runs = {"local": [label(photos, "local")]}
        with two_nodes() as kill_a_node:
            runs["ray"] = [label(photos, "ray") for _ in range(2)]
            runs["ray, a node killed midway"] = [label(photos, "ray", kill_a_node)]
        runs["local"].append(label(photos, "local"))
    local_pace, wanted = fmean(run[0] for run in runs["local"]), runs["local"][0][2]
    print_table(
        ("Executor", "Seconds an image", "Against local", "Seconds in all", "Same labels"),
        (
            (
                name,
                pace := fmean(run[0] for run in own),
                pace / local_pace,
                round(fmean(run[1] for run in own)),
                all(run[2].equals(wanted) for run in own),
            )
            for name, own in runs.items()
        ),
    )


if __name__ == "__main__":
    main()
