"""Tell apart what different copies of this code stored for reuse."""

from functools import cache
from pathlib import Path

from labelwright.core.items import fingerprint

_DECIDING = ("core", "engine", "methods", "sources", "workflows/added")


@cache
def code_stamp() -> str:
    """Labels depend on this code, which an install from git changes under one version."""
    root = Path(__file__).parents[1]
    files = (file for name in _DECIDING for file in (root / name).rglob("*"))
    code = (file for file in files if file.suffix in (".py", ".json"))
    return fingerprint(sorted((file.name, file.stat().st_mtime_ns) for file in code))
