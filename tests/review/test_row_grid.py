"""Grids of one class, and multi-label rows, in a browser: nothing unseen is ever confirmed."""

import pytest
from PIL import Image
from playwright.sync_api import expect

from labelwright.review.service import ReviewService
from tests.review.browsing import press, ready, saved
from tests.web import visit


def by_people(project):
    table = project.labels()
    return dict(table.filter(origin="human")["id", "label"].rows())


def tiles(page):
    ready(page)
    return page.locator("button[data-verdict]")


def test_a_grid_confirms_all_but_the_odd_ones_and_can_be_undone(project, rows, serve, page):
    visit(page, serve().url, "/review")
    assert ready(page) == "Grid of ham"
    ids = [text.split()[-1] for text in tiles(page).all_inner_texts()]
    tiles(page).nth(5).click()
    tiles(page).nth(6).click()
    press(page, "2", "ArrowRight", "n", "s", "2", "u")
    tiles(page).nth(0).click()
    expect(page.get_by_test_id("verdicts")).to_contain_text("15 to confirm")
    page.reload()
    tiles(page).nth(0).click()
    press(page, "Enter")
    expect(page.get_by_test_id("progress")).to_have_text("18 of 40")
    wanted = dict.fromkeys(ids[1:8] + ids[9:], "ham") | dict.fromkeys(ids[5:7], "spam")
    assert by_people(project) == wanted | {ids[7]: None}
    assert project.explain(ids[7]).reason == "it is of none of the classes"

    press(page, "u")
    expect(page.get_by_test_id("progress")).to_have_text("0 of 40")
    assert by_people(project) == {}


def test_a_missing_image_or_a_cut_text_is_not_confirmed(project, tmp_path, serve, page):
    texts = ["short", "short too", "W\n" * 80]
    for number in range(3):
        Image.effect_noise((40, 30 + number), 80).save(tmp_path / f"{number}.png")
    lines = [f'{n},{n}.png,"{text}"' for n, text in enumerate(texts)]
    (tmp_path / "rows.csv").write_text("\n".join(["id,image,text", *lines]))
    project.label(tmp_path / "rows.csv", classes="a,b", sources={"all": lambda row: "a"})
    page.route(lambda url: "&item=1&" in url, lambda route: route.fulfill(status=404))
    visit(page, serve().url, "/review")
    press(page, "Enter")
    expect(page.get_by_text("No guesses are left for a grid")).to_be_visible()
    assert by_people(project) == {"0": "a"}


def test_no_grid_shows_a_row_that_must_be_answered_blind_or_alone(project, rows, team):
    apart = [*project.pick(6, strategy="audit").items, *project.pick(4, overlap=2).items]
    project.pick(3)
    first, second = team()
    grids = [first.next("grid"), second.next("grid")]
    shown = [tile["ticket"] for grid in grids for tile in grid["tiles"]]
    assert len({ticket["item"] for ticket in shown} - set(apart)) == len(shown) == 30
    assert first.next("grid") is None
    first.send(*({"ticket": ticket, "label": ticket["name"]} for ticket in shown))
    assert project.status().review.waiting == 10
    assert "grid" not in ReviewService(project.folder, blind=True).overview().views


@pytest.fixture
def tagged(project, tmp_path):
    lines = [f"{n},{'late ' * (n % 2)}{'rude ' * (n < 4)}trip {n}" for n in range(8)]
    (tmp_path / "rows.csv").write_text("\n".join(["id,text", *lines]))
    rule = {"late": lambda row: {"delay": "late" in row.text}}
    project.label(
        tmp_path / "rows.csv", classes="delay,staff,price", multi_label=True, sources=rule
    )


def test_a_multi_label_row_is_answered_class_by_class(project, tagged, serve, page):
    def people():
        rows = project.dataset(only="human").select("id", "^is_.*$").rows()
        return {id: tuple(verdicts) for id, *verdicts in rows}

    url = serve().url
    visit(page, url, "/review")
    tiles(page).filter(has_text="trip 3").click()
    press(page, "Enter")
    expect(page.get_by_test_id("progress")).to_have_text("4 of 4")
    assert people() == {id: (int(id != "3"), None, None) for id in "1357"}

    visit(page, url, "/item/1")
    press(page, "2", "Shift+3", "1", "u")
    expect(page.get_by_test_id("verdicts")).to_have_text("delay, staff · 0 absent · 1 unknown")
    press(page, "Enter")
    expect(page.get_by_role("checkbox", name="staff")).to_contain_text("by people")
    saved(page)
    assert people()["1"] == (1, 1, None)
