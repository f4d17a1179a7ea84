"""Label quality, speed and memory on real photos, beside plain transformers, in one run.

python benchmarks/photos.py DATA
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from coco_scoring import CocoScores, read_export, score
from huggingface_hub.constants import HF_HOME
from measuring import Measured, labelwright, measure, print_table

TEN = ["person", "chair", "bottle", "book", "car", "cup", "bowl", "dining table", "donut", "apple"]
OTHER_TEN = "dog,cat,boat,sheep,orange,broccoli,wine glass,television,bench,umbrella"
AERIAL = ["person", "car"]
AERIAL_NAMES = {"van": "car", "pedestrian": "person", "people": "person"}
# The pipeline reruns the image tower for each class, and would take a quarter of an hour on all.
PIPELINE_IMAGES = 5
# The threshold in transformers' own examples.
PLAIN_THRESHOLD = 0.1


class Bench:
    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data, work
        # Converted models and prompts start cold; the downloaded weights are reused.
        self._env = {"XDG_CACHE_HOME": str(work / "user-cache"), "HF_HOME": HF_HOME}

    def run(self, project: str, *arguments: object) -> Measured:
        return labelwright(self.work / project, *arguments, env=self._env)

    def label(self, project: str, folder: str, classes: list[str], *options: str) -> Measured:
        pictures = self.data / folder / "images"
        return self.run(
            project, "label", pictures, "--classes", ",".join(classes), "--device", "cpu", *options
        )

    def plain(self, way: str, folder: str, classes: list[str], most: int | None = None) -> Measured:
        pictures = sorted((self.data / folder / "images").iterdir())[:most]
        script = Path(__file__).with_name("plain_owl.py")
        return measure(
            sys.executable, script, way, ",".join(classes), *pictures, env={"HF_HUB_OFFLINE": "1"}
        )

    def scores(self, found: list[dict], folder: str, classes: list[str]) -> CocoScores:
        return score(found, self.data / folder / "annotations.json", classes, AERIAL_NAMES)

    def quality(self, project: str, folder: str, classes: list[str]) -> list[CocoScores]:
        """Of all candidates, and of the default export."""
        both = []
        for options in (["--all"], []):
            out = self.work / f"{project}-export"
            self.run(project, "export", out, "--no-pictures", *options)
            both.append(self.scores(read_export(out), folder, classes))
        return both

    def plain_quality(self, found: list[dict], folder: str, classes: list[str]) -> list[CocoScores]:
        kept = [box for box in found if box["score"] >= PLAIN_THRESHOLD]
        return [self.scores(boxes, folder, classes) for boxes in (found, kept)]


def everyday(bench: Bench) -> None:
    first_use = bench.run(
        "first-use",
        "label",
        next((bench.data / "everyday" / "images").iterdir()),
        "--classes",
        "thing",
        "--preset",
        "fast",
    )
    plain = bench.plain("call", "everyday", TEN)
    fast = bench.label("fast", "everyday", TEN, "--preset", "fast")
    pipeline = bench.plain("pipeline", "everyday", TEN, PIPELINE_IMAGES)
    quality = {
        f"transformers, threshold {PLAIN_THRESHOLD}": bench.plain_quality(
            plain.output, "everyday", TEN
        ),
        "`fast`": bench.quality("fast", "everyday", TEN),
    }
    threshold = bench.run("fast", "label", "--threshold", "0.4")
    names = bench.run("fast", "label", "--classes", OTHER_TEN)
    exact = bench.label("float32", "everyday", TEN, "--preset", "fast", "--arithmetic", "float32")
    quality["`fast` in float32"] = bench.quality("float32", "everyday", TEN)
    standard = bench.label("standard", "everyday", TEN, "--preset", "standard")
    quality["`standard`"] = bench.quality("standard", "everyday", TEN)
    print_table(
        ["everyday", "AP50", "AP50:95", "Precision", "Recall", "F1"],
        (
            [way, every.ap50, every.ap50_95, kept.precision, kept.recall, kept.f1]
            for way, (every, kept) in quality.items()
        ),
    )

    count = fast.output["computed"]
    piped = Measured(pipeline.output * count, pipeline.peak_gb, None)
    runs = {
        f"transformers `pipeline`, scaled from {PIPELINE_IMAGES} images": piped,
        "transformers: processor, model, post-processing": plain,
        "`standard`": standard,
        "`fast` in float32": exact,
        "`fast`": fast,
        "`fast` again, with a new threshold": threshold,
        "`fast` again, with ten new class names": names,
        "First use ever, on one image: converts the model": first_use,
    }
    print_table(
        [f"{count} images, whole process", "Seconds", "Against `fast`", "Peak GB"],
        (
            [way, f"{run.seconds:.1f}", _ratio(run.seconds / fast.seconds), f"{run.peak_gb:.2f}"]
            for way, run in runs.items()
        ),
    )

    for folder in ("everyday_extra", "street_coco"):
        bench.run("fast", "add", bench.data / folder / "images")
    shutil.rmtree(bench.work / "fast" / ".labelwright" / "cache")
    more = bench.label("fast", "everyday", TEN, "--threshold", "auto")
    print_table(
        ["`fast`, images", "Peak GB"],
        ([run.output["computed"], f"{run.peak_gb:.2f}"] for run in (fast, more)),
    )


def visdrone(bench: Bench) -> None:
    plain = bench.plain("call", "visdrone", AERIAL)
    standard = bench.label("aerial", "visdrone", AERIAL, "--preset", "standard")
    quality = {
        f"transformers, no tiles, threshold {PLAIN_THRESHOLD}": (
            plain,
            *bench.plain_quality(plain.output, "visdrone", AERIAL),
        ),
        "`standard`": (standard, *bench.quality("aerial", "visdrone", AERIAL)),
    }
    print_table(
        ["visdrone", "AP50 person", "AP50 car", "Precision", "Recall", "F1", "Seconds", "Peak GB"],
        (
            [
                way,
                *every.ap50_by_class.values(),
                kept.precision,
                kept.recall,
                kept.f1,
                f"{run.seconds:.0f}",
                f"{run.peak_gb:.2f}",
            ]
            for way, (run, every, kept) in quality.items()
        ),
    )


def _ratio(times: float) -> str:
    return f"{times:.1f}x slower" if times > 1 else f"{1 / times:.1f}x faster" if times < 1 else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["everyday", "visdrone"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for part in (everyday, visdrone):
            if options.only in (None, part.__name__):
                part(Bench(options.data.resolve(), Path(work)))


if __name__ == "__main__":
    main()
