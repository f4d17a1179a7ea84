"""The example plug-in, built and installed by pip into a folder of its own, with no network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tests import blobs

EXAMPLE = Path(__file__).parents[2] / "examples" / "labelwright-example"


def python(*arguments, **environment):
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment in which it is found."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")  # A build leaves files in its source.
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check")
    python("pip", "install", *offline, "--target", folder / "site", source)
    return {"PYTHONPATH": os.pathsep.join([str(folder / "site"), os.environ["PYTHONPATH"]])}


def test_it_passes_its_contract_tests(installed):
    quiet = installed | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "3 passed" in python("pytest", "-p", "no:cacheprovider", EXAMPLE, **quiet)


def test_the_command_line_labels_exports_and_adds_with_it(installed, cli, photos, tmp_path):
    screen = Image.new("L", (200, 120), "white")
    (icons := tmp_path / "icons").mkdir()
    for number, name in enumerate(("open", "save")):
        icon = Image.fromarray(np.random.default_rng(number).integers(0, 256, (20, 24), np.uint8))
        icon.save(icons / f"{name}.png")
        screen.paste(icon, (10 + 90 * number, 30))
    screen.save(photos / "screen.png")
    python("labelwright_example.templates", icons, tmp_path / "model", **installed)

    def run(command):
        done = cli(*command.split(), "--json", **installed)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    run("label photos --classes open,save,print --detector model --preset fast -p one")
    run("export out --format boxlines --gaps partial -p one")
    header, picture = map(json.loads, (tmp_path / "out/labels.boxlines").read_text().splitlines())
    assert header == {"classes": ["open", "save", "print"]}
    assert picture["unknown"] == ["print"]
    found = {box["class"]: [round(value) for value in box["xyxy"]] for box in picture["boxes"]}
    assert found == {"open": [10, 30, 34, 50], "save": [100, 30, 124, 50]}
    added = run("add out/labels.boxlines -p two")
    assert (added["format"], added["boxes"]) == ("boxlines", 2)


def test_its_step_leaves_a_blurry_box_unresolved(installed, cli, photos, detector, project):
    blobs.draw(photos / "sharp.png", (blobs.RED, (40, 30, 150, 120)))
    Image.open(photos / "sharp.png").filter(ImageFilter.GaussianBlur(4)).save(photos / "blurry.png")
    models = "--preset", "fast", "--detector", detector, "--steps", "sharpness"
    done = cli("label", photos, "--classes", "red", *models, "-p", project.folder, **installed)
    assert done.returncode == 0, done.stderr
    (sharp,), (blurry,) = (project.explain(name).labels for name in ("sharp.png", "blurry.png"))
    assert (sharp["state"], blurry["state"]) == ("accepted", "unresolved")
    assert list(blurry["reasons"]) == ["check_fails"]
    assert [claim["source"] for claim in blurry["claims"]] == ["detector", "sharpness"]
