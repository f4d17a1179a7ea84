import io
import itertools
import json
import shutil
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from typer.testing import CliRunner

from labelwright import Project
from labelwright.cli import app
from labelwright.core import remote, storage
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import silent
from labelwright.detection.export import convert
from labelwright.ingest import scanning
from labelwright.store.workspace import open_workspace
from tests.clips import number_on, numbered, write_pdf, write_video
from tests.object_store import HOST, KEY, SECRET, Relay, seaweedfs, upload

s3fs = pytest.importorskip("s3fs")
ODD = "a b/ü+#1?%20::.png"
WEED = shutil.which("weed")
pytestmark = pytest.mark.skipif(not WEED, reason="needs SeaweedFS's `weed` on the PATH")


def png(number):
    Image.fromarray(numbered(number)).save(data := io.BytesIO(), "PNG")
    return data.getvalue()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch, seaweedfs(WEED, folder) as (port, filer):
        settings = {"EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}
        settings |= {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
        settings |= dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), str(folder / "none"))
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
            patch.delenv(name, raising=False)
        patch.setenv("no_proxy", HOST)
        # The server may fail a write while it finds its feet, so the test's own client insists.
        direct = s3fs.S3FileSystem(
            endpoint_url=f"http://{HOST}:{port}",
            skip_instance_cache=True,
            config_kwargs={"retries": {"max_attempts": 10, "mode": "standard"}},
        )
        direct.mkdir("bucket")
        direct.pipe("bucket/ready", b"yes")
        yield direct, port, filer


@pytest.fixture
def store(server):
    return server[0]


@pytest.fixture(autouse=True)
def relay(server, monkeypatch):
    """All that the product sends goes through it. Only the product's own retries are left on."""
    with Relay(server[1]) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
        monkeypatch.setattr(remote, "_PAUSES", (0, 0))
        monkeypatch.setattr(remote, "_outage", remote._Outage())
        s3fs.S3FileSystem.clear_instance_cache()
        yield relay
        s3fs.S3FileSystem.clear_instance_cache()
        relay.shutdown()


def rescan(project):
    with open_workspace(project.folder, "write") as workspace:
        return scanning.refresh(workspace, silent).remarks, workspace.items.counts()


def test_label_and_export_from_a_bucket(store, project, detector, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_BLOCK_BYTES", 3000)
    first, second = (Image.fromarray(numbered(n)) for n in (8, 9))
    first.save(tmp_path / "f.tif", save_all=True, append_images=[second], compression="tiff_lzw")
    files = {
        ODD: png(7),
        "clip.mp4": write_video(tmp_path / "clip.mp4", 30).read_bytes(),
        "form.pdf": write_pdf(tmp_path / "form.pdf", [[(9, 9, "x")]]).read_bytes(),
        "fax.tif": (tmp_path / "f.tif").read_bytes(),
        "bad.jpg": b"no image",
    }
    store.pipe({f"bucket/mixed/{name}": data for name, data in files.items()})
    store.pipe("bucket/mixed-too/other.png", png(1))
    arguments = ["add", "s3://bucket/mixed/", "--fps", "1", "-p", str(project.folder), "--json"]
    added = CliRunner().invoke(app, arguments)
    assert json.loads(added.stdout)["pictures"] == 7
    result = project.label("s3://bucket/mixed", classes="red", preset="fast", detector=detector)
    assert result.computed == 6
    assert [failure.path for failure in result.failures] == ["s3://bucket/mixed/bad.jpg"]
    project.export(out := tmp_path / "out")
    images = json.loads((out / "annotations.json").read_text())["images"]
    names = {image["source_path"]: image["file_name"].rpartition("/")[2] for image in images}
    for source, number in {ODD: 7, "clip.mp4#frame=26": 26, "fax.tif#page=2": 9}.items():
        (file,) = out.rglob(names[f"s3://bucket/mixed/{source}"])
        assert number_on(Image.open(file)) == number
    written = (file for folder in (out, project.folder) for file in folder.rglob("*"))
    assert not any(b"-of-the-test" in file.read_bytes() for file in written if file.is_file())


def test_a_rescan_costs_only_its_pages_and_a_failed_one_loses_nothing(
    server, store, project, relay
):
    assert upload(server[2], [f"buckets/bucket/paged/m{n:04d}.txt" for n in range(1001)], b"")
    store.pipe({f"bucket/paged/{name}.png": png(n) for n, name in enumerate("ayz")})
    assert project.add("s3://bucket/paged").pictures == 3
    relay.requests.clear()
    assert rescan(project) == ([], {"pictures": 3, "duplicates": 0, "missing": 0})
    assert len(relay.requests) == 2 and all("list-type=2" in path for _, path in relay.requests)

    for status in (500, 403, 404):
        relay.fault = lambda _, target, status=status: ("continuation" in target and status) or None
        remarks, counts = rescan(project)
        assert "Cannot list s3://bucket/paged" in remarks[0] and counts["pictures"] == 3
    relay.fault = lambda *_: None
    store.rm_file("bucket/paged/y.png")
    store.pipe("bucket/paged/z.png", png(0))
    assert rescan(project) == ([], {"pictures": 1, "duplicates": 1, "missing": 1})


@pytest.mark.parametrize("fault", [503, "cut"])
def test_passing_errors_are_retried(store, project, relay, fault):
    store.pipe({f"bucket/flaky-{fault}/{n}.png": png(n) for n in range(3)})
    tries = {}
    relay.fault = lambda *sent: None if next(tries.setdefault(sent, itertools.count())) else fault
    result = project.add(f"s3://bucket/flaky-{fault}")
    assert (result.pictures, result.failed) == (3, 0)


def test_a_store_that_stays_down_is_not_asked_for_every_image(store, project, relay):
    store.pipe({f"bucket/down/{n}.png": png(n) for n in range(60)})
    relay.fault = lambda _, target: None if "list-type" in target else 500
    with pytest.raises(LabelwrightError, match="the store failed"):
        project.add("s3://bucket/down")
    assert len({path for _, path in relay.requests}) < 30


def test_a_job_under_way_waits_for_a_store_to_come_back(store, project, relay, monkeypatch):
    store.pipe({f"bucket/blip/{n}.png": png(n) for n in range(3)})
    files = [Path(f"s3://bucket/blip/{n}.png") for n in range(3)]
    storage.read_bytes(files[0])
    monkeypatch.setattr(remote, "_FAILURES_IN_A_ROW", 1)
    monkeypatch.setattr(remote, "_REST_SECONDS", 1000)
    waits = []
    clock = SimpleNamespace(monotonic=time.monotonic, sleep=waits.append)
    monkeypatch.setattr(remote, "time", clock)
    relay.fault = lambda *_: None if any(waits) else 500
    with pytest.raises(OSError, match="the store failed"):
        storage.read_bytes(files[1])
    assert storage.read_bytes(files[2]) == png(2)


def test_an_outage_leaves_the_last_export_whole(
    store, project, relay, detector, tmp_path, monkeypatch
):
    store.pipe({f"bucket/outage/{n}.png": png(n) for n in range(3)})
    project.label("s3://bucket/outage", classes="red", preset="fast", detector=detector)
    project.export(out := tmp_path / "out")
    monkeypatch.setattr(convert, "_MOST_UNANSWERED", 2)
    relay.fault = lambda _, target: 403 if target.endswith(("1.png", "2.png")) else None
    with pytest.raises(LabelwrightError, match="nothing was exported"):
        project.export(out)
    assert len(list(out.rglob("*.png"))) == 3


def test_bad_urls_and_keys_are_refused_without_showing_a_secret(project, monkeypatch):
    causes = {
        "s3://bucket/nothing": "No images found in s3://bucket/nothing",
        "s3://no-such-bucket/photos": "not found",
        "s3://me:hidden@bucket/photos": "without a password",
        "s3://me:hidden/with/slashes@bucket/photos": "without a password",
        "s3://bucket/12:00@gate": "No images found.*Labels and tables are read from disk",
        "s3://bucket/a.png?Signature=hidden": "without a password",
        "nonsense://bucket/photos": "Check the URL",
    }
    for url, cause in causes.items():
        with pytest.raises(LabelwrightError, match=cause) as refusal:
            project.add(url)
        assert "hidden" not in str(refusal.value)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hidden")
    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(LabelwrightError, match="access denied; check the credentials"):
        project.add("s3://bucket/photos")


def test_images_that_were_uploaded_keep_their_labels(store, project, photos, label):
    (photos / "a.png").write_bytes(png(1))
    write_video(photos / "clip.mp4", 2)
    label()
    store.put(f"{photos}/", "bucket/uploaded/", recursive=True)
    assert project.relocate("s3://bucket/uploaded", old=photos).missing == 0
    shutil.rmtree(photos)
    assert project.label().cached == 3


def test_nothing_is_written_to_a_folder_named_after_a_url(
    project, photos, label, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (photos / "a.png").write_bytes(png(1))
    label()
    for write in (project.export, Project):
        with pytest.raises(LabelwrightError, match="s3://bucket/out is a URL"):
            write("s3://bucket/out")
    assert not (tmp_path / "s3:").exists()


@pytest.mark.parametrize(("ending", "count"), [("0.png", 1), ("", 2)])
def test_a_web_server_that_knows_no_ranges(project, photos, monkeypatch, ending, count):
    monkeypatch.setattr(remote, "_BLOCK_BYTES", 100)
    for number in range(2):
        (photos / f"{number}.png").write_bytes(png(number))
    handler = partial(SimpleHTTPRequestHandler, directory=photos.parent)
    with ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        added = project.add(f"http://{HOST}:{server.server_port}/photos/{ending}")
        server.shutdown()
    assert (added.pictures, added.failed) == (count, 0)
