"""Masks, oriented boxes, keypoints and attributes in the app: shown, edited and filtered."""

import json
import threading
from contextlib import closing

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from labelwright.browse.browser import Browser
from labelwright.core import masks
from labelwright.report.pages import REPORT_NAME
from labelwright.review.clicks import ClickSegmenter, MaskGuess, MaskGuesses
from tests.blobs import SIZE, write_coco
from tests.review.browsing import saved
from tests.review.editing import click, drag, finish, holding, press, rows, shown
from tests.review.reviewers import Reviewer
from tests.web import visit

TRIANGLE = [[10.125, 20, 60, 20, 35, 70.5]]
POINTS = [120, 30, 2, 140, 50, 1, 0, 0, 0]


def block(x1, y1, x2, y2):
    return masks.encode(np.ones((y2 - y1, x2 - x1), bool), x1, y1, *SIZE)


def pixels(box):
    return masks.decode(box["mask"], *SIZE)


@pytest.fixture
def shaped(project, photos):
    """The id of an image on which people gave a polygon, a painted mask and a box with points."""
    Image.new("RGB", SIZE).save(photos / "a.png")
    objects = [
        {"bbox": [10, 20, 50, 50], "segmentation": TRIANGLE, "attributes": {"colour": "black"}},
        {"bbox": [10, 90, 40, 40], "segmentation": json.loads(block(10, 90, 50, 130))},
        {"bbox": [110, 20, 40, 40], "keypoints": POINTS, "attributes": {"age": 3, "wet": True}},
    ]
    cat = {"id": 1, "name": "cat", "keypoints": ["nose", "ear", "tail"], "skeleton": [[1, 2]]}
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": SIZE[0], "height": SIZE[1]}],
        "categories": [cat],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": 1, **one} for n, one in enumerate(objects, 1)
        ],
    }
    (photos / "cats.json").write_text(json.dumps(coco))
    project.add(photos / "cats.json", as_="human")
    return project.find().items[0]["id"]


def stored(url, item):
    """The image's boxes, from left to right and then from the top."""
    return sorted(Reviewer(url, "other").open(item)["boxes"], key=lambda one: one["box"])


def found(project, where):
    return sorted(
        box["box"][:2] for item in project.find(where=where).items for box in item["boxes"]
    )


def test_polygons_and_the_brush_edit_masks_and_a_reload_loses_nothing(shaped, serve, page):
    url = serve().url
    visit(page, url, f"/item/{shaped}")
    shown(page)
    click(page, 35, 35)
    expect(page.get_by_test_id("mask")).to_have_text("Person's mask")
    # A vertex is moved, one is added on a side, and one is deleted.
    press(page, "o")
    drag(page, (35, 70.5, 60, 80))
    drag(page, (35, 20, 35, 10))
    click(page, 60, 20, button="right")
    expect(page.get_by_test_id("mask")).to_have_text("Your mask")
    press(page, "b")
    with holding(page, "Control"):
        click(page, 30, 110)
    drag(page, (45, 110, 70, 110))
    press(page, "w", ".")
    click(page, 30, 110)
    drag(page, (10, 95, 50, 95))
    press(page, "u", "u", "Shift+u", "o")
    for corner in [(100, 80), (160, 80), (190, 100), (160, 140)]:
        click(page, *corner)
    page.reload()
    shown(page)
    expect(page.get_by_test_id("hints")).to_contain_text("close")
    press(page, "Backspace", "Backspace")
    for corner in [(160, 140), (100, 140), (100, 80)]:
        click(page, *corner)
    for key, left in [("Alt", 120), ("Shift", 170)]:
        with holding(page, key):
            click(page, left, 100)
        click(page, left + 20, 100)
        click(page, left + 20, 120)
        press(page, "Enter")
    finish(page)

    edited, painted, drawn, untouched = sorted(
        stored(url, shaped),
        key=lambda one: (one["box"][0] > 105, one["box"][0] > 50, one["box"][1]),
    )
    assert json.loads(edited["mask"]) == [pytest.approx([10.125, 20, 35, 10, 60, 80], abs=0.3)]
    assert edited["box"] == pytest.approx([10, 10, 60, 80], abs=1)
    assert edited["attributes"] == {"colour": "black"}
    assert pixels(painted)[[110, 110, 95, 125], [65, 30, 30, 12]].tolist() == [1, 0, 1, 1]
    assert pixels(drawn)[[90, 105, 105, 105], [110, 135, 165, 185]].tolist() == [1, 0, 0, 1]
    assert (drawn["box"][2], drawn["mask_by"]) == (pytest.approx(190, abs=1), None)
    assert untouched["keypoints"] == {"nose": [120, 30, 2], "ear": [140, 50, 1]}


def test_clicks_and_boxes_become_masks(shaped, serve, page, monkeypatch):
    loaded, prompts = threading.Event(), []

    def guess(self, workspace, prompt):
        """The box, or else squares around the first click. Further clicks add and cut squares."""
        assert loaded.wait(60)
        prompts.append(prompt)
        guesses = []
        for reach in (15, 8):
            mask = masks.decode(prompt.mask or "[]", *SIZE)
            if prompt.box:
                mask |= masks.decode(block(*(round(side) for side in prompt.box)), *SIZE)
            for one in prompt.clicks[-1:]:
                x, y, own = *map(round, one.point), 5 if prompt.mask else reach
                mask[y - own : y + own, x - own : x + own] = one.positive
            mask[145:, 195:] = prompt.clicks[:1] != [] and prompt.mask == block(10, 90, 50, 130)
            text = masks.encode(mask, 0, 0, *SIZE)
            guesses.append(MaskGuess(mask=text, box=(0, 0, 1, 1), quality=1))
        return MaskGuesses(guesses=guesses)

    monkeypatch.setattr(ClickSegmenter, "guess", guess)
    monkeypatch.setattr(ClickSegmenter, "prepare", lambda self, workspace, view: view)
    url = serve().url
    visit(page, url, f"/item/{shaped}")
    shown(page)

    def asking(x, y, **options):
        saved(page)
        with page.expect_response("**/api/review/draft"):
            click(page, x, y, **options)

    with page.expect_response("**/api/masks/prepare"):
        press(page, "s")
    click(page, 100, 110)
    click(page, 103, 110)
    expect(page.get_by_text("Asking SAM")).to_be_visible()
    loaded.set()
    expect(rows(page)).to_have_count(4)
    click(page, 100, 110)
    with holding(page, "Shift"):
        asking(112, 110)
    asking(100, 110, button="right")
    assert [one.positive for one in prompts[-1].clicks] == [True, True, False]
    drag(page, (150, 80, 180, 100))
    expect(rows(page)).to_have_count(5)
    # Of a person's mask only the clicked piece changes, though SAM adds a far corner too.
    with holding(page, "Control"):
        click(page, 30, 110)
    with holding(page, "Shift"):
        asking(53, 110)
    with holding(page, "Control"):
        click(page, 130, 40)
    press(page, "Shift+s")
    expect(page.get_by_test_id("mask")).to_have_text("Your mask")
    finish(page)

    untouched, mended, clicked, segmented, boxed = stored(url, shaped)
    assert untouched["mask"] == json.dumps(TRIANGLE)
    assert (mended["box"], pixels(mended).sum()) == ([10, 90, 58, 130], 1680)
    assert (clicked["box"], pixels(clicked)[110, 100]) == ([92, 102, 117, 118], False)
    assert (segmented["mask"], segmented["box"]) == (block(110, 20, 150, 60), [110, 20, 150, 60])
    assert boxed["box"] == [150, 80, 180, 100]


def test_angles_keypoints_and_attributes_are_declared_edited_and_browsed(
    project, shaped, serve, page
):
    url = serve().url
    visit(page, url, "/classes")
    page.get_by_role("button", name="Edit").first.click()
    page.get_by_role("button", name="Add an attribute").click()
    page.get_by_label("Attribute", exact=True).last.fill("mood")
    page.get_by_placeholder("red, green, blue").press_sequentially("calm,cross,")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.get_by_role("link", name="Browse").click()
    outlines = page.locator("path[data-by=person]")
    expect(outlines).to_have_count(2)
    press(page, "m")
    expect(outlines.first).to_be_hidden()
    press(page, "m")
    page.get_by_role("option").click()
    shown(page)

    click(page, 130, 25)
    drag(page, (120, 30, 125, 35))
    click(page, 140, 50, button="right")
    page.get_by_label("mood").select_option("cross")
    page.get_by_label("age", exact=True).fill("4,5")
    press(page, "Enter", ">", ".", ".", ",")
    # The box is resized, and then dragged away, with no harm to its mask.
    click(page, 30, 110)
    drag(page, (50, 130, 45, 125))
    drag(page, (30, 110, 130, 110))
    click(page, 35, 35)
    press(page, "j")
    lift = 30 * SIZE[1] / page.get_by_test_id("sheet").bounding_box()["height"]
    with holding(page, "Shift"):
        drag(page, (35, 20 - lift, 90, 47))
    finish(page)

    turned, pointed, moved = stored(url, shaped)
    assert turned["obb"] == pytest.approx([60, 20, 60, 70, 10, 70, 10, 20])
    assert json.loads(turned["mask"]) == TRIANGLE
    assert pointed["keypoints"] == {
        "nose": pytest.approx([125, 35, 2], abs=0.3),
        "ear": [140, 50, 2],
    }
    assert pointed["attributes"] == {"age": 4.5, "mood": "cross", "wet": True}
    assert masks.bounds(moved["mask"]) == [110, 90, 40, 40]
    (box,) = project.find(where="mood = cross and oriented").items[0]["boxes"]
    assert box["angle"] == pytest.approx(16, abs=0.01)


def test_shapes_and_attributes_are_filtered(project, shaped):
    assert found(project, "mask") == found(project, "mask_by = human") == [[10, 20], [10, 90]]
    assert found(project, "mask_by = machine or oriented") == []
    assert found(project, "colour = Black") == [[10, 20]]
    assert found(project, "wet and age > 2 and keypoints = 2") == [[110, 20]]
    assert found(project, "colour = none and mask") == [[10, 90]]


def test_two_edits_of_one_mask_conflict_and_a_broken_one_is_refused(project, shaped, team):
    first, second = team()
    cards = first.open(shaped), second.open(shaped)

    def reply(card, mask):
        (box,) = (one for one in card["boxes"] if one["box"] == [10, 90, 50, 130])
        return {"ticket": card["ticket"], "boxes": [box | {"extras": {"mask": mask}}]}

    for broken in (
        "[[1,2,3]]",
        "{}",
        '{"size":[9,9],"counts":[81]}',
        block(1, 1, 9, 9)[:-4] + '"}',
    ):
        body = {"request": "a request", "seconds": 1, "replies": [reply(cards[0], broken)]}
        assert (
            "mask in this answer is broken" in first.post("review/answers", **body).json()["error"]
        )
    first.send(reply(cards[0], ours := block(10, 90, 30, 130)))
    second.send(reply(cards[1], theirs := block(30, 90, 50, 130)))
    (conflict,) = second.get("conflicts")
    assert ours in [one["mask"] for one in conflict["theirs"]["boxes"]]
    choice = {"conflict": conflict["id"], "keep": "mine", "version": conflict["version"]}
    request = second.ask("resolve", **choice)

    def shapes():
        return [
            one.get("mask") for one in first.post("browse/shapes", ids=[shaped]).json().values()
        ]

    assert (theirs in shapes(), ours in shapes(), len(shapes())) == (True, False, 3)
    second.ask("undo", undoes=request)
    assert ours in shapes()


def test_the_report_draws_shapes_and_says_who_made_a_mask(project, photos, shaped):
    Image.new("RGB", SIZE, "white").save(photos / "b.png")
    file = write_coco(
        photos / "found.json", {"b.png": [("cat", (5, 5, 45, 45))], "a.png": []}, ["cat"]
    )
    coco = json.loads(file.read_bytes())
    coco["annotations"][0] |= {"score": 0.9, "segmentation": json.loads(block(5, 5, 45, 45))}
    file.write_text(json.dumps(coco))
    project.add(file, as_="machine")
    project.label()
    report = (project.folder / REPORT_NAME).read_text("utf-8")
    assert '<path class="mask" d="M10.1 20 60 20 35 70.5Z"/>' in report
    assert '<path class="keypoints" d="M120 30h0M140 50h0"/>' in report
    assert [report.count(f"A {who} made its mask") for who in ("person", "machine")] == [2, 1]
    (item,) = project.find(where="mask_by = machine").items
    with closing(Browser(project.folder)) as browser:
        assert [one.mask_by for one in browser.shapes([item["id"]]).values()] == ["machine"]
        project.pick(2, strategy="audit")
        assert browser.shapes([item["id"]]) == {}
