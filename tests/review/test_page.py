import numpy as np
import pytest
from playwright.sync_api import expect

from labelwright.annotations.answers import row_labels
from labelwright.store.workspace import open_workspace
from tests.blobs import RED, SIZE, draw
from tests.review.reviewers import BOX, OTHER, THIRD, Reviewer, by_people, exported

expect.set_options(timeout=20_000)


def sit_down(page, url, name="first"):
    page.goto(url.replace("/?", "/static/index.html?"))
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")


def dealt(page):
    """An answered card stays on screen, deaf to keys, until the server has dealt the next."""
    page.wait_for_function("() => !document.querySelector('#view').inert")


def press(page, *keys):
    for key in keys:
        dealt(page)
        page.keyboard.press(key)


def title(page):
    dealt(page)
    page.wait_for_function("() => document.querySelector('.stage img')?.naturalWidth")
    return page.locator(".panel h1").get_attribute("title")


def on_screen(page, x, y):
    frame = page.locator(".stage img").bounding_box()
    return frame["x"] + x * frame["width"] / SIZE[0], frame["y"] + y * frame["height"] / SIZE[1]


def drag(page, box, **options):
    page.mouse.move(*on_screen(page, *box[:2]))
    page.mouse.down(**options)
    page.mouse.move(*on_screen(page, *box[2:]), steps=2)
    page.mouse.up(**options)


def saved(page):
    expect(page.locator("#saving")).to_have_text("Saved")


@pytest.fixture
def picture(project, scene, serve, page):
    """The name of the first image, open in the page."""
    project.pick(2)
    sit_down(page, serve().url)
    return title(page)


def test_boxes_are_moved_resized_renamed_and_drawn_at_any_zoom(project, page, picture):
    expect(page.locator(".boxes .yes")).to_have_count(0)
    page.mouse.click(*on_screen(page, 120, 60))
    expect(page.locator(".boxes .selected")).to_contain_text("Low confidence.")
    drag(page, (120, 60, 130, 65))
    drag(page, (160, 125, 165, 115))
    press(page, "3", "Shift+ArrowLeft", "Escape", "2")
    before = page.locator(".stage img").bounding_box()
    press(page, "+")
    drag(page, (80, 80, 80, 60), button="right")
    after = page.locator(".stage img").bounding_box()
    assert after["width"] == pytest.approx(1.25 * before["width"], abs=1)
    drag(page, THIRD)
    press(page, "r", "Enter")
    saved(page)
    image = exported(project)[picture]
    assert image["boxes"] == {("blue", (109, 45, 164, 115)), ("green", THIRD)}
    assert image["absent"] == {"red"}


def test_undecided_boxes_need_a_second_enter_and_undo_takes_it_back(project, page, picture):
    press(page, "Enter")
    expect(page.locator("#toast")).to_contain_text("undecided")
    press(page, "Enter")
    expect(page.locator("#progress")).to_have_text("1 of 2")
    assert exported(project)[picture]["boxes"] == set()
    press(page, "u")
    expect(page.locator("#progress")).to_have_text("0 of 2")
    assert title(page) == picture
    press(page, "n", "u", "a", "p")
    saved(page)
    assert exported(project, only="human", gaps="partial")[picture]["partial"] >= {"red", "green"}


def test_a_lost_connection_is_shown_and_the_work_is_kept(project, page, picture):
    page.route("**/api/answers", lambda route: route.abort())
    press(page, "a", "Enter")
    expect(page.get_by_role("alert")).to_contain_text("1 answer is kept")
    expect(page.locator("#saving")).to_have_text("Not saved")
    second = title(page)
    press(page, "y")
    page.reload()
    assert title(page) == second != picture
    expect(page.locator(".boxes .yes")).to_have_count(1)
    page.unroute("**/api/answers")
    saved(page)
    assert by_people(exported(project)[picture]) >= {"red", "green"}
    press(page, "a", "Enter")
    expect(page.get_by_text("Your queue is done")).to_be_visible()


def test_a_click_is_boxed_by_the_segmenter(project, page, picture, monkeypatch):
    class Clicker:
        def embed(self, view):
            return view.size

        def boxes_at(self, size, x, y):
            return np.array([[x - reach, y - reach, x + reach, y + reach] for reach in (0.2, 0.1)])

    monkeypatch.setattr("labelwright.review.pixels._open_clicker", lambda workspace: Clicker())
    press(page, "r", "s")
    page.mouse.click(*on_screen(page, 80, 105))
    expect(page.locator(".boxes .yes")).to_have_count(1)
    page.mouse.click(*on_screen(page, 80, 105))
    press(page, "Enter")
    saved(page)
    assert exported(project)[picture]["boxes"] == {("red", (60, 90, 100, 120))}


def test_the_grid_saves_only_what_was_decided(project, scene, serve, page):
    project.pick(2)
    sit_down(page, serve().url)
    page.get_by_role("button", name="Crops").click()
    name = page.locator(".bar mark").inner_text()
    expect(page.locator(".crops .open")).to_have_count(2)
    press(page, "n", "Enter")
    expect(page.locator(".bar mark")).not_to_have_text(name)
    other = page.locator(".bar mark").inner_text()
    page.locator(".crops figure").first.click()
    press(page, "a", "Enter")
    saved(page)
    images = exported(project).values()
    assert sorted(name in dict(image["boxes"]) for image in images) == [False, True]
    assert [by_people(image) for image in images] == [{other}, {other}]


def test_a_blind_disagreement_is_ruled_on_and_names_stay_text(project, photos, label, serve, page):
    markup = "<img src=x onerror=fail()>"
    draw(photos / f"{markup}.png", (RED, BOX))
    label(classes=["red", markup])
    project.pick(1, strategy="audit", overlap=2)
    url = serve().url
    second = Reviewer(url, markup)
    second.finish(second.next(), ("red", BOX), (markup, OTHER))
    sit_down(page, url)
    assert title(page) == f"{markup}.png"
    expect(page.locator(".panel h1")).to_contain_text("Blind")
    expect(page.locator(".box")).to_have_count(0)
    drag(page, BOX)
    press(page, "Enter")
    page.get_by_role("button", name="Go to disputes").click()
    expect(page.locator(".boxes .selected")).to_contain_text(f"{markup}: has this box")
    title(page)
    press(page, "Enter")
    expect(page.locator("#toast")).to_contain_text("still in dispute")
    press(page, "n", "Enter")
    expect(page.get_by_text("No disputes are waiting")).to_be_visible()
    assert project.eval().objects == 1


def test_rows_are_queued_answered_and_ruled_on(project, rows, serve, page):
    spam = next(row for row in project.pick(6, overlap=2).items if int(row) % 2)
    url = serve().url
    second = Reviewer(url, "second")
    for card in iter(lambda: second.next("rows"), None):
        name = "ham" if card["ticket"]["item"] == spam else card["ticket"]["name"]
        second.send({"ticket": card["ticket"], "label": name})
    sit_down(page, url)
    for done in range(7, 13):
        expect(page.locator(".votes")).to_contain_text("x")
        press(page, "y")
        expect(page.locator("#progress")).to_have_text(f"{done} of 12")
    page.get_by_role("button", name="Go to disputes").click()
    expect(page.locator("article")).to_contain_text(f"<b>now</b> {spam}")
    press(page, "/", "s", "p", "Enter")
    page.get_by_role("button", name="Back to the queue").click()
    page.get_by_role("button", name="Queue 50 more").click()
    expect(page.locator("#progress")).to_have_text("12 of 46")
    with open_workspace(project.folder, "read") as workspace:
        labels = dict(row_labels(workspace)["item", "label"].rows())
    assert labels == {row: ("ham", "spam")[int(row) % 2] for row in labels}
    assert len(labels) == 6
