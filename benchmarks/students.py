"""What label sets are worth to a student: merged partial datasets, and automatic labels.

python benchmarks/students.py DATA WORK bccd|coco
"""

import argparse
import json
import random
from pathlib import Path

from measuring import labelwright, print_table

CELLS = ["RBC", "WBC", "Platelets"]
COCO_FOLDERS = ["everyday_extra", "street_coco"]


def print_sets(title: str, sets: dict[str, dict], human: float) -> None:
    print_table(
        [title, "Boxes", "AP50", "Seed spread", "Share of human", "Recall at 0.4"],
        (
            [
                *(name, one["boxes"], one["ap50"]),
                one["spread"] if len(one["ap50_by_seed"]) > 1 else "one seed",
                *(f"{one['ap50'] / human:.1%}", one["recall"]),
            ]
            for name, one in sets.items()
        ),
    )


def compared(project: Path, sets: str, seeds: int, *options: str) -> dict[str, dict]:
    result = labelwright(project, "train", "--compare", "--sets", sets, "--seeds", seeds, *options)
    return {one["name"]: one for one in result.output["sets"]}


def timed_training(project: Path, *options: str) -> None:
    """With an empty cache, so that the time includes the backbone and scoring on gold."""
    labelwright(project, "gc", "--max-gb", 0)
    run = labelwright(project, "train", *options)
    print_table(
        ["`train`, whole process", "AP50", "Seconds", "Peak GB"],
        [
            [
                f"{run.output['pictures']} images",
                run.output["ap50"],
                f"{run.seconds:.0f}",
                f"{run.peak_gb:.2f}",
            ]
        ],
    )
    labelwright(project, "labellers", "remove", run.output["labeller"])


def bccd(data: Path, work: Path, seeds: int, timed: bool) -> None:
    project, labels = work / "bccd", data / "bccd" / "annotations.json"
    labelwright(project, "add", labels, "--name", "whole", "--splits", "train")
    labelwright(project, "add", labels, "--name", "rest", "--splits", "val,test", "--as", "gold")
    if timed:
        timed_training(project, "--datasets", "whole")
    full = compared(project, "human", seeds, "--datasets", "whole")["human"]

    coco = json.loads(labels.read_text())
    training = [image for image in coco["images"] if image["split"] == "train"]
    random.Random(0).shuffle(training)
    labelwright(project, "remove", "whole")
    for third, name in enumerate(CELLS):
        images = training[third::3]
        ids = {image["id"] for image in images}
        boxes = [box for box in coco["annotations"] if box["image_id"] in ids]
        path = work / f"{name}.json"
        path.write_text(json.dumps({**coco, "images": images, "annotations": boxes}))
        labelwright(project, "add", path, "--images", data / "bccd" / "images", "--covers", name)
    # One student, trained with the partial loss on the three thirds, is each task's labeller.
    labeller = labelwright(project, "train").output["labeller"]
    merged = compared(project, "concatenated,partial,hard,soft", seeds)
    labelwright(project, "labellers", "remove", labeller)
    for name in CELLS:
        labelwright(project, "remove", name)
    print_sets("bccd", {"all human labels": full, **merged}, full["ap50"])


def coco(data: Path, work: Path, seeds: int, timed: bool) -> None:
    project = work / "coco"
    for folder in COCO_FOLDERS:
        labelwright(project, "add", data / folder / "annotations.json", "--covers", "person,car")
    gold = data / "everyday" / "annotations.json"
    labelwright(project, "add", gold, "--covers", "person,car", "--as", "gold")
    if timed:
        timed_training(project, "--only", "human")
    labelwright(project, "label", "--no-learn")
    sets = compared(project, "human,automatic,drop,mask,paint", seeds)
    print_sets("person and car", sets, sets["human"]["ap50"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="keeps the projects and their caches")
    parser.add_argument("part", choices=["bccd", "coco"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--untimed", action="store_true", help="skip the run from an empty cache")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    part = {"bccd": bccd, "coco": coco}[options.part]
    part(options.data.resolve(), options.work, options.seeds, not options.untimed)


if __name__ == "__main__":
    main()
