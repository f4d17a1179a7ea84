"""Labelwright turns unlabelled photos, video, documents and tables into a training set."""

from typing import TYPE_CHECKING

from labelwright.core.errors import LabelwrightError

if TYPE_CHECKING:
    from labelwright.core.row_sources import rule
    from labelwright.project import Project

__all__ = ["LabelwrightError", "Project", "rule"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `--help` and `labelwright.methods` need not wait for the rest.
    if name == "Project":
        from labelwright.project import Project

        return Project
    if name == "rule":
        from labelwright.core.row_sources import rule

        return rule
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
