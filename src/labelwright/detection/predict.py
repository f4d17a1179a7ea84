"""`predict`: run one model on images and video, and write its own boxes. It needs no project.

Unlike `label`, it doesn't fuse, track or cache, and tiles only if asked. So the boxes are those
that the model gives wherever it is deployed.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from PIL import Image
from pydantic import BaseModel, Field, InstanceOf

from labelwright import formats
from labelwright.core import geometry, pictures
from labelwright.core.boxes import area, clip, corner_columns
from labelwright.core.dataset import BOXES, IMAGES, BoxDataset
from labelwright.core.detections import Detections
from labelwright.core.display import Displayable
from labelwright.core.errors import ImageError, LabelwrightError, check_choice, listed, one_line
from labelwright.core.files import as_text, on_disk
from labelwright.core.items import Failure, Item
from labelwright.core.ontology import ObjectClass, class_names, distinct_names, name_key
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.core.tables import table
from labelwright.formats.previews import write_previews
from labelwright.ingest import scanning
from labelwright.ingest.unzip import unzipping
from labelwright.methods.merging import merge_tiles
from labelwright.pipeline.executor import run_locally
from labelwright.pipeline.placement import Placement
from labelwright.sources.checkpoint import Checkpoint, locate
from labelwright.sources.label_names import match_names
from labelwright.sources.own.detector import open_model
from labelwright.sources.own.found import Found
from labelwright.sources.own.tiles import found_in_tiles
from labelwright.sources.protocol import Runtime, geometry_of
from labelwright.sources.registry import classes_of, open_detector
from labelwright.store.export_folder import check_destination, replacing_folder, write_manifest
from labelwright.store.workspace import SETTINGS_NAME, Workspace, open_workspace
from labelwright.training.settings import STUDENT_FAMILY, read_threshold

_USUAL_TILE, _SMALLEST_TILE = 640, 64


@dataclass(frozen=True)
class PredictOptions:
    """The options of `predict`, under the names of its flags."""

    out: Path | None = None
    format: str | None = None
    classes: Names | None = None
    threshold: float | Mapping[str, float] | None = None
    previews: bool = False
    pictures: bool = True
    fps: float | None = None
    device: str | None = None
    overwrite: bool = False
    tile: int | None = None


class PredictResult(BaseModel, Displayable, frozen=True):
    """What `predict` found, and where it wrote it."""

    model: str
    out: str | None
    format: str | None
    classes: list[str]
    images: int
    boxes: int
    by_class: dict[str, int]
    thresholds: dict[str, float]
    """The lowest score of a box, for each class that the model can find."""
    empty: int
    """Images on which the model found nothing."""
    failed: int
    failures: list[Failure]
    """The files that could not be read or examined. They are left out, and not shown as empty."""
    previews: str | None
    seconds: float
    notes: list[str]
    dataset: InstanceOf[BoxDataset] = Field(exclude=True, repr=False)
    """The images and their boxes. It is not part of `--json`."""


@dataclass(frozen=True)
class _Model:
    """A model of any kind, as `predict` calls it."""

    find: Callable[[Image.Image, float], Found]
    names: Sequence[str]
    threshold: float
    wants_tiles: bool
    """A student doesn't, since it cuts its own."""
    most_boxes: int | None = None

    @classmethod
    def open(cls, checkpoint: Checkpoint, asked: Sequence[str], runtime: Runtime) -> "_Model":
        if checkpoint.is_own:
            own = open_model(checkpoint, runtime)
            most = own.most_boxes
            return cls(
                lambda image, least: own.find(image, least, most),
                own.names,
                own.threshold,
                own.family != STUDENT_FAMILY,
                most,
            )
        if not (names := classes_of(checkpoint) or asked):
            raise LabelwrightError(
                f"{checkpoint.name} has no classes of its own. Say what to look for with --classes."
            )
        detector = open_detector(checkpoint, [ObjectClass(name=name) for name in names], runtime)
        card = detector.card

        def find(image: Image.Image, least: float) -> Found:
            fractions, scores = detector.read(observation := detector.observe(image))
            boxes, scores = clip(fractions, 1, 1) * (image.size * 2), scores[:, : len(card.classes)]
            found = Found(boxes, scores, card.classes, geometry_of(detector, observation))
            found = found.take(np.flatnonzero(scores.max(axis=1) >= least))
            best = found.scores.max(axis=1), found.scores.argmax(axis=1)
            winner = merge_tiles(Detections.on_whole_image(found.boxes, *best))
            return found.take(np.unique(winner))

        is_student = card.family == STUDENT_FAMILY
        threshold = read_threshold(checkpoint.folder) if is_student else card.pivot
        return cls(find, card.classes, threshold, card.tiling == "wanted")

    def in_tiles(self, size: int) -> "_Model":
        def find(image: Image.Image, least: float) -> Found:
            return found_in_tiles(lambda tile: self.find(tile, least), image, size)

        return replace(self, find=find, wants_tiles=False, most_boxes=None)


def predict(
    root: Path, model: str, path: Path, options: PredictOptions, progress: Progress
) -> PredictResult:
    """Run a model on everything at `path`. If `root` is a project, it may name a labeller."""
    started, out = time.monotonic(), options.out and on_disk(options.out, "a prediction")
    _check(options)
    if path.suffix.lower() == ".onnx":
        raise LabelwrightError(f"The model comes first, as in `predict {path} IMAGES`.")
    with ExitStack() as stack:
        has_project = (root / SETTINGS_NAME).is_file()
        project = stack.enter_context(open_workspace(root, "read")) if has_project else None
        if out:
            check_destination(project, out, options.overwrite)
            if path.resolve().is_relative_to(out):
                raise LabelwrightError(f"{out} holds the images to examine. Choose another --out.")
        labellers = {one.name: one for one in (project.labellers.all() if project else ())}
        labeller, scratch = labellers.get(model), stack.enter_context(_scratch_project())
        settings_file = (project or scratch).file
        settings_file.override(device=options.device, executor="local")
        runtime = Placement.of(settings_file.settings).runtime
        checkpoint = locate(labeller.model if labeller else model, root)
        asked = [] if options.classes is None else class_names(options.classes)
        opened = _Model.open(checkpoint, asked, runtime)
        if options.tile and opened.wants_tiles:
            opened = opened.in_tiles(options.tile)
        choice = _Choice(opened, asked, options.threshold, labeller.thresholds if labeller else {})

        found = stack.enter_context(unzipping(scratch, path, None, progress, as_rows=False))
        scanning.require_images(found.source, None, options.fps)
        scan = scanning.add_images(scratch, found.source, None, progress, fps=options.fps)
        dataset, failures = _examine(scratch, opened, choice, runtime.workers, progress)
        failed = {one.path for one in failures}
        failures += [one for one in scan.failures if one.path not in failed]
        notes = [*scan.notes(), *choice.notes(dataset)]
        found.reword(failures, notes)
        if not dataset.images.height:
            first = next((f" {one.path}: {one.reason}." for one in failures), "")
            raise LabelwrightError(f"No image could be examined.{first}")

        counts = dict(dataset.boxes["class"].value_counts().rows())
        has_masks = bool(geometry.filled(dataset.boxes, ["mask"]))
        format = (options.format or ("coco-seg" if has_masks else "coco")).lower()
        result = PredictResult(
            model=model,
            out=as_text(out) if out else None,
            format=format if out else None,
            classes=list(dataset.classes),
            images=dataset.images.height,
            boxes=dataset.boxes.height,
            by_class={name: counts.get(name, 0) for name in dataset.classes},
            thresholds={name: choice.threshold(name) for name in choice.known(dataset.boxes)},
            empty=dataset.images.height - dataset.boxes["image"].n_unique(),
            failed=len(failures),
            failures=failures,
            previews=as_text(out / "previews") if out and options.previews else None,
            seconds=0,
            notes=notes,
            dataset=_without_files(dataset) if found.source != path else dataset,
        )
        if out:
            rates = {one.name: one.fps for one in scratch.sequences.all() if one.fps}
            with replacing_folder(out) as draft:
                written = formats.write(
                    dataset,
                    draft,
                    format,
                    pictures=options.pictures,
                    progress=progress,
                    rates=rates,
                )
                result.notes.extend(written.notes)
                if options.previews:
                    write_previews(dataset, draft / "previews", progress)
                manifest = result.model_dump(mode="json", exclude={"previews", "seconds"})
                about = {"labelwright": version("labelwright"), "revision": checkpoint.revision}
                write_manifest(draft, about | manifest)
    return result.model_copy(update={"seconds": round(time.monotonic() - started, 2)})


def _check(options: PredictOptions) -> None:
    if options.format:
        check_choice("format", options.format.lower(), formats.names(writable=True))
    if not options.out and (options.format or options.previews):
        raise LabelwrightError("A format and previews are for files. Give their folder as `out`.")
    if options.tile is not None and options.tile < _SMALLEST_TILE:
        raise LabelwrightError(f"A tile is {_SMALLEST_TILE} pixels or more, not {options.tile}.")
    given = options.threshold
    for value in given.values() if isinstance(given, Mapping) else [given or 0]:
        if not 0 <= value <= 1:
            raise LabelwrightError(f"A threshold must be from 0 to 1, not {value}.")


@contextmanager
def _scratch_project() -> Iterator[Workspace]:
    """A project that lasts for one command, so that files are found and read as `label` does."""
    with (
        TemporaryDirectory(prefix="labelwright-") as folder,
        open_workspace(Path(folder).resolve(), "create") as workspace,
    ):
        yield workspace


class _Choice:
    """Which of a model's objects are written, and under which names."""

    def __init__(
        self,
        model: _Model,
        asked: Sequence[str],
        given: float | Mapping[str, float] | None,
        tuned: Mapping[str, float],
    ) -> None:
        self._model, self._asked = model, [ObjectClass(name=name) for name in asked]
        self._written: dict[tuple[str, ...], list[str | None]] = {}
        self._own = [name for name in dict.fromkeys(self._names(model.names)) if name]
        if model.names and not self._own:
            raise LabelwrightError(
                f"The model knows none of {listed(asked)}. Its classes are: "
                f"{listed(filter(None, model.names))}."
            )
        by_class = given if isinstance(given, Mapping) else {}
        strays = [n for n in by_class if self._own and name_key(n) not in map(name_key, self._own)]
        if strays:
            raise LabelwrightError(
                f"A threshold is given for {listed(strays)}. The classes are: {listed(self._own)}."
            )
        self._usual = model.threshold
        if not (given is None or isinstance(given, Mapping)):
            self._usual, tuned = float(given), {}
        self._thresholds = {name_key(n): value for n, value in (*tuned.items(), *by_class.items())}
        self.lowest = min([self._usual, *self._thresholds.values()])
        self.full_images: list[str] = []
        """The images on which the model gave as many boxes as it can."""

    def threshold(self, name: str) -> float:
        """The lowest score of a box of this class."""
        return self._thresholds.get(name_key(name), self._usual)

    def boxes(self, found: Found, item: Item) -> pl.DataFrame:
        """The objects to write, each as its likeliest class, in the BOXES schema."""
        if len(found.boxes) == self._model.most_boxes:
            self.full_images.append(item.name)
        written = self._names(found.names)
        names = [written[row.argmax()] for row in found.scores]
        scores = found.scores.max(axis=1, initial=0)
        least = np.array([self.threshold(name) if name else np.inf for name in names], np.float32)
        rows = np.flatnonzero((scores >= least) & (area(found.boxes) > 0))
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        kept, columns = found.take(rows), {"class": [names[r] for r in rows], "score": scores[rows]}
        columns |= {**corner_columns(kept.boxes), **kept.columns}
        return table(BOXES, columns, {"image": 0, "ignore": False, "weight": 1.0})

    def known(self, boxes: pl.DataFrame) -> list[str]:
        """The classes that the model looks for. A function that lists none shows them by use."""
        return self._own or sorted(boxes["class"].unique())

    def classes(self, boxes: pl.DataFrame) -> list[str]:
        """The classes of the output."""
        return [entry.name for entry in self._asked] or self.known(boxes)

    def notes(self, dataset: BoxDataset) -> list[str]:
        """Notes on what the output may lack."""
        notes, known = [], self.known(dataset.boxes)
        if unknown := [name for name in dataset.classes if name not in known]:
            notes.append(f"Left unknown, as the model cannot look for them: {listed(unknown)}.")
        if self.full_images:
            notes.append(
                f"The model gives at most {self._model.most_boxes} boxes, and may have missed "
                f"objects on {listed(sorted(self.full_images), 3)}. Try --tile, or `label`."
            )
        sides = dataset.images.select(pl.max_horizontal("width", "height")).to_series()
        if self._model.wants_tiles and (large := (sides > 2 * _USUAL_TILE).sum()):
            notes.append(
                f"Large images that the model saw only whole: {large:,}. If it misses small "
                f"objects, or was trained on tiles, give --tile {_USUAL_TILE} or its own size."
            )
        return notes

    def _names(self, own: Sequence[str]) -> list[str | None]:
        """The name under which each of the model's classes is written, if it is."""
        if (key := tuple(own)) not in self._written:
            firsts = distinct_names(own)
            names = [None if self._asked else firsts[name] or None for name in own]
            for name, columns in match_names(self._asked, own).items():
                for column in columns:
                    names[column] = name
            self._written[key] = names
        return self._written[key]


def _examine(
    scratch: Workspace, model: _Model, choice: _Choice, workers: int, progress: Progress
) -> tuple[BoxDataset, list[Failure]]:
    """Every file's boxes, and the files that failed. Copies of one image are examined once."""

    def examine(item: Item) -> tuple[str, pl.DataFrame | str]:
        try:
            found = model.find(pictures.load_item(item), choice.lowest)
        except ImageError as error:
            return item.id, str(error)
        except LabelwrightError:
            raise
        except Exception as error:  # One odd image must not end a job of hours.
            return item.id, f"the model failed: {type(error).__name__}: {one_line(error)}"
        return item.id, choice.boxes(found, item)

    total, outcomes = scratch.items.counts()["pictures"], dict[str, pl.DataFrame | str]()
    for item, outcome in run_locally(examine, scratch.items.images(), workers):
        outcomes[item] = outcome
        progress("Predicting", len(outcomes), total)

    rows = [(f.item, f.name, as_text(f.path)) for f in scratch.items.files() if not f.missing]
    files = pl.DataFrame(rows, dict.fromkeys(("item", "name", "path"), pl.String), orient="row")
    faults = {item: why for item, why in outcomes.items() if isinstance(why, str)}
    failures = [Failure(path, faults[item]) for item, _, path in rows if item in faults]
    frames = scratch.sequences.table().drop("time").unique("item", keep="first")
    images = (
        files.filter(~pl.col("item").is_in(list(faults)))
        .join(scratch.items.table().select("item", "width", "height", "group"), on="item")
        .join(frames, on="item", how="left")
        .sort("sequence", "frame", "name")
    )
    found = [own for item in images["item"] if not isinstance(own := outcomes[item], str)]
    numbers = np.repeat(np.arange(len(found), dtype=np.int32), [own.height for own in found])
    boxes = pl.concat([BOXES.to_frame(), *found], rechunk=True).with_columns(image=numbers)
    classes, known = choice.classes(boxes), choice.known(boxes)
    rest = {"normalised": False, "unknown": [n for n in classes if n not in known], "partial": []}
    described = table(IMAGES, images.drop("item").to_dict(), rest)
    return BoxDataset(tuple(classes), described, boxes), failures


def _without_files(dataset: BoxDataset) -> BoxDataset:
    """For the images of a ZIP file, which are unpacked only while the command runs."""
    return replace(dataset, images=dataset.images.with_columns(path=pl.lit(None, pl.String)))
