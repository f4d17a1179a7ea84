"""Time the mask tools in Chromium, with no GPU.

    python benchmarks/mask_editor.py [--photo IMAGE]

Gestures are timed on a generated image of 4000 by 3000 pixels with 100 painted masks, as the CPU
time of all of the browser's processes for each frame. With `--photo`, clicks on that image are
timed too, with the real SAM, from the release of the button to the frame that shows the mask.
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from measuring import print_table
from PIL import Image
from playwright.sync_api import Browser, Page, sync_playwright

from labelwright import Project
from labelwright.core import masks

_WIDTH, _HEIGHT, _MASKS, _FRAMES, _CLICKS = 4000, 3000, 100, 30, 20
_FRAME = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
# A click is over with the frame that follows the first change of the page after its reply.
_WATCH = """() => {
  let released = 0;
  let replied = 0;
  let report = () => {};
  window.nextClick = () => { window.click = new Promise((done) => { report = done; }); };
  addEventListener("pointerup", () => { released = performance.now(); }, true);
  const parse = JSON.parse;
  JSON.parse = (text, ...rest) => {
    if (String(text).startsWith('{"guesses"')) replied = performance.now();
    return parse(text, ...rest);
  };
  Response.prototype.json = async function () { return JSON.parse(await this.text()); };
  new MutationObserver(() => {
    const request = replied - released;
    if (!replied) return;
    replied = 0;
    requestAnimationFrame(() => setTimeout(() => report([performance.now() - released, request])));
  }).observe(document.querySelector("main"), { childList: true, attributes: true, subtree: true });
}"""


def generate(folder: Path) -> Project:
    chance, objects = np.random.default_rng(0), []
    noise = chance.integers(60, 200, (30, 40, 3), np.uint8)
    Image.fromarray(noise).resize((_WIDTH, _HEIGHT)).save(folder / "large.jpg")
    y, x = np.mgrid[-260:260, -260:260]
    for number in range(_MASKS):
        angle = np.arctan2(y, x) + number
        patch = np.hypot(x, y) < 200 + 40 * np.sin(5 * angle) + 10 * np.sin(23 * angle)
        mask = masks.encode(patch, 385 * (number % 10), 275 * (number // 10), _WIDTH, _HEIGHT)
        shape = {"bbox": masks.bounds(mask), "segmentation": json.loads(mask)}
        objects.append({"id": number + 1, "image_id": 1, "category_id": 1, **shape})
    image = {"id": 1, "file_name": "large.jpg", "width": _WIDTH, "height": _HEIGHT}
    coco = {"images": [image], "annotations": objects, "categories": [{"id": 1, "name": "cell"}]}
    (folder / "large.json").write_text(json.dumps(coco))
    project = Project(folder / "large")
    project.add(folder / "large.json", as_="human")
    return project


def opened(browser: Browser, project: Project, url: str) -> Page:
    page, server = browser.new_page(viewport={"width": 1366, "height": 768}), urlsplit(url)
    page.set_default_timeout(300_000)
    page.add_init_script("sessionStorage.reviewer = 'first'")
    page.goto(f"http://{server.netloc}/item/{project.find().items[0]['id']}?{server.query}")
    page.wait_for_selector("[data-loaded=true]")
    page.evaluate(_FRAME)
    return page


def gestures(browser: Browser, page: Page) -> list[tuple[str, str]]:
    session = browser.new_browser_cdp_session()

    def cpu() -> float:
        return sum(
            one["cpuTime"] for one in session.send("SystemInfo.getProcessInfo")["processInfo"]
        )

    def frames(button: str | None) -> str:
        page.mouse.move(400, 400)
        if button:
            page.mouse.down(button=button)
        start = cpu()
        for step in range(_FRAMES):
            page.mouse.move(400 + 5 * step, 400 + 40 * np.sin(step / 4))
            page.evaluate(_FRAME)
        spent = cpu() - start
        if button:
            page.mouse.up(button=button)
        return f"{1000 * spent / _FRAMES:.0f}"

    rows = [("Point", frames(None))]
    page.mouse.click(400, 400)
    page.keyboard.press("b")
    return [*rows, ("Paint", frames("left")), ("Pan", frames("right"))]


def clicks(page: Page) -> list[tuple[str, ...]]:
    with page.expect_response("**/api/masks/prepare"):
        page.keyboard.press("s")
    page.evaluate(_WATCH)
    sheet = page.get_by_test_id("sheet").bounding_box()
    taken = []
    for x, y in np.random.default_rng(0).uniform(0.1, 0.9, (_CLICKS, 2)):
        page.evaluate("nextClick()")
        page.mouse.click(sheet["x"] + x * sheet["width"], sheet["y"] + y * sheet["height"])
        taken.append(page.evaluate("click"))
        page.wait_for_timeout(700)  # A person looks, and the draft is saved.
    times = np.percentile(taken, [50, 95], axis=0).T
    names = "Click to mask", "Of that, the request"
    return [(name, *(f"{ms:.0f}" for ms in own)) for name, own in zip(names, times, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photo", type=Path)
    photo = parser.parse_args().photo
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = os.environ.get("CHROMIUM") or shutil.which("chromium")
        flags = ["--disable-gpu", "--disable-software-rasterizer"]
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        project = generate(Path(folder))
        with project.review(port=0, learn=False) as server:
            page = opened(browser, project, server.url)
            print_table(("Gesture", "CPU ms a frame"), gestures(browser, page))
            page.close()
        if photo:
            project = Project(Path(folder) / "photo")
            project.init("object")
            project.add(photo)
            with project.review(port=0, learn=False) as server:
                rows = clicks(opened(browser, project, server.url))
                print_table(("", "Median ms", "95th percentile"), rows)


if __name__ == "__main__":
    main()
