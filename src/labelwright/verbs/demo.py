"""`demo`: the photos that scikit-image ships, and what to look for in them."""

import shutil
from importlib.resources import as_file, files
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.store.workspace import SETTINGS_NAME

CLASSES = ("person", "cat", "cup", "spoon", "motorcycle", "rocket", "coin")
QUEUED = 3
_PHOTOS = (
    *("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "coins.png"),
    *("motorcycle_left.png", "rocket.jpg", "grass.png"),
)


def copy_photos(project: Path) -> Path:
    """Copy the demo's photos into the project's folder, and return where they are."""
    folder = project / "demo-photos"
    if (project / SETTINGS_NAME).exists() and not folder.exists():
        raise LabelwrightError(
            f"{project} is a project already. Give the demo a folder of its own with --project."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in _PHOTOS:
        if not (folder / name).exists():
            with as_file(files("skimage") / "data" / name) as photo:
                shutil.copyfile(photo, folder / name)
    return folder
