"""Placement: the devices or cluster on which models run, and in what arithmetic."""

from dataclasses import dataclass

from labelwright.core.compute import RaySettings
from labelwright.core.settings import Settings
from labelwright.pipeline.devices import choose_devices, usable_cores
from labelwright.pipeline.ray_connection import cluster_device
from labelwright.sources.protocol import Runtime

# More images in flight would cost memory; further cores go to each model call instead.
_MOST_WORKERS = 4


@dataclass(frozen=True)
class Placement:
    """The devices, arithmetic and batch size with which a run's models compute."""

    device: str = "cpu"
    more_devices: tuple[str, ...] = ()
    """Further GPUs of this machine, each with a copy of the models."""
    int8: bool = True
    half: bool = True
    batch: int = 8
    ray: RaySettings | None = None
    """The cluster that runs the models, if this machine doesn't."""

    @classmethod
    def of(cls, settings: Settings) -> "Placement":
        """The placement that the settings come to on this machine."""
        ray = settings.ray if settings.executor == "ray" else None
        first, *rest = (
            [cluster_device(ray, settings.device)] if ray else choose_devices(settings.device)
        )
        half = settings.arithmetic != "float32"
        return cls(first, tuple(rest), half=half, batch=settings.batch_size, ray=ray)

    @property
    def runtime(self) -> Runtime:
        """What each model is told of it."""
        if self.device != "cpu":
            # One batch is decoded while another is on the device.
            return Runtime(self.device, False, 2 * self.batch, 1, self.half, self.batch)
        if self.ray:
            return Runtime(self.device, self.int8, 1, self.ray.cpus)
        cores = usable_cores()
        workers = min(cores, _MOST_WORKERS if self.int8 else 2)
        return Runtime(self.device, self.int8, workers, cores // workers)
