"""The registry of labellers."""

from __future__ import annotations

from labelwright import verbs
from labelwright.core.requests import Names
from labelwright.project.base import Base, PathLike
from labelwright.store.labellers import Labeller
from labelwright.store.workspace import open_workspace


class Labellers(Base):
    def labellers(self) -> verbs.Registry:
        """Each task's labellers, best first."""
        with open_workspace(self.folder, "read") as workspace:
            return verbs.registry(workspace)

    def add_labeller(
        self,
        model: PathLike,
        *,
        task: str | None = None,
        classes: Names | None = None,
        name: str | None = None,
        threshold: verbs.Thresholds | None = None,
    ) -> Labeller:
        """Register a detector, tune its threshold on human labels, and score it on gold."""
        with open_workspace(self.folder, "write") as workspace:
            return verbs.add_labeller(
                workspace, self._model(model), task, classes, name, threshold, self._progress
            )

    def set_labeller(self, name: str, *, threshold: verbs.Thresholds | None) -> Labeller:
        """Override a labeller's tuned threshold, or go back to it with None."""
        with open_workspace(self.folder, "write") as workspace:
            return verbs.set_threshold(workspace, name, threshold)

    def remove_labeller(self, name: str) -> verbs.Registry:
        """Take a labeller out of the registry. Its weights stay where they are."""
        with open_workspace(self.folder, "write") as workspace:
            workspace.labellers.remove(name)
            return verbs.registry(workspace)
