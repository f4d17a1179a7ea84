"""The routes that browse, their thumbnails, and the jobs that a search starts."""

import io
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from PIL import Image

from labelwright.browse import thumbnails
from labelwright.core.progress import silent
from labelwright.review.app import make_app
from labelwright.review.context import AppContext
from labelwright.review.folders import Folders
from labelwright.review.routes.browse import Embedder
from tests.blobs import RED, draw


class HeldJobs:
    """Jobs that run in this process, when a test says so."""

    def __init__(self):
        self.submitted, self.status = [], None

    def submit(self, job):
        self.submitted.append(job)
        self.status = SimpleNamespace(id=1, state="waiting", has_ended=False, error=None)

    def latest(self, kind):
        return self.status

    def cancel(self, job):
        self.status.state, self.status.has_ended = "cancelled", True

    def run(self):
        self.status.result = self.submitted[-1].work(silent)
        self.status.state, self.status.has_ended = "done", True
        self.submitted[-1].on_end(self.status)


@pytest.fixture
def context(scene, project):
    return AppContext(
        project.folder, type(project), Folders(project.folder), learn=False, jobs=HeldJobs()
    )


@pytest.fixture
def client(context):
    return TestClient(make_app(context, "t"), "http://127.0.0.1", headers={"X-Token": "t"})


def test_a_page_its_counts_and_a_bad_filter(client):
    assert client.get("/api/browse").json()["views"] == {"images": 5, "crops": 5}
    asked = {"query": {"where": "class = red"}, "offset": 1, "limit": 5}
    page = client.post("/api/browse/page", json=asked).json()
    assert (page["total"], page["boxes"], page["entries"][0]["name"]) == (2, 2, "sure.png")
    around = client.post("/api/browse/neighbours", json=asked | {"id": page["entries"][0]["id"]})
    assert around.json()["previous"]["name"] == "unsure.png"
    assert client.post("/api/browse/facets", json=asked).json()["facets"][0]["field"] == "class"
    refused = client.post("/api/browse/page", json={"query": {"where": "class = rad"}})
    assert (refused.status_code, refused.json()["problem"]["suggestion"]) == (400, "red")
    for query in ({"view": "rows"}, {"facets": {"x": ["1"]}}, {"sort": ","}):
        assert client.post("/api/browse/page", json={"query": query}).status_code == 400


def test_a_search_starts_one_job_and_respects_a_cancel(colours, client, context, photos):
    def search(text):
        return client.post("/api/browse/page", json={"query": {"text": text}}).json()["search"]

    assert [search("fire")["pending"], search("sky")["pending"]] == [True, True]
    assert (len(context.jobs.submitted), colours.seen) == (1, 0)
    context.jobs.cancel(1)
    assert "cancelled" in search("fire")["problem"]
    assert search("grass")["pending"]
    (photos / "new.png").unlink()
    context.jobs.run()
    assert search("fire") == {"embedded": 4, "total": 4, "pending": False, "problem": None}
    assert len(context.jobs.submitted) == 2


def test_embedding_starts_unasked_only_with_the_model_on_disk(colours, context, project, detector):
    settings = project.folder / "labelwright.yaml"
    usual = settings.read_text()
    for model, jobs in (("nobody/absent-model", 0), ("none", 0), (str(detector), 1)):
        settings.write_text(usual.replace(f"search_model: {detector}", f"search_model: {model}"))
        context.shared(Embedder).start_unasked()
        assert len(context.jobs.submitted) == jobs


def test_thumbnails_are_kept_and_a_missing_file_says_why(client, scene, photos):
    def get(name, **options):
        return client.get("/api/thumbnail", params={"item": scene.id(name), **options})

    small = get("sure", side=100)
    assert Image.open(io.BytesIO(small.content)).size == (100, 75)
    assert "immutable" in small.headers["cache-control"]
    assert Image.open(io.BytesIO(get("sure", box="120,40,140,60").content)).size == (26, 26)
    assert [get("sure", box=box).status_code for box in ("1,2", "0,0,nan,9", "900,0,999,9")] == [
        400,
        400,
        404,
    ]
    (photos / "sure.png").unlink()
    assert get("sure", side=100).content == small.content
    assert "has gone" in get("sure").json()["error"]
    assert client.get("/api/thumbnail", params={"item": str(photos / "new.png")}).status_code == 404


def test_a_crop_of_a_reduced_jpeg_is_in_place(tmp_path):
    file = draw(tmp_path / "large.jpg", (RED, (1000, 400, 1800, 1200)), size=(2400, 1600))
    crop = thumbnails.crop(file, (1000, 400, 1800, 1200), 200)
    assert crop.size == (260, 260)
    assert [crop.getpixel((x, 130))[0] > 128 for x in (27, 33, 227, 233)] == [
        False,
        True,
        True,
        False,
    ]


def test_the_least_recently_used_thumbnails_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(thumbnails, "MOST_BYTES", 5000)
    file, kept = draw(tmp_path / "a.png", (RED, (0, 0, 50, 50))), thumbnails.Thumbnails(tmp_path)
    for number in range(30):
        kept.get(str(number), 64, None, lambda: file)
        with kept._trimming:
            pass
    assert 0 < sum(one.stat().st_size for one in tmp_path.rglob("*.jpg")) <= 5500
