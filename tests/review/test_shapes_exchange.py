"""Masks, angles, keypoints and attributes pass through merging, answers and other tools."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

from labelwright import formats
from labelwright.annotations.consensus import consensus
from labelwright.core import attributes, keypoints, masks, oriented
from labelwright.detection.review.proposals import with_known_details
from labelwright.store.answers import Answer, Mark, Opinion
from labelwright.store.workspace import open_workspace
from tests.blobs import RED, SIZE, draw, write_coco
from tests.review.reviewers import BOX, OTHER, THIRD, Reviewer

RING = np.pad(np.zeros((30, 20), bool), 10, constant_values=True)
HOLED = masks.encode(RING, 12, 20, *SIZE)
TRIANGLE = [[100, 40, 150, 40, 125, 120]]
SKEWED = [70, 100, 90, 105, 84, 140, 65, 136]
SHAPES = ("class", "mask", "obb", "keypoints", "attributes")


def coco_file(path, objects, joints=()):
    content = json.loads(write_coco(path, {"a.png": objects}, ["red", "green"]).read_text())
    content["categories"][0]["keypoints"] = list(joints)
    path.write_text(json.dumps(content))
    return path


@pytest.fixture
def add(project, photos):
    draw(photos / "a.png", (RED, BOX))
    return lambda name, *given, **options: project.add(coco_file(photos / name, *given), **options)


@pytest.fixture
def suggested(project, add):
    """A model's three objects, which wait for review."""
    red = {"segmentation": json.loads(HOLED), "keypoints": [20, 30, 2, 0, 0, 0, 40.123, 50, 1]}
    red["attributes"] = {"shade": "dark", "size": 3, "worn": True}
    objects = [("red", BOX, red), ("green", OTHER, {"segmentation": TRIANGLE})]
    objects.append(("green", THIRD, {"obb": SKEWED}))
    add("a.json", [(*one, more | {"score": 0.9}) for *one, more in objects], ["a", "b", "c"])
    project.label(threshold=0.5)
    project.pick(1, strategy="random")
    return current(project)


def current(project):
    return project.dataset(gaps="partial").boxes.sort("x1")


def declared(project, name):
    with open_workspace(project.folder, "read") as workspace:
        return workspace.ontology().get(name)


def sent(project, tmp_path, format):
    project.send_queue(tmp_path / "sent", format=format)
    if format == "cvat":
        return tmp_path / "sent/annotations.xml"
    tasks = json.loads((file := tmp_path / "sent/tasks.json").read_text())
    file.write_text(json.dumps([task | {"annotations": task["predictions"]} for task in tasks]))
    return file


@pytest.mark.parametrize("format", ["cvat", "label-studio"])
def test_untouched_shapes_come_back_exactly_and_stay_the_machines(
    project, suggested, tmp_path, format
):
    file = sent(project, tmp_path, format)
    assert formats.read(file, finished=True).dataset.boxes["mask"].count() == 2
    project.receive_answers(file, finished=True)
    after = current(project)
    assert after.select(SHAPES).rows() == suggested.select(SHAPES).rows()
    assert after["score", "mask_by"].rows() == [(None, "machine"), (None, None), (None, "machine")]


def test_what_people_change_in_cvat_counts(project, suggested, tmp_path):
    tree = ElementTree.parse(file := sent(project, tmp_path, "cvat"))
    tree.find(".//image/box/attribute[@name='size']").text = "4"
    tree.find(".//points[@label='a']").set("points", "25,35")
    tree.find(".//polygon").attrib |= {"points": "100,40;160,40;125,120", "source": "semi-auto"}
    tree.write(file)
    assert [project.receive_answers(file).boxes for _ in range(2)] == [2, 0]
    red, turned, green = current(project).to_dicts()
    assert (red["mask"], red["mask_by"], turned["score"]) == (HOLED, "machine", pytest.approx(0.9))
    assert attributes.decode(red["attributes"]) == {"shade": "dark", "size": 4, "worn": True}
    assert keypoints.decode(red["keypoints"])["a"] == (25, 35, 2)
    assert (green["x2"], green["mask_by"], json.loads(green["mask"])[0][2]) == (160, None, 160)


def test_a_box_leads_its_untouched_mask(project, suggested, tmp_path):
    tree = ElementTree.parse(file := sent(project, tmp_path, "cvat"))
    image = tree.find("image")
    image.remove(image.find("box[@xtl='100.00']"))
    image.find("box[@label='red']").attrib |= {"xtl": "15", "xbr": "65"}
    tree.write(file)
    project.receive_answers(file, finished=True)
    after = current(project)
    assert after["x1", "mask"].rows() == [(15, masks.encode(RING, 17, 20, *SIZE)), (65, None)]


def test_datasets_of_the_same_objects_add_up_and_classes_keep_their_details(project, add):
    add("a.json", [("red", BOX, {"keypoints": [20, 30, 2, 40, 50, 1]})], ["a", "b"])
    more = {"attributes": {"shade": "dark"}, "segmentation": json.loads(HOLED)}
    add("b.json", [("red", BOX, more), ("green", OTHER, {"attributes": {"shade": "light"}})])
    red = current(project).row(0, named=True)
    assert (red["mask"], red["attributes"]) == (HOLED, '{"shade":"dark"}')
    project.merge_classes("red", into="green")
    project.rename_class("green", "blob")
    blob = declared(project, "blob")
    assert (blob.keypoints, blob.attributes[0].choices) == (("a", "b"), ("light", "dark"))
    assert keypoints.decode(current(project)["keypoints"][0]) == {
        "a": (20, 30, 2),
        "b": (40, 50, 1),
    }
    project.undo_classes()
    project.undo_classes()
    assert (declared(project, "green").keypoints, declared(project, "red").keypoints) == (
        (),
        ("a", "b"),
    )


def test_the_settings_name_unnamed_keypoints_and_type_values(project, add):
    project.init("red,green")
    text = "classes:\n- {name: red, keypoints: [head, tail], attributes: {size: number}}\n- green\n"
    (project.folder / "labelwright.yaml").write_text(text)
    add("a.json", [("red", BOX, {"keypoints": [0, 0, 0, 40, 50, 2], "attributes": {"size": "3"}})])
    assert current(project)["keypoints", "attributes"].rows() == [
        ('{"tail":[40.0,50.0,2]}', '{"size":3}')
    ]
    assert (project.folder / "labelwright.yaml").read_text() == text


def test_an_answer_in_boxes_takes_nothing_away(project, suggested, tmp_path):
    project.receive_answers(sent(project, tmp_path, "cvat"), finished=True)
    with open_workspace(project.folder, "read") as workspace:
        item = workspace.answers.items()[0]
        plain = {item: Opinion(boxes=(Mark(name="red", box=BOX),))}
        (mark,) = with_known_details(workspace, ["red", "green"], plain)[item].boxes
    assert (mark.mask, mark.mask_by, mark.keypoints) == (
        HOLED,
        "machine",
        suggested["keypoints"][0],
    )


def test_a_persons_mask_stays_put_when_its_box_is_corrected():
    drawn = Mark(name="red", box=BOX, mask=HOLED)
    assert Mark(name="red", box=(10, 20, 66, 75)).filled_from(drawn).mask == HOLED
    assert drawn.moved((110, 20, 160, 70)).mask == masks.encode(RING, 112, 20, *SIZE)


def test_a_mask_that_is_confirmed_in_bulk_stays_the_machines(project, suggested):
    project.find(view="crops", confirm=True, yes=True)
    assert current(project)["score", "mask_by"].rows() == [
        (None, "machine"),
        (None, None),
        (None, "machine"),
    ]


def test_a_dataset_adds_to_earlier_answers_and_gives_way_to_later_ones(project, add, serve):
    add("a.json", [("red", BOX)])
    project.find(view="crops", confirm=True, yes=True)
    project.snapshot("reviewed")
    more = {"segmentation": json.loads(HOLED), "keypoints": [20, 30, 2], "attributes": {"n": 1}}
    add("b.json", [("red", BOX, more)], ["a"])
    assert [(one.name, one.edited) for one in project.diff("reviewed").by_whom] == [("b", 1)]
    shapes = HOLED, '{"a":[20.0,30.0,2]}', '{"n":1}'
    assert current(project)["mask", "keypoints", "attributes"].rows() == [shapes]
    page = Reviewer(serve().url, "first")
    card = page.open(project.find().items[0]["id"])
    (box,) = card["boxes"]
    kept = {name: box[name] for name in ("mask", "keypoints")}
    page.send({"ticket": card["ticket"], "boxes": [box | {"extras": kept}]})
    assert current(project)["mask", "keypoints", "attributes"].rows() == [(*shapes[:2], None)]


def test_a_persons_mask_outranks_a_machines_in_a_later_dataset(project, add):
    add("a.json", [("red", BOX, {"segmentation": json.loads(HOLED)})])
    add(
        "b.json", [("red", BOX, {"segmentation": [[10, 20, 60, 20, 60, 70]], "mask_by": "machine"})]
    )
    assert current(project)["mask", "mask_by"].rows() == [(HOLED, None)]


def test_reviewers_pool_their_shapes_and_dispute_an_attribute():
    def agreed(*marks):
        given = (Opinion(boxes=(Mark(name="red", box=BOX, **more),)) for more in marks)
        return consensus(
            [Answer(str(n), "page", "item", 1, "a", 0, o) for n, o in enumerate(given)]
        )

    first = {"mask": "[[1,1,5,1,5,5]]", "mask_by": "machine", "attributes": '{"size":3}'}
    (mark,) = agreed(first, {"mask": HOLED}).opinion.boxes
    assert (mark.mask, mark.mask_by, mark.attributes) == (HOLED, None, '{"size":3}')
    assert agreed(first, {"attributes": '{"size":4}'}).in_dispute


def test_plain_boxes_get_their_angle_from_the_segmenter(project, add, tmp_path):
    add("a.json", [("red", BOX), ("green", THIRD, {"obb": SKEWED})])
    result = project.export(tmp_path / "out", format="yolo-obb")
    assert result.masks.made == 1
    found = oriented.corners(formats.read(tmp_path / "out").dataset.boxes.sort("x1"))
    assert oriented.enclosing(found)[0] == pytest.approx(BOX, abs=1)
    assert found[1].ravel() == pytest.approx(SKEWED, abs=0.01)
    notes = project.export(tmp_path / "pose", format="yolo-pose").notes
    assert "No class has keypoints" in " ".join(notes)


def test_any_name_or_value_outlasts_the_settings_file(project, add):
    given = {"Kind": "null", "name": "1.10", "id": "true", "a: b": "#x", "Choices": False}
    add("a.json", [("red", BOX, {"attributes": given})])
    found = {one.name: one.setting for one in declared(project, "red").attributes}
    assert found == {name: [value] if value else "boolean" for name, value in given.items()}
    assert "unchanged" in " ".join(add("a.json", [("red", BOX, {"attributes": given})]).notes)
