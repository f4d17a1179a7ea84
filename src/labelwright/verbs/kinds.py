"""Label kinds: what each implements, and the one place where a project's kind is chosen."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from labelwright import formats
from labelwright.classification.kind import Classification
from labelwright.core.progress import Progress, silent
from labelwright.detection.kind import Detection

if TYPE_CHECKING:
    from collections import Counter
    from collections.abc import Mapping, Sequence

    import polars as pl

    from labelwright.active.loop.results import LoopResult
    from labelwright.active.picking.pick import PickResult
    from labelwright.active.picking.pool import PickOptions
    from labelwright.annotations.next_steps import NextSteps
    from labelwright.annotations.recording import AnswersResult
    from labelwright.classification.add import TableAdded
    from labelwright.classification.audit import RowsAudited
    from labelwright.classification.eval import RowsScored
    from labelwright.classification.explain import RowExplanation
    from labelwright.classification.export import RowsExported
    from labelwright.classification.label import RowsLabelled
    from labelwright.classification.status import RowsStatus
    from labelwright.classification.trainer import RowsTrained
    from labelwright.core import requests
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
    from labelwright.store.row_tables import TableRecord
    from labelwright.store.snapshots import Contents
    from labelwright.store.synthetic import SyntheticRecord
    from labelwright.store.workspace import Workspace

_TABLE_FORMATS = ("table", "csv", "tsv", "jsonl", "xlsx", "folders")


class LabelKind(Protocol):
    """The verbs of one kind of label, bound to an open project.

    Each verb imports its code when it is called, so a command loads no other verb.
    """

    name: str
    """What messages call its projects, and how a request marks the options that only it takes."""
    unit: str
    """What it calls an item."""
    workspace: Workspace

    def add(self, request: requests.AddRequest, found: Sources) -> AddResult | TableAdded:
        """Register items, or labels on them. `found` is the request's source, unzipped."""

    def remove(self, name: str) -> DatasetRecord | TableRecord | SyntheticRecord:
        """Stop using a dataset or table, and return its record."""

    def label(self, request: requests.LabelRequest, found: Sources) -> LabelResult | RowsLabelled:
        """Add `found`, if it has a source, then label every item and seal a run."""

    def labels(self, run: int | None) -> pl.DataFrame:
        """The labels of a run, which is the latest by default."""

    def eval(self, request: requests.EvalRequest) -> EvalResult | RowsScored:
        """Score a run against gold labels."""

    def explain(self, what: str, run: int | None) -> Explanation | RowExplanation:
        """The evidence on one item, and the rule that decided its labels."""

    def export(self, request: requests.ExportRequest) -> ExportResult | RowsExported:
        """Write the current labels as a training set."""

    def dataset(self, request: requests.DatasetRequest) -> BoxDataset | pl.DataFrame:
        """The training set that `export` would write, in memory."""

    def inspect(self, learn: bool) -> Inspection:
        """The copies, and the labels that are odd, suspect or missing, for `check`."""

    def contents(self) -> Contents:
        """The dataset as a snapshot keeps it, and as `diff` compares it."""

    def refresh_report(self) -> bool:
        """Write the report again if its labels have changed. False if that would be slow."""

    def train(self, request: requests.TrainRequest) -> TrainResult | RowsTrained:
        """Train a student on the current labels."""

    def compare(self, request: requests.CompareRequest) -> CompareResult:
        """Train on several label sets, and score the students side by side."""

    def segment(self, changes: Mapping[str, object]) -> SegmentResult:
        """Give every object a mask, with these settings changed."""

    def synth(self, options: SynthOptions) -> SynthResult:
        """Render synthetic training data into the project."""

    def status(self) -> Status | RowsStatus:
        """What the project holds, what it has cost, and the next step."""

    def next_steps(self, after: str | None = None) -> NextSteps:
        """What to do next, most pressing first. `after` is the verb that has just run."""

    def audit(self, request: requests.AuditRequest) -> AuditResult | RowsAudited:
        """Estimate the labels' error rates, and find suspect human labels."""

    def pick(self, options: PickOptions) -> PickResult:
        """Queue items from this kind's pool for review."""

    def loop(self, request: requests.LoopRequest) -> LoopResult:
        """Run rounds of active learning with this kind's trainer and pool."""

    def simulate(self, path: Path, reviewer: str | None) -> AnswersResult:
        """Answer the queue from a file of existing labels."""

    def send_queue(self, out: Path, format: str, blind: bool) -> SendResult:
        """Write the waiting items for another annotation tool."""

    def disputes(self) -> list[str]:
        """The items on which reviewers disagree, and which wait for a ruling."""

    def answers_on(self, item: str) -> list[Answer]:
        """The standing answers that a ruling on this item decides between."""

    def label_counts(self) -> dict[str, Counter[str]]:
        """For `human`, `gold` and `machine`: how many labels each spelling of a class has."""

    def kept_prompts(
        self, classes: Sequence[ObjectClass], name: str, notes: list[str]
    ) -> tuple[str, ...]:
        """The prompts of the class `name`, which these classes are renamed to or merged into."""

    def merge_notes(self, classes: Sequence[ObjectClass], name: str) -> list[str]:
        """What the user should know once these classes are merged into `name`."""


def kind_of(workspace: Workspace, progress: Progress = silent) -> LabelKind:
    """The project's label kind. A project with nothing in it counts as detection."""
    if Classification.holds(workspace):
        return Classification(workspace, progress)
    return Detection(workspace, progress)


@contextmanager
def kind_for_adding(
    workspace: Workspace, request: requests.AddRequest, progress: Progress
) -> Iterator[tuple[LabelKind, Sources]]:
    """A block with the kind that takes what is being added, and with its ZIP files unpacked."""
    from labelwright.ingest.unzip import unzipping

    has_rows, format = Classification.holds(workspace), (request.format or "").lower()
    says_rows = request.as_ in ("votes", "rows") or any(request.columns) or request.multi_label
    as_rows = has_rows or (format in _TABLE_FORMATS if format else says_rows)
    with unzipping(workspace, request.path, request.images, progress, as_rows=as_rows) as found:
        if as_rows or _is_rows(found.source, format):
            yield Classification(workspace, progress), found
        else:
            yield Detection(workspace, progress), found


def _is_rows(source: object, format: str) -> bool:
    from labelwright.formats.tables.reading import is_table

    if not isinstance(source, Path):
        return source is not None
    return not format and is_table(source) and not formats.detect(source)
