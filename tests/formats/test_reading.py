"""What is particular to each format."""

import base64
from pathlib import Path

import pytest

from labelwright import formats
from labelwright.core import masks
from tests.formats.builders import boxes, by_name, coco, lay_out, read, voc

SIZE = (100, 50)
CAT = ("cat", 10, 10, 30, 30)


def test_coco_ids_are_names(tmp_path):
    annotations = [{"image_id": "1", "category_id": 3.0, "iscrowd": 1}, {"iscrowd": "0"}]
    dataset = read(tmp_path, {"c.json": coco([{"video_id": 0}], annotations)}).dataset
    assert (dataset.classes, dataset.class_ids) == (("cat", "dog"), (7, 3))
    assert dataset.boxes.select("class", "ignore").rows() == [("dog", True), ("cat", False)]
    assert by_name(dataset, "group") == {"a.jpg": "0"}


def test_lvis_lists(tmp_path):
    image = {"neg_category_ids": [1], "not_exhaustive_category_ids": [2]}
    classes = {1: "absent", 2: "some", 3: "unseen", 7: "boxed"}
    dataset = read(tmp_path, {"c.json": coco([image], [{}], classes)}).dataset
    assert dataset.images.select("unknown", "partial").rows() == [(["unseen"], ["some"])]


def test_a_coco_file_says_nothing_of_another_files_classes(tmp_path):
    files = {
        "cats.json": coco([{}], [{}], {7: "cat"}),
        "dogs.json": coco([{"file_name": "b.jpg"}], [{}], {7: "dog"}),
        "later.json": {**coco([{"file_name": "c.jpg"}], []), "annotations": None},
    }
    unknown = by_name(read(tmp_path, files).dataset, "unknown")
    assert unknown == {"a.jpg": ["dog"], "b.jpg": ["cat"], "c.jpg": ["cat", "dog"]}


def test_cocos_own_folder_gives_each_object_once(tmp_path):
    content = coco([{"caption": "a cat"}], [{}])
    captions = {"images": content["images"], "annotations": [{"image_id": 1, "caption": "a cat"}]}
    poses = coco([{}], [{"keypoints": [12, 14, 2]}])
    poses["categories"][0]["keypoints"] = ["nose"]
    files = {"instances_val.json": content, "person_keypoints_val.json": poses}
    imported = read(tmp_path, {**files, "captions_val.json": captions})
    assert boxes(imported.dataset) == [CAT]
    assert imported.dataset.boxes["keypoints"].to_list() == ['{"nose":[12.0,14.0,2]}']


def test_results_borrow_names_from_the_dataset_beside_them(tmp_path):
    results = coco([], [{"score": 0.5}])["annotations"]
    lay_out(tmp_path, {"truth.json": coco([{}], []), "results.json": results})
    dataset = formats.read(tmp_path / "results.json").dataset
    assert (boxes(dataset), dataset.boxes["score"].to_list()) == ([CAT], [0.5])
    (tmp_path / "truth.json").unlink()
    assert formats.read(tmp_path).dataset.classes == ("7",)


def test_roboflow_placeholder_and_augmented_copies(tmp_path):
    images = [{"id": id, "file_name": f"a_jpg.rf.{str(id) * 32}.jpg"} for id in (1, 2)]
    content = coco(images, [{}])
    content["categories"] = [
        {"id": 0, "name": "pets", "supercategory": "none"},
        {"id": 7, "name": "cat", "supercategory": "pets"},
    ]
    dataset = read(tmp_path, {"valid/_annotations.coco.json": content}).dataset
    assert dataset.classes == ("cat",)
    assert dataset.images.select("split", "group").rows() == [("val", "a_jpg")] * 2


def test_yolo_lines_of_every_kind(tmp_path):
    files = {
        "data.yaml": "path: /elsewhere/set\nval: images/fold\nnames: {1: 007, 0: no}",
        "labels/fold/a.txt": "\ufeff0\t.2 .4 .2 .4\r\n1.0 .2 .4 .2 .4 0.5\r\n0 .1 .2 .3 .2 .3 .6",
        "images/fold/a.jpg": SIZE,
    }
    dataset = read(tmp_path, files).dataset
    assert boxes(dataset) == [(name, *CAT[1:]) for name in ("no", "007", "no")]
    assert dataset.boxes["score"].to_list() == [None, 0.5, None]
    assert dataset.boxes["mask"][2] == "[[10.0, 10.0, 30.0, 10.0, 30.0, 30.0]]"
    assert by_name(dataset, "split") == {"a.jpg": "val"}


def test_yolo_config_may_point_elsewhere(tmp_path):
    files = {
        "configs/pets.yaml": "path: ../set\ntrain: list.txt\nnames: [cat]",
        "set/list.txt": "./images/a.jpg",
        "set/labels/a.txt": "0 .2 .4 .2 .4",
        "set/images/a.jpg": SIZE,
    }
    dataset = formats.read(lay_out(tmp_path, files) / "configs/pets.yaml").dataset
    assert (boxes(dataset), by_name(dataset, "split")) == ([CAT], {"a.jpg": "train"})


def test_yolo_without_images_stays_in_fractions(tmp_path):
    dataset = read(tmp_path, {"a.txt": "2 .2 .4 .2 .4"}).dataset
    assert (boxes(dataset), dataset.images["normalised"][0]) == ([("2", 0.1, 0.2, 0.3, 0.6)], True)


def test_voc_difficult_and_single_pixel_boxes_are_objects(tmp_path):
    text = voc(CAT, ("cat", 5, 5, 5, 5)).replace("<bndbox>", "<difficult>1</difficult><bndbox>")
    files = {"Annotations/a.xml": text, "ImageSets/Main/val.txt": "a"}
    dataset = read(tmp_path, files).dataset
    assert boxes(dataset) == [CAT, ("cat", 4, 4, 5, 5)]
    assert not dataset.boxes["ignore"].any()
    assert by_name(dataset, "split") == {"a.jpg": "val"}


def test_cvat_turned_box_mask_and_point(tmp_path):
    text = """<annotations><image name="a.jpg" width="100" height="50">
        <box label="cat" xtl="10" ytl="15" xbr="30" ybr="25" rotation="90"/>
        <mask label="cat" rle="1, 2, 3" left="4" top="5" width="3" height="2"/>
        <points label="dog" points="1,2"/></image></annotations>"""
    dataset = read(tmp_path, {"annotations.xml": text}).dataset
    assert boxes(dataset) == [("cat", 15, 10, 25, 30), ("cat", 4, 5, 7, 7)]
    rows, columns = masks.decode(dataset.boxes["mask"][1], *SIZE).nonzero()
    assert (rows.tolist(), columns.tolist()) == ([5, 5], [5, 6])
    assert by_name(dataset, "partial") == {"a.jpg": ["dog"]}


def test_cvat_frames_between_keyframes_are_not_background(tmp_path):
    box = 'xtl="10" ytl="10" xbr="30" ybr="30"'
    text = f"""<annotations><meta><task><name>clip</name><start_frame>0</start_frame>
        <stop_frame>3</stop_frame></task></meta><track label="cat">
        <box frame="0" outside="0" {box}/><box frame="2" outside="1" {box}/>
        </track></annotations>"""
    dataset = read(tmp_path, {"annotations.xml": text}).dataset
    assert boxes(dataset) == [CAT]
    assert dataset.images["partial"].to_list() == [[], ["cat"], [], []]
    assert set(dataset.images["group"]) == {"clip"}


def test_label_studio_turns_in_pixels_and_knows_what_was_skipped(tmp_path):
    value = {
        "x": 30,
        "y": 20,
        "width": 20,
        "height": 20,
        "rotation": 90,
        "rectanglelabels": ["cat"],
    }
    result = {"value": value, "original_width": 100, "original_height": 50}
    annotations = {
        "/data/upload/1/0a1b2c3d-a.jpg": [{"result": []}, {"result": [result]}],
        "b.jpg": [{"result": []}],
        "c.jpg": [{"result": [], "was_cancelled": True}],
        "d.jpg": [],
    }
    tasks = [{"data": {"image": name}, "annotations": one} for name, one in annotations.items()]
    dataset = read(tmp_path, {"export.json": tasks, "a.jpg": SIZE}).dataset
    assert boxes(dataset) == [("cat", 20, 10, 30, 30)]
    assert by_name(dataset, "unknown") == {
        "a.jpg": [],
        "b.jpg": [],
        "c.jpg": ["cat"],
        "d.jpg": ["cat"],
    }


def test_label_studio_min(tmp_path):
    shape = {"x": 10, "y": 20, "width": 20, "height": 40, "rectanglelabels": ["cat"]}
    files = {"min.json": [{"image": "/data/local-files/?d=x/a%20b.jpg", "label": [shape]}]}
    assert boxes(read(tmp_path, {**files, "x/a b.jpg": SIZE}).dataset) == [CAT]


def test_labelme_joins_parts_and_unpacks_its_image(tmp_path):
    picture = lay_out(tmp_path, {"source.png": SIZE}) / "source.png"
    shapes = [
        {"label": "cat", "group_id": 0, "points": [[x, 10], [x + 5, 10], [x, 30]]} for x in (10, 25)
    ]
    data = base64.b64encode(picture.read_bytes()).decode()
    files = {"a.json": {"shapes": shapes, "imagePath": "a.png", "imageData": data}}
    dataset = read(tmp_path / "set", files, unpack=tmp_path / "store").dataset
    assert boxes(dataset) == [CAT]
    assert Path(dataset.images["path"][0]).read_bytes() == picture.read_bytes()


def test_mot_reads_frames_and_ignores_distractors(tmp_path):
    files = {
        "walk/gt/gt.txt": "1,1,-10,10,40,20,1,1,1\n1,2,10,10,20,20,0,8,1\n",
        "walk/seqinfo.ini": "[Sequence]\nseqLength=2\nimWidth=100\nimHeight=50",
    }
    dataset = read(tmp_path, files).dataset
    assert dataset.boxes.select("x1", "ignore").rows() == [(0, False), (10, True)]
    assert by_name(dataset, "group") == {"walk/000001": "walk", "walk/000002": "walk"}


def test_open_images_boxes_only_some_classes(tmp_path):
    files = {
        "boxes.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n"
        "a,/m/1,0,1,0,1,1\nb,/m/2,0,1,0,1,0\n",
        "class-descriptions-boxable.csv": "/m/1,cat\n/m/2,dog\n",
    }
    dataset = read(tmp_path, files).dataset
    assert by_name(dataset, "unknown") == {"a": ["dog"], "b": ["cat"]}
    assert dataset.boxes["ignore"].to_list() == [True, False]


def test_a_class_present_without_a_box_is_partial(tmp_path):
    dataset = read(tmp_path, {"_classes.csv": "filename, cat, dog, cow\na.jpg, 1, 0,\n"}).dataset
    assert dataset.images.select("partial", "unknown").rows() == [(["cat"], ["cow"])]


def test_names_that_look_alike_are_one_class(tmp_path):
    names = ("caf\u00e9 cup", "cafe\u0301\u00a0cup")
    dataset = read(tmp_path, {"a.xml": voc(*((name, *CAT[1:]) for name in names))}).dataset
    assert (dataset.classes, dataset.boxes.height) == (names[:1], 2)


CREATE_ML = {"label": "cat", "coordinates": {"x": 20, "y": 20, "width": 20, "height": 20}}


@pytest.mark.parametrize(
    ("format", "name", "content"),
    [
        ("createml", "c.json", [{"imagefilename": "a.jpg", "annotation": [CREATE_ML]}]),
        ("dota", "labelTxt/a.txt", "gsd:1\n20 10 30 20 20 30 10 20 cat 0"),
        ("tensorflow-csv", "c.csv", "Filename;Class;xmin;ymin;xmax;ymax\na.jpg;cat;10,0;10;30;30"),
        ("visdrone", "a.txt", '"10";10,0;"20";"20";1;1;0;0;\r;;;\r'),
        ("kitti", "a.txt", "cat 0 0 0 10 10 30 30 0 0 0 0 0 0 0"),
    ],
)
def test_one_cat(format, name, content, tmp_path):
    imported = read(tmp_path, {name: content, "images/a.jpg": SIZE, "classes.txt": "cat"})
    assert (imported.format, boxes(imported.dataset)) == (format, [CAT])
