import re
from dataclasses import replace

import numpy as np
import pytest

from labelwright.core.boxes import inside
from labelwright.core.errors import LabelwrightError
from labelwright.synth import Corpus, FontBook, Press, Wear, degrade
from labelwright.synth import fonts as font_files
from labelwright.synth.chance import RandomDraws
from labelwright.synth.matching import Matcher, jpeg_quality


@pytest.fixture(scope="module")
def folder(fonts):
    return fonts.fonts[1].path.parent


def test_a_page_depends_on_its_seed_and_number_alone(fonts):
    press = Press(fonts, dpi=50, seed=1)
    first, _, again, other = (
        press.page(0),
        press.page(1),
        press.page(0),
        replace(press, seed=2).page(0),
    )
    assert first.picture.tobytes() == again.picture.tobytes()
    assert np.array_equal(first.boxes(), again.boxes())
    assert first.texts == replace(press, degradations=()).page(0).texts != other.texts


def test_a_field_is_exactly_its_words(fonts):
    page = Press(fonts, values={"vendor": ["Gasket Works"]}).clean(8)
    boxes, is_word = page.boxes(0), np.array(page.classes) == "word"
    assert {"date", "vendor"} <= set(page.classes)
    for row in np.flatnonzero(~is_word & ~page.ignore):
        own = np.flatnonzero(is_word & (inside(boxes, boxes[[row]])[:, 0] == 1))
        assert " ".join(page.texts[word] for word in own) == page.texts[row]


def test_a_date_in_the_users_text_is_not_background(fonts):
    corpus = Corpus(("signed", "on", "3", "May", "2021"))
    page = Press(fonts, corpus, layouts=["letter"], dpi=50).clean(0)
    labels = zip(page.classes, page.texts, page.ignore, strict=True)
    unknown = {text.lower() for name, text, ignore in labels if name == "date" and ignore}
    assert unknown == {"3", "may", "2021"}


def test_a_missing_glyph_is_reported_and_never_labelled():
    corpus = Corpus(("plain", "漢字", "Ωmega"))
    book = FontBook.find(["bundled"], corpus.characters)
    only_latin = FontBook(book.fonts[:1], book.fonts[1:])
    page = Press(only_latin, corpus, layouts=["letter"], dpi=50).clean(0)
    assert set(page.left_out) == {"漢", "字"}
    assert not re.search("[漢字]", "".join(page.texts))
    assert "Ωmega" in page.texts
    assert list(page.borrowed) == [book.fonts[0].name]


def test_placeholders_and_symbols_do_not_count_as_glyphs(folder):
    assert not FontBook.find([folder / "cmr10.ttf"]).fonts[0].draws("<")  # It has ¡ there.
    for name in ("cmex10.ttf", *(path.name for path in folder.glob("LastResort*"))):
        with pytest.raises(LabelwrightError, match="none of the text's letters"):
            FontBook.find([folder / name], "漢")


def test_bad_fonts_are_named(folder, tmp_path):
    with pytest.raises(LabelwrightError, match=r"gone\.ttf does not exist"):
        FontBook.find([tmp_path / "gone.ttf"])
    (tmp_path / "cut.ttf").write_bytes((folder / "cmr10.ttf").read_bytes()[:300])
    with pytest.raises(LabelwrightError, match=r"cut\.ttf is not a font"):
        FontBook.find([tmp_path])
    (tmp_path / "GOOD.TTF").write_bytes((folder / "cmr10.ttf").read_bytes())
    book = FontBook.find([tmp_path])
    assert len(book.fonts) == 1
    assert "cut.ttf" in book.faults[0]


def test_no_system_font_is_needed(fonts, monkeypatch):
    monkeypatch.setattr(font_files, "_system_folders", list)
    assert FontBook.find().fonts == fonts.fonts
    assert len(fonts.fonts) > 15


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_corpus_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.TXT").write_text("café\r\n\r\nsoft\xadware\x07", encoding)
    assert Corpus.read([tmp_path]).words == ("café", "software")


def test_matching_recovers_the_wear_of_a_scan(fonts, tmp_path):
    press = Press(fonts)
    matcher, page = Matcher(press), press.clean(0)

    def found(wear, name="scan.png", **saving):
        degrade(page, wear, RandomDraws(1)).picture.save(tmp_path / name, **saving)
        return matcher.wear_of(tmp_path / name)

    clean, grainy = found(Wear()), found(Wear(skew=2, shade=0.15, noise=6))
    assert (clean.skew, clean.shade, clean.noise, clean.moire, clean.jpeg) == (0, 0, 0, 0, 0)
    assert (grainy.skew, grainy.shade, grainy.noise) == pytest.approx((2, 0.15, 6), rel=0.25)
    soft = found(Wear(blur=1, moire=16))
    assert soft.moire == pytest.approx(16, rel=0.3)
    assert soft.blur > clean.blur + 0.4
    assert found(Wear(), "scan.jpg", quality=40).jpeg == pytest.approx(40, abs=2)
    assert jpeg_quality(tmp_path / "scan.png") == 0
