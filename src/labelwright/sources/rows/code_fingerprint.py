"""Tell when a user's function has changed, and not when only its neighbours have."""

import dis
import inspect
import pickle
import re
import secrets
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from labelwright.core.items import content_id, fingerprint
from labelwright.core.row_sources import Rule

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_FILE_NAME = re.compile(r"[^\0\n]{1,240}\.\w{1,12}")


def code_fingerprint(thing: object, folder: Path) -> str:
    """A fingerprint of a function's code, and of the functions, values and files that it names.

    Files are looked for in `folder` and here. What cannot be read counts as new each time: a rerun
    costs less than a stale vote.
    """
    return fingerprint(sys.version_info[:2], _Describer(folder).describe(thing))


class _Describer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: set[int] = set()

    def describe(self, thing: Any) -> object:
        if thing is None or isinstance(thing, int | float | complex | bytes | re.RegexFlag):
            return repr(thing)
        if isinstance(thing, str | Path):
            return [repr(thing), *self._files_named(str(thing))]
        if id(thing) in self._open:
            return "itself"
        self._open.add(id(thing))
        try:
            return self._compound(thing)
        finally:
            self._open.remove(id(thing))

    def _compound(self, thing: Any) -> object:
        match thing:
            case Rule():
                return self.describe([thing.function, thing.version])
            case list() | tuple():
                return [self.describe(part) for part in thing]
            case set() | frozenset():
                return sorted(fingerprint(self.describe(part)) for part in thing)
            case dict():
                return self.describe(list(thing.items()))
            case re.Pattern():
                return self.describe([thing.pattern, thing.flags])
            case partial():
                return self.describe([thing.func, thing.args, thing.keywords])
            case MethodType():
                return self.describe([thing.__func__, thing.__self__])
            case CodeType():
                return self.describe([thing.co_code, thing.co_names, thing.co_consts])
            case ModuleType():
                own = _own_file(thing)
                return content_id(own) if own else _library(thing.__name__)
            case FunctionType() if not thing.__code__.co_filename.startswith(_LIBRARIES):
                return self._function(thing)
            case _ if hasattr(thing, "__wrapped__"):
                return self.describe(thing.__wrapped__)
            case type() if _is_own(thing):
                members = vars(thing).items()
                own_members = {k: v for k, v in members if callable(v) or not k.startswith("_")}
                return self.describe([thing.__bases__, own_members])
            case type() | FunctionType():
                return [thing.__qualname__, _library(thing.__module__)]
            case property():
                return self.describe(thing.fget)
            case _ if _is_own(type(thing)) and hasattr(thing, "__dict__"):
                return self.describe([type(thing), vars(thing)])
        return _state(thing)

    def _function(self, function: FunctionType) -> object:
        names = sorted(set(_globals_read(function.__code__)) & set(function.__globals__))
        cells = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # Not assigned yet.
                cells.append(cell.cell_contents)
        named = {name: function.__globals__[name] for name in names}
        return self.describe(
            [function.__code__, function.__defaults__, function.__kwdefaults__, cells, named]
        )

    def _files_named(self, text: str) -> Iterator[str]:
        if _FILE_NAME.fullmatch(text) and not text.endswith(".py"):
            for path in (self._folder / text, Path(text)):
                with suppress(OSError):
                    if path.is_file():
                        yield content_id(path)
                        return


def _globals_read(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals_read(constant)


def _own_file(module: ModuleType | None) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file) if file and not file.startswith(_LIBRARIES) else None


def _is_own(kind: type) -> bool:
    return kind.__module__ == "__main__" or _own_file(inspect.getmodule(kind)) is not None


def _library(module: str) -> list[str]:
    package = sys.modules.get(module.partition(".")[0])
    return [module, str(getattr(package, "__version__", ""))]


def _state(thing: object) -> str:
    """joblib hashes what pickling would write. Nothing is unpickled."""
    import joblib

    try:
        return str(joblib.hash(thing))
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError):
        return secrets.token_hex(16)
