import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from labelwright import Project
from labelwright.methods.masks.fields import Readings
from labelwright.pipeline.devices import THREAD_LIMITS, usable_cores
from tests import blobs, web

# The same examples every time, however busy the machine.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# These take the longest, so they start first and the short files fill the time that is left.
LONG_FILES = (
    "detection/test_real_models.py",
    "pipeline/test_cluster.py",
    "rows/test_real_row_models.py",
    "cli/test_guides.py",
    "detection/test_train.py",
    "stateful/",
    "training/test_student.py",
    "synth/test_page_student.py",
    "looping/",
    "review/",
)


def pytest_collection_modifyitems(items):
    def place(item):
        name = item.nodeid.removeprefix("tests/")
        return [name.startswith(start) for start in (*LONG_FILES, "")].index(True)

    items.sort(key=place)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, as some test is always waiting for a browser or a server."""
    return usable_cores() + 1


def pytest_configure(config):
    """The processes of a parallel run share out the cores, as torch crawls with more threads."""
    if (workers := getattr(config.option, "tx", None)) and not hasattr(config, "workerinput"):
        share = max(1, usable_cores() // len(workers))
        os.environ.update(dict.fromkeys(THREAD_LIMITS, str(share)))


@pytest.fixture(scope="session", autouse=True)
def _plug_ins(tmp_path_factory):
    with blobs.installed(tmp_path_factory.mktemp("site")):
        yield


@pytest.fixture
def detector(tmp_path):
    return blobs.save_detector(tmp_path / "models" / "blobs")


@pytest.fixture
def segmenter(tmp_path_factory, monkeypatch):
    """Stands in for the SAM that makes masks: an object is what is not black around its box.

    Its last reading takes only what is bright. Gives the list of its calls, each with the window's
    size and the number of boxes.
    """
    calls = []

    def read_boxes(self, image, window, boxes):
        calls.append(((window[2] - window[0], window[3] - window[1]), len(boxes)))
        found = []
        for around in (boxes.round() + np.array([-8, -8, 8, 8])).clip(0, image.size * 2):
            light = np.asarray(image.crop(tuple(around))).max(axis=2)
            logits = np.where([light > 4] * 3 + [light > 150], 12.0, -12.0)
            found.append(Readings(logits, around, np.array([0.9, 0.9, 0.9, 0.1])))
        return found

    folder = blobs.save_detector(tmp_path_factory.mktemp("models") / "sam", model_type="sam2")
    monkeypatch.setattr("labelwright.detection.masks.maker.SEGMENTER", str(folder))
    monkeypatch.setattr("labelwright.sources.sam2.segmenter.Sam2Segmenter.read_boxes", read_boxes)
    return calls


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    return folder


@pytest.fixture
def label(project, photos, detector):
    """Labels `photos` with the blob detector alone."""

    def run(**options):
        defaults = {"classes": "red,green,blue", "preset": "fast", "detector": detector}
        return project.label(photos, **(defaults | options))

    return run


@pytest.fixture(scope="session")
def command():
    return shutil.which("labelwright", path=Path(sys.executable).parent)


@pytest.fixture
def cli(command, tmp_path):
    """Runs the installed command in the test's folder."""

    def run(*arguments, **environment):
        return subprocess.run(
            [command, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            check=False,
        )

    return run


@pytest.fixture(scope="session")
def bundle():
    """The web app, built again if its source has changed."""
    web.build_if_stale()


@pytest.fixture(scope="session")
def browser(bundle):
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome", "chrome")
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)
    if not path and not os.environ.get("CI"):
        pytest.skip("needs Chromium on the PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        # Without a GPU, Chromium would emulate one, which is far slower than drawing directly.
        flags = ["--disable-quic", "--disable-gpu", "--disable-software-rasterizer"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser):
    """A browser tab. A script error or a breach of the content policy fails the test."""
    # Without a GPU, drawing the frames of transitions takes much of a test's time.
    tab = browser.new_page(viewport={"width": 1366, "height": 900}, reduced_motion="reduce")
    errors = []
    tab.set_default_timeout(60_000)
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    yield tab
    tab.close()
    assert not errors
