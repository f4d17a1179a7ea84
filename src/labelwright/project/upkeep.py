"""The verbs that start a project and look after it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from labelwright import verbs
from labelwright.core.requests import Names
from labelwright.project.base import Base, PathLike, optional_path
from labelwright.store.workspace import open_workspace

if TYPE_CHECKING:
    from labelwright.verbs.gc import GcResult
    from labelwright.verbs.init import InitResult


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
            return verbs.init.init(workspace, classes, optional_path(ontology), template)

    def status(self) -> verbs.Status | verbs.TableStatus:
        """What the project holds, what it has cost, and the next step."""
        with open_workspace(self.folder, "read") as workspace:
            return verbs.status.status(workspace)

    def relocate(self, new: PathLike, *, old: PathLike | None = None) -> verbs.Relocated:
        """Read from `new` what was in `old`; by default, the place whose images are missing."""
        with open_workspace(self.folder, "write") as workspace:
            return verbs.relocate(
                workspace, Path(new).expanduser(), optional_path(old), self._progress
            )

    def gc(self, max_gb: float | None = None) -> GcResult:
        """Trim the cache to `max_gb`, or to its limit, and clear up after killed commands."""
        with open_workspace(self.folder, "write") as workspace:
            result = verbs.gc.gc(workspace, max_gb)
            leftovers = result.removed_leftovers + verbs.tables(workspace).remove_unregistered()
            return replace(result, removed_leftovers=leftovers)
