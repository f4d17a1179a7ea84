"""The jobs that `timing.py` times. Each writes its inputs where it runs, and lists its steps.

Images are coloured squares on a grid, which a plain function finds.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from colour_detector import CELL, COLOURS
from PIL import Image, ImageDraw

DETECTOR = f"{Path(__file__).resolve().with_name('colour_detector.py')}:find_colours"
COLUMNS, ROWS = 4, 3


class Step:
    """One verb with its arguments, as `Project` takes them."""

    def __init__(self, verb: str, *arguments: object, note: str = "", **options: object) -> None:
        self.verb, self.arguments, self.options = verb, arguments, options
        self.title = f"`{verb}` {note}".strip()


@dataclass(frozen=True)
class Job:
    prepare: Callable[[int], list[Step]]
    size: int
    unit: str


def shared_steps(truth: str, item: str, name: str, out: str) -> list[Step]:
    """What follows a first run, whatever the data."""
    return [
        Step("label", note="again"),
        Step("status"),
        Step("explain", item),
        Step("find", where=f"class = {name}", limit=50, note="by filter"),
        Step("snapshot", "first"),
        Step("pick", budget=10, strategy="audit", note="for gold"),
        Step("review", answers=truth, note="of gold"),
        Step("pick", budget=10),
        Step("review", answers=truth),
        Step("label", note="after answers"),
        Step("eval", gold=truth),
        Step("audit"),
        Step("check"),
        Step("diff", "first"),
        Step("export", out),
        Step("classes"),
        Step("rename_class", name, "renamed"),
        Step("gc"),
    ]


def tables(size: int) -> list[Step]:
    """Texts in three classes, with nine keyword rules and three workers' votes."""
    random = np.random.default_rng(0)
    truth, ids = random.choice(3, size, p=(0.6, 0.3, 0.1)), np.arange(size)
    numbers = random.zipf(1.3, (12, size)) % 5_000
    numbers = np.where(random.random(numbers.shape) < 0.3, numbers * 3 + truth, numbers + 20_000)
    words = ("w" + pl.Series(column).cast(str) for column in numbers)
    rows = pl.select(id=ids, text=pl.concat_str(words, separator=" "))
    rows.write_csv("rows.csv")
    names = pl.Series(COLOURS)
    pl.select(id=ids, label=names.gather(truth)).write_csv("truth.csv")
    given = np.where(random.random((3, size)) < 0.7, truth, random.integers(3, size=(3, size)))
    workers = pl.Series(["first", "second", "third"]).gather(np.arange(3).repeat(size))
    votes = pl.select(id=np.tile(ids, 3), source=workers, label=names.gather(given.ravel()))
    votes.sample(fraction=0.4, seed=0).write_csv("votes.csv")
    rules = [
        {"name": f"w{n}", "keywords": [f"w{n}"], "label": COLOURS[n % 3]} for n in range(3, 12)
    ]
    write_settings(classes=COLOURS, sources=rules)
    steps = shared_steps("truth.csv", "1", "red", "out.csv")
    return [
        Step("add", "rows.csv"),
        Step("add", "votes.csv", as_="votes", note="votes"),
        Step("label"),
        Step("find", "w4", limit=50, note="by words"),
        *steps[:-3],
        Step("train"),
        *steps[-3:],
    ]


def photos(size: int) -> list[Step]:
    draw_squares(size, frames_alike=1)
    return [
        Step("add", "images"),
        Step("label", classes=",".join(COLOURS), detector=DETECTOR, preset="fast"),
        *shared_steps("truth.json", "000001.jpg", "red", "out"),
        Step("predict", DETECTOR, "images", out="predictions"),
    ]


def video(size: int) -> list[Step]:
    draw_squares(size, frames_alike=25)
    return [
        Step("add", "images", sequence=True),
        Step("label", classes=",".join(COLOURS), detector=DETECTOR, preset="fast"),
        *shared_steps("truth.json", "000001.jpg", "red", "out"),
    ]


def documents(size: int) -> list[Step]:
    """Small slips with one amount each. The text reader is the real one."""
    random, boxes = np.random.default_rng(0), []
    Path("images").mkdir()
    for number in range(size):
        page, top = Image.new("RGB", (CELL * COLUMNS, CELL * ROWS), "white"), random.integers(200)
        pen, amount = ImageDraw.Draw(page), f"{random.uniform(1, 999):.2f}"
        pen.text((10, top), "Total", "black", font_size=22)
        pen.text((160, top), amount, "black", font_size=22)
        page.save(f"images/{number:06}.jpg")
        boxes.append((number, 0, pen.textbbox((160, int(top)), amount, font_size=22)))
    write_truth(size, ["total"], boxes)
    rule = {"name": "amount", "label": "total", "pattern": r"\d+\.\d\d"}
    write_settings(classes=["total"], regions=[rule])
    return [
        Step("add", "images"),
        Step("label"),
        *shared_steps("truth.json", "000001.jpg", "total", "out"),
    ]


def draw_squares(size: int, frames_alike: int) -> None:
    """Coloured squares on a grid. They drift, and are drawn afresh after so many images."""
    random, boxes = np.random.default_rng(0), []
    Path("images").mkdir()
    for number in range(size):
        if not (drift := number % frames_alike):
            noise = random.integers(90, 150, (6, 8), dtype=np.uint8)
            ground = Image.fromarray(noise).resize((CELL * COLUMNS, CELL * ROWS)).convert("RGB")
            cells = random.choice(COLUMNS * ROWS, 5, replace=False).tolist()
            kinds = random.integers(3, size=5).tolist()
        image = ground.copy()
        for cell, kind in zip(cells, kinds, strict=True):
            left, top = cell % COLUMNS * CELL + 5 + drift, cell // COLUMNS * CELL + 20
            boxes.append((number, kind, (left, top, left + 40, top + 40)))
            image.paste(tuple(255 * (kind == band) for band in range(3)), boxes[-1][2])
        image.save(f"images/{number:06}.jpg")
    write_truth(size, COLOURS, boxes)


def write_truth(size: int, classes, boxes: list[tuple]) -> None:
    shape = {"width": CELL * COLUMNS, "height": CELL * ROWS}
    document = {
        "images": [{"id": n, "file_name": f"images/{n:06}.jpg", **shape} for n in range(size)],
        "categories": [{"id": n + 1, "name": name} for n, name in enumerate(classes)],
        "annotations": [
            {"id": n + 1, "image_id": image, "category_id": kind + 1, "bbox": [a, b, c - a, d - b]}
            for n, (image, kind, (a, b, c, d)) in enumerate(boxes)
        ],
    }
    Path("truth.json").write_text(json.dumps(document))


def write_settings(**settings: object) -> None:
    Path("project").mkdir()
    Path("project/labelwright.yaml").write_text(json.dumps(settings))


JOBS = {
    "tables": Job(tables, 10_000, "rows"),
    "photos": Job(photos, 200, "images"),
    "video": Job(video, 200, "frames"),
    "documents": Job(documents, 25, "pages"),
}
