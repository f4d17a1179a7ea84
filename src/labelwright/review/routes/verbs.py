"""Routes that add data, label, pick, audit and export, each as a job."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field, StringConstraints

from labelwright import formats
from labelwright.classification.contents import has_images_or_text
from labelwright.classification.folder_formats import FOLDER_FORMATS
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.core.requests import TABLES
from labelwright.detection.steps.presets import PRESETS, choose
from labelwright.formats.tables.writing import FORMATS
from labelwright.review import verb_jobs
from labelwright.review.context import AppContext, Context
from labelwright.review.jobs import Job, JobStatus, Outcome
from labelwright.store.moments import now
from labelwright.store.snapshots import Snapshots
from labelwright.verbs.kinds import kind_of

router = APIRouter(prefix="/api")
Share = Annotated[float, Field(ge=0, lt=1)]


class AddOptions(BaseModel):
    """What to add, as `labelwright add` takes it. None leaves a choice to detection."""

    path: str
    holds: Literal["images", "human", "machine", "gold", "votes", "rows"] | None = None
    images: str | None = None
    id_column: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    fps: float | None = None


class DatasetName(BaseModel):
    """The name of a dataset or table."""

    name: str


class LabelOptions(BaseModel):
    """How to label. None keeps the project's setting."""

    preset: str | None = None
    detector: str | None = None
    """A model's folder, or `auto` for the preset's."""
    classes: list[str] | None = None
    propagate: bool | None = None
    masks: bool | None = None
    classify: bool | None = None
    multi_label: bool | None = None


class LabelSetup(BaseModel):
    """The project's settings for labelling."""

    presets: list[str]
    preset: str
    detector: str | None
    classes: list[str]
    """Those that are looked for."""
    sources: int
    """The rules and models in the settings that vote on rows."""
    propagate: bool
    masks: bool
    classify: bool
    can_classify: bool
    """Whether the rows have images or text for a zero-shot model."""
    multi_label: bool


class AuditSample(BaseModel):
    """How many items to label blind."""

    size: int = Field(ge=1, le=100_000)


class AuditState(BaseModel):
    """How far the audit has come, and its last figures."""

    waiting: int
    answered: int
    figures: verb_jobs.AuditFigures | None
    notes: list[str]
    is_current: bool
    """Whether the last measuring began after the last change to the labels."""


class ExportOptions(BaseModel):
    """What to export, and where: as `name`, in `folder`."""

    folder: str
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    format: str
    val: Share | None = None
    test: Share | None = None
    only: Literal["human", "machine"] | None = None
    unresolved: str | None = None
    classes: list[str] | None = None
    pictures: bool = True
    snapshot: str | None = None


class ExportSetup(BaseModel):
    """The formats that the project can be written in, its snapshots, and its own folder."""

    formats: list[str]
    snapshots: list[str]
    folder: str
    masks: bool
    """Whether the project wants masks."""


@router.post("/add")
def add(options: AddOptions, context: Context) -> JobStatus:
    """Start adding images, labels or a table."""
    path = context.folders.resolve(options.path)
    return _start(
        context,
        verb_jobs.add,
        f"Adding {as_text(path.name)}",
        folders=context.folders,
        path=path,
        images=context.folders.resolve(options.images) if options.images else None,
        as_=options.holds,
        **options.model_dump(exclude={"path", "holds", "images"}),
    )


@router.post("/datasets/remove")
def remove_dataset(dataset: DatasetName, context: Context) -> DatasetName:
    """Stop using a dataset or table. Its files are not touched."""
    context.project_type(context.root).remove(dataset.name)
    return dataset


@router.get("/label")
def label_setup(context: Context) -> LabelSetup:
    """The project's settings for labelling."""
    with context.opened() as workspace:
        settings = workspace.file.settings
        return LabelSetup(
            presets=list(PRESETS),
            preset=choose(settings)[0],
            detector=settings.detector,
            classes=list(settings.find or workspace.ontology().names),
            sources=sum(not (one.propagate or one.features) for one in settings.sources),
            masks=settings.masks,
            propagate=any(one.propagate for one in settings.sources),
            classify=settings.classify,
            can_classify=has_images_or_text(workspace),
            multi_label=settings.multi_label,
        )


@router.post("/label")
def label(options: LabelOptions, context: Context) -> JobStatus:
    """Start labelling."""
    given = options.model_dump(exclude_none=True)
    if options.detector not in (None, "auto"):
        given["detector"] = folder = context.folders.resolve(given["detector"])
        # Never a Python function: the page must not be able to run code.
        if not ((folder / "config.json").is_file() or folder.suffix.lower() == ".onnx"):
            raise LabelwrightError(
                f"{folder} has no config.json. Choose a model's folder, or an ONNX file."
            )
    if options.propagate is not None:
        given["propagate"] = "auto" if options.propagate else "off"
    return _start(context, verb_jobs.label, "Labelling", **given)


@router.post("/masks/all")
def segment(context: Context) -> JobStatus:
    """Start giving a mask to every object that has none."""
    return _start(context, verb_jobs.segment, "Making masks")


@router.post("/review/pick")
def pick(context: Context) -> JobStatus:
    """Start queueing more items, which may first need a model to embed them."""
    return _start(context, verb_jobs.pick, "Choosing what to review")


def _audited_moments(_: AppContext) -> dict[int, object]:
    """The moment at which the latest audit began, by its job."""
    return {}


@router.get("/audit")
def audit_state(context: Context) -> AuditState:
    """How far the audit has come, and its last figures."""
    job = context.jobs.latest("audit")
    with context.opened() as workspace:
        return AuditState(
            waiting=len(workspace.queues.blind_items()),
            answered=len(workspace.answers.items(only_gold=True)),
            figures=job.result if job else None,
            notes=job.notes if job else [],
            is_current=bool(job and context.shared(_audited_moments).get(job.id) == now(workspace)),
        )


@router.post("/audit")
def audit(context: Context) -> JobStatus:
    """Start measuring the error rates."""
    with context.opened() as workspace:
        moment = now(workspace)
    job = _start(context, verb_jobs.audit, "Measuring the error rates")
    context.shared(_audited_moments)[job.id] = moment
    return job


@router.post("/audit/sample")
def draw_audit_sample(sample: AuditSample, context: Context) -> JobStatus:
    """Start drawing a random sample to label blind."""
    return _start(context, verb_jobs.draw_audit_sample, "Drawing a sample", size=sample.size)


@router.get("/export")
def export_setup(context: Context) -> ExportSetup:
    """The formats that the project can be written in, its snapshots, and its own folder."""
    names = [*FORMATS, *FOLDER_FORMATS] if _has_rows(context) else formats.names(writable=True)
    with context.opened() as workspace:
        snapshots = [snapshot.name for snapshot in Snapshots(workspace).all()][::-1]
        masks = bool(workspace.file.settings.masks)
    return ExportSetup(
        formats=names, snapshots=snapshots, folder=as_text(context.root), masks=masks
    )


@router.post("/export")
def export(options: ExportOptions, context: Context) -> JobStatus:
    """Start an export. It replaces nothing but an earlier, unedited export."""
    name = options.name
    if name.startswith(".") or {PurePosixPath(name).name, PureWindowsPath(name).name} != {name}:
        raise LabelwrightError(f"{name!r} is not a plain name. Give one such as `dataset`.")
    is_table = _has_rows(context) and options.format not in FOLDER_FORMATS
    if is_table and not name.lower().endswith(f".{options.format}"):
        name += f".{options.format}"
    out = context.folders.resolve(f"{options.folder}/{name}")
    given = options.model_dump(exclude={"folder", "name"}, exclude_none=True)
    return _start(context, verb_jobs.export, f"Exporting {name}", out=out, **given)


def _has_rows(context: AppContext) -> bool:
    with context.opened() as workspace:
        return kind_of(workspace).name == TABLES


def _start(
    context: AppContext, verb: Callable[..., Outcome], title: str, /, **options: Any
) -> JobStatus:
    if (last := context.jobs.latest(verb.__name__)) and not last.has_ended:
        raise LabelwrightError(f"{last.title} is under way. Wait for it, or cancel it.")
    work = partial(verb_jobs.run, verb, context.project_type, context.root, options)
    return context.jobs.submit(Job(verb.__name__, title, work))
