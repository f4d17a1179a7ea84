"""How long `standard` takes from names and while it learns, beside plain transformers, in one run.

python benchmarks/standard_speed.py DATA [--images 40] [--only names|learning]
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import Measured, labelwright, measure, print_table
from photos import TEN
from reviewed import only


def from_names(data: Path, work: Path, count: int) -> dict[str, Measured]:
    (folder := work / "images").mkdir()
    files = sorted((data / "everyday" / "images").iterdir())[:count]
    images, classes = [shutil.copy(file, folder) for file in files], ",".join(TEN)
    script, offline = Path(__file__).with_name("plain_owl.py"), {"HF_HUB_OFFLINE": "1"}
    return {
        "`standard`": labelwright(work / "names", "label", folder, "--classes", classes),
        "OWL-ViT alone, plainly": measure(
            sys.executable, script, "call", classes, *images, env=offline
        ),
        "All three models, plainly": measure(
            sys.executable, script, "all", classes, *images, env=offline
        ),
    }


def learning(data: Path, work: Path) -> dict[str, Measured]:
    coco = json.loads((data / "cards" / "annotations.json").read_text())
    files = sorted(image["file_name"] for image in coco["images"])
    files, project = random.Random(2).sample(files, len(files)), work / "cards"
    project.mkdir()
    classes = [{"name": one["name"], "parent": "playing card"} for one in coco["categories"]]
    (project / "labelwright.yaml").write_text(json.dumps({"classes": classes}))
    runs = {"The first `label`": labelwright(project, "label", data / "cards" / "images")}
    for name, count in (("After ten answers", 10), ("After five more", 15)):
        (labels := work / "labels.json").write_text(json.dumps(only(coco, files[:count])))
        labelwright(project, "add", labels, "--replace")
        runs[name] = labelwright(project, "label")
    return runs | {"After none": labelwright(project, "label")}


def report(title: str, runs: dict[str, Measured]) -> None:
    first = next(iter(runs.values())).seconds
    print_table(
        [title, "Seconds", "Against the first", "Peak GB"],
        (
            [way, f"{run.seconds:.1f}", f"{run.seconds / first:.2f}", f"{run.peak_gb:.2f}"]
            for way, run in runs.items()
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=int, default=206)
    parser.add_argument("--only", choices=["names", "learning"])
    parser.add_argument("--work", type=Path, help="an empty folder in which to keep the projects")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, work = options.data.resolve(), options.work or Path(scratch)
        if options.only != "learning":
            report(f"{options.images} of `everyday`", from_names(data, work, options.images))
        if options.only != "names":
            report("`cards`", learning(data, work))


if __name__ == "__main__":
    main()
