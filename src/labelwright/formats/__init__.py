"""Read and write labelled datasets in any format, behind `read` and `write`.

A format is a `Format` that an entry point names. Its reader fills in an `intake.Intake`, and its
writer is handed an `export.Export`. The built-in formats are in `builtin`, and what several of them
share is in `common`. `tables` reads and writes the rows of classification projects.
The names in `__init__.pyi` load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
