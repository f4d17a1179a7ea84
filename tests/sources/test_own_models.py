"""ONNX files of each layout, and functions, on an image of 200 by 100.

At an input of 64 by 64 it is scaled by 0.32, and starts 16 pixels down.
"""

import json

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from labelwright import LabelwrightError
from labelwright.core import keypoints, masks
from labelwright.core.errors import ImageError
from labelwright.core.ontology import ObjectClass
from labelwright.sources.checkpoint import locate
from labelwright.sources.label_names import match_names
from labelwright.sources.own.detector import open_model
from labelwright.sources.own.function import name_function
from labelwright.sources.own.yolo import linear_resize
from labelwright.sources.protocol import Runtime
from tests.own_models import NAMES, cells, write_onnx, write_yolo

IMAGE = Image.new("RGB", (200, 100), (255, 255, 255))
DOG = [("dog", [50, 25, 100, 75])]
CELL = (24, 32, 16, 16, 1, 0.9)
FINAL = np.array([[[16, 24, 32, 40, 0.9, 1], *[[0] * 6] * 9]])
FRACTIONS = np.array([[[0.375, 0.5, 0.25, 0.5], [0.1, 0.1, 0.1, 0.1]]])


def find(model):
    return open_model(locate(str(model)), Runtime()).find(IMAGE, 0.25, None)


def objects(model):
    found = find(model)
    names = [found.names[column] for column in found.scores.argmax(axis=1)]
    return list(zip(names, found.boxes.astype(float).round(1).tolist(), strict=True))


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (cells(CELL, (25, 32, 16, 16, 1, 0.8), (5, 30, 4, 4, 0, 0.1)), {}),
        (cells(CELL), {"dtype": np.float16}),
        (cells(CELL), {"task": None}),
        (cells(CELL), {"shape": (1, 1, 64, 64)}),
        (np.repeat(cells(CELL), 4, axis=0), {"shape": (4, 3, 64, 64)}),
        (cells((24, 16, 16, 16, 1, 0.9)), {"shape": ("batch", 3, "height", "width")}),
        (FINAL, {"args": {"nms": True}}),
        (FINAL, {"end2end": True}),
        (FINAL, {}),
        ([[[24, 32, 16, 16, 0.9, 0, 0.9, 0], [9, 30, 4, 4, 0.1, 1, 0, 0]]], {"task": None}),
        ([[[0.375, 0.5, 0.25, 0.5, 0.9, 1]]], {"head": "RTDETRDecoder"}),
        ([[[0.375, 0.5, 0.25, 0.5, 0.1, 0.9, 0.1]]], {"head": "RTDETRDecoder"}),
        (
            [[[0.375, 0.5, 0.25, 0.5, 0.1, 0.9]]],
            {"head": "RTDETRDecoder", "names": {0: "cat", 1: "dog"}},
        ),
    ],
)
def test_every_layout_of_ultralytics_gives_the_same_box(table, options, tmp_path):
    assert objects(write_yolo(tmp_path / "best.onnx", table, **options)) == DOG


def test_two_classes_raw_are_not_taken_for_final_rows(tmp_path):
    table, names = cells(CELL)[:, :6], {0: "cat", 1: "dog"}
    assert objects(write_yolo(tmp_path / "best.onnx", table, names=names, end2end=False)) == DOG


def test_a_mask_is_cut_to_its_box_and_an_object_with_none_is_dropped(tmp_path):
    left_part = np.tile(np.where(np.arange(16) < 6, 1.0, -1.0), (1, 1, 16, 1))
    table = cells((*CELL, 5), (50, 32, 8, 8, 0, 0.8, 5))
    (mask,) = find(write_yolo(tmp_path / "a.onnx", table, left_part, task="segment")).columns[
        "mask"
    ]
    assert masks.bounds(mask) == [50, 25, 25, 50]


def test_an_oriented_box_keeps_its_angle_and_its_neighbour(tmp_path):
    turned = [(32, 32, 16, 8, 1, 0.9, np.pi / 2), (32.2, 32, 16, 8, 1, 0.8, np.pi / 2)]
    table = cells(*turned, (32, 32, 16, 8, 1, 0.7, 0))
    found = find(write_yolo(tmp_path / "a.onnx", table, task="obb"))
    assert found.scores[:, 1] == pytest.approx([0.9, 0.7])
    assert found.columns["obb"][0] == pytest.approx(
        [112.5, 25, 112.5, 75, 87.5, 75, 87.5, 25], 1e-4
    )


def test_a_pose_keeps_the_points_that_were_seen(tmp_path):
    about = {"task": "pose", "kpt_shape": [2, 3], "kpt_names": {1: ["nose", "tail"]}}
    file = write_yolo(tmp_path / "a.onnx", cells((*CELL, 24, 32, 0.9, 20, 30, 0.1)), **about)
    assert keypoints.decode(find(file).columns["keypoints"][0]) == {"nose": (75, 50, 2)}


@pytest.mark.parametrize("size", [(64, 35), (150, 77), (301, 170)])
def test_images_are_resized_as_opencv_does(size):
    import cv2

    levels = np.random.default_rng(0).integers(0, 256, (113, 201, 3), np.uint8)
    assert np.abs(linear_resize(levels, *size) - cv2.resize(levels, size).astype(int)).mean() < 0.01


@pytest.mark.parametrize(
    ("outputs", "inputs"),
    [
        (
            {"logits": np.array([[[0, 5.0, 0, 0], [0, 0, 0, 5]]]), "pred_boxes": FRACTIONS},
            {"pixel_values": ("n", 3, "h", "w"), "pixel_mask": ("n", 64, 64)},
        ),
        (
            {"dets": FRACTIONS, "labels": np.array([[[-5, 5.0, -5, 9], [-5] * 4]])},
            {"input": (1, 3, 56, 56)},
        ),
        (
            {
                "labels": np.array([[1, 0]]),
                "boxes": np.array([[[0.25, 0.25, 0.5, 0.75], [0, 0, 1, 1]]]),
                "scores": np.array([[0.9, 0.1]]),
            },
            {"images": ("n", 3, 64, 64), "orig_target_sizes": ("n", 2)},
        ),
    ],
    ids=["transformers", "rf-detr", "d-fine"],
)
def test_a_detr_is_named_by_its_metadata_or_by_a_config(outputs, inputs, tmp_path):
    assert objects(write_onnx(tmp_path / "named.onnx", outputs, {"names": NAMES}, inputs)) == DOG
    bare = write_onnx(tmp_path / "onnx" / "model.onnx", outputs, inputs=inputs)
    with pytest.raises(LabelwrightError, match=r"does not name its classes\. Put a config"):
        find(bare)
    (tmp_path / "config.json").write_text(json.dumps({"id2label": NAMES}))
    assert objects(bare) == DOG


def test_a_sigmoid_detr_is_normalised_only_as_its_settings_say(tmp_path):
    nodes = [
        helper.make_node("ReduceMax", ["pixel_values"], ["white"], keepdims=0),
        helper.make_node("Mul", ["white", "_logits"], ["logits"]),
    ]
    outputs = {"logits": np.array([[[-9, 1.0, -9], [-9] * 3]]), "pred_boxes": FRACTIONS}
    inputs = {"pixel_values": (1, 3, 32, 32)}
    file = write_onnx(tmp_path / "a.onnx", outputs, {"id2label": NAMES}, inputs, nodes=nodes)
    with pytest.raises(LabelwrightError, match="only some DETRs normalise"):
        find(file)
    revisions = set()
    for normalises, white in ((False, 1), (True, (1 - 0.406) / 0.225)):
        (tmp_path / "preprocessor_config.json").write_text(json.dumps({"do_normalize": normalises}))
        assert find(file).scores[0, 1] == pytest.approx(1 / (1 + np.exp(-white)))
        revisions.add(locate(str(file)).revision)
    assert len(revisions) == 2


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (cells(CELL), {"names": None}, "neither a DETR's outputs nor `names`.*output0 1x7x20"),
        (cells(CELL), {"names": "__import__('os')"}, "does not name its classes"),
        (cells(CELL), {"names": {0: "cat"}}, "7 by 20 values do not fit"),
        (cells(CELL), {"task": "classify"}, "its task is classify"),
        (cells(CELL), {"task": "segment"}, "not the inputs and outputs of the task"),
        (cells(CELL), {"shape": (1, 64, 64, 3)}, "not a batch of RGB"),
        (cells((24, 32, 16, 16, 1, 7.5)), {}, "no probability"),
        (FINAL, {"task": None}, "do not fit one layout"),
        (FINAL[:, :7], {}, "do not fit one layout"),
        (FINAL, {"end2end": True, "names": {0: "cat"}}, "gave class 1, and names only 1"),
    ],
)
def test_a_layout_that_cannot_be_told_is_refused(table, options, message, tmp_path):
    with pytest.raises(LabelwrightError, match=message):
        find(write_yolo(tmp_path / "best.onnx", table, **options))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("my best.pt", b"cos\nsystem\n", r"`yolo export model='.*my best.pt' format=onnx`"),
        ("best.onnx", b"version https://git-lfs", "is not an ONNX model"),
        ("best.onnx", b"", "is not an ONNX model"),
        ("best.onnx", None, "does not exist"),
        ("model.py", b"", "Say which function"),
    ],
)
def test_a_file_that_is_no_model_is_refused(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(LabelwrightError, match=message):
        find(tmp_path / name)


def test_weights_beside_a_file_are_part_of_it(tmp_path):
    apart = {"save_as_external_data": True, "location": "a.data", "size_threshold": 0}
    file = write_onnx(tmp_path / "a.onnx", {"output0": cells(CELL)}, {"names": NAMES}, **apart)
    before = locate(str(file))
    assert (objects(file), list(before.contents())) == (DOG, ["a.onnx", "a.data"])
    (tmp_path / "a.data").write_bytes(bytes(560))
    assert locate(str(file)).revision != before.revision
    (tmp_path / "a.data").unlink()
    with pytest.raises(LabelwrightError, match=r"keeps its weights in .*a\.data"):
        locate(str(file))


def test_a_script_changes_with_its_modules_and_its_weights(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "model.py").write_text("import helper\n")
    (tmp_path / "helper.py").write_text("WEIGHTS = HERE / 'runs' / 'best.pt'\n")
    revisions = []
    for name in ("runs/best.pt", "runs/best.pt", "helper.py", "unrelated.py"):
        with (tmp_path / name).open("a") as file:
            file.write("1\n")
        revisions.append(locate("model.py:detect", tmp_path).revision)
    assert len(set(revisions[:3])) == 3
    assert revisions[3] == revisions[2]


def returning(value):
    def detect(image):
        return value

    detect.classes = NAMES
    return name_function(detect)


@pytest.mark.parametrize(
    "value",
    [
        [(50, 25, 100, 75, "dog", 0.9)],
        [(50, 25, 100, 75, 0.9, "dog")],
        [((50, 25, 100, 75), "dog")],
        np.array([[50, 25, 100, 75, 0.9, 1]]),
        [{"box": {"xmin": 50, "ymin": 25, "xmax": 100, "ymax": 75}, "label": "dog", "score": 1}],
        [{"obb": [75, 25, 100, 50, 75, 75, 50, 50], "label": 1}],
        {"boxes": np.array([[50, 25, 100, 75]]), "labels": np.array([1]), "scores": [0.5]},
    ],
)
def test_a_function_may_return_the_usual_forms(value):
    assert objects(returning(value)) == DOG


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "returned None"),
        ([(50, 25, 100, 75, "wolf", 0.9)], "the class 'wolf'"),
        ([(50, 25, 100, 75, 0.9, 7)], "the class 7"),
        ([(50, 25, 100, 75, "dog", 90)], "the score 90"),
        ([(50, 25, 20, 20, "dog")], "not two corners in order"),
        ([(0.2, 0.2, 0.5, 0.5, "dog")], "in fractions"),
        ([{"bbox": (50, 25, 50, 50), "label": "dog"}], "and no box"),
        ([50, 25, 100, 75], "the object 50"),
    ],
)
def test_what_is_no_box_fails_the_image(value, message):
    with pytest.raises(ImageError, match=message):
        find(returning(value))


def test_letters_that_differ_in_case_are_two_classes():
    classes = [ObjectClass(name=name) for name in ("p", "P", "Cars")]
    assert match_names(classes, ["P", "", "p", "car"]) == {"p": [2], "P": [0], "Cars": [3]}
