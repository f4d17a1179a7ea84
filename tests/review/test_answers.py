import pytest

from labelwright.annotations.answers import consensus_by_item, shared_opinions
from labelwright.detection.labels.answers import box_verdicts
from labelwright.store.workspace import open_workspace
from tests.blobs import RED, draw, write_coco
from tests.review.reviewers import BOX, OTHER, THIRD, by_people, exported


def pages(reviewer):
    return {card["name"]: card for card in iter(lambda: reviewer.next("crops"), None)}


def test_single_verdicts_label_an_image_only_in_part(project, scene, team, label):
    project.pick(2)
    first, _ = team()
    cards = pages(first)
    first.judge(cards["green"], True)
    first.judge(cards["red"], False)
    for relabel in (lambda: None, lambda: label(threshold=0.1, learn=False)):
        relabel()
        image = exported(project)["a.png"]
        assert (image["boxes"], by_people(image)) == ({("green", OTHER)}, {"green"})
    alone = exported(project, only="human", gaps="partial")["b.png"]
    assert (alone["partial"], alone["absent"]) == ({"green"}, set())
    with open_workspace(project.folder, "read") as workspace:
        assert set(box_verdicts(workspace)["class", "right"].rows()) == {
            ("green", True),
            ("red", False),
        }
    assert [label["review"] for label in project.explain("a.png").labels] == [
        "rejected",
        "confirmed",
    ]
    card = first.next()
    assert ("green", True) in [(box["name"], box["verdict"]) for box in card["boxes"]]
    assert "red" not in [box["name"] for box in card["boxes"]]


def test_nothing_else_here_is_exhaustive_and_can_be_undone(project, scene, team):
    project.pick(2)
    first, second = team()
    card = first.next()
    request = first.finish(card, ("blue", THIRD))
    image = exported(project)[card["title"]]
    assert (image["boxes"], image["absent"]) == ({("blue", THIRD)}, {"red", "green"})
    second.post("review/undo", request="not-theirs", undoes=request)
    assert project.status().review.answered == 1
    first.post("review/undo", request="their-own", undoes=request)
    assert ("red", BOX) in exported(project)[card["title"]]["boxes"]
    assert project.status().review.waiting == 2


def test_reviewers_at_once_get_different_items_and_resume(project, scene, team):
    project.pick(2)
    first, second = team()
    mine, theirs = first.next(), second.next()
    assert mine["title"] != theirs["title"]
    assert first.next() is None
    assert first.next(fresh=True)["title"] == mine["title"]


def test_a_disagreement_is_unresolved_until_a_ruling(project, photos, label, team):
    draw(photos / "a.png", (RED, BOX))
    label()
    project.pick(1, overlap=2)
    first, second = team()
    first.finish(first.next(), ("red", BOX), ("blue", THIRD), ("green", OTHER))
    card = second.next()
    assert [box["verdict"] for box in card["boxes"]] == [None]
    second.finish(card, ("red", (11, 21, 60, 70)), ("red", OTHER))
    states = {a["bbox"][0]: a.get("state") for a in exported(project)["a.png"]["annotations"]}
    assert states == {BOX[0]: None, THIRD[0]: "unresolved", OTHER[0]: "unresolved"}
    assert exported(project, only="human", gaps="partial")["a.png"]["absent"] == set()
    assert project.status().review.disputed == 1

    dispute = first.next("disputes")
    assert [box["verdict"] for box in dispute["boxes"]] == [True, None, None, None]
    first.finish(dispute, ("red", BOX), ("green", OTHER))
    image = exported(project)["a.png"]
    assert (image["boxes"], image["absent"]) == ({("red", BOX), ("green", OTHER)}, {"blue"})
    with open_workspace(project.folder, "read") as workspace:
        assert [len(own) for own in shared_opinions(workspace).values()] == [1, 1]


@pytest.mark.parametrize(("strategy", "blind"), [("audit", False), ("random", True)])
def test_blind_cards_hold_no_machine_output(project, scene, team, strategy, blind):
    project.pick(2, strategy=strategy)
    first, _ = team(blind=blind)
    assert first.next("crops") is None
    assert first.next()["boxes"] == []


def test_boxes_that_a_dataset_gave_are_shown_and_can_be_rejected(project, scene, team, tmp_path):
    boxes = {"a.png": [("blue", THIRD), ("blue", (160, 5, 190, 30))]}
    project.add(write_coco(tmp_path / "t" / "blue.json", boxes, ["blue"]), as_="human")
    project.pick(2)
    first, _ = team()
    card = next(card for card in iter(first.next, None) if card["title"] == "a.png")
    assert [box["verdict"] for box in card["boxes"] if box["name"] == "blue"] == [True, True]
    first.send({"ticket": card["ticket"], "rejected": [{"name": "blue", "box": THIRD}]})
    blue = {box for name, box in exported(project)["a.png"]["boxes"] if name == "blue"}
    assert blue == {(160, 5, 190, 30)}


def test_known_wrong_boxes_are_scored_and_reach_nothing(project, truth, team, known_wrong_share):
    project.pick(8, strategy="random")
    project.review(answers=truth)
    before = exported(project, only="human")
    queued = project.pick(4).items
    known_wrong_share(1)
    first, second = team()
    careless, careful = first.next("crops"), second.next("crops")
    assert len(careless["crops"]) == len(careful["crops"]) == 8
    assert len({(*crop, len(crop["seal"])) for crop in careless["crops"]}) == 1
    first.judge(careless, True)
    second.judge(careful, False)
    card = next(c for c in iter(first.next, None) if c["title"] in before)
    assert len(card["boxes"]) == 3
    first.finish(card, *((box["name"], box["box"]) for box in card["boxes"]))

    after = exported(project, only="human", gaps="partial")
    assert {n: after[n]["boxes"] for n in before} == {n: i["boxes"] for n, i in before.items()}
    with open_workspace(project.folder, "read") as workspace:
        assert box_verdicts(workspace)["item"].n_unique() == len(queued)
    records = {one.name: (one.caught, one.known_wrong) for one in project.status().review.reviewers}
    assert records == {"simulated": (0, 0), "first": (0, 5), "second": (4, 4)}


def test_a_known_wrong_row_is_wrong_in_its_votes_too(project, rows, team, known_wrong_share):
    project.pick(30, strategy="random")
    project.review(answers=rows)
    project.pick(5)
    known_wrong_share(1)
    first, _ = team()
    card = first.next("rows")
    suggested = card["ticket"]["name"]
    assert suggested != ("ham", "spam")[int(card["ticket"]["item"]) % 2]
    assert {label for _, label in card["votes"]} == {suggested}
    assert dict(card["probabilities"])[suggested] > 0.5
    first.send({"ticket": card["ticket"], "label": suggested})
    with open_workspace(project.folder, "read") as workspace:
        labels = {item: one.opinion.label for item, one in consensus_by_item(workspace).items()}
        assert (card["ticket"]["item"], suggested) not in labels.items()


def test_status_prices_the_measured_seconds(project, scene, team):
    assert project.status().cost.seconds_per_verified is None
    with (project.folder / "labelwright.yaml").open("a") as settings:
        settings.write("rates: {human_per_hour: 36, setup_hours: 1}\n")
    project.pick(2)
    first, _ = team()
    first.judge(pages(first)["red"], True, seconds=4)
    drawn = [{"name": "blue", "box": THIRD, "drawn": True}]
    first.send({"ticket": first.next()["ticket"], "boxes": drawn, "verified": 1}, seconds=14)
    cost = project.status().cost
    assert (cost.seconds_per_verified, cost.seconds_per_drawn) == (2, 12)
    # Two confirmed boxes, one drawn, and an accepted one of the run that nobody overruled.
    assert (cost.total, cost.accepted, cost.share_verified) == (36.18, 4, 0.6)
    assert cost.break_even == 334  # 3600 / (12 - 0.6 * 2), rounded up.
