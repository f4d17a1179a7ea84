"""A user's own model through `label`, `labellers` and `predict`."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from labelwright import LabelwrightError, Project, formats
from labelwright.cli import app
from labelwright.core import masks, oriented
from labelwright.core.boxes import corners
from tests import clips
from tests.blobs import RED, draw, write_coco
from tests.own_models import cells, find_red, write_yolo

DOG, CAT = (24, 32, 16, 16, 1, 0.9), (48, 32, 8, 8, 0, 0.3)


@pytest.fixture(autouse=True)
def _no_downloads(monkeypatch):
    monkeypatch.setattr("labelwright.sources.checkpoint._cached_config", None)
    monkeypatch.setattr("labelwright.sources.checkpoint._snapshot", None)


@pytest.fixture
def best(tmp_path, photos):
    draw(photos / "a.png", (RED, (10, 10, 40, 40)), size=(200, 100))
    return write_yolo(tmp_path / "best.onnx", cells(DOG, CAT))


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_file_alone_gives_the_classes_and_is_cached_by_content(best, project, photos, tmp_path):
    result = project.label(photos, detector=best)
    assert (result.classes, list(result.models)) == (["cat", "dog", "tea cup"], ["detector"])
    assert "tea cup. If some should, lower --threshold" in str(result.notes)
    assert result.thresholds == project.predict(best, photos).thresholds
    (dog,) = project.dataset().boxes.filter(**{"class": "dog"}).rows(named=True)
    assert [dog[key] for key in ("x1", "y1", "x2", "y2", "score")] == pytest.approx(
        [50, 25, 100, 75, 0.9]
    )
    moved = best.rename(tmp_path / "renamed.onnx")
    assert project.label(detector=moved, classes="dogs").cached == 1
    write_yolo(moved, cells(CAT))
    assert project.label().computed == 1


def test_a_class_that_the_model_lacks_stays_unknown(best, project, photos):
    project.label(photos, detector=best, classes="dog,forklift")
    assert project.dataset(gaps="partial").images["unknown"].to_list() == [["forklift"]]
    predicted = project.predict(best, photos, classes="dog,forklift").dataset
    assert predicted.images["unknown"].to_list() == [["forklift"]]
    assert predicted.boxes["class"].to_list() == ["dog"]
    with pytest.raises(LabelwrightError, match=r"knows none of forklift\. Its classes are: cat"):
        project.label(classes="forklift")


def test_a_file_fills_gaps_as_a_labeller(best, project, photos):
    draw(photos / "a.png", (RED, (10, 10, 40, 40)))
    labels = {"a.png": [("red", (10, 10, 40, 40))]}
    project.add(write_coco(photos / "labels.json", labels, ["red"]))
    assert project.add_labeller(best, classes="dog", name="dogs").classes == ("dog",)
    assert sorted(project.dataset(classes="red,dog").boxes["class"]) == ["dog", "red"]
    project.set_labeller("dogs", threshold=0.95)
    assert project.predict("dogs", photos).by_class == {"cat": 1, "dog": 0, "tea cup": 0}


def test_a_function_is_tiled_and_its_masks_reach_the_export(project, photos, tmp_path):
    def small_only(image):
        return find_red(image) if image.width <= 640 else []

    draw(photos / "wide.png", (RED, (1300, 300, 1330, 320)), size=(1500, 500))
    project.label(photos, detector=small_only, classes="red,green")
    assert project.label().cached == 1
    assert project.export(tmp_path / "out", format="coco-seg").not_understood == ["green"]
    (mask,) = formats.read(tmp_path / "out").dataset.boxes["mask"]
    assert masks.bounds(mask) == [1300, 300, 30, 20]


def test_predict_finds_each_object_once_in_tiles(project, photos):
    def small_only(image):
        return find_red(image) if image.width <= 640 else []

    # The first lies where two tiles overlap, and a tile's edge cuts the second.
    objects = [[480, 10, 510, 30], [560, 200, 620, 240], [1300, 300, 1330, 320]]
    draw(photos / "wide.png", *((RED, tuple(box)) for box in objects), size=(1500, 500))
    draw(photos / "blank.png", size=(1000, 500))
    whole = project.predict(small_only, photos)
    assert (whole.boxes, "saw only whole: 1." in whole.notes[0]) == (0, True)
    tiled = project.predict(small_only, photos, tile=640)
    boxes = tiled.dataset.boxes.sort("x1")
    assert (corners(boxes).tolist(), tiled.empty, tiled.notes) == (objects, 1, [])
    assert masks.bounds(boxes["mask"][2]) == [1300, 300, 30, 20]


def test_oriented_boxes_side_by_side_stay_two(project, photos, tmp_path):
    ships = [(x, y, 30, 4, 1, 0.9, np.pi / 4) for x, y in ((30, 34), (33, 31))]
    draw(photos / "a.png", size=(128, 128))
    project.label(photos, detector=write_yolo(tmp_path / "a.onnx", cells(*ships), task="obb"))
    project.export(tmp_path / "out", format="yolo-obb")
    project.predict(tmp_path / "a.onnx", photos, out=tmp_path / "predicted")
    tiled = project.predict(tmp_path / "a.onnx", photos, tile=64)
    assert tiled.boxes == tiled.dataset.boxes["obb"].count() == 2 * (1 + 3 * 3)
    expected = np.array([[60, 68, 60, 8, 45], [66, 62, 60, 8, 45]])
    for folder in ("out", "predicted"):
        found = oriented.xywha(oriented.corners(formats.read(tmp_path / folder).dataset.boxes))
        assert found[found[:, 0].argsort()] == pytest.approx(expected, abs=0.2)


def test_a_function_in_a_file_fails_one_image_alone(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(
        "def detect(image):\n    return [(0, 0, 600 / (image.width - 50), 9, 'red')]\n"
        "detect.classes = ['red']\n"
    )
    draw(photos / "good.png")
    draw(photos / "bad.png", size=(50, 50))
    labelled = json.loads(
        run("label", "photos", "--detector", "model.py:detect", "-p", "p", "--json")
    )
    predicted = json.loads(run("predict", "model.py:detect", "photos", "--json"))
    for result in (labelled, predicted):
        (failure,) = result["failures"]
        assert "ZeroDivisionError: division by zero (model.py, line 2)" in failure["reason"]
        assert result["classes"] == ["red"]
    assert (predicted["images"], predicted["boxes"], predicted["empty"]) == (1, 1, 0)


def test_a_damaged_file_does_not_hide_why_a_function_fails(project, photos):
    draw(photos / "b.png")
    (photos / "a.jpg").write_bytes(b"no image")
    with pytest.raises(LabelwrightError, match="ZeroDivisionError"):
        project.label(photos, detector=lambda image: 1 / 0, classes="red")


def test_predict_writes_every_file_and_frame_and_makes_no_project(
    best, photos, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (photos / "more").mkdir()
    shutil.copy(photos / "a.png", photos / "more" / "a.png")
    (photos / "broken.jpg").write_bytes(b"no image")
    clips.write_video(photos / "clip.mp4", 3)
    printed = run("predict", "best.onnx", "photos", "--out", "out", "--previews")
    assert "found 10 boxes in 5 images" in printed
    assert printed.count("broken.jpg") == 1
    assert {path.name for path in tmp_path.iterdir()} == {"best.onnx", "photos", "out"}

    coco = json.loads((tmp_path / "out/annotations.json").read_text())
    assert [image["source_path"] for image in coco["images"][:2]] == ["a.png", "more/a.png"]
    assert [one["name"] for one in coco["categories"]] == ["cat", "dog", "tea cup"]
    assert coco["annotations"][0]["bbox"] == [50, 25, 50, 50]
    assert (
        len(list(tmp_path.glob("out/images/*"))) == len(list(tmp_path.glob("out/previews/*"))) == 5
    )
    red, green, blue = Image.open(tmp_path / "out/previews/a.jpg").getpixel((75, 75))
    assert max(red, green, blue) > 100

    Project("new").add("out", as_="machine")
    assert Project("new").dataset().images.height == 4
    again = Project().predict(best, "photos/a.png", out="out", threshold=0.5, format="yolo")
    assert corners(again.dataset.boxes).tolist() == [[50, 25, 100, 75]]
    assert not (tmp_path / "out/annotations.json").exists()


def test_predict_takes_a_model_s_folder_and_a_zip(detector, photos, tmp_path):
    draw(photos / "a.png", (RED, (16, 32, 48, 64)))
    archive = shutil.make_archive(tmp_path / "photos", "zip", photos)
    result = Project(tmp_path).predict(detector, archive, classes="red", out=tmp_path / "out")
    assert (result.by_class, result.images) == ({"red": 1}, 1)
    assert Project(tmp_path).predict(find_red, photos, out=tmp_path / "out").format == "coco-seg"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "photos"}, "exists and is not an export"),
        ({"threshold": 25}, "from 0 to 1"),
        ({"threshold": {"wolf": 0.5}}, "A threshold is given for wolf"),
        ({"tile": 0}, "64 pixels or more"),
        ({"classes": "wolf"}, "knows none of wolf"),
        ({"previews": True}, "Give their folder"),
        ({"out": "out", "format": "pdf"}, "Unknown format"),
    ],
)
def test_predict_refuses_bad_options(options, message, best, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LabelwrightError, match=message):
        Project().predict(best, "photos", **options)
    assert {path.name for path in tmp_path.iterdir()} == {"best.onnx", "photos"}
