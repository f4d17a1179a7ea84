"""What the formats in CSV share."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from labelwright.formats.intake import Intake
from labelwright.formats.parsing import read_rows
from labelwright.formats.survey import Survey


def header(columns: tuple[str, ...]) -> str:
    """A pattern for a line that names all these columns."""
    return "(?im)^" + "".join(rf"(?=.*\b{column}\b)" for column in columns)


def sample_tables(survey: Survey, pattern: str) -> list[Path]:
    """Some CSV files that show `pattern`, or else some TSV files."""
    return survey.sample(".csv", pattern) or survey.sample(".tsv", pattern)


def table_files(intake: Intake, pattern: str) -> list[Path]:
    """The CSV and TSV files to read: those that show `pattern`."""
    suffixes = [suffix for suffix in (".csv", ".tsv") if intake.survey.sample(suffix, pattern)]
    return [file for suffix in suffixes or [".csv"] for file in intake.label_files(suffix, pattern)]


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
