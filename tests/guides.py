"""Run a guide's `labelwright` commands as they are printed, on small made-up inputs.

Three things are changed to keep this quick: the blob detector stands in for the hub's detectors,
students train for a moment and are registered all the same, and a file answers in place of a
person.
"""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from typer.testing import CliRunner

from labelwright.cli import app
from labelwright.detection.steps.presets import PRESETS
from tests import blobs, clips
from tests.lidar.drives import write_drive
from tests.own_models import cells, write_yolo

GUIDES = Path(__file__).parents[1] / "docs/guides"
COLOURS = {"person": blobs.RED, "car": blobs.GREEN, "truck": blobs.BLUE}
BRIEFLY = ["--epochs", "1", "--picture-size", "64"]


def commands(guide):
    blocks = re.findall(r"^```sh\n(.*?)^```", (GUIDES / f"{guide}.md").read_text(), re.M | re.S)
    lines = (shlex.split(line, comments=True) for block in blocks for line in block.splitlines())
    return [words[1:] for words in lines if words[:1] == ["labelwright"]]


def follow(guide, folder, monkeypatch):
    monkeypatch.chdir(folder)
    stand_in = blobs.save_detector(folder / "stand-in", channels=list(COLOURS))
    blobs.save_detector(folder / "facebook/detr-resnet-50", channels=list(COLOURS), family="detr")
    monkeypatch.setitem(PRESETS, "standard", replace(PRESETS["fast"], detector=str(stand_in)))
    monkeypatch.setattr("labelwright.pipeline.placement.choose_devices", lambda wanted: ["cpu"])
    monkeypatch.setattr("labelwright.detection.training.trainer.LEAST_AP50", 0)
    monkeypatch.setattr("labelwright.training.classifier_loop._FEWEST_STEPS", 60)
    answers = SCENES[guide](folder)
    for words in commands(guide):
        if words == ["review"]:
            words += ["--answers", answers]
        elif words[0] == "train" and not (folder / "comments.csv").exists():
            words += BRIEFLY
        elif words[0] == "synth":
            words += ["--pages", "2", "--dpi", "50"]
        elif words[0] == "loop":
            words += ["--seeds", "0"] * ("--answers" in words)
        run(*words)


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, (words, result.output)


def _scenes(folder, count, classes, first=0):
    """Draws images of all three classes, and labels them for `classes`."""
    chance, labels = np.random.default_rng(first), {}
    for number in range(first, first + count):
        corners = chance.integers(0, 20, (3, 2)) + np.array([[5, 10], [70, 80], [135, 20]])
        boxes = dict(zip(COLOURS, np.hstack([corners, corners + 40]).tolist(), strict=True))
        name = f"{number}.png" if number else "street.jpg"
        blobs.draw(folder / name, *((COLOURS[kind], tuple(box)) for kind, box in boxes.items()))
        labels[name] = [(kind, boxes[kind]) for kind in classes]
    return blobs.write_coco(folder / "annotations.json", labels, classes)


def _photos(folder):
    _scenes(folder / "photos", 6, ["person", "car"]).unlink()
    checked = _scenes(folder / "checked", 3, ["person", "car"], first=10)
    checked.write_text(checked.read_text().replace('"car"', '"van"'))


def _labelled_photos(folder):
    answers = _scenes(folder / "photos", 8, ["person", "car"]).rename(folder / "truth.json")
    run("label", "photos", "--classes", "person,car")
    return answers


def _own_model(folder):
    write_yolo(folder / "best.onnx", cells((24, 32, 16, 16, 1, 0.9)))
    _scenes(folder / "photos", 3, []).unlink()
    _scenes(folder / "new", 1, [], first=10).unlink()


def _merging(folder):
    _scenes(folder / "roads", 6, ["car", "truck"])
    _scenes(folder / "squares", 6, ["person"], first=10)
    _scenes(folder / "checked", 3, list(COLOURS), first=20)


def _three_classes(folder):
    run("add", _scenes(folder / "streets", 3, list(COLOURS)))


def _posed(folder):
    labels = _scenes(folder / "streets", 2, ["person"])
    coco = json.loads(labels.read_text())
    coco["categories"][0]["keypoints"] = ["head"]
    for box in coco["annotations"]:
        box["keypoints"] = [box["bbox"][0] + 20, box["bbox"][1] + 5, 2]
    labels.write_text(json.dumps(coco))
    run("add", labels)


def _comments(folder):
    spam = ("please subscribe to my channel", "check out http://example.com for free money")
    ham = ("I love this song", "what a great video")
    rows = [
        (n, f"{(ham, spam)[n % 2][n // 2 % 2]} {n}", ("ham", "spam")[n % 2]) for n in range(300)
    ]
    for name, header, lines in (
        ("comments.csv", "id,text", (f"{n},{text}" for n, text, _ in rows[10:])),
        ("checked.csv", "id,text,label", (",".join(map(str, row)) for row in rows[:10])),
        ("mine.csv", "id,label", (f"{n},{label}" for n, _, label in rows[20:30])),
        ("truth.csv", "id,label", (f"{n},{label}" for n, _, label in rows)),
    ):
        (folder / name).write_text("\n".join([header, *lines]))
    return "truth.csv"


def _comments_with_rules(folder):
    answers = _comments(folder)
    run("init", "--template", "comment-spam")
    run("label", "comments.csv")
    return answers


def _video(folder):
    def frame(number):
        picture = Image.new("RGB", blobs.SIZE)
        picture.paste(blobs.RED, (16 + 2 * number, 32, 48 + 2 * number, 112))
        return np.asarray(picture)

    clips.write_video(folder / "clip.mp4", [frame(number) for number in range(30)], crf="0")
    (folder / "walk/det").mkdir(parents=True)
    lines = (f"{n},-1,{2 * n},30,30,80,{40 + n % 3},-1,-1,-1\n" for n in range(1, 31))
    (folder / "walk/det/det.txt").write_text("".join(lines))
    (folder / "events.csv").write_text("time\n0.5\n")


def _drives(folder):
    root = write_drive(folder / "kitti_tracking")
    (root / "det").rename(root / "det_pointrcnn")


def _scans(folder):
    clips.write_pdf(folder / "scans/letter.pdf", [[(20, 90, "Date: 12 March 2018")]])


SCENES = {
    "photos": _photos,
    "own-classes": _labelled_photos,
    "review": _labelled_photos,
    "cvat-and-label-studio": _labelled_photos,
    "import-and-merge": _merging,
    "classes": _three_classes,
    "shapes": _posed,
    "masks": _labelled_photos,
    "export": _labelled_photos,
    "active-learning": _comments_with_rules,
    "health": _labelled_photos,
    "audit": _labelled_photos,
    "find": _labelled_photos,
    "train": _merging,
    "own-models": _own_model,
    "tables": _comments,
    "video": _video,
    "lidar": _drives,
    "documents": _scans,
    "synthetic-pages": lambda folder: None,
    "gpus-and-clusters": _photos,
}
