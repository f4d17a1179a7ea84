"""Tell apart what different copies of this code stored for reuse."""

from functools import cache
from pathlib import Path

from labelwright.core.items import fingerprint


@cache
def code_stamp() -> str:
    """A fingerprint of the whole package, which an install from git changes under one version."""
    root = Path(__file__).parents[1]
    code = (*root.rglob("*.py"), *root.rglob("*.json"))
    return fingerprint(sorted((file.name, file.stat().st_mtime_ns) for file in code))
