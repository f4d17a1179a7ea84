"""Propagation as a source, and as the judge of suspect labels."""

import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image
from skimage import data

from labelwright import Project
from labelwright.core.errors import LabelwrightError

NAMES = np.array(["ant", "bee", "bee"])


@pytest.fixture
def rows():
    """Three far clusters, in turn. The third is of bees, too."""
    cluster = np.arange(240) % 3
    points = np.eye(3)[cluster] * 30 + np.random.default_rng(0).normal(size=(240, 3))
    frame = pl.DataFrame(points * [1, 1000, 0.01], ["x", "y", "z"]).with_row_index("id")
    return frame.with_columns(label=NAMES[cluster], cluster=cluster)


def start(project, rows, labelled):
    project.add(rows.drop("label", "cluster"), name="rows")
    project.add(labelled.select("id", "label"), name="mine")
    return project


def test_labels_spread_and_a_cluster_without_any_stays_unlabelled(project, rows):
    start(project, rows, rows.filter(pl.col("cluster") < 2).head(12))
    assert any("--propagate" in note for note in project.label().notes)
    result = project.label(propagate="auto")
    assert project.labels()["label"].to_list() == ["ant", "bee", None] * 80
    assert (result.states["accepted"], result.states["unlabelled"]) == (160, 80)
    assert any("No label reaches 80 rows" in note for note in result.notes)
    assert project.explain("2").votes[0]["detail"] == "no label reaches it"
    assert project.label().cached == 240
    project.add(rows[[2]].select("id", "label"), name="more")
    assert project.label().computed == 240
    assert project.labels()["label"].to_list() == rows["label"].to_list()
    assert project.label(propagate="off").sources == []


def test_gold_is_labelled_but_teaches_nothing(project, rows, tmp_path):
    plain = start(Project(tmp_path / "plain"), rows[:200], rows[:9])
    plain.label(propagate="auto")
    start(project, rows[:200], rows[:9])
    wrong = rows[200:].with_columns(label=pl.lit("ant"), x=pl.col("x") * 1.1).drop("cluster")
    project.add(wrong, as_="gold", name="gold")
    assert project.label(propagate="auto").scores.recall.estimate == pytest.approx(13 / 40)
    assert project.labels()[:200].equals(plain.labels())
    project.add(rows[:1].select("id", "label"), as_="gold", name="late")
    assert any("was trained on them" in note for note in project.eval().notes)


def test_it_abstains_without_two_classes_to_spread(project, rows):
    project.init("ant,bee")
    result = start(project, rows, rows[:1]).label(propagate="auto")
    assert result.states["unlabelled"] == 239 and "two classes" in result.notes[0]
    project.add(rows[1:9].select("id", "label"), name="more")
    assert project.label(learn=False).sources[0]["votes"] == 0


def test_a_certificate_rests_on_labels_that_were_not_spread(project, rows):
    result = start(project, rows, rows[:180]).label(propagate="auto", precision=0.9)
    assert 60 < result.sources[0]["seeds"] < 120
    assert result.sources[0]["seeds"] + result.certificate["labels"] == 180
    assert result.states["accepted"] > 200


def test_it_votes_beside_rules_and_the_option_keeps_them(inbox, write, messages):
    inbox.add(write("mine.csv", "id,label", [(row[0], row[2]) for row in messages[:20]]))
    assert inbox.label().scores.recall.estimate == 0.8
    result = inbox.label(propagate="tfidf")
    assert [source["name"] for source in result.sources] == ["offers", "work", "propagation"]
    assert result.scores.recall.estimate == 1


def test_audit_judges_labels_by_their_neighbours_and_skips_its_own(project, rows):
    flipped = pl.when(id=30).then(pl.lit("bee")).otherwise("label")
    start(project, rows, rows[:120].with_columns(label=flipped)).label(propagate="columns")
    audit = project.audit(judge="propagation")
    assert (audit.predictions, audit.checked) == ("propagation over columns", 120)
    assert [(row["id"], row["suggested"]) for row in audit.suspects] == [("30", "ant")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"propagate": "pixels"}, "Choose from: auto, tfidf"),
        ({"adapt": True}, "Only the embedding of images"),
        ({"propagate": "embeddings"}, "reads the column 'text'"),
    ],
)
def test_a_bad_option_is_refused_and_not_saved(project, rows, options, message):
    with pytest.raises(LabelwrightError, match=message):
        start(project, rows, rows[:9]).label(**options)
    assert project.label().sources == []


def test_images_with_an_adapted_embedding(project, photos, write, monkeypatch):
    for name, pixels in (("cat", data.chelsea()), ("cup", data.coffee())):
        for number in range(5):
            Image.fromarray(pixels[number * 9 :, number * 9 :]).save(photos / f"{name}{number}.jpg")
    shutil.copy(photos / "cat4.jpg", photos / "copy.jpg")
    (photos / "broken.jpg").write_text("not an image")
    project.add(photos, as_="rows")
    project.add(write("mine.csv", "id,label\ncat0.jpg,cat\ncup0.jpg,cup\ncopy.jpg,cat\n"))
    project.add(write("gold.csv", "id,label\ncat4.jpg,cat\ncup4.jpg,cup\n"), as_="gold")
    with pytest.raises(LabelwrightError, match="needs 16 different images, and there are 8"):
        project.label(adapt=True)
    monkeypatch.setattr("labelwright.classification.neighbour_graph._FEWEST_TO_ADAPT", 8)
    monkeypatch.setattr("labelwright.training.byol._STEPS", 20)
    result = project.label(adapt=True)
    assert (result.failed, result.sources[0]["seeds"], result.scores.recall.estimate) == (1, 2, 1)
    monkeypatch.delattr("labelwright.training.byol.learn_adapter")
    assert project.label().computed == 0
