"""Opening any item, correcting it, and what becomes of an answer that arrives late."""

import sqlite3
from contextlib import closing

import httpx
import pytest

from labelwright.annotations.answers import consensus_by_item
from labelwright.classification.human_labels import copies_of
from labelwright.store import database
from labelwright.store.workspace import open_workspace
from tests.blobs import write_coco
from tests.review.reviewers import BOX, OTHER, THIRD, Reviewer, exported


def id_of(project, name):
    return project.explain(name).item


def boxes(project, name):
    return {(one["class"], tuple(one["box"])) for one in project.explain(name).current}


def resolve(reviewer, keep):
    (conflict,) = reviewer.get("conflicts")
    return reviewer.ask("resolve", conflict=conflict["id"], version=conflict["version"], keep=keep)


def test_any_image_is_corrected_alone_and_an_earlier_answer_is_restored(project, scene, team):
    project.pick(2)
    first, second = team()
    for card in iter(first.next, None):
        first.finish(card, ("red", BOX))
    item = id_of(project, "a.png")
    renaming = second.finish(second.open(item), ("blue", BOX))
    first.finish(first.open(item), ("blue", BOX), ("green", THIRD))
    assert boxes(project, "a.png") == {("blue", BOX), ("green", THIRD)}
    assert exported(project)["b.png"]["boxes"] == {("red", BOX)}
    assert project.status().review.disputed == 0

    history = first.get("history", id=item)
    assert [(one["reviewer"], one["summary"]) for one in history["changes"]] == [
        ("first", ["Confirmed green (1)"]),
        ("second", ["Renamed to blue (1)"]),
        ("first", ["Confirmed red (1)", "Said that there is nothing else"]),
    ]
    second.ask("undo", undoes=renaming)
    assert boxes(project, "a.png") == {("blue", BOX), ("green", THIRD)}
    asked = {"item": item, "change": history["changes"][-1]["id"], "request": "a-restore"}
    assert first.post("review/restore", version=history["version"], **asked).status_code == 409
    first.ask("restore", version=first.get("history", id=item)["version"], **asked)
    assert boxes(project, "a.png") == {("red", BOX)}

    (red, _) = first.get("evidence", id=item)["labels"]
    assert (red["name"], red["state"], red["parts"][0]["source"]) == (
        "red",
        "confirmed",
        "detector",
    )
    assert first.http.get("/api/review/item?id=none&reviewer=first").status_code == 404


def test_a_stale_answer_is_held_until_its_reviewer_chooses(project, scene, team):
    first, second = team()
    item = id_of(project, "a.png")
    for keep, expected in {
        "theirs": {("green", OTHER)},
        "mine": {("red", BOX)},
        "both": {("red", BOX), ("green", OTHER)},
    }.items():
        stale = first.open(item)
        meanwhile = second.finish(second.open(item), ("green", OTHER))
        late = first.finish(stale, ("red", BOX))
        first.finish(stale, ("red", BOX), request=late)
        assert boxes(project, "a.png") == {("green", OTHER)}
        (conflict,) = first.get("conflicts")
        sides = [[box["name"] for box in conflict[side]["boxes"]] for side in ("mine", "theirs")]
        assert (sides, conflict["changes"][0]["reviewer"]) == ([["red"], ["green"]], "second")
        resolve(first, keep)
        assert (boxes(project, "a.png"), first.get("conflicts")) == (expected, [])
        first.ask("undo", undoes=late)
        second.ask("undo", undoes=meanwhile)
        assert project.status().review.answered == 0


def test_answers_that_agree_and_a_new_run_make_no_conflict(project, scene, team, label):
    project.pick(2)
    first, second = team()
    card = first.next()
    second.judge(second.next("crops"), True)
    label(threshold=0.99, learn=False)
    first.finish(card, *((box["name"], box["box"]) for box in card["boxes"]))
    assert first.get("conflicts") == []
    assert boxes(project, card["title"]) >= {("red", BOX), ("green", OTHER)}


def test_an_answer_keeps_the_outline_of_the_run_that_it_was_shown(project, photos, scene, team):
    def found(name, outline):
        more = {"score": 0.9, "segmentation": [outline]}
        path = write_coco(photos / name, {"a.png": [("blue", THIRD, more)]}, ["blue"])
        project.add(path, as_="machine")

    found("old.json", [65, 100, 90, 100, 90, 140])
    project.label(learn=False)
    first, _ = team()
    card = first.open(id_of(project, "a.png"))
    (shown,) = [box["mask"] for box in card["boxes"] if box["name"] == "blue"]
    found("new.json", [65, 100, 65, 140, 90, 140])
    project.label(learn=False)
    first.finish(card, ("blue", THIRD))
    with open_workspace(project.folder, "read") as workspace:
        (agreed,) = consensus_by_item(workspace).values()
    assert agreed.opinion.boxes[0].mask == shown is not None


def test_a_second_opinion_stays_independent_wherever_it_is_opened(project, scene, team):
    item = id_of(project, *project.pick(1, overlap=2).items)
    first, second = team()
    early = second.open(item)
    first.finish(first.next(), ("blue", THIRD))
    first.finish(first.open(item), ("red", BOX))
    assert not any(box["verdict"] for box in second.open(item)["boxes"])
    assert (
        second.get("history", id=item)["changes"],
        second.get("evidence", id=item)["labels"],
    ) == (
        [],
        [],
    )
    second.finish(early, ("green", OTHER))
    assert (second.get("conflicts"), project.status().review.disputed) == ([], 1)
    dispute = second.open(item)
    assert dispute["ticket"]["kind"] == "ruling"
    second.finish(dispute, ("red", BOX))
    counts = second.progress("disputes")
    assert (counts["done"], counts["total"]) == (1, 1)


def test_an_audit_stays_blind_and_an_answer_with_suggestions_is_never_gold(project, scene, team):
    first, second = team()
    item = id_of(project, "a.png")
    sighted = second.open(item)
    second.post("review/draft", view="later", item=sighted, draft={"a": 1}).raise_for_status()
    project.pick(2, strategy="audit")
    opened = second.get("item", id=item)
    assert (opened["item"]["boxes"], opened["item"]["blind"], opened["draft"]) == ([], True, None)
    told = [opened, second.get("evidence", id=item), second.dealt("later")]
    assert "a.png" not in str(told)
    assert "photos" not in str(told)

    second.finish(sighted, ("red", BOX), ("green", OTHER))
    assert (project.status().review.gold, project.status().review.waiting) == (0, 2)
    assert (first.open(item)["boxes"], first.get("history", id=item)["changes"]) == ([], [])
    first.send({"ticket": first.open(item)["ticket"], "boxes": [{"name": "blue", "box": THIRD}]})
    assert project.explain("a.png").datasets[-1]["boxes"][0]["class"] == "blue"
    assert len(project.explain("a.png").datasets[-1]["boxes"]) == 1

    again = second.open(item)
    assert ([box["name"] for box in again["boxes"]], again["blind"]) == (["blue"], True)
    second.finish(again, ("red", BOX))
    second.finish(sighted, ("green", OTHER))
    assert project.eval().objects == 1
    states = [one["state"] for one in first.get("history", id=item)["changes"]]
    assert states == ["not used", "standing", "standing", "not used"]


def test_an_audits_item_stays_blind_while_it_is_excluded(project, scene, team):
    project.pick(2, strategy="audit")
    first, _ = team()
    item = id_of(project, "a.png")
    asked = {"request": "an-exclusion", "kind": "exclude", "targets": [{"item": item}]}
    first.post("actions", **asked).raise_for_status()
    opened = first.get("item", id=item)
    assert (opened["excluded"], opened["item"]["boxes"]) == (True, [])
    assert first.get("evidence", id=item)["withheld"]


def test_a_copy_of_an_audits_row_opens_as_that_row(project, rows, team, tmp_path):
    lines = (tmp_path / "rows.csv").read_text().splitlines()
    (tmp_path / "rows.csv").write_text("\n".join([*lines, *(f"9{line}" for line in lines[1:])]))
    project.add(tmp_path / "rows.csv")
    project.label()
    audited = project.pick(1, strategy="audit").items[0]
    first, _ = team()
    with open_workspace(project.folder, "read") as workspace:
        (copy,) = copies_of(workspace, audited) - {audited}
    row = first.open(copy)
    assert (row["blind"], row["votes"], row["ticket"]["name"]) == (True, [], None)
    assert first.get("evidence", id=copy)["withheld"]
    first.send({"ticket": row["ticket"], "label": "ham"})
    assert project.status().review.gold == 1


def test_an_image_is_answered_only_if_its_file_could_be_shown(project, photos, scene, team):
    first, _ = team()
    item, away = id_of(project, "a.png"), photos.parent / "away.png"
    seen = first.open(item)
    (photos / "a.png").rename(away)
    unseen = first.open(item)
    with pytest.raises(httpx.HTTPStatusError, match="400"):
        first.finish(unseen)
    first.finish(seen, ("blue", BOX))
    away.rename(photos / "a.png")
    first.finish(unseen, ("blue", BOX))
    assert boxes(project, "a.png") == {("blue", BOX)}


def test_imported_gold_is_shown_without_suggestions_and_locked(project, scene, team, tmp_path):
    gold = write_coco(tmp_path / "g" / "gold.json", {"a.png": [("blue", THIRD)]}, ["blue"])
    project.add(gold, as_="gold")
    opened = team()[0].get("item", id=id_of(project, "a.png"))
    assert [box["name"] for box in opened["item"]["boxes"]] == ["blue"]
    assert "gold dataset" in opened["locked"]


def test_skipped_and_partial_images_come_back_and_every_view_counts(project, scene, team):
    project.pick(2)
    first, second = team()
    second.judge(second.next("crops"), True)
    counts = second.progress("crops")
    assert (counts["done"], counts["total"]) == (2, 5)
    skipped, partial = first.next(), first.next()
    first.send({"ticket": skipped["ticket"], "skip": True})
    first.send({"ticket": partial["ticket"], "boxes": [{"name": "blue", "box": THIRD}]})
    assert first.next(fresh=True) is None
    assert first.progress("later")["later"] == 2
    for card in iter(lambda: first.next("later"), None):
        first.finish(card, ("red", BOX))
    counts = first.progress("later")
    assert (counts["done"], counts["total"], counts["later"], counts["waiting"]) == (2, 2, 0, 0)


def test_a_silent_page_loses_its_items(project, scene, team, monkeypatch):
    project.pick(1)
    first, second = team()
    card = first.next()
    assert second.next() is None
    monkeypatch.setattr("labelwright.review.leases._SILENT_SECONDS", -1)
    assert second.next()["key"] == card["key"]


def test_spellings_of_a_name_are_one_reviewer(project, scene, serve):
    project.pick(1, overlap=2)
    url = serve().url
    upper, lower = Reviewer(url, "Élan  B"), Reviewer(url, "élan b")
    card = upper.next()
    assert lower.next() is None
    request = upper.finish(card)
    assert lower.next(fresh=True) is None
    lower.ask("undo", undoes=request)
    lower.finish(lower.next(fresh=True))
    assert [(one.name, one.items) for one in project.status().review.reviewers] == [("Élan  B", 1)]


def test_stored_spellings_of_a_name_are_joined(tmp_path, monkeypatch):
    before = next(
        n for n, file in enumerate(database.MIGRATIONS) if "reviewers" in file.read_text()
    )
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", database.MIGRATIONS[:before])
        with closing(database.connect(tmp_path / "project.db")) as old, old:
            old.executemany(
                """INSERT INTO answers (request, part, reviewer, origin, kind)
                VALUES (?, 0, ?, 0, 0)""",
                enumerate(["Éa", "éa", "other", "ÉA"]),
            )
    with closing(database.connect(tmp_path / "project.db")) as new:
        names = [name for (name,) in new.execute("SELECT reviewer FROM answers ORDER BY id")]
        assert names == ["Éa", "Éa", "other", "Éa"]
        with pytest.raises(sqlite3.IntegrityError):
            new.execute("UPDATE answers SET reviewer = 'other'")


def test_a_honeypot_is_never_ones_own_and_keeps_a_correction(
    project, truth, team, known_wrong_share
):
    project.pick(1, strategy="random")
    first, second = team()
    own = first.next()
    first.finish(own, *((box["name"], box["box"]) for box in own["boxes"]))
    project.pick(4)
    known_wrong_share(1)
    asked = [first.next()["ticket"], *first.next("crops")["crops"]]
    assert own["ticket"]["item"] not in [ticket["item"] for ticket in asked]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("random.Random.choice", lambda _, choices: choices[-1])
        planted = second.next()
    assert planted["title"] == own["title"]
    missed = {"name": "blue", "box": (170, 120, 190, 140), "drawn": True}
    second.send({"ticket": planted["ticket"], "boxes": [missed]})
    assert len(boxes(project, own["title"])) == 2
    resolve(second, "mine")
    assert {name for name, _ in boxes(project, own["title"])} == {"red", "green", "blue"}


def test_rows_are_corrected_and_a_planted_one_keeps_a_correction(
    project, rows, team, known_wrong_share
):
    def label_of(item):
        with open_workspace(project.folder, "read") as workspace:
            return consensus_by_item(workspace)[item].opinion.label

    project.init("ham,spam,other")
    project.pick(30, strategy="random")
    project.review(answers=rows, reviewer="first")
    queued = project.pick(5).items
    known_wrong_share(1)
    first, second = team()
    assert first.next("rows")["ticket"]["item"] in queued
    ticket = second.next("rows")["ticket"]
    item, truth = ticket["item"], label_of(ticket["item"])
    (third,) = {"ham", "spam", "other"} - {truth, ticket["name"]}
    second.send({"ticket": ticket, "label": third})
    assert label_of(item) == truth
    stale = first.open(item)
    resolve(second, "mine")
    assert label_of(item) == first.open(item)["label"] == third
    first.send({"ticket": stale["ticket"], "label": truth})
    assert first.get("conflicts")[0]["differences"] == [f"Labelled it {truth} (was {third})"]
    (evidence,) = first.get("evidence", id=item)["labels"]
    assert [part["source"] for part in evidence["parts"]] == ["x", "y"]
