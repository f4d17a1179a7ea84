"""The verbs that list and change a project's classes."""

from __future__ import annotations

from labelwright import workflows
from labelwright.project.base import Base
from labelwright.store.workspace import open_workspace
from labelwright.workflows.classes import Names


class Classes(Base):
    """Listing, renaming, merging and removing classes. No stored label is ever rewritten."""

    def classes(self) -> workflows.ClassList:
        """The classes with their ids, aliases, parents and counts."""
        with open_workspace(self.folder, "read") as workspace:
            return workflows.class_list(workspace)

    def rename_class(self, old: str, new: str) -> workflows.ClassList:
        """Rename a class. It keeps its labels, its id and what detectors are asked."""
        with open_workspace(self.folder, "write") as workspace:
            return workflows.rename_class(workspace, old, new)

    def merge_classes(self, names: Names, into: str) -> workflows.ClassList:
        """Merge classes into one of the project's, or into a new one."""
        with open_workspace(self.folder, "write") as workspace:
            return workflows.merge_classes(workspace, names, into)

    def remove_class(self, name: str) -> workflows.ClassList:
        """Take a class out of the project. Its labels are kept, and return on undo."""
        with open_workspace(self.folder, "write") as workspace:
            return workflows.remove_class(workspace, name)

    def undo_classes(self) -> workflows.ClassList:
        """Take back the last rename, merge or removal. Answers given since are kept."""
        with open_workspace(self.folder, "write") as workspace:
            return workflows.undo_classes(workspace)
