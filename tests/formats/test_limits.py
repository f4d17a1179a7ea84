"""Input past a stated limit is refused before the costly work, and input near one is read."""

import gzip
import json

import polars as pl
import pytest
import xlsxwriter

from labelwright import LabelwrightError, formats
from labelwright.core import masks, text_limits
from labelwright.formats.tables.reading import read_table
from tests.formats.builders import lay_out, voc

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
ENTITIES = '<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><annotation>&b;</annotation>'
DEEP_YAML = "names: " + "[" * 5000 + "]" * 5000


@pytest.mark.parametrize(
    ("name", "text", "format", "message"),
    [
        ("a.json", '{"images": ' + "[" * 100_000, "coco", "nested deeper"),
        ("a.json", "[" * 100_000, "label-studio", "nested deeper"),
        ("a.xml", "<annotation>" + "<a>" * 500 + "</a>" * 500 + "</annotation>", "voc", "nested"),
        ("a.xml", ENTITIES, "voc", "entities"),
        ("data.yaml", LAUGHS + "names: [*a40]", "yolo", "1,000,000 values"),
        ("data.yaml", "names: &a [*a]", "yolo", "1,000,000 values"),
        ("data.yaml", DEEP_YAML, "yolo", "nested deeper"),
    ],
    ids=range(7),
)
def test_label_files(tmp_path, name, text, format, message):
    with pytest.raises(LabelwrightError, match=f"{name}.*{message}"):
        formats.read(lay_out(tmp_path, {name: text}) / name, format)


@pytest.mark.parametrize(("text", "message"), [(LAUGHS, "values"), (DEEP_YAML, "nested")], ids="ab")
def test_settings(project, text, message):
    project.init(classes="cat")
    (project.folder / "labelwright.yaml").write_text(text)
    with pytest.raises(LabelwrightError, match=f"labelwright.yaml.*{message}"):
        project.status()


def test_aliases_and_nesting_that_people_use_are_read(tmp_path):
    files = {"data.yaml": "base: &b [cat, dog]\nnames: *b", "labels/a.txt": "1 .5 .5 .2 .2"}
    assert formats.read(lay_out(tmp_path / "yolo", files)).dataset.classes == ("cat", "dog")
    text = voc(("cat", 1, 1, 9, 9)).replace("<size>", "<a>" * 90 + "</a>" * 90 + "<size>")
    assert formats.read(lay_out(tmp_path / "voc", {"a.xml": text})).dataset.boxes.height == 1


def test_a_huge_file_is_refused_unread(tmp_path):
    for name, read in (("a.json", lambda f: formats.read(f, "coco")), ("a.csv", read_table)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(65 * 10**9)
        with pytest.raises(LabelwrightError, match=r"limit of \d+ GB"):
            read(tmp_path / name)
        (tmp_path / name).unlink()


def test_an_archive_that_expands_too_far(tmp_path, monkeypatch):
    for module in ("core.text_limits", "formats.tables.grid"):
        monkeypatch.setattr(f"labelwright.{module}.FREE_EXPANSION", 10_000)
    rows = "".join(f"{n},-1,-1,-1,-1,-1,-1,-1,-1\n" for n in range(5000))
    (tmp_path / "votes.csv.gz").write_bytes(gzip.compress(f"id,a,b,c,d,e,f,g,h\n{rows}".encode()))
    assert read_table(tmp_path / "votes.csv.gz").cells.height == 5000
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"text\n" + b"a" * 5_000_000))
    with pytest.raises(LabelwrightError, match=r"a\.csv\.gz.*500 times"):
        read_table(tmp_path / "a.csv.gz")


def test_a_stray_cell_in_a_far_corner(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["text", "hello"])
        sheet.write("XFD1048576", "oops")
    with pytest.raises(LabelwrightError, match="XFD1048576"):
        read_table(tmp_path / "a.xlsx")


def test_parquet_is_measured_unpacked(tmp_path, monkeypatch):
    monkeypatch.setitem(text_limits.MAX_BYTES, "table", 10**6)
    pl.select(text=pl.repeat("a", 10**6)).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(LabelwrightError, match="limit of 1 MB"):
        read_table(tmp_path / "a.parquet")


def test_a_polygon_far_outside_its_image_costs_only_the_image():
    assert masks.pixel_count(json.dumps([[0, 0, 2e9, 0, 2e9, 10, 0, 10]]), 100, 50) == 1000
