"""The ink stays inside its box, and the box stays close to its ink."""

import string
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from labelwright.synth import DEGRADATIONS, LAYOUTS, Press, Wear, degrade
from labelwright.synth.chance import RandomDraws
from labelwright.synth.sheet import Run, Sheet, Style

# Beyond what `Wear.draw` and matching reach.
STRENGTHS = {
    "bleed": (0.05, 2.5),
    "skew": (-15, 15),
    "perspective": (0.001, 0.15),
    "fax": (0.4, 0.85),
    "blur": (0.1, 2.5),
    "fade": (0.01, 0.6),
    "shade": (0.01, 0.6),
    "moire": (1, 40),
    "noise": (0.5, 15),
    "specks": (1, 2000),
    "jpeg": (25, 100),
}
# Ink is a quarter of the way from paper to black. JPEG's ringing is no ink, and can be darker.
VISIBLE, RINGING = 64, 110


def ink_of(page, wear, seed):
    """The worn page, and where it is darker than a blank page under the very same wear."""
    blank = replace(page, picture=Image.new("L", page.picture.size, 255))
    worn, bare = (degrade(one, wear, RandomDraws(seed)) for one in (page, blank))
    faintest = RINGING if 0 < wear.jpeg < 60 else VISIBLE
    return worn, np.asarray(bare.picture, int) - np.asarray(worn.picture, int) > faintest


def covered(boxes, shape):
    """Pixels whose centre is in a box."""
    inside = np.zeros(shape, bool)
    for x1, y1, x2, y2 in boxes:
        rows, columns = (np.arange(side) + 0.5 for side in shape)
        inside |= ((y1 <= rows) & (rows <= y2))[:, None] & (x1 <= columns) & (columns <= x2)
    return inside


@pytest.mark.parametrize(
    "names", [*([name] for name in DEGRADATIONS), [], list(DEGRADATIONS)], ids=str
)
@settings(max_examples=25, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_words_ink_stays_inside_its_box(fonts, names, data):
    sheet = Sheet(240, 160, fonts)
    text = data.draw(
        st.text(string.ascii_letters + string.digits + "/.,($éÅ", min_size=1, max_size=6)
    )
    style = Style(data.draw(st.sampled_from(fonts.fonts)), data.draw(st.floats(8, 28)))
    place = data.draw(st.floats(0, 200)), data.draw(st.floats(20, 160))
    sheet.print(sheet.set(Run(text), style), *place, turn=data.draw(st.sampled_from([0, 90, -90])))
    assume(sheet.page().texts)
    wear = Wear(**{name: data.draw(st.floats(*STRENGTHS[name])) for name in names})
    page, ink = ink_of(sheet.page(), wear, data.draw(st.integers(0, 2**32)))
    assert not (ink & ~covered(page.boxes(margin=0), ink.shape)).any()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_word_of_a_layout_is_boxed_closely(fonts, layout, monkeypatch):
    for mark in ("line", "rectangle", "ellipse"):
        monkeypatch.setattr(ImageDraw.ImageDraw, mark, lambda *_: None)
    clean = Press(fonts, layouts=[layout], seed=3).clean(0)
    page, ink = ink_of(clean, Wear(bleed=0.4, skew=2, perspective=0.03, jpeg=70), 0)
    words = page.boxes(margin=0)[np.array(page.classes) == "word"]
    assert len(words) > 30
    assert not (ink & ~covered(words, ink.shape)).any()
    slack = []
    for x1, y1, x2, y2 in words.round().astype(int):
        if (own := np.argwhere(ink[y1:y2, x1:x2])).size:
            slack.append(max(*own.min(0), *((y2 - y1, x2 - x1) - own.max(0) - 1)))
    assert len(slack) > 0.9 * len(words)
    assert np.median(slack) <= 3


def test_a_word_that_the_fax_loses_is_neither_text_nor_background(fonts):
    sheet = Sheet(200, 60, fonts)
    for ink, x in ((0, 10), (200, 100)):
        sheet.print(sheet.set(Run("word"), Style(fonts.fonts[1], 20, ink=ink)), x, 40)
    assert degrade(sheet.page(), Wear(fax=0.6), RandomDraws(0)).ignore.tolist() == [False, True]
