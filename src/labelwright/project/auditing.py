"""The verb that says how good the labels are."""

from __future__ import annotations

from dataclasses import replace

from labelwright import verbs
from labelwright.core.errors import LabelwrightError
from labelwright.project.base import Base
from labelwright.project.tables import only_for
from labelwright.store.workspace import open_workspace


class Auditing(Base):
    def audit(
        self,
        *,
        run: int | None = None,
        against: int | None = None,
        suspects: int | None = None,
        exhaustive: bool = True,
        judge: str | None = None,
    ) -> verbs.AuditResult | verbs.RowsAudited:
        """Error rates from the blind sample, agreement, drift and suspect human labels.

        `against` is the run to measure drift from. `exhaustive=False` says that gold leaves
        objects unboxed, which makes precision a lower bound. `judge` finds the suspects among
        rows: `classifier` or `propagation`.
        """
        if suspects is not None and suspects < 0:
            raise LabelwrightError(f"--suspects must be 0 or more, not {suspects}.")
        with open_workspace(self.folder, "read") as workspace:
            if verbs.is_table_project(workspace):
                only_for("boxes", not_exhaustive=not exhaustive)
                found = verbs.audit_rows(
                    workspace, self._progress, run=run, against=against, judge=judge
                )
                return replace(found, suspects=found.suspects[:suspects])
            only_for("tables", judge=judge)
            most = verbs.AuditOptions.suspects if suspects is None else suspects
            return verbs.audit(
                workspace, verbs.AuditOptions(run, against, most, exhaustive), self._progress
            )
