import json
import re
import zipfile
from xml.etree import ElementTree

import pytest
from PIL import Image

from labelwright import LabelwrightError
from tests.blobs import RED, SIZE, draw
from tests.review.reviewers import BOX, OTHER, THIRD, by_people, exported


@pytest.fixture
def sent(project, scene, tmp_path):
    def send(format, **options):
        project.pick(2, **options)
        project.send_queue(tmp_path / "sent", format=format)
        return tmp_path / "sent"

    return send


def test_label_studio_gets_predictions_and_only_submitted_tasks_come_back(project, sent, tmp_path):
    tasks = json.loads((sent("label-studio") / "tasks.json").read_text())
    assert not any("annotations" in task for task in tasks)
    for task in tasks:
        # As Label Studio exports a task: renamed on upload, and submitted or skipped.
        name = task["data"]["image"].rpartition("/")[2]
        kept = [
            r for r in task["predictions"][0]["result"] if "red" in r["value"]["rectanglelabels"]
        ]
        task["data"]["image"] = f"/data/upload/1/0a1b2c3d-{name}"
        task["annotations"] = [{"result": kept, "was_cancelled": name.endswith("b.png")}]
    (tmp_path / "back.json").write_text(json.dumps(tasks))
    result = project.receive_answers(tmp_path / "back.json")
    assert (result.answered, result.waiting) == (1, 1)
    images = exported(project)
    assert (images["a.png"]["boxes"], images["a.png"]["absent"]) == (
        {("red", BOX)},
        {"green", "blue"},
    )
    assert by_people(images["b.png"]) == set()


def test_untouched_cvat_boxes_are_confirmed_only_on_the_users_word(project, sent, tmp_path):
    file = sent("cvat") / "annotations.xml"
    assert project.receive_answers(file).answered == 0
    tree = ElementTree.parse(file)
    image = next(one for one in tree.iter("image") if one.get("name").endswith("a.png"))
    image.remove(image.find("box[@label='green']"))
    corners = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, THIRD), strict=True))
    ElementTree.SubElement(image, "box", corners, label="blue", source="manual")
    tree.write(back := tmp_path / "back.xml")

    assert [project.receive_answers(back).answered for _ in range(2)] == [1, 0]
    images = exported(project)
    assert images["a.png"]["boxes"] == {("red", BOX), ("blue", THIRD)}
    assert (by_people(images["a.png"]), by_people(images["b.png"])) == ({"blue"}, set())
    assert project.receive_answers(back, finished=True).waiting == 0
    images = exported(project)
    assert by_people(images["a.png"]) == {"red", "blue"}
    assert ("green", OTHER) in images["b.png"]["boxes"]


def test_suggestions_that_were_never_loaded_are_not_rejected(project, sent, tmp_path):
    tree = ElementTree.parse(sent("cvat") / "annotations.xml")
    for image in tree.iter("image"):
        image[:] = []
    tree.write(tmp_path / "back.xml")
    assert project.receive_answers(tmp_path / "back.xml").answered == 0


def test_gold_is_sent_blind(sent):
    assert "<box" not in (sent("cvat", strategy="audit") / "annotations.xml").read_text()


def test_an_ordinary_export_is_not_taken_for_answers(project, scene, tmp_path):
    project.pick(2)
    project.export(tmp_path / "out", format="label-studio")
    with pytest.raises(LabelwrightError, match="review --send"):
        project.receive_answers(tmp_path / "out" / "tasks.json")


def result_of(name, box, **more):
    """A rectangle as Label Studio writes it, on one of the tests' images."""
    x1, y1, x2, y2 = (100 * value / side for value, side in zip(box, SIZE * 2, strict=True))
    value = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rectanglelabels": [name]}
    return {"value": value, "original_width": SIZE[0], "original_height": SIZE[1], **more}


def annotated(folder, people):
    """An export in which each of `people` submitted their (class, box) pairs for a.png."""
    tasks = json.loads((folder / "tasks.json").read_text())
    task = next(task for task in tasks if task["data"]["image"].endswith("a.png"))
    task["annotations"] = [
        {"completed_by": person, "result": [result_of(*pair) for pair in pairs]}
        for person, pairs in people.items()
    ]
    (folder.parent / "back.json").write_text(json.dumps([task]))
    return folder.parent / "back.json"


def image_in(tree, name):
    return next(one for one in tree.iter("image") if one.get("name").endswith(name))


def add_box(image, label, box, **more):
    corners = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, box), strict=True))
    return ElementTree.SubElement(image, "box", corners, label=label, **more)


def as_format_6(project, folder):
    """Rewrite a batch and its record as format 6 had them: the names start with the item's id."""
    record = project.folder / ".labelwright" / "sent.json"
    sent = json.loads(record.read_text())
    record.write_text(json.dumps({one["item"]: one.get("boxes", []) for one in sent.values()}))
    for file in (*folder.glob("annotations.xml"), *folder.glob("tasks.json")):
        text = file.read_text()
        for key, one in sent.items():
            text = text.replace(key, one["item"][:16])
        file.write_text(text)


@pytest.mark.parametrize("reviewer", [None, "team"])
def test_a_second_annotator_in_a_later_export_makes_a_dispute(project, sent, reviewer):
    folder, first = sent("label-studio"), {1: [("red", BOX)]}
    assert project.receive_answers(annotated(folder, first), reviewer=reviewer).answered == 1
    both = annotated(folder, {**first, 2: [("green", BOX)]})
    assert project.receive_answers(both, reviewer=reviewer).answered == 1
    review = project.status().review
    assert (len(review.reviewers), review.disputed) == (2, 1)


def test_a_correction_replaces_an_answer_and_a_stale_export_does_not(project, sent):
    folder, answered = sent("label-studio"), []
    for box in (BOX, THIRD, BOX):
        answered.append(project.receive_answers(annotated(folder, {1: [("red", box)]})).answered)
    assert answered == [1, 1, 0]
    assert exported(project)["a.png"]["boxes"] == {("red", THIRD)}


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("format", ["cvat", "label-studio"])
def test_a_class_added_after_sending_stays_unknown(project, sent, tmp_path, format, old):
    folder = sent(format)
    if old:
        as_format_6(project, folder)
    project.init("red,green,blue,person")
    project.pick(2, replace=True)
    if not old:
        project.send_queue(tmp_path / "again", format=format)
    file = (
        folder / "annotations.xml" if format == "cvat" else annotated(folder, {1: [("red", BOX)]})
    )
    assert project.receive_answers(file, finished=True).answered
    absent = exported(project, gaps="partial")["a.png"]["absent"]
    assert "blue" in absent
    assert "person" not in absent


def test_answers_follow_classes_that_were_renamed_or_merged_since(project, sent):
    file = annotated(sent("label-studio"), {1: [("red", BOX)]})
    project.init("red,green,blue,teal")
    project.rename_class("red", "crimson")
    project.merge_classes(["teal", "blue"], "blue")
    project.receive_answers(file)
    image = exported(project, gaps="partial")["a.png"]
    assert (image["boxes"], image["absent"]) == ({("crimson", BOX)}, {"green"})


def test_a_label_that_was_added_in_the_tool_is_named(project, sent):
    file = annotated(sent("label-studio"), {1: [("red", BOX), ("bird", THIRD)]})
    assert "(bird): 1" in " ".join(project.receive_answers(file).notes)
    project.init("red,green,blue,bird")
    assert project.receive_answers(file).answered == 1
    assert ("bird", THIRD) in exported(project, gaps="partial")["a.png"]["boxes"]


def test_what_was_sent_is_no_answer(project, sent):
    assert project.receive_answers(sent("label-studio") / "tasks.json").answered == 0


def test_cvat_numbers_agree_with_every_way_to_sort_the_names(project, truth, tmp_path):
    project.pick(12, strategy="random")
    project.send_queue(tmp_path / "sent", format="cvat")
    images = list(ElementTree.parse(tmp_path / "sent" / "annotations.xml").iter("image"))
    names = [image.get("name") for image in sorted(images, key=lambda one: int(one.get("id")))]
    assert names == sorted(path.name for path in (tmp_path / "sent" / "images").iterdir())
    assert names == sorted(names, key=lambda name: int(re.search(r"\d+", name)[0]))


def test_suggestions_that_cvat_put_on_other_images_are_nobodys(project, truth, tmp_path):
    project.pick(12, strategy="random")
    project.send_queue(tmp_path / "sent", format="cvat")
    as_format_6(project, tmp_path / "sent")
    tree = ElementTree.parse(tmp_path / "sent" / "annotations.xml")
    images = list(tree.iter("image"))
    boxes = [list(image) for image in images]
    for image, others in zip(images, boxes[1:] + boxes[:1], strict=True):
        image[:] = others
    tree.write(tmp_path / "back.xml")
    result = project.receive_answers(tmp_path / "back.xml", finished=True)
    assert (result.answered, result.waiting) == (0, 12)


def test_a_model_run_inside_cvat_is_not_a_person(project, sent, tmp_path):
    tree = ElementTree.parse(sent("cvat") / "annotations.xml")
    add_box(image_in(tree, "a.png"), "blue", THIRD, source="auto")
    add_box(image_in(tree, "b.png"), "blue", THIRD, source="semi-auto")
    tree.write(tmp_path / "back.xml")
    project.receive_answers(tmp_path / "back.xml")
    assert [by_people(one) for _, one in sorted(exported(project).items())] == [set(), {"blue"}]


@pytest.mark.parametrize(("checkbox", "is_crowd"), [(None, True), ("true", True), ("false", False)])
def test_a_crowd_comes_back_as_one_unless_it_was_unticked(
    project, scene, photos, tmp_path, checkbox, is_crowd
):
    crowd = {"image_id": 1, "category_id": 1, "bbox": [65, 100, 25, 40], "iscrowd": 1}
    image = {"id": 1, "file_name": "a.png", "width": SIZE[0], "height": SIZE[1]}
    coco = {"images": [image], "annotations": [crowd], "categories": [{"id": 1, "name": "blue"}]}
    (tmp_path / "crowd.json").write_text(json.dumps(coco))
    project.add(tmp_path / "crowd.json", images=photos)
    project.pick(2, strategy="random")
    project.send_queue(tmp_path / "sent", format="cvat")
    tree = ElementTree.parse(tmp_path / "sent" / "annotations.xml")
    box = image_in(tree, "a.png").find("box[@label='blue']")
    box.set("xtl", "66")
    box[0].text = checkbox
    box[:] = box[:] if checkbox else []
    tree.write(tmp_path / "back.xml")
    project.receive_answers(tmp_path / "back.xml", finished=True)
    blue = [one for one in exported(project)["a.png"]["annotations"] if one["class"] == "blue"]
    assert [bool(one["iscrowd"]) for one in blue] == [is_crowd]


def test_resized_images_are_refused(project, sent, tmp_path):
    tree = ElementTree.parse(sent("cvat") / "annotations.xml")
    image_in(tree, "a.png").set("width", "4000")
    tree.write(tmp_path / "back.xml")
    with pytest.raises(LabelwrightError, match="was sent as"):
        project.receive_answers(tmp_path / "back.xml")


@pytest.mark.parametrize("format", ["cvat", "label-studio"])
def test_the_steps_name_files_that_exist_and_no_file_holds_a_path(project, scene, tmp_path, format):
    project.pick(2)
    steps = " ".join(project.send_queue(out := tmp_path / "sent", format=format).steps)
    named = re.findall(rf"{re.escape(str(out))}/(\w+(?:\.\w+)?)", steps)
    assert len(named) == 3
    assert all((out / name).exists() for name in named)
    assert not any(bytes(tmp_path) in file.read_bytes() for file in out.rglob("*.*"))


def test_cvats_zip_is_received(project, sent, tmp_path):
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.write(sent("cvat") / "annotations.xml", "annotations.xml")
    assert project.receive_answers(tmp_path / "task.zip", finished=True).answered == 2


def test_an_answer_does_not_land_on_an_image_that_changed_since(project, sent, photos):
    file = annotated(sent("label-studio"), {1: [("blue", THIRD)]})
    draw(photos / "a.png", (RED, OTHER))
    project.label(learn=False)
    assert project.receive_answers(file).answered == 1
    assert by_people(exported(project)["a.png"]) == set()


def test_an_answer_reaches_an_image_that_was_only_saved_again(project, sent, photos):
    file = annotated(sent("label-studio"), {1: [("blue", THIRD)]})
    Image.open(photos / "a.png").copy().save(photos / "a.png", compress_level=0)
    project.label(learn=False)
    project.receive_answers(file)
    assert by_people(exported(project)["a.png"]) == {"blue"}


def test_answers_and_gold_may_be_in_another_encoding(project, sent, tmp_path):
    text = (sent("cvat") / "annotations.xml").read_text("utf-8")
    (back := tmp_path / "back.xml").write_text(f"<!-- é -->{text}", "cp1252")
    with pytest.raises(LabelwrightError, match="--encoding"):
        project.receive_answers(back, finished=True)
    assert project.receive_answers(back, finished=True, encoding="cp1252").answered == 2

    header = "filename,xmin,ymin,xmax,ymax,class,note"
    rows = [",".join(map(str, (name, *BOX, "red", "é"))) for name in ("a.png", "b.png", "c.png")]
    (gold := tmp_path / "gold.csv").write_text("\n".join([header, *rows]), "cp1252")
    project.pick(1)
    for read in (
        lambda **options: project.eval(gold=gold, **options),
        lambda **options: project.review(answers=gold, **options),
    ):
        with pytest.raises(LabelwrightError, match=r"gold\.csv.*--encoding"):
            read()
        read(encoding="cp1252")
