"""How long the review page takes to show the next item, in a project of many images.

The images are drawn, and the run's labels are made up. Each figure is timed in Chromium, from
the key that saves one item to the frame that shows the next with its images loaded. Opening a
random image by its id is timed as a request.

    python benchmarks/review_latency.py WORK_FOLDER
"""

import argparse
import io
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import polars as pl
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from labelwright import Project
from labelwright.core.boxes import corner_columns
from labelwright.core.evidence import ANSWERED, LOOKS
from labelwright.core.items import Item, content_id
from labelwright.core.labels import LABELS, REJECTED, UNRESOLVED
from labelwright.core.tables import table
from labelwright.store.items import KnownFile
from labelwright.store.workspace import open_workspace

CLASSES = ["person", "car", "bicycle"]
WIDTH, HEIGHT = 640, 480
CANDIDATES, SHOWN = 40, 7
IMAGES_A_SHARD = 2000
LOOK = {"source": "detector", "classes": CLASSES, "status": ANSWERED, "exhaustive": True}
# Only the entries that picking and the page read.
MANIFEST: Any = {
    "sealed": "2000-01-01T00:00:00+00:00",
    "sources": [],
    "thresholds": dict.fromkeys(CLASSES, 0.3),
    "coverage": {"classes": CLASSES},
    "labels": {"by_class": {}},
}

TIME_NEXT_ITEM = """async () => {
  const [old, started] = [document.querySelector("[data-item]"), performance.now()];
  const frame = () => new Promise(requestAnimationFrame);
  document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}));
  while (old.isConnected || !document.querySelector("[data-item][data-seen]")) await frame();
  await frame();
  return performance.now() - started;
}"""
TIME_REQUEST = """async (address) => {
  const started = performance.now();
  const reply = await fetch(address);
  if (!reply.ok) throw Error(await reply.text());
  await reply.json();
  return performance.now() - started;
}"""


def build(folder: Path, count: int) -> None:
    """Every image has a file of its own, which ends in its number."""
    Project(folder).init(CLASSES)
    generator, jpeg = np.random.default_rng(0), io.BytesIO()
    noise = Image.fromarray(generator.integers(0, 255, (6, 8, 3), dtype=np.uint8))
    noise.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC).save(jpeg, "JPEG", quality=50)
    (folder / "photos").mkdir()
    ids = []
    with open_workspace(folder, "write") as workspace:
        with workspace.transaction():
            for number in range(count):
                path = folder / "photos" / f"{number}.jpg"
                size = path.write_bytes(jpeg.getvalue() + str(number).encode())
                ids.append(item := content_id(path))
                workspace.items.put([Item(item, path.name, path, WIDTH, HEIGHT)])
                known = KnownFile(path, item, path.name, size, path.stat().st_mtime_ns)
                workspace.items.put_file(known)
        with workspace.runs.draft() as draft:
            for shard in pl.DataFrame({"item": sorted(ids)}).iter_slices(IMAGES_A_SHARD):
                draft.append("looks", table(LOOKS, {"item": shard["item"]}, LOOK))
                draft.append("labels", made_up_labels(shard["item"], generator))
            workspace.runs.seal(draft, "label", MANIFEST)


def made_up_labels(items: pl.Series, generator: np.random.Generator) -> pl.DataFrame:
    rows = np.arange(len(items) * CANDIDATES)
    shown = rows % CANDIDATES < SHOWN
    corner = generator.uniform(0, 300, (len(rows), 2))
    columns = {
        "item": items.gather(rows // CANDIDATES),
        **corner_columns(np.hstack([corner, corner + generator.uniform(30, 170, corner.shape)])),
        "class": pl.Series(CLASSES).gather(generator.integers(len(CLASSES), size=len(rows))),
        "score": generator.uniform(0.3, 0.7, len(rows)) * shown,
        "state": pl.Series([REJECTED, UNRESOLVED]).gather(shown.astype(int)),
        "keep": shown,
    }
    return table(LABELS, columns, {"reasons": ["unconfirmed"], "classes": [], "probabilities": []})


def timed(page: Page, cards: int, pause: float) -> str:
    milliseconds = []
    for _ in range(cards):
        page.wait_for_timeout(1000 * pause)
        page.wait_for_selector("[data-item][data-ready]")
        page.keyboard.press("a")
        milliseconds.append(page.evaluate(TIME_NEXT_ITEM))
    return summary(milliseconds)


def timed_requests(page: Page, folder: Path, url: str, cards: int) -> str:
    with open_workspace(folder, "read") as workspace:
        items = workspace.items.table()["item"].sample(cards, seed=0)
    query = f"{urlsplit(url).query}&reviewer=timed&id="
    return summary([page.evaluate(TIME_REQUEST, f"/api/review/item?{query}{i}") for i in items])


def summary(milliseconds: list[float]) -> str:
    median, high = np.percentile(milliseconds, [50, 95])
    return f"median {median:.0f} ms, 95th percentile {high:.0f} ms, over {len(milliseconds)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path, help="keeps the project for the next time")
    parser.add_argument("--pictures", type=int, default=100_000)
    parser.add_argument("--queue", type=int, default=10_000)
    parser.add_argument("--cards", type=int, default=100)
    options = parser.parse_args()
    folder = options.work.resolve() / f"latency-{options.pictures}"
    if not folder.exists():
        build(folder, options.pictures)
    started = time.monotonic()
    Project(folder).pick(options.queue, strategy="random", replace=True)
    print(f"Picked {options.queue:,} of {options.pictures:,} in {time.monotonic() - started:.1f} s")

    command = shutil.which("labelwright", path=Path(sys.executable).parent)
    arguments = [command, "review", "--port", "0", "--no-learn", "--json", "-p", folder]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as server, sync_playwright() as driver:
        try:
            page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            url = json.loads(server.stdout.readline())["url"]
            page.goto(url.replace("/?", "/review?"))
            page.get_by_label("Your name").fill("timed")
            page.keyboard.press("Enter")
            print("Next image, after 0.3 s on each:", timed(page, options.cards, 0.3))
            page.keyboard.press("v")
            page.wait_for_selector("[data-verdict=undecided]")
            print("Next 32 crops, after 2 s on each:", timed(page, options.cards // 5, 2))
            print("Any image:", timed_requests(page, folder, url, options.cards))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
