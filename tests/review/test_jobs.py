import json
import os
import shutil
import time
from functools import partial
from pathlib import Path

import pytest

from labelwright import LabelwrightError
from labelwright.review import verb_jobs
from labelwright.review.folders import Folders, OutOfBounds
from labelwright.review.jobs import Job, Jobs, Priority
from labelwright.review.learning import KIND, Learner
from tests.blobs import RED, calls, draw
from tests.review import job_work
from tests.review.reviewers import BOX, Reviewer, exported


@pytest.fixture
def jobs():
    jobs = Jobs()
    yield jobs
    jobs.close()


def until(condition):
    for _ in range(1200):
        if found := condition():
            return found
        time.sleep(0.05)
    raise AssertionError("It never happened.")


def test_a_background_job_gives_way_and_starts_again(jobs, tmp_path):
    flag = tmp_path / "flag"
    idle = jobs.submit(Job("idle", "Idle", partial(job_work.wait_for, flag), Priority.IDLE))
    until(lambda: jobs.latest("idle").step == "Waiting")
    asked = jobs.submit(Job("asked", "Asked", partial(job_work.touch, flag)))
    niceness = jobs.wait(asked.id).result, jobs.wait(idle.id).result
    assert os.nice(0) < niceness[0] <= niceness[1] or os.nice(0) == 19


@pytest.mark.parametrize(
    ("work", "message"), [(job_work.refuse, "Do it otherwise."), (job_work.die, "exit code 9")]
)
def test_a_failed_job_says_why(jobs, work, message):
    status = jobs.wait(jobs.submit(Job("faulty", "Faulty", work)).id)
    assert status.state == "failed"
    assert message in status.error


def test_answers_start_a_relabelling_which_gives_way_to_a_command(
    project, photos, label, serve, detector
):
    for number in range(6):
        draw(photos / f"{number}.png", (RED, (10 + number, 20, 60, 70)))
    label()
    project.pick(6, strategy="random")
    reviewer = Reviewer(serve(learn=True).url, "first")

    def activity():
        return reviewer.http.get("/api/activity").json()

    # This new image keeps the relabelling busy for as long as the file is there.
    stall = detector / "stall"
    stall.touch()
    draw(photos / "new.png", (RED, (30, 30, 90, 90)))
    before = calls(detector)
    for _ in range(5):
        reviewer.finish(reviewer.next(), ("blue", BOX))
    until(lambda: calls(detector) > before)
    reviewer.finish(reviewer.next(), ("blue", BOX))
    assert sum(image["boxes"] == {("blue", BOX)} for image in exported(project).values()) == 6
    until(lambda: activity()["jobs"][-1]["state"] == "cancelled")
    assert project.status().runs == 1
    assert activity()["learning"]["pending"] >= 5


def test_switching_learning_off_stops_the_relabelling(project, jobs, tmp_path):
    job = jobs.submit(Job(KIND, "Learning", partial(job_work.wait_for, tmp_path / "never")))
    Learner(project.folder, jobs, type(project), on=True).switch(False)
    assert jobs.wait(job.id).state == "cancelled"


def test_it_learns_from_answers_on_rows(project, rows, serve):
    server = Reviewer(serve(learn=True).url, "first")
    project.pick(5, strategy="random")
    project.review(answers=rows)
    until(lambda: [job for job in server.http.get("/api/activity").json()["jobs"] if job["result"]])
    status = project.status()
    assert (status.runs, status.human) == (2, 5)


def test_it_never_repeats_a_run_without_the_sources_given_in_python(project, rows, serve):
    project.label(sources=[lambda row: "ham"])
    server = Reviewer(serve(learn=True).url, "first")
    paused = until(lambda: server.http.get("/api/activity").json()["learning"]["paused"])
    assert "given in Python" in paused


def test_paths_are_confined_to_the_named_folders(project, photos, serve, tmp_path):
    private = draw(tmp_path / "photos-private" / "a.png").parent
    draw(photos / "inside" / "b.png")
    (photos / "inside" / "link").symlink_to(private)
    (photos / "door").symlink_to(private)
    (photos / "loop").symlink_to(photos / "loop")
    project.init("red")
    http = Reviewer(serve(folders=[photos]).url, "first").http
    assert [one["name"] for one in http.get("/api/folders").json()["folders"]] == ["inside"]
    storage = project.folder / ".labelwright"
    for path in map(str, (private, photos / "door", f"{photos}/..", storage, "photos", "a\0")):
        for reply in (
            http.get("/api/folders", params={"path": path}),
            http.post("/api/add", json={"path": path}),
            http.post("/api/add", json={"path": str(photos), "images": path}),
            http.post("/api/label", json={"detector": path}),
            http.post("/api/export", json={"folder": path, "name": "out", "format": "coco"}),
        ):
            assert "leads outside" in reply.json()["error"]
    for name in ("door", "../out", ".."):
        options = {"folder": str(photos), "name": name, "format": "coco"}
        assert http.post("/api/export", json=options).status_code == 400
    http.post("/api/add", json={"path": str(photos / "inside")}).raise_for_status()
    error = until(lambda: http.get("/api/activity").json()["jobs"][-1]["error"])
    assert "link leads outside" in error
    assert project.status().pictures == 0
    with pytest.raises(LabelwrightError, match="is not a folder"):
        project.review(folders=[tmp_path / "nowhere"])


@pytest.mark.parametrize("name", ["labels.json", "rows.csv"])
def test_an_added_file_may_name_only_images_in_those_folders(project, photos, serve, name):
    def add(image):
        coco = {
            "images": [{"id": 1, "file_name": str(image)}],
            "categories": [{"id": 1, "name": "red"}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}],
        }
        text = json.dumps(coco) if name.endswith("json") else f"id,image\n1,{image}\n"
        (photos / name).write_text(text)
        return verb_jobs.add(project, Folders(project.folder, [photos]), photos / name)

    photos.mkdir(exist_ok=True)
    with pytest.raises(OutOfBounds, match="private"):
        add(draw(photos.parent / "private" / "a.png"))
    assert add(draw(photos / "b.png")).summary.startswith("Added 1 ")


def test_the_images_of_an_added_zip_file_are_allowed(project, photos, truth, tmp_path):
    shutil.copy(truth, photos)
    archive = Path(shutil.make_archive(tmp_path / "in" / "labelled", "zip", photos))
    added = verb_jobs.add(project, Folders(project.folder, [archive.parent]), archive)
    assert added.summary == "Added 12 images and 24 boxes."
