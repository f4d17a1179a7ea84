"""The folders that the app may read from and write to."""

import os
from collections.abc import Iterable
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_path, as_text
from labelwright.store.workspace import DATA_FOLDER


class OutOfBounds(LabelwrightError):
    """The error for a path that leads out of the folders that the user named."""

    def __init__(self, path: Path | str) -> None:
        super().__init__(
            f"{as_text(path)} leads outside the folders that the app may use. To allow a folder, "
            "start the app with `labelwright review --folder PATH`."
        )


class Folders:
    """The project's folder and those named at the start. Links count as where they lead."""

    def __init__(self, project: Path, named: Iterable[Path] = ()) -> None:
        named = list(named)
        if stray := next((folder for folder in named if not folder.is_dir()), None):
            raise LabelwrightError(f"{stray} is not a folder. Check the path given to --folder.")
        self.roots = list(dict.fromkeys(map(_real, [*named, project])))
        self._unpacked = _real(project) / DATA_FOLDER / "unpacked"

    def allows(self, path: Path) -> bool:
        """Whether a path leads to a place within the folders, and not to a project's storage."""
        real = _real(path)
        inside = (real.relative_to(root) for root in self.roots if real.is_relative_to(root))
        return any(DATA_FOLDER not in map(str.lower, below.parts) for below in inside)

    def resolve(self, text: str) -> Path:
        """The real path for one that the page sent. One that leads outside is an error."""
        if "\0" in text or not (path := as_path(text)).is_absolute() or not self.allows(path):
            raise OutOfBounds(text)
        return _real(path)

    def check_image(self, path: Path) -> None:
        """Refuse an image that lies outside. One that came in a ZIP file is inside."""
        if not (self.allows(path) or _real(path).is_relative_to(self._unpacked)):
            raise OutOfBounds(path)

    def check_links(self, path: Path) -> None:
        """Refuse a folder that holds a link to the outside, which adding it would follow."""
        seen, waiting = set(), [path] if path.is_dir() else []
        while waiting:
            if (folder := _real(waiting.pop())) in seen or not os.access(folder, os.R_OK):
                continue
            seen.add(folder)
            with os.scandir(folder) as entries:
                for entry in (entry for entry in entries if not entry.name.startswith(".")):
                    if entry.is_symlink() and not self.allows(Path(entry)):
                        raise OutOfBounds(entry.path)
                    if os.path.isdir(entry):  # noqa: PTH112 (a looped link is no error here)
                        waiting.append(Path(entry))


def _real(path: Path) -> Path:
    # Unlike `Path.resolve`, this doesn't raise on a loop of links.
    return Path(os.path.realpath(path))
