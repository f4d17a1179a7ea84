"""The verbs that start a project and look after it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from labelwright import workflows
from labelwright.project.base import Base, PathLike, optional_path
from labelwright.store.workspace import open_workspace
from labelwright.workflows.classes import Names
from labelwright.workflows.results import (
    GcResult,
    InitResult,
)


class Upkeep(Base):
    def init(
        self,
        classes: Names | None = None,
        *,
        ontology: PathLike | None = None,
        template: str | None = None,
    ) -> InitResult:
        """Start a project, or change its classes."""
        with open_workspace(self.folder, "create") as workspace:
            return workflows.init.init(workspace, classes, optional_path(ontology), template)

    def status(self) -> workflows.Status | workflows.TableStatus:
        """What the project holds, what it has cost, and the next step."""
        with open_workspace(self.folder, "read") as workspace:
            return workflows.status.status(workspace)

    def relocate(self, new: PathLike, *, old: PathLike | None = None) -> workflows.Relocated:
        """Read from `new` what was in `old`; by default, the place whose pictures are missing."""
        with open_workspace(self.folder, "write") as workspace:
            return workflows.relocate(
                workspace, Path(new).expanduser(), optional_path(old), self._progress
            )

    def gc(self, max_gb: float | None = None) -> GcResult:
        """Trim the cache to `max_gb`, or to its limit, and clear up after killed commands."""
        with open_workspace(self.folder, "write") as workspace:
            result = workflows.gc.gc(workspace, max_gb)
            leftovers = result.removed_leftovers + workflows.tables(workspace).remove_unregistered()
            return replace(result, removed_leftovers=leftovers)
