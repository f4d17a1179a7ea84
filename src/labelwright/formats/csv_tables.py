"""What formats in CSV share, and Roboflow's table of the classes on each image."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, number, read_rows
from labelwright.formats.registry import Format


def header(columns: tuple[str, ...]) -> str:
    """A pattern for a line that names all these columns."""
    return "(?im)^" + "".join(rf"(?=.*\b{column}\b)" for column in columns)


def rows_by_image(
    intake: Intake,
    file: Path,
    columns: tuple[str, ...],
    optional: Sequence[str] = (),
    *,
    fractions: bool = False,
) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Add each image that the first of `columns` names, and yield (image, where, row)."""
    images: dict[str, int] = {}
    split = intake.split_of(file, named=True)
    for where, row in read_rows(file, columns, optional):
        name = row.get(columns[0], "")
        if name not in images:
            with intake.reading(file, where):
                images[name] = intake.picture(name, file, where, split=split, fractions=fractions)
        if name in images:
            yield images[name], where, row


def _multiclass_files(files: list[Path]) -> list[Path]:
    return [file for file in files if file.name == "_classes.csv"]


def read_multiclass(intake: Intake) -> None:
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
                            intake.boxless(image, name, "whole-picture label")


MULTICLASS = Format(
    recognise=lambda survey: _multiclass_files(survey.files(".csv")), read=read_multiclass
)
