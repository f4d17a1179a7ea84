"""The verbs that list and change a project's classes."""

from __future__ import annotations

from labelwright import verbs
from labelwright.core.requests import Names
from labelwright.project.base import Base
from labelwright.store.workspace import open_workspace


class Classes(Base):
    """Listing, renaming, merging and removing classes. No stored label is ever rewritten."""

    def classes(self) -> verbs.ClassList:
        """The classes with their ids, aliases, parents and counts."""
        with open_workspace(self.folder, "read") as workspace:
            return verbs.class_list(workspace)

    def rename_class(self, old: str, new: str) -> verbs.ClassList:
        """Rename a class. It keeps its labels, its id and what detectors are asked."""
        with open_workspace(self.folder, "write") as workspace:
            return verbs.rename_class(workspace, old, new)

    def merge_classes(self, names: Names, into: str) -> verbs.ClassList:
        """Merge classes into one of the project's, or into a new one."""
        with open_workspace(self.folder, "write") as workspace:
            return verbs.merge_classes(workspace, names, into)

    def remove_class(self, name: str) -> verbs.ClassList:
        """Take a class out of the project. Its labels are kept, and return on undo."""
        with open_workspace(self.folder, "write") as workspace:
            return verbs.remove_class(workspace, name)

    def undo_classes(self) -> verbs.ClassList:
        """Take back the last rename, merge or removal. Answers given since are kept."""
        with open_workspace(self.folder, "write") as workspace:
            return verbs.undo_classes(workspace)
