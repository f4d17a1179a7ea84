"""What `loop` buys for a fifth of the cost of drawing every box, beside random picks.

python benchmarks/closed_loop.py DATA WORK bccd|coco [--picture-size 320]

Run it again after a kill, and it goes on. The splits are those of `students.py`.
"""

import argparse
import json
import shutil
from pathlib import Path

from measuring import labelwright, print_table
from students import CELLS, COCO_FOLDERS, compared

SHARE_OF_COST, DRAWN = 0.2, 5
CLASSES = {"bccd": CELLS, "coco": ["person", "car"]}


def training_labels(data: Path, work: Path, part: str) -> tuple[Path, int]:
    """Copy the pool's images beside one file of their labels. Gives it, and its box count."""
    folder, names, images, boxes = work / f"{part}-pool", CLASSES[part], [], []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for source in ["bccd"] if part == "bccd" else COCO_FOLDERS:
        coco = json.loads((data / source / "annotations.json").read_text())
        classes = {
            c["id"]: names.index(c["name"]) for c in coco["categories"] if c["name"] in names
        }
        numbers = {}
        for image in coco["images"]:
            if part != "bccd" or image["split"] == "train":
                name, numbers[image["id"]] = Path(image["file_name"]).name, len(images)
                shutil.copy2(data / source / "images" / name, folder / "images")
                sides = {side: image[side] for side in ("width", "height")}
                images.append({"id": len(images), "file_name": name, **sides})
        boxes += [
            {"image_id": numbers[box["image_id"]], "category_id": classes[box["category_id"]]}
            | {"bbox": box["bbox"], "iscrowd": box.get("iscrowd", 0)}
            for box in coco["annotations"]
            if box["image_id"] in numbers and box["category_id"] in classes
        ]
    categories = [{"id": number, "name": name} for number, name in enumerate(names)]
    annotations = [{"id": number, **box} for number, box in enumerate(boxes)]
    path = folder / "annotations.json"
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path, sum(not box["iscrowd"] for box in boxes)


def make_project(folder: Path, data: Path, part: str, *pool: object) -> Path:
    """All projects in one WORK share their model outputs."""
    if not folder.exists():
        labelwright(folder, "init", "--classes", ",".join(CLASSES[part]))
        cache = folder.parent / "cache"
        cache.mkdir(exist_ok=True)
        (folder / ".labelwright" / "cache").symlink_to(cache.resolve())
        labelwright(folder, "add", *pool)
        source, *which = {
            "bccd": ("bccd", "--splits", "val,test"),
            "coco": ("everyday", "--covers", "person,car"),
        }[part]
        gold = data / source / "annotations.json"
        labelwright(folder, "add", gold, *which, "--name", "gold", "--as", "gold")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="keeps the projects and their cache")
    parser.add_argument("part", choices=CLASSES)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--picture-size", type=int, default=560)
    parser.add_argument("--preset", default="fast")
    options = parser.parse_args()
    data, work, part, size = (
        options.data.resolve(),
        options.work,
        options.part,
        options.picture_size,
    )

    labels, boxes = training_labels(data, work, part)
    project = make_project(
        work / f"{part}-{size}", data, part, labels.parent / "images", "--as", "pictures"
    )
    loop = labelwright(
        *(project, "loop", "--answers", labels, "--max-cost", SHARE_OF_COST * DRAWN * boxes),
        *("--rounds", options.rounds, "--seeds", options.seeds),
        *("--picture-size", size, "--preset", options.preset),
    ).output
    everything = make_project(work / f"{part}-human", data, part, labels)
    human = compared(everything, "human", options.seeds, "--picture-size", str(size))["human"]

    rows = [
        ["all drawn by hand", human["pictures"], "100%", human["ap50"], human["spread"], "100%"]
    ]
    rows += [
        [
            *(arm["strategy"], round(arm["labels"]), f"{arm['cost'] / (DRAWN * boxes):.1%}"),
            *(arm["score"], arm["spread"], f"{arm['score'] / human['ap50']:.1%}"),
        ]
        for arm in loop["arms"]
    ]
    print_table([part, "Pictures", "Cost", "AP50", "Seed spread", "Share of human"], rows)
    print_table(
        ["Picks", "Seed", "Each round's cost and AP50", "Last student"],
        (
            [
                *(arm["strategy"], curve["seed"]),
                ", ".join(f"{r['cost']:.0f}: {r['gold']['value']:.3f}" for r in curve["rounds"]),
                curve["final"]["value"],
            ]
            for arm in loop["arms"]
            for curve in arm["curves"]
        ),
    )


if __name__ == "__main__":
    main()
