import re

import pytest

from labelwright import formats
from labelwright.core.errors import LabelwrightError
from tests.formats.builders import boxes, by_name, coco, lay_out, one_image, read, voc

CAT = ("cat", 10, 10, 30, 30)
BOTH = ["cat", "dog"]
KITTI_LINE = "{} 0 0 0 {} 10 30 30 1 1 1 0 0 0 0\n"


def yolo(line):
    return {"data.yaml": "nc: 2\nnames: [cat, dog]", "labels/a.txt": f"0 .2 .4 .2 .4\n\n{line}\n"}


def coco_with(annotation):
    return {"c.json": coco([{}], [{}, annotation])}


def cvat(shape):
    return {
        "c.xml": "<annotations><meta><task><labels><label><name>cat</name></label>"
        '<label><name>dog</name></label></labels></task></meta><image name="a.jpg">\n'
        f'<box label="cat" xtl="10" ytl="10" xbr="30" ybr="30"/>\n{shape}</image></annotations>'
    }


def labelme(points):
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": corners}
        for label, corners in (("cat", [[30, 30], [10, 10]]), ("dog", points))
    ]
    return {"a.json": {"imagePath": "a.jpg", "shapes": shapes}, "labels.txt": "cat\ndog"}


# Beside one good cat: the files, the message, and the classes left partial by skipping.
FAULTS = [
    (yolo("7 .5 .5 .1 .1"), "a.txt, line 3: class 7 is not in data.yaml, which lists 0 to 1", BOTH),
    (yolo("1 .5 .5 .1"), "a.txt, line 3: expected", ["dog"]),
    (yolo("1 0,5 0,5 0,1 0,1"), "a.txt, line 3: expected", ["dog"]),
    (yolo("1 .5 .5 .1 .1 7.5"), "a.txt, line 3: expected", ["dog"]),
    (yolo("1 nan .5 .1 .1"), "a.txt, line 3: a box needs four finite", ["dog"]),
    (yolo("1 .9 .5 .5 .1"), "a.txt, line 3: the box from (65, 22.5)", ["dog"]),
    (yolo("-1 .5 .5 .1 .1"), "a.txt, line 3: class -1", BOTH),
    (coco_with({"category_id": 9}), "annotation id 2 (annotations[1]): category id 9", BOTH),
    (coco_with({"bbox": [90, 0, 20, 5]}), "outside its image of 100 x 50", ["cat"]),
    (coco_with({"bbox": [20, 0, -5, 5]}), "negative width", ["cat"]),
    (coco_with({"bbox": [1, 2, 3]}), "annotation id 2 (annotations[1]): bbox is", ["cat"]),
    (coco_with({"bbox": [1, 2, 3, None]}), "annotation id 2 (annotations[1]): ", ["cat"]),
    (coco_with({"image_id": 5}), "image id 5 is not under", []),
    (coco_with({"score": "high"}), "annotation id 2 (annotations[1]): score is 'high'", ["cat"]),
    ({"a.xml": voc(CAT, ("dog", 1, 1, "x", 5))}, "a.xml, line 4: expected a number", ["dog"]),
    ({"a.xml": voc(CAT, ("dog", 1, 1, "1,200", 5))}, "may be thousands", ["dog"]),
    ({"a.xml": voc(CAT, ("dog", 1, 1, 500, 5))}, "a.xml, line 4: the box", ["dog"]),
    ({"a.xml": voc(CAT, ("", 1, 1, 5, 5))}, "a.xml, line 4: expected a class", ["cat"]),
    (cvat('<box label="cow" xtl="1" ytl="1" xbr="3" ybr="3"/>'), "line 3: class 'cow'", BOTH),
    (cvat('<box label="dog" xtl="1"/>'), "c.xml, line 3: 'ytl' is missing", ["dog"]),
    (labelme([[1, 1], [900, 9]]), "a.json, shapes[1]: the box", ["dog"]),
    (labelme(7), "a.json, shapes[1]: does not have the layout", ["dog"]),
    (
        {"label_2/a.txt": KITTI_LINE.format("cat", 10) + KITTI_LINE.format("dog", "")},
        "a.txt, line 2: expected 15 or 16 values, found 14",
        ["dog"],
    ),
    (
        {"annotations/a.txt": "10,10,20,20,1,1,0,0\n1,1,5,5,1,9,0,0", "classes.txt": "cat\ndog"},
        "a.txt, line 2: category 9",
        BOTH,
    ),
]


@pytest.mark.parametrize(("files", "message", "partial"), FAULTS, ids=[row[1] for row in FAULTS])
def test_a_fault_stops_the_import_or_leaves_its_class_partial(files, message, partial, tmp_path):
    with pytest.raises(LabelwrightError, match=re.escape(message)) as error:
        read(tmp_path, {**files, "images/a.jpg": (100, 50)})
    assert "\n" not in str(error.value)
    imported = formats.read(tmp_path, skip_bad=True)
    assert len(imported.skipped) == 1
    assert boxes(imported.dataset) == [CAT]
    assert by_name(imported.dataset, "partial") == {"a.jpg": partial}


def test_a_wrong_size_leaves_the_image_unlabelled(tmp_path):
    with pytest.raises(LabelwrightError, match=r"a\.xml, line 2: .*100 x 50, but .* is 200 x 100"):
        read(tmp_path, {"a.xml": voc(CAT), "a.jpg": (200, 100), "classes.txt": "cat"})
    dataset = formats.read(tmp_path, skip_bad=True).dataset
    assert (boxes(dataset), by_name(dataset, "unknown")) == ([], {"a.jpg": ["cat"]})


def test_a_broken_file_is_not_an_empty_one(tmp_path):
    files = {"a.xml": voc(CAT), "b.xml": voc(CAT)[:-20], "a.jpg": (100, 50), "b.jpg": (100, 50)}
    with pytest.raises(LabelwrightError, match=r"b\.xml, line 3: not valid XML"):
        read(tmp_path, files)
    dataset = formats.read(tmp_path, skip_bad=True).dataset
    assert by_name(dataset, "unknown") == {"a.jpg": [], "b.jpg": ["cat"]}


def test_rounding_is_clipped_and_a_box_with_no_area_is_counted(tmp_path):
    annotations = [{"bbox": [-1, 0, 102, 50]}, {"bbox": [5, 5, 0, 9], "category_id": 3}]
    imported = read(tmp_path, {"c.json": coco([{}], annotations)})
    assert boxes(imported.dataset) == [("cat", 0, 0, 100, 50)]
    assert by_name(imported.dataset, "partial") == {"a.jpg": ["dog"]}
    assert sum("clipped" in note or "no area" in note for note in imported.notes) == 2


def test_an_unreadable_image_is_a_note(tmp_path):
    imported = read(tmp_path, {"c.json": coco([{}], [{}]), "a.jpg": "not an image"})
    assert imported.dataset.images["path"].to_list() == [None]
    assert "Unreadable image" in imported.notes[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.json", '{"images": [],\n"categories": [}', "c.json, line 2: not valid JSON"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]>' + voc(CAT), "entities"),
        ("data.yaml", "nc: 3\nnames: [a, b]", "nc is 3"),
        ("data.yaml", "nc: 2\nnames: [a, b\ntrain: x", "not valid YAML"),
        ("x.tfrecord", "something else entirely", "record 1: damaged"),
    ],
)
def test_a_file_that_cannot_be_read_fails_even_when_skipping(name, text, message, tmp_path):
    with pytest.raises(LabelwrightError, match=message):
        read(tmp_path, {name: text}, skip_bad=True)


def test_a_damaged_record_fails_its_checksum(tmp_path):
    formats.write(one_image(), tmp_path, "tfrecord")
    file = tmp_path / "data.tfrecord"
    file.write_bytes(file.read_bytes().replace(b"a.jpg", b"b.jpg"))
    with pytest.raises(LabelwrightError, match="record 1: cut short or damaged"):
        formats.read(tmp_path)


def test_the_wrong_format_says_so(tmp_path):
    with pytest.raises(LabelwrightError, match="found no coco labels"):
        formats.read(lay_out(tmp_path, {"a.xml": voc(CAT)}), "coco")
