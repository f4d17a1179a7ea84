"""Join a running Ray cluster."""

import logging
import os
from importlib.util import find_spec

from labelwright.core.compute import RaySettings
from labelwright.core.errors import LabelwrightError, one_line
from labelwright.pipeline.devices import cluster_gpus, pass_over


def connect(settings: RaySettings) -> None:
    """Join the cluster that the settings name.

    No cluster is ever started: a Ray head asks cloud metadata services where it runs, even with
    usage reporting off, and opens ports that only its owner should decide on.
    """
    if not find_spec("ray"):
        raise LabelwrightError(
            'The executor `ray` needs Ray. Install the extra: pip install ".[ray]".'
        )
    named = os.environ.get("RAY_ADDRESS") if settings.address == "auto" else settings.address
    if named == "local":
        raise LabelwrightError(
            "The Ray address `local` would start a cluster. Name a running one, or use "
            "--executor local."
        )
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        return
    try:
        ray.init(address=settings.address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise LabelwrightError(
            f"Cannot join a Ray cluster ({one_line(error).split('. ')[0].rstrip('.')}). Run this "
            "on one of its nodes, name it in RAY_ADDRESS or `ray.address`, or use --executor local."
        ) from error


def cluster_device(settings: RaySettings, wanted: str) -> str:
    """The kind of device that the cluster's workers use: `cuda` or `cpu`.

    Ray shows each worker only its own GPU, so a device's number has no meaning there.
    """
    connect(settings)
    if wanted != "auto" and not wanted.startswith("cuda"):
        return "cpu"
    usable, reasons = cluster_gpus()
    pass_over(list(reasons.values()), others=usable > 0, required=wanted != "auto")
    return "cuda" if usable or wanted != "auto" else "cpu"
