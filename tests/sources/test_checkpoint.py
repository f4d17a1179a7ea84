import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_hub_download

from labelwright.core.errors import LabelwrightError
from labelwright.sources import checkpoint
from labelwright.sources.checkpoint import is_downloaded, locate, read_config

COMMIT = "c0ffee" + "0" * 34
WANTED = {
    "config.json": b'{"model_type": "detr"}',
    "model.safetensors": b"weights",
    "tokenizer.json": b"{}",
}
UNWANTED = {"pytorch_model.bin": b"a pickle", "onnx/model.safetensors": b"a second copy"}


class Hub(BaseHTTPRequestHandler):
    """Just enough of the hub's API to serve one model, owner/model."""

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        server.requests.append(path)
        files = WANTED | UNWANTED
        name = path.partition("/resolve/")[2].partition("/")[2]
        if server.silent:
            server.closing.wait()
        elif "/owner/model" not in path:
            self.reply(b"", 404, {"X-Error-Code": "RepoNotFound"})
        elif path.endswith("/revision/nightly"):
            self.reply(b"", 404, {"X-Error-Code": "RevisionNotFound"})
        elif name in server.refused:
            self.reply(b"", 403, {"X-Error-Code": server.refused[name]})
        elif name:
            etag = hashlib.sha1(files[name]).hexdigest()
            self.reply(files[name], 200, {"ETag": etag, "X-Repo-Commit": COMMIT})
        elif "/tree/" in path:
            tree = [
                {"type": "file", "path": file, "size": len(body), "oid": COMMIT}
                for file, body in files.items()
            ]
            self.reply(json.dumps(tree).encode(), 200, {})
        else:
            self.reply(json.dumps({"id": "owner/model", "sha": COMMIT}).encode(), 200, {})

    def do_HEAD(self):
        self.do_GET()

    def reply(self, body, status, headers):
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A hub on the loopback address, and an empty cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.refused = [], {}
        server.silent, server.closing = False, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    for name, body in WANTED.items():
        (tmp_path / "model" / name).write_bytes(body)
    return tmp_path / "model"


def contents(found):
    return {file.name: file.read_bytes() for file in found.folder.rglob("*")}


def assert_refused(model, message):
    with pytest.raises(LabelwrightError, match=message) as caught:
        locate(str(model))
    assert "\n" not in str(caught.value)


def test_a_folder_is_known_by_its_contents(folder, tmp_path, no_network):
    found = locate("model", base=tmp_path)
    assert (found.name, found.folder, found.model_type) == ("model", folder, "detr")
    moved = folder.rename(tmp_path / "moved")
    assert locate(str(moved)).revision == found.revision
    (moved / "model.safetensors").write_bytes(b"WEIGHTS")
    assert locate(str(moved)).revision != found.revision


def test_large_files_are_hashed_once_while_they_stay_the_same(folder, tmp_path, monkeypatch):
    revision, hashed, content_id = locate(str(folder)).revision, [], checkpoint.content_id
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(checkpoint, "_SLOW_TO_HASH", 0)
    monkeypatch.setattr(checkpoint, "_STABLE_SECONDS", -60)
    monkeypatch.setattr(checkpoint, "content_id", lambda f: hashed.append(f) or content_id(f))
    assert locate(str(folder)).revision == locate(str(folder)).revision == revision
    assert len(hashed) == len(WANTED)
    (folder / "model.safetensors").write_bytes(b"other weights")
    assert locate(str(folder)).revision != revision


def test_a_plug_ins_weights_may_be_onnx(folder):
    weights = (folder / "model.safetensors").rename(folder / "model.onnx")
    revision = locate(str(folder)).revision
    weights.write_bytes(b"other weights")
    assert locate(str(folder)).revision != revision


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_folder_without_config_or_safe_weights(folder, name):
    (folder / name).rename(folder / "pytorch_model.bin")
    assert_refused(folder, "needs a config.json and .*safetensors")


@pytest.mark.parametrize("text", ["", "{", "3"])
def test_a_damaged_config(folder, text):
    (folder / "config.json").write_text(text)
    assert_refused(folder, "config.json: .* download the model again")


@pytest.mark.parametrize("name", ["owlvit", "./no/folder", "a/b/c", "a b/c", "a/b@", "~nobody0/x"])
def test_bad_names(name, no_network):
    assert_refused(name, "neither a folder nor a hub name")


@pytest.mark.parametrize("name", ["owner/model", "owner/model@v2", f"owner/model@{COMMIT}"])
def test_a_hub_model_is_fetched_once_and_without_pickles(hub, name):
    found = locate(name)
    assert (found.revision, contents(found)) == (COMMIT, WANTED)
    hub.requests.clear()
    assert locate(name) == found
    assert hub.requests == []


def test_an_interrupted_download_is_completed_and_never_used(hub, monkeypatch):
    (locate("owner/model").folder / "tokenizer.json").resolve().unlink()
    hub.refused = {"tokenizer.json": "Unavailable"}
    assert_refused("owner/model", "Cannot fetch model owner/model")
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        assert_refused("owner/model", "not downloaded in full, and HF_HUB_OFFLINE is set")
    hub.refused = {}
    hub.requests.clear()
    assert contents(locate("owner/model")) == WANTED
    assert not any("safetensors" in path for path in hub.requests)


def test_what_another_program_fetched_is_completed_if_possible(hub, monkeypatch):
    for name in ("config.json", "model.safetensors"):
        hf_hub_download("owner/model", name)
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        assert set(contents(locate("owner/model"))) == {"config.json", "model.safetensors"}
    assert contents(locate("owner/model")) == WANTED


def test_what_the_hub_refuses(hub):
    assert_refused("owner/typo", "neither a folder nor on the hub")
    assert_refused("owner/model@nightly", "no revision 'nightly'")
    hub.refused = dict.fromkeys(WANTED, "GatedRepo")
    assert_refused("owner/model", "is gated.*hf auth login")


def test_a_hub_that_is_down(hub):
    hub.shutdown()
    hub.server_close()
    assert_refused("owner/model", "Cannot fetch model owner/model .* give a local folder")


def test_a_hub_that_never_answers(hub, monkeypatch):
    monkeypatch.setattr(checkpoint, "_HUB_TIMEOUT_SECONDS", 0.2)
    hub.silent = True
    assert_refused("owner/model", r"Cannot fetch model owner/model \(timed out\)")


def test_a_config_is_read_without_the_weights(hub, folder):
    assert read_config("owner/model") == read_config(str(folder)) == {"model_type": "detr"}
    assert not any("safetensors" in path for path in hub.requests)
    hub.requests.clear()
    assert read_config("owner/model") and not is_downloaded("owner/model")
    assert not hub.requests
    assert contents(locate("owner/model")) == WANTED
    assert is_downloaded("owner/model") and is_downloaded(str(folder))
    with pytest.raises(LabelwrightError, match="neither a folder nor on the hub"):
        read_config("owner/other")
