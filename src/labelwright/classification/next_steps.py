"""What to do next in a project of rows."""

from collections.abc import Iterator
from functools import cached_property

import polars as pl

from labelwright.annotations.next_steps import SNAPSHOT, NextSteps, Step
from labelwright.classification.contents import has_images_or_text, row_state, run_labels, tables
from labelwright.classification.human_labels import open_disputes
from labelwright.classification.labels import UNLABELLED, has_present_classes
from labelwright.core.labels import UNRESOLVED
from labelwright.store.workspace import Workspace

_SEEDS_A_CLASS = 5
# Review comes first until there are this many answers. Zero-shot models learn from each further
# one, so with them it also does while this share of the rows is in doubt.
_FIRST_ANSWERS, _FEW_IN_DOUBT = 25, 0.05


class RowSteps(NextSteps):
    """The next steps for rows and whole images."""

    def __init__(self, workspace: Workspace, after: str | None = None) -> None:
        super().__init__(workspace, after)
        self._settings = workspace.file.settings
        self._tables = [table.record for table in tables(workspace).all()]
        self._answered = workspace.answers.items()
        imported = sum(one.labels for one in self._tables if one.kind == "human")
        self._by_people = imported + len(self._answered)
        has_votes = any(one.kind in ("votes", "machine") for one in self._tables)
        self._has_sources = bool(self._settings.sources or self._settings.classify or has_votes)

    def _start(self) -> Step | None:
        classes = len(self.workspace.ontology().names)
        if not self._tables:
            return Step("labelwright add FILE", "add the rows", "add")
        if classes < (1 if self._settings.multi_label else 2):
            return Step("labelwright init --classes a,b", "name the classes", "classes")
        if self.run or self._has_sources or self._by_people >= _SEEDS_A_CLASS * classes:
            return None
        if has_images_or_text(self.workspace):
            return Step("labelwright label --classify", "label by the classes' names", "label")
        return Step("labelwright review", "label a few rows of each class by hand", "seed")

    def _has_disputes(self) -> bool:
        return bool(open_disputes(self.workspace))

    def _labelling(self) -> Iterator[Step]:
        if self._has_sources and not self._is_current():
            yield Step("labelwright label", "label the rows", "label")
        elif not self.run and self._by_people < max((t.rows for t in self._tables), default=0):
            how = "train" if self._settings.multi_label else "label --propagate auto"
            yield Step(f"labelwright {how}", "spread people's labels to similar rows", "label")

    def _needs_review(self) -> bool:
        if self._settings.has_zero_shot and self._count(UNRESOLVED) > _FEW_IN_DOUBT * self._rows:
            return True
        return self._by_people < _FIRST_ANSWERS and self._count(UNRESOLVED) > 0

    def _has_gold(self) -> bool:
        return self._has_gold_answers or any(one.kind == "gold" for one in self._tables)

    def _count_unreviewed(self) -> int:
        return self._rows - self._by_people

    def _finishing(self) -> Iterator[Step]:
        has_student = self.run and self.run.row_manifest["student"]
        may_fill = not (has_student or self._settings.has_zero_shot)
        if may_fill and self._count_unreviewed() > 0 and self._count(UNLABELLED):
            yield Step("labelwright train", "label the rows that have no vote")
        if self.after == "export":
            yield SNAPSHOT
        yield Step("labelwright export labels.csv", "write the labels", "export")

    def _is_current(self) -> bool:
        """Whether the run is of the project's present classes, tables and rows."""
        digests = {one.name: one.digest for one in self._tables}
        if not (self.run and has_present_classes(self.workspace, self.run)):
            return False
        known = row_state(self.workspace, check_images=False).scan("known").filter("here")
        keys = known.select("key").collect()["key"]
        is_whole = keys.is_in(self._states["id"].implode()).all()
        return self.run.row_manifest["tables"] == digests and bool(is_whole)

    @cached_property
    def _states(self) -> pl.DataFrame:
        """The run's `state` of each `id`."""
        if self.run is None:
            return pl.DataFrame(schema=dict.fromkeys(("id", "state"), pl.String))
        return run_labels(self.workspace, self.run, "state")

    @property
    def _rows(self) -> int:
        return self._states.height

    def _count(self, state: str) -> int:
        """The rows that the run left in this state, and that nobody has answered or excluded."""
        settled = pl.concat([self._answered, self.workspace.actions.excluded()])
        return self._states.filter(~pl.col("id").is_in(settled.implode()), state=state).height
