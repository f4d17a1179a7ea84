from pathlib import Path

import pytest

from labelwright import LabelwrightError
from labelwright.core.items import Item
from labelwright.methods.pages.layout import assemble
from labelwright.methods.pages.values import find_value
from labelwright.sources.documents.known_values import KnownValues
from tests.documents.pages import exported, piece, texts

BOOKS = "classes: [total]\nregions: [{name: books, label: total, known: ../known.csv}]"
PAGES = [
    Item("1", "a_p0001.png", Path("/scans/a.pdf#page=1"), 1, 1, "a.pdf"),
    Item("2", "a_p0002.png", Path("/scans/a.pdf#page=2"), 1, 1, "a.pdf"),
    Item("3", "007.jpg", Path("/scans/007.jpg"), 1, 1),
    Item("4", "cafe\u0301.v2.jan.png", Path("/scans/cafe\u0301.v2.jan.png"), 1, 1),
]


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ("2018-03-12 00:00:00", ["12 March 2018", "03/12/18"]),
        ("3/12/2018 0:00", ["12 March 2018", "03/12/18"]),
        ("3/12/2018 12:00:00 AM", ["12 March 2018", "03/12/18"]),
        ("RM 1,204.50", ["1.204,50"]),
        ("1204,50 EUR", ["1.204,50"]),
        ("1204.5000", ["1.204,50"]),
        ("1204.4999999999", ["1.204,50"]),
        ("43171", ["12 March 2018", "03/12/18"]),
        ("1.2045E+03", ["1.204,50"]),
        ("1204.5", ["1.204,50"]),
        ("acme gmbh", ["ACME GmbH"]),
        ("INV-0051", ["INV OO51"]),
        ("204", []),
    ],
)
def test_a_known_value_is_found_however_it_is_printed(value, found):
    lines = ("12 March 2018 or 03/12/18, not 13/03/18", "ACME GmbH 1.204,50 INV OO51")
    page = assemble([piece(line, 0, 40 * row) for row, line in enumerate(lines)])
    assert [span.text for span in find_value(page, value)] == found


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("C:\\old\\A.PDF", "12"),
        ("a", "12"),
        ("./scans/a.pdf#page=2", "2"),
        ("a_p0001.png", "1"),
        ("7", "3"),
        ("caf\u00e9.v2.jan", "4"),
    ],
)
def test_a_row_names_its_pages_as_people_write_them(tmp_path, name, ids):
    (tmp_path / "known.csv").write_text(f"file,total\n{name},5\n", "utf-8")
    values = KnownValues(tmp_path / "known.csv", None, None, "total", PAGES)
    named = [page for page in PAGES if values.of(page)]
    assert "".join(page.id for page in named) == ids
    assert all(values.is_about_page(page) == (len(ids) == 1) for page in named)


def test_a_table_that_names_no_file_is_refused(tmp_path):
    (tmp_path / "known.csv").write_text("id,scanned as,total\nR1,a.pdf,5\n")
    with pytest.raises(LabelwrightError, match=r"'id' names none.*`key`"):
        KnownValues(tmp_path / "known.csv", None, None, "total", PAGES)


def test_a_page_that_the_table_cannot_settle_is_unknown(project, typed, ruled, tmp_path):
    typed("a.png", ("9.00 12.50", 10, 10))
    typed("no-row.png", ("12.50", 10, 10))
    typed("misread.png", ("12.58", 10, 10))
    typed("blank.png")
    rows = "\ufeffFile;Total\nphotos\\A.PNG;12,5\nmisread;12,5\n"
    (tmp_path / "known.csv").write_text(rows, "utf-8")
    ruled(BOOKS)
    assert texts(project) == {"a.png": ["12.50"], "blank.png": []}
    masked = exported(project, unresolved="mask")
    assert [masked[name][0]["iscrowd"] for name in ("no-row.png", "misread.png")] == [1, 1]
    looks = {look["source"]: look["status"] for look in project.explain("no-row.png").looks}
    assert looks["rule books"] == "abstained"


def test_a_changed_table_or_file_name_is_followed(project, photos, typed, ruled, tmp_path):
    typed("a.png", ("1.00 2.00 3.00", 10, 10))
    (tmp_path / "known.csv").write_text("file,total\na,1\nb,2\n")
    ruled(BOOKS)
    (photos / "a.png").rename(photos / "b.png")
    assert ruled(BOOKS).computed == 0
    assert texts(project) == {"b.png": ["2.00"]}
    (tmp_path / "known.csv").write_text("file,total\na,1\nb,3\n")
    ruled(BOOKS)
    assert texts(project) == {"b.png": ["3.00"]}
