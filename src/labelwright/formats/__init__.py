"""Read and write labelled datasets in any format, behind `read` and `write`.

A format is a `Format` that an entry point names. Its reader fills in an `intake.Intake`, and its
writer is handed an `export.Export`. The built-in formats are in `builtin`, and what several of them
share is in `common`. `tables` reads and writes the rows of classification projects.
"""

from labelwright.formats.intake import Imported
from labelwright.formats.registry import Format, Written, detect, get, names, read, write

__all__ = ["Format", "Imported", "Written", "detect", "get", "names", "read", "write"]
