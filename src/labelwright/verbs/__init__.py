"""What belongs to no label kind, and the names through which `project` reaches every verb."""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

_HOMES = {
    alias.name: node.module
    for node in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    home = import_module(str(_HOMES[name]))
    return vars(home).get(name) or import_module(f"{home.__name__}.{name}")
