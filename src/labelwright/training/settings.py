"""What can be chosen about a student. Importing this loads no model library."""

from contextlib import suppress
from pathlib import Path
from typing import Final, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, deserialize

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import replacing
from labelwright.core.sections import Share

CONFIG_FILE = "config.json"
TRAINED_IDS_FILE = "taught.txt"
# No suffix of a model's file: it is written once the student is scored, and changes no revision.
_THRESHOLD_FILE = "threshold"
USUAL_THRESHOLD = 0.4
"""The lowest score of a student's final boxes, unless `train` has tuned it."""
STUDENT_FAMILY: Final = "labelwright-student"

# Neither was pretrained on box labels: DINOv2 saw no labels, and the ResNet saw ImageNet's classes.
SEMANTIC_BACKBONE = "facebook/dinov2-small"
DETAIL_BACKBONE = "timm/resnet18.a1_in1k"


def read_trained_ids(folder: Path) -> list[str]:
    """The ids of the images whose human labels the student in a folder was trained on."""
    path = folder / TRAINED_IDS_FILE
    return path.read_text("ascii").split() if path.is_file() else []


def read_threshold(folder: Path) -> float:
    """The lowest score of the final boxes of the student in a folder."""
    path = folder / _THRESHOLD_FILE
    try:
        return float(path.read_bytes()) if path.is_file() else USUAL_THRESHOLD
    except ValueError as error:
        raise LabelwrightError(f"{path} holds no number. Write one such as 0.4 in it.") from error


def write_threshold(folder: Path, threshold: float) -> None:
    """Note a tuned threshold beside a student's weights."""
    with replacing(folder / _THRESHOLD_FILE) as draft:
        draft.write_text(f"{threshold}\n", "ascii")


class StudentSettings(BaseModel):
    """The size and training schedule of a student for photos."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    picture_size: int | None = Field(default=None, ge=64)
    """Images keep their shape and are scaled to the area of a square with this side.

    None chooses it from the size of the objects.
    """
    zoom: float | None = Field(default=None, gt=0)
    """A factor by which every image is scaled instead, where a larger image shows more objects."""
    channels: int = Field(default=96, ge=16, multiple_of=16)
    """The width of the head."""
    epochs: int = Field(default=4, ge=1)
    """An epoch is as many crops as would cover the images, and at most eight for each."""
    min_steps: int = Field(default=300, ge=1)
    """A small dataset gets more epochs, until there are this many steps."""
    batch_size: int = Field(default=8, ge=1)
    """Crops a step."""
    learning_rate: float = Field(default=0.02, gt=0)
    augmentation: float = Field(default=1, ge=0, le=2)
    """How strongly the colours and the size of crops are varied."""


class PageSettings(BaseModel):
    """The size and training schedule of a student for pages."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    picture_size: int = Field(default=960, ge=64)
    """Pages keep their shape and are scaled to the area of a square with this side."""
    channels: int = Field(default=32, ge=16, multiple_of=16)
    """The width of the network's finest level."""
    epochs: int = Field(default=1, ge=1)
    """An epoch is as many crops as would cover the pages."""
    min_steps: int = Field(default=1000, ge=1)
    batch_size: int = Field(default=8, ge=1)
    """Crops a step."""
    learning_rate: float = Field(default=0.02, gt=0)
    synthetic_share: tuple[Share, Share] = (0.9, 0.3)
    """Of the crops at the first step and at the last, where there are real pages too."""
    checkpoints: int = Field(default=4, ge=1)


class StudentConfig(BaseModel):
    """The config.json of a saved student."""

    model_type: Literal["labelwright-student"] = STUDENT_FAMILY
    layout: Literal[1, 2] = 1
    """In layout 2, a student for photos scores objectness apart from the classes."""
    classes: tuple[str, ...] = Field(min_length=1)
    trained_on: str
    settings: StudentSettings | PageSettings
    backbone: dict[str, int]
    """The shape of its ResNet and of any DINOv2. A student for pages has none."""
    masks: bool = Field(default=False, exclude_if=lambda value: not value)
    """Whether it has a mask head."""

    @property
    def for_pages(self) -> bool:
        """Whether it describes a student for pages."""
        return isinstance(self.settings, PageSettings)

    @classmethod
    def within(cls, content: bytes) -> "StudentConfig | None":
        """The config in what `Student.to_bytes` gave, or None if that is damaged."""
        with suppress(SafetensorError, KeyError, ValidationError):
            return cls.model_validate_json(dict(deserialize(content))[CONFIG_FILE]["data"])
        return None

    @classmethod
    def read(cls, folder: Path) -> "StudentConfig":
        """The config of the student in a folder."""
        path = folder / CONFIG_FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except OSError as error:
            cause = error.strerror
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise LabelwrightError(
            f"{path} does not describe a student ({cause}). Give a folder that `train` wrote."
        )
