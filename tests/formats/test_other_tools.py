"""Label files as VIA, VoTT, makesense, Label Studio, roLabelImg, LabelMe and CVAT write them."""

import csv
import io
import json
import math

import pytest
from PIL import Image, ImageDraw

from labelwright import Project, formats
from labelwright.core.errors import LabelwrightError
from tests.formats.builders import boxes, by_name, lay_out, read

IMAGE = {"a.png": (200, 100)}
CAT = [("cat", 10, 20, 60, 60)]
RECT = {"name": "rect", "x": 10, "y": 20, "width": 50, "height": 40}
XYXY = "<xmin>10</xmin><ymin>20</ymin><xmax>60</xmax><ymax>60</ymax>"


def table(*rows):
    text = io.StringIO()
    cells = ([c if isinstance(c, str | int) else json.dumps(c) for c in row] for row in rows)
    csv.writer(text).writerows(cells)
    return text.getvalue()


def via(*regions, name="a.png"):
    listed = [{"shape_attributes": shape, "region_attributes": said} for shape, said in regions]
    return {f"{name}99": {"filename": name, "size": 99, "regions": listed, "file_attributes": {}}}


def via_3(xy, value="1"):
    return {
        "project": {"vid_list": ["1"]},
        "attribute": {"1": {"aname": "animal", "type": 4, "options": {"0": "dog", "1": "cat"}}},
        "file": {"1": {"fid": "1", "fname": "a.png", "type": 2}},
        "view": {"1": {"fid_list": [1]}},
        "metadata": {"1_x": {"vid": "1", "z": [], "xy": xy, "av": {"1": value}}},
    }


def vott(name="a.png", state=2, tags=("cat",), **region):
    box = {"left": 10, "top": 20, "width": 50, "height": 40}
    regions = [{"type": "RECTANGLE", "tags": tags, "boundingBox": box} | region] * (state == 2)
    asset = {"id": name, "name": name, "state": state, "size": {"width": 200, "height": 100}}
    return {"asset": asset, "regions": regions}


def xml(*objects, size="<size><width>200</width><height>100</height></size>"):
    inner = "".join(f"<object><name>cat</name>{one}</object>" for one in objects)
    return f"<annotation><filename>a.png</filename>{size}{inner}</annotation>"


def labelme_xml(*objects):
    return xml(*objects, size="<imagesize><nrows>100</nrows><ncols>200</ncols></imagesize>")


def polygon(*points):
    inner = "".join(f"<pt><x>\n{x}\n</x><y>{y}</y></pt>" for x, y in points)
    return f"<polygon>{inner}</polygon>"


def paint(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    mask = Image.new("RGB", (200, 100))
    ImageDraw.Draw(mask).rectangle((90, 10, 109, 89), colour)
    mask.save(path)


VIA_COLUMNS = ["file_size", "file_attributes", "region_shape_attributes", "region_attributes"]
VIA_1 = {"0": {"shape_attributes": RECT, "region_attributes": {"animal": "cat"}}}
VIA_3_CSV = (
    f"# Exported using VIA\n# ATTRIBUTE = {json.dumps(via_3([])['attribute'])}\n"
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
) + table(["1_x", ["a.png"], 0, [], [2, 10, 20, 50, 40], {"1": "1"}])
SHOWN = {"x1": 5, "y1": 10, "x2": 30, "y2": 30, "width": 100, "height": 50, "tags": ["cat"]}
PERCENT = {"x": 5, "y": 20, "width": 25, "height": 40, "rectanglelabels": ["cat"]}
STUDIO = ["annotation_id", "annotator", "id", "image", "label"]
UPLOAD = "/data/upload/3/0a1b2c3d-a.png"
MAKESENSE = "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
CORNERS = polygon((10, 20), (60, 20), (60, 60), (10, 60))
ONE_CAT = [
    ("via", "v.json", via((RECT, {"label": "cat"}))),
    ("via", "v.json", via((RECT, {"name": "Tom", "type": {"cat": True, "dog": False}}))),
    ("via", "v.json", {"_via_settings": {}, "_via_img_metadata": via((RECT, {"kind": "cat"}))}),
    ("via", "v.json", {"a.png9": {"filename": "a.png", "regions": VIA_1}}),
    ("via", "v.csv", table(["filename", *VIA_COLUMNS], ["a.png", 9, {}, RECT, {"k": "cat"}])),
    ("via", "v.csv", table(["#filename", *VIA_COLUMNS], ["a.png", 9, {}, RECT, {"k": "cat"}])),
    ("via", "v.json", via_3([2, 10, 20, 50, 40])),
    ("via", "v.json", via_3([8, 10, 30, 30, 20, 60, 50, 40, 60])),
    ("via", "v.csv", VIA_3_CSV),
    (
        "vott",
        "p-export.csv",
        '"image","xmin","ymin","xmax","ymax","label"\n"a.png",10,20,60,60,"cat"',
    ),
    ("vott", "p-export.json", {"tags": [{"name": "cat"}], "assets": {"1": vott()}}),
    ("vott", "1-asset.json", vott()),
    ("vott", "old.json", {"frames": {"a.png": [SHOWN]}, "inputTags": "cat,dog"}),
    ("makesense", "l.csv", MAKESENSE + "cat,10,20,50,40,a.png,200,100"),
    ("makesense", "l.csv", "cat,10,20,50,40,a.png,200,100"),
    ("makesense", "l.csv", "sep=;\r\ncat;10;20;50;40;a.png;200;100;\r\n"),
    ("label-studio-csv", "e.csv", table(STUDIO, [1, 1, 3, UPLOAD, [PERCENT]])),
    ("label-studio-csv", "e.csv", table(STUDIO, [1, 1, 3, UPLOAD, repr([PERCENT])])),
    ("box-csv", "b.tsv", "image\tlabel\tx1\ty1\tx2\ty2\na.png\tcat\t10\t20\t60\t60\n"),
    ("box-csv", "b.csv", "a.png,10,20,60,60,cat\n"),
    ("box-csv", "b.csv", "Image Path,X1,Y1,X2,Y2,class,name\na.png,10,20,60,60,15,cat\n"),
    ("box-csv", "b.csv", "file,label,x0,y0,x1,y1\na.png,cat,10,20,60,60\n"),
    ("box-csv", "b.csv", "image_id,category,left,top,width,height\na,cat,10,20,50,40\n"),
    ("box-csv", "b.csv", "image,label,x_center,y_center,w,h\na.png,cat,.175,.4,.25,.4\n"),
    ("labelme-xml", "a.xml", labelme_xml(CORNERS, "<deleted>1</deleted>" + CORNERS)),
    ("labelme-xml", "a.xml", labelme_xml("<type>bounding_box</type>" + CORNERS)),
    ("labelme-xml", "a.xml", labelme_xml(f"<segm><mask>m.png</mask><box>{XYXY}</box></segm>")),
]


@pytest.mark.parametrize(("format", "name", "content"), ONE_CAT)
def test_a_tools_file_is_detected_and_read(tmp_path, format, name, content):
    lay_out(tmp_path, IMAGE | {name: content})
    for path, named in ((tmp_path, None), (tmp_path / name, None), (tmp_path, format)):
        imported = formats.read(path, named)
        assert (imported.format, boxes(imported.dataset)) == (format, CAT)
        assert imported.dataset.images["path"].to_list() == [str(tmp_path / "a.png")]


@pytest.mark.parametrize(("format", "name", "content"), [c for c in ONE_CAT if ".csv" in c[1]])
def test_a_table_of_boxes_is_added_as_boxes(tmp_path, format, name, content):
    lay_out(tmp_path / "d", IMAGE | {name: content})
    added = Project(tmp_path / "p").add(tmp_path / "d" / name)
    assert (added.format, added.boxes) == (format, 1)


@pytest.mark.parametrize(
    "content",
    [
        "image,label\na.png,cat\n",
        "text,x1,y1,x2,y2,label\nhello,1,2,3,4,cat\n",
        "annotation_id,annotator,id,sentiment,text\n1,1,1,Positive,hello\n",
    ],
)
def test_a_table_without_boxes_on_images_is_no_label_file(tmp_path, content):
    assert formats.detect(lay_out(tmp_path, {"t.csv": content}) / "t.csv") is None


@pytest.mark.parametrize("box", ["x,y,w,h\na.png,cat,1,2,3,4", 'bbox\na.png,cat,"[1, 2, 3, 4]"'])
def test_a_box_that_may_be_given_by_corner_or_centre_is_refused(tmp_path, box):
    with pytest.raises(LabelwrightError, match="by its corner or by its centre"):
        read(tmp_path, IMAGE | {"b.csv": "image,label," + box})


def test_makesense_leaves_commas_unquoted_and_omits_images_without_boxes(tmp_path):
    files = {"x, y.png": (200, 100), "l.csv": "cat, big,10,20,50,40,x, y.png,200,100"}
    dataset = read(tmp_path, IMAGE | files).dataset
    assert boxes(dataset) == [("cat, big", 10, 20, 60, 60)]
    assert by_name(dataset, "unknown") == {"x, y.png": [], "a.png": ["cat, big"]}


@pytest.mark.parametrize(
    "head", ["", "label_name,point_x,point_y,image_name,image_width,image_height\n"]
)
def test_makesense_points_make_their_class_partial(tmp_path, head):
    dataset = read(tmp_path, IMAGE | {"l.csv": head + "cat,10,20,a.png,200,100"}).dataset
    assert (boxes(dataset), by_name(dataset, "partial")) == ([], {"a.png": ["cat"]})


def test_every_via_shape(tmp_path):
    points = {"all_points_x": [10, 60, 30], "all_points_y": [20, 20, 60]}
    ellipse = {"name": "ellipse", "cx": 100, "cy": 50, "rx": 40, "ry": 10, "theta": math.pi / 2}
    content = via(
        (points | {"name": "polygon"}, {"class": "cat", "pose": "sitting"}),
        ({"name": "circle", "cx": 5, "cy": 50, "r": 20}, {"class": "cat"}),
        (ellipse, {"class": "cat"}),
        (points | {"name": "polyline"}, {"class": "leash"}),
        ({"name": "point", "cx": 5, "cy": 5}, {"class": "flea"}),
        (RECT, {}),
    ) | via(name="b.png")
    imported = read(tmp_path, IMAGE | {"b.png": (9, 9), "v.json": content})
    round_ones = [("cat", 0, 30, 25, 70), ("cat", 90, 10, 110, 90)]
    assert boxes(imported.dataset) == [*CAT, *round_ones, (None, 10, 20, 60, 60)]
    assert imported.dataset.boxes["mask"].is_null().to_list() == [False, False, False, True]
    assert by_name(imported.dataset, "partial")["a.png"] == ["flea", "leash"]
    assert by_name(imported.dataset, "unknown")["b.png"] == ["cat", "flea", "leash"]
    assert "pose" in imported.dataset.boxes["attributes"][0]


def test_a_via_circle_through_three_points(tmp_path):
    imported = read(tmp_path, IMAGE | {"v.json": via_3([9, 80, 50, 100, 30, 120, 50])})
    assert boxes(imported.dataset) == [("cat", 80, 30, 120, 70)]
    assert imported.dataset.classes == ("dog", "cat")


def test_covers_says_which_via_attribute_is_the_class(tmp_path):
    files = IMAGE | {"v.json": via((RECT, {"colour": "grey", "animal": "cat"}))}
    with pytest.raises(LabelwrightError, match=r"colour \(grey\).*animal \(cat\).*--covers"):
        read(tmp_path, files)
    assert boxes(read(tmp_path, files, classes=["cat"]).dataset) == CAT
    assert boxes(read(tmp_path, {"v.json": via((RECT, {}))}, classes=["cat"]).dataset) == CAT


def test_a_via_project_beside_its_export_is_read_once_or_refused_if_they_differ(tmp_path):
    export = via((RECT, {"label": "cat"}))
    files = IMAGE | {"export.json": export, "project.json": {"_via_img_metadata": export}}
    assert boxes(read(tmp_path, files).dataset) == CAT
    with pytest.raises(LabelwrightError, match="different regions"):
        read(tmp_path, {"export.json": via((RECT | {"x": 0}, {"label": "cat"}))})


def test_vott_tells_unopened_images_from_empty_ones(tmp_path):
    assets = [vott("my%20a.png", tags=["cat", "pet"]), vott("b.png", 1), vott("c.png", 0)]
    files = dict.fromkeys(("my a.png", "b.png", "c.png"), (200, 100))
    export = {"tags": [{"name": "dog"}], "assets": dict(enumerate(assets))}
    dataset = read(tmp_path, files | {"p-export.json": export, "1-asset.json": assets[0]}).dataset
    assert boxes(dataset) == [*CAT, ("pet", 10, 20, 60, 60)]
    unknown = {"my a.png": [], "b.png": [], "c.png": ["cat", "pet", "dog"]}
    assert by_name(dataset, "unknown") == unknown


def test_a_vott_project_file_brings_the_assets_beside_it(tmp_path):
    project = {"tags": [{"name": "dog"}], "assets": {"1": vott()["asset"]}}
    lay_out(tmp_path, IMAGE | {"p.vott": project, "1-asset.json": vott()})
    dataset = formats.read(tmp_path / "p.vott").dataset
    assert (boxes(dataset), dataset.classes) == (CAT, ("dog", "cat"))


def test_a_label_studio_cell_may_be_long_and_a_task_undone(tmp_path):
    rows = [1, 1, 3, UPLOAD, [PERCENT] * 3000], ["", "", 4, "/data/upload/3/b.png", ""]
    dataset = read(tmp_path, IMAGE | {"e.csv": table(STUDIO, *rows)}).dataset
    assert dataset.boxes.height == 3000
    assert dataset.images["unknown"].to_list() == [[], ["cat"]]


BAR = "<xmin>60</xmin><ymin>40</ymin><xmax>140</xmax><ymax>60</ymax>"
TURN = "<attribute><name>rotation</name><value>90.0</value></attribute>"


@pytest.mark.parametrize(
    "content",
    [
        xml("<robndbox><cx>100</cx><cy>50</cy><w>80</w><h>20</h><angle>1.5708</angle></robndbox>"),
        xml(f"<bndbox>{BAR}</bndbox><attributes>{TURN}</attributes>"),
        labelme_xml(
            "<type>bounding_box</type><attributes>rotation=90.0, kind=tall</attributes>"
            + polygon((60, 40), (140, 40), (140, 60), (60, 60))
        ),
    ],
)
def test_a_turned_box_is_read_as_its_enclosing_box(tmp_path, content):
    imported = read(tmp_path, IMAGE | {"a.xml": content})
    assert boxes(imported.dataset) == [("cat", 90, 10, 110, 90)]
    assert "Oriented boxes: 1." in imported.notes


def test_a_labelme_mask_is_an_object_and_no_image(tmp_path):
    paint(tmp_path / "Masks/default/a_mask_0.png", "yellow")
    content = labelme_xml("<segm><mask>a_mask_0.png</mask></segm>")
    files = {"Images/default/a.png": (200, 100), "Annotations/default/a.xml": content}
    dataset = read(tmp_path, files).dataset
    assert (boxes(dataset), dataset.images.height) == ([("cat", 90, 10, 110, 90)], 1)


def test_open_images_masks_without_a_box_are_objects(tmp_path):
    paint(tmp_path / "masks/default/a_cat_0.png", "white")
    files = {
        "images/default/a.png": (200, 100),
        "images/default/b.png": (200, 100),
        "annotations/default-images-with-rotation.csv": "ImageID\na\nb\nelsewhere",
        "annotations/default-annotations-object-segmentation.csv": (
            "MaskPath,ImageID,LabelName,BoxID,BoxXMin\na_cat_0.png,a,cat,0,\n"
        ),
    }
    imported = read(tmp_path, files)
    assert boxes(imported.dataset) == [("cat", 90, 10, 110, 90)]
    assert by_name(imported.dataset, "unknown") == {"a.png": [], "b.png": ["cat"]}
    assert imported.notes == ["Listed images with no box, which are unlabelled: 1."]


@pytest.mark.parametrize(
    ("mask", "files"),
    [
        (
            "default/semantic_rgb/a.png",
            {
                "default/image_2/a.png": (200, 100),
                "default/label_2/a.txt": "tabby cat 0.0 1 -1 10 20 60 60" + " -1" * 7 + " 1.0",
                "label_colors.txt": "0 0 0 background\n128 0 0 pole\n0 0 255 tabby cat",
            },
        ),
        (
            "SegmentationClass/a.png",
            {
                "JPEGImages/a.png": (200, 100),
                "Annotations/a.xml": xml(f"<bndbox>{XYXY}</bndbox>").replace("cat", "tabby cat"),
                "labelmap.txt": "# label:color\nbackground:::\npole:::",
            },
        ),
    ],
)
def test_a_class_that_cvat_only_painted_is_partial(tmp_path, mask, files):
    paint(tmp_path / mask, "maroon")
    dataset = read(tmp_path, files).dataset
    assert boxes(dataset) == [("tabby cat", 10, 20, 60, 60)]
    assert by_name(dataset, "partial") == {"a.png": ["pole"]}


OPEN = "ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax\n"


@pytest.mark.parametrize(
    "names",
    ["annotations/oidv6-class-descriptions.csv", "class-descriptions.csv", "metadata/classes.csv"],
)
def test_open_images_classes_get_their_names(tmp_path, names):
    files = {
        "images/a.png": (200, 100),
        "annotations/boxes.csv": OPEN + "a,/m/1,1,.05,.3,.2,.6\nb,/m/2,1,0,1,0,1",
        "annotations/human-imagelabels.csv": "ImageID,LabelName,Confidence\na,/m/2,0",
        names: '/m/1,cat\n/m/2,"dog, small"\n',
    }
    for path in (lay_out(tmp_path, files), tmp_path / "annotations/boxes.csv"):
        dataset = formats.read(path).dataset
        assert (boxes(dataset)[:1], dataset.classes) == (CAT, ("cat", "dog, small"))
        assert by_name(dataset, "unknown") == {"a.png": [], "b": ["cat"]}


def labelme(**more):
    shape = {"label": "cat", "shape_type": "rectangle", "points": [[10, 20], [60, 60]]}
    return {"shapes": [shape | more], "imagePath": "a.png"}


def scored_attribute(value):
    attribute = f"<attribute><name>score</name><value>{value}</value></attribute>"
    return xml(f"<bndbox>{XYXY}</bndbox><attributes>{attribute}</attributes>")


CENTRED = {"label": "cat", "coordinates": {"x": 35, "y": 40, "width": 50, "height": 40}}
QUAD = "10 20 60 20 60 60 10 60 cat"


@pytest.mark.parametrize(
    ("name", "content", "score"),
    [
        ("a.xml", xml(f"<score>0.25</score><bndbox>{XYXY}</bndbox>"), 0.25),
        ("a.xml", xml(f"<bndbox>{XYXY}<confidence>0.25</confidence></bndbox>"), 0.25),
        ("a.xml", scored_attribute(0.25), 0.25),
        ("a.xml", scored_attribute(0), None),
        ("a.xml", scored_attribute(4), None),
        ("a.json", labelme(score=0.25), 0.25),
        ("a.json", labelme(score=None), None),
        ("a.json", labelme(score=0.25, shape_type="polygon"), 0.25),
        ("a.json", labelme(description=json.dumps({"score": 0.25, "text": "cat"})), 0.25),
        ("c.json", [{"image": "a.png", "annotations": [CENTRED | {"confidence": 0.25}]}], 0.25),
        ("v.json", via((RECT, {"label": "cat", "score": "0.25"})), 0.25),
        ("t.csv", "filename,class,xmin,ymin,xmax,ymax,Score\na.png,cat,10,20,60,60,0.25", 0.25),
        ("o.csv", OPEN.replace("Confidence", "Score") + "a,cat,0.25,.05,.3,.2,.6", 0.25),
        ("a.txt", f"{QUAD} 0.25", 0.25),
        ("a.txt", f"{QUAD} 0 0.25", 0.25),
        ("a.txt", f"{QUAD} 0.25 1", 0.25),
        ("a.txt", f"{QUAD} 1", None),
    ],
)
def test_a_detectors_score_is_kept(tmp_path, name, content, score):
    dataset = read(tmp_path, IMAGE | {name: content}).dataset
    assert (boxes(dataset), dataset.boxes["score"].to_list()) == (CAT, [score])


def test_attributes_that_say_something_are_kept(tmp_path):
    flags = "<pose>Unspecified</pose><truncated>1</truncated><occluded>0</occluded>"
    content = xml(f"{flags}<actions><jumping>1</jumping></actions><bndbox>{XYXY}</bndbox>")
    found = read(tmp_path, IMAGE | {"a.xml": content}).dataset.boxes["attributes"]
    assert found.to_list() == ['{"actions.jumping":1,"truncated":true}']


@pytest.mark.parametrize(
    ("visibility", "beside", "observed"),
    [
        (("0.0", "1.0"), {"gt/labels.txt": "cat"}, None),
        (("0.0", "1.0"), {"seqinfo.ini": "[Sequence]\nseqLength=2"}, None),
        (("0", "0.35"), {}, False),
        (("0.0", "0.35"), {"gt/labels.txt": "cat"}, False),
        (("0", "1"), {"gt/labels.txt": "cat", "seqinfo.ini": "[Sequence]\nseqLength=2"}, False),
    ],
)
def test_cvats_occluded_boxes_are_objects_and_mots_hidden_ones_are_not(
    tmp_path, visibility, beside, observed
):
    lines = "".join(f"{n},1,10,20,50,40,1,1,{v}\n" for n, v in enumerate(visibility, 1))
    dataset = read(tmp_path, {"gt/gt.txt": lines} | beside).dataset
    assert dataset.boxes["observed"].to_list() == [observed, None]
