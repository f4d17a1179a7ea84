"""Load a saved student of either kind."""

from pathlib import Path

from labelwright.training.pages.student import PageStudent
from labelwright.training.settings import StudentConfig
from labelwright.training.student import Student


def load_student(folder: Path | str, device: str = "cpu") -> Student | PageStudent:
    """The student that a folder holds, for photos or for pages."""
    folder = Path(folder)
    kind = PageStudent if StudentConfig.read(folder).for_pages else Student
    return kind.load(folder, device)
