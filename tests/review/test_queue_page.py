"""The queue and item pages in a browser: no answer is lost, and none is invented."""

import pytest
from playwright.sync_api import expect

from labelwright.annotations.answers import consensus_by_item
from labelwright.store.workspace import open_workspace
from tests.blobs import RED, draw
from tests.review.browsing import press, press_twice, ready, saved, verdicts
from tests.review.reviewers import BOX, OTHER, THIRD, Reviewer, by_people, exported
from tests.web import visit

ANSWERS = "**/api/review/answers"


@pytest.fixture
def url(project, scene, serve, page):
    """The address of a server whose queue of two images is open in the page."""
    project.pick(2)
    address = serve().url
    visit(page, address, "/review")
    return address


def progress(page, text):
    expect(page.get_by_test_id("progress")).to_have_text(text)


def showing(page, title):
    expect(page.locator("[data-item][data-ready]")).to_have_attribute("data-item", title)


def labels(project):
    with open_workspace(project.folder, "read") as workspace:
        return {item: one.opinion.label for item, one in consensus_by_item(workspace).items()}


def test_undo_withdraws_one_answer_and_no_reload_loses_work(project, page, url):
    first = ready(page)
    press(page, "a", "Enter")
    progress(page, "1 of 2")
    second = ready(page)
    press(page, "r", "Enter")
    progress(page, "2 of 2")
    page.get_by_role("button", name="Recent").click()
    page.get_by_role("menuitem", name=f"Take back {first}").click()
    progress(page, "1 of 2")
    assert exported(project)[second]["boxes"] == set()

    page.reload()
    assert (ready(page), set(verdicts(page).values())) == (first, {"confirmed"})
    press(page, "u", "u")
    expect(page.get_by_text("Nothing has been answered since")).to_be_visible()
    press(page, "r", "Enter")
    expect(page.get_by_text("Your queue is done")).to_be_visible()
    page.keyboard.press("u")
    assert (ready(page), set(verdicts(page).values())) == (first, {"rejected"})
    progress(page, "1 of 2")


def test_no_double_or_held_press_answers_the_next_blind_image(project, truth, serve, page):
    project.pick(6, strategy="audit")
    visit(page, serve().url, "/review")
    assert ".png" not in ready(page)
    press_twice(page, "Enter")

    shown = ready(page)
    page.keyboard.down("Enter")
    expect(page.locator("[data-ready][data-item]")).not_to_have_attribute("data-item", shown)
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")

    shown = ready(page)
    page.get_by_role("button", name="Nothing else here").click()
    expect(page.locator("[data-ready][data-item]")).not_to_have_attribute("data-item", shown)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.dispatch_event("body", "keydown", {"key": "Enter", "isComposing": True})
    saved(page)
    assert project.status().review.gold == 3


def test_enter_never_passes_the_warning_or_answers_an_unseen_image(project, page, url):
    press(page, "Enter", "Enter")
    expect(page.get_by_role("alert").filter(has_text="undecided")).to_be_visible()
    page.route("**/api/picture*", lambda route: route.abort())
    page.reload()
    expect(page.get_by_text("This image can't be shown")).to_be_visible()
    for key in ("r", "Enter", "p"):
        page.keyboard.press(key)
    saved(page)
    assert project.status().review.answered == 0


def test_boxes_confirmed_in_crops_outlast_a_half_edited_image(project, page, url):
    title = ready(page)
    press(page, "y")
    page.get_by_role("tab", name="Crops").click()
    for done in (2, 4, 5):
        expect(page.get_by_role("button", name="Crop 1: undecided")).to_be_visible()
        press(page, "a", "Enter")
        progress(page, f"{done} of 5")
    page.get_by_role("button", name="Go to images").click()
    showing(page, title)
    press(page, "r", "Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("With your answer")).to_contain_text("Rejected")
    page.keyboard.press("Enter")
    assert by_people(exported(project)[title]) >= {"red", "green"}
    dialog.get_by_role("button", name="Use my answer").click()
    expect(dialog).to_be_hidden()
    assert len(exported(project)[title]["boxes"]) == 1


def test_an_offline_answer_is_kept_and_overwrites_no_newer_one(project, page, url):
    title = ready(page)
    page.route(ANSWERS, lambda route: route.abort())
    press(page, "a", "Enter")
    expect(page.get_by_role("alert").filter(has_text="keeps 1 answer")).to_be_visible()
    expect(page.get_by_test_id("save-state")).to_have_text("Not saved")
    other = Reviewer(url, "second")
    other.finish(other.open(project.explain(title).item), ("blue", THIRD))
    page.reload()
    expect(page.get_by_test_id("save-state")).to_have_text("Not saved")
    page.unroute(ANSWERS)
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("As it is now")).to_contain_text("second")
    dialog.get_by_role("button", name="Decide later").click()
    assert exported(project)[title]["boxes"] == {("blue", THIRD)}
    page.get_by_role("button", name="1 conflict").click()
    dialog.get_by_role("button", name="keep their new boxes").click()
    expect(dialog).to_be_hidden()
    assert exported(project)[title]["boxes"] > {("blue", THIRD), ("red", BOX)}


def test_a_draft_is_not_called_saved_early_and_outlasts_a_skip(project, page, url):
    title = ready(page)
    page.route("**/api/review/draft", lambda route: route.abort())
    press(page, "n")
    expect(page.get_by_test_id("save-state")).to_have_text("Not saved")
    edited = verdicts(page)
    press(page, "k")
    page.unroute("**/api/review/draft")
    saved(page)
    page.get_by_role("tab", name="Later 1").click()
    showing(page, title)
    assert verdicts(page) == edited
    assert project.status().review.answered == 0


def test_a_refused_answer_comes_back_with_its_edits(project, page, url):
    title = ready(page)
    page.route(ANSWERS, lambda route: route.fulfill(status=400, json={"error": "It is wrong."}))
    press(page, "a", "Enter")
    expect(page.get_by_role("alert").filter(has_text="It is wrong.")).to_be_visible()
    showing(page, title)
    page.unroute(ANSWERS)
    press(page, "Enter")
    saved(page)
    assert by_people(exported(project)[title]) >= {"red", "green"}


def test_a_new_name_and_a_closed_tab_free_the_items(project, browser, page, url):
    ready(page)
    page.get_by_role("button", name="first").click()
    page.get_by_label("Your name").fill("second")
    page.keyboard.press("Enter")
    press(page, "a", "Enter")
    progress(page, "1 of 2")
    left = ready(page)
    with browser.new_context() as context:
        other = context.new_page()
        visit(other, url, "/review", reviewer="third")
        expect(other.get_by_text("open on another page")).to_be_visible()
        page.close()
        other.reload()
        showing(other, left)
    assert [one.name for one in project.status().review.reviewers] == ["second"]


def test_the_grid_saves_only_what_was_decided(project, page, url):
    press(page, "v")
    expect(page.locator("[data-verdict=undecided]")).to_have_count(2)
    name = ready(page)
    press(page, "n")
    page.reload()
    expect(page.get_by_text("0 yes, 1 no, 1 undecided")).to_be_visible()
    press(page, "Enter")
    progress(page, "1 of 5")
    images = exported(project).values()
    assert sorted(name in dict(image["boxes"]) for image in images) == [False, True]


def test_an_image_is_corrected_and_restored_among_its_neighbours(project, scene, serve, page):
    visit(page, serve().url, f"/item/{project.explain('a.png').item}?sort=name")
    expect(page.get_by_role("tabpanel")).to_contain_text("detector")
    press(page, "a", "Enter")
    page.get_by_role("tab", name="History").click()
    expect(page.locator("[data-change]")).to_have_count(1)
    ready(page)
    page.get_by_role("treeitem").filter(has_text="green").click()
    press(page, "n", "Enter")
    expect(page.locator("[data-change]").first).to_contain_text("Rejected green (1)")
    page.get_by_role("button", name="Restore").click()
    expect(page.locator("[data-change]")).to_have_count(3)
    assert verdicts(page) == {"red": "confirmed", "green": "confirmed"}
    assert project.status().review.answered == 1

    expect(page.get_by_test_id("position")).to_have_text("1 of 2")
    press(page, "]")
    showing(page, "b.png")
    page.get_by_role("button", name="Exclude").click()
    expect(page.get_by_role("button", name="Bring back")).to_be_visible()
    assert list(exported(project)) == ["a.png"]
    page.go_back()
    showing(page, "a.png")


def test_a_blind_disagreement_is_ruled_on_and_names_stay_text(project, photos, label, serve, page):
    markup = "<img src=x onerror=fail()>"
    draw(photos / f"{markup}.png", (RED, BOX))
    label(classes=["red", markup])
    project.pick(1, strategy="audit", overlap=2)
    url = serve().url
    second = Reviewer(url, markup)
    second.finish(second.next(), (markup, OTHER))
    visit(page, url, "/review")
    assert verdicts(page) == {}
    press(page, "Enter")
    page.get_by_role("button", name="Rule on 1 dispute").click()
    expect(page.get_by_role("region", name="Selected box")).to_contain_text(
        f"{markup}: has this box"
    )
    press(page, "Enter")
    expect(page.get_by_text("still in dispute")).to_be_visible()
    press(page, "y", "Enter")
    expect(page.get_by_text("No disputes are waiting")).to_be_visible()
    (ruled,) = project.explain(f"{markup}.png").datasets
    assert (ruled["kind"], [box["class"] for box in ruled["boxes"]]) == ("gold", [markup])


def test_rows_are_queued_answered_and_ruled_on(project, rows, serve, page):
    url = serve().url
    visit(page, url, "/review?view=rows")
    expect(page.get_by_text("Nothing is queued yet")).to_be_visible()
    odd, *_ = project.pick(2, overlap=2).items
    second = Reviewer(url, "second")
    for card in iter(lambda: second.next("rows"), None):
        ticket = card["ticket"]
        (wrong,) = {"ham", "spam"} - {ticket["name"]}
        second.send({"ticket": ticket, "label": wrong if ticket["item"] == odd else ticket["name"]})
    page.reload()
    press_twice(page, "y")
    progress(page, "3 of 4")
    press(page, "y")
    page.get_by_role("button", name="Rule on 1 dispute").click()
    expect(page.get_by_label("Label")).to_contain_text("second")
    press(page, "/")
    page.get_by_label("Find a class").fill("spa")
    page.dispatch_event("[role=combobox]", "keydown", {"key": "Enter", "isComposing": True})
    page.get_by_label("Find a class").fill("ham")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Queue 50 more").click()
    progress(page, "4 of 42")
    assert (labels(project)[odd], len(labels(project))) == ("ham", 2)


def test_huge_rows_and_failed_storage_stop_nothing_and_answer_once(project, tmp_path, serve, page):
    lines = (f"{number},<b>{number}</b> {'word ' * 60_000}" for number in range(3))
    (tmp_path / "rows.csv").write_text("\n".join(["id,text", *lines]))
    project.init("ham,spam")
    project.add(tmp_path / "rows.csv")
    first, second, _ = project.pick(3, strategy="random").items
    page.add_init_script("IDBObjectStore.prototype.put = () => { throw Error('It is full') }")
    visit(page, serve().url, "/review")
    expect(page.get_by_role("article")).to_contain_text(f"<b>{first}</b>")
    expect(page.get_by_role("button", name="Show more")).to_be_visible()
    press(page, "1")
    expect(page.get_by_role("alert").filter(has_text="It is full")).to_be_visible()
    press(page, "2")
    progress(page, "2 of 3")
    assert labels(project) == {first: "ham", second: "spam"}
