"""Projects that share one cache of model outputs, with answers simulated from a set's labels."""

import argparse
import json
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from coco_scoring import CocoScores, score
from photos import TEN

from labelwright import Project

CLASSES = {
    "everyday": TEN,
    "everyday_extra": TEN,
    "street_coco": ["person", "car", "bus", "truck", "traffic light", "bicycle"],
    "bccd": ["RBC", "WBC", "Platelets"],
}


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="keeps the models' outputs in its `cache`")
    return parser


@dataclass(frozen=True)
class Photos:
    """One or more sets' images and labels, as one COCO file."""

    work: Path
    classes: Sequence[str]
    coco: dict
    folders: list[Path]

    @classmethod
    def of(
        cls, data: Path, work: Path, names: Sequence[str], part: slice | None = None
    ) -> "Photos":
        work.mkdir(parents=True, exist_ok=True)
        sets = [json.loads((data / name / "annotations.json").read_text()) for name in names]
        coco = {key: [row for one in sets for row in one[key]] for key in ("images", "annotations")}
        coco["categories"] = sets[0]["categories"]
        for number, box in enumerate(coco["annotations"], start=1):
            box["id"] = number
            box.pop("segmentation", None)
        folders = [data / name / "images" for name in names]
        if part:
            chosen = work / "pictures"
            shutil.rmtree(chosen, ignore_errors=True)
            chosen.mkdir()
            files = [image["file_name"] for image in coco["images"][part]]
            for file in files:
                shutil.copy(folders[0] / file, chosen)
            coco, folders = only(coco, files), [chosen]
        return cls(work.resolve(), CLASSES[names[0]], coco, folders)

    @property
    def files(self) -> list[str]:
        return [image["file_name"] for image in self.coco["images"]]

    def labels_file(self, files: Collection[str] | None = None) -> Path:
        path = self.work / "labels.json"
        path.write_text(json.dumps(self.coco if files is None else only(self.coco, files)))
        return path

    def project(self) -> Project:
        """A new one in place of the last. It has the models' outputs, and no fitted probe."""
        project, cache = Project(self.work / "project"), self.work / "cache"
        for stale in (project.folder, cache / "probe"):
            shutil.rmtree(stale, ignore_errors=True)
        cache.mkdir(exist_ok=True)
        (project.folder / ".labelwright").mkdir(parents=True)
        (project.folder / ".labelwright" / "cache").symlink_to(cache)
        project.init(classes=self.classes)
        for folder in self.folders:
            project.add(folder)
        return project

    def review(
        self, project: Project, budget: int, seed: int, strategy: str = "random"
    ) -> set[str]:
        """The names of the images that got a simulated answer."""
        picked = project.pick(budget, strategy=strategy, seed=seed)
        project.review(answers=self.labels_file())
        return {Path(path).name for path in picked.items}

    def scores(self, labels: pl.DataFrame, leaving_out: Collection[str]) -> CocoScores:
        """By pycocotools, on the other images. With no label at all, precision is NaN."""
        others = set(self.files) - set(leaving_out)
        found = [
            {"file": file, "name": name, "score": level, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for path, name, level, x1, y1, x2, y2 in labels[
                "path", "class", "score", "x1", "y1", "x2", "y2"
            ].rows()
            if (file := Path(path).name) in others
        ]
        if not found:
            return CocoScores(0.0, 0.0, {}, float("nan"), 0.0)
        return score(found, self.labels_file(others), self.classes, {})


def only(coco: dict, files: Collection[str]) -> dict:
    images = [image for image in coco["images"] if image["file_name"] in files]
    ids = {image["id"] for image in images}
    boxes = [box for box in coco["annotations"] if box["image_id"] in ids]
    return {**coco, "images": images, "annotations": boxes}
