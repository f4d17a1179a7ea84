"""The index follows the project, is stored, and gives away no blind item's labels."""

import random
import threading

import polars as pl
import pytest

from labelwright.browse.box_reader import BoxReader
from labelwright.browse.messages import Query
from labelwright.store.actions import Action
from labelwright.store.index_files import index_folder
from labelwright.store.workspace import open_workspace
from tests.blobs import BLUE, RED, draw
from tests.browse.conftest import BIG, CORNER, SMALL


def contents(browsing):
    entries = browsing.page(sort="name").entries
    return [e.model_copy(update={"boxes": sorted(e.boxes, key=lambda b: b.id)}) for e in entries]


def test_updates_give_what_a_new_index_gives(scene, project, browse, monkeypatch):
    chance, requests = random.Random(0), []
    for _ in range(12):
        if requests and chance.random() < 0.3:
            with open_workspace(project.folder, "read") as workspace:
                workspace.answers.undo(f"undo{requests[-1]}", "ann", requests.pop())
        else:
            boxes = [
                (chance.choice(["red", "blue"]), box)
                for box in chance.sample([BIG, SMALL, CORNER], 2)
            ]
            complete = chance.choice([(), ("red",), ("red", "green", "blue")])
            name = chance.choice(["sure", "unsure", "new"])
            requests.append(scene.answer(name, *boxes, complete=complete))
        scene.page()
    updated, stored = contents(scene), contents(browse())
    assert any(entry.reviewers == ["ann"] for entry in updated)
    for file in (index_folder(project.folder) / "labels").glob("*.arrow"):
        file.write_bytes(file.read_bytes()[:100])
    monkeypatch.setattr("labelwright.browse.index._ITEMS_AT_ONCE", 2)
    assert updated == stored == contents(browse())


def test_a_stored_index_is_not_built_again(scene, browse, monkeypatch):
    before = contents(scene)
    monkeypatch.setattr(BoxReader, "labels", None)
    assert contents(browse()) == before


def test_new_classes_runs_and_files_are_followed(scene, project, photos, label):
    project.rename_class("red", "crimson")
    assert scene.set("class = crimson") == {"sure", "unsure"}
    project.label()
    assert scene.set("class = crimson") == {"sure", "unsure", "new"}
    project.relocate(photos.rename(photos.with_name("pictor")), old=photos)
    assert len(scene.set("path contains pictor")) == 5


def test_a_large_project_is_browsed_while_its_next_index_is_built(
    scene, project, browse, monkeypatch
):
    monkeypatch.setattr("labelwright.browse.index.QUICK_TO_BUILD", 0)
    live, go, labels = browse(live=True), threading.Event(), BoxReader.labels
    live.page()

    def held_up(self, items, *, whole):
        assert not whole or go.wait(30)
        return labels(self, items, whole=whole)

    monkeypatch.setattr(BoxReader, "labels", held_up)
    project.label()
    assert (live.page().updating, live.set("class = red")) == (True, {"sure", "unsure"})
    live.answer("sure", ("blue", BIG))
    assert live.set("class = red") == {"unsure"}
    go.set()
    while live.page().updating:
        go.wait()
    assert live.set("class = red") == {"unsure", "new"}


def test_an_order_outlasts_answers_and_runs(scene, project):
    query = Query(where="not reviewed")
    order, before = scene.browser.page(query).order, scene.names("not reviewed")
    crops = scene.page("class = green", view="crops")
    scene.answer("unsure", ("blue", BIG))
    scene.answer("sure")
    after = scene.page("class = green", view="crops", order=crops.order).entries
    assert [(entry.boxes[0].name, entry.gone) for entry in after] == [
        ("blue", False),
        ("green", True),
    ]
    project.label()
    assert scene.names("not reviewed", order=order) == before
    around = scene.browser.neighbours(query, scene.id("unsure"), order)
    assert (around.position, around.previous, around.next.id) == (0, None, scene.id(before[1]))
    assert scene.browser.neighbours(query, scene.id("unsure")).position is None
    assert scene.browser.select(query, order=order).total == 3
    among_crops = scene.browser.neighbours(Query(view="crops", sort="name"), scene.id("sea/blue"))
    assert (among_crops.previous.name, among_crops.next.name) == ("new.png", "unsure.png")


@pytest.mark.parametrize("view", ["images", "crops"])
def test_nothing_tells_two_blind_images_apart(project, photos, label, browse, view):
    draw(photos / "x" / "a.png", (RED, BIG), ((0, 128, 0), SMALL))
    draw(photos / "b.png")
    draw(photos / "c.png", (BLUE, CORNER))
    label(learn=False)
    browsing = browse()
    earlier = browsing.page(view=view).order
    queue = browsing.audit("x/a", "b")
    fields = browsing.browser.overview().fields
    blind = [e for e in browsing.page(view=view, order=earlier).entries if e.name != "c.png"]
    assert {entry.name for entry in blind} == ({"a.png", "b.png"} if view == "images" else set())
    assert len({e.model_dump_json(exclude={"id", "item", "name"}) for e in blind}) < 2
    for field in (one for one in fields if one.name not in ("id", "name", "path")):
        tests = {"number": ["> 0", "< 1"], "choice": [f"= {v}" for v in field.values], "flag": [""]}
        for test in [*tests.get(field.type, []), "= none"]:
            found = browsing.set(f"{field.name} {test}", view=view)
            assert ("a" in found) == ("b" in found), (field.name, test)
        orders = [
            browsing.names("status = blind", view=view, sort=s + field.name) for s in ("", "-")
        ]
        assert orders[0] == orders[1], field.name
    assert browsing.counts("class", view=view) == {"blue": 1, "red": 0, "green": 0}
    assert sum(len(item["boxes"]) for item in project.find().items) == 1
    with open_workspace(project.folder, "read") as workspace:
        workspace.actions.append(Action("1", "ann", "exclude"), [browsing.id("x/a")])
        assert browsing.set("excluded and status = blind") == {"a"}
        workspace.actions.append(Action("2", "ann", "include"), [browsing.id("x/a")])
    browsing.answer("x/a", ("blue", BIG), queue=queue)
    assert browsing.set("queued") == {"b"}
    assert browsing.set("gold and class = blue and origin = gold", view=view) == {"x/a"}


def test_a_blind_server_shows_only_peoples_labels(scene, browse):
    scene.answer("sure", ("blue", BIG))
    scene.answer("unsure", ("blue", CORNER), complete=())
    assert browse(blind=True).names(view="crops") == ["sure"]


def test_the_copies_of_a_blind_row_are_blind(project, browse):
    project.init("ham,spam")
    project.add(pl.DataFrame({"id": ["a", "b", "c"], "text": ["win", "win", "lunch"]}))
    browsing = browse()
    browsing.audit("b")
    assert browsing.set("status = blind") == {"a", "b"}
