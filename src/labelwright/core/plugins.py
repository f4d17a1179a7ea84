"""Load what an entry point names."""

from importlib.metadata import EntryPoint
from typing import Any

from labelwright.core.errors import LabelwrightError, one_line


def load_plugin(entry: EntryPoint) -> Any:
    """The object that an entry point names. A failure to import it names the package."""
    try:
        return entry.load()
    except Exception as error:  # Importing another's package can raise anything.
        package = entry.dist.name if entry.dist else entry.module
        raise LabelwrightError(
            f"Cannot load {entry.name!r} from {entry.value} ({type(error).__name__}: "
            f"{one_line(error)}). Repair or uninstall the package {package}."
        ) from error
