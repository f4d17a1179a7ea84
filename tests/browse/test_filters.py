"""The filter language, sorts and counts, on images, crops, tracks and rows."""

import polars as pl
import pytest

from labelwright.browse.language import FilterError
from labelwright.browse.messages import Query
from labelwright.core.errors import LabelwrightError
from labelwright.store.actions import Action
from labelwright.store.findings import FLAGGED, Findings
from labelwright.store.workspace import open_workspace
from tests.blobs import draw, write_coco
from tests.browse.conftest import BIG, SMALL
from tests.clips import write_pdf
from tests.tracking.scenes import walker, write_detections

EVERY = {"sure", "unsure", "sea/blue", "empty", "new"}


def test_a_filter_selects_what_it_says(scene):
    for where, wanted in {
        "": EVERY,
        "class = red": {"sure", "unsure"},
        "CLASS == RED AND size > 50": {"sure"},  # One box must be both.
        "has(class = red) and has(size > 50)": {"sure", "unsure"},
        "class = red and class = green": set(),
        "class != red": {"sure", "unsure", "sea/blue"},
        "not class = red": {"sea/blue", "empty", "new"},
        "class not in (red, 'green')": {"sea/blue"},
        "class = blue or boxes = 0": {"sea/blue", "empty"},
        "(class = blue or width > 200) and not reviewed": {"sea/blue", "new"},
        "confidence < 0.9 and state = unresolved and source = run": {"unsure"},
        "boxes = none": {"new"},  # Nobody examined it, so it doesn't have no boxes.
        "status = unlabelled or not complete": {"new"},
        "doubt > 0.5": {"unsure"},
        "name contains SURE and name not contains un": {"sure"},
        "name = blue.png": {"sea/blue"},
        "name contains '.*'": set(),
        f"id in ({scene.id('new')}, x)": {"new"},
        "reviewer = nobody or text contains a or track = 1 or split != none": set(),
        "boxes in (0, 1.5, 1e30) or confidence in (none, 0.1) or width = 300.0": {"empty", "new"},
        f"name contains {'é' * 19_000}": set(),
        "boxes < 99999999999999999999999 and queued = false": EVERY - {"new"},
    }.items():
        assert scene.set(where) == wanted, where
    crops = scene.page("not class = red and has(class = red)", view="crops")
    assert [entry.boxes[0].name for entry in crops.entries] == ["green", "green"]
    (entry,) = scene.page("class = red and size > 50").entries
    assert {box.name: box.matches for box in entry.boxes} == {"red": True, "green": False}


def test_a_mistake_is_pointed_at(scene):
    for where, place, suggestion, words in [
        ("clas = red", "clas", "class", "no field"),
        ("doubt > 0 and class = gren", "gren", "green", "no class"),
        ("red", "red", None, "class = red"),
        ("class = traffic light", "light", None, "needs quotes"),
        ("confidence < high", "high", None, "is a number"),
        ("confidence < nan", "nan", None, "is a number"),
        ("name = 'a", "'a", None, "never closed"),
        ("(reviewed", "d", None, "ends too soon"),
        ("class < red", "class", None, "no order"),
        ("boxes", "boxes", None, "not true or false"),
        ("state = rejected", "rejected", None, "explain"),
        ("__import__('os')", "(", None, "Expected"),
        ("not " * 4000 + "gold", "gold", None, "nest"),
        ("gold or " * 100 + "queued", "queued", None, "at most 100"),
        (" " * 20_000 + "gold", "gold", None, "characters"),
    ]:
        with pytest.raises(FilterError, match=words) as raised:
            scene.page(where)
        problem = raised.value.problem
        assert (where[problem.start : problem.end], problem.suggestion) == (place, suggestion)
    assert scene.set("(" * 5000 + "gold" + ")" * 5000) == set()
    with pytest.raises(LabelwrightError, match="Did you mean doubt"):
        scene.page(sort="-dobt")


def test_any_name_can_be_spelled_and_a_parent_stands_for_its_classes(project, photos, browse):
    names = ['5" nail', "and", "none", "P", "p", "traffic light", "caf\u00e9"]
    for number in range(len(names)):
        draw(photos / f"{number}.png", ((9, 9, 9 + number), BIG))
    labels = {f"{number}.png": [(name, BIG)] for number, name in enumerate(names)}
    project.add(write_coco(photos / "labels.json", labels, names), as_="human")
    browsing = browse()
    for number, name in enumerate(names):
        page = browsing.page(facets={"class": [name]})
        assert browsing.names(page.expression) == [str(number)], page.expression
    assert browsing.names("class in (Traffic_Light, cafe\u0301) and dataset != none") == ["5", "6"]
    with (project.folder / "labelwright.yaml").open("w") as settings:
        settings.write(
            "classes: [{name: P, parent: letter, aliases: [big]}, {name: p, parent: letter}]"
        )
    assert (browsing.names("class = letter"), browsing.names("class = big")) == (["3", "4"], ["3"])


def test_sorts_put_doubt_first_and_missing_values_last(scene):
    assert scene.names()[::4] == ["unsure", "new"]
    assert scene.names(sort="-name") == sorted(EVERY, reverse=True)
    assert scene.names(sort="boxes,-name") == ["empty", "sea/blue", "unsure", "sure", "new"]
    assert scene.names("class = red", sort="size") == ["unsure", "sure"]
    assert scene.names("class = green", sort="size") == ["sure", "unsure"]
    crops = scene.page(view="crops", sort="class,-size").entries
    assert [(e.boxes[0].name, e.boxes[0].box) for e in crops[1:]] == [
        *(("green", BIG), ("green", SMALL), ("red", BIG), ("red", SMALL))
    ]
    groups = scene.page(view="crops", sort="-class").groups
    assert [(one.value, one.count) for one in groups] == [("red", 2), ("green", 2), ("blue", 1)]
    ids = [crops[3].id, crops[0].id]
    assert [entry.id for entry in scene.page(view="crops", ids=ids).entries] == ids
    assert scene.names(ids=[scene.id("new"), "x", scene.id("sure")]) == ["new", "sure"]


def test_a_facet_narrows_every_count_but_its_own(scene):
    chosen = {"facets": {"class": ["blue"]}}
    assert scene.counts("class", **chosen) == {"red": 2, "green": 2, "blue": 1}
    assert scene.counts("status", **chosen) == {"labelled": 1}
    assert scene.counts("state") == {"accepted": 3, "unresolved": 1}
    assert scene.counts("state", view="crops") == {"accepted": 4, "unresolved": 1}
    query = Query(where="class = green", ranges={"confidence": (0.9, None)})
    counts = {one.field: one.counts for one in scene.browser.facets(query).histograms}
    assert (counts["confidence"][10], counts["confidence"][19], sum(counts["size"])) == (1, 1, 1)


def test_exclusions_splits_and_findings_show_at_once(scene, project):
    assert scene.set() == EVERY
    sure, unsure = scene.id("sure"), scene.id("unsure")
    with open_workspace(project.folder, "read") as workspace:
        workspace.actions.append(Action("1", "ann", "exclude"), [sure])
        workspace.actions.append(Action("2", "ann", "split", "val"), [unsure])
    assert (scene.set(), scene.set("excluded")) == (EVERY - {"sure"}, {"sure"})
    assert scene.counts("excluded") == {"false": 4, "true": 1}
    assert scene.set("split = val") == {"unsure"}
    found = {
        "item": unsure,
        "finding": "tiny_box",
        **dict(zip(("x1", "y1", "x2", "y2"), SMALL, strict=True)),
    }
    with open_workspace(project.folder, "read") as workspace:
        Findings(workspace).save("{}", pl.DataFrame([found], FLAGGED))
    selected = scene.browser.select(Query(where="finding = tiny_box"))
    assert selected.boxes["item", "class"].rows() == [(unsure, "red")]


def test_tracks_are_listed_and_follow_an_answer(project, tmp_path, browse):
    project.init("person,dog")
    rows = walker(range(1, 21)) + walker(range(11, 21), x=300, y=200)
    info = {"frameRate": 10, "seqLength": 20, "imWidth": 640, "imHeight": 480}
    project.add(write_detections(tmp_path / "walk", rows, **info), as_="machine", covers="person")
    project.label()
    browsing = browse()
    assert browsing.browser.overview().views == {"images": 20, "crops": 30, "tracks": 2}
    first, second = (e.track for e in browsing.page(view="tracks", sort="track").entries)
    assert (first.frames, second.first_frame, second.sequence) == (20, 11, "walk")
    project.review_track(second.track, name="dog")
    selected = browsing.browser.select(Query(view="tracks", where="class = dog and reviewed"))
    assert (selected.tracks["track"].to_list(), selected.boxes.height) == ([second.track], 10)
    assert browsing.counts("class", view="tracks") == {"person": 1, "dog": 1}


def test_pages_are_a_view_before_any_class_is_named(project, photos, browse):
    pages = [[(10, 10, "one")], [(10, 10, "two")]]
    write_pdf(photos / "letter.pdf", pages)
    draw(photos / "photo.png")
    project.add(photos)
    assert browse().browser.overview().views == {"images": 3, "pages": 2, "crops": 0}
    assert browse().counts("status", view="pages") == {"unlabelled": 2}


def test_rows_are_filtered_by_their_own_columns(project, browse):
    rows = {
        "id": ["a", "b", "c", "d"],
        "text": ["Win a prize", "lunch", "a prize to win", "win"],
        "unit price": [5, 20, None, 100],
        "state": ["CA", "NY", "CA", "CA"],
        "day": ["2025-12-31", "2026-01-02", None, "2026-03-01"],
    }
    project.init("ham,spam")
    project.add(pl.DataFrame(rows))
    votes = [(row, source, "spam") for row in "ac" for source in "xy"] + [("b", "x", "ham")]
    project.add(
        pl.DataFrame(votes, ["item", "source", "label"], orient="row"), as_="votes", name="votes"
    )
    project.label()
    browsing = browse()
    assert browsing.names('"unit price" >= 20', sort="-unit price") == ["d", "b"]
    assert browsing.set('"state" = ca and state = unlabelled') == {"d"}
    assert browsing.set("day >= 2026-01-01 and class = none") == {"d"}
    assert browsing.counts('"state"', where="text contains WIN") == {"CA": 3}
    assert browsing.names(text="win a") == ["a", "c"]
    browsing.answer("a", label="ham")
    assert browsing.set("class = ham and reviewer = Ann and origin = human") == {"a"}
    browsing.audit("c")
    assert browsing.set("class = spam or confidence >= 0") == {"b"}
    (found,) = project.find(where="id = c").items
    assert (found["status"], found["class"], found["doubt"]) == ("blind", None, None)
