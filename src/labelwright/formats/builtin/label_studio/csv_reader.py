"""Label Studio's CSV export: the rows of JSON-MIN, with each list of shapes as JSON in a cell."""

import ast
import json
from pathlib import Path
from typing import Any

from labelwright.formats.builtin.label_studio import reader
from labelwright.formats.common.csv_tables import sample_tables, table_files
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, read_rows, within_limits
from labelwright.formats.survey import Survey

# An export of a text or classification project has the same header, and no shapes.
_START = (
    r"\A(?=(?:.*\n){0,5}?.*\b(?i:annotation_id|annotator)\b)"
    r"""(?s:.*)["'](?:original_width|(?:rectangle|polygon|ellipse|brush|keypoint)labels)["']+\s*:"""
)


def recognise(survey: Survey) -> list[Path]:
    """Some exports, in CSV or else in TSV."""
    return sample_tables(survey, _START)


def read(intake: Intake) -> None:
    """Read each export that the intake's path holds."""
    for file in table_files(intake, _START):
        with intake.reading(file):
            rows = [
                {column: _value(cell, where) for column, cell in row.items() if cell}
                for where, row in read_rows(file, ("annotator",), ("annotation_id", "id", "image"))
            ]
            reader.read_tasks(intake, file, rows)


def _value(cell: str, where: str) -> Any:
    try:
        with within_limits():
            if cell.startswith(("[{'", "['")):
                return ast.literal_eval(cell)  # Early versions wrote lists as Python prints them.
            return (
                json.loads(cell)
                if cell.startswith(("[{", '["')) or "original_width" in cell
                else cell
            )
    except (ValueError, SyntaxError) as error:
        message = "a list of shapes is cut off or damaged, as a spreadsheet can leave it."
        raise BadInput(f"{message} Export it again.", where) from error
