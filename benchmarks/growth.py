"""CPU seconds of each command as the classes, and the boxes on an image, grow.

    python benchmarks/growth.py [--classes 120 1200 3600] [--boxes 500 5000] [--keep FOLDER]

Each figure is the user and system time of one `labelwright` process, start-up included. Inputs
are generated, and no model runs.
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
from pathlib import Path

from PIL import Image

from labelwright import Project


def cpu_seconds(folder: Path, *arguments: str) -> float:
    before = os.times()
    subprocess.run(["labelwright", *arguments], cwd=folder, check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def write_coco(path: Path, classes: int, side: int, boxes: list[dict]) -> None:
    images = sorted({box["image_id"] for box in boxes})
    for image in images:
        if not (file := path.with_name(f"{image}.png")).exists():
            Image.effect_noise((8, 8), 80).resize((side, side), Image.Resampling.NEAREST).save(file)
    document = {
        "images": [
            {"id": n, "file_name": f"{n}.png", "width": side, "height": side} for n in images
        ],
        "categories": [{"id": n + 1, "name": f"class {n}"} for n in range(classes)],
        "annotations": [{"id": n + 1, **box} for n, box in enumerate(boxes)],
    }
    path.write_text(json.dumps(document))


def scattered(images: range, count: int, classes: int, side: int) -> list[dict]:
    chance = random.Random(0)
    return [
        {
            "image_id": image,
            "category_id": chance.randint(1, classes),
            "bbox": [chance.randrange(side - 30), chance.randrange(side - 30), 24, 24],
        }
        for image in images
        for _ in range(count)
    ]


def jittered(boxes: list[dict], seed: int, *, scored: bool) -> list[dict]:
    """Another labeller's view: most of the boxes, each moved a little."""
    chance = random.Random(seed)
    return [
        box
        | {"bbox": [value + chance.randrange(4) for value in box["bbox"]]}
        | ({"score": chance.random()} if scored else {})
        for box in boxes
        if chance.random() < 0.98
    ]


def measure(folder: Path, classes: int, boxes: int) -> dict[str, float]:
    """Two images with two runs. One is gold, and two people answer the other."""
    folder.mkdir(parents=True)
    side = max(int(60 * boxes**0.5), 200)
    truth = scattered(range(1, 3), boxes, classes, side)
    write_coco(folder / "ann.json", classes, side, truth)
    write_coco(folder / "bo.json", classes, side, jittered(truth, 0, scored=False))
    seconds, project = {}, Project(folder)
    for run in (1, 2):
        write_coco(folder / f"run{run}.json", classes, side, jittered(truth, run, scored=True))
        seconds["add"] = cpu_seconds(folder, "add", f"run{run}.json")
        seconds["label"] = cpu_seconds(folder, "label")
    project.pick(1, strategy="audit")
    project.review(answers=folder / "ann.json", reviewer="ann")
    project.pick(1, strategy="random", overlap=2)
    project.review(answers=folder / "ann.json", reviewer="ann")
    (task,) = (path for path in ("1.png", "2.png") if not project.explain(path).answers[0]["gold"])
    seconds["audit"] = cpu_seconds(folder, "audit")
    project.review(answers=folder / "bo.json", reviewer="bo")
    commands = {
        "audit, two people": ("audit",),
        "status": ("status",),
        "classes": ("classes",),
        "eval": ("eval", "--gold", "ann.json"),
        "explain": ("explain", task),
        "export": ("export", "out", "--gaps", "partial"),
    }
    return seconds | {name: cpu_seconds(folder, *command) for name, command in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, nargs="*", default=[120, 1200, 3600])
    parser.add_argument("--boxes", type=int, nargs="*", default=[500, 5000])
    parser.add_argument("--keep", type=Path, help="a new folder to leave the projects in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sizes = [(n, 20) for n in options.classes] + [(2, n) for n in options.boxes]
        for classes, boxes in sizes:
            seconds = measure(Path(options.keep or scratch) / f"{classes}-{boxes}", classes, boxes)
            figures = ", ".join(f"{name} {value:.2f}" for name, value in seconds.items())
            print(f"{classes} classes, {boxes} boxes an image: {figures}", flush=True)


if __name__ == "__main__":
    main()
