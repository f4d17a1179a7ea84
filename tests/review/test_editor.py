"""The editor of images and pages, in a browser."""

import json
import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.blobs import RED, SIZE, draw, write_coco
from tests.documents.pages import piece, texts
from tests.review.editing import click, drag, finish, on_screen, press, rows, selected, sheet, shown
from tests.review.reviewers import BOX, OTHER, THIRD, Reviewer, exported
from tests.web import visit


@pytest.fixture
def edit(project, serve, page):
    """Opens the editor on a project's one queued image, and gives the server's address."""

    def start():
        project.pick(1, strategy="random")
        url = serve().url
        visit(page, url, "/review")
        shown(page)
        return url

    return start


@pytest.fixture
def image(photos, label, edit):
    """An image with a sure red box and a doubtful green one, open in the editor."""
    draw(photos / "a.png", (RED, BOX), ((0, 128, 0), OTHER))
    label(learn=False)
    return edit()


@pytest.fixture
def detected(project, photos):
    """Adds a machine's boxes, each a class and corners, on a blank image."""

    def add(boxes, classes, size=SIZE, **more):
        Image.new("RGB", size).save(photos / "a.png")
        file = write_coco(photos / "found.json", {"a.png": boxes}, classes)
        coco = json.loads(file.read_bytes())
        coco["images"][0] |= {"width": size[0], "height": size[1]}
        coco["annotations"] = [one | {"score": 0.9, **more} for one in coco["annotations"]]
        file.write_text(json.dumps(coco))
        project.add(file, as_="machine")

    return add


def test_boxes_are_moved_resized_renamed_and_drawn_at_any_zoom(project, page, image):
    expect(selected(page)).to_contain_text("Low confidence (0.50).")
    click(page, 120, 60)
    drag(page, (120, 60, 130, 65))
    drag(page, (160, 125, 165, 115))
    press(page, "3", "Shift+ArrowLeft", "Escape", "2")
    before, pointer = sheet(page), on_screen(page, 80, 100)
    page.mouse.move(*pointer)
    page.mouse.wheel(0, -100)
    expect(page.get_by_test_id("sheet")).not_to_have_css("width", f"{before['width']}px")
    drag(page, (80, 80, 80, 70), button="right")
    assert sheet(page)["width"] > 1.2 * before["width"]
    assert on_screen(page, 80, 110) == pytest.approx(pointer, abs=1)
    drag(page, THIRD)
    # The class that is chosen next is not this box's, and undo brings a deleted box back.
    press(page, "1", "ArrowUp", "n", "u", "Shift+u", "u", "r")
    finish(page)
    saved = exported(project)["a.png"]
    assert saved["boxes"] == {("blue", (109, 45, 164, 115)), ("green", THIRD)}
    assert saved["absent"] == {"red"}


def test_no_enter_passes_undecided_boxes_and_other_classes_stay_open(project, page, image):
    press(page, "Enter", "Enter", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("2 boxes are undecided")
    page.get_by_label("Classes that you looked for").click()
    press(page, "g", "r", "Enter", "Escape")
    click(page, 30, 40)
    # The keys at Y's place on a Russian keyboard.
    page.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: 'н', code: 'KeyY'}))")
    expect(page.get_by_test_id("left")).to_have_text("1 of 2 left")
    finish(page)
    saved = exported(project, only="human", gaps="partial")["a.png"]
    assert (saved["boxes"], saved["absent"]) == ({("red", BOX)}, {"blue"})


def test_a_box_takes_its_runner_up_class_or_is_unsure_or_a_crowd(
    project, photos, label, page, edit
):
    draw(photos / "a.png", ((200, 170, 0), BOX), (RED, OTHER), (RED, THIRD))
    label(learn=False)
    edit()
    expect(selected(page)).to_contain_text("or green")
    press(page, "x", "q", "c")
    finish(page)
    saved = exported(project)["a.png"]
    assert saved["boxes"] == {("green", BOX)}
    ignored = [(one["class"], one["bbox"][0]) for one in saved["annotations"] if one["iscrowd"]]
    unsure = [(name, OTHER[0]) for name in ("red", "green", "blue")]
    assert sorted(ignored) == sorted([*unsure, ("red", THIRD[0])])


def test_a_missing_image_says_so_and_cannot_be_answered(project, photos, label, serve, page):
    file = draw(photos / "a.png")
    label(learn=False)
    project.pick(1, strategy="random")
    away = file.rename(photos.parent / "away.png")
    visit(page, serve().url, "/review")
    expect(page.get_by_text("This image can't be shown")).to_be_visible()
    expect(page.get_by_role("button", name="Nothing else here")).to_be_disabled()
    press(page, "Enter")
    expect(page.get_by_text("An image that is not shown")).to_be_visible()
    away.rename(file)
    page.get_by_role("button", name="Try again").click()
    shown(page)
    assert project.status().review.waiting == 1


def test_a_crowded_large_image_stays_still_and_sharp(page, detected, edit):
    grid = [(100 * x, 60 * y, 100 * x + 80, 60 * y + 40) for x in range(50) for y in range(40)]
    detected([("cell", box) for box in grid], ["cell"], size=(5000, 2400))
    edit()
    with page.expect_response(re.compile("side=1024")) as tile:
        press(page, "z", "-", "-", "-", "-", "-", "-", "-", "-")
    assert tile.value.ok
    before = sheet(page)
    press(page, *"yyyyyyyy")
    expect(page.get_by_test_id("left")).to_have_text("1,992 of 2,000 left")
    assert sheet(page) == before
    assert rows(page).count() < 60


def test_a_class_is_found_among_many_and_a_nudged_box_keeps_its_mask(project, page, detected, edit):
    classes = [f"surface defect of the outer housing, kind {number}" for number in range(300)]
    outline = [[10, 20, 60, 20, 35, 70]]
    detected([(classes[200], BOX)], [*classes, "crème", "Crème brûlée"], segmentation=outline)
    edit()
    expect(page.get_by_test_id("classes").get_by_text("kind 200")).to_be_in_viewport()
    press(page, "Shift+ArrowRight", "/", *"CREME", "ArrowDown", "Enter")
    expect(selected(page)).to_have_count(0)
    finish(page)
    (saved,) = exported(project, format="coco-seg")["a.png"]["annotations"]
    assert (saved["class"], saved["bbox"][0], saved["segmentation"]) == (
        "Crème brûlée",
        11,
        outline,
    )


@pytest.fixture
def invoice(project, photos, monkeypatch):
    """A page with one field, 12.50, and words that OCR reads exactly."""
    words = [piece("Total 12.50 EUR", 20, 40), piece("Acme Ltd", 20, 120), piece("Paid", 20, 200)]
    monkeypatch.setattr("labelwright.ocr.paddle.Ocr.read", lambda *_: words)
    draw(photos / "a.png", size=(400, 300))
    project.folder.mkdir(exist_ok=True)
    rule = r"{name: sum, label: field, pattern: '\d+\.\d\d'}"
    (project.folder / "labelwright.yaml").write_text(f"classes: [field]\nregions: [{rule}]")
    project.label(photos)


def test_text_follows_its_box_and_can_be_typed(project, page, invoice, edit):
    edit()
    size, field = (400, 300), page.get_by_label("Text in the box")
    expect(field).to_have_value("12.50")
    drag(page, (132, 50, 175, 50), size)
    expect(field).to_have_value("12.50 EUR")
    drag(page, (15, 115, 105, 145), size)
    expect(field).to_have_value("Acme Ltd")
    drag(page, (15, 195, 65, 225), size)
    expect(field).to_have_value("Paid")
    press(page, "t", "End", "!", "Escape", "Shift+ArrowRight")
    finish(page)
    assert texts(project) == {"a.png": ["12.50 EUR", "Acme Ltd", "Paid!"]}


def test_the_server_reads_the_text_that_a_reply_leaves_out(project, invoice, serve):
    shutil.rmtree(project.folder / ".labelwright/cache")
    project.pick(1, strategy="random")
    reviewer = Reviewer(serve().url, "first")
    item = reviewer.next()
    wider = {"name": "field", "box": (78, 38, 175, 62), "shown": item["boxes"][0]["box"]}
    drawn = [{"name": "field", "box": box} for box in [(15, 115, 65, 145), (200, 200, 250, 250)]]
    boxes = [box | {"drawn": True} for box in (wider, *drawn)]
    reviewer.send({"ticket": item["ticket"], "boxes": boxes, "complete": ["field"]})
    saved = exported(project)["a.png"]["annotations"]
    assert {one.get("text") for one in saved} == {"12.50 EUR", "Acme", None}
