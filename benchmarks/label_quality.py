"""F1 of the default export from names alone and after review, beside each source alone.

python benchmarks/label_quality.py DATA WORK [--sets cards steel] [--reviewed 0 3 10 30] [--draws 3]

Every set gets the same defaults. Reviewed images are drawn at random, answered from the set's own
labels, and left out of the scoring. WORK keeps each project, so a second run repeats no model.
"""

import argparse
import json
import os
import random
import shutil
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from coco_scoring import CocoScores, read_export, score
from measuring import print_table
from photos import AERIAL, AERIAL_NAMES, TEN
from reviewed import only

from labelwright import LabelwrightError, Project
from labelwright.core.evidence import Evidence
from labelwright.core.policy import Policy
from labelwright.methods.fusion import NAMER, Fusion
from labelwright.methods.resolve import candidates, fusion_of
from labelwright.store.workspace import open_workspace


@dataclass(frozen=True)
class Task:
    folder: str
    classes: list[str] | None = None
    parent: str | None = None
    most: int | None = None
    """The first so many images by name, where a set is larger than its figure needs."""
    settings: dict = field(default_factory=dict)
    every: int = 1
    """Only one image in this many."""


TASKS = {
    "cards": Task("cards", parent="playing card"),
    "cards-bare": Task("cards"),
    "steel": Task("steel"),
    "nanoparticles": Task("nanoparticles"),
    "bccd": Task("bccd", most=110),
    "everyday": Task("everyday", TEN),
    "everyday-no-specialist": Task("everyday", TEN, settings={"specialist": "none"}),
    "visdrone": Task("visdrone", AERIAL),
    "visdrone-third": Task("visdrone", AERIAL, every=3),
    "visdrone_extra": Task("visdrone_extra", AERIAL),
}


class Bench:
    def __init__(self, data: Path, work: Path, task: Task) -> None:
        self.task, self.source, self.work = task, data / task.folder, work / task.folder
        coco = json.loads((self.source / "annotations.json").read_text())
        self.files = sorted(image["file_name"] for image in coco["images"])[
            : task.most : task.every
        ]
        self.coco = only(coco, self.files)
        used = {box["category_id"] for box in self.coco["annotations"]}
        self.classes = task.classes or [c["name"] for c in coco["categories"] if c["id"] in used]

    def project(self, name: str, reviewed: list[str]) -> Project:
        """It starts from a copy of the first project's cache, so no model repeats an image."""
        project, first = Project(self.work / name), self.work / "cache"
        if not project.folder.exists():
            first.mkdir(parents=True, exist_ok=True)
            cache = project.folder / ".labelwright" / "cache"
            cache.parent.mkdir(parents=True)
            if reviewed:
                shutil.copytree(first, cache, copy_function=os.link)
            else:
                cache.symlink_to(first.resolve())
            classes = [{"name": one, "parent": self.task.parent} for one in self.classes]
            settings = {"classes": classes, **self.task.settings}
            (project.folder / "labelwright.yaml").write_text(json.dumps(settings))
            project.add(self.images())
            if reviewed:
                project.add(self.labels(reviewed), images=self.images(), covers=self.classes)
        return project

    def images(self) -> Path:
        if not self.task.most and self.task.every == 1:
            return self.source / "images"
        (self.work / "images").mkdir(parents=True, exist_ok=True)
        for file in self.files:
            shutil.copy2(self.source / "images" / file, self.work / "images")
        return self.work / "images"

    def labels(self, files: list[str]) -> Path:
        path = self.work / "labels.json"
        path.write_text(json.dumps(only(self.coco, files)))
        return path

    def scores(self, found: list[dict], reviewed: list[str]) -> CocoScores:
        others = set(self.files) - set(reviewed)
        own = [box for box in found if box["file"] in others]
        return score(own, self.labels(sorted(others)), self.classes, AERIAL_NAMES)

    def measure(self, name: str, reviewed: list[str]) -> dict[str, float]:
        project, started = self.project(name, reviewed), time.process_time()
        result = project.label()
        row = {"CPU s": time.process_time() - started}
        try:
            shutil.rmtree(out := self.work / "export", ignore_errors=True)
            project.export(out, pictures=False)
            row["default"] = self.scores(read_export(out), reviewed).f1
        except LabelwrightError:  # No class is understood, so there is nothing to export.
            row["default"] = 0.0
        row["unknown"] = len(result.not_understood)
        if result.quality:
            row["its estimate"] = result.quality["overall"]["f1"]["estimate"]
        for way, boxes in alone(project).items():
            row[way] = self.scores(boxes, reviewed).best_f1
        return row


def alone(project: Project) -> dict[str, list[dict]]:
    """The run's boxes as fused, and as each source that names boxes would give them alone."""
    with open_workspace(project.folder, "read") as workspace:
        run, items = workspace.runs.latest(), workspace.items.table()["item", "name"]
        evidence, sources = Evidence.concat(run.evidence()), run.sources
        policy, count = Policy(**run.manifest["policy"]), len(run.manifest["coverage"]["classes"])
        tables = {"best threshold": run.scan("labels").collect()}
        ontology, fused = run.ontology, fusion_of(sources, count)
    for name in (name for name in fused.weights if name not in (NAMER, "objectness")):
        lone = Fusion({"detector": [0.0] * count, name: [1.0] * count}, [0.0] * count, {name: 1.0})
        own = [one for one in sources if one.name in ("detector", name)]
        own.append(replace(sources[-1], role="fusion", settings={"fusion": asdict(lone)}))
        tables[name] = candidates(evidence, ontology, policy, own)
    columns = "name_right", "class", "score", "x1", "y1", "x2", "y2"
    return {
        way: [
            {"file": Path(file).name, "name": name, "score": level, "bbox": [x, y, r - x, b - y]}
            for file, name, level, x, y, r, b in found[columns].rows()
        ]
        for way, table in tables.items()
        for found in [table.filter(pl.col("score") > 0.01).join(items, on="item")]
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sets", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--reviewed", type=int, nargs="+", default=[0, 3, 10, 30])
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--first-draw", type=int, default=0)
    options = parser.parse_args()
    for name in options.sets:
        bench, rows = Bench(options.data, options.work.resolve(), TASKS[name]), {}
        for count in options.reviewed:
            # The sets with a list of classes are those that a pretrained model knows.
            if count and (bench.task.classes or count > len(bench.files) - 10):
                continue
            seeds = range(options.first_draw, options.first_draw + (options.draws if count else 1))
            draws = []
            for seed in seeds:
                reviewed = random.Random(seed).sample(bench.files, len(bench.files))[:count]
                draws.append(bench.measure(f"{name}-{count}-{seed * bool(count)}", reviewed))
            ways = dict.fromkeys(way for draw in draws for way in draw)
            rows[count] = {way: np.mean([d[way] for d in draws if way in d]) for way in ways}
            rows[count]["spread"] = np.ptp([draw["default"] for draw in draws])
        ways = list(dict.fromkeys(way for row in rows.values() for way in row))
        lines = ([count, *(row.get(way, "") for way in ways)] for count, row in rows.items())
        print_table([f"{name}: reviewed", *ways], lines)


if __name__ == "__main__":
    main()
