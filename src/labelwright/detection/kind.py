"""Detection as a label kind: boxes on images, frames and pages. See `verbs.kinds.LabelKind`."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

from labelwright.core import requests
from labelwright.core.errors import listed
from labelwright.core.progress import Progress

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Mapping, Sequence

    import polars as pl

    from labelwright.active.loop.results import LoopResult
    from labelwright.active.picking.pick import PickResult
    from labelwright.active.picking.pool import PickOptions
    from labelwright.annotations.next_steps import NextSteps
    from labelwright.annotations.recording import AnswersResult
    from labelwright.core.dataset import BoxDataset
    from labelwright.core.ontology import ObjectClass
    from labelwright.detection.audit.results import AuditResult
    from labelwright.detection.datasets.add import AddResult
    from labelwright.detection.eval import EvalResult
    from labelwright.detection.explain import Explanation
    from labelwright.detection.export.write import ExportResult
    from labelwright.detection.label import LabelResult
    from labelwright.detection.masks.verb import SegmentResult
    from labelwright.detection.review.send import SendResult
    from labelwright.detection.status import Status
    from labelwright.detection.synthetic.options import SynthOptions
    from labelwright.detection.synthetic.render import SynthResult
    from labelwright.detection.training.compare import CompareResult
    from labelwright.detection.training.options import TrainResult
    from labelwright.ingest.unzip import Sources
    from labelwright.store.answers import Answer
    from labelwright.store.datasets import DatasetRecord
    from labelwright.store.findings import Inspection
    from labelwright.store.snapshots import Contents
    from labelwright.store.synthetic import SyntheticRecord
    from labelwright.store.workspace import Workspace


@dataclass
class Detection:
    """The verbs of a project that labels boxes."""

    workspace: Workspace
    progress: Progress
    name = requests.BOXES
    unit = "image"

    def add(self, request: requests.AddRequest, found: Sources) -> AddResult:
        """Register images, a labelled dataset or a set of synthetic pages."""
        from labelwright.detection.datasets.add import add
        from labelwright.detection.synthetic.add import add_synthetic, synthetic_root

        rendered = synthetic_root(found.source.resolve())
        if rendered and request.as_ in (None, "human", "machine"):
            options = request.name, request.covers, request.mapping, request.replace
            return add_synthetic(self.workspace, rendered, *options)
        added = add(self.workspace, found, request, self.progress)
        found.reword(added.failures, added.notes, added.skipped)
        return added

    def remove(self, name: str) -> DatasetRecord | SyntheticRecord:
        """Stop using a dataset or a set of synthetic pages."""
        if pages := self.workspace.synthetic.find(name):
            self.workspace.synthetic.remove(name)
            return pages
        record = self.workspace.datasets.get(name).record
        self.workspace.datasets.remove(name)
        return record

    def label(self, request: requests.LabelRequest, found: Sources) -> LabelResult:
        """Run the project's steps over its images, and seal a run."""
        from labelwright.detection.label import label

        labelled = label(
            self.workspace,
            found.source,
            request.classes,
            request.settings(),
            request.group_by,
            self.progress,
            fps=request.fps,
            sequence=request.sequence,
        )
        found.reword(labelled.failures, labelled.notes)
        return labelled

    def segment(self, changes: Mapping[str, object]) -> SegmentResult:
        """Give every current box a mask, and save these settings so that later ones get one."""
        from labelwright.detection.masks.verb import segment

        self.workspace.file.change({**changes, "masks": True})
        result = segment(self.workspace, self.progress)
        self.workspace.save_settings()
        return result

    def labels(self, run: int | None) -> pl.DataFrame:
        """A run's boxes, rejected ones too, each with the `path` of its image."""
        paths = self.workspace.items.table().select("item", "path")
        return self.workspace.runs.get(run).scan("labels").collect().join(paths, on="item")

    def eval(self, request: requests.EvalRequest) -> EvalResult:
        """Score a run against gold boxes. The latest run's scores also go into its report."""
        from labelwright.detection.eval import evaluate
        from labelwright.detection.report import write_report

        run = self.workspace.runs.get(request.run)
        gold = request.gold, request.images, request.mapping
        scored = evaluate(self.workspace, run, *gold, request.match, request.overlap, self.progress)
        if run == self.workspace.runs.latest():
            write_report(self.workspace, run, self.progress, scored)
        return scored[0]

    def explain(self, what: str, run: int | None) -> Explanation:
        """The evidence on an image, or with `:N` on one of its boxes."""
        from labelwright.detection.explain import explain

        return explain(self.workspace, what, run)

    def export(self, request: requests.ExportRequest) -> ExportResult:
        """Write the current boxes and their images to a folder."""
        from labelwright.detection.export.write import export

        self.workspace.file.override(executor=request.executor)
        return export(self.workspace, request, self.progress)

    def dataset(self, request: requests.DatasetRequest) -> BoxDataset:
        """The images and boxes that `export` would write."""
        from labelwright.detection.export.write import dataset

        return dataset(self.workspace, request, self.progress)

    def inspect(self, learn: bool) -> Inspection:
        """The copies, and the labels that are odd, suspect or missing, for `check`."""
        from labelwright.detection.check import inspect

        return inspect(self.workspace, self.progress, learn)

    def contents(self) -> Contents:
        """The dataset as a snapshot keeps it, and as `diff` compares it."""
        from labelwright.detection.contents import contents

        return contents(self.workspace, self.progress)

    def refresh_report(self) -> bool:
        """Write the report again if its labels have changed. False if that would be slow."""
        from labelwright.detection.report import refresh_report

        return refresh_report(self.workspace, self.progress)

    def train(self, request: requests.TrainRequest) -> TrainResult:
        """Train a detector, score it on gold, and register it as a labeller."""
        from labelwright.detection.labels.current import Scope
        from labelwright.detection.training.options import TrainOptions
        from labelwright.detection.training.trainer import train

        r = request
        scope = Scope(r.classes, r.tasks, r.datasets, r.only, r.mapping)
        options = TrainOptions(**{one.name: getattr(r, one.name) for one in fields(TrainOptions)})
        return train(self.workspace, scope, options, self.progress)

    def compare(self, request: requests.CompareRequest) -> CompareResult:
        """Train a detector on each of several label sets, and score them side by side."""
        from labelwright.detection.labels.current import Scope
        from labelwright.detection.training.compare import CompareOptions, compare_sets
        from labelwright.detection.training.options import TrainOptions

        scope = Scope(request.classes, request.tasks, request.datasets, mapping=request.mapping)
        seeds = range(request.seed, request.seed + request.seeds)
        options = CompareOptions(request.sets, request.thresholds, seeds, request.pick_threshold)
        training = TrainOptions(
            epochs=request.epochs, picture_size=request.picture_size, backbone=request.backbone
        )
        return compare_sets(self.workspace, scope, training, options, self.progress)

    def synth(self, options: SynthOptions) -> SynthResult:
        """Render labelled pages into the project."""
        from labelwright.detection.synthetic.render import into_project

        return into_project(self.workspace, options, self.progress)

    def status(self) -> Status:
        """The project's images, datasets, runs and costs, and the next step."""
        from labelwright.detection.status import status

        return status(self.workspace)

    def next_steps(self, after: str | None = None) -> NextSteps:
        """What to do next, after this verb."""
        from labelwright.detection.next_steps import BoxSteps

        return BoxSteps(self.workspace, after)

    def audit(self, request: requests.AuditRequest) -> AuditResult:
        """Estimate the boxes' error rates, and find suspect human labels."""
        from labelwright.detection.audit.verb import AuditOptions, audit

        most = AuditOptions.suspects if request.suspects is None else request.suspects
        options = AuditOptions(
            request.run, request.against, most, request.exhaustive, request.match or "iou"
        )
        return audit(self.workspace, options, self.progress)

    def pick(self, options: PickOptions) -> PickResult:
        """Queue images or boxes for review."""
        from labelwright.active.picking.pick import pick
        from labelwright.detection.picking.pool import ImagePool

        return pick(self.workspace, ImagePool, options, self.progress)

    def loop(self, request: requests.LoopRequest) -> LoopResult:
        """Run rounds of active learning with a detector as the student."""
        from labelwright.active.loop.verb import run_loop
        from labelwright.detection.loop import BOX_LOOP

        asked = request.options(), request.classes, request.settings(), self.progress
        return run_loop(self.workspace, BOX_LOOP, *asked, new=request.new, go_on=request.go_on)

    def simulate(self, path: Path, reviewer: str | None) -> AnswersResult:
        """Answer the queued images from a labelled dataset."""
        from labelwright.annotations.classes import review_classes
        from labelwright.annotations.simulate import answer_queue, check_answerable
        from labelwright.detection.review.answer_files import image_opinions
        from labelwright.detection.review.proposals import with_known_details

        workspace = self.workspace
        check_answerable(workspace, path)
        classes = review_classes(workspace)
        return answer_queue(
            workspace,
            path,
            reviewer,
            lambda items, notes: with_known_details(
                workspace, classes, image_opinions(workspace, path, classes, items, notes)
            ),
        )

    def send_queue(self, out: Path, format: str, blind: bool) -> SendResult:
        """Write the waiting images for CVAT or Label Studio."""
        from labelwright.detection.review.send import send

        return send(self.workspace, out, format, blind, self.progress)

    def disputes(self) -> list[str]:
        """The images that wait for a ruling."""
        from labelwright.annotations.answers import disputed_items

        return disputed_items(self.workspace)

    def answers_on(self, item: str) -> list[Answer]:
        """The standing answers on an image."""
        return self.workspace.answers.standing(item=item)

    def label_counts(self) -> dict[str, Counter[str]]:
        """How many human, gold and machine boxes each spelling of a class has."""
        from labelwright.detection.datasets.classes import box_counts

        return box_counts(self.workspace)

    def kept_prompts(
        self, classes: Sequence[ObjectClass], name: str, notes: list[str]
    ) -> tuple[str, ...]:
        """The prompts that ask a detector just what it was asked for these classes."""
        from labelwright.detection.datasets.classes import kept_prompts

        return kept_prompts(self.workspace.ontology(), classes, name, notes)

    def merge_notes(self, classes: Sequence[ObjectClass], name: str) -> list[str]:
        """A note on which images count as fully labelled for the merged class."""
        targets = self.workspace.ontology().targets
        former = listed(entry.name for entry in classes if entry in targets)
        return [f"{name} is fully labelled only on images labelled for all of: {former}."]
