"""The gallery in a browser: each view, its filters, its selection and its actions."""

import re

from PIL import Image

from tests.blobs import RED, draw, write_coco
from tests.review.browsing import expect
from tests.review.reviewers import BOX
from tests.tracking.scenes import walker, write_detections
from tests.web import visit


def tiles(page):
    return page.get_by_role("listbox", name="Results").get_by_role("option")


def settled(page, summary):
    expect(page.locator("[role=status]", has_text=summary)).to_be_visible()
    expect(page.locator("[inert]")).to_have_count(0)


def choose(page, *places):
    for place in places:
        tiles(page).nth(place).locator("[data-check]").click()
        expect(tiles(page).nth(place)).to_have_attribute("aria-selected", "true")


def act(page, key, says):
    expect(page.get_by_role("toolbar", name="Actions")).to_be_visible()
    page.keyboard.press(key)
    expect(page.get_by_text(says)).to_be_visible()


def done(page, says):
    expect(page.get_by_text(says, exact=True)).to_be_visible()
    expect(page.get_by_role("toolbar", name="Actions")).to_be_hidden()


def test_the_sidebar_the_search_bar_and_the_address_are_one_filter(page, scene, serve):
    visit(page, serve().url, "/browse")
    settled(page, "2 images 5 boxes")
    expect(tiles(page).locator("rect[data-state=unresolved]")).to_have_count(2)
    blue, search = page.get_by_role("checkbox", name="blue"), page.get_by_label("Search or filter")
    blue.click()
    settled(page, "1 image 1 box")
    expect(page.get_by_role("button", name="class = blue", exact=True)).to_be_visible()
    page.go_back()
    expect(blue).not_to_be_checked()

    search.fill("clas = blue")
    search.press("Enter")
    page.get_by_role("button", name="Use class").click()
    search.press("Enter")
    expect(blue).to_be_checked()
    page.get_by_label("Clear the search and filters").click()
    settled(page, "2 images 5 boxes")

    bars = page.get_by_role("img", name="Histogram of confidence")
    bars.drag_to(bars, source_position={"x": 2, "y": 20}, target_position={"x": 160, "y": 20})
    settled(page, "2 images 2 boxes")
    search.fill("b.png")
    search.press("Enter")
    expect(page).to_have_url(re.compile("where=confidence.*text=b.png"))
    page.reload()
    settled(page, "1 image 1 box")


def test_actions_on_images_and_crops_and_their_undo_after_a_reload(page, project, scene, serve):
    visit(page, serve().url, "/browse?view=crops", reviewer=None)
    expect(page.get_by_role("heading", name="green 2")).to_be_visible()
    page.get_by_role("heading", name="green 2").get_by_role("button").click()
    act(page, "a", "Who is making this change?")
    page.get_by_label("Your name").fill("Ann")
    page.keyboard.press("Enter")
    done(page, "Confirmed 2 boxes on 2 images.")
    expect(tiles(page).get_by_label("From a person")).to_have_count(2)
    page.reload()
    settled(page, "5 crops")
    page.keyboard.press("Control+z")
    done(page, "Undone: Confirmed 2 boxes on 2 images.")
    expect(tiles(page).get_by_label("From a person")).to_have_count(0)

    choose(page, 0)
    act(page, "c", "New class for the boxes")
    page.keyboard.type("gree")
    page.keyboard.press("Enter")
    done(page, 'Renamed 1 box on 1 image to "green".')
    choose(page, 4)
    page.keyboard.press("r")
    done(page, "Rejected 1 box on 1 image.")
    expect(tiles(page).nth(4)).to_contain_text("Removed")

    page.get_by_text("Images", exact=True).click()
    settled(page, "2 images 4 boxes")
    choose(page, 0)
    page.get_by_role("button", name="Split", exact=True).last.click()
    page.get_by_role("menuitem", name="test").click()
    done(page, "Moved 1 image to test.")
    choose(page, 1)
    page.keyboard.press("q")
    done(page, "Queued 1 image for review.")
    page.keyboard.press("Control+a")
    act(page, "e", "Exclude 2 images?")
    assert project.status().excluded == 0
    page.get_by_role("button", name="Exclude 2 images").click()
    done(page, "Excluded 2 images.")
    page.get_by_role("checkbox", name="excluded").click()
    expect(page).to_have_url(re.compile("where=excluded"))
    settled(page, "2 images")
    choose(page, 0)
    page.get_by_role("button", name="Include").click()
    done(page, "Brought back 1 image.")
    assert project.status().excluded == 1


def test_rows_are_chosen_by_keys_and_an_open_one_leads_back_to_its_place(page, rows, serve):
    visit(page, serve().url, "/browse?sort=id")
    expect(tiles(page).nth(1)).to_contain_text("win a free prize <b>now</b> 001")
    for key in ("ArrowDown", "Shift+ArrowDown", "Shift+ArrowDown"):
        page.keyboard.press(key)
    expect(page.get_by_text("3 selected")).to_be_visible()
    page.keyboard.press("a")
    done(page, "Confirmed 3 rows.")
    choose(page, 3)
    page.keyboard.press("End")
    page.get_by_role("option", name="039").click(modifiers=["Shift"])
    expect(page.get_by_text("37 selected")).to_be_visible()
    act(page, "a", re.compile(r"You have not seen \d+ of the 37"))
    page.get_by_role("button", name="Cancel").click()
    page.get_by_label("Clear the selection").click()
    row = page.get_by_role("option", name="035")
    place = row.bounding_box()
    row.click()
    expect(page).to_have_url(re.compile(r"/item/.*sort=id"))
    expect(row).to_be_hidden()
    page.go_back()
    expect(row).to_be_in_viewport()
    assert row.bounding_box() == place


def test_a_million_results_scroll_to_their_end(page, project, photos, tmp_path, serve):
    draw(photos / "a.png", (RED, BOX))
    project.add(write_coco(tmp_path / "a.json", {"a.png": []}, ["red"]), images=photos)

    def many(route):
        asked = route.request.post_data_json
        reply = route.fetch(post_data={**asked, "offset": 0}).json()
        numbers = range(asked["offset"], asked["offset"] + asked["limit"])
        entries = [{**reply["entries"][0], "name": f"n{number}"} for number in numbers]
        route.fulfill(json={**reply, "total": 1_000_000, "entries": entries})

    page.route("**/api/browse/page", many)
    visit(page, serve().url, "/browse")
    grid = page.get_by_role("listbox", name="Results")
    grid.evaluate("grid => grid.scrollTo(0, grid.scrollHeight)")
    expect(page.get_by_role("option", name="n999999")).to_be_in_viewport()
    assert tiles(page).count() < 60


def test_pages_that_nobody_examined_are_not_called_empty(page, project, photos, serve):
    first, second = (Image.new("RGB", (60, 80), colour) for colour in ("white", "grey"))
    first.save(photos / "scan.pdf", save_all=True, append_images=[second])
    project.init("date")
    project.add(photos)
    visit(page, serve().url, "/browse?view=pages")
    expect(tiles(page)).to_contain_text(["Not examined"] * 2)
    narrow = tiles(page).first.bounding_box()["width"]
    page.keyboard.press("+")
    expect(tiles(page).first).not_to_have_css("width", f"{narrow:g}px")


def test_tracks_are_listed_and_a_missing_image_says_so(page, project, tmp_path, serve):
    project.init("person")
    info = {"frameRate": 10, "seqLength": 20, "imWidth": 640, "imHeight": 480}
    file = write_detections(tmp_path / "walk", walker(range(1, 21)), "det.txt", **info)
    project.add(file, as_="machine", covers="person")
    project.label()
    visit(page, serve().url, "/browse?view=tracks")
    expect(tiles(page)).to_contain_text([re.compile("Image missing.*person.*walk.*20 frames")])
    choose(page, 0)
    page.keyboard.press("r")
    done(page, "Rejected 1 track.")
    assert project.tracks()["right"].to_list() == [False]
