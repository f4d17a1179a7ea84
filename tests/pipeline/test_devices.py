import errno
import os
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

from labelwright.cli import app
from labelwright.core.errors import LabelwrightError
from labelwright.core.settings import Settings
from labelwright.detection.steps.presets import PRESETS, choose
from labelwright.pipeline import devices
from labelwright.pipeline.devices import choose_device, choose_devices
from labelwright.sources.loading import Lazy

BUILT_FOR = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"


@pytest.fixture
def gpus(monkeypatch):
    def install(*capabilities, built_for=BUILT_FOR):
        monkeypatch.setattr("shutil.which", lambda name: name)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_arch_list", built_for.split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)

    devices._say_once.cache_clear()
    return install


@pytest.mark.parametrize(
    ("capability", "built_for", "device"),
    [
        ((6, 1), BUILT_FOR + " compute_120", "cpu"),
        ((7, 0), BUILT_FOR, "cpu"),
        ((7, 5), BUILT_FOR, "cuda:0"),
        ((8, 9), BUILT_FOR, "cuda:0"),
        ((13, 0), BUILT_FOR, "cpu"),
        ((13, 0), BUILT_FOR + " compute_120", "cuda:0"),
        ((10, 3), "sm_100a compute_100a", "cpu"),
        ((10, 3), "sm_100f", "cuda:0"),
        ((12, 0), "compute_100f", "cpu"),
        ((9, 0), "gfx90a", "cuda:0"),
    ],
)
def test_a_gpu_is_used_only_if_torch_has_code_that_runs_on_it(gpus, capability, built_for, device):
    gpus(capability, built_for=built_for)
    assert choose_device("auto") == device


def test_an_old_gpu_gets_the_cpus_preset_and_one_line(gpus, caplog):
    gpus((6, 1))
    assert [choose(Settings())[0] for _ in range(2)] == ["standard", "standard"]
    (line,) = caplog.messages
    assert line.startswith("Using the CPU: this PyTorch has no kernels for cuda:0 (compute")


def test_an_old_gpu_is_passed_over_beside_a_new_one_and_refused_by_name(gpus):
    gpus((6, 1), (8, 6))
    assert choose_devices("auto") == choose_devices("cuda") == ["cuda:1"]
    with pytest.raises(LabelwrightError, match=r"no kernels for cuda:0 \(compute capability 6.1"):
        choose_devices("cuda:0,cuda:1")
    gpus((6, 1))
    with pytest.raises(LabelwrightError, match="no kernels"):
        choose_devices("cuda")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), "The GPU has too little free memory"),
        (MemoryError(), "This machine has too little free memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "This machine has too little"),
        (OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)), "This machine has too little"),
        (ValueError("header too small"), "Check that its files are complete"),
    ],
)
def test_a_lack_of_memory_while_loading_is_not_blamed_on_the_files(error, message):
    def load():
        raise OSError("Unable to load weights") from error

    with pytest.raises(LabelwrightError, match=message):
        Lazy(SimpleNamespace(name="owl"), load)()


def test_a_gpu_s_default_preset_has_every_step_of_a_cpu_s(gpus):
    gpus((8, 6))
    name, models, _ = choose(Settings())
    assert name == "accurate"
    steps = [step for step, model in vars(PRESETS["standard"]).items() if model and step != "int8"]
    assert all(getattr(models, step) for step in steps)


def test_a_gpu_that_fills_up_in_training_is_named(tmp_path, monkeypatch):
    def train(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr("labelwright.project.Project.train", train)
    result = CliRunner().invoke(app, ["train", "-p", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 1 and "The GPU ran out of memory" in result.output
