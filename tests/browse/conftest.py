import secrets

import numpy as np
import polars as pl
import pytest

from labelwright.annotations.recording import record
from labelwright.browse.browser import Browser
from labelwright.browse.messages import Query
from labelwright.store.answers import NO_QUEUE, PAGE, Answer, Mark, Opinion
from labelwright.store.queues import Queue
from labelwright.store.workspace import open_workspace
from tests.blobs import BLUE, GREEN, RED, draw

BIG, SMALL, CORNER = (10, 20, 90, 100), (120, 40, 140, 60), (160, 110, 190, 140)
FAINT_GREEN = (0, 128, 0)


class Browsing:
    """A project's browser, in terms of its items' names."""

    def __init__(self, project, **options):
        self.root, self.browser = project.folder, Browser(project.folder, **options)

    def page(self, where="", order=None, **query):
        return self.browser.page(Query(where=where, **query), order=order)

    def names(self, where="", **query):
        return [entry.name.removesuffix(".png") for entry in self.page(where, **query).entries]

    def set(self, where="", **query):
        return set(self.names(where, **query))

    def id(self, name):
        items = self.browser.current().tables.items
        return items.filter(pl.col("name").str.strip_suffix(".png") == name)["item"].item()

    def counts(self, field, **query):
        facets = self.browser.facets(Query(**query)).facets
        return {v.value: v.count for one in facets if one.field == field for v in one.values}

    def answer(self, name, *boxes, reviewer="ann", queue=NO_QUEUE, **opinion):
        marks = tuple(Mark(name=label, box=box) for label, box in boxes)
        if "label" not in opinion:
            opinion.setdefault("complete", ("red", "green", "blue"))
        kind, request = "item" if queue else "correction", secrets.token_hex(8)
        answer = Answer(
            reviewer, PAGE, kind, queue, self.id(name), None, Opinion(boxes=marks, **opinion)
        )
        with open_workspace(self.root, "read") as workspace:
            record(workspace, request, [answer])
        return request

    def audit(self, *names):
        picks = pl.DataFrame({"item": list(map(self.id, names))})
        picks = picks.with_columns(how=pl.lit("random"), probability=1.0, focus=None)
        with open_workspace(self.root, "read") as workspace:
            return workspace.queues.add(Queue("audit", True, 1, 0, 5, None), picks)


@pytest.fixture
def browse(project):
    opened = []

    def start(**options):
        opened.append(Browsing(project, **options))
        return opened[-1]

    yield start
    for one in opened:
        one.browser.close()


@pytest.fixture
def scene(project, photos, label, browse):
    """Four labelled images, and one that was added after the run."""
    draw(photos / "sure.png", (RED, BIG), (GREEN, SMALL))
    draw(photos / "unsure.png", (RED, SMALL), (FAINT_GREEN, BIG))
    draw(photos / "sea" / "blue.png", (BLUE, CORNER))
    draw(photos / "empty.png")
    label(learn=False)
    draw(photos / "new.png", (RED, CORNER), size=(300, 200))
    project.add(photos)
    return browse()


class ColourModel:
    """In place of SigLIP: an image is its mean colour, and a phrase the colour that it names."""

    side, dimensions, seen = 32, 4, 0

    def __init__(self, checkpoint, runtime):
        pass

    def embed_images(self, images):
        ColourModel.seen += len(images)
        vectors = np.array([[*np.asarray(one).mean(axis=(0, 1)), 0.01] for one in images])
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

    def embed_texts(self, texts):
        words = ("fire", "grass", "sky", "night")
        return np.array([[word in text for word in words] for text in texts], np.float32)


@pytest.fixture
def colours(scene, project, detector, monkeypatch):
    monkeypatch.setattr("labelwright.browse.embeddings.Siglip", ColourModel)
    monkeypatch.setattr(ColourModel, "seen", 0)
    with (project.folder / "labelwright.yaml").open("a") as settings:
        settings.write(f"\nsearch_model: {detector}\n")
    return ColourModel
