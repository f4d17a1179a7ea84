"""`find`, search, and the embeddings behind it."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from labelwright.browse.messages import Query
from labelwright.core.errors import LabelwrightError
from labelwright.store.vectors import Vectors
from tests.blobs import BLUE, draw
from tests.browse.conftest import BIG, SMALL


def names(result):
    return [Path(item["source_path"]).stem for item in result.items]


def test_phrases_and_examples_rank_images_which_are_embedded_once(
    colours, project, photos, tmp_path
):
    assert (names(project.find("URE.png")), colours.seen) == (["sure", "unsure"], 0)
    assert (names(project.find("sky", where="class = red", limit=1)), colours.seen) == (["sure"], 2)
    assert names(project.find("a fire", limit=2)) == ["new", "sure"]
    assert names(project.find(like=photos / "sure.png", limit=2)) == ["sure", "new"]
    assert names(project.find(like="blue.png"))[0] == "blue"
    assert colours.seen == 5
    outside = draw(tmp_path / "outside.png", (BLUE, BIG))
    assert names(project.find(like=outside, limit=1)) == ["blue"]
    assert names(project.find("sea", limit=1)) == ["blue"]  # A whole word of its name.
    for like, problem in (
        ("nothing.png", "neither"),
        (project.folder / "labelwright.yaml", "Cannot read"),
    ):
        with pytest.raises(LabelwrightError, match=problem):
            project.find(like=like)


def test_crops_are_found_by_a_phrase_and_by_a_crop(colours, scene, project):
    found = project.find("grass", view="crops", limit=2)
    assert [box["class"] for item in found.items for box in item["boxes"]] == ["green", "green"]
    (red,) = scene.page("class = red and size > 50", view="crops").entries
    first = scene.page(view="crops", like=red.id).entries[:2]
    assert {(e.name, e.boxes[0].box) for e in first} == {("sure.png", BIG), ("unsure.png", SMALL)}
    project.find("sky")
    assert scene.names(like=red.id)[0] == "new"


def test_a_search_says_how_much_is_indexed(colours, scene, photos, project):
    assert scene.page(text="fire").search.model_dump(exclude={"problem"}) == {
        "embedded": 0,
        "total": 5,
        "pending": True,
    }
    scene.browser.embed(Query(where="class = green"))
    page = scene.page(text="fire")
    assert (page.total, page.search.embedded) == (2, 2)
    (photos / "new.png").write_bytes(b"broken")
    found = project.find("fire")
    assert (len(found.items), "could not be read" in found.notes[0]) == (4, True)


def test_vectors_survive_a_killed_writer(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(1200, 16)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    keys, file = np.arange(1200, dtype=np.uint64) + 2**63, tmp_path / "a.vectors"
    store = Vectors(file, 16)
    store.append(keys[:700], vectors[:700])
    file.write_bytes(file.read_bytes()[:-5])
    assert store.places(keys[698:700]).tolist() == [698, -1]
    store.append(keys[690:], vectors[690:])
    found = store.similarities(vectors[3])[store.places(keys)]
    np.testing.assert_allclose(found, vectors @ vectors[3], atol=0.01)


def test_rows_are_alike_by_their_texts_embeddings(project, detector, monkeypatch):
    def embed(rows, *_):
        vectors = np.array([[t.count("a"), t.count("b")] for t in rows["text"]], np.float32)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    (detector / "config.json").write_text('{"hidden_size": 2}')
    monkeypatch.setattr("labelwright.browse.embeddings.SENTENCE_ENCODER", str(detector))
    monkeypatch.setattr("labelwright.browse.embeddings.embed", embed)
    project.add(
        pl.DataFrame({"id": [1, 2, 3, 4], "text": ["aaa", "bbb", "aab", None], "n": [1, 2, 3, 4]})
    )
    assert [row["id"] for row in project.find(like=1).items] == ["1", "3", "2"]
    with pytest.raises(LabelwrightError, match="no text"):
        project.find(like=4)


def test_the_command_lists_and_queues(scene, cli, project, photos):
    done = cli("find", "--where", "class = red", "--queue", "-p", project.folder, "--json")
    paths = [item["source_path"] for item in json.loads(done.stdout)["items"]]
    assert paths == [str(photos / "unsure.png"), str(photos / "sure.png")]
    assert scene.set("queued") == {"sure", "unsure"}
    assert project.find(undo=True, reviewer="command line").action
