"""YOLO and COCO files as tools really write them."""

import json

import numpy as np
import pytest

from labelwright import formats
from labelwright.core import masks
from labelwright.core.errors import LabelwrightError
from tests.formats.builders import boxes, by_name, coco, lay_out, read, voc

BOX = "0 0.7 0.6 0.1 0.4"
PIXELS = ("cat", 130, 40, 150, 80)
OUTLINE = "0 0.1 0.1 0.4 0.1 0.4 0.5 0.2 0.6 0.1 0.5"
AROUND = ("cat", 20, 10, 80, 60)


def yolo(tmp_path, text, **options):
    files = {"images/a.png": (200, 100), "labels/a.txt": text, "classes.txt": "cat"}
    return read(tmp_path, files, **options)


@pytest.mark.parametrize(
    ("text", "expected", "score", "note"),
    [
        (f"{BOX} 0.91", PIXELS, 0.91, ""),
        (f"{BOX} 12", PIXELS, None, "track id"),
        (f"{BOX} 0", PIXELS, None, "track id"),
        (f"{BOX} 0.91 1", PIXELS, 0.91, "track id"),
        (f"{BOX} 0.91 37", PIXELS, 0.91, "track id"),
        (f"{BOX} 0.7 0.45 0.68 0.6 0.72 0.75", PIXELS, None, "keypoints"),
        (f"{BOX} 0.7 0.45 0.68 0.6 0.72 0.75 0.8", PIXELS, 0.8, "keypoints"),
        (f"{BOX} 0.7 0.45 2 0 0 0 0.72 0.75 1", PIXELS, None, "keypoints"),
        (f"{BOX} 0.7 0.45 2 0.72 0.75 2", PIXELS, None, "keypoints"),
        (f"{BOX} 0.7 0.45 2.000000", PIXELS, None, "keypoints"),
        (f"{BOX} 0.7 0.45 0.9 0.68 0.6 0.95 0.72 0.75 0.99 0.8 4", PIXELS, 0.8, "keypoints"),
        (OUTLINE, AROUND, None, ""),
        (f"{OUTLINE} 0.87", AROUND, 0.87, ""),
        (f"{OUTLINE} 5", AROUND, None, "track id"),
        (f"{OUTLINE} 0.87 5", AROUND, 0.87, "track id"),
        ("0 0.5 0.5 0.6 0.5 0.55 0.6", ("cat", 100, 50, 120, 60), None, ""),
        ("0 0.1 0.1 0.5 0.1 0.3 1", ("cat", 20, 10, 100, 100), None, ""),
        ("0 0.5 0.4 0.9 0.4 0.9 0.5 0.5 0.5 0.6", ("cat", 100, 40, 180, 50), 0.6, "Oriented"),
    ],
)
def test_each_kind_of_yolo_line_gives_its_box(tmp_path, text, expected, score, note):
    imported = yolo(tmp_path, text)
    assert boxes(imported.dataset) == [expected]
    assert imported.dataset.boxes["score"].to_list() == [pytest.approx(score)]
    assert note in " ".join(imported.notes) if note else not imported.notes


def test_a_tracker_leaves_the_id_off_some_lines(tmp_path):
    dataset = yolo(tmp_path, f"{BOX} 0.5 3\n{BOX} 0.25").dataset
    assert dataset.boxes["score"].to_list() == [0.5, 0.25]


@pytest.mark.parametrize("tracked", [1, 2, 3])
def test_cvat_gives_an_id_to_its_tracked_shapes_alone(tmp_path, tracked):
    def mixed(line):
        return "\n".join([f"{line} 7"] * tracked + [line] * (4 - tracked))

    assert boxes(yolo(tmp_path, mixed(BOX)).dataset) == [PIXELS] * 4
    assert boxes(yolo(tmp_path, mixed(OUTLINE)).dataset) == [AROUND] * 4
    lay_out(tmp_path, {"data.yaml": "names: [cat]\nkpt_shape: [1, 3]"})
    assert boxes(yolo(tmp_path, mixed(f"{BOX} 0.7 0.5 2")).dataset) == [PIXELS] * 4


def test_one_cut_polygon_is_a_fault_and_not_a_score(tmp_path):
    with pytest.raises(LabelwrightError, match="line 3: expected"):
        yolo(tmp_path, f"{OUTLINE}\n{OUTLINE}\n{OUTLINE} 0.3")


@pytest.mark.parametrize("each", [2, 3])
@pytest.mark.parametrize("keypoints", [3, 4, 5, 17, 21])
def test_random_poses_are_never_polygons(tmp_path, keypoints, each):
    random, lines = np.random.default_rng(keypoints), []
    for _ in range(30):
        size = random.uniform(0.05, 0.5, 2)
        centre = random.uniform(size / 2, 1 - size / 2)
        points = centre + size * random.uniform(-0.5, 0.5, (keypoints, 2))
        points = np.c_[points, random.uniform(0.5, 1, (keypoints, each - 2))]
        lines.append(" ".join(map("{:g}".format, (0, *centre, *size, *points.ravel()))))
    assert yolo(tmp_path, "\n".join(lines)).notes == ["Objects with keypoints: 30."]


@pytest.mark.parametrize("corners", [3, 4, 6, 20])
def test_random_polygons_of_one_length_are_never_poses(tmp_path, corners):
    random, lines = np.random.default_rng(corners), []
    for _ in range(30):
        angles = np.sort(random.uniform(0, 2 * np.pi, corners))
        ring = random.uniform(0.3, 0.6, 2) + 0.1 * np.c_[np.cos(angles), np.sin(angles)]
        lines.append(" ".join(map("{:g}".format, (0, *ring.ravel()))))
    assert yolo(tmp_path, "\n".join(lines)).dataset.boxes["mask"].count() == 30


def test_a_line_that_may_be_a_pose_or_a_polygon_is_refused_with_both_ways_on(tmp_path):
    text = f"{BOX} 0.7 0.45"
    with pytest.raises(LabelwrightError, match=r"a.txt: .*yolo-seg.*kpt_shape: \[1, 2\]"):
        yolo(tmp_path, text)
    assert boxes(yolo(tmp_path, text, format="yolo-seg").dataset) == [("cat", 20, 40, 140, 60)]
    lay_out(tmp_path, {"data.yaml": "names: [cat]\nkpt_shape: [1, 2]"})
    assert boxes(yolo(tmp_path, text).dataset) == [PIXELS]


def sessions(**lists):
    files = {f"{day}/{day}.txt": BOX for day in lists} | {f"{d}/{d}.png": (9, 9) for d in lists}
    return files | {f"{day}/classes.txt": names for day, names in lists.items() if names}


def test_each_folder_is_read_by_its_own_class_list(tmp_path):
    dataset = read(tmp_path, sessions(a="cat\ndog", b="dog\ncat\nfox")).dataset
    assert dataset.classes == ("cat", "dog", "fox")
    assert dataset.boxes["class"].to_list() == ["cat", "dog"]


def test_class_lists_that_disagree_are_not_chosen_between(tmp_path):
    with pytest.raises(LabelwrightError, match=r"c has no class list, and a/classes.txt, b/"):
        read(tmp_path / "1", sessions(a="cat\ndog", b="dog\ncat", c=""))
    with pytest.raises(LabelwrightError, match="give dog, cat different numbers"):
        read(tmp_path / "2", sessions(b="dog\ncat") | {"data.yaml": "nc: 2\nnames: [cat, dog]"})


TWO = {"classes.txt": "cat"} | {
    f"{folder}/{stem}.{suffix}": content
    for stem in ("001", "002")
    for folder, suffix, content in (("images", "png", (9, 9)), ("labels", "txt", BOX))
}


@pytest.mark.parametrize("line", ["{}", "{}.png", "C:\\set\\img\\{}.JPG", "/mnt/x/{}.png 1"])
def test_split_lists_name_images_however_their_paths_are_spelled(tmp_path, line):
    lists = {"train.txt": line.format("001"), "valid.txt": line.format("002")}
    dataset = read(tmp_path, TWO | lists).dataset
    assert by_name(dataset, "split") == {"001.png": "train", "002.png": "val"}


def test_a_split_list_that_names_no_image_is_refused(tmp_path):
    with pytest.raises(LabelwrightError, match=r"val.txt: names none of the images.*'frame_2.png'"):
        read(tmp_path, TWO | {"train.txt": "001.png", "val.txt": "frame_2.png"})


def test_label_studios_notes_are_not_coco(tmp_path):
    notes = {"categories": [{"id": 0, "name": "cat"}], "info": {"year": 2025}}
    assert read(tmp_path, TWO | {"notes.json": notes}).format == "yolo"
    notes["categories"][0]["id"] = 4
    own_numbers = dict.fromkeys(("labels/001.txt", "labels/002.txt"), "4 .5 .5 .2 .2")
    dataset = read(tmp_path, own_numbers | {"notes.json": notes}).dataset
    assert dataset.boxes["class"].to_list() == ["cat", "cat"]


def annotated(*annotations):
    return coco([{}], []) | {"annotations": [{"image_id": 1} | one for one in annotations]}


RUNS = json.loads(masks.encode(np.ones((20, 30), bool), 10, 5, 100, 50))


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"segmentation": [[10, 5, 40, 5, 20, 25]]}, "around their segmentation"),
        ({"segmentation": [[10, 5, 40, 5, 20, 25]], "bbox": []}, "around their segmentation"),
        ({"segmentation": RUNS, "bbox": [0, 0, 0, 0]}, "around their segmentation"),
        ({"keypoints": [10, 5, 2, 0, 0, 0, 40, 25, 1]}, "around their keypoints"),
        ({"bbox": [15, 0, 20, 30], "attributes": {"rotation": 270}}, "Oriented boxes"),
        ({"bbox": [10, 5, 30, 20], "track": 0}, "left out (track id): 1"),
        ({"bbox": [10, 5, 30, 20], "caption": "a cat"}, "Captions left out: 1"),
        ({"segments_info": [{"category_id": 7, "bbox": [10, 5, 30, 20]}]}, "Panoptic"),
    ],
)
def test_each_kind_of_coco_shape_gives_its_box_and_a_note(tmp_path, fields, note):
    imported = read(tmp_path, {"a.json": annotated({"category_id": 7} | fields)})
    assert boxes(imported.dataset) == [("cat", 10, 5, 40, 25)]
    assert note in " ".join(imported.notes)


def test_each_subset_is_read_from_one_task_and_masks_are_not_images(tmp_path):
    segments = annotated({"segments_info": [{"category_id": 3, "bbox": [1, 1, 2, 2]}]})
    segments["images"][0]["file_name"] = "b.png"
    files = {
        "annotations/instances_train.json": coco([{}], [{}]),
        "annotations/captions_train.json": annotated({"category_id": 0, "caption": "a cat"}),
        "annotations/labels_train.json": annotated({"category_id": 7}),
        "annotations/panoptic_val.json": segments,
        "annotations/panoptic_val/b.png": (100, 50),
        "images/val/b.png": (100, 50),
    }
    imported = read(tmp_path, files)
    assert boxes(imported.dataset) == [("cat", 10, 10, 30, 30), ("dog", 1, 1, 3, 3)]
    assert by_name(imported.dataset, "path")["b.png"] == str(tmp_path / "images/val/b.png")
    assert "captions_train.json, labels_train.json" in " ".join(imported.notes)


def test_a_fault_after_a_caption_keeps_its_place(tmp_path):
    content = annotated({"caption": "a cat"}, {"category_id": 7, "bbox": [1, 2]})
    with pytest.raises(LabelwrightError, match=r"annotations\[1\]: bbox is \[1, 2\]"):
        read(tmp_path, {"a.json": content})


@pytest.mark.parametrize("category", [{"id": 3}, {"id": 3, "name": None}, {"name": "dog"}])
def test_a_category_needs_a_name_and_an_id(tmp_path, category):
    content = coco([{}], [{}])
    content["categories"][1] = category
    with pytest.raises(LabelwrightError, match=r"categories\[1\]: this category has no"):
        read(tmp_path, {"a.json": content})


def test_json_with_a_comment_is_refused_by_its_line(tmp_path):
    with pytest.raises(LabelwrightError, match=r"a.json, line 1: not valid JSON"):
        read(tmp_path, {"a.json": "// exported\n" + json.dumps(coco([{}], [{}]))})


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": BOX, "classes.txt": "狗"},
        {"labels/a.txt": BOX, "data.yaml": "nc: 1\nnames: [狗]"},
        {"a.xml": voc(("狗", 1, 1, 9, 9))},
        {"a.json": json.dumps(coco([{}], [{}], {7: "狗"}), ensure_ascii=False)},
    ],
)
def test_an_encoding_is_given_and_never_guessed(tmp_path, files, encoding):
    lay_out(tmp_path, {"a.jpg": (100, 50)} | files)
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode(encoding))
    assert formats.read(tmp_path, encoding=encoding).dataset.classes == ("狗",)
    with pytest.raises(LabelwrightError, match=r"--encoding|--format"):
        formats.read(tmp_path)


def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path):
    text = '<?xml version="1.0" encoding="GBK"?>' + voc(("狗", 1, 1, 9, 9))
    (tmp_path / "a.xml").write_bytes(text.encode("gbk"))
    assert formats.read(tmp_path).dataset.classes == ("狗",)
    with pytest.raises(LabelwrightError, match="Unknown encoding 'zip'"):
        formats.read(tmp_path, encoding="zip")


def test_voc_lists_split_their_own_years_images(tmp_path):
    files = {
        f"{year}/{name}": content
        for year, split, line in (("2007", "Train", "a.jpg"), ("2012", "val", "a  1"))
        for name, content in (("Annotations/a.xml", voc()), (f"ImageSets/Main/{split}.txt", line))
    }
    assert read(tmp_path, files).dataset.images["split"].to_list() == ["train", "val"]
    with pytest.raises(LabelwrightError, match=r"val.txt: names none"):
        read(tmp_path, {"2012/ImageSets/Main/val.txt": "b"})


def test_typed_names_that_differ_in_case_are_one_class_unless_they_are_letters(tmp_path):
    objects = [(name, 1, 1, 9, 9) for name in ("Car", "car", "car", "P", "p")]
    imported = read(tmp_path, {"a.xml": voc(*objects)})
    assert imported.dataset.boxes["class"].to_list() == ["car", "car", "car", "P", "p"]
    assert "Spellings read as car (Car): 1." in imported.notes
