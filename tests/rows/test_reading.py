import gzip
import json

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from labelwright import LabelwrightError
from labelwright.classification.contents import all_rows
from labelwright.formats.tables.numbers import as_numbers
from labelwright.store.workspace import open_workspace

ROWS = [("007", "a, b", 1.5, "spam"), ("008", 'say "hi"', 2.0, "ham"), ("09", "c", None, "spam")]
COLUMNS = ["id", "text", "price", "label"]
CLEAN = 'id,text,price,label\n007,"a, b",1.5,spam\n008,"say ""hi""",2,ham\n09,c,,spam\n'
SAVED = {
    "clean.csv": CLEAN,
    "mark.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "german.csv": 'id;text;price;label\n007;a, b;1,5;spam\n008;"say ""hi""";2;ham\n09;c;;spam\n',
    "titled.csv": "Inbox, week 3\n,,,\n" + CLEAN + ",,,\n\n",
    "untidy.csv": CLEAN.replace("id,text", " ID , Text").replace(",,spam", ",n/a, SPAM "),
    "joined.csv": CLEAN.replace("09,", "id,text,price,label\n09,"),
    "indexed.csv": ",id,text,price,label\n"
    + "".join(f"{at},{line}\n" for at, line in enumerate(CLEAN.splitlines()[1:])),
    "a.tsv": 'id\ttext\tprice\tlabel\n007\ta, b\t1.5\tspam\n008\tsay "hi"\t2\tham\n09\tc\t\tspam',
    "lines.jsonl": "\n\n".join(json.dumps(dict(zip(COLUMNS, r, strict=True))) for r in ROWS),
}


def held(project, exported):
    with open_workspace(project.folder, "read") as workspace:
        rows = all_rows(workspace).rows()
    labels = exported()
    return [(*row, labels[row[0]]["label"].lower()) for row in rows]


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(project, write, exported, name):
    assert len(project.add(write(name, SAVED[name])).classes) == 2
    assert held(project, exported) == ROWS


@pytest.mark.parametrize("kind", ["polars", "pandas", "indexed", "parquet", "xlsx", "csv.gz"])
def test_frames_and_binary_files_give_the_clean_result(project, tmp_path, exported, kind):
    source = frame = pl.DataFrame(ROWS, COLUMNS, orient="row")
    if kind in ("pandas", "indexed"):
        source = pd.DataFrame(ROWS, columns=COLUMNS).astype({"label": "category", "text": object})
        source = source.set_index("id") if kind == "indexed" else source
    elif kind != "polars":
        source = tmp_path / f"rows.{kind}"
    if kind == "parquet":
        frame.write_parquet(source)
    elif kind == "csv.gz":
        source.write_bytes(gzip.compress(CLEAN.encode()))
    elif kind == "xlsx":
        with xlsxwriter.Workbook(source) as book:
            book.add_worksheet("Notes").write(0, 0, "Made on Monday")
            sheet = book.add_worksheet()
            for at, row in enumerate([["Inbox"], [], COLUMNS, *ROWS]):
                sheet.write_row(at, 0, row)
    project.add(source)
    assert held(project, exported) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,text\n", "has no rows"),
        ("id,text\n1,a\n2,b,c\n", "line 3: 3 cell"),
        ('id,text\n1,"a\n2,b\n', "line 2: a quotation mark"),
        ("id,text\n1,a\n,b\n", "line 3: 'id' is empty"),
        ("id,text\n1,a\n1,b\n", "line 3: the id '1' is also"),
        ("id,text,label\n1,a,x\n1,a,y\n", "line 3: the id '1' is also"),
        ("id,text,Text\n1,a,b\n", "two columns named"),
        ("id,text\n1.23E+17,a\n", "rounded by a spreadsheet"),
        ("id,size\n1,2\nTotal,2\n", "line 3: 'Total' is a total"),
        ("id,label\n1,a\n2,#REF!\n", "line 3: '#REF!' is not one of"),
        ("i\0d\0,\0", "not UTF-8"),
        ("id,label,p_a,p_b\n1,a,0.5,0.5\n2,b,nan,1\n", "line 3: p_a is nan"),
        ("id,label,p_a,p_b\n1,a,,1\n", "line 2: p_a is empty"),
        ("id,label,p_a,p_b\n1,a,1,0\n2,a,60,40\n", "line 3: .* sum to 1"),
    ],
)
def test_a_bad_table_is_named_and_leaves_nothing(project, write, text, message):
    with pytest.raises(LabelwrightError, match=message):
        project.add(write("bad.csv", text))
    assert not project.folder.exists()


def test_rounded_probabilities_give_a_machines_votes(project, write, exported):
    project.add(write("p.csv", "id,p_a,p_b,p_c\n1,0.33,0.33,0.33\n2,0,0,1.00001\n"), as_="machine")
    project.label()
    assert exported()["2"]["label"] == "c"


@pytest.mark.parametrize(
    ("cells", "comma", "expected"),
    [
        (["1,234.5", "2"], False, [1234.5, 2]),
        (["1.234,5", "2"], False, [1234.5, 2]),
        (["1,234"], True, [1.234]),
        (["1,234"], False, [1234]),
        (["0,123"], False, [0.123]),
        (["007", "12"], False, ["007", "12"]),
        (["12345678901234567890"], False, ["12345678901234567890"]),
    ],
)
def test_numbers_are_read_as_the_column_writes_them(cells, comma, expected):
    assert as_numbers(pl.Series(cells), comma).to_list() == expected


def test_doubtful_numbers_and_unmatched_ids_are_named(project, write):
    notes = project.add(write("a.csv", "id,cost,count\n1,$2,1.200\n2,3,4\n3,4,5\n")).notes
    assert "line 2: cost '$2' is not a plain number" in notes[0]
    assert "line 2: count '1.200' is read as 1.2" in notes[1]
    votes = project.add(write("v.csv", "item,source,label\n1.0,a,x\n9.0,a,y\n"))
    assert "The ids of v that are in no other table: 1, such as '9'" in votes.notes[0]


def test_minus_one_is_asked_about_unless_the_classes_settle_it(project, write):
    votes = write("votes.csv", "id,a,b", [(1, 0, -1), (2, 1, 1.0), (3, -1, 0)])
    with pytest.raises(LabelwrightError, match=r"line \d: is -1 a class.*--abstain=-1"):
        project.add(votes, as_="votes")
    added = project.add(votes, as_="votes", abstain="-1")
    assert (added.classes, added.labels) == (["0", "1"], 4)
    project.init([*added.classes, "2"])
    assert project.add(votes, as_="votes").labels == 4


def test_zero_is_asked_about_where_it_may_abstain(project, write):
    votes = write("votes.csv", "id,a,b", [(1, 0, 2), (2, 1, 0), (3, 0, 0)])
    with pytest.raises(LabelwrightError, match="is 0 a class"):
        project.add(votes, as_="votes")
    assert project.add(votes, as_="votes", abstain="none").classes == ["0", "1", "2"]


def test_minus_one_is_never_taken_for_one(project, write, exported):
    project.add(write("s.csv", "id,label\n1,-1\n2,1\n"), mapping="-1=against,1=for")
    assert [row["label"] for row in exported().values()] == ["against", "for"]


def test_a_label_outside_the_declared_classes_is_refused(project, write):
    project.init("ham,spam")
    with pytest.raises(LabelwrightError, match="line 3: 'spma' is not one of the classes"):
        project.add(write("rows.csv", "id,label\n1,ham\n2,spma\n"))


def test_two_files_that_count_from_one_are_not_merged(project, write):
    project.add(write("train.csv", "id,text\n1,first\n"))
    with pytest.raises(LabelwrightError, match="the id '1' has another 'text' in train"):
        project.add(write("test.csv", "id,text,label\n1,other,ham\n"), as_="gold")


def test_rows_without_ids_keep_their_labels_when_sorted(project, write, exported):
    project.add(write("a.csv", "text,label\nx,ham\ny,spam\ny,spam\n"))
    before = exported()
    project.add(write("a.csv", "text,label\ny,spam\nx,ham\ny,spam\n"))
    assert exported() == before
    assert sorted(row["text"] for row in before.values()) == ["x", "y", "y"]


def test_exported_text_cannot_run_and_can_be_added_again(project, write, exported, tmp_path):
    rows = [("=1+1", "@SUM(A1)", "+good"), ("-5", " =cmd", "bad")]
    project.add(write("rows.csv", "id,text,label", rows))
    labels = exported(columns="text")
    assert [(i, r["text"], r["label"]) for i, r in labels.items()] == [
        ("'=1+1", "'@SUM(A1)", "'+good"),
        ("-5", "'=cmd", "bad"),
    ]
    exported()
    again = project.add(tmp_path / "out.csv")
    assert (again.kind, again.new_rows, again.classes) == ("machine", 0, ["+good", "bad"])


def test_a_csv_of_boxes_is_still_boxes(project, write):
    header = "filename,width,height,class,xmin,ymin,xmax,ymax"
    added = project.add(write("boxes.csv", header, [("a.jpg", 50, 50, "car", 1, 1, 9, 9)]))
    assert (added.format, added.boxes) == ("tensorflow-csv", 1)
    with pytest.raises(LabelwrightError, match="labels boxes"):
        project.add(write("rows.csv", "id,text\n1,a\n"))
