import json
from pathlib import Path

import pytest

from labelwright import LabelwrightError
from labelwright.annotations.answers import answered_picks
from labelwright.core.progress import silent
from labelwright.detection.labels.truth import gold_truth, human_truth
from labelwright.store.workspace import open_workspace
from tests.blobs import BLUE, RED, draw, write_coco
from tests.review.reviewers import BOX, OTHER, THIRD, by_people, exported


def names(result):
    return [Path(item).name for item in result.items]


@pytest.mark.parametrize("strategy", ["auto", "random", "audit"])
def test_picks_are_distinct_and_never_gold_answered_or_waiting(project, truth, strategy):
    gold = project.pick(2, strategy="audit").items
    answered = project.pick(2, strategy="random").items
    project.review(answers=truth)
    waiting = project.pick(2, strategy="audit").items
    rest = project.pick(50, strategy=strategy)
    assert len({*gold, *answered, *waiting, *rest.items}) == 12 == 6 + len(rest.items)
    assert "Only 6 of the 50" in rest.notes[0]
    assert project.pick(1, strategy=strategy).items == []
    assert len(project.pick(50, strategy=strategy, replace=True).items) == 8


def test_the_default_takes_doubt_first_with_a_random_share(project, truth):
    result = project.pick(4)
    ways = dict(zip(names(result), zip(result.how, result.probabilities, strict=True), strict=True))
    assert sorted(ways.values()) == [("doubt", 1)] * 3 + [("random", pytest.approx(1 / 12))]
    # The three doubtful images are alike, so the batch need not hold them all.
    assert len({"9.png", "10.png", "11.png"} & ways.keys()) >= 2
    project.review(answers=truth)
    with open_workspace(project.folder, "read") as workspace:
        assert answered_picks(workspace)["probability"].to_list() == result.probabilities


def test_doubt_follows_the_answers_without_a_relabel(project, photos, label, tmp_path):
    """Once half-bright green has proved right again and again, blue is the open question."""
    for number in range(8):
        draw(photos / f"green{number}.png", ((0, 128, 0), (number, 20, 60, 70)))
    draw(photos / "blue.png", ((0, 0, 150), BOX))
    label(learn=False)
    greens = {f"green{n}.png": [("green", (n, 20, 60, 70))] for n in range(8)}
    answers = write_coco(tmp_path / "truth" / "a.json", greens, ["red", "green", "blue"])
    assert all("green" in name for name in names(project.pick(1)))
    project.review(answers=answers)
    rounds = []
    while "blue.png" not in (picked := names(project.pick(1))):
        project.review(answers=answers)
        rounds += picked
    assert len(rounds) < 6


def test_audit_answers_are_gold_and_nothing_else(project, truth):
    gold, human = names(project.pick(3, strategy="audit")), names(project.pick(2))
    assert project.review(answers=truth).gold == 3
    images = exported(project)
    assert len(images) == 9
    assert not images.keys() & set(gold)
    assert all(by_people(images[name]) == {"red", "green"} for name in human)
    with open_workspace(project.folder, "read") as workspace:
        assert len(gold_truth(workspace, ["red"]).items) == 3
        assert len(human_truth(workspace, ["red"], silent).items) == 2
    assert project.eval().pictures == 3


def test_simulated_answers_say_only_what_their_file_covers(project, photos, label, tmp_path):
    draw(photos / "a.png", (RED, BOX), (BLUE, THIRD))
    draw(photos / "unlisted.png", (RED, OTHER))
    label()
    boxes = [("Red", OTHER), ("Red", BOX, {"iscrowd": 1}), ("yellow", THIRD)]
    file = write_coco(tmp_path / "t" / "a.json", {"a.png": boxes}, ["Red", "yellow"])
    project.pick(2)
    result = project.review(answers=file)
    assert (result.answered, result.waiting) == (1, 1)
    image = exported(project, only="human", gaps="partial")["a.png"]
    assert image["boxes"] == {("red", OTHER)}
    assert [a["class"] for a in image["annotations"] if a["iscrowd"]] == ["red"]
    assert image["absent"] == set()
    assert exported(project)["a.png"]["boxes"] == {("red", OTHER), ("blue", THIRD)}


def test_rows_are_picked_by_id_and_answered_from_a_table(project, rows, tmp_path):
    gold = project.pick(5, strategy="audit").items
    picked = project.pick(10).items
    assert project.review(answers=rows).answered == 15
    rest = project.pick(40).items
    assert sorted([*gold, *picked, *rest]) == [f"{n:03d}" for n in range(40)]


def test_mistakes_get_a_remedy(project, truth, tmp_path):
    with pytest.raises(LabelwrightError, match="labelwright pick"):
        project.review(answers=truth)
    with pytest.raises(LabelwrightError, match="--budget must be"):
        project.pick(0)
    with pytest.raises(LabelwrightError, match="Choose from: auto, random, audit"):
        project.pick(strategy="best")
    project.pick(2)
    other = write_coco(tmp_path / "t" / "other.json", {"0.png": [("cat", BOX)]}, ["cat"])
    with pytest.raises(LabelwrightError, match="none of the project's classes"):
        project.review(answers=other)


def test_the_command_line_works_while_another_command_writes(project, truth, cli):
    with open_workspace(project.folder, "write"):
        picked = json.loads(cli("pick", "--budget", 3, "-p", project.folder, "--json").stdout)
        answered = cli("review", "--answers", truth, "-p", project.folder)
    assert all(Path(item).is_file() for item in picked["items"])
    assert "Recorded 3 answers (simulated)" in answered.stdout
    assert "simulated" in cli("status", "-p", project.folder).stdout
    assert "no meaning" in cli("review", "--finished", "-p", project.folder).stderr


def test_a_suspect_box_is_reopened_once(project, truth, team, tmp_path):
    coco = json.loads(truth.read_text())
    coco["annotations"][6]["category_id"] = 3
    (tmp_path / "truth" / "slipped.json").write_text(json.dumps(coco))
    project.add(tmp_path / "truth" / "slipped.json", as_="human")
    assert project.pick(1).items == []
    assert names(project.pick(1, strategy="suspects")) == ["3.png"]
    boxes = team()[0].next()["boxes"]
    assert ("blue", None) in [(box["name"], box["verdict"]) for box in boxes]
    assert ("green", True) in [(box["name"], box["verdict"]) for box in boxes]
    project.review(answers=truth)
    assert by_people(exported(project)["3.png"]) == {"red", "green"}
    assert "3.png" not in names(project.pick(12, strategy="suspects"))


def test_rows_near_the_boundary_that_the_answers_drew_come_first(project, tmp_path):
    (tmp_path / "rows.csv").write_text("\n".join(["id,x", *(f"{n},{n}" for n in range(200))]))
    labels = [f"{n},{'low' if n < 100 else 'high'}" for n in range(200)]
    (tmp_path / "truth.csv").write_text("\n".join(["id,label", *labels]))
    project.init("low,high")
    project.add(tmp_path / "rows.csv")
    assert set(project.pick(50).how) == {"coverage", "random"}
    project.review(answers=tmp_path / "truth.csv")
    result = project.pick(10)
    doubtful = [int(n) for n, how in zip(result.items, result.how, strict=True) if how == "doubt"]
    assert len(doubtful) == 9
    assert sum(75 < n < 125 for n in doubtful) >= 6
    assert project.status().review.waiting == 10


@pytest.fixture
def slipped(project, photos, tmp_path):
    """Adds three images, and people's boxes that call the red one of `1.png` blue."""

    def add():
        drawn = {}
        for number in range(3):
            box = (10 + 5 * number, 10, 60, 60)
            draw(photos / f"{number}.png", (RED, box))
            drawn[f"{number}.png"] = [("blue" if number == 1 else "red", box)]
        project.add(photos)
        project.add(write_coco(tmp_path / "drawn.json", drawn, ["red", "blue"]), as_="human")
        return drawn

    return add


def test_suspects_need_no_run_and_make_none(project, detector, slipped):
    project.init("red,blue")
    with (project.folder / "labelwright.yaml").open("a") as settings:
        settings.write(f"preset: fast\ndetector: {json.dumps(str(detector))}\n")
    slipped()
    assert names(project.pick(1, strategy="suspects")) == ["1.png"]
    with open_workspace(project.folder, "read") as workspace:
        assert workspace.runs.latest() is None
    assert project.label(learn=False).computed == 0


def test_suspects_cover_images_that_were_added_after_the_run(project, photos, label, slipped):
    draw(photos / "first.png", (BLUE, OTHER))
    label(classes="red,blue", learn=False)
    slipped()
    assert names(project.pick(1, strategy="suspects")) == ["1.png"]


def test_suspects_use_imported_detections_without_a_run(project, tmp_path, slipped):
    found = {name: [("red", own[0][1], {"score": 0.9})] for name, own in slipped().items()}
    project.add(write_coco(tmp_path / "found.json", found, ["red", "blue"]), as_="machine")
    assert names(project.pick(1, strategy="suspects")) == ["1.png"]


def test_imported_scores_steer_picks_without_a_run(project, photos, tmp_path):
    found = {}
    for number in range(8):
        draw(photos / f"{number}.png", (RED, BOX), (BLUE, (100 + number, 100, 150, 140)))
        found[f"{number}.png"] = [("red", BOX, {"score": 0.6 if number == 5 else 0.98})]
    project.add(photos)
    project.add(write_coco(tmp_path / "found.json", found, ["red"]), as_="machine")
    picked = project.pick(1, strategy="margin")
    assert (names(picked), picked.how) == (["5.png"], ["margin"])
