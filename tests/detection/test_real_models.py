import json
import shutil
import subprocess
import sys

import pytest

from labelwright import Project
from labelwright.core import masks
from tests.blobs import read_coco


@pytest.fixture(scope="module")
def demo(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("demo")
    output = subprocess.check_output([command, "demo", "--json"], cwd=folder)
    return Project(folder / "labelwright-demo"), json.loads(output)


def test_the_demo_finds_what_is_in_its_photos(demo, tmp_path):
    project, result = demo
    assert (result["computed"], result["failed"], result["preset"]) == (8, 0, "standard")
    project.export(tmp_path / "out", format="coco-seg", run=1)
    images = read_coco(tmp_path / "out")
    assert [name for name, _ in images["chelsea.png"]["boxes"]] == ["cat"]
    assert [name for name, _ in images["coins.png"]["boxes"]] == ["coin"] * 24
    assert images["grass.png"]["boxes"] == set()
    for coin in images["coins.png"]["annotations"]:
        x, y, width, height = coin["bbox"]
        mask = masks.decode(json.dumps(coin["segmentation"]), 384, 303)
        assert mask[int(y + height / 2), int(x + width / 2)]
        assert mask.sum() / (width * height) == pytest.approx(
            0.785, abs=0.12
        )  # A disc in its square.


def test_a_new_threshold_loads_no_model_and_needs_no_network(demo):
    project, _ = demo
    code = f"""
import socket, sys, labelwright
socket.socket.connect = socket.getaddrinfo = lambda *_: sys.exit("network")
result = labelwright.Project({str(project.folder)!r}).label(threshold=0.02)
print(result.computed, {{"torch", "transformers", "onnxruntime"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "0 set()"


def test_new_class_names_need_no_image_pass(demo):
    result = demo[0].label(classes="flag,saucer", preset="fast", threshold="auto")
    assert (result.computed, result.cached) == (0, 8)
    assert result.by_class["flag"]["kept"] >= 1


def test_a_real_second_detector_confirms_a_box(demo, project, photos):
    shutil.copy(demo[0].folder / "demo-photos" / "chelsea.png", photos)
    project.label(photos, classes="cat,rocket", preset="fast", verifier="facebook/detr-resnet-50")
    explained = project.explain("chelsea.png:0")
    assert [claim["source"] for claim in explained.labels[0]["claims"]] == ["detector", "verifier"]
    assert ("abstained", ["rocket"]) in [
        (look["status"], look["classes"]) for look in explained.looks
    ]
