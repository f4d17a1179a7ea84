"""What `labelwright.yaml` can say."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from labelwright.core.compute import Device, Executor, RaySettings
from labelwright.core.ontology import ObjectClass
from labelwright.core.policy import Policy
from labelwright.core.rates import Rates
from labelwright.core.region_rules import OcrSettings, RegionRule
from labelwright.core.row_sources import SourceSettings
from labelwright.core.sections import AnyCase, Listed, Section

NO_MODEL = "none"
"""Turns off a model that would be used by default."""


Preset = Annotated[Literal["fast", "standard", "accurate"], AnyCase]


class Tiling(Section):
    """The `tiling` section of the settings: how large images are cut into tiles."""

    size: int = Field(default=640, ge=64)
    overlap: float = Field(default=0.2, ge=0, le=0.5)
    max_tiles: int | None = Field(default=None, ge=0, le=4096)
    """A number fixes one grid of at most that many tiles. By default the objects decide."""


class Tracking(Section):
    """The `tracking` section of the settings: how video is labelled."""

    enabled: bool = True
    key_frames: int = Field(default=1, ge=1)
    """The models examine one frame in this many, and tracks fill in the rest."""


class Lidar(Section):
    """The `lidar` section of the settings: where drives' sensor files are kept."""

    calib: str | None = None
    oxts: str | None = None
    velodyne: str | None = None


class StepSettings(Section):
    """A plug-in's step: its entry point's name, alone or with the options that it takes."""

    name: str
    options: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return value if isinstance(value, dict | cls) else {"name": value}


class Settings(Section):
    """The whole of `labelwright.yaml`. A model that is left out is the preset's."""

    classes: Annotated[tuple[ObjectClass, ...], Listed] = ()
    find: Annotated[tuple[str, ...], Listed] | None = None
    """The classes that `label` looks for, if not all."""
    classify: bool = False
    """Zero-shot models classify whole images or rows from the classes' names."""
    multi_label: bool = False
    """An image or row may have several classes, or none."""
    masks: bool = False
    """Every object gets a mask, from the segmenter where it has none."""
    preset: Preset | None = None
    detector: str | None = None
    specialist: str | None = None
    refiner: str | None = None
    refiner_size: int | None = Field(default=None, ge=256, le=1024, multiple_of=128)
    verifier: str | None = None
    search_model: str | None = None
    """The SigLIP model that searches images by meaning."""
    device: Device = "auto"
    arithmetic: Annotated[Literal["int8", "float16", "float32"], AnyCase] | None = None
    batch_size: int = Field(default=8, ge=1, le=256)
    executor: Executor = "local"
    ray: RaySettings = RaySettings()
    sources: tuple[SourceSettings, ...] = ()
    """The rules and models that classify rows."""
    regions: tuple[RegionRule, ...] = ()
    """The rules that box fields on pages. With any, OCR takes the place of the preset's models."""
    steps: Annotated[tuple[StepSettings, ...], Listed] = ()
    """Steps from plug-ins, which `label` runs after its own."""
    ocr: OcrSettings = OcrSettings()
    fps: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """Frames a second to take from videos that were added without a rate. Default: every frame."""
    tiling: Tiling = Tiling()
    tracking: Tracking = Tracking()
    lidar: Lidar = Lidar()
    policy: Policy = Policy()
    rates: Rates = Rates()
    cache_gb: float = Field(default=20, ge=0)

    @property
    def has_zero_shot(self) -> bool:
        """Whether zero-shot models vote on the rows: the default ones, or some in `sources`."""
        return self.classify or any(source.zero_shot for source in self.sources)
