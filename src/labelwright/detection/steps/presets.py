"""Presets, and which models the settings come to on this machine."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from labelwright.core.settings import NO_MODEL, Settings
from labelwright.detection.steps.fine_tuning import ACCURATE, ON_A_GPU, FineTuning
from labelwright.pipeline.placement import Placement
from labelwright.sources.checkpoint import is_own_model


@dataclass(frozen=True)
class ModelConfig:
    """The models that label photos, each a hub name or a folder."""

    detector: str
    specialist: str | None = None
    """A closed-set detector, which joins for the classes that it knows."""
    namer: str | None = None
    refiner: str | None = None
    refiner_size: int = 512
    verifier: str | None = None
    fine_tuning: FineTuning | None = None
    """How a detector is fine-tuned on people's labels."""
    pools: bool = False
    """Whether parents' names, general objectness and registered labellers propose boxes too."""
    int8: bool = True


SEGMENTER = "facebook/sam2.1-hiera-tiny"
"""The model that makes masks where the settings name no refiner."""
PRESETS = {
    "fast": ModelConfig("google/owlvit-base-patch32"),
    "standard": ModelConfig(
        "google/owlvit-base-patch32",
        specialist="facebook/detr-resnet-50",
        namer="google/siglip2-base-patch16-224",
        fine_tuning=FineTuning(),
        pools=True,
    ),
    "accurate": ModelConfig(
        "google/owlv2-base-patch16-ensemble",
        specialist="ustc-community/dfine-xlarge-obj2coco",
        namer="google/siglip2-so400m-patch16-256",
        refiner="facebook/sam2.1-hiera-large",
        refiner_size=1024,
        verifier="IDEA-Research/grounding-dino-tiny",
        fine_tuning=ACCURATE,
        pools=True,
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
    aliases, usual = aliases or {}, "accurate" if place.device.startswith("cuda") else "standard"
    # A user's own model runs alone unless a preset is named, so that nothing is downloaded for it.
    is_own = settings.detector and is_own_model(aliases.get(settings.detector, settings.detector))
    preset = PRESETS[name := settings.preset or ("fast" if is_own else usual)]
    detector = settings.detector or preset.detector
    verifier = _optional(settings.verifier, preset.verifier)
    on_a_gpu = preset.fine_tuning is ACCURATE and place.device.startswith("cuda")
    models = replace(
        preset,
        detector=aliases.get(detector, detector),
        specialist=_optional(settings.specialist, preset.specialist),
        fine_tuning=ON_A_GPU if on_a_gpu else preset.fine_tuning,
        refiner=_optional(settings.refiner, preset.refiner),
        refiner_size=settings.refiner_size or preset.refiner_size,
        verifier=verifier and aliases.get(verifier, verifier),
        namer=_optional(settings.policy.namer, preset.namer),
        int8=settings.arithmetic == "int8" if settings.arithmetic else preset.int8,
    )
    return name, models, replace(place, int8=models.int8)


def _optional(override: str | None, preset: str | None) -> str | None:
    return None if override and override.lower() == NO_MODEL else override or preset
