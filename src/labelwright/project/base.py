"""What every verb shares: the folder, and whom to tell of progress."""

import os
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import on_disk
from labelwright.core.progress import Progress, silent

PathLike = str | os.PathLike[str]


class Base:
    def __init__(self, folder: PathLike = ".", *, progress: Progress = silent) -> None:
        self.folder = on_disk(Path(folder).expanduser(), "a project")
        self._progress = progress

    def _model(self, model: PathLike) -> str:
        """A folder is saved so that it is found from any working directory."""
        folder = Path(model).expanduser().resolve()
        return self._place(folder) if (folder / "config.json").is_file() else os.fspath(model)

    def _place(self, path: PathLike) -> str:
        """As a setting holds it: from the project's folder where it lies within, else in full."""
        if os.fspath(path) == "auto":
            return "auto"
        place = Path(path).expanduser().resolve()
        if not place.exists():
            raise LabelwrightError(f"{path} does not exist. Check the path.")
        return str(place.relative_to(self.folder) if place.is_relative_to(self.folder) else place)


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()
