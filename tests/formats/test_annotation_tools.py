"""CVAT's and Label Studio's files, as those tools write and read them."""

import json
from xml.etree import ElementTree

import pytest

from labelwright import LabelwrightError, Project, formats
from labelwright.core.dataset import BoxDataset
from tests.blobs import RED, draw, read_coco
from tests.formats.builders import boxes, by_name, coco, lay_out, one_image, read, voc

SIZE = (100, 50)
CAT = ("cat", 10, 10, 30, 30)
SHAPE = {"x": 10, "y": 20, "width": 20, "height": 40, "rotation": 0}
SIZED = {"original_width": 100, "original_height": 50}
CORNERS = 'xtl="10" ytl="10" xbr="30" ybr="30"'
BOX = f'<box label="cat" {CORNERS}/>'


def result(name="cat", **more):
    return {"value": {**SHAPE, "rectanglelabels": [name]}, **SIZED, **more}


def task(*annotations, image="a.jpg", **more):
    return {"data": {"image": image}, "annotations": annotations, **more}


def cvat(*images, meta=""):
    elements = (
        f'<image id="{id}" name="{id}.jpg" width="100" height="50">{shapes}</image>'
        for id, shapes in enumerate(images)
    )
    labels = "<labels><label><name>cat</name></label></labels>"
    return f"<annotations><meta><task>{labels}{meta}</task></meta>{''.join(elements)}</annotations>"


def jobs(*spans):
    segment = "<segment><start>{}</start><stop>{}</stop><state>{}</state></segment>"
    return f"<segments>{''.join(segment.format(*span) for span in spans)}</segments>"


def unknown_rows(imported):
    return [row for row, names in enumerate(imported.dataset.images["unknown"]) if len(names)]


def write(dataset, folder, format, **options):
    folder.mkdir()
    formats.write(dataset, folder, format, **options)
    return folder


@pytest.mark.parametrize("texts", ["hello", ["hello"]])
def test_the_controls_of_a_min_row_are_one_region(tmp_path, texts):
    shape = {**SHAPE, **SIZED}
    row = {"ocr": "a.jpg", "bbox": [shape], "label": [{**shape, "labels": ["cat"]}]}
    dataset = read(tmp_path, {"e.json": [{**row, "transcription": texts}]}).dataset
    assert boxes(dataset) == [CAT]
    assert dataset.boxes["text"].to_list() == ["hello"]


def test_each_annotator_keeps_their_latest_submitted_annotation(tmp_path):
    annotations = [
        {"completed_by": 1, "updated_at": "2", "result": [result("cat")]},
        {"completed_by": {"id": 1}, "updated_at": "1", "result": [result("bird")]},
        {"completed_by": 2, "result": [result("dog")]},
        {"completed_by": 3, "result": [result("bird")], "was_cancelled": True},
    ]
    rows = [
        {"id": 1, "image": "a.jpg", "annotator": person, "label": [result(name)["value"] | SIZED]}
        for person, name in ((2, "dog"), (1, "cat"))
    ]
    for name, export in (("full", [task(*annotations)]), ("min", rows)):
        imported = read(tmp_path / name, {"e.json": export})
        assert imported.annotators == ["1", "2"]
        assert imported.dataset.boxes["image", "class"].rows() == [(0, "cat"), (1, "dog")]


@pytest.mark.parametrize("photos_first", [False, True])
def test_added_annotators_who_disagree_give_no_label_and_no_absence(tmp_path, photos_first):
    both = {"value": {**SHAPE, "x": 60, "rectanglelabels": ["dog"]}, **SIZED}
    people = (
        {"completed_by": 1, "result": [result(), both]},
        {"completed_by": 2, "result": [both]},
    )
    lay_out(tmp_path, {"in/export/e.json": [task(*people)], "photos/a.jpg": SIZE})
    project = Project(tmp_path / "project")
    if photos_first:
        project.add(tmp_path / "photos")
    project.add(tmp_path / "in/export/e.json", images=None if photos_first else tmp_path / "photos")
    project.export(tmp_path / "out", gaps="partial")
    (image,) = read_coco(tmp_path / "out").values()
    objects = [one for one in image["annotations"] if not one["iscrowd"]]
    assert [one["class"] for one in objects if one.get("state") is None] == ["dog"]
    assert "cat" not in image["absent"]


def test_a_prediction_that_one_annotator_deleted_is_unresolved(tmp_path):
    kept, deleted = (result(name, id=name, origin="prediction") for name in ("cat", "dog"))
    people = ({"completed_by": 1, "result": [kept, deleted]}, {"completed_by": 2, "result": [kept]})
    states = read(tmp_path, {"e.json": [task(*people)]}).dataset.boxes["state"].to_list()
    assert states == ["accepted", "unresolved", "accepted"]


def test_predictions_are_a_machines(tmp_path):
    prediction = {"result": [result(score=0.25)]}
    dataset = read(tmp_path / "alone", {"e.json": [task(predictions=[prediction])]}).dataset
    assert dataset.boxes["score", "state"].rows() == [(0.25, None)]
    origins = ("prediction", "prediction-changed", "manual")
    results = [result(score=0.25, origin=origin) for origin in origins]
    files = {"e.json": [task({"completed_by": 1, "result": results}, predictions=[prediction])]}
    dataset = read(tmp_path / "kept", files).dataset
    assert dataset.boxes["score", "state"].rows() == [(0.25, "accepted"), *[(None, None)] * 2]


@pytest.mark.parametrize("format", ["cvat", "label-studio"])
def test_a_machines_box_is_still_one_when_its_export_is_read(tmp_path, format):
    out = write(one_image(score=0.5, state="accepted"), tmp_path / "out", format)
    assert formats.read(out).dataset.boxes["state"].to_list() == ["accepted"]


UPLOADS = {
    "json": lambda name: {"e.json": [task({"result": [result()]}, image=f"/data/upload/1/{name}")]},
    "coco": lambda name: {"result.json": coco([{"file_name": f"images/5c5bb609__{name}"}], [{}])},
    "voc": lambda name: {f"Annotations/{name[:-4]}.xml": voc(CAT, name=name)},
    "yolo": lambda name: {f"labels/{name[:-4]}.txt": "0 0.2 0.4 0.2 0.4", "classes.txt": "cat"},
}


@pytest.mark.parametrize("order", ["together", "photos first", "labels first"])
@pytest.mark.parametrize("format", UPLOADS)
def test_an_upload_finds_its_original(tmp_path, format, order):
    export = lay_out(tmp_path / "in" / "export", UPLOADS[format]("0a1b2c3d-Stra%C3%9Fe_2.png"))
    photos, project = tmp_path / "photos", Project(tmp_path / "project")
    photos.mkdir()
    draw(photos / "Straße (2).png", (RED, CAT[1:]), size=SIZE)
    if order == "together":
        project.add(export, images=photos)
    else:
        for path in (photos, export) if order == "photos first" else (export, photos):
            project.add(path)
    project.export(tmp_path / "out")
    assert [one["boxes"] for one in read_coco(tmp_path / "out").values()] == [{("cat", CAT[1:])}]
    assert len(list((tmp_path / "out").rglob("*.png"))) == 1


@pytest.mark.parametrize("names", [["20240131-a.jpg"], ["0a1b2c3d-a.jpg", "ffffffff-a.jpg"]])
def test_a_date_or_a_shared_name_is_not_matched_without_its_prefix(tmp_path, names):
    images = [{"id": id, "file_name": name} for id, name in enumerate(names)]
    dataset = read(tmp_path, {"c.json": coco(images, []), "a.jpg": SIZE}).dataset
    assert by_name(dataset, "path") == dict.fromkeys(names)


@pytest.mark.parametrize(
    ("meta", "unknown"),
    [
        ("", [5]),
        (jobs((0, 3, ""), (4, 5, "")), [2, 3, 5]),
        (jobs((0, 3, "completed"), (4, 5, "in progress")), [5]),
        ("<stage>acceptance</stage>", []),
    ],
)
def test_images_after_a_cvat_jobs_last_shape_are_unknown(tmp_path, meta, unknown):
    files = {"annotations.xml": cvat("", BOX, "", "", BOX, "", meta=meta)}
    assert unknown_rows(read(tmp_path, files)) == unknown
    assert unknown_rows(read(tmp_path, files, finished=True)) == []


def test_frames_after_a_cvat_videos_last_shape_are_unknown(tmp_path):
    span = "<mode>interpolation</mode><start_frame>0</start_frame><stop_frame>4</stop_frame>"
    shapes = "".join(f'<box frame="{n + 1}" outside="{n}" {CORNERS}/>' for n in (0, 1))
    text = cvat(meta=span).replace("</meta>", f'</meta><track id="0" label="cat">{shapes}</track>')
    assert unknown_rows(read(tmp_path, {"annotations.xml": text})) == [3, 4]


def test_cvat_sources_scores_and_attributes(tmp_path):
    inner = '<attribute name="score">0.5</attribute><attribute name="colour">red</attribute>'
    shapes = [
        f'<box label="cat" source="auto" {CORNERS}/>',
        f'<box label="cat" source="auto" {CORNERS}>{inner}</box>',
        f'<box label="cat" source="semi-auto" occluded="1" {CORNERS}>{inner}</box>',
    ]
    imported = read(tmp_path, {"annotations.xml": cvat("".join(shapes))})
    authors = imported.dataset.boxes["score", "state"].rows()
    assert authors == [(None, "accepted"), (0.5, None), (None, None)]
    values = [None, '{"colour":"red"}', '{"colour":"red","occluded":true}']
    assert imported.dataset.boxes["attributes"].to_list() == values


def test_labels_json_declares_all_that_a_cvat_upload_uses(tmp_path):
    out = write(one_image(ignore=True, **{"class": None}), tmp_path / "out", "cvat")
    labels = {one["name"]: one for one in json.loads((out / "labels.json").read_text())}
    assert ElementTree.parse(out / "annotations.xml").find(".//box").get("label") in labels
    assert [one["name"] for one in labels["cat"]["attributes"]] == ["is_crowd"]


@pytest.mark.parametrize(("pictures", "numbers"), [(True, [0, 1, 2]), (False, [30, 33, 54])])
def test_cvat_video_numbers_copied_frames_by_position(tmp_path, pictures, numbers):
    frames, names = [31, 34, 55], ["a.jpg", "b.jpg", "c.jpg"]
    lay_out(tmp_path, dict.fromkeys(names, SIZE))
    images = {"name": names, "path": [str(tmp_path / name) for name in names], "frame": frames}
    images |= {"sequence": ["clip"] * 3, "width": [100] * 3, "height": [50] * 3}
    corners = {"x1": [10, 11], "y1": [10] * 2, "x2": [30] * 2, "y2": [30] * 2}
    crowd = {"image": [0, 1], "class": ["cat"] * 2, "track": [1, 1], "ignore": [True] * 2}
    dataset = BoxDataset.build(["cat"], images, crowd | corners)
    out = write(dataset, tmp_path / "out", "cvat-video", pictures=pictures)
    shapes = list(ElementTree.parse(out / "clip" / "annotations.xml").iter("box"))
    assert [int(shape.get("frame")) for shape in shapes] == numbers
    assert shapes[-1].findtext("attribute[@name='is_crowd']") == "true"
    back = formats.read(out).dataset
    assert back.images["frame"].to_list() == frames
    assert back.images["path"].count() == 3 * pictures
    assert back.boxes["image", "x1"].rows() == [(0, 10), (1, 11)]


@pytest.mark.parametrize(
    "table",
    [
        "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0.1,0.3,0.2,0.6\nTotal,,0.1,0.3,0.2,0.6\n",
        "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,"
        "region_attributes\na.jpg,9,{},0,0,{},{}\nSUM:,9,,0,0,,\n",
    ],
)
def test_a_row_of_totals_is_not_an_image(tmp_path, table):
    (tmp_path / "labels.csv").write_text(table)
    with pytest.raises(LabelwrightError, match="line 3: this row is a total"):
        formats.read(tmp_path / "labels.csv")
