"""Large files are read and written in pieces. Here the pieces are tiny, and must change nothing."""

import json
import random

import polars as pl
import pytest

from labelwright import LabelwrightError, formats
from labelwright.core.columns import digest_of
from labelwright.core.items import fingerprint
from labelwright.formats import json_stream
from labelwright.formats.builtin.coco.annotations import Annotation, Annotations
from labelwright.formats.encoding import wrong_encoding
from labelwright.formats.naming import safe_stems, stem_and_suffix, stems_and_suffixes
from labelwright.formats.parsing import BadInput, read_json
from labelwright.store.items import NAMED
from labelwright.store.workspace import open_workspace
from tests.formats.builders import boxes, coco, lay_out, read

# Each could be taken for the seam between two records, or is JSON only to Python.
ODD = ['},{"id"', "]}", '\\"},{', "猫\n", [{"id": 1}, {"id": 2}], float("nan"), 10**30, -1.5e-7]
EXTRAS = [
    *({"score": 0.5, "state": "unresolved"}, {"iscrowd": 1}, {"text": "é😀"}, {"weight": 0.5}),
    *({"segmentation": [[10, 10, 30, 10, 30, 30]]}, {"category_id": "3"}, {"id": "x"}),
    {"iscrowd": 1, "all_classes": True},
    *[{}] * 20,
]


@pytest.fixture
def in_pieces(monkeypatch):
    def shrink(block=300):
        monkeypatch.setattr(json_stream, "BLOCK", block)
        monkeypatch.setattr("labelwright.core.columns._IMAGES_AT_ONCE", 3)
        for module in ("intake.checks", "export", "builtin.coco.writer"):
            monkeypatch.setattr(f"labelwright.formats.{module}._BOXES_AT_ONCE", 17)

    return shrink


def varied(extras=EXTRAS):
    choose = random.Random(0)
    images = [{"id": n, "file_name": f"{n}.jpg", "neg_category_ids": [7, 3]} for n in range(20)]
    annotations = [
        {"image_id": choose.randrange(18), "bbox": [n / 4, 5, 20, 20], **choose.choice(extras)}
        for n in range(90)
    ]
    return coco(images, annotations)


def streamed(file):
    with json_stream.open_json(file) as stream:
        keys = stream.keys()
        return {
            key: [one for block in stream.blocks() for one in block]
            if stream.peek() == "["
            else stream.value()
            for key in keys
        }


def outcome(read, file):
    try:
        return json.dumps(read(file))
    except BadInput as error:
        return error.where, str(error)


@pytest.mark.parametrize("seed", range(4))
def test_a_stream_gives_what_json_does_with_the_same_errors(tmp_path, in_pieces, seed):
    choose, file = random.Random(seed), tmp_path / "a.json"
    for case in range(150):
        in_pieces(choose.choice([1, 7, 40, 200]))
        records = [{"id": n, "odd": choose.choice([*ODD, *[n] * 20])} for n in range(30)]
        content = {"a": 12345.5, "none": [], "records": records, "mixed": [1, *records[:5], None]}
        text = json.dumps(content, indent=choose.choice([None, 1]), ensure_ascii=case % 2)
        data, at = text.encode(), choose.choice([i for i, c in enumerate(text) if i and c < "~"])
        start = len(text[:at].encode())
        damaged = [data, data[:start], data[:start] + data[start + 1 :], data + b"x"]
        file.write_bytes(choose.choice([b"", b"\xef\xbb\xbf"]) + choose.choice(damaged))
        found, expected = outcome(streamed, file), outcome(read_json, file)
        # Later Pythons word a trailing comma in their own way.
        assert found == expected or "trailing comma" in expected[1]


def test_a_stream_names_the_line_that_is_not_utf8(tmp_path, in_pieces):
    in_pieces(10)
    (tmp_path / "a.json").write_bytes(b'{"a": [' + b"{},\n" * 50 + b'"\xe9"]}')
    assert outcome(streamed, tmp_path / "a.json") == (
        "line 51",
        wrong_encoding(),
    )


def test_pieces_and_the_order_of_sections_change_nothing(tmp_path, in_pieces):
    content = varied()
    whole = read(tmp_path / "a", {"c.json": content})
    in_pieces()
    backwards = {key: content[key] for key in ("annotations", "categories", "images")}
    pieces = read(tmp_path / "b", {"c.json": backwards})
    assert pieces.dataset.boxes.height == 90
    assert pieces.dataset.boxes.equals(whole.dataset.boxes)
    assert pieces.dataset.images.equals(whole.dataset.images)
    assert digest_of(pieces.dataset.boxes) == digest_of(whole.dataset.boxes.rechunk())


def test_faults_are_placed_in_any_piece(tmp_path, in_pieces):
    in_pieces()
    content = varied([{}])
    records = content["annotations"]
    records[30] |= {"bbox": [90, 0, 20, 5], "id": "far"}
    records[50] |= {"score": "high"}
    records[60] |= {"image_id": [1]}
    records[70] |= {"bbox": [10**400, 0, 1, 1]}
    del records[80]["category_id"], records[80]["id"]
    imported = read(tmp_path, {"c.json": content}, skip_bad=True)
    assert [fault.partition("c.json, ")[2][:58] for fault in imported.skipped] == [
        "annotation id 51 (annotations[50]): score is 'high'. Give ",
        "annotation id 61 (annotations[60]): image id '[1]' is not ",
        "annotation id 71 (annotations[70]): bbox is [1000000000000",
        "annotations[80]: 'category_id' is missing. Add it.",
        "annotation id far (annotations[30]): the box from (90, 0) ",
    ]
    assert len(boxes(imported.dataset)) == 85


@pytest.mark.parametrize(("format", "extras"), [("coco", EXTRAS), ("yolo", [{}])])
def test_pieces_write_the_same_files(tmp_path, in_pieces, format, extras):
    dataset = read(tmp_path / "in", {"c.json": varied(extras)}).dataset

    def written(out):
        out.mkdir()
        formats.write(dataset, out, format, pictures=False)
        return {file.relative_to(out): file.read_bytes() for file in out.rglob("*.*")}

    whole = written(tmp_path / "whole")
    in_pieces()
    assert written(tmp_path / "pieces") == whole
    assert all(content.isascii() for content in whole.values())
    assert formats.read(tmp_path / "pieces").dataset.boxes.height == 90


def test_a_failed_write_of_label_files_is_raised(tmp_path):
    dataset = read(tmp_path / "in", {"c.json": coco([{}], [{}])}).dataset
    (tmp_path / "out/labels/train/a.txt").mkdir(parents=True)
    with pytest.raises(OSError, match=r"a\.txt"):
        formats.write(dataset, tmp_path / "out", "yolo", pictures=False)


@pytest.mark.parametrize("names", [["a.jpg", "b c/d.PNG"], ['"q".jpg', "猫😀.jpg", "\x7f\t.jpg"]])
def test_images_known_by_name_keep_the_ids_that_projects_have_stored(project, tmp_path, names):
    images = [{"id": n, "file_name": name} for n, name in enumerate(names, 1)]
    sizeless = {"id": 0, "file_name": "x/é.y.jpg" if len(names) > 2 else "x/e.y.jpg", "width": 0}
    project.add(lay_out(tmp_path / "in", {"c.json": coco([*images, sizeless], [{}])}))
    keys = [*((name, 100, 50) for name in names), (sizeless["file_name"][:-4], None, None)]
    with open_workspace(project.folder, "read") as workspace:
        members = workspace.datasets.members(workspace.datasets.all()[0]).to_list()
    assert members == [NAMED + fingerprint(*key, None, False)[len(NAMED) :] for key in keys]


def test_a_file_added_again_is_known_by_its_content(project, tmp_path):
    content = varied()
    file = lay_out(tmp_path / "in", {"c.json": content}) / "c.json"
    project.add(file)
    assert "c was already in the project, and is unchanged." in project.add(file).notes
    content["annotations"][5]["bbox"][0] += 1
    file.write_text(json.dumps(content))
    with pytest.raises(LabelwrightError, match="different dataset"):
        project.add(file)


def test_names_by_the_column_are_as_one_by_one():
    names = ["a.JPG", "x/y\\b.c.png", "no", ".jpg", "a.txt", "d.jpg/", "e\n/f.tif", "", "g..jpeg"]
    stems, suffixes = stems_and_suffixes(pl.Series(names))
    assert list(zip(stems, suffixes, strict=True)) == list(map(stem_and_suffix, names))
    assert safe_stems(["É.jpg", "e\u0301.jpg", "Labels.jpg", "x" * 300, "a .jpg"]) == [
        *("É", "e\u0301-2", "_Labels", "x" * 200, "a")
    ]


def test_labels_whose_images_were_never_found_export_with_no_flag(project, tmp_path):
    project.add(lay_out(tmp_path / "in", {"c.json": varied([{}])}))
    for format in ("coco", "yolo"):
        result = project.export(tmp_path / format, format=format)
        assert (result.images, result.boxes) == (20, 90)
        assert (
            "Images that were never found, so only their labels were written: 20." in result.notes
        )


@pytest.mark.parametrize("x", [3, 10.25, 1 / 3, -0.0, 2e-5, 1e-7, 1e15, 1e16, 10**30, float("inf")])
def test_polygons_keep_the_spelling_that_projects_have_stored(x):
    rings = [[x, 10, 30, 10.5, 30, 30], [1, 1, 5, 1, 5, 5]]
    table = Annotations([[Annotation(1, 1, [0, 0, 9, 9], segmentation=rings)]]).table
    assert table["mask"].to_list() == [json.dumps(rings)]
