import errno
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from PIL import Image

from labelwright.core import limits, pdf, pictures, storage, tiff_pages
from labelwright.core.errors import ImageError
from tests.clips import number_on, numbered, write_pdf

LOCKED = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'0' * 64}> /U <{'1' * 64}> >>"


def page(file, number):
    return file.with_name(f"{file.name}#page={number}")


def save_pages(path, sheets, **options):
    first, *rest = map(Image.fromarray, sheets)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        ("", (800, 400)),
        ("/Rotate 90", (400, 800)),
        ("/Rotate 180", (800, 400)),
        ("/Rotate 270 /CropBox [18 18 270 126]", (300, 700)),
    ],
)
def test_the_words_of_a_text_layer_hold_all_its_ink(tmp_path, keys, size):
    lines = [(30, 100, "Date: 3/4/98"), (150, 40, "Paid"), (900, 40, "unseen")]
    path = page(write_pdf(tmp_path / "a.pdf", [[], lines], keys), 2)
    picture, words = pictures.load(path), pdf.text_layer(path)
    assert picture.size == size == pdf.page_size(tmp_path / "a.pdf", 2)
    assert sorted(words.texts) == ["3/4/98", "Date:", "Paid"]
    ink = np.asarray(picture.convert("L")) < 128
    for x1, y1, x2, y2 in words.boxes.astype(int):
        assert ink[y1:y2, x1:x2].mean() > 0.15
        ink[y1 - 1 : y2 + 1, x1 - 1 : x2 + 1] = False
    assert not ink.any()
    assert pdf.text_layer(page(tmp_path / "a.pdf", 1)) is None
    assert pdf.image_share(path) == 0


def test_no_document_is_left_open_at_exit(tmp_path):
    script = "import sys, pathlib; from labelwright.core import pdf\n"
    script += "pdf.render(pathlib.Path(sys.argv[1]), 1)"
    command = [sys.executable, "-c", script, write_pdf(tmp_path / "a.pdf", [[]])]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


@pytest.mark.parametrize("dpi", [72, 300])
def test_a_scanned_page_keeps_the_scans_own_pixels(tmp_path, dpi):
    file = save_pages(tmp_path / "scan.pdf", [numbered(n) for n in range(1, 13)], resolution=dpi)
    with ThreadPoolExecutor(4) as pool:
        sheets = list(pool.map(pictures.load, [page(file, n) for n in range(1, 13)]))
    assert [number_on(sheet) for sheet in sheets] == list(range(1, 13))
    assert sheets[0].size == (96, 64)
    assert pdf.text_layer(page(file, 1)) is None
    assert pdf.image_share(page(file, 1)) == pytest.approx(1, abs=0.01)


def test_what_is_wrong_with_a_pdf_is_named(tmp_path, monkeypatch):
    good = write_pdf(tmp_path / "good.pdf", [[], [], []])
    (tmp_path / "cut.pdf").write_bytes(good.read_bytes()[:60])
    locked = write_pdf(tmp_path / "locked.pdf", [[]], trailer=LOCKED)
    causes = {tmp_path / "cut.pdf": "damaged", locked: "encrypted", page(good, 4): "no page 4"}
    for path, cause in causes.items():
        with pytest.raises(ImageError, match=cause):
            pictures.load(path)
    monkeypatch.setattr(limits, "MAX_PAGES", 2)
    with pytest.raises(ImageError, match="limit of 2 pages"):
        pictures.load(write_pdf(tmp_path / "long.pdf", [[], [], []]))


def test_a_page_that_could_not_be_read_whole_fails_and_is_not_blank(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (600, 600, 3), np.uint8)
    file = save_pages(tmp_path / "scan.pdf", [noise])

    class Failing(io.FileIO):
        def readinto(self, buffer):
            if 50_000 < self.tell() < 100_000:
                raise OSError(errno.EIO, "the disk failed")
            return super().readinto(memoryview(buffer)[:4096])

    with monkeypatch.context() as patch, pytest.raises(ImageError, match="the disk failed"):
        patch.setattr(storage, "open_file", lambda path: io.BufferedReader(Failing(path)))
        pictures.load(page(file, 1))
    assert np.asarray(pictures.load(page(file, 1))).std() > 30


def test_a_huge_sheet_is_rendered_more_coarsely(tmp_path):
    file = write_pdf(tmp_path / "plan.pdf", [[]], "/MediaBox [0 0 14400 14400]")
    assert pictures.read_header(page(file, 1)).width == 6325


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with (tmp_path / "vast.jpg").open("wb") as file:
        file.truncate(5 * 10**9)
    with pytest.raises(ImageError, match="limit of 4 GB"):
        pictures.read_header(tmp_path / "vast.jpg")


@pytest.mark.parametrize("options", [{}, {"compression": "tiff_lzw"}, {"big_tiff": True}])
def test_each_page_of_a_tiff_has_its_own_pixels_and_size(tmp_path, options):
    sheets = [numbered(1), np.rot90(numbered(2)), numbered(3)[..., 0]]
    file = save_pages(tmp_path / "fax.tif", sheets, **options)
    for number in (3, 1, 2):
        expected = Image.fromarray(sheets[number - 1]).convert("RGB")
        assert np.array_equal(pictures.load(page(file, number)), expected)
    with pytest.raises(ImageError, match="no page 4"):
        pictures.load(page(file, 4))


def test_thumbnails_between_pages_are_skipped(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif", byteorder=">") as tiff:
        for number in (1, 2):
            tiff.write(numbered(number)[::2, ::2], subfiletype=1, metadata=None)
            tiff.write(numbered(number), metadata=None)
    assert len(tiff_pages.pages_of(tmp_path / "a.tif").offsets) == 2
    assert [number_on(pictures.load(page(tmp_path / "a.tif", n))) for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_unmarked_smaller_copies_are_not_pages(tmp_path, tile):
    with tifffile.TiffWriter(tmp_path / "slide.tif") as tiff:
        for step in (1, 2, 4):
            tiff.write(numbered(1)[::step, ::step], tile=tile, metadata=None)
    assert tiff_pages.pages_of(tmp_path / "slide.tif") == tiff_pages.Pages([])


@pytest.mark.parametrize(
    ("kind", "options"),
    [("u1", {"imagej": True}), ("u1", {"ome": True}), ("u1", {}), ("u2", {"metadata": None})],
)
def test_planes_of_a_stack_are_not_pages(tmp_path, kind, options):
    tifffile.imwrite(tmp_path / "cells.tif", np.zeros((5, 32, 48), kind), **options)
    assert tiff_pages.pages_of(tmp_path / "cells.tif") == tiff_pages.Pages([], stack=True)
