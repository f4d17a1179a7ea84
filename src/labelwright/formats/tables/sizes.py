"""Refuse a packed table that would fill the memory, before a library unpacks it."""

import re
import zipfile
from pathlib import Path

from labelwright.core.text_limits import MAX_SHEET_CELLS, PastLimit, check_expansion, check_size

_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^>/]*>')
_BLOCK = 4 * 2**20


def check_workbook(path: Path) -> None:
    """Refuse a workbook that is too large once unpacked.

    A sheet is read as a whole rectangle, so one stray cell far away costs as much as a full sheet.
    """
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as book:
        check_expansion(path.stat().st_size, sum(entry.file_size for entry in book.infolist()))
        for name in book.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                continue
            column, row = b"A", 0
            with book.open(name) as sheet:
                while block := sheet.read(_BLOCK) + sheet.readline(256):
                    if cells := _CELL.findall(block):
                        letters = {column, *(letters for letters, _ in cells)}
                        column = max(letters, key=lambda one: (len(one), one))
                        row = max(row, int(cells[-1][1]))
            width = sum(26**at * (letter - 64) for at, letter in enumerate(reversed(column)))
            if width * row > MAX_SHEET_CELLS:
                raise PastLimit(
                    f"has a sheet that reaches {column.decode()}{row}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Delete any stray cells, or save it as CSV."
                )


def check_parquet(path: Path) -> None:
    """Refuse a Parquet file that is too large once unpacked.

    A repeated value takes no room in the file, so each cell counts as at least 8 bytes.
    """
    from pyarrow import ArrowException, parquet

    try:
        about = parquet.read_metadata(path)
    except (ArrowException, OSError):
        return  # The reader says what is wrong with it.
    stored = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
    check_size(max(stored, 8 * about.num_rows * about.num_columns), "table")
