"""With published weights, and a real OpenAI-compatible server."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image
from skimage import data

from labelwright.sources.checkpoint import locate

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVIEWS = (
    "id,text\n1,A wonderful and moving film. I loved it.\n2,Terrible and boring. I hated it.\n"
)
PROMPT = "Review: {text} Is this review positive or negative?"


@pytest.fixture
def reviews(project, settings, write):
    def label(source):
        settings(f"classes: [negative, positive]\nsources:\n  - {source}\n")
        return project.label(write("reviews.csv", REVIEWS))

    return label


@pytest.fixture
def served(tmp_path):
    """The address of `transformers serve`, and the model's name there."""
    model = str(locate(CHAT).folder)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = shutil.which("transformers", path=Path(sys.executable).parent)
    options = ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    with subprocess.Popen([command, "serve", model, *options], env=offline) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with suppress(httpx.TransportError):
                    httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1", model
        finally:
            server.kill()


def test_a_chat_model_replies_through_a_server_and_in_this_process(project, reviews, served):
    address, model = served
    shared = f"language_model: '{model}', prompt: '{PROMPT}', max_tokens: 64, orders: 1"
    assert reviews(f"{{name: served, endpoint: '{address}', {shared}}}").computed == 2
    assert project.status().spending["served"]["requests"] == 2
    replies = [project.explain(row).votes[0]["detail"] for row in "12"]
    assert "positive" in replies[0].lower()
    assert reviews(f"{{name: local, {shared}}}").computed == 2
    assert "positive" in project.explain("1").votes[0]["detail"].lower()


@pytest.mark.parametrize(
    "source",
    [
        f"{{language_model: google/flan-t5-small, prompt: '{PROMPT}'}}",
        "{classifier: distilbert/distilbert-base-uncased-finetuned-sst-2-english}",
    ],
)
def test_a_local_model_votes_and_a_rerun_loads_nothing(project, reviews, source, monkeypatch):
    reviews(source)
    assert project.labels()["label"].to_list() == ["positive", "negative"]
    monkeypatch.delattr("labelwright.sources.rows.networks.Network.load")
    assert reviews(source).cached == 2


def test_sentence_embeddings_reach_words_that_no_label_had(project, write):
    rows = ["a dog barks,pet", "my cat purrs,pet", "the hamster sleeps,pet", "a puppy plays,"]
    rows += ["the bank lends,money", "my loan is due,money", "taxes rose,money", "mortgage rates,"]
    project.add(write("rows.csv", "\n".join(["text,label", *rows])))
    assert project.train(features="embeddings").filled == 2
    assert project.labels().filter(origin="student")["label"].to_list() == ["pet", "money"]


def test_whole_images_are_classified_and_gold_copies_kept_out(project, photos, write, exported):
    for name, pixels in (("cat", data.chelsea()), ("coffee", data.coffee())):
        (photos / name).mkdir()
        for number in range(4):
            part = np.ascontiguousarray(pixels[number * 15 :, number * 15 :])
            Image.fromarray(part).save(photos / name / f"{number}.jpg")
    shutil.copy(photos / "cat/3.jpg", photos / "cat/copy.jpg")
    (photos / "cat/broken.jpg").write_text("not an image")
    project.add(photos, as_="rows")
    mine = [(f"{name}/{number}.jpg", name) for name in ("cat", "coffee") for number in (0, 1)]
    project.add(write("mine.csv", "id,label", [*mine, ("cat/copy.jpg", "cat")]))
    project.add(write("gold.csv", "id,label\ncat/3.jpg,cat\ncoffee/3.jpg,coffee\n"), as_="gold")
    result = project.train()
    assert (result.features, result.rows, result.accuracy) == (["dinov2"], 4, 1)
    labels = {name: row["label"] for name, row in exported().items()}
    assert labels == dict(mine) | {
        "cat/2.jpg": "cat",
        "coffee/2.jpg": "coffee",
        "cat/broken.jpg": "",
    }
