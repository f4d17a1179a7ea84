"""Label files as scripts, spreadsheets and other libraries bend the formats."""

import pytest

from labelwright.core.errors import LabelwrightError
from labelwright.formats import json_stream
from tests.formats.builders import boxes, by_name, coco, read, voc

IMAGES = {"a.jpg": (100, 50), "b.jpg": (100, 50)}
HEADER, ROW, CAT = (
    "image,xmin,ymin,xmax,ymax,label",
    "a.jpg,10,10,30,30,cat",
    ("cat", 10, 10, 30, 30),
)


def table(tmp_path, *lines, **options):
    return read(tmp_path, IMAGES | {"boxes.csv": "\n".join(lines)}, **options)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ((HEADER, f"{ROW}, black"), "line 2: has 7 values under a header of 6"),
        ((HEADER, "a.jpg,10,5,10,5,30,5,30,5,cat"), "line 2: has 10 values"),
        ((HEADER, ROW, 'a.jpg,1,1,5,5,"cat', ROW), "line 3: a quotation mark"),
        ((f"{HEADER},frame", f"{ROW},1", f"{ROW},2"), "line 3: gives several frames of a.jpg"),
        ((f"{HEADER},angle", f"{ROW},0", f"{ROW},1.2"), "line 3: angle is 1.2"),
    ],
)
def test_a_table_that_would_be_misread_is_refused_by_line(tmp_path, lines, message):
    with pytest.raises(LabelwrightError, match=f"boxes.csv, {message}"):
        table(tmp_path, *lines)


def test_nothing_is_background_in_a_table_that_was_read_in_part(tmp_path):
    dataset = table(tmp_path, HEADER, ROW, f"{ROW}, black", ROW, skip_bad=True).dataset
    assert by_name(dataset, "partial")["a.jpg"] == by_name(dataset, "unknown")["b.jpg"] == ["cat"]


@pytest.mark.parametrize(
    ("column", "cell", "read_as"),
    [
        ("Confidence Score", "0.75", (0.75, False)),
        ("det_score", "0.75", (0.75, False)),
        ("confidence", "75%", (0.75, False)),
        ("iscrowd", "1", (None, True)),
        ("Is Group Of", "true", (None, True)),
        ("ignore", "0", (None, False)),
    ],
)
def test_a_score_or_a_crowd_is_read_in_any_spelling(tmp_path, column, cell, read_as):
    dataset = table(tmp_path, f"{HEADER},{column}", f"{ROW},{cell}").dataset
    assert dataset.boxes["score", "ignore"].rows() == [read_as]


@pytest.mark.parametrize(
    "lines",
    [
        (HEADER, HEADER, ROW),
        (f"{HEADER},width,height", f"{ROW},20,20"),
        ("image,xmin,ymin,xmax,ymax,class,name", "a.jpg,10,10,30,30,0.0,cat"),
    ],
    ids=["repeated header", "the box's own size", "class number beside its name"],
)
def test_a_tables_extras_change_no_box(tmp_path, lines):
    assert boxes(table(tmp_path, *lines).dataset) == [CAT]


def test_a_split_column_and_a_row_of_missing_values(tmp_path):
    dataset = table(
        tmp_path, f"{HEADER},split", f"{ROW},valid", "b.jpg,NA,NA,NA,NA,NA,test"
    ).dataset
    assert dataset.images["name", "split", "unknown"].rows() == [
        ("a.jpg", "val", []),
        ("b.jpg", "test", []),
    ]


def test_makesense_quotes_nothing_below_its_header(tmp_path):
    header = "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height"
    dataset = table(tmp_path, header, "cat, black,10,10,20,20,a.jpg,100,50").dataset
    assert boxes(dataset) == [("cat, black", *CAT[1:])]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": f"{HEADER},conf\na.jpg,0.1,0.2,1.004,0.6,cat,0.5"},
        {"a.json": coco([{}], [{"bbox": [0.1, 0.2, 0.9, 0.4]}])},
        {"a.xml": voc(("cat", 0.1, 0.2, 1, 0.6))},
    ],
)
def test_fractions_in_a_format_of_pixels(tmp_path, files):
    assert boxes(read(tmp_path, IMAGES | files).dataset) == [("cat", 10, 10, 100, 30)]


def test_a_stray_click_among_pixels_stays_tiny(tmp_path):
    files = {"a.xml": voc(CAT), "b.xml": voc(("cat", 0, 0, 0.5, 0.5), name="b.jpg")}
    assert boxes(read(tmp_path, IMAGES | files).dataset) == [CAT, ("cat", 0, 0, 0.5, 0.5)]


@pytest.mark.parametrize(
    "text", ["0 0.875 .2 .4 .2 .4\n0 0.75 .2 .4 .2 .4", "0 .2 .4 .2 .4 0.875\n0 .2 .4 .2 .4 0.75"]
)
def test_a_yolo_score_may_come_before_the_box(tmp_path, text):
    dataset = read(tmp_path, IMAGES | {"classes.txt": "cat", "a.txt": text}).dataset
    assert (boxes(dataset), dataset.boxes["score"].to_list()) == ([CAT] * 2, [0.875, 0.75])


@pytest.mark.parametrize(
    ("keys", "read_as"),
    [
        ({"confidence": 0.25}, (0.25, False)),
        ({"attributes": {"score": 0.25}}, (0.25, False)),
        ({"attributes": {"score": 0}}, (None, False)),
        ({"isCrowd": True}, (None, True)),
        ({"bbox": [10, 10, 30, 30], "bbox_mode": 0}, (None, False)),
        ({"bbox_mode": 1}, (None, False)),
    ],
)
def test_other_libraries_keys_in_coco(tmp_path, keys, read_as):
    dataset = read(tmp_path, {"a.json": coco([{}], [keys])}).dataset
    assert (boxes(dataset), dataset.boxes["score", "ignore"].rows()) == ([CAT], [read_as])


@pytest.mark.parametrize("block", [200, 50_000])
def test_every_other_coco_key_is_counted_wherever_it_first_appears(tmp_path, monkeypatch, block):
    monkeypatch.setattr(json_stream, "BLOCK", block)
    annotations = [{"area": 400, "isfake": 0}] * 30 + [{"my note": "x"}] * 20 + [{'"': 1}] * 20
    imported = read(tmp_path, {"a.json": coco([{}], [*annotations, {"difficult": 1}])})
    assert imported.dataset.boxes.height == 71
    assert "Attributes left out (my note): 20." in imported.notes
    assert "Attributes left out (difficult): 1." in imported.notes
    assert not any("area" in note or "isfake" in note for note in imported.notes)
