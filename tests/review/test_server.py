import json
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest

from labelwright import LabelwrightError
from tests.blobs import GREEN, draw
from tests.review.reviewers import BOX, THIRD, Reviewer, exported


@pytest.fixture
def first(project, scene, team):
    project.pick(2)
    return team()[0]


def test_a_saved_answer_survives_a_kill_and_a_repeat_counts_once(project, scene, command):
    @contextmanager
    def killed_afterwards():
        arguments = [command, "review", "--port", "0", "--json", "-p", project.folder]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE) as server:
            try:
                yield Reviewer(json.loads(server.stdout.readline())["url"], "first")
            finally:
                server.kill()

    project.pick(2)
    with killed_afterwards() as first:
        card, later = first.next(), first.next()
        request = first.finish(card, ("blue", THIRD))
    assert exported(project)[card["title"]]["boxes"] == {("blue", THIRD)}
    with killed_afterwards() as first:
        first.finish(card, ("red", BOX), request=request)
        first.finish(later)
    images = exported(project)
    assert images[card["title"]]["boxes"] == {("blue", THIRD)}
    assert images[later["title"]]["boxes"] == set()


def test_ctrl_c_stops_the_server(project, scene, command):
    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job inherits it as ignored.

    arguments = [command, "review", "--port", "0", "-p", project.folder]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, preexec_fn=hear_ctrl_c) as server:
        try:
            assert Reviewer(server.stdout.readline().decode().split()[-1], "first").next() is None
            server.send_signal(signal.SIGINT)
            assert server.wait(60) == 0
        finally:
            server.kill()


def test_answers_cannot_be_changed_or_deleted(project, first):
    first.finish(first.next())
    with closing(sqlite3.connect(project.folder / ".labelwright" / "project.db")) as database:
        for statement in ("DELETE FROM answers", "UPDATE answers SET reviewer = 'second'"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                database.execute(statement)


def test_the_token_host_and_origin_are_checked(first, bundle):
    assert first.http.base_url.host == "127.0.0.1"
    picture = f"/api/picture?item={first.next()['ticket']['item']}"
    for path in ("/", "/api/review", picture):
        assert first.http.get(path).status_code == 200
        for headers in (
            {"X-Token": ""},
            {"Host": "example.test"},
            {"Origin": "http://example.test"},
        ):
            assert first.http.get(path, headers=headers).status_code == 403


def test_only_the_projects_own_unchanged_images_are_served(first, photos, tmp_path):
    card = first.next()
    draw(photos / card["title"], (GREEN, BOX))
    outside = draw(tmp_path / "outside.png")
    for item in (card["ticket"]["item"], str(outside), "../labelwright.yaml"):
        assert first.http.get("/api/picture", params={"item": item}).status_code == 404


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [{"name": "purple", "box": BOX}]}, "Unknown class 'purple'"),
        ({"boxes": [{"name": "red", "box": (300, 5, 400, 9), "drawn": True}]}, "covers nothing"),
        ({"boxes": [{"name": "red", "box": (1, 2, 3)}]}, "Field required"),
        ({"ticket": {"kind": "item", "queue": 1, "item": "other"}}, "never asked"),
    ],
)
def test_a_faulty_answer_is_refused_whole(project, first, change, message):
    sound, faulty = {"ticket": first.next()["ticket"]}, {"ticket": first.next()["ticket"], **change}
    response = first.post("review/answers", request="a-request", seconds=1, replies=[sound, faulty])
    assert response.is_client_error
    assert message in response.json()["error"]
    assert project.status().review.answered == 0


def test_a_port_in_use_is_reported(project, first):
    with pytest.raises(LabelwrightError, match="another --port"):
        project.review(port=first.http.base_url.port)
