"""The GPU path, run on the CPU: to torch, `cpu:0` is a device like any other."""

from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore
from unittest import mock

import numpy as np
import pytest
import torch

from labelwright import LabelwrightError
from labelwright.core.ontology import ObjectClass
from labelwright.pipeline.devices import choose_devices
from labelwright.sources.batching import Batcher, turn_on
from labelwright.sources.loading import infer
from labelwright.sources.protocol import Runtime
from labelwright.sources.registry import open_detector
from tests.sources.tiny_detectors import BUILDERS, CLOSED_SET, picture

GPU = Runtime("cpu:0", int8=False, workers=8, batch=8)


def together(call, inputs):
    """Futures of calls that all wait for the device before any runs."""
    arrived = Semaphore(0)

    def arriving(runtime):
        arrived.release()
        return turn_on(runtime)

    with (
        mock.patch("labelwright.sources.batching.turn_on", arriving),
        ThreadPoolExecutor(len(inputs)) as pool,
        turn_on(GPU),
    ):
        futures = [pool.submit(call, one) for one in inputs]
        assert all(arrived.acquire(timeout=60) for _ in inputs)
    return futures


def test_waiting_calls_share_a_batch_of_one_shape():
    batches = []

    def run(words):
        batches.append(list(words))
        return [word.upper() for word in words]

    words = ["a", "bb", "c", "dd", "e"]
    answers = together(Batcher(run, GPU, shape=len), words)
    assert [answer.result() for answer in answers] == ["A", "BB", "C", "DD", "E"]
    assert sorted(map(sorted, batches)) == [["a", "c", "e"], ["bb", "dd"]]


@pytest.mark.parametrize("words", ["CUDA out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_running_out_of_memory_shrinks_the_batch_for_good(words):
    sizes = []

    def run(numbers):
        sizes.append(len(numbers))
        if len(numbers) > 2:
            raise RuntimeError(words)
        return [-number for number in numbers]

    batcher = Batcher(run, GPU)
    assert [f.result() for f in together(batcher, range(8))] == [-n for n in range(8)]
    sizes.clear()
    together(batcher, range(8))
    assert batcher.size == max(sizes) == 2


def test_no_memory_for_one_image_stops_the_job():
    def run(numbers):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(LabelwrightError, match="too little free memory"):
        Batcher(run, GPU)(1)


def test_a_bad_input_fails_alone():
    batcher = Batcher(lambda numbers: [12 // number for number in numbers], GPU)
    answers = together(batcher, [1, 0, 3, 4])
    assert isinstance(answers.pop(1).exception(), ZeroDivisionError)
    assert [answer.result() for answer in answers] == [12, 4, 3]
    assert batcher.size == GPU.batch


def test_an_overflow_in_half_precision_is_computed_again():
    large, half = torch.full((2, 2), 300.0), Runtime("cpu:0", half=True)
    assert infer(half, lambda: [large @ large])[0][0, 0] == 180_000
    third = torch.full((1, 1), 1 / 3)
    assert infer(half, lambda: [third @ third])[0] != infer(GPU, lambda: [third @ third])[0]


@pytest.mark.parametrize("kind", BUILDERS)
def test_batches_and_half_precision_give_the_answers_of_single_calls(kind, tiny_checkpoint):
    def opened(**options):
        runtime = Runtime("cpu:0", int8=False, **options)
        return open_detector(tiny_checkpoint(kind), [ObjectClass(name="cat")], runtime)

    single, batched, half = opened(), opened(batch=4), opened(half=True)
    views = [picture(120, 70), picture(120, 70).rotate(180), picture(50, 90)]
    batched.observe(views[0])
    for view, answer in zip(views, together(batched.observe, views), strict=True):
        wanted = single.read(single.observe(view))
        for got, expected in zip(batched.read(answer.result()), wanted, strict=True):
            np.testing.assert_allclose(got, expected, atol=5e-3)
    assert (half.card.observation_key == single.card.observation_key) == (kind in CLOSED_SET)
    # Not box by box: with random weights, rounding changes which queries a model selects.
    spread = np.quantile(half.read(half.observe(views[-1]))[1], [0.1, 0.5, 0.9])
    assert spread == pytest.approx(np.quantile(wanted[1], [0.1, 0.5, 0.9]), abs=0.03)


def test_every_visible_gpu_is_used_unless_some_are_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # The driver is too old.
    assert choose_devices("auto") == ["cpu"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_devices("cuda") == ["cuda:0", "cuda:1", "cuda:2"]
    assert choose_devices("cuda:2, cuda:0") == ["cuda:2", "cuda:0"]
    with pytest.raises(LabelwrightError, match="no device 'cuda:3'"):
        choose_devices("cuda:0,cuda:3")
