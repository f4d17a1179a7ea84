"""Time whole commands on generated labels at two sizes, and a rerun on real files.

    python benchmarks/scale.py [--images 100000 1000000] [--files 10000] [--only labels|rerun]

Each image has ten scored boxes and no file. The rerun's JPEGs have 300 claims each.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import busy_detector
from measuring import Measured, labelwright, measure, print_table

_MODEL_LIBRARIES = {"torch", "transformers", "onnxruntime", "timm", "torchvision"}
_RERUN = """
import json, sys, labelwright
labelwright.Project(sys.argv[1]).label()
print(json.dumps(sorted({name.partition('.')[0] for name in sys.modules})))
"""


def apart(function: Any, *arguments: Any, **options: Any) -> Any:
    """A child's peak memory starts from its parent's, so this process does no heavy work."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments, **options).result()


def write_labels(file: Path, images: int) -> None:
    from generated import write_coco

    write_coco(file, images, machine=1)


def commands(folder: Path, images: int) -> dict[str, Measured]:
    folder.mkdir()
    file, project = folder / "detections.json", folder / "project"
    apart(write_labels, file, images)
    steps = {
        "add": ("add", file, "--as", "machine"),
        "label (resolving)": ("label",),
        "pick": ("pick", "--budget", 100),
        "pick, random": ("pick", "--budget", 100, "--strategy", "random"),
        "status": ("status",),
        "explain": ("explain", f"{images // 2:09d}.jpg"),
        "export": ("export", folder / "out", "--format", "coco"),
    }
    done = {name: labelwright(project, *arguments) for name, arguments in steps.items()}
    kept = sum(row["kept"] for row in done["label (resolving)"].output["by_class"].values())
    assert (done["export"].output["images"], done["export"].output["boxes"]) == (images, kept)
    assert "doubt" in done["pick"].output["how"]
    assert done["explain"].output["looks"]
    shutil.rmtree(folder)
    return done


def at_two_sizes(scratch: Path, small: int, large: int) -> None:
    first, second = (commands(scratch / str(n), size) for n, size in enumerate((small, large)))
    print_table(
        ("Command", f"{small:,} images, s", "GB", f"{large:,} images, s", "GB", "Ratio of times"),
        (
            (name, a.seconds, a.peak_gb, b.seconds, b.peak_gb, b.seconds / a.seconds)
            for (name, a), b in zip(first.items(), second.values(), strict=True)
        ),
    )
    command = [shutil.which("labelwright", path=Path(sys.executable).parent), "--help"]
    ask = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
    print(f"\n--help: {median(timeit.repeat(ask, number=1, repeat=5)):.2f} s")


def write_images(folder: Path, count: int) -> None:
    import numpy as np
    from PIL import Image

    for number in range(count):
        file = folder / f"{number // 1000:03d}" / f"{number:07d}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(number).integers(256, size=(6, 8, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((160, 120)).save(file)


def time_resolving(project: Path) -> list[tuple[int, int, float]]:
    """`methods.resolve` alone, on one part of the run's evidence and on up to eight at once."""
    from itertools import islice

    from labelwright.core.evidence import Evidence
    from labelwright.core.policy import Policy
    from labelwright.methods.resolve import resolve
    from labelwright.store.workspace import open_workspace

    with open_workspace(project, "read") as workspace:
        run, rows = workspace.runs.get(1), []
    for parts in (1, 8):
        evidence, started = Evidence.concat(islice(run.evidence(), parts)), time.process_time()
        resolve(evidence, run.ontology, Policy(), run.sources)
        seconds, pictures = time.process_time() - started, evidence.looks.height
        rows.append((pictures, evidence.claims.height, 10_000 * seconds / pictures))
    return rows


def rerun(scratch: Path, files: int) -> None:
    photos, project = scratch / "photos", scratch / "project"
    apart(write_images, photos, files)
    model, env = busy_detector.install(scratch / "site")
    options = ("--classes", "a,b,c,d,e,f,g,h,i,j", "--preset", "fast", "--detector", model)
    runs = {
        "first": labelwright(project, "label", photos, *options, env=env),
        "nothing new": labelwright(project, "label", photos, env=env),
        "new threshold": labelwright(project, "label", "--threshold", 0.5, env=env),
    }
    print_table(
        (f"label, {files:,} files", "Seconds", "GB", "Computed", "Labels"),
        (
            (name, r.seconds, r.peak_gb, r.output["computed"], sum(r.output["states"].values()))
            for name, r in runs.items()
        ),
    )
    loaded = measure(sys.executable, "-c", _RERUN, project, env=env).output
    print(f"\nModel libraries in a rerun: {sorted(_MODEL_LIBRARIES & set(loaded)) or 'none'}")
    heads = ("Images resolved at once", "Claims", "CPU seconds for 10,000 images")
    print_table(heads, apart(time_resolving, project))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs=2, default=(100_000, 1_000_000))
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--only", choices=("labels", "rerun"))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.only != "rerun":
            at_two_sizes(Path(scratch), *given.images)
        if given.only != "labels":
            rerun(Path(scratch), given.files)
