"""Presets, and which models the settings come to on this machine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from labelwright.core.settings import NO_MODEL, Settings
from labelwright.pipeline.placement import Placement


@dataclass(frozen=True)
class ModelConfig:
    """The models that label photos, each a hub name or a folder."""

    detector: str
    refiner: str | None = None
    refiner_size: int = 512
    verifier: str | None = None
    namer: str | None = None
    int8: bool = True


PRESETS = {
    "fast": ModelConfig("google/owlvit-base-patch32"),
    "standard": ModelConfig(
        "google/owlvit-base-patch32",
        refiner="facebook/sam2.1-hiera-tiny",
        namer="facebook/dinov2-small",
    ),
    "accurate": ModelConfig(
        "google/owlv2-base-patch16-ensemble",
        refiner="facebook/sam2.1-hiera-large",
        refiner_size=1024,
        verifier="IDEA-Research/grounding-dino-tiny",
        namer="facebook/dinov2-small",
        int8=False,
    ),
}


def choose(
    settings: Settings, aliases: Mapping[str, str] | None = None
) -> tuple[str, ModelConfig, Placement]:
    """The preset's name, its models with the user's overrides, and where they run.

    `aliases` has the model behind each registered labeller's name.
    """
    place = Placement.of(settings)
    name = settings.preset or ("accurate" if place.device.startswith("cuda") else "standard")
    preset, aliases = PRESETS[name], aliases or {}
    detector = settings.detector or preset.detector
    verifier = _optional(settings.verifier, preset.verifier)
    models = ModelConfig(
        detector=aliases.get(detector, detector),
        refiner=_optional(settings.refiner, preset.refiner),
        refiner_size=settings.refiner_size or preset.refiner_size,
        verifier=verifier and aliases.get(verifier, verifier),
        namer=_optional(settings.policy.namer, preset.namer),
        int8=settings.arithmetic == "int8" if settings.arithmetic else preset.int8,
    )
    return name, models, replace(place, int8=models.int8)


def _optional(override: str | None, preset: str | None) -> str | None:
    return None if override and override.lower() == NO_MODEL else override or preset
