"""What `train` is asked for in a detection project, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.detection.export.training_set import GAP_METHODS, UNRESOLVED_METHODS
from labelwright.methods.intervals import Estimate
from labelwright.store.workspace import Workspace
from labelwright.training.settings import PageSettings, StudentSettings

Settings = TypeVar("Settings", StudentSettings, PageSettings)


@dataclass(frozen=True)
class TrainOptions:
    """The options of `train` for boxes, under the names of its flags. None takes the default."""

    gaps: str = "partial"
    unresolved: str = "best-guess"
    seed: int = 0
    name: str | None = None
    onnx: Path | None = None
    epochs: int | None = None
    picture_size: int | None = None
    backbone: str | None = None
    model: str | None = None
    """`photos` or `pages`. None chooses by what the project holds."""
    synthetic_share: Sequence[float] | None = None


@dataclass(frozen=True)
class TrainResult(Displayable):
    """The result of `train` for boxes: the student, what it was trained on, and its scores."""

    labeller: str
    """Its name in the registry."""
    registered: bool
    """False if it learned nothing, or if --map changed what its classes mean."""
    folder: str
    onnx: str | None
    classes: list[str]
    pictures: int
    boxes: int
    scored_on: str | None
    """`gold`, `validation`, or None where there is nothing to measure it on."""
    scored_pictures: int
    ap50: float | None
    recall: float | None
    """At score 0.4, like `recall_interval`."""
    recall_interval: Estimate | None
    ap50_by_class: dict[str, float]
    threshold: float | None
    seed: int
    seconds: float
    notes: list[str]


def check_options(workspace: Workspace, options: TrainOptions) -> None:
    """Refuse bad options before any work is done."""
    check_choice("value for --gaps", options.gaps, GAP_METHODS)
    check_choice("value for --unresolved", options.unresolved, UNRESOLVED_METHODS)
    if options.seed < 0:
        raise LabelwrightError(f"--seed must be 0 or more, not {options.seed}.")
    if options.name in [labeller.name for labeller in workspace.labellers.ranked()]:
        raise LabelwrightError(
            f"There is a labeller named {options.name!r}. Choose another --name."
        )
    if options.onnx and (options.onnx.suffix.lower() != ".onnx" or options.onnx.is_dir()):
        raise LabelwrightError(f"--onnx takes a file name that ends in .onnx, not {options.onnx}.")


def student_settings(kind: type[Settings], **chosen: object) -> Settings:
    """A student model's settings, with the options that the user gave.

    Epochs that the user gives are taken as they are, with no floor on the steps.
    """
    values = {key: value for key, value in chosen.items() if value is not None}
    try:
        return kind.model_validate(values | ({"min_steps": 1} if "epochs" in values else {}))
    except ValidationError as error:
        problem = error.errors()[0]
        flag = str(problem["loc"][0]).replace("_", "-")
        raise LabelwrightError(
            f"--{flag} cannot be {problem['input']}. {problem['msg']}."
        ) from error
