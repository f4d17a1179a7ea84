"""Which devices and cores this machine offers."""

import logging
import os
import re
import shutil
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from labelwright.core.errors import LabelwrightError
from labelwright.sources.protocol import Runtime
from labelwright.store.workspace import Workspace

_BUILT_FOR = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")
_SECONDS_TO_ASK_NODES = 30

CORE_LIMIT = "LABELWRIGHT_CORES"
THREAD_LIMITS = (
    CORE_LIMIT,
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
)
"""The environment variables that together limit a new process's threads."""


def usable_cores() -> int:
    """How many cores this process may run on. The app's jobs are given a limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, int(os.environ.get(CORE_LIMIT) or cores or 1))


def choose_devices(wanted: str) -> list[str]:
    """The devices that a `--device` value names.

    `auto` and `cuda` take every GPU that PyTorch can use; `cuda:0,cuda:2` takes those two.
    """
    # Importing torch takes seconds, so it is asked only where a GPU driver is installed.
    if wanted == "cpu" or (wanted == "auto" and not shutil.which("nvidia-smi")):
        return ["cpu"]
    import torch

    # The count comes from the driver, and includes GPUs whose driver is too old for this torch.
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{number}" for number in range(count)]
    if wanted == "auto" or (wanted == "cuda" and gpus):
        reasons = {gpu: reason for gpu in gpus if (reason := why_unusable(gpu))}
        usable = [gpu for gpu in gpus if gpu not in reasons]
        pass_over(list(reasons.values()), others=bool(usable), required=wanted == "cuda")
        return usable or ["cpu"]
    asked = list(dict.fromkeys(name.strip() for name in wanted.split(",")))
    for name in asked:
        if name not in gpus and not (name == "mps" and torch.backends.mps.is_available()):
            raise LabelwrightError(f"PyTorch finds no device {name!r} here. Use --device auto.")
        if name in gpus and (reason := why_unusable(name)):
            pass_over([reason], others=False, required=True)
    return asked


def choose_device(wanted: str) -> str:
    """The first of `choose_devices`, for work that runs on one device."""
    return choose_devices(wanted)[0]


def why_unusable(gpu: str) -> str | None:
    """Why PyTorch cannot run on a GPU such as `cuda:0`, which it calls available all the same."""
    import torch

    built_for, number = torch.cuda.get_arch_list(), int(gpu.partition(":")[2])
    if torch.version.hip or not built_for:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # PyTorch's own takes a dozen lines.
            major, minor = torch.cuda.get_device_capability(number)
    except (RuntimeError, AssertionError):
        return None  # The driver's fault shows, in its own words, when a model loads.
    if any(_runs_on(code, major, minor) for code in built_for):
        return None
    return f"this PyTorch has no kernels for {gpu} (compute capability {major}.{minor})"


def _runs_on(code: str, major: int, minor: int) -> bool:
    """Machine code (`sm_80`) runs on later GPUs of its major version, PTX (`compute_80`) on any.

    The suffix `f` ties PTX to the major version too, and `a` ties either to that very GPU.
    """
    if not (found := _BUILT_FOR.fullmatch(code)):
        return True
    kind, built, suffix = found[1], (int(found[2]), int(found[3])), found[4]
    if suffix == "a":
        return built == (major, minor)
    return built <= (major, minor) and (built[0] == major or (kind == "compute" and not suffix))


def pass_over(reasons: Sequence[str], *, others: bool, required: bool) -> None:
    """Say why GPUs are not used, or stop if a GPU is `required` and there are no `others`."""
    if not reasons:
        return
    cause = "; ".join(reasons)
    remedy = "Install a PyTorch that is built for it"
    if required and not others:
        raise LabelwrightError(f"Cannot use the GPU: {cause}. {remedy}, or use --device auto.")
    _say_once(f"Using {'only the other GPUs' if others else 'the CPU'}: {cause}. {remedy}.")


@cache
def _say_once(line: str) -> None:
    logging.getLogger(__name__).warning(line)


def cluster_gpus() -> tuple[float, dict[str, str]]:
    """How many of the joined Ray cluster's GPUs can be used, and by node id why others can't."""
    import ray

    nodes = {n["NodeID"]: n for n in ray.nodes() if n["Alive"] and n["Resources"].get("GPU")}
    reasons = {
        id: f"on {nodes[id]['NodeName']}, {reason}"
        for id, reason in _ask_nodes(frozenset(nodes)).items()
    }
    return sum(node["Resources"]["GPU"] for id, node in nodes.items() if id not in reasons), reasons


@cache
def _ask_nodes(ids: frozenset[str]) -> dict[str, str]:
    """Only a node knows its GPUs and its PyTorch. One that is too busy to say counts as usable."""
    if not ids:
        return {}
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # Ray shows a GPU only to a task that reserves some of it.
    ask = ray.remote(num_cpus=0, num_gpus=0.001)(why_unusable)
    calls = {
        ask.options(scheduling_strategy=NodeAffinitySchedulingStrategy(id, False)).remote(
            "cuda:0"
        ): id
        for id in ids
    }
    done, waiting = ray.wait(list(calls), num_returns=len(calls), timeout=_SECONDS_TO_ASK_NODES)
    reasons = {}
    for call in waiting:
        ray.cancel(call)
    for call in done:
        with suppress(RayError):  # A broken node is reported when a worker starts there.
            if reason := ray.get(call):
                reasons[calls[call]] = reason
    return reasons


def runtime_of(workspace: Workspace) -> Runtime:
    """The device and threads for a model that runs in this process."""
    return Runtime(choose_device(workspace.file.settings.device), threads=usable_cores())
