"""What only a real GPU can show. The models have random weights, so no hub is needed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from labelwright.core.ontology import ObjectClass
from labelwright.detection.steps import presets
from labelwright.sources.batching import Batcher, turn_on
from labelwright.sources.protocol import Runtime
from labelwright.sources.registry import open_detector
from tests.sources.tiny_detectors import BUILDERS, picture

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
GPU = Runtime("cuda:0", int8=False, workers=4, half=True, batch=4)


@pytest.mark.parametrize("kind", BUILDERS)
def test_a_detector_scores_as_it_does_on_a_cpu(kind, tiny_checkpoint):
    def spread(runtime):
        detector = open_detector(tiny_checkpoint(kind), [ObjectClass(name="cat")], runtime)
        # Not box by box: with random weights, rounding changes which queries a model selects.
        return np.quantile(detector.read(detector.observe(picture(120, 70)))[1], [0.1, 0.5, 0.9])

    assert spread(GPU) == pytest.approx(spread(Runtime(int8=False)), abs=0.03)


def test_a_batch_that_does_not_fit_is_halved():
    total = torch.cuda.mem_get_info(GPU.device)[1]

    def run(numbers):
        torch.empty(2 * total if len(numbers) > 1 else 1, dtype=torch.uint8, device=GPU.device)
        return torch.tensor(numbers, device=GPU.device).neg().tolist()

    batcher = Batcher(run, GPU)
    with ThreadPoolExecutor(4) as pool:
        with turn_on(GPU):
            answers = [pool.submit(batcher, number) for number in range(4)]
            while len(batcher._waiting) < 4:
                pass
        assert [answer.result() for answer in answers] == [0, -1, -2, -3]
    assert batcher.size == 1


def test_label_takes_the_gpu_and_its_preset_and_learns(project, tmp_path, monkeypatch):
    from benchmarks import random_models

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(presets, "ON_A_GPU", replace(presets.ON_A_GPU, steps=20))
    project.add(random_models.save_scenes(tmp_path / "reviewed", 6), as_="human")
    random_models.save_scenes(tmp_path / "new", 4, seed=1)
    models = presets.PRESETS["accurate"]
    for name in {*vars(models).values(), models.fine_tuning.backbone} & set(random_models.MODELS):
        random_models.write(name, project.folder / name, small=True)
    result = project.label(tmp_path / "new" / "images")
    assert (result.preset, result.computed, result.failed) == ("accurate", 10, 0)
    assert {"detector", "finetuned", "refiner", "verifier"} <= set(result.models)
