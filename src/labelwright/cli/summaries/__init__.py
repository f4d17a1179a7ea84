"""What each verb prints for a person. Each module here registers its results with `summary`."""

from importlib import import_module
from pkgutil import iter_modules

from labelwright.cli.summaries.common import summarise

for module in iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")

__all__ = ["summarise"]
