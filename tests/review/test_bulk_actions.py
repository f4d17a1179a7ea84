"""Bulk actions change what was chosen, nothing else, and are undone as a whole."""

import secrets

import pytest

from labelwright import LabelwrightError
from tests.blobs import RED, draw, write_coco
from tests.review.reviewers import BOX, OTHER, THIRD, by_people, exported
from tests.tracking.scenes import walker, write_detections


def boxes(project, where=""):
    return {
        item["name"]: sorted((box["class"], box["origin"]) for box in item["boxes"])
        for item in project.find(where=where).items
    }


def shown(reviewer, **query):
    page = reviewer.post("browse/page", query=query).raise_for_status().json()
    targets = {
        entry["name"]: {"item": entry["item"], "boxes": [box["id"] for box in entry["boxes"]]}
        for entry in page["entries"]
    }
    return targets, page["answers"]


def act(reviewer, kind, path="actions", **body):
    return reviewer.post(path, kind=kind, **{"request": secrets.token_hex(8), **body})


def test_confirming_some_boxes_says_nothing_of_the_rest(project, scene):
    before = boxes(project)
    done = project.find(where="class = green", confirm=True).action
    assert done.summary == "Confirmed 2 boxes on 2 images."
    assert boxes(project)["a.png"] == [("green", "human"), ("red", "machine")]
    alone = exported(project, only="human", gaps="partial")["b.png"]
    assert (alone["partial"], alone["absent"]) == ({"green"}, set())
    again = project.find(where="class = green", confirm=True).action
    assert (again.request, again.left_alone) == (None, {"unchanged": 2})
    assert project.find(undo=True).action.summary == "Undone: Confirmed 2 boxes on 2 images."
    assert boxes(project) == before
    with pytest.raises(LabelwrightError, match="no bulk action left"):
        project.find(undo=True)


def test_a_rename_and_a_rejection_outlast_a_relabel_and_undo_in_turn(project, scene, label):
    project.find(where="class = red", rename="Blue")
    project.find("a.png", where="class = green", reject=True)
    label(threshold=0.1, learn=False)
    image = exported(project)["a.png"]
    assert (image["boxes"], by_people(image)) == ({("blue", BOX)}, {"blue"})
    project.find(undo=True)
    assert exported(project)["a.png"]["boxes"] == {("blue", BOX), ("green", OTHER)}


@pytest.fixture
def crowded(project, photos, tmp_path):
    """People's boxes: three that overlap one after the other, and one that is there twice."""
    draw(photos / "a.png", (RED, BOX))
    chain = [("red", (x, 20, x + 50, 70)) for x in (10, 16, 30)]
    labels = {"a.png": [*chain, ("blue", THIRD), ("blue", THIRD)]}
    project.add(
        write_coco(tmp_path / "a.json", labels, ["red", "blue"]), images=photos, as_="human"
    )
    return {*chain, ("blue", THIRD)}


def test_peoples_overlapping_boxes_survive_an_action_on_one(project, crowded, team):
    first, _ = team()
    target = shown(first)[0]["a.png"]
    one = {**target, "boxes": [next(box for box in target["boxes"] if ":10.0," in box)]}
    for kind, left in (("confirm", crowded), ("reject", crowded - {("red", BOX)})):
        act(first, kind, targets=[one]).raise_for_status()
        assert exported(project)["a.png"]["boxes"] == left
    twice = {**target, "boxes": [box for box in target["boxes"] if box.endswith("blue")][:1]}
    assert act(first, "reject", targets=[twice], keep_repeats=True).json()["boxes"] == 1
    assert [name for name, _ in boxes(project)["a.png"]] == ["blue", "red", "red"]


def test_an_image_that_changed_meanwhile_is_named_and_left_alone(project, scene, team):
    first, second = team()
    targets, version = shown(first)
    theirs = act(second, "confirm", targets=[targets["a.png"]]).json()
    body = {"targets": list(targets.values()), "version": version, "request": "only-once"}
    result = act(first, "reject", **body).json()
    assert result["notes"] == ["Left alone: 1 changed meanwhile.", "Look again at a.png."]
    assert act(first, "reject", **body).json()["summary"] == "Rejected 3 boxes on 1 image."
    assert boxes(project) == {"a.png": [("green", "human"), ("red", "human")], "b.png": []}
    assert first.post("actions/undo", request=theirs["request"]).status_code == 400
    # These boxes are not there to be seen.
    assert act(first, "confirm", targets=[targets["b.png"]]).json()["left_alone"] == {"changed": 1}


def test_an_action_on_a_query_is_tied_to_its_preview(project, scene, team):
    first, second = team()
    preview = act(first, "exclude", "actions/preview", query={}).json()
    assert (preview["result"]["what"], project.status().excluded) == ("2 images", 0)
    act(second, "exclude", targets=[shown(second)[0]["a.png"]])
    assert act(first, "exclude", query={}, expect=preview["digest"]).status_code == 409
    assert project.status().excluded == 1
    assert project.find(include=True).action.summary == "Brought back 1 image."


def test_an_audit_is_neither_answered_nor_moved_into_training(project, scene, team):
    project.pick(2, strategy="audit")
    first, _ = team()
    first.finish(first.next(), ("red", BOX))
    for options in ({"confirm": True}, {"queue": True}):
        assert project.find(**options).action.left_alone == {"blind": 1, "gold": 1}
    assert project.find(split="train").action.left_alone == {"gold": 1}


def test_a_queue_is_withdrawn_by_its_undo(project, scene):
    assert project.find(queue=True).queued == project.status().review.waiting == 2
    project.find(undo=True)
    assert project.status().review.waiting == 0


def test_many_items_need_a_yes_and_bad_requests_change_nothing(project, rows, monkeypatch):
    monkeypatch.setattr("labelwright.browse.find.MOST_UNASKED", 10)
    for options, message in (
        ({"rename": "ham"}, "would change 20 rows"),
        ({"rename": "eggs"}, "eggs"),
        ({"split": "holdout"}, "train"),
        ({"reject": True}, "can't be rejected"),
        ({"confirm": True, "exclude": True}, "only one of"),
        ({"undo": True}, "give no search"),
    ):
        with pytest.raises(LabelwrightError, match=message):
            project.find(where="class = spam", **options)
    assert project.status().human == 0
    project.find(where="class = spam", rename="ham", yes=True)
    assert project.labels().filter(label="ham", origin="human").height == 20


def test_tracks_are_judged_whole(project, tmp_path):
    project.init("person,dog")
    rows = walker(range(1, 21)) + walker(range(1, 21), x=300, y=200)
    info = {"frameRate": 10, "seqLength": 20, "imWidth": 640, "imHeight": 480}
    project.add(
        write_detections(tmp_path / "walk", rows, "det.txt", **info), as_="machine", covers="person"
    )
    project.label()
    track = project.tracks()["track"][0]
    done = project.find(view="tracks", where=f"track = {track}", rename="dog").action
    assert done.summary == 'Renamed 1 track to "dog".'
    assert project.tracks().sort("class")["class", "right"].rows() == [
        ("dog", True),
        ("person", None),
    ]
    project.find(undo=True)
    assert project.tracks()["right"].count() == 0
