"""F1 after the default picks and after random ones, at equal cost.

python benchmarks/picked_images.py DATA WORK [--preset fast] [--no-fine-tuning] [--draws 3]

Each round labels, picks, and answers the queue in order until its share of the money is spent. An
answer costs 1 for each exported box that a person judges, and 5 for each that they draw and for the
image itself. The money would buy ten average images with no suggestion. The last run is scored on
every image, which for a reviewed one means its out-of-fold prediction, so all picks share one test.
"""

import argparse
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from label_quality import TASKS, Bench
from measuring import print_table
from reviewed import only

from labelwright import Project
from labelwright.core.boxes import corners
from labelwright.core.progress import silent
from labelwright.core.rates import Rates
from labelwright.detection.label import label
from labelwright.detection.steps.presets import PRESETS
from labelwright.methods import scoring
from labelwright.store.workspace import open_workspace

IMAGES_WORTH, RATES = 10, Rates()
DRAWN_SHARE, MOST_IMAGES = 0.85, 70


class Draw(Bench):
    """A random part of a set. The default picks would be much the same each time on all of it."""

    def __init__(self, whole: Bench, seed: int) -> None:
        vars(self).update(vars(whole))
        count = min(round(DRAWN_SHARE * len(whole.files)), MOST_IMAGES)
        self.files = sorted(random.Random(seed).sample(whole.files, count))
        self.coco = only(whole.coco, self.files)
        shutil.rmtree(self.images(), ignore_errors=True)
        self.images().mkdir(parents=True)
        for file in self.files:
            shutil.copy2(self.source / "images" / file, self.images())

    def images(self) -> Path:
        return self.work / "drawn"


def relabel(bench: Bench, project: Project) -> dict[str, np.ndarray]:
    """Each image's right boxes, kept boxes and true objects, by the project's models alone."""
    with open_workspace(project.folder, "write") as workspace:
        label(workspace, None, None, {}, None, silent, with_report=False)
        kept = workspace.runs.latest().scan("labels").filter("keep").collect()
        paths = workspace.items.table().select("item", file=pl.col("path").str.extract("([^/]*)$"))
    kept = kept.join(paths, on="item").sort("score", descending=True)
    names = {one["id"]: one["name"] for one in bench.coco["categories"]}
    files = {one["id"]: one["file_name"] for one in bench.coco["images"]}
    truth: dict[tuple[str, str], list] = {}
    counts = {file: np.zeros(3) for file in bench.files}
    for box in bench.coco["annotations"]:
        (x, y, width, height), file = box["bbox"], files[box["image_id"]]
        truth.setdefault((file, names[box["category_id"]]), []).append(
            [x, y, x + width, y + height]
        )
        counts[file][2] += 1
    for key, own in kept.group_by("file", "class"):
        objects = np.reshape(truth.get(key, []), (-1, 4))
        outcome = scoring.match(corners(own), objects, objects[:0], np.array([0.5]))
        counts[key[0]][:2] += (outcome == scoring.RIGHT).sum(), own.height
    return counts


def trial(whole: Bench, strategy: str, seed: int, rounds: int) -> tuple[float, int, int]:
    """The F1 at the end, the images that were answered, and the classes that they show."""
    bench = Draw(whole, seed)
    shutil.rmtree(bench.work / "picked", ignore_errors=True)
    project, answered, spent = bench.project("picked", []), [], 0.0
    money = IMAGES_WORTH * RATES.drawn * (1 + len(bench.coco["annotations"]) / len(bench.files))
    for number in range(1, rounds + 1):
        counts, limit, before = relabel(bench, project), money * number / rounds, len(answered)
        picked = project.pick(
            3 * IMAGES_WORTH // rounds, strategy=strategy, seed=seed, replace=True
        )
        for file in (Path(path).name for path in picked.items):
            right, kept, objects = counts[file]
            cost = RATES.verified * kept + RATES.drawn * (1 + objects - right)
            if spent + cost / 2 > limit:
                break
            answered, spent = [*answered, file], spent + cost
        if new := answered[before:]:
            labels = bench.labels(new)
            project.add(labels, images=bench.images(), covers=bench.classes, name=f"round{number}")
    right, kept, objects = np.sum(list(relabel(bench, project).values()), axis=0)
    shown = {
        box["category_id"] for box in json.loads(bench.labels(answered).read_text())["annotations"]
    }
    return 2 * right / (kept + objects), len(answered), len(shown)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    sets = ["cards", "steel", "nanoparticles", "bccd"]
    parser.add_argument("--sets", nargs="+", default=sets, choices=TASKS)
    parser.add_argument("--strategies", nargs="+", default=["auto", "random"])
    parser.add_argument("--preset", default="standard", choices=PRESETS)
    parser.add_argument("--fine-tuning", default=True, action=argparse.BooleanOptionalAction)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    if not options.fine_tuning:
        PRESETS[options.preset] = replace(PRESETS[options.preset], fine_tuning=None)
    for name in options.sets:
        task = replace(TASKS[name], settings={"preset": options.preset})
        bench, rows = Bench(options.data, options.work.resolve(), task), []
        for strategy in options.strategies:
            draws = [trial(bench, strategy, seed, options.rounds) for seed in range(options.draws)]
            f1, images, classes = np.transpose(draws)
            rows.append((strategy, f1.mean(), np.ptp(f1), images.mean(), classes.mean()))
        print_table((name, "F1", "Spread", "Images", "Classes boxed"), rows)


if __name__ == "__main__":
    main()
