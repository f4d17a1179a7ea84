"""Which devices and cores this machine offers."""

import os
import shutil

from labelwright.core.errors import LabelwrightError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def choose_devices(wanted: str) -> list[str]:
    """`auto` and `cuda` take every GPU that is visible; `cuda:0,cuda:2` takes those two."""
    # Importing torch takes seconds, so it is asked only where a GPU driver is installed.
    if wanted == "cpu" or (wanted == "auto" and not shutil.which("nvidia-smi")):
        return ["cpu"]
    import torch

    # The count comes from the driver, and includes GPUs whose driver is too old for this torch.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{number}" for number in range(count)]
    if wanted == "auto" or (wanted == "cuda" and gpus):
        return gpus or ["cpu"]
    asked = list(dict.fromkeys(name.strip() for name in wanted.split(",")))
    for name in asked:
        if name not in gpus and not (name == "mps" and torch.backends.mps.is_available()):
            raise LabelwrightError(f"PyTorch finds no device {name!r} here. Use --device auto.")
    return asked


def choose_device(wanted: str) -> str:
    """For work that runs on one device."""
    return choose_devices(wanted)[0]
