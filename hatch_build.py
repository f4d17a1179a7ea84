"""The build hook that puts the web app into every wheel, sdist and editable install."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WebApp(BuildHookInterface):
    """A hook that builds the bundle, which git ignores, and ships it."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Build the bundle before the package's files are collected."""
        runpy.run_path(str(Path(self.root, "web", "bundle.py")))["build_for_package"]()
        build_data["artifacts"].append("/src/labelwright/review/bundle")
