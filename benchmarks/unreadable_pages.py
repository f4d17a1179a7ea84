"""Spoil real forms, and count the dates that the default export then shows as background.

    python benchmarks/unreadable_pages.py WORK DATA [--forms 0,6,10] [--blanks 20]

A date is found, or unknown because its page was left out, or else lost. The truth is that of
document_dates.py, for whole dates. Since the pages move, dates are counted and not matched.
"""

import argparse
from collections import Counter
from pathlib import Path

from document_dates import FULL, found_in, funsd_dates
from measuring import print_table
from PIL import Image
from spoiled_pages import SPOILS, blank


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--forms", default="0,6,10", help="their places in name order")
    parser.add_argument("--blanks", type=int, default=20)
    options = parser.parse_args()
    funsd, scans = options.data / "documents/funsd", options.work / "spoiled"
    scans.mkdir(parents=True, exist_ok=True)
    every = sorted((funsd / "images").glob("*.png"))
    forms = [every[int(place)] for place in options.forms.split(",")]
    for number, spoil in enumerate(SPOILS.values()):
        for form in forms:
            spoil(Image.open(form).convert("L")).save(scans / f"{number}-{form.name}")
    for seed in range(100, 100 + options.blanks):
        blank(seed).save(scans / f"blank-{seed}.png")

    found, rows = found_in(scans, options.work / "project-spoiled"), []
    for number, name in enumerate(SPOILS):
        counts: Counter[str] = Counter()
        for form in forms:
            dates = len(funsd_dates(funsd / "annotations" / f"{form.stem}.json", FULL))
            if (own := found.get(f"{number}-{form.stem}")) is None:
                counts.update(pages=1, unknown=dates)
            else:
                counts.update(found=min(len(own), dates), lost=max(dates - len(own), 0))
        rows.append([name, *(counts[key] for key in ("pages", "found", "unknown", "lost"))])
    answered = sum(own == [] for stem, own in found.items() if stem.startswith("blank"))
    rows.append([f"{options.blanks} blank sheets", options.blanks - answered, "", "", ""])
    print_table(("scans", "pages unknown", "dates found", "unknown", "lost"), rows)


if __name__ == "__main__":
    main()
