"""Masks, angles, keypoints and attributes come back from every format that holds them."""

import json
import tempfile
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image

from labelwright import formats
from labelwright.core import attributes, keypoints, masks, oriented
from labelwright.core.boxes import corners
from labelwright.core.dataset import BoxDataset
from labelwright.core.ontology import ClassDetails
from labelwright.formats import polygons
from labelwright.formats.builtin.label_studio import brush
from labelwright.formats.common.objects import mask_corners
from tests.formats.builders import boxes, coco, lay_out, one_image, read

WIDTH, HEIGHT = 100, 50
JOINTS = ("nose", "left <ear>", "right <ear>")
CAT = ClassDetails(
    attributes={"coat": ["tabby", "7"], "asleep": "boolean", "age": "number", "name": "text"},
    keypoints=JOINTS,
    skeleton=[(1, 2), (1, 3)],
)
RING = np.ones((12, 30), bool)
RING[3:8, 3:9] = RING[:, 14:20] = False
HOLED = masks.encode(RING, 10, 10, WIDTH, HEIGHT)

patches = st.builds(
    lambda seed, share: np.random.default_rng(seed).random((9, 13)) < share,
    st.integers(0, 999),
    st.floats(0.3, 1),
)
painted = st.builds(
    masks.encode, patches, st.integers(0, 87), st.integers(0, 41), *map(st.just, (WIDTH, HEIGHT))
)
drawn = st.lists(st.integers(0, 8), min_size=1, max_size=3, unique=True).map(
    lambda places: json.dumps([[10 * x, 5.25, 10 * x + 8.5, 7, 10 * x + 2, 30] for x in places])
)
turned = st.tuples(
    st.floats(5, 95), st.floats(5, 45), st.floats(3, 35), st.floats(3, 30), st.floats(1, 359)
).map(lambda box: oriented.from_xywha(np.array([box])).ravel().tolist())
points = st.dictionaries(
    st.sampled_from(JOINTS), st.tuples(st.floats(0, 100), st.floats(0, 50), st.integers(1, 2))
).map(keypoints.encode)
values = st.fixed_dictionaries(
    {},
    optional={
        "coat": st.sampled_from(["tabby", "7"]),
        "asleep": st.booleans(),
        "age": st.integers(0, 9) | st.just(0.5),
        "name": st.sampled_from(["007", "Tom & <Jerry>", "猫", "a, b"]),
    },
).map(attributes.encode)


@st.composite
def objects(draw):
    box = {"keypoints": draw(points), "attributes": draw(values)}
    box |= dict.fromkeys(("mask", "obb", "mask_by"))
    if draw(st.booleans()):
        box["obb"] = draw(turned)
        around = oriented.enclosing(np.reshape(box["obb"], (1, 4, 2)))[0]
    else:
        box["mask"], margin = draw(painted | drawn), draw(st.sampled_from([0, 1.5]))
        box["mask_by"] = draw(st.sampled_from([None, "machine"]))
        around = np.add(mask_corners(box["mask"]), [-margin, 0, margin, 0])
    return box | dict(
        zip(("x1", "y1", "x2", "y2"), around.clip(0, (WIDTH, HEIGHT) * 2), strict=True)
    )


def dataset_of(rows):
    images = {"name": ["a.png"], "width": [WIDTH], "height": [HEIGHT]}
    columns = {key: [row[key] for row in rows] for key in rows[0]}
    columns |= {"image": [0] * len(rows), "class": ["cat"] * len(rows)}
    return replace(BoxDataset.build(["cat", "dog"], images, columns), details={"cat": CAT})


def there_and_back(dataset, name):
    with tempfile.TemporaryDirectory() as scratch:
        photo = lay_out(Path(scratch), {"a.png": (WIDTH, HEIGHT)}) / "a.png"
        images = dataset.images.with_columns(path=np.array([str(photo)]))
        (out := Path(scratch, "out")).mkdir()
        notes = formats.write(replace(dataset, images=images), out, name).notes
        return formats.read(out), notes


def pixels(mask):
    return masks.decode(mask, WIDTH, HEIGHT)


def assert_same_points(first, second):
    ours, theirs = (keypoints.in_order(text, JOINTS) for text in (first, second))
    np.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.parametrize("name", ["coco-seg", "cvat", "label-studio", "labelme", "parquet"])
@settings(max_examples=12, phases=[Phase.generate])
@given(rows=st.lists(objects(), min_size=1, max_size=3))
def test_everything_about_an_object_comes_back(name, rows):
    written = dataset_of(rows)
    back = there_and_back(written, name)[0].dataset
    np.testing.assert_allclose(corners(back.boxes), corners(written.boxes), atol=0.02)
    for old, new in zip(rows, back.boxes.to_dicts(), strict=True):
        assert (new["attributes"], new["mask_by"]) == (old["attributes"], old["mask_by"])
        assert_same_points(new["keypoints"], old["keypoints"])
        if old["obb"]:
            assert (new["mask"], new["obb"]) == (None, pytest.approx(old["obb"], abs=0.02))
        else:
            assert new["obb"] is None
            assert (pixels(new["mask"]) == pixels(old["mask"])).all()
    if name in ("coco-seg", "cvat", "parquet"):
        declared = back.details["cat"]
        assert (declared.keypoints, declared.skeleton) == (JOINTS, CAT.details.skeleton)


@pytest.mark.parametrize("name", ["yolo-obb", "dota"])
@settings(max_examples=8)
@given(rows=st.lists(objects(), min_size=1, max_size=3))
def test_an_oriented_box_comes_back_and_a_mask_gives_one(name, rows):
    back = there_and_back(dataset_of(rows), name)[0].dataset
    for old, new in zip(rows, back.boxes["obb"], strict=True):
        expected = old["obb"] or oriented.of_mask(old["mask"]).ravel()
        assert new.to_list() == pytest.approx(expected, abs=0.01)


@settings(max_examples=8)
@given(rows=st.lists(objects(), min_size=1, max_size=3))
def test_poses_come_back_from_yolo_and_attributes_from_voc(rows):
    back = there_and_back(dataset_of(rows), "yolo-pose")[0].dataset
    for old, new in zip(rows, back.boxes["keypoints"], strict=True):
        assert_same_points(new, old["keypoints"])
    if back.boxes["keypoints"].count():
        assert back.details["cat"].mirror == (JOINTS[1:],)
    back = there_and_back(dataset_of(rows), "voc")[0].dataset
    for old, new in zip(rows, back.boxes["attributes"], strict=True):
        assert (new and new.replace('"coat":7', '"coat":"7"')) == old["attributes"]


@given(mask=painted)
def test_a_traced_mask_keeps_its_holes_and_parts(mask):
    ring = polygons.joined(polygons.rings_of(mask))
    wrong = pixels(polygons.as_mask([ring])) != pixels(mask)
    assert wrong.sum() <= 0.1 * pixels(mask).sum()


def test_yolo_seg_keeps_a_hole_and_a_second_part():
    back = there_and_back(one_image(x2=40, y2=22, mask=HOLED), "yolo-seg")[0]
    assert (pixels(back.dataset.boxes["mask"][0]) == pixels(HOLED)).all()
    assert back.notes == []


def test_what_a_format_cannot_hold_is_counted():
    more = {"keypoints": '{"nose":[12,12,2]}', "attributes": '{"difficult":true,"coat":"tabby"}'}
    dataset = one_image(mask=HOLED, obb=[10, 10, 30, 12, 29, 30, 11, 20], **more)
    notes = " ".join(there_and_back(dataset, "yolo")[1])
    assert all(word in notes for word in ("Masks", "Oriented", "keypoints", "(coat, difficult): 2"))
    back, notes = there_and_back(dataset, "dota")
    assert back.dataset.boxes["attributes"][0] == '{"difficult":true}'
    assert "(coat): 1" in " ".join(notes)
    assert "the rectangle around them: 1" in " ".join(there_and_back(dataset, "cvat")[1])


def test_semantic_masks_ignore_what_nobody_knows(tmp_path):
    images = {"name": ["a.png", "b.png"], "width": [WIDTH] * 2, "height": [HEIGHT] * 2}
    images["unknown"] = [[], ["cat"]]
    rows = [
        (0, "dog", 10, 10, 40, 22, False, HOLED),
        (0, "cat", 10, 10, 12, 12, False, "[[10,10,12,10,12,12,10,12]]"),
        (0, "cat", 50, 10, 60, 20, False, None),
        (0, None, 70, 10, 80, 20, True, None),
        (1, "dog", 10, 10, 40, 22, False, HOLED),
    ]
    keys = ("image", "class", "x1", "y1", "x2", "y2", "ignore", "mask")
    columns = dict(zip(keys, map(list, zip(*rows, strict=True)), strict=True))
    formats.write(BoxDataset.build(["cat", "dog"], images, columns), tmp_path, "semantic-png")
    expected = 2 * pixels(HOLED).astype(int)
    assert (np.asarray(Image.open(tmp_path / "masks/b.png")) == np.where(expected, 2, 255)).all()
    expected[10:12, 10:12], expected[10:20, 50:60], expected[10:20, 70:80] = 1, 255, 255
    assert (np.asarray(Image.open(tmp_path / "masks/a.png")) == expected).all()
    assert (tmp_path / "classes.txt").read_text().split() == ["background", "cat", "dog"]


def test_an_upright_box_among_turned_ones_keeps_its_angle(tmp_path):
    box = '<box label="cat" xtl="10" ytl="10" xbr="30" ybr="20" rotation="{}"/>'
    text = f'<annotations><image name="a.jpg">{box.format(0)}{box.format(90)}</image></annotations>'
    angles = oriented.xywha(
        oriented.corners(found := read(tmp_path, {"a.xml": text}).dataset.boxes)
    )
    assert (angles[:, 4], found["obb"].count()) == (pytest.approx([0, 90]), 2)


def test_a_brush_mask_in_colour_is_read_by_its_alpha():
    """Label Studio's editor lists the bytes of coloured pixels one by one."""
    row = [0] * 4 + [200, 10, 30, 255] * 2 + [200, 10, 30, 20]
    bits = f"{32:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}" + f"101{15:04b}{0:08b}"
    bits += f"001{15:04b}" + "".join(f"{value:08b}" for value in row)
    mask = brush.decode(np.packbits(list(map(int, bits))).tolist(), 4, 2)
    assert masks.decode(mask, 4, 2).tolist() == [[0, 0, 0, 0], [0, 1, 1, 0]]


SQUARE, BOW_TIE = [10, 10, 30, 10, 30, 30, 10, 30], [10, 10, 30, 30, 30, 10, 10, 30]
RUNS = json.loads(HOLED)


@pytest.mark.parametrize(
    ("fields", "cause", "rest"),
    [
        ({"segmentation": [BOW_TIE]}, "crosses itself", [BOW_TIE]),
        ({"segmentation": [SQUARE, [1, 1, 2, 2]]}, "encloses nothing", [SQUARE]),
        ({"segmentation": [[10, 10, 20, 20, 30, 30]]}, "encloses nothing", None),
        ({"segmentation": [[10, 10, 20, "x", 30, 10]]}, "encloses nothing", None),
        ({"segmentation": RUNS | {"counts": RUNS["counts"][:-3]}}, "damaged", None),
        ({"segmentation": [[0.1, 0.2, 0.3, 0.2, 0.3, 0.6]]}, "outside its box", None),
        ({"segmentation": RUNS | {"counts": "~é"}}, "damaged", None),
        ({"segmentation": RUNS | {"counts": [5001, -1]}}, "damaged", None),
        ({"segmentation": RUNS | {"size": [100, 50]}}, "50 x 100 where 100 x 50", None),
        ({"keypoints": [1, 2, 2, 4]}, "keypoints are not", None),
        ({"obb": [1, 2, 3]}, "not four corners", None),
    ],
)
def test_a_flawed_shape_is_named_and_nothing_else_is_lost(tmp_path, fields, cause, rest):
    imported = read(tmp_path, {"a.json": coco([{}], [{"segmentation": [SQUARE]}, fields])})
    (note,) = [note for note in imported.notes if "annotation id" in note]
    assert "a.json, annotation id 2 (annotations[1]): " in note
    assert cause in note
    assert boxes(imported.dataset) == [("cat", 10, 10, 30, 30)] * 2
    assert [mask and json.loads(mask) for mask in imported.dataset.boxes["mask"]] == [
        [SQUARE],
        rest,
    ]


def test_a_masks_numbers_may_be_text_or_have_a_point(tmp_path):
    given = [RUNS | {"size": [50.0, "100"]}, [list(map(str, SQUARE))]]
    content = coco([{}], [{"segmentation": one} for one in given])
    found = read(tmp_path, {"a.json": content}).dataset.boxes["mask"]
    assert list(map(json.loads, found)) == [RUNS, [SQUARE]]


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "place"),
    [
        ("cvat", "annotations.xml", 'rle="0, ', 'rle="9, ', "annotations.xml, line"),
        ("label-studio", "tasks.json", '"rle": [0, ', '"rle": [1, ', "region box0-1: the mask is"),
        ("labelme", "images/a.json", '"mask": "iV', '"mask": "XX', "a.json, shapes[0]"),
    ],
)
def test_a_tools_damaged_mask_is_named_and_its_box_is_kept(tmp_path, name, file, old, new, place):
    formats.write(one_image(x2=44, y2=22, mask=HOLED), tmp_path, name)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    imported = formats.read(tmp_path)
    assert place in " ".join(imported.notes)
    assert (boxes(imported.dataset), imported.dataset.boxes["mask"][0]) == (
        [("cat", 10, 10, 44, 22)],
        None,
    )


@pytest.mark.parametrize("name", ["coco-seg", "cvat", "label-studio", "yolo-seg", "yolo-obb"])
def test_a_masks_memory_follows_its_outline(tmp_path, name):
    """Two specks in opposite corners of an image of 100 million pixels."""
    side, ends = 10_000, np.array([0, 1, 9998, 9999])
    mask = masks.from_spans(ends, ends // 2 * 2, ends // 2 * 2 + 2, side, side)
    dataset = one_image({"width": side, "height": side}, x1=0, y1=0, x2=side, y2=side, mask=mask)
    polygons.joined(polygons.rings_of(HOLED))  # Imports what tracing needs.
    tracemalloc.start()
    formats.write(dataset, tmp_path, name)
    back = formats.read(tmp_path).dataset
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (back.boxes.height, peak < 20e6) == (1, True)
