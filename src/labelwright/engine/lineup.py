"""Presets, and which models the settings come to on this machine."""

from dataclasses import dataclass, replace

from labelwright.core.compute import RaySettings
from labelwright.core.settings import NO_MODEL, Settings, Tiling
from labelwright.engine.cluster.connection import cluster_device
from labelwright.engine.devices import choose_devices, usable_cores
from labelwright.sources.protocol import Runtime

# More pictures in flight would cost memory; further cores go to each model call instead.
_MOST_WORKERS = 4


@dataclass(frozen=True)
class Lineup:
    detector: str
    refiner: str | None = None
    refiner_size: int = 512
    verifier: str | None = None
    namer: str | None = None
    int8: bool = True
    tiling: Tiling = Tiling()  # noqa: RUF009  (frozen)
    device: str = "cpu"
    more_devices: tuple[str, ...] = ()
    """Further GPUs of this machine, each with a copy of the models."""
    half: bool = True
    batch: int = 8
    ray: RaySettings | None = None
    """The cluster that runs the models, if this machine doesn't."""

    @property
    def runtime(self) -> Runtime:
        if self.device != "cpu":
            # One batch is decoded while another is on the device.
            return Runtime(self.device, False, 2 * self.batch, 1, self.half, self.batch)
        if self.ray:
            return Runtime(self.device, self.int8, 1, self.ray.cpus)
        cores = usable_cores()
        workers = min(cores, _MOST_WORKERS if self.int8 else 2)
        return Runtime(self.device, self.int8, workers, cores // workers)


PRESETS = {
    "fast": Lineup("google/owlvit-base-patch32"),
    "standard": Lineup(
        "google/owlvit-base-patch32",
        refiner="facebook/sam2.1-hiera-tiny",
        namer="facebook/dinov2-small",
    ),
    "accurate": Lineup(
        "google/owlv2-base-patch16-ensemble",
        refiner="facebook/sam2.1-hiera-large",
        refiner_size=1024,
        verifier="IDEA-Research/grounding-dino-tiny",
        namer="facebook/dinov2-small",
        int8=False,
    ),
}


def choose(settings: Settings) -> tuple[str, Lineup]:
    """The preset's name, and its models with the user's overrides."""
    place = placed(Lineup(""), settings)
    name = settings.preset or ("accurate" if place.device.startswith("cuda") else "standard")
    preset = PRESETS[name]
    return name, replace(
        place,
        detector=settings.detector or preset.detector,
        refiner=_optional(settings.refiner, preset.refiner),
        refiner_size=settings.refiner_size or preset.refiner_size,
        verifier=_optional(settings.verifier, preset.verifier),
        namer=_optional(settings.policy.namer, preset.namer),
        int8=settings.arithmetic == "int8" if settings.arithmetic else preset.int8,
    )


def placed(lineup: Lineup, settings: Settings) -> Lineup:
    """The same models, run where and how the settings say."""
    ray = settings.ray if settings.executor == "ray" else None
    first, *rest = (
        [cluster_device(ray, settings.device)] if ray else choose_devices(settings.device)
    )
    return replace(
        lineup,
        tiling=settings.tiling,
        device=first,
        more_devices=tuple(rest),
        half=settings.arithmetic != "float32",
        batch=settings.batch_size,
        ray=ray,
    )


def _optional(override: str | None, preset: str | None) -> str | None:
    return None if override and override.lower() == NO_MODEL else override or preset
