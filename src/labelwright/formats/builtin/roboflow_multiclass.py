"""Roboflow's `_classes.csv`, which says which classes each image shows, and has no boxes."""

from pathlib import Path

from labelwright.formats.common.csv_tables import rows_by_image
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, number
from labelwright.formats.registry import Format


def _multiclass_files(files: list[Path]) -> list[Path]:
    return [file for file in files if file.name == "_classes.csv"]


def read(intake: Intake) -> None:
    """Read each 1 as a class that is present with no box, and each blank as unknown."""
    files = intake.survey.files(".csv")
    for file in _multiclass_files(files) if intake.survey.is_folder else files:
        with intake.reading(file):
            for image, where, row in rows_by_image(intake, file, ("filename",)):
                flags = {name: cell for name, cell in row.items() if name not in ("filename", "")}
                intake.declare(flags)
                intake.entries[image].examined = [name for name, cell in flags.items() if cell]
                for name, cell in flags.items():
                    with intake.reading(file, where, image, name):
                        if cell and number(cell) not in (0, 1):
                            raise BadInput(f"{name} is {cell!r}. Give 1, 0, or nothing if unknown.")
                        if cell and number(cell):
                            intake.boxless(image, name, "whole-image label")


MULTICLASS = Format(recognise=lambda survey: _multiclass_files(survey.files(".csv")), read=read)
