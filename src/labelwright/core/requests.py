"""What each verb is asked to do, and which of its options are for one label kind only."""

# ruff: noqa: RUF009 (`_only` returns a dataclass field)

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from labelwright.core.errors import LabelwrightError, listed

Names = str | Iterable[str]
"""Several names, as `"person,car"` or as a list."""
ClassMap = str | Iterable[str] | Mapping[str, str]
"""Class renames, as `"old=new"` pairs or as a mapping."""
Source = Any
"""A path, or a pandas or Polars data frame."""
Column = str | None
"""The name of a table's column, if one was given."""

# What messages call the projects of each label kind.
BOXES, TABLES = "boxes", "tables"


def only_for(kind: str, **options: object) -> None:
    """Refuse the options that were given, because they are only for `kind`."""
    given = (name for name, value in options.items() if value is not None and value is not False)
    if flags := [f"--{name.replace('_', '-')}" for name in given]:
        raise LabelwrightError(f"{listed(flags)} can be used only with {kind}. Leave it out.")


def _only(kind: str, default: object = None, *, flag: str = "", hint: str = "") -> Any:
    return field(default=default, metadata={"kind": kind, "flag": flag, "hint": hint})


@dataclass(frozen=True)
class Request:
    """The arguments of one verb. The `Project` method of that name documents them."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any], **converted: Any) -> Self:
        """The request for a method's arguments, some of which are `converted` first."""
        given = {**arguments, **converted}
        return cls(**{option.name: given[option.name] for option in fields(cls)})

    def check(self, kind: str) -> None:
        """Refuse the options that are set, and that a project of this kind does not take."""
        refused: dict[str, dict[str, bool]] = {}
        for option in fields(self):
            rule, value = option.metadata, getattr(self, option.name)
            if rule and rule["kind"] != kind and value is not None and value != option.default:
                flags = refused.setdefault(rule["kind"] + rule["hint"], {})
                flags[rule["flag"] or option.name] = True
        for other, flags in refused.items():
            only_for(other, **flags)


@dataclass(frozen=True)
class AddRequest(Request):
    """The arguments of `add`."""

    path: Source
    name: str | None = None
    images: Path | None = None
    format: str | None = None
    as_: str | None = None
    mapping: ClassMap | None = None
    replace: bool = False
    covers: Names | None = None
    task: str | None = _only(BOXES)
    splits: Names | None = _only(BOXES)
    skip_bad: bool = _only(BOXES, False)
    group_by: str | None = _only(BOXES, hint="; rows take --group-column")
    fps: float | None = _only(BOXES)
    sequence: bool = _only(BOXES, False)
    finished: bool = _only(BOXES, False)
    id_column: str | None = _only(TABLES)
    text_column: str | None = _only(TABLES)
    label_column: str | None = _only(TABLES)
    image_column: str | None = _only(TABLES)
    source_column: str | None = _only(TABLES)
    group_column: str | None = _only(TABLES)
    sheet: str | None = _only(TABLES)
    abstain: Names | None = _only(TABLES)
    multi_label: bool = _only(TABLES, False)

    @property
    def columns(self) -> tuple[Column, Column, Column, Column, Column, Column]:
        """The columns named for a table: id, text, label, image, source and group."""
        return (
            self.id_column,
            self.text_column,
            self.label_column,
            self.image_column,
            self.source_column,
            self.group_column,
        )


@dataclass(frozen=True)
class LabelRequest(Request):
    """The arguments of `label`. Models and sensors' files are as the settings hold them."""

    path: Source
    classes: Names | None
    accept: float | None
    precision: float | str | None
    learn: bool | None
    device: str | None
    executor: str | None
    steps: Names | None
    calib: str | None
    oxts: str | None
    velodyne: str | None
    masks: bool | None = _only(BOXES, False)
    detector: str | None = _only(BOXES)
    refiner: str | None = _only(BOXES)
    specialist: str | None = _only(BOXES)
    verifier: str | None = _only(BOXES)
    preset: str | None = _only(BOXES)
    threshold: float | Mapping[str, float] | str | None = _only(BOXES)
    group_by: str | None = _only(BOXES)
    sensitivity: float | str | None = _only(BOXES)
    arithmetic: str | None = _only(BOXES)
    fps: float | None = _only(BOXES)
    sequence: bool = _only(BOXES, False)
    tracks: bool | None = _only(BOXES, False)
    key_frames: int | None = _only(BOXES)
    sources: Iterable[Any] | Mapping[str, Any] = _only(TABLES, ())
    propagate: Names | None = _only(TABLES)
    adapt: bool | None = _only(TABLES, False)
    classify: bool | None = _only(TABLES, False)
    multi_label: bool | None = _only(TABLES, False)

    def settings(self) -> dict[str, object]:
        """The settings to change, by their dotted keys. None restores a default."""
        threshold = dict(self.threshold) if isinstance(self.threshold, Mapping) else self.threshold
        given = {
            "classify": "off" if self.classify is False else self.classify,
            "multi_label": "off" if self.multi_label is False else self.multi_label,
            "masks": "off" if self.masks is False else self.masks,
            "lidar.calib": self.calib,
            "lidar.oxts": self.oxts,
            "lidar.velodyne": self.velodyne,
            "detector": self.detector,
            "refiner": self.refiner,
            "specialist": self.specialist,
            "verifier": self.verifier,
            "preset": self.preset,
            "arithmetic": self.arithmetic,
            "device": self.device,
            "policy.threshold": threshold,
            "policy.accept": self.accept,
            "policy.precision": self.precision,
            "policy.sensitivity": self.sensitivity,
            "policy.learn": self.learn,
            "tracking.enabled": self.tracks,
            "tracking.key_frames": self.key_frames,
        }
        return {k: None if v in ("auto", "off") else v for k, v in _given(given).items()}


@dataclass(frozen=True)
class EvalRequest(Request):
    """The arguments of `eval`."""

    gold: Path | None
    mapping: ClassMap | None
    run: int | None
    images: Path | None = _only(BOXES)
    match: str | None = _only(BOXES)
    overlap: float | None = _only(BOXES)


@dataclass(frozen=True)
class DatasetRequest(Request):
    """The arguments of `dataset`: those of `export` that choose the labels."""

    unresolved: str | None
    all: bool
    only: str | None
    mapping: ClassMap | None
    run: int | None
    val: float | None
    test: float | None
    seed: int | None
    gaps: str | None = _only(BOXES)
    classes: Names | None = _only(BOXES)
    tasks: Names | None = _only(BOXES)
    datasets: Names | None = _only(BOXES)
    columns: Names | None = _only(TABLES)


@dataclass(frozen=True, kw_only=True)
class ExportRequest(DatasetRequest):
    """The arguments of `export`."""

    out: Path
    into_folder: bool
    """Whether `out` was written with a final slash, which `Path` drops."""
    format: str | None
    pictures: bool
    overwrite: bool
    dry_run: bool = _only(BOXES, False)
    crops: bool = _only(BOXES, False)
    executor: str | None = _only(BOXES)


@dataclass(frozen=True)
class TrainRequest(Request):
    """The arguments of `train`."""

    unresolved: str
    only: str | None
    seed: int
    backbone: str | None
    model: str | None
    gaps: str = _only(BOXES, "partial")
    classes: Names | None = _only(BOXES)
    tasks: Names | None = _only(BOXES)
    mapping: ClassMap | None = _only(BOXES, flag="map")
    datasets: Names | None = _only(BOXES)
    epochs: int | None = _only(BOXES)
    picture_size: int | None = _only(BOXES)
    name: str | None = _only(BOXES)
    onnx: Path | None = _only(BOXES)
    synthetic_share: Sequence[float] | None = _only(BOXES)
    features: Names | None = _only(TABLES)
    columns: Names | None = _only(TABLES)
    loss: str | None = _only(TABLES)
    drop_flagged: bool = _only(TABLES, False)


@dataclass(frozen=True)
class CompareRequest(Request):
    """The arguments of `train --compare`."""

    sets: Names | None
    thresholds: Sequence[float]
    pick_threshold: bool
    seeds: int
    seed: int
    classes: Names | None
    tasks: Names | None
    datasets: Names | None
    mapping: ClassMap | None
    epochs: int | None
    picture_size: int | None
    backbone: str | None


@dataclass(frozen=True)
class AuditRequest(Request):
    """The arguments of `audit`."""

    run: int | None
    against: int | None
    suspects: int | None
    exhaustive: bool = _only(BOXES, True, flag="not_exhaustive")
    match: str | None = _only(BOXES)
    judge: str | None = _only(TABLES)

    def __post_init__(self) -> None:
        if self.suspects is not None and self.suspects < 0:
            raise LabelwrightError(f"--suspects must be 0 or more, not {self.suspects}.")


@dataclass(frozen=True)
class LoopRequest(Request):
    """The arguments of `loop`."""

    shared: Mapping[str, object]
    """The loop's options that every kind takes."""
    classes: Names | None
    draw_cost: float | None
    verify_cost: float | None
    new: bool
    go_on: bool
    preset: str | None = _only(BOXES)
    epochs: int | None = _only(BOXES)
    picture_size: int | None = _only(BOXES)
    verify_iou: float | None = _only(BOXES)
    features: list[str] | None = _only(TABLES)

    def options(self) -> dict[str, object]:
        """The options that were given. For the others, the last loop's stand."""
        own = ("epochs", "picture_size", "verify_iou", "features")
        return _given({**self.shared, **{name: getattr(self, name) for name in own}})

    def settings(self) -> dict[str, object]:
        """The settings to change, by their dotted keys."""
        rates = {"rates.drawn": self.draw_cost, "rates.verified": self.verify_cost}
        return _given({"preset": self.preset, **rates})


def _given(values: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in values.items() if value is not None}
