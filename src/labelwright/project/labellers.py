"""The registry of labellers."""

from labelwright.project.base import Base, PathLike
from labelwright.store.labellers import Labeller
from labelwright.store.workspace import open_workspace
from labelwright.workflows.classes import Names
from labelwright.workflows.students import labellers
from labelwright.workflows.students.labellers import Registry, Thresholds


class Labellers(Base):
    def labellers(self) -> Registry:
        """Each task's labellers, best first."""
        with open_workspace(self.folder, "read") as workspace:
            return labellers.registry(workspace)

    def add_labeller(
        self,
        model: PathLike,
        *,
        task: str | None = None,
        classes: Names | None = None,
        name: str | None = None,
        threshold: Thresholds | None = None,
    ) -> Labeller:
        """Register a detector, tune its threshold on human labels, and score it on gold."""
        with open_workspace(self.folder, "write") as workspace:
            return labellers.add_labeller(
                workspace, self._model(model), task, classes, name, threshold, self._progress
            )

    def set_labeller(self, name: str, *, threshold: Thresholds | None) -> Labeller:
        """Override a labeller's tuned threshold, or go back to it with None."""
        with open_workspace(self.folder, "write") as workspace:
            return labellers.set_threshold(workspace, name, threshold)

    def remove_labeller(self, name: str) -> Registry:
        """Take a labeller out of the registry. Its weights stay where they are."""
        with open_workspace(self.folder, "write") as workspace:
            workspace.labellers.remove(name)
            return labellers.registry(workspace)
