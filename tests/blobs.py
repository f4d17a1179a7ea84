"""A detector plug-in whose answers a test can draw, and images to draw them in.

It boxes each patch of colour on black. A patch's score for `red`, `green` and `blue` is that
channel's brightness, so yellow is a box on which two classes compete.
"""

import json
import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from scipy import ndimage

from labelwright.sources.protocol import DetectorCard

CHANNELS = ("red", "green", "blue")
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
SIZE = (200, 150)


class BlobDetector:
    def __init__(self, checkpoint, classes, runtime):
        self.config, self.folder = checkpoint.config, checkpoint.folder
        channels = self.config.get("channels", CHANNELS)
        known = self.config.get("classes", channels)
        phrases = {entry.name: entry.phrases[0] for entry in classes if entry.phrases[0] in known}
        self.columns = [channels.index(phrase) for phrase in phrases.values()]
        self.card = DetectorCard(
            classes=tuple(phrases),
            family=self.config.get("family", "blobs"),
            trained_on="nothing",
            pivot=0.4,
            observation_key=checkpoint.revision,
            calibrated=True,
            is_open=self.config.get("is_open", False),
        )

    def observe(self, view):
        # On a cluster's node, the folder is a copy.
        with Path(self.config.get("log", self.folder / "calls.log")).open("a") as log:
            log.write("x")
        while (self.folder / "stall").exists():
            time.sleep(0.05)
        if view.width == self.config.get("exit_at_width"):
            os._exit(1)
        time.sleep(self.config.get("delay", 0))
        if view.width == self.config.get("crash_at_width"):
            raise RuntimeError("out of order")
        pixels = np.asarray(view)
        patches = ndimage.find_objects(ndimage.label(pixels.max(axis=2) > 4)[0])
        boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in patches]).reshape(-1, 4)
        colours = np.array([np.median(pixels[patch], axis=(0, 1)) for patch in patches])
        return {"boxes": boxes / np.tile(view.size, 2), "scores": colours.reshape(-1, 3) / 255}

    def read(self, observation):
        return observation["boxes"], observation["scores"][:, self.columns]


@contextmanager
def installed(site):
    """Installs the detector as any plug-in is, for this process and its children."""
    package = site / "blobs-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: blobs\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[labelwright.detectors]\nblobs = tests.blobs:BlobDetector\n"
    )
    places = [str(site), str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    with (
        mock.patch.object(sys, "path", [str(site), *sys.path]),
        mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, places))),
    ):
        yield


def save_detector(folder, **config):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "blobs", **config}))
    (folder / "model.safetensors").touch()
    return folder


def calls(detector):
    """How many views the detector has examined."""
    log = detector / "calls.log"
    return len(log.read_text()) if log.exists() else 0


def draw(path, *patches, size=SIZE):
    """Save a picture of (colour, box) patches."""
    picture = Image.new("RGB", size)
    for colour, box in patches:
        picture.paste(colour, box)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)
    return path


def write_coco(path, pictures, classes, **image_fields):
    """`pictures` maps a file name to its (class, box) or (class, box, extra fields) entries."""
    ids = classes if isinstance(classes, dict) else {name: n + 1 for n, name in enumerate(classes)}
    images, annotations = [], []
    for number, (name, boxes) in enumerate(pictures.items(), start=1):
        images.append({"id": number, "file_name": name, "width": SIZE[0], "height": SIZE[1]})
        images[-1] |= {key: values[number - 1] for key, values in image_fields.items()}
        for label, (x1, y1, x2, y2), *extra in boxes:
            entry = {
                "image_id": number,
                "category_id": ids[label],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            annotations.append({"id": len(annotations) + 1, **entry, **dict(*extra)})
    categories = [{"id": number, "name": name} for name, number in ids.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path


def read_coco(folder):
    """An export by its images' original names, with classes by name and boxes as `xyxy`."""
    coco = json.loads((folder / "annotations.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    by_id = {}
    for image in coco["images"]:
        by_id[image["id"]] = image | {
            "absent": {names[number] for number in image["neg_category_ids"]},
            "partial": {names[number] for number in image["not_exhaustive_category_ids"]},
            "annotations": [],
            "boxes": set(),
        }
    for annotation in coco["annotations"]:
        x, y, width, height = annotation["bbox"]
        box = (names[annotation["category_id"]], tuple(map(round, (x, y, x + width, y + height))))
        by_id[annotation["image_id"]]["annotations"].append(annotation | {"class": box[0]})
        if not annotation["iscrowd"]:
            by_id[annotation["image_id"]]["boxes"].add(box)
    return {
        Path(image["source_path"] or image["file_name"]).name: image for image in by_id.values()
    }
