"""Write a press's pages into a folder, on every core."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from labelwright.core.arrays import Floats
from labelwright.core.batching import batched
from labelwright.core.boxes import corner_columns
from labelwright.core.dataset import BOXES, BoxDataset
from labelwright.core.files import as_text
from labelwright.core.progress import Progress, silent
from labelwright.core.tables import table
from labelwright.synth.page import USUAL_MARGIN, WORD, Page
from labelwright.synth.press import Press

_PAGES_A_TASK = 5
# Starting a process takes about as long as rendering this many pages.
_PAGES_A_WORKER = 10
_WORDS = "labelwright words"


@dataclass(frozen=True)
class Printed:
    """The pages that `print_pages` wrote, with their labels."""

    dataset: BoxDataset
    left_out: Counter[str]
    borrowed: Counter[str]
    """Like `left_out`, as `Page` has it, summed over the pages."""


@dataclass(frozen=True)
class _Proof:
    path: Path
    size: tuple[int, int]
    boxes: pl.DataFrame
    left_out: Counter[str]
    borrowed: Counter[str]


def print_pages(
    press: Press,
    pages: int,
    folder: Path,
    classes: list[str],
    *,
    margin: float = USUAL_MARGIN,
    workers: int = 1,
    progress: Progress = silent,
) -> Printed:
    """Write pages 0 to `pages` - 1 as PNG files, and give their labels of `classes`."""
    from joblib import Parallel, delayed

    folder.mkdir(parents=True, exist_ok=True)
    parallel = Parallel(max(1, min(workers, pages // _PAGES_A_WORKER)), return_as="generator")
    tasks = (
        delayed(_print)(press, numbers, folder, classes, margin)
        for numbers in batched(range(pages), _PAGES_A_TASK)
    )
    proofs: list[_Proof] = []
    for finished in parallel(tasks):
        proofs += finished
        progress("Rendering pages", len(proofs), pages)
    images = {
        "name": [proof.path.name for proof in proofs],
        "path": [as_text(proof.path) for proof in proofs],
        "width": [proof.size[0] for proof in proofs],
        "height": [proof.size[1] for proof in proofs],
    }
    boxes = pl.concat([proof.boxes for proof in proofs], rechunk=True)
    return Printed(
        BoxDataset.build(classes, images, boxes.to_dict()),
        sum((proof.left_out for proof in proofs), Counter[str]()),
        sum((proof.borrowed for proof in proofs), Counter[str]()),
    )


def printed_words(path: Path) -> tuple[list[str], Floats] | None:
    """The texts and ink boxes (N, 4) that a page's file carries, whichever classes were kept."""
    with Image.open(path) as file:
        words = json.loads(file.info.get(_WORDS, "[]"))
    if not words:
        return None
    return [word[0] for word in words], np.array([word[1:] for word in words], np.float32)


def _words(page: Page) -> PngInfo:
    labels = zip(page.classes, page.texts, page.boxes(0).round().tolist(), strict=True)
    info = PngInfo()
    words = [[text, *box] for name, text, box in labels if name == WORD]
    info.add_text(_WORDS, json.dumps(words), zip=True)
    return info


def _print(
    press: Press, numbers: list[int], folder: Path, classes: list[str], margin: float
) -> list[_Proof]:
    proofs = []
    for number in numbers:
        page, path = press.page(number), folder / f"synthetic-{press.seed}-{number:06d}.png"
        page.picture.save(path, compress_level=1, pnginfo=_words(page))
        columns = {"class": page.classes, "text": page.texts, "ignore": page.ignore}
        columns |= corner_columns(page.boxes(margin).round(2))
        boxes = table(BOXES, columns, {"image": number, "weight": 1.0})
        boxes = boxes.filter(pl.col("class").is_in(classes))
        proofs.append(_Proof(path, page.picture.size, boxes, page.left_out, page.borrowed))
    return proofs
