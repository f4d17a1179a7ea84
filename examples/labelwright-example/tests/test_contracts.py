"""Run these with the plug-in installed, as the checks find it through its entry points."""

import numpy as np
from labelwright_example.sharpness import Sharpness
from labelwright_example.templates import make_model
from PIL import Image

from labelwright.testing import check_cached_run, check_detector, check_format, check_step


def test_the_detector(tmp_path):
    screen = Image.new("L", (120, 80), "white")
    for number, name in enumerate(("save", "open")):
        icon = Image.fromarray(np.random.default_rng(number).integers(0, 256, (16, 16), np.uint8))
        icon.save(tmp_path / f"{name}.png")
        screen.paste(icon, (10 + 50 * number, 30))
    make_model(tmp_path, tmp_path / "model")
    check_detector(tmp_path / "model", ["save", "open"], shown=screen)
    check_cached_run(tmp_path / "model", ["save", "open"])


def test_the_format():
    check_format("boxlines")


def test_the_step():
    check_step(Sharpness(least=0.2))
