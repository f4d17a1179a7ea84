"""What synthetic pages teach a student about real forms, and how fast they render.

    python benchmarks/synthetic_pages.py quality DATA [--runs clean,degraded] [--work DIR]
    python benchmarks/synthetic_pages.py dates DATA [--runs degraded,degraded+weak] [--work DIR]
    python benchmarks/synthetic_pages.py speed

In name order, the odd-numbered of the FUNSD forms are the test half, and the even-numbered are the
half that the design, `--like` and the weak labels may use. Every student has default settings.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from document_dates import FULL, funsd_dates
from measuring import labelwright, print_table

from labelwright import Project, training
from labelwright.core.boxes import corners
from labelwright.core.dataset import BoxDataset
from labelwright.detection.training.eval_sets import RECALL_AT
from labelwright.methods import scoring
from labelwright.methods.scoring import estimates

RUNS = ("clean", "degraded", "matched", "weak", "degraded+weak")


def true_words(form: Path) -> np.ndarray:
    entities = json.loads((form.parents[1] / "annotations" / f"{form.stem}.json").read_bytes())
    words = (word for entity in entities["form"] for word in entity["words"])
    return np.array([word["box"] for word in words if word["text"].strip()], np.float32)


def true_dates(form: Path) -> np.ndarray:
    dates = funsd_dates(form.parents[1] / "annotations" / f"{form.stem}.json", FULL)
    return np.array([box for box, _ in dates], np.float32).reshape(-1, 4)


TRUTHS = {"word": true_words, "date": true_dates}


def train(run: str, name: str, work: Path, other_half: list[Path]) -> Path:
    scans, project = work / "scans", Project(work / f"{name}-{run}")
    scans.mkdir(exist_ok=True)
    for form in other_half:
        shutil.copy(form, scans)
    if "weak" in run:
        project.init(template=f"document-{name}s")
        project.label(scans)
    if run != "weak":
        like = scans if run == "matched" else None
        project.synth(classes=name, degradations="none" if run == "clean" else None, like=like)
    return Path(project.train().folder)


def counts(student: Path, name: str, forms: list[Path]) -> np.ndarray:
    """Right, wrong and true boxes on each form."""
    paths = list(map(str, forms))
    pages = BoxDataset.build([name], {"name": paths, "path": paths}, {})
    found = training.PageStudent.load(student).predict(pages)
    found = found.filter(pl.col("class") == name, pl.col("score") >= RECALL_AT)
    rows = []
    for number, form in enumerate(forms):
        boxes, truth = corners(found.filter(image=number)), TRUTHS[name](form)
        right = (scoring.match(boxes, truth, truth[:0], np.array([0.5])) == scoring.RIGHT).sum()
        rows.append((right, len(boxes) - right, len(truth)))
    return np.array(rows)


def quality(name: str, data: Path, runs: list[str], work: Path) -> None:
    forms = sorted((data / "documents/funsd/images").glob("*.png"))
    rows = []
    for run in runs:
        every = counts(train(run, name, work, forms[1::2]), name, forms)
        precision, recall, f1 = vars(estimates(every[::2], np.arange(len(every[::2])))).values()
        overall = estimates(every, np.arange(len(every))).f1.estimate
        bounded = f"{f1.estimate:.3f} ({f1.low:.2f}-{f1.high:.2f})"
        saw_forms = run not in ("clean", "degraded")
        rows.append(
            (run, precision.estimate, recall.estimate, bounded, "" if saw_forms else overall)
        )
    print_table(("Trained on", "Precision", "Recall", "F1, test half", "F1, all forms"), rows)


def speed(work: Path) -> None:
    rows = []
    for name, flags in (("all", ()), ("none", ("--degradations", "none"))):
        measured = labelwright(work / name, "synth", "--pages", 200, *flags)
        rows.append((name, measured.seconds, 200 / measured.seconds, measured.peak_gb))
    print_table(("Degradations", "Seconds", "Pages a second", "Peak GB"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("quality", "dates", "speed"))
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--runs", default=",".join(RUNS))
    parser.add_argument("--work", type=Path, help="Keeps the projects, with their reports.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.work or Path(temporary)
        folder.mkdir(exist_ok=True)
        if arguments.part == "speed":
            speed(folder)
        else:
            name = "date" if arguments.part == "dates" else "word"
            quality(name, arguments.data, arguments.runs.split(","), folder)
