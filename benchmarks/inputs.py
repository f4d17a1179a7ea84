"""How long it takes to find files and to decode video, each beside the least that it could take.

    python benchmarks/inputs.py scan WORK_FOLDER --files 10000 100000
    python benchmarks/inputs.py video CLIP.mp4

Times are the process's CPU seconds. The scanned images are made up, tiny and all different.
"""

import argparse
import os
import random
import resource
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import av
from measuring import print_table
from PIL import Image

from labelwright.core import pictures
from labelwright.core.progress import silent
from labelwright.ingest import scanning
from labelwright.pipeline.executor import run_locally
from labelwright.store.workspace import open_workspace

FILES_A_FOLDER = 1000
THREADS = 4
RANDOM_FRAMES = 20


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def stat_all(root: Path) -> None:
    for folder in os.scandir(root):
        for entry in os.scandir(folder):
            entry.stat()


def scan(work: Path, count: int) -> list[object]:
    photos = work / "photos"
    for number in range(count):
        folder = photos / f"{number // FILES_A_FOLDER:04d}"
        if number % FILES_A_FOLDER == 0:
            folder.mkdir(parents=True)
        (folder / f"{number}.ppm").write_bytes(b"P6 1 1 255 " + number.to_bytes(3))
    with open_workspace(work / "project", "create") as workspace:
        first = seconds(lambda: scanning.add_images(workspace, photos, None, silent))
        again = seconds(lambda: scanning.refresh(workspace, silent))
        assert workspace.items.counts()["pictures"] == count
    bare = seconds(lambda: stat_all(photos))
    shutil.rmtree(photos)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [count, first, again, bare, again / bare, peak]


def decode(clip: Path) -> list[object]:
    def plain() -> None:
        with av.open(str(clip)) as container:
            for frame in container.decode(video=0):
                Image.fromarray(frame.to_ndarray(format="rgb24"))

    def in_order() -> None:
        for _ in run_locally(pictures.load_item, items, THREADS):
            pass

    with open_workspace(clip.with_suffix(".project"), "create") as workspace:
        added = seconds(lambda: scanning.add_images(workspace, clip, None, silent))
        items = list(workspace.items.images())
    theirs, ours = seconds(plain), seconds(in_order)
    some = random.Random(0).choices(items, k=RANDOM_FRAMES)
    one = seconds(lambda: [pictures.load_item(item).size for item in some]) / RANDOM_FRAMES
    return [len(items), added, ours, theirs, ours / theirs, one]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["scan", "video"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--files", type=int, nargs="+", default=[10_000, 100_000])
    given = parser.parse_args()
    if given.what == "scan":
        heads = ["Files", "First add", "Rescan", "Bare scandir and stat", "Ratio", "Peak GB"]
        print_table(heads, (scan(given.path.resolve() / str(n), n) for n in given.files))
    else:
        heads = ["Frames", "Add", f"{THREADS} threads", "Plain PyAV", "Ratio", "A random frame"]
        print_table(heads, [decode(given.path.resolve())])


if __name__ == "__main__":
    main()
