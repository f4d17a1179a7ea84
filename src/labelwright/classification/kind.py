"""Classification as a label kind: rows have one class or several. See `verbs.kinds.LabelKind`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import polars as pl

from labelwright.core import requests
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.store.row_tables import RowTables

if TYPE_CHECKING:
    from collections.abc import Sequence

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
    from labelwright.core.ontology import ObjectClass
    from labelwright.ingest.unzip import Sources
    from labelwright.store.answers import Answer
    from labelwright.store.findings import Inspection
    from labelwright.store.row_tables import TableRecord
    from labelwright.store.snapshots import Contents
    from labelwright.store.workspace import Workspace


@dataclass
class Classification:
    """The verbs of a project that classifies the rows of tables."""

    workspace: Workspace
    progress: Progress
    name = requests.TABLES
    unit = "row"

    @staticmethod
    def holds(workspace: Workspace) -> bool:
        """Whether the project's settings say that it classifies, or it has ever had a table."""
        settings = workspace.file.settings
        stored = RowTables(workspace.connection, workspace.data, workspace.ontologies)
        says_so = settings.sources or settings.classify or settings.multi_label
        return bool(says_so or stored.all(removed_too=True))

    def add(self, request: requests.AddRequest, found: Sources) -> TableAdded:
        """Store a table or a data frame: its rows, and the labels or votes on them."""
        from labelwright.classification.add import add_table
        from labelwright.classification.contents import tables
        from labelwright.classification.layout import TableOptions

        name = request.name
        if request.replace and not name:
            name = found.earlier_table(tables(self.workspace).all())
        options = TableOptions(
            name,
            request.as_ or ("human" if (request.format or "").lower() == "folders" else None),
            *request.columns,
            images=found.images,
            sheet=request.sheet,
            mapping=request.mapping,
            abstain=request.abstain,
            covers=request.covers,
            replace=request.replace,
        )
        if request.multi_label:
            self.workspace.file.change({"multi_label": True})
        return add_table(self.workspace, found.source, options, self.progress)

    def remove(self, name: str) -> TableRecord:
        """Stop using a table."""
        from labelwright.classification.contents import tables

        store = tables(self.workspace)
        record = store.get(name).record
        store.remove(name)
        return record

    def label(self, request: requests.LabelRequest, found: Sources) -> RowsLabelled:
        """Gather the sources' votes on every row, and seal a run."""
        from labelwright.classification.label import label_rows

        # These two may also come from the settings file.
        settings = self.workspace.file.settings
        requests.only_for(
            requests.BOXES, steps=settings.steps or None, executor=settings.executor == "ray"
        )
        return label_rows(
            self.workspace,
            found.source,
            request.classes,
            request.settings(),
            request.sources,
            self.progress,
            propagate=request.propagate,
            adapt=request.adapt,
        )

    def labels(self, run: int | None) -> pl.DataFrame:
        """Each row's label, with people's laid over the run's, and whether it is `gold`."""
        from labelwright.classification.contents import with_ids
        from labelwright.classification.labels import CurrentLabels, overlaid

        view = CurrentLabels(self.workspace, self.workspace.runs.get(run))
        labels = with_ids(self.workspace, overlaid(view.machine, view.classes))
        return labels.select("id", "label", "state", "origin", "reason", "gold", "^(p|is)_.*$")

    def eval(self, request: requests.EvalRequest) -> RowsScored:
        """Score a run against gold rows."""
        from labelwright.classification.eval import evaluate_rows

        return evaluate_rows(self.workspace, request.gold, request.mapping, request.run)

    def explain(self, what: str, run: int | None) -> RowExplanation:
        """The votes on the row with this id, and what they came to."""
        from labelwright.classification.explain import explain_row

        return explain_row(self.workspace, what, run)

    def export(self, request: requests.ExportRequest) -> RowsExported:
        """Write the rows and their current labels to one file, or to a folder for a trainer."""
        from labelwright.classification.export import export_rows

        return export_rows(self.workspace, request, self.progress)

    def dataset(self, request: requests.DatasetRequest) -> pl.DataFrame:
        """The table that `export` would write."""
        from labelwright.classification.export import training_table

        return training_table(self.workspace, request, self.progress).table

    def inspect(self, learn: bool) -> Inspection:
        """The copies, and the labels that are odd, suspect or missing, for `check`."""
        from labelwright.classification.check import inspect

        return inspect(self.workspace, self.progress)

    def contents(self) -> Contents:
        """The dataset as a snapshot keeps it, and as `diff` compares it."""
        from labelwright.classification.snapshot import contents

        return contents(self.workspace, self.progress)

    def refresh_report(self) -> bool:
        """Write the report again if its labels have changed. False if that would be slow."""
        from labelwright.classification.report import refresh_report

        return refresh_report(self.workspace)

    def train(self, request: requests.TrainRequest) -> RowsTrained:
        """Train a classifier, which then labels the rows that have no vote."""
        from labelwright.classification.features import FeatureChoice
        from labelwright.classification.trainer import RowTrainer, RowTrainOptions

        options = RowTrainOptions(
            features=FeatureChoice(request.features, request.columns, request.backbone),
            loss=request.loss,
            drop_flagged=request.drop_flagged,
            only=request.only,
            unresolved=request.unresolved,
            seed=request.seed,
            model=request.model,
        )
        return RowTrainer(self.workspace, options, self.progress).train()

    def compare(self, request: requests.CompareRequest) -> NoReturn:
        """Refuse: only detectors are compared."""
        raise LabelwrightError("--compare can be used only with boxes. Leave it out.")

    def segment(self, changes: object) -> NoReturn:
        """Refuse: a whole image or a row has no object to segment."""
        raise LabelwrightError(
            "`segment` needs boxes, and this project labels whole images or rows."
        )

    def synth(self, options: object) -> NoReturn:
        """Refuse: synthetic pages are no use to a classifier of rows."""
        raise LabelwrightError("This project holds rows. Give synth a folder as OUT.")

    def status(self) -> RowsStatus:
        """The project's rows, tables, runs and costs, and the next step."""
        from labelwright.classification.status import status

        return status(self.workspace)

    def next_steps(self, after: str | None = None) -> NextSteps:
        """What to do next, after this verb."""
        from labelwright.classification.next_steps import RowSteps

        return RowSteps(self.workspace, after)

    def audit(self, request: requests.AuditRequest) -> RowsAudited:
        """Estimate the labels' error rates, and find suspect human labels."""
        from labelwright.classification.audit import audit_rows

        found = audit_rows(
            self.workspace,
            self.progress,
            run=request.run,
            against=request.against,
            judge=request.judge,
        )
        return replace(found, suspects=found.suspects[: request.suspects])

    def pick(self, options: PickOptions) -> PickResult:
        """Queue rows for review."""
        from labelwright.active.picking.pick import pick
        from labelwright.classification.pool import RowPool

        return pick(self.workspace, RowPool, options, self.progress)

    def loop(self, request: requests.LoopRequest) -> LoopResult:
        """Run rounds of active learning with a classifier as the student."""
        from labelwright.active.loop.verb import run_loop
        from labelwright.classification.loop import ROW_LOOP

        if self.workspace.file.settings.multi_label:
            raise LabelwrightError(
                "`loop` is for rows with one class. For multi-label rows, take turns at "
                "`labelwright pick`, `labelwright review` and `labelwright train`."
            )
        asked = request.options(), request.classes, request.settings(), self.progress
        return run_loop(self.workspace, ROW_LOOP, *asked, new=request.new, go_on=request.go_on)

    def simulate(self, path: Path, reviewer: str | None) -> AnswersResult:
        """Answer the queued rows from a table of labels."""
        from labelwright.classification.simulate import simulate

        return simulate(self.workspace, path, reviewer)

    def send_queue(self, out: Path, format: str, blind: bool) -> NoReturn:
        """Refuse: the other annotation tools are sent images."""
        raise LabelwrightError("Only images can be sent. Review rows with `labelwright review`.")

    def disputes(self) -> list[str]:
        """The rows that wait for a ruling."""
        from labelwright.classification.human_labels import open_disputes

        return open_disputes(self.workspace)

    def answers_on(self, item: str) -> list[Answer]:
        """The standing answers on a row and on its copies."""
        from labelwright.classification.human_labels import answers_on

        return answers_on(self.workspace, item)

    def label_counts(self) -> dict[str, Counter[str]]:
        """How many rows people, gold and the latest run give to each spelling of a class."""
        from labelwright.classification.contents import all_rows
        from labelwright.classification.human_labels import with_people
        from labelwright.classification.labels import machine_labels
        from labelwright.classification.presence import Whose, classes_in, is_multi_label, verdicts

        people = with_people(self.workspace, all_rows(self.workspace))
        run = self.workspace.runs.latest()
        if is_multi_label(self.workspace):
            labels = machine_labels(self.workspace, run)
            sides: dict[str, Whose] = {"human": "human", "gold": "truth", "machine": "p"}
            return {
                origin: Counter(
                    {
                        n: labels.select(has.sum()).item()
                        for n, has in verdicts(classes_in(labels), whose).items()
                    }
                )
                for origin, whose in sides.items()
            }
        guesses = run.scan("labels").select("label").collect()["label"] if run else pl.Series()
        columns = {"human": people["human"], "gold": people["truth"], "machine": guesses}
        return {origin: Counter(dict(own.value_counts().rows())) for origin, own in columns.items()}

    def kept_prompts(
        self, classes: Sequence[ObjectClass], name: str, notes: list[str]
    ) -> tuple[str, ...]:
        """All the prompts that the user wrote for these classes."""
        return tuple(dict.fromkeys(prompt for entry in classes for prompt in entry.prompts))

    def merge_notes(self, classes: Sequence[ObjectClass], name: str) -> list[str]:
        """A note on multi-label rows. A row with one label can't be left partly labelled."""
        note = (
            f"{name} is absent only where all of its former classes were, and else may be unknown."
        )
        return [note] if self.workspace.file.settings.multi_label and len(classes) > 1 else []
