"""One small project for each way of labelling. Each function builds it and gives `label`'s result.

Images are BMP files, whose bytes, and so whose ids and splits, depend on no encoder's version.
"""

import json
from unittest import mock

import numpy as np
from PIL import Image

from labelwright.sources.sam2 import SegmentMask
from tests import blobs
from tests.blobs import BLUE, GREEN, RED
from tests.documents.pages import piece
from tests.lidar import drives
from tests.tracking.scenes import walker, write_detections

BOX, NEAR, OTHER, THIRD = (10, 10, 60, 60), (12, 10, 62, 60), (100, 20, 150, 70), (20, 90, 70, 140)


def _settings(project, **settings):
    project.folder.mkdir(parents=True)
    (project.folder / "labelwright.yaml").write_text(json.dumps(settings))


def _models(folder):
    return {"preset": "fast", "detector": blobs.save_detector(folder / "detector")}


def _photos(folder, count=6):
    """Gives the true boxes. Brightness, and so the score, differs from one image to the next."""
    truth = {}
    for n in range(count):
        red, blue = (10 + n, 10, 60 + n, 60), (100, 20 + n, 150, 70 + n)
        patches = [(RED, red), ((0, 0, 255 - 37 * n % 250), blue), ((240, 230, 0), THIRD)]
        blobs.draw(folder / "photos" / f"{n}.bmp", *patches[: 3 - n % 2])
        truth[f"{n}.bmp"] = [("red", red), ("blue", blue), ("red", THIRD)][: 3 - n % 2]
    return truth


def _scored(folder, found, classes):
    boxes = {name: [(c, box, {"score": s}) for c, box, s in own] for name, own in found.items()}
    return blobs.write_coco(folder / "found.json", boxes, classes)


def photos(project, folder):
    _photos(folder)
    (folder / "photos/broken.bmp").write_bytes(b"BM and no more")
    return project.label(folder / "photos", classes="red,green,blue,grey", **_models(folder))


def segmented_and_verified(project, folder):
    def outline(self, view, boxes):
        return [
            SegmentMask(
                np.ones((y2 - y1 - 2, (x2 - x1) // (4 if x1 > 90 else 1)), bool), x1, y1, 0.9
            )
            for x1, y1, x2, y2 in boxes.round().astype(int).tolist()
        ]

    _photos(folder)
    second = blobs.save_detector(folder / "second", family="other", classes=["red", "green"])
    segmenter = blobs.save_detector(folder / "segmenter", model_type="sam2")
    with mock.patch("labelwright.sources.sam2.Sam2Refiner.segment", outline):
        more = {"verifier": second, "refiner": segmenter, **_models(folder)}
        return project.label(folder / "photos", classes="blue,red,green", **more)


def certified(project, folder):
    truth = _photos(folder, 45)
    project.label(folder / "photos", classes="red,blue", **_models(folder))
    project.pick(40, strategy="random")
    project.review(answers=blobs.write_coco(folder / "truth.json", truth, ["red", "blue"]))
    return project.label(precision=0.8)


def imported(project, folder):
    found = {
        "a.bmp": [("red", NEAR, 60), ("red", BOX, 90), ("red", OTHER, 2), ("blue", THIRD, 10)],
        "b.bmp": [("red", BOX, 80), ("blue", BOX, 75), ("blue", OTHER, 50)],
        "empty.bmp": [],
    }
    project.add(_scored(folder, found, ["red", "blue"]), as_="machine")
    return project.label(threshold={"blue": 0.08})


def imported_beside_a_detector(project, folder):
    _photos(folder, 4)
    found = {"0.bmp": [("red", NEAR, 0.9), ("red", OTHER, 0.3)], "1.bmp": []}
    project.add(_scored(folder, found, ["red"]), as_="machine", images=folder / "photos")
    return project.label(folder / "photos", classes="red,blue", **_models(folder))


def video(project, folder):
    for n in range(1, 26):
        patches = [(RED, (2 * n, 20, 2 * n + 40, 80))] * (n not in (11, 12, 13))
        patches += [(GREEN, (20, 100, 60, 140))] * (n == 19) + [((9, 0, 0), (190, n, 195, n + 9))]
        blobs.draw(folder / "clip" / f"{n:03}.bmp", *patches)
    more = {"sequence": True, "key_frames": 2, **_models(folder)}
    return project.label(folder / "clip", classes="red,green", **more)


def imported_tracks(project, folder):
    seen = [frame for frame in range(1, 21) if frame not in (9, 10)]
    rows = walker(seen, score=9.0) + walker([7], y=200, score=8.0) + walker([15], y=300, score=-1.0)
    stated = {"frameRate": 10, "seqLength": 22, "imWidth": 640, "imHeight": 480}
    project.add(write_detections(folder / "walk", rows, **stated), as_="machine")
    return project.label()


def lidar(project, folder):
    frames, boxes = drives.true_boxes(0.3 * np.arange(8))
    lines = drives.detection_lines(*drives.detected(frames, boxes))
    drives.write(folder / "kitti/calib/0001.txt", [drives.CALIBRATION])
    project.add(drives.write(folder / "kitti/det/Car/0001.txt", lines), as_="machine")
    return project.label()


def documents(project, folder):
    words = [
        [("Total", 10, 10), ("12.50", 100, 12), ("3.20", 10, 80)],
        [("Total", 10, 10), ("7.10", 100, 12, 0.4)],
        [("Total due", 10, 10)],
        [("Nothing", 10, 10)],
    ]
    (folder / "pages").mkdir()
    for n in range(len(words)):
        page = Image.new("RGB", (400, 300 + n))
        page.paste(BLUE, (97, 9, 153, 35) if n % 2 else (200, 200, 260, 230))
        page.save(folder / "pages" / f"{n}.bmp")
    rules = [
        {"name": "amount", "label": "total", "pattern": r"\d+\.\d\d"},
        {"name": "beside", "label": "total", "anchor": "total"},
    ]
    _settings(project, classes=[{"name": "total", "prompts": "blue"}], regions=rules)

    def read(self, image, known):
        return [piece(*word) for word in words[image.height - 300]]

    with mock.patch("labelwright.ocr.paddle.Ocr.read", read):
        return project.label(folder / "pages", **_models(folder))


def rows(project, folder):
    texts = ["win money", "lunch today", "cheap lunch", "hello", "win cheap pills", "meeting"]
    lines = [f"{n},{texts[n % 6]} {n},{'ham' * (n in (1, 3))}\n" for n in range(18)]
    (folder / "rows.csv").write_text("id,text,label\n" + "".join(lines))
    sources = [
        {"name": "offers", "label": "spam", "keywords": ["win", "cheap"]},
        {"name": "money", "label": "spam", "keywords": ["money"]},
        {"name": "work", "label": "ham", "regex": "lunch|meeting"},
    ]
    _settings(project, classes=["ham", "spam"], sources=sources)
    return project.label(folder / "rows.csv")


BOXES = (
    *(photos, segmented_and_verified, certified, imported, imported_beside_a_detector),
    *(video, imported_tracks, lidar, documents),
)
ALL = (*BOXES, rows)
