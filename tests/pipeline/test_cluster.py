"""The Ray executor, on a real cluster of two nodes."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from labelwright import LabelwrightError, Project
from tests import blobs
from tests.blobs import BLUE, GREEN, RED
from tests.guides import follow
from tests.ray_cluster import two_nodes


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as kill_second_node:
        yield kill_second_node


def logged_detector(tmp_path, **config):
    folder = tmp_path / "logged"
    return blobs.save_detector(folder, log=str(folder / "calls.log"), **config)


def draw_many(photos, count):
    for n in range(count):
        blobs.draw(photos / f"{n}.png", (RED, (n, 10, n + 30, 50)), (BLUE, (120, 80 + n, 160, 130)))


def labels_of(project):
    return project.labels().sort("item", "label")


def test_a_killed_node_changes_no_label(cluster, tmp_path, photos, project, label):
    draw_many(photos, 40)
    (photos / "broken.png").write_bytes(b"not an image")
    detector = logged_detector(tmp_path, delay=0.1)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(label, detector=detector, executor="ray")
        while blobs.calls(detector) < 20 and not job.done():
            time.sleep(0.02)
        cluster()
    assert (job.result().computed, job.result().failed) == (40, 1)
    assert 40 <= blobs.calls(detector) <= 42

    local = Project(tmp_path / "local")
    wanted = local.label(photos, classes="red,green,blue", preset="fast", detector=detector)
    assert_frame_equal(labels_of(project), labels_of(local))
    assert job.result().failures == wanted.failures
    # The two executors share one cache, and the choice of executor isn't saved.
    assert project.label().cached == local.label(executor="ray").cached == 40
    assert "ray" not in (project.folder / "labelwright.yaml").read_text()


def test_an_image_that_kills_workers_fails_alone(cluster, tmp_path, photos, label):
    draw_many(photos, 4)
    blobs.draw(photos / "poison.png", size=(77, 77))
    result = label(detector=logged_detector(tmp_path, exit_at_width=77), executor="ray")
    assert result.computed == 4
    assert [(f.path, "workers in turn died" in f.reason) for f in result.failures] == [
        (str(photos / "poison.png"), True)
    ]


def test_a_node_that_cannot_see_the_images_is_sent_them(
    cluster, monkeypatch, photos, project, label
):
    from labelwright.pipeline.cluster.executor import RayExecutor

    draw_many(photos, 3)
    # A relative path means the images to the driver, and nothing to the nodes.
    monkeypatch.chdir(photos)
    make_task = RayExecutor._task
    monkeypatch.setattr(
        RayExecutor,
        "_task",
        lambda self, item: make_task(self, replace(item, path=Path(item.path.name))),
    )
    (photos / "cut.png").write_bytes((photos / "0.png").read_bytes()[:-60])
    result = label(executor="ray")
    assert (result.computed, result.failed) == (3, 1)
    assert project.labels().filter("keep").height == 6


def test_export_fills_gaps_on_the_cluster(cluster, tmp_path, photos, project, cli):
    for name in "ab":
        blobs.draw(photos / f"{name}.png", (RED, (ord(name), 9, 130, 50)), (GREEN, (9, 60, 50, 99)))
    project.add(blobs.write_coco(tmp_path / "a.json", {"a.png": []}, ["red"]), images=photos)
    green = {"b.png": [("green", (9, 60, 50, 99))]}
    project.add(blobs.write_coco(tmp_path / "b.json", green, ["green"]), images=photos)
    detector = logged_detector(tmp_path)
    for task in ("red", "green"):
        project.add_labeller(detector, task=task, threshold=0.5)
    project.gc(max_gb=0)
    done = cli("export", "out", "-p", project.folder, "--executor", "ray", "--json")
    assert sum(job["computed"] for job in json.loads(done.stdout)["jobs"]) == 2
    assert blobs.read_coco(tmp_path / "out")["b.png"]["boxes"] == {
        ("red", (98, 9, 130, 50)),
        ("green", (9, 60, 50, 99)),
    }
    manifests = project.folder.glob(".labelwright/runs/*/manifest.json")
    runs = [json.loads(file.read_text()) for file in manifests]
    assert {run["executor"] for run in runs if run["purpose"] == "fill"} == {"ray"}


def test_the_guide(cluster, tmp_path, monkeypatch):
    follow("gpus-and-clusters", tmp_path, monkeypatch)


def test_a_cluster_without_room_is_named(cluster, photos, project, label):
    draw_many(photos, 1)
    project.init(classes="red")
    with (project.folder / "labelwright.yaml").open("a") as settings:
        settings.write("ray: {cpus: 64, patience: 0.5}\n")
    with pytest.raises(LabelwrightError, match="each needs 64 CPU"):
        label(executor="ray")


def test_several_devices_share_the_images(monkeypatch, photos, label):
    draw_many(photos, 40)
    used = []
    opened, observe = blobs.BlobDetector.__init__, blobs.BlobDetector.observe

    def remember(self, checkpoint, classes, runtime):
        opened(self, checkpoint, classes, runtime)
        self.device = runtime.device

    monkeypatch.setattr(blobs.BlobDetector, "__init__", remember)
    monkeypatch.setattr(
        blobs.BlobDetector, "observe", lambda s, view: used.append(s.device) or observe(s, view)
    )
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert label(device="cuda").computed == len(used) == 40
    assert set(used) == {"cuda:0", "cuda:1"}


def test_a_spoilt_gpu_stops_the_job_rather_than_fail_every_image(monkeypatch, photos, label):
    draw_many(photos, 3)

    def observe(self, view):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")

    monkeypatch.setattr(blobs.BlobDetector, "observe", observe)
    with pytest.raises(LabelwrightError, match=r"The GPU failed on \d.png.*Run the command again"):
        label()


def test_no_address_starts_a_cluster(monkeypatch, photos, label):
    draw_many(photos, 1)
    monkeypatch.setitem(sys.modules, "ray", None)  # So that a failure here starts none either.
    monkeypatch.setattr("labelwright.pipeline.ray_connection.find_spec", lambda name: True)
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(LabelwrightError, match="would start a cluster"):
        label(executor="ray")
