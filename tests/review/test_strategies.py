import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from labelwright import LabelwrightError
from labelwright.core.boxes import CORNERS
from labelwright.detection.picking import units
from labelwright.detection.picking.pool import ImagePool
from labelwright.store.workspace import open_workspace
from tests import blobs
from tests.blobs import GREEN, RED, draw
from tests.review.reviewers import BOX, OTHER

RANKING = [name for name, strategy in ImagePool.strategies.items() if strategy.fills]


@pytest.fixture
def table(project, tmp_path):
    """Adds rows without their labels, and gives the file that has them."""

    def add(columns, labels, classes):
        rows = pl.DataFrame({"id": range(len(labels)), **columns})
        rows.write_csv(tmp_path / "rows.csv")
        rows.select("id", label=pl.Series(labels)).write_csv(tmp_path / "truth.csv")
        project.init(classes)
        project.add(tmp_path / "rows.csv")
        return tmp_path / "truth.csv"

    return add


@pytest.fixture
def line(table):
    return table({"x": range(200)}, ["low"] * 100 + ["high"] * 100, "low,high")


@pytest.fixture
def messy(table):
    """Duplicate rows, missing values, a category, a row with nothing, and only one class."""
    columns = {"size": [1.5, None, 3, None] * 6, "colour": ["red", "blue", None, None] * 6}
    return table(columns, ["only"] * 24, "only,never")


@pytest.fixture
def colours_for_embeddings(monkeypatch):
    """Instant. The real DINOv2 runs in the tests that leave this out."""

    def of_images(workspace, items, progress):
        return np.array([[int(digit, 16) for digit in item[:8]] for item in items], "f4") / 16

    monkeypatch.setattr(units, "image_embeddings", of_images)
    monkeypatch.setattr("labelwright.detection.picking.examples.image_embeddings", of_images)
    monkeypatch.setattr(
        units.CropEmbedder,
        "embed",
        lambda self, picture, boxes: np.array(
            [np.resize(np.mean(picture.crop(tuple(box)), axis=(0, 1)), 384) / 4e3 for box in boxes]
        ),
    )


@pytest.mark.parametrize("kind", ["rows", "messy", "truth"])
def test_every_strategy_keeps_the_contract(project, request, kind, colours_for_embeddings):
    answers = request.getfixturevalue(kind)
    gold = project.pick(2, strategy="audit").items
    answered = project.pick(6, strategy="random").items
    project.review(answers=answers)
    example = Path(answered[0]).name
    for name in [*RANKING, "random", "margin+k-center+random"]:
        if name == "mirror" and kind != "truth":
            continue
        options = {"strategy": name} | ({"examples": example} if name == "similar" else {})
        first = project.pick(3, replace=True, **options)
        rest = project.pick(100, **options)
        everything = [*gold, *answered, *first.items, *rest.items]
        assert len(first.items) == 3, name
        assert len(set(everything)) == len(everything) == 8 + first.pool, name
        assert all(0 < chance <= 1 for chance in first.probabilities + rest.probabilities), name
        if kind == "rows" and name in RANKING and name not in ("auto", "hindsight"):
            assert set(first.how) == {name}


@pytest.mark.parametrize("name", ["least-confidence", "margin", "entropy", "plane", "window"])
def test_uncertainty_finds_the_boundary(project, line, name):
    project.pick(40, strategy="coverage")
    project.review(answers=line)
    assert all(75 < int(row) < 125 for row in project.pick(5, strategy=name).items)


def test_the_default_starts_from_every_cluster_and_skips_duplicates(project, table):
    x = np.eye(9).repeat([60] + [8] * 8, axis=0)
    table({f"c{n}": column for n, column in enumerate(x.T)}, ["a"] * len(x), "a,b")
    result = project.pick(9)
    assert sorted(x[list(map(int, result.items))].argmax(axis=1)) == list(range(9))
    assert result.probabilities[result.how.index("random")] == 1 / len(x)


def test_a_table_with_no_class_or_one_takes_its_classes_from_the_answers(project, tmp_path):
    rows = pl.DataFrame({"id": range(12), "x": range(12), "label": ["b", "a", "c"] * 4})
    rows.write_csv(tmp_path / "truth.csv")
    project.add(rows.drop("label"), name="pool")
    project.add(rows.head(1), name="seed")
    project.pick(20)
    result = project.review(answers=tmp_path / "truth.csv")
    assert (result.answered, result.notes) == (11, ["Classes taken from truth.csv: a, c."])
    assert project.label().states["accepted"] == 12


def test_answers_of_a_class_that_the_user_left_out_are_ignored_with_a_note(project, table):
    answers = table({"x": range(4)}, ["a", "b"] * 2, "a")
    project.pick(4)
    result = project.review(answers=answers)
    assert (result.answered, "classes count: a." in result.notes[0]) == (2, True)


def test_text_in_a_column_of_another_name_is_pointed_out(project, table):
    columns = {"kind": ["one of two"] * 9, "remark": [f"seen on day {n}" for n in range(9)]}
    table(columns, ["a"] * 9, "a,b")
    assert "column 'remark' are not read" in project.pick(3).notes[0]


def test_a_schedule_moves_on_once_a_round_is_answered(project, line):
    rounds = []
    for answer in (False, True, True, True, True):
        rounds.append(set(project.pick(6, strategy="K_Center:2, margin+badge").how))
        if answer:
            project.review(answers=line)
    assert rounds[:2] == [{"k-center"}] * 2
    assert rounds[3:] == [{"margin", "badge"}] * 2


def test_more_rows_like_these(project, table):
    texts = [f"lunch at {n} today" for n in range(50)] + [f"refund my order {n}" for n in range(4)]
    table({"text": texts}, ["a"] * 54, "a,b")
    assert set(project.pick(3, strategy="similar", examples="50").items) == {"51", "52", "53"}


def test_a_row_whose_vote_goes_against_its_like_comes_first(project, table, tmp_path):
    table({"x": range(60)}, ["low"] * 60, "low,high")
    votes = [f"{n},{s},{'low' if n < 30 or n == 55 else 'high'}" for n in range(60) for s in "xy"]
    (tmp_path / "votes.csv").write_text("\n".join(["item,source,label", *votes]))
    project.add(tmp_path / "votes.csv", as_="votes")
    project.label()
    assert project.pick(1, strategy="disagreement").items == ["55"]


def test_the_mirror_finds_a_detector_that_depends_on_the_side(project, photos, label, monkeypatch):
    def read(self, seen):
        return seen["boxes"], seen["scores"] * np.where(seen["boxes"][:, :1] < 0.1, 0.3, 1)

    monkeypatch.setattr(blobs.BlobDetector, "read", read)
    for number in range(3):
        draw(photos / f"middle{number}.png", ((130, 0, 0), (70, number, 130, 60)))
    draw(photos / "edge.png", ((130, 0, 0), BOX))
    draw(photos / "empty.png")
    label(learn=False)
    assert Path(project.pick(1, strategy="mirror").items[0]).name == "edge.png"


def test_real_embeddings_find_a_like_box_and_skip_a_copy(project, photos, label, tmp_path):
    draw(photos / "red.png", (RED, BOX))
    draw(photos / "copy.png", ((254, 0, 0), BOX))
    draw(photos / "green.png", (GREEN, OTHER), (GREEN, (0, 130, 200, 150)))
    label(learn=False)
    picked = {Path(item).name for item in project.pick(2, random_share=0).items}
    assert "green.png" in picked
    example = draw(tmp_path / "example.png", (GREEN, (0, 0, 50, 50)), size=(50, 50))
    for examples, wanted in ((example, {"green.png"}), ("red.png:0", {"copy.png"})):
        result = project.pick(1, strategy="similar", examples=examples, boxes=True, replace=True)
        assert {Path(item).name for item in result.items} == wanted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategy": "margin:x"}, "Cannot read 'margin:x'"),
        ({"strategy": "audit+margin"}, "cannot be mixed"),
        ({"strategy": "audit", "random_share": 0.5}, "cannot be mixed"),
        ({"random_share": 20}, "--random-share must be from 0 to 1"),
        ({"examples": "1"}, "It goes with --strategy similar"),
        ({"strategy": "similar"}, "needs --examples"),
        ({"strategy": "similar", "examples": "999"}, "neither a row's id"),
        ({"strategy": "k-center", "boxes": True}, "--boxes is for images"),
        ({"strategy": "mirror"}, "has rows"),
    ],
)
def test_mistakes_get_a_remedy_and_queue_nothing(project, line, options, message):
    with pytest.raises(LabelwrightError, match=message):
        project.pick(5, **options)
    assert project.status().review.waiting == 0


def test_gold_cannot_be_an_example(project, line):
    gold = project.pick(1, strategy="audit").items
    project.review(answers=line)
    with pytest.raises(LabelwrightError, match="is gold"):
        project.pick(strategy="similar", examples=gold)


def test_with_nothing_to_go_by_the_picks_are_random_and_say_so(project, line, cli):
    done = cli("pick", "--strategy", "badge", "--budget", 10, "-p", project.folder, "--json")
    result = json.loads(done.stdout)
    assert (set(result["how"]), set(result["probabilities"])) == ({"random"}, {0.05})
    assert "random for now" in result["notes"][0]


def test_picks_follow_the_newest_student(
    project, photos, label, monkeypatch, colours_for_embeddings
):
    """The run doubts 0.png, and each student is made to doubt the image on its card."""
    from labelwright.training import Student

    def doubting(self, dataset, **options):
        score = 0.5 if dataset.images["name"][0] == self.trained_on else 0.99
        return pl.DataFrame([("red", score, *BOX)], ["class", "score", *CORNERS], orient="row")

    def first(strategy):
        return Path(project.pick(1, strategy=strategy, replace=True).items[0]).name

    for number in range(3):
        draw(photos / f"{number}.png", ((255 - number if number else 130, 0, 0), BOX))
    label(learn=False)
    assert first("margin") == "0.png"
    monkeypatch.setattr("labelwright.detection.training.trainer.LEAST_AP50", 0)
    folder = Path(project.train(epochs=1, picture_size=64).folder)
    monkeypatch.setattr(Student, "predict", doubting)
    for name, on_gold in (("1.png", {"red": 0.9}), ("2.png", {"red": 0.1})):
        copy = shutil.copytree(folder, folder.with_name(name))
        card = json.loads((copy / "config.json").read_text()) | {"trained_on": name}
        (copy / "config.json").write_text(json.dumps(card))
        with open_workspace(project.folder, "write") as workspace:
            changes = {"name": name, "model": str(copy), "revision": name, "gold_ap50": on_gold}
            workspace.labellers.put(workspace.labellers.ranked()[0].model_copy(update=changes))
        assert first("margin") == name
    assert set(project.pick(3, strategy="disagreement", replace=True).items[:2]) == {
        str(photos / name) for name in ("0.png", "2.png")
    }
