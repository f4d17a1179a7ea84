"""Run the manual's recipes for other tools as they are printed, on a small made-up project.

    python benchmarks/recipes.py [supervision] [FiftyOne] [Ultralytics]

benchmarks/compatibility.py runs it too. The models are stand-ins: one that finds the drawn
rectangles, and a YOLO with random weights that trains for one epoch.
"""

import atexit
import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from labelwright import Project, formats
from labelwright.core.dataset import BoxDataset

PAGE = Path(__file__).resolve().parents[1] / "docs/guides/other-tools.md"
CLASSES = ("person", "car")
IMAGES, SIZE = 8, (160, 96)
OFFLINE = {
    "FIFTYONE_DO_NOT_TRACK": "true",
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_VERBOSE": "false",
}
Found = Counter[tuple[Any, ...]]
"""Objects, each as its class and its corners in whole pixels."""


def rectangles(image: Image.Image) -> list[list[int]]:
    """The box of each class: the first is red, and the second green."""
    spans = (np.nonzero(plane > 128) for plane in np.moveaxis(np.asarray(image), 2, 0)[:2])
    return [[x.min(), y.min(), x.max() + 1, y.max() + 1] for y, x in spans]


def make_project() -> Found:
    """Write the project `street` in the working folder, and give its objects."""
    names, boxes = [f"{number}.png" for number in range(IMAGES)], []
    for number, name in enumerate(names):
        image = Image.new("RGB", SIZE)
        image.paste("red", (5 + 4 * number, 4 + 3 * number, 30 + 6 * number, 60 + 4 * number))
        image.paste("lime", (85 + number, 50 - 6 * number, 150 - 3 * number, 90 - 5 * number))
        image.save(name)
        boxes += rectangles(image)
    dataset = BoxDataset.build(
        CLASSES,
        {"name": names, "path": names, "width": [SIZE[0]] * IMAGES, "height": [SIZE[1]] * IMAGES},
        {"image": np.arange(IMAGES).repeat(2), "class": CLASSES * IMAGES}
        | dict(zip(("x1", "y1", "x2", "y2"), np.transpose(boxes), strict=True)),
    )
    Path("labelled").mkdir()
    formats.write(dataset, Path("labelled"), "coco")
    Project("street").add("labelled", as_="human")
    return counted(zip(CLASSES * IMAGES, boxes, strict=True))


def counted(objects: Any) -> Found:
    return Counter((name, *np.rint(box).astype(int).tolist()) for name, box in objects)


def run(tool: str, changes: dict[str, str] | None = None, **given: object) -> dict[str, Any]:
    """Run the page's opening and one tool's recipe, and give the names that they set."""
    opening, *sections = PAGE.read_text("utf-8").split("\n## ")
    (own,) = (section for section in sections if section.startswith(tool))
    code = "".join(re.findall(r"^```python\n(.*?)^```", opening + own, re.M | re.S))
    for old, new in (changes or {}).items():
        code = code.replace(old, new)
    exec(compile(code, PAGE, "exec"), given)
    return given


def taken_back(names: dict[str, Any]) -> Found:
    labels = names["project"].labels(names["result"].run)
    return counted((row[0], row[1:]) for row in labels["class", "x1", "y1", "x2", "y2"].rows())


def with_supervision(objects: Found) -> bool:
    import supervision as sv

    def predict(image: Image.Image) -> Any:
        boxes, names = np.array(rectangles(image), float), {"class_name": np.array(CLASSES)}
        return sv.Detections(boxes, confidence=np.array([0.9, 0.8]), data=names)

    names = run("supervision", predict=predict)
    labelled = names["labelled"]
    handed = counted(
        (labelled.classes[number], box)
        for _, _, found in labelled
        for number, box in zip(found.class_id, found.xyxy, strict=True)
    )
    return handed == objects == taken_back(names)


def with_fiftyone(objects: Found) -> bool:
    def apply_model(dataset: Any) -> None:
        for sample in dataset.iter_samples(autosave=True):
            sample["predictions"] = sample.ground_truth.copy()
            for detection in sample.predictions.detections:
                detection.confidence = 0.9

    names = run("FiftyOne", apply_model=apply_model)
    handed = counted(
        (one.label, np.cumsum(np.reshape(one.bounding_box, (2, 2)) * SIZE, axis=0).ravel())
        for sample in names["labelled"]
        for one in sample.ground_truth.detections
    )
    return handed == objects == taken_back(names)


def with_ultralytics(objects: Found) -> bool:
    """benchmarks/ultralytics_exports.py checks that such a model's boxes are Ultralytics' own."""
    from ultralytics import settings
    from ultralytics.data import utils

    settings.update(sync=False)
    utils.check_font = lambda font: None  # It would download one, and nothing is drawn here.
    briefly = "epochs=1, imgsz=64, amp=False, plots=False, workers=0, project=os.getcwd()"
    names = run("Ultralytics", {"yolo11n.pt": "yolo11n.yaml", "epochs=50": briefly}, os=os)
    trainer, result = names["model"].trainer, names["result"]
    handed = counted(
        (trainer.data["names"][int(kind)], np.r_[box[:2] - box[2:] / 2, box[:2] + box[2:] / 2])
        for loader in (trainer.train_loader, trainer.test_loader)
        for label in loader.dataset.labels
        for kind, box in zip(label["cls"].ravel(), label["bboxes"] * (SIZE * 2), strict=True)
    )
    return handed == objects and (result.computed, result.classes) == (IMAGES, list(CLASSES))


TOOLS: dict[str, Callable[[Found], bool]] = {
    "supervision": with_supervision,
    "FiftyOne": with_fiftyone,
    "Ultralytics": with_ultralytics,
}


def check(tools: list[str]) -> bool:
    """Whether every one of these tools' recipes works."""
    agreed, scratch = True, tempfile.mkdtemp()
    # FiftyOne uses its database until the program ends.
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    os.environ.update(OFFLINE, FIFTYONE_DATABASE_DIR=f"{scratch}/database")
    os.environ.setdefault("YOLO_CONFIG_DIR", scratch)
    for tool in tools:
        (folder := Path(scratch, tool)).mkdir()
        with contextlib.chdir(folder):
            agreed &= (same := TOOLS[tool](make_project()))
        print(f"The recipe for {tool}: {'as' if same else 'NOT AS'} expected")
    return agreed


if __name__ == "__main__":
    sys.exit(0 if check(sys.argv[1:] or list(TOOLS)) else 1)
