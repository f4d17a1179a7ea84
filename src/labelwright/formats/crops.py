"""Crops of the boxes that have text, with a list of what each says, for training a recogniser."""

import math
from pathlib import Path

import polars as pl

from labelwright.core import pictures
from labelwright.core.boxes import CORNERS
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.files import as_path
from labelwright.core.progress import Progress, silent
from labelwright.formats.naming import relative_sources, safe_stems

FOLDER = "crops"


def write_crops(dataset: BoxDataset, out: Path, progress: Progress = silent) -> int:
    """Write `out/crops/`, and return how many crops it has.

    Each line of `<split>.txt` has a path, a tab and the text, as PaddleOCR and EasyOCR read them.
    `crops.jsonl` adds each crop's class, box, score, state and source.
    """
    images = dataset.images.select(
        "path",
        source_path=relative_sources(dataset.images),
        split=pl.col("split").fill_null("train"),
        stem=pl.Series(safe_stems(dataset.images["name"]), dtype=pl.String),
    )
    boxes = dataset.boxes.with_columns(
        pl.col("text").str.replace_all(r"\s+", " ").str.strip_chars()
    )
    boxes = boxes.filter(~pl.col("ignore"), pl.col("text") != "").sort("image", maintain_order=True)
    boxes = boxes.hstack(images[boxes["image"]]).drop_nulls("path")
    if boxes.is_empty():
        raise LabelwrightError(
            "No box has both text and an image, so there is nothing to crop. Label pages with "
            "`regions`, such as those of `init --template document-words`, or leave out --crops."
        )
    number = pl.int_range(pl.len()).over("image")
    boxes = boxes.with_columns(file=pl.format("{}/{}_{}.png", "split", "stem", number))
    folder, pages = out / FOLDER, boxes["image"].n_unique()
    for (split,), own in boxes.group_by("split"):
        (folder / str(split)).mkdir(parents=True)
        lines = own.select(pl.format("{}\t{}\n", "file", "text").str.join()).item()
        (folder / f"{split}.txt").write_bytes(lines.encode())
    for done, ((path,), own) in enumerate(boxes.group_by("path", maintain_order=True), start=1):
        try:
            page = pictures.load(as_path(str(path)))
        except ImageError as error:
            raise LabelwrightError(f"{path}: {error}. Restore it, or leave out --crops.") from error
        for file, x1, y1, x2, y2 in own.select("file", *CORNERS).iter_rows():
            left, top = math.floor(x1), math.floor(y1)
            right, bottom = max(math.ceil(x2), left + 1), max(math.ceil(y2), top + 1)
            pictures.save(page.crop((left, top, right, bottom)), folder / file)
        progress("Cropping text", done, pages)
    details = ("file", "text", "class", "split", "score", "state", "source_path")
    boxes.select(*details, box=pl.concat_list(CORNERS)).write_ndjson(folder / "crops.jsonl")
    return boxes.height
