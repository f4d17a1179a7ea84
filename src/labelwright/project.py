"""The Python API: one thin method for each verb."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, Literal, ParamSpec, TypeVar, overload

import polars as pl

from labelwright.core import requests
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text, on_disk
from labelwright.core.ontology import class_names
from labelwright.core.progress import Progress, silent
from labelwright.core.requests import ClassMap, Names, Source
from labelwright.formats.encoding import decoding
from labelwright.review.server import ReviewServer, serve
from labelwright.store.workspace import SETTINGS_NAME, open_workspace
from labelwright.synth.page import USUAL_MARGIN
from labelwright.verbs.kinds import LabelKind, kind_for_adding, kind_of
from labelwright.verbs.report import refresh_report

if TYPE_CHECKING:
    from labelwright.active.loop.results import LoopResult
    from labelwright.active.picking.pick import PickResult
    from labelwright.annotations.next_steps import Step
    from labelwright.annotations.recording import AnswersResult
    from labelwright.browse.find import FindOptions, FindResult
    from labelwright.classification.add import TableAdded
    from labelwright.classification.audit import RowsAudited
    from labelwright.classification.eval import RowsScored
    from labelwright.classification.explain import RowExplanation
    from labelwright.classification.export import RowsExported
    from labelwright.classification.label import RowsLabelled
    from labelwright.classification.sources import Given
    from labelwright.classification.status import RowsStatus
    from labelwright.classification.trainer import RowsTrained
    from labelwright.core.dataset import BoxDataset
    from labelwright.detection.audit.results import AuditResult
    from labelwright.detection.datasets.add import AddResult
    from labelwright.detection.eval import EvalResult
    from labelwright.detection.explain import Explanation
    from labelwright.detection.export.write import ExportResult
    from labelwright.detection.label import LabelResult
    from labelwright.detection.masks.verb import SegmentResult
    from labelwright.detection.predict import PredictResult
    from labelwright.detection.review.send import SendResult
    from labelwright.detection.status import Status
    from labelwright.detection.synthetic.render import SynthResult
    from labelwright.detection.training.compare import CompareResult
    from labelwright.detection.training.labellers import Registry, Thresholds
    from labelwright.detection.training.options import TrainResult
    from labelwright.ingest.relocate import Relocated
    from labelwright.store.datasets import DatasetRecord
    from labelwright.store.labellers import Labeller
    from labelwright.store.row_tables import TableRecord
    from labelwright.store.snapshots import Snapshot
    from labelwright.store.synthetic import SyntheticRecord
    from labelwright.verbs.check import CheckResult
    from labelwright.verbs.classes import ClassList
    from labelwright.verbs.diff import DiffResult
    from labelwright.verbs.gc import GcResult
    from labelwright.verbs.init import InitResult
    from labelwright.verbs.snapshots import SnapshotList

PathLike = str | os.PathLike[str]
Model = PathLike | Callable[..., object]
"""A hub name, a folder, an ONNX file, `FILE.py:FUNCTION`, or a function from an image to boxes."""
Places = PathLike | Sequence[PathLike]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 1


def _changes_labels(
    verb: Callable[Concatenate[Project, Arguments], Result],
) -> Callable[Concatenate[Project, Arguments], Result]:
    """Have the report follow a verb that may change the current labels."""

    @wraps(verb)
    def followed(project: Project, /, *args: Arguments.args, **options: Arguments.kwargs) -> Result:
        result = verb(project, *args, **options)
        refresh_report(project.folder, project._progress)
        return result

    return followed


class Project:
    """A project folder. It is made by the first `init`, `add` or `label` with a path.

    Names are given as `"person,car"` or as a list. A fault that the user can mend raises
    `LabelwrightError`. `progress` is called with a step's name, how much is done, and the total.
    """

    def __init__(self, folder: PathLike = ".", *, progress: Progress = silent) -> None:
        self.folder = on_disk(Path(folder).expanduser(), "a project")
        self._progress = progress

    # Starting a project, and looking after it

    @_changes_labels
    def init(
        self,
        classes: Names | None = None,
        *,
        ontology: PathLike | None = None,
        template: str | None = None,
    ) -> InitResult:
        """Start a project, or change its classes."""
        from labelwright.verbs.init import init

        with open_workspace(self.folder, "create") as workspace:
            return init(workspace, classes, _path(ontology), template)

    def demo(self, *, preset: str = "standard") -> LabelResult | RowsLabelled:
        """Label the photos that scikit-image ships, in this folder, and queue a few for review."""
        from labelwright.verbs.demo import CLASSES, QUEUED, copy_photos

        result = self.label(copy_photos(self.folder), classes=CLASSES, preset=preset)
        if result.run == 1:
            self.pick(QUEUED)
        return result

    def status(self) -> Status | RowsStatus:
        """What the project holds, what it has cost, and the next step."""
        with self._open("read") as kind:
            return kind.status()

    def next_step(self, after: str | None = None) -> Step:
        """The command to run next, and its purpose. `after` is the verb that has just run."""
        with self._open("read") as kind:
            return kind.next_steps(after).first()

    def relocate(self, new: PathLike, *, old: PathLike | None = None) -> Relocated:
        """Point the project at `new`, where the files of `old` are, or else the missing ones."""
        from labelwright.ingest.relocate import relocate

        with open_workspace(self.folder, "write") as workspace:
            return relocate(workspace, Path(new).expanduser(), _path(old), self._progress)

    def gc(self, max_gb: float | None = None) -> GcResult:
        """Trim the cache to `max_gb`, or to its limit, and clear up after killed commands."""
        from labelwright.verbs.gc import gc

        with open_workspace(self.folder, "write") as workspace:
            return gc(workspace, max_gb)

    # Classes. No change to them rewrites a stored label.

    def classes(self) -> ClassList:
        """The classes with their ids, aliases, parents and counts."""
        from labelwright.verbs.classes import class_list

        with self._open("read") as kind:
            return class_list(kind)

    @_changes_labels
    def rename_class(self, old: str, new: str) -> ClassList:
        """Rename a class. It keeps its labels, its id and what detectors are asked."""
        from labelwright.verbs.classes import rename_class

        with self._open("write") as kind:
            return rename_class(kind, old, new)

    @_changes_labels
    def merge_classes(self, names: Names, into: str) -> ClassList:
        """Merge classes into one of the project's, or into a new one."""
        from labelwright.verbs.classes import merge_classes

        with self._open("write") as kind:
            return merge_classes(kind, names, into)

    @_changes_labels
    def remove_class(self, name: str) -> ClassList:
        """Take a class out of the project. Its labels are kept, and return on undo."""
        from labelwright.verbs.classes import remove_class

        with self._open("write") as kind:
            return remove_class(kind, name)

    @_changes_labels
    def undo_classes(self) -> ClassList:
        """Take back the last rename, merge or removal. Answers given since are kept."""
        from labelwright.verbs.classes import undo_classes

        with self._open("write") as kind:
            return undo_classes(kind)

    # Data and labels

    @_changes_labels
    def add(
        self,
        path: Source,
        *,
        name: str | None = None,
        images: PathLike | None = None,
        format: str | None = None,
        as_: str | None = None,
        covers: Names | None = None,
        task: str | None = None,
        mapping: ClassMap | None = None,
        splits: Names | None = None,
        group_by: str | None = None,
        fps: float | None = None,
        sequence: bool = False,
        finished: bool = False,
        skip_bad: bool = False,
        replace: bool = False,
        id_column: str | None = None,
        text_column: str | None = None,
        label_column: str | None = None,
        image_column: str | None = None,
        source_column: str | None = None,
        group_column: str | None = None,
        sheet: str | None = None,
        abstain: Names | None = None,
        multi_label: bool = False,
        encoding: str | None = None,
    ) -> AddResult | TableAdded:
        """Add images, a table or a data frame, or labels as `human`, `machine` or `gold`.

        A table may also be added as `votes`, or as `rows` without its labels. With
        `multi_label`, the project's rows may have several classes. Any of these may be in a ZIP
        file. Text files are in `encoding`, which is UTF-8 by default.
        """
        request = requests.AddRequest.of(locals(), path=_source(path), images=_path(images))
        with (
            decoding(encoding),
            open_workspace(self.folder, "create") as workspace,
            kind_for_adding(workspace, request, self._progress) as (kind, found),
        ):
            request.check(kind.name)
            return kind.add(request, found)

    @_changes_labels
    def remove(self, name: str) -> DatasetRecord | TableRecord | SyntheticRecord:
        """Stop using a dataset. Its labels stay on disk, and its images in the project."""
        with self._open("write") as kind, kind.workspace.transaction():
            return kind.remove(name)

    def label(
        self,
        path: Source = None,
        *,
        classes: Names | None = None,
        classify: bool | None = None,
        multi_label: bool | None = None,
        masks: bool | None = None,
        preset: str | None = None,
        threshold: float | Mapping[str, float] | str | None = None,
        accept: float | None = None,
        precision: float | str | None = None,
        sensitivity: float | str | None = None,
        learn: bool | None = None,
        propagate: Names | None = None,
        adapt: bool | None = None,
        detector: Model | None = None,
        refiner: PathLike | None = None,
        specialist: Model | None = None,
        verifier: Model | None = None,
        arithmetic: str | None = None,
        device: str | None = None,
        executor: str | None = None,
        group_by: str | None = None,
        calib: PathLike | None = None,
        oxts: PathLike | None = None,
        velodyne: PathLike | None = None,
        fps: float | None = None,
        sequence: bool = False,
        tracks: bool | None = None,
        key_frames: int | None = None,
        steps: Names | None = None,
        sources: Given = (),
    ) -> LabelResult | RowsLabelled:
        """Label every image or row of the project, and seal a run.

        `path` is added first, and may be a ZIP file. The options are saved for the next run,
        except `executor` and `sources`, which are more functions and fitted classifiers to vote
        on rows. `"auto"` restores the default threshold or model, and `"off"` removes a target
        precision or sensitivity.

        `classify` gives each whole image or row one class, from the classes' names alone. With
        `multi_label` it may have several, or none. With `masks`, the run is followed by `segment`.
        """
        request = requests.LabelRequest.of(
            locals(),
            path=_source(path),
            detector=self._model(detector),
            refiner=self._model(refiner),
            specialist=self._model(specialist),
            verifier=self._model(verifier),
            calib=self._place(calib),
            oxts=self._place(oxts),
            velodyne=self._place(velodyne),
            sources=sources or (),
        )
        adding = requests.AddRequest(request.path, as_="rows" if classify or multi_label else None)
        with open_workspace(self.folder, "write" if path is None else "create") as workspace:
            workspace.file.override(executor=executor)
            if steps is not None:
                workspace.file.set_steps([] if steps in ("none", []) else class_names(steps))
            with kind_for_adding(workspace, adding, self._progress) as (kind, found):
                request.check(kind.name)
                return kind.label(request, found)

    def labels(self, run: int | None = None) -> pl.DataFrame:
        """A run's labels, rejected ones too, each with the `path` of its image.

        For rows: each row's label, with people's laid over the run's, and whether it is `gold`.
        """
        with self._open("read") as kind:
            return kind.labels(run)

    @_changes_labels
    def segment(
        self,
        *,
        refiner: PathLike | None = None,
        device: str | None = None,
        executor: str | None = None,
    ) -> SegmentResult:
        """Give every object that has no mask the segmenter's, without running a detector.

        It turns on the setting `masks`, so later labels and exports get masks too. People's masks
        are kept, and teach it how to draw their classes. The options are as for `label`.
        """
        given = {"refiner": self._model(refiner), "device": device}
        changes = {key: None if value == "auto" else value for key, value in given.items() if value}
        with self._open("write") as kind:
            kind.workspace.file.override(executor=executor)
            return kind.segment(changes)

    def eval(
        self,
        *,
        gold: PathLike | None = None,
        images: PathLike | None = None,
        mapping: ClassMap | None = None,
        match: str | None = None,
        overlap: float | None = None,
        run: int | None = None,
        encoding: str | None = None,
    ) -> EvalResult | RowsScored:
        """Score a run against the project's gold, or a file, and put the scores in the report."""
        request = requests.EvalRequest.of(locals(), gold=_path(gold), images=_path(images))
        with decoding(encoding), self._open("read", request) as kind:
            return kind.eval(request)

    def explain(self, what: PathLike, *, run: int | None = None) -> Explanation | RowExplanation:
        """The evidence on a row, or an image by path, name or id; with `:N`, on one label."""
        with self._open("read") as kind:
            return kind.explain(str(what), run)

    def find(
        self,
        text: str | None = None,
        *,
        like: PathLike | int | None = None,
        where: str | None = None,
        sort: str | None = None,
        view: str | None = None,
        limit: int | None = None,
        queue: bool = False,
        confirm: bool = False,
        reject: bool = False,
        rename: str | None = None,
        exclude: bool = False,
        include: bool = False,
        split: str | None = None,
        undo: bool = False,
        yes: bool = False,
        reviewer: str | None = None,
    ) -> FindResult:
        """The items that match a search and a filter, best first.

        `text` is a phrase, a file name or words in a row. `like` is an image or a row's id.
        One of the options from `queue` to `split` acts on them, and `undo` takes that back.
        """
        from labelwright.browse.find import FindOptions, find

        example = "" if like is None else str(like)
        options = FindOptions(
            text=text or "",
            like=example,
            where=where or "",
            sort=sort or "",
            view=view,
            limit=limit,
            queue=queue,
            confirm=confirm,
            reject=reject,
            rename=rename,
            exclude=exclude,
            include=include,
            split=split,
            undo=undo,
            yes=yes,
            reviewer=(reviewer or "").strip() or FindOptions.reviewer,
        )
        if options.asked or undo:
            return self._act(options)
        return find(self.folder, options, self._progress)

    @_changes_labels
    def _act(self, options: FindOptions) -> FindResult:
        from labelwright.browse.find import find

        return find(self.folder, options, self._progress)

    def audit(
        self,
        *,
        run: int | None = None,
        against: int | None = None,
        suspects: int | None = None,
        exhaustive: bool = True,
        match: str | None = None,
        judge: str | None = None,
    ) -> AuditResult | RowsAudited:
        """Error rates from the blind sample, agreement, drift and suspect human labels.

        `against` is the run to measure drift from. `exhaustive=False` says that gold leaves
        objects unboxed, which makes precision a lower bound. `judge` finds the suspects among
        rows: `classifier` or `propagation`. `match` is as for `eval`, such as `mask`.
        """
        request = requests.AuditRequest.of(locals())
        with self._open("read", request) as kind:
            return kind.audit(request)

    @_changes_labels
    def export(
        self,
        out: PathLike,
        *,
        format: str | None = None,
        gaps: str | None = None,
        unresolved: str | None = None,
        all: bool = False,
        classes: Names | None = None,
        tasks: Names | None = None,
        datasets: Names | None = None,
        only: str | None = None,
        mapping: ClassMap | None = None,
        run: int | None = None,
        val: float | None = None,
        test: float | None = None,
        seed: int | None = None,
        pictures: bool = True,
        crops: bool = False,
        dry_run: bool = False,
        overwrite: bool = False,
        columns: Names | None = None,
        executor: str | None = None,
        snapshot: str | None = None,
    ) -> ExportResult | RowsExported:
        """Write the current labels, or a `snapshot`, as a training set.

        Boxes go to a folder, as `coco` by default. Rows go to one file, as its suffix says. By
        default, a labeller fills each gap, and an unresolved label takes its best guess.
        """
        into_folder = os.fspath(out).endswith(("/", os.sep))
        request = requests.ExportRequest.of(locals(), out=_path(out), into_folder=into_folder)
        with self._open("write", request, snapshot) as kind:
            return kind.export(request)

    def dataset(
        self,
        *,
        gaps: str | None = None,
        unresolved: str | None = None,
        all: bool = False,
        classes: Names | None = None,
        tasks: Names | None = None,
        datasets: Names | None = None,
        only: str | None = None,
        mapping: ClassMap | None = None,
        run: int | None = None,
        val: float | None = None,
        test: float | None = None,
        seed: int | None = None,
        columns: Names | None = None,
        snapshot: str | None = None,
    ) -> BoxDataset | pl.DataFrame:
        """The current labels, as `export` would write them with these options, in memory.

        Boxes come as a `BoxDataset`, whose `path` is each original image. Rows come as a frame.
        """
        request = requests.DatasetRequest.of(locals())
        with self._open("write", request, snapshot) as kind:
            return kind.dataset(request)

    # The dataset's health and history

    def check(self, *, learn: bool = False) -> CheckResult:
        """Class balance, near-duplicates, leaks between splits, odd boxes, gaps and suspects.

        Suspect boxes come from the latest run. With `learn`, new labels are learned from first.
        """
        from labelwright.verbs.check import check

        with self._open("read") as kind:
            return check(kind, learn=learn)

    @overload
    def snapshot(self, name: str) -> Snapshot: ...

    @overload
    def snapshot(self, name: None = None) -> SnapshotList: ...

    def snapshot(self, name: str | None = None) -> Snapshot | SnapshotList:
        """Name the dataset as it is, to export or compare it later. With no name, list them."""
        from labelwright.verbs.snapshots import list_snapshots, take_snapshot

        with open_workspace(self.folder, "read") as workspace:
            if name is None:
                return list_snapshots(workspace)
            return take_snapshot(workspace, name, self._progress)

    def diff(self, before: str, after: str | None = None) -> DiffResult:
        """What changed from one snapshot to another, or to now, and who changed it."""
        from labelwright.verbs.diff import diff

        with open_workspace(self.folder, "read") as workspace:
            return diff(workspace, before, after, self._progress)

    # Training, and the registry of labellers

    def train(
        self,
        *,
        gaps: str = "partial",
        unresolved: str = "best-guess",
        classes: Names | None = None,
        tasks: Names | None = None,
        datasets: Names | None = None,
        only: str | None = None,
        mapping: ClassMap | None = None,
        seed: int = 0,
        epochs: int | None = None,
        picture_size: int | None = None,
        backbone: PathLike | None = None,
        name: str | None = None,
        onnx: PathLike | None = None,
        features: Names | None = None,
        columns: Names | None = None,
        loss: str | None = None,
        drop_flagged: bool = False,
        model: str | None = None,
        synthetic_share: Sequence[float] | None = None,
    ) -> TrainResult | RowsTrained:
        """Train a student with the partial loss, score it on gold, and register it.

        A student for rows then labels those that have no vote.
        """
        request = requests.TrainRequest.of(
            locals(), backbone=self._model(backbone), onnx=_path(onnx)
        )
        with self._open("write", request) as kind:
            return kind.train(request)

    def predict(
        self,
        model: Model,
        path: PathLike,
        *,
        out: PathLike | None = None,
        format: str | None = None,
        classes: Names | None = None,
        threshold: Thresholds | None = None,
        previews: bool = False,
        pictures: bool = True,
        fps: float | None = None,
        device: str | None = None,
        overwrite: bool = False,
        tile: int | None = None,
    ) -> PredictResult:
        """Run a model on images and video, and write its boxes to `out` if that is given.

        The folder need not hold a project, and nothing in it changes.
        """
        from labelwright.detection.predict import PredictOptions, predict

        options = PredictOptions(
            _path(out), format, classes, threshold, previews, pictures, fps, device, overwrite, tile
        )
        name, images = str(self._model(model)), Path(path).expanduser()
        return predict(self.folder, name, images, options, self._progress)

    def compare(
        self,
        sets: Names | None = None,
        *,
        thresholds: Sequence[float] = (),
        pick_threshold: bool = False,
        seeds: int = 3,
        seed: int = 0,
        classes: Names | None = None,
        tasks: Names | None = None,
        datasets: Names | None = None,
        mapping: ClassMap | None = None,
        epochs: int | None = None,
        picture_size: int | None = None,
        backbone: PathLike | None = None,
    ) -> CompareResult:
        """Train on several label sets, each with `seeds` seeds from `seed`: `train --compare`."""
        request = requests.CompareRequest.of(locals(), backbone=self._model(backbone))
        with self._open("write", request) as kind:
            return kind.compare(request)

    def synth(
        self,
        out: PathLike | None = None,
        *,
        pages: int = 200,
        seed: int = 0,
        classes: Names | None = None,
        corpus: Places = (),
        fonts: Places = (),
        values: Mapping[str, PathLike] | None = None,
        layouts: Names | None = None,
        degradations: Names | None = None,
        like: PathLike | None = None,
        dpi: int | None = None,
        margin: float = USUAL_MARGIN,
        name: str | None = None,
        format: str | None = None,
        overwrite: bool = False,
    ) -> SynthResult:
        """Render labelled pages for `train`, or into the folder `out`, which needs no project.

        `values` gives fields of your own: for each class, a file with one text per line.
        """
        from labelwright.detection.synthetic.options import SynthOptions
        from labelwright.detection.synthetic.render import into_folder

        options = SynthOptions(
            pages,
            seed,
            classes,
            [Path(place).expanduser() for place in _several(corpus)],
            _several(fonts),
            {field: Path(file).expanduser() for field, file in (values or {}).items()},
            layouts,
            degradations,
            _path(like),
            dpi,
            margin,
            name,
            format,
            overwrite,
        )
        if out is None:
            with self._open("create") as kind:
                return kind.synth(options)
        has_project = (self.folder / SETTINGS_NAME).is_file()
        with open_workspace(self.folder, "read") if has_project else nullcontext() as project:
            return into_folder(
                project, on_disk(Path(out).expanduser(), "a set"), options, self._progress
            )

    def labellers(self) -> Registry:
        """Each task's labellers, best first."""
        from labelwright.detection.training.labellers import registry

        with open_workspace(self.folder, "read") as workspace:
            return registry(workspace)

    def add_labeller(
        self,
        model: Model,
        *,
        task: str | None = None,
        classes: Names | None = None,
        name: str | None = None,
        threshold: Thresholds | None = None,
    ) -> Labeller:
        """Register a detector, tune its threshold on human labels, and score it on gold."""
        from labelwright.detection.training.labellers import add_labeller

        with open_workspace(self.folder, "write") as workspace:
            return add_labeller(
                workspace, str(self._model(model)), task, classes, name, threshold, self._progress
            )

    def set_labeller(self, name: str, *, threshold: Thresholds | None) -> Labeller:
        """Override a labeller's tuned threshold, or go back to it with None."""
        from labelwright.detection.training.labellers import set_threshold

        with open_workspace(self.folder, "write") as workspace:
            return set_threshold(workspace, name, threshold)

    def remove_labeller(self, name: str) -> Registry:
        """Take a labeller out of the registry. Its weights stay where they are."""
        from labelwright.detection.training.labellers import registry

        with open_workspace(self.folder, "write") as workspace:
            workspace.labellers.remove(name)
            return registry(workspace)

    # Review. These take no lock, so people can work while a model runs.

    def pick(
        self,
        budget: int = 50,
        *,
        strategy: str | None = None,
        seed: int = 0,
        overlap: int = 1,
        replace: bool = False,
        random_share: float | None = None,
        sample: int | None = None,
        boxes: bool = False,
        examples: PathLike | Iterable[PathLike | int] = (),
        threshold: float | None = None,
        window: float | None = None,
        events: PathLike | None = None,
    ) -> PickResult:
        """Queue items for people. `replace` withdraws what is still waiting.

        `strategy` is one name, or a schedule such as `k-center:2,margin+badge`.
        """
        from labelwright.active.picking.pool import PickOptions

        given = examples if isinstance(examples, Iterable) else [examples]
        options = PickOptions(
            *(budget, strategy, seed, overlap, replace, random_share, sample, boxes),
            examples=_listed(examples) if isinstance(examples, str) else tuple(map(str, given)),
            threshold=threshold,
            window=window,
            events=None if events is None else Path(events).expanduser(),
        )
        with self._open("read") as kind:
            return kind.pick(options)

    @overload
    def review(
        self,
        *,
        port: int | None = None,
        blind: bool = False,
        folders: Places = (),
        learn: bool = True,
    ) -> ReviewServer: ...

    @overload
    def review(
        self, *, answers: PathLike, reviewer: str | None = None, encoding: str | None = None
    ) -> AnswersResult: ...

    def review(
        self,
        *,
        answers: PathLike | None = None,
        reviewer: str | None = None,
        port: int | None = None,
        blind: bool = False,
        folders: Places = (),
        learn: bool = True,
        encoding: str | None = None,
    ) -> ReviewServer | AnswersResult:
        """Serve the web app in the background, or simulate the queue's `answers` from labels.

        The app may add from and export to the project's folder and `folders`. With `learn`, it
        labels again as answers come in.
        """
        if answers is not None:
            with decoding(encoding):
                return self._simulate(Path(answers).expanduser(), reviewer)
        from labelwright.review.context import AppContext
        from labelwright.review.folders import Folders

        allowed = Folders(self.folder, (Path(place).expanduser() for place in _several(folders)))
        return serve(AppContext(self.folder, Project, allowed, blind, learn), port)

    @_changes_labels
    def _simulate(self, answers: Path, reviewer: str | None) -> AnswersResult:
        with self._open("read") as kind:
            return kind.simulate(answers, reviewer)

    def tracks(self, sequence: str | None = None) -> pl.DataFrame:
        """A row for each track of the last run, as reviewers have left it."""
        from labelwright.detection.tracks.review import tracks

        with open_workspace(self.folder, "read") as workspace:
            return tracks(workspace, sequence)

    @_changes_labels
    def review_track(
        self,
        track: int,
        *,
        sequence: str | None = None,
        right: bool | None = None,
        name: str | None = None,
        split: int | None = None,
        join: int | None = None,
        boxes: Mapping[int, Sequence[float]] | None = None,
        reviewer: str = "python",
    ) -> pl.DataFrame:
        """Answer one of `tracks`, and give its clip's tracks as they then stand.

        `split` is the first frame of a second part, `join` another track, and `boxes` key frames.
        """
        from labelwright.detection.tracks.review import TrackChanges, review_track

        changes = TrackChanges(join, boxes or None, split, right, name)
        with open_workspace(self.folder, "read") as workspace:
            return review_track(workspace, sequence, track, changes, reviewer)

    def send_queue(self, out: PathLike, *, format: str, blind: bool = False) -> SendResult:
        """Write the waiting images for `cvat` or `label-studio`."""
        with self._open("read") as kind:
            return kind.send_queue(Path(out).expanduser(), format, blind)

    @_changes_labels
    def receive_answers(
        self,
        path: PathLike,
        *,
        reviewer: str | None = None,
        finished: bool = False,
        encoding: str | None = None,
    ) -> AnswersResult:
        """Record a CVAT or Label Studio export. `finished` says that every image was checked."""
        from labelwright.detection.review.receive import receive

        with decoding(encoding), open_workspace(self.folder, "read") as workspace:
            return receive(workspace, Path(path).expanduser(), reviewer, finished)

    # Active learning

    def loop(
        self,
        *,
        rounds: int | None = None,
        budget: int | None = None,
        answers: PathLike | None = None,
        batch: int | None = None,
        max_cost: float | None = None,
        patience: int | None = None,
        strategy: str | None = None,
        random_share: float | None = None,
        seed: int | None = None,
        self_training: str | None = None,
        confidence: float | None = None,
        shadow: bool | None = None,
        error_rate: float | None = None,
        verify_iou: float | None = None,
        seeds: int | None = None,
        draw_cost: float | None = None,
        verify_cost: float | None = None,
        classes: Names | None = None,
        preset: str | None = None,
        epochs: int | None = None,
        picture_size: int | None = None,
        backbone: PathLike | None = None,
        features: Names | None = None,
        new: bool = False,
        go_on: bool = False,
        wait: bool = False,
    ) -> LoopResult:
        """Label, pick, review and train, round after round. `budget` counts items over all rounds.

        It goes on with the project's last loop, whose options stand where none is given, unless
        `new`. Without `answers` it returns when people have items to answer, or with `wait`
        watches the queue, leaving the project free meanwhile.
        """
        shared = {
            "rounds": rounds,
            "budget": budget,
            "batch": batch,
            "max_cost": max_cost,
            "patience": patience,
            "strategy": strategy,
            "random_share": random_share,
            "seed": seed,
            "self_training": self_training,
            "confidence": confidence,
            "shadow": shadow,
            "error_rate": error_rate,
            "seeds": seeds,
            "answers": None if answers is None else as_text(Path(answers).expanduser().resolve()),
            "backbone": self._model(backbone),
        }
        names = None if features is None else class_names(features)
        request = requests.LoopRequest.of(locals(), shared=shared, features=names)
        while True:
            with self._open("write", request) as kind:
                result = kind.loop(request)
            if result.stopped or not wait:
                return result
            self._await_answers(result.waiting)
            request = replace(request, new=False, go_on=False)

    def _await_answers(self, total: int) -> None:
        from labelwright.active.loop.verb import awaited

        with open_workspace(self.folder, "read") as workspace:
            while left := awaited(workspace):
                self._progress("Waiting for `labelwright review`", total - left, total)
                time.sleep(_SECONDS_BETWEEN_LOOKS)

    @contextmanager
    def _open(
        self,
        mode: Literal["read", "write", "create"],
        request: requests.Request | None = None,
        snapshot: str | None = None,
    ) -> Iterator[LabelKind]:
        """Open the project as its label kind, which must take every option of the request."""
        with ExitStack() as stack:
            workspace = stack.enter_context(open_workspace(self.folder, mode))
            if snapshot is not None:
                from labelwright.store.snapshots import Snapshots

                workspace = stack.enter_context(Snapshots(workspace).opened(snapshot))
            kind = kind_of(workspace, self._progress)
            if request:
                request.check(kind.name)
            yield kind

    def _model(self, model: Model | None) -> str | None:
        """A model as the settings hold it: its files are found from any working directory."""
        if model is None:
            return None
        if callable(model):
            from labelwright.sources.own.function import name_function

            return name_function(model)
        from labelwright.sources.checkpoint import own_file

        if (file := own_file(os.fspath(model))) and file.is_file():
            # Not through a link to the file itself, whose target may lack the suffix.
            place = Path(str(self._place(file.parent.absolute())), Path(model).name)
            return str(place)
        folder = Path(model).expanduser().resolve()
        return self._place(folder) if (folder / "config.json").is_file() else os.fspath(model)

    def _place(self, path: PathLike | None) -> str | None:
        """A path as the settings hold it: relative if it lies within the project, else in full."""
        if path is None or os.fspath(path) == "auto":
            return None if path is None else "auto"
        place = Path(path).expanduser().resolve()
        if not place.exists():
            raise LabelwrightError(f"{path} does not exist. Check the path.")
        return str(place.relative_to(self.folder) if place.is_relative_to(self.folder) else place)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def _source(source: Source) -> Source:
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else source


def _several(places: Places) -> list[str]:
    return [os.fspath(p) for p in ([places] if isinstance(places, str | os.PathLike) else places)]


def _listed(text: str) -> tuple[str, ...]:
    """The text split at commas, unless it is one file's name."""
    parts = [text] if os.path.isfile(text) else text.split(",")  # noqa: PTH113 (never raises)
    return tuple(part.strip() for part in parts if part.strip())
