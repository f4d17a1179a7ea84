"""Score the `document-dates` template on rendered pages, and on FUNSD's forms.

    python benchmarks/document_dates.py WORK [--data DATA]

FUNSD has no dates as such. Its truth is model-labelled by a rule over its words that shares no
code with the template: a run of up to five words of one entity, on one line, is a date if, without
the punctuation at its ends, `strptime` reads it in one of FULL. The longest run wins. Runs that
read as one of PARTIAL are scored both ways: as dates, and as background.
"""

import argparse
import json
import re
import warnings
from datetime import datetime
from pathlib import Path

import numpy as np
from dated_pages import render
from dated_receipts import render_receipt
from measuring import labelwright, print_table

from labelwright.core.boxes import iou

_MONTHS, _YEARS = ("%B", "%b"), ("%Y", "%y")
FULL = [
    *(s.join((*order, y)) for s in "/-." for order in (("%m", "%d"), ("%d", "%m")) for y in _YEARS),
    *(f"{order} {y}" for m in _MONTHS for order in (f"{m} %d", f"%d {m}") for y in _YEARS),
]
PARTIAL = [form for m in _MONTHS for form in (f"{m} %Y", f"{m} %d", f"%d {m}")] + ["%m/%Y"]


def reads_as(words: list[str], forms: list[str]) -> bool:
    text = " ".join(words).strip("()[].,:;*\"' ")
    if re.search("[A-Za-z]", text):
        text = re.sub(r"(?i)(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", "", text)
        text = " ".join(re.findall(r"[A-Za-z]+|\d+", text))
    else:
        text = re.sub(r" ?([-/.]) ?", r"\1", text)
    for form in forms:
        try:
            with warnings.catch_warnings(action="ignore"):
                return bool(datetime.strptime(text, form))
        except ValueError:
            continue
    return False


def funsd_dates(file: Path, forms: list[str]) -> list[tuple[list[float], str]]:
    dates = []
    for entity in json.loads(file.read_bytes())["form"]:
        words, start = [word for word in entity["words"] if word["text"].strip()], 0
        while start < len(words):
            for end in range(min(start + 5, len(words)), start, -1):
                texts = [word["text"] for word in words[start:end]]
                boxes = np.array([word["box"] for word in words[start:end]])
                on_a_line = boxes[:, 1].max() < boxes[:, 3].min()
                has_ends = all(re.search(r"\w", text) for text in (texts[0], texts[-1]))
                if on_a_line and has_ends and reads_as(texts, forms):
                    dates.append(([*boxes[:, :2].min(0), *boxes[:, 2:].max(0)], " ".join(texts)))
                    start = end - 1
                    break
            start += 1
    return dates


def found_in(scans: Path, project: Path) -> dict[str, list[tuple[list[float], str]]]:
    """What the export holds, by the image's stem. It lacks the pages that are unknown."""
    (project / "labelwright.yaml").unlink(missing_ok=True)
    labelwright(project, "init", "--template", "document-dates")
    labelwright(project, "add", scans)
    run = labelwright(project, "label")
    read, unknown = run.output["computed"], run.output["failed"]
    print(f"{scans}: {read} read, {unknown} unknown, {run.seconds:.1f} s, {run.peak_gb:.2f} GB")
    labelwright(project, "export", project / "out", "--overwrite")
    coco = json.loads((project / "out" / "annotations.json").read_bytes())
    stems = {image["id"]: Path(image["source_path"]).stem for image in coco["images"]}
    found = {stem: [] for stem in stems.values()}
    for one in coco["annotations"]:
        x, y, width, height = one["bbox"]
        found[stems[one["image_id"]]].append(([x, y, x + width, y + height], one["text"]))
    return found


def score(name: str, found: dict, truth: dict, errors: bool) -> list[object]:
    overlaps, same_text = [], 0
    for stem, dates in truth.items():
        left = list(found.get(stem, ()))
        for box, text in dates:
            others = np.array([other for other, _ in left], np.float32).reshape(-1, 4)
            overlap = iou(np.array([box], np.float32), others)[0]
            if overlap.max(initial=0) >= 0.5:
                read = left.pop(overlap.argmax())[1]
                overlaps.append(overlap.max())
                same_text += re.findall(r"\w", read.lower()) == re.findall(r"\w", text.lower())
            elif errors:
                print(f"{name}, {stem}: missed {text!r} (IoU {overlap.max(initial=0):.2f})")
        for _, text in left if errors else ():
            print(f"{name}, {stem}: extra {text!r}")
    right, true, given = len(overlaps), *(sum(map(len, own.values())) for own in (truth, found))
    shares = (right / max(given, 1), right / true, float(np.mean(overlaps)), same_text / right)
    return [name, len(truth), true, given, *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path, help="the folder that holds documents/funsd")
    parser.add_argument("--pages", type=int, default=10, help="how many to render")
    parser.add_argument("--receipts", type=int, default=21)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--errors", action="store_true", help="list each miss and extra")
    options, rows = parser.parse_args(), []
    for name, draw, count in (
        ("rendered", render, options.pages),
        ("receipts", render_receipt, options.receipts),
    ):
        if count:
            scans = options.work / f"{name}-{options.seed}"
            scans.mkdir(parents=True, exist_ok=True)
            seeds = range(options.seed, options.seed + count)
            truth = {str(seed): draw(scans / f"{seed}.jpg", seed) for seed in seeds}
            found = found_in(scans, options.work / f"project-{scans.name}")
            rows.append(score(name, found, truth, options.errors))
    if options.data:
        funsd = options.data / "documents" / "funsd"
        found = found_in(funsd / "images", options.work / "project-funsd")
        for name, forms in (("FUNSD, all dates", FULL + PARTIAL), ("FUNSD, whole dates", FULL)):
            truth = {f.stem: funsd_dates(f, forms) for f in (funsd / "annotations").glob("*.json")}
            rows.append(score(name, found, truth, options.errors))
    print_table(
        ("set", "pages", "dates", "found", "precision", "recall", "IoU", "text right"), rows
    )


if __name__ == "__main__":
    main()
