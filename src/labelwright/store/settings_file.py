"""Read and edit `labelwright.yaml`, keeping the user's comments and order."""

import io
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from hashlib import file_digest
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarint import ScalarInt

from labelwright.core.attributes import Attribute
from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.files import replacing
from labelwright.core.ontology import ObjectClass, name_key
from labelwright.core.settings import Settings
from labelwright.core.text_limits import PastLimit, yaml_within_limits
from labelwright.store.settings_names import NamesAsTyped, Respell, key_of, respell


class SettingsFile:
    """A project's `labelwright.yaml`, open for editing.

    Changes stay in memory until `save`, so that a command that fails changes nothing.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._text, self.settings = _read(path)
        self._changed = not path.exists()
        self._passing: dict[str, object] = {}

    @cached_property
    def _document(self) -> Any:
        document = _yaml().load(self._text)
        return CommentedMap() if document is None else document

    def change(self, values: Mapping[str, object]) -> None:
        """Set keys such as `preset` or `policy.accept`. None removes a key."""
        for key, value in values.items():
            section, _, name = key.rpartition(".")
            if section and not self._document.get(section):
                self._document[section] = CommentedMap()
            parent = self._document[section] if section else self._document
            name = key_of(parent, name)
            self._changed |= parent.get(name) != value
            if value is None:
                parent.pop(name, None)
            elif parent.get(name) != value:
                parent[name] = value
            if section and not parent:
                del self._document[section]
        self.settings = _validate(self._document, "Option").model_copy(update=self._passing)

    def override(self, **values: object) -> None:
        """Set top-level settings for this command alone. They are never saved."""
        given = {name: value for name, value in values.items() if value is not None}
        checked = _validate(given, "Option")
        self._passing |= {name: getattr(checked, name) for name in given}
        self.settings = self.settings.model_copy(update=self._passing)

    def set_classes(self, classes: Sequence[ObjectClass]) -> None:
        """Replace the list of classes. Its comments and unchanged entries stay as typed."""
        if tuple(classes) == self.settings.classes:
            return
        written = self._document.get(key_of(self._document, "classes"))
        if not (isinstance(written, list) and written):
            self.change({"classes": [_spelled(entry) for entry in classes]})
            return
        # The list is edited in place, so that its comments and unchanged entries stay as typed.
        as_typed = dict(zip(self.settings.classes, written, strict=True))
        edits = SequenceMatcher(None, self.settings.classes, classes, autojunk=False).get_opcodes()
        for edit, start, end, first, last in reversed(edits):
            if edit == "equal":
                continue
            new = [as_typed.get(entry) or _spelled(entry) for entry in classes[first:last]]
            for place in reversed(range(start + len(new), end)):
                del written[place]
            for place, entry in enumerate(new, start):
                if place < end:
                    written[place] = entry
                else:
                    written.insert(place, entry)
        self._edited()

    def respell(self, new_name: Respell) -> list[str]:
        """Rename classes in `find`, thresholds and rules. Gives the rules that lost their class."""
        dropped = respell(self._document, new_name)
        self._edited()
        return dropped

    def revert(self, before: str, after: str, new_name: Respell) -> None:
        """Take back the edit from one text to the other.

        If the user has edited it since, `classes` is left to the caller, and the rest is respelled.
        """
        old, new = _yaml().load(before), _yaml().load(after)
        if self.text() == after:
            self._document = old
        else:
            keys = [key for key in old if name_key(key) != "classes" and old[key] != new.get(key)]
            untouched = {key for key in keys if self._document.get(key) == new.get(key)}
            respell(self._document, new_name)
            for key in keys:
                if key in untouched:
                    self._document[key] = old[key]
                elif name_key(key) in ("sources", "regions") and len(old[key]) > len(new[key]):
                    dropped = [rule for rule in old[key] if rule not in new[key]]
                    self._document[key] = [*(self._document.get(key) or ()), *dropped]
        self._edited()

    def text(self) -> str:
        """What `save` would write."""
        text = io.StringIO()
        _yaml().dump(self._document, text)
        return text.getvalue()

    def _edited(self) -> None:
        self._changed = True
        self.change({})

    def set_steps(self, names: Sequence[str]) -> None:
        """Run these plug-in steps. One that is already listed keeps its options."""
        options = {step.name: step.options for step in self.settings.steps if step.options}
        steps = [{"name": n, "options": options[n]} if n in options else n for n in names]
        self.change({"steps": steps or None})

    def save(self) -> None:
        """Write the file, if anything changed."""
        if self._changed:
            with replacing(self.path) as draft:
                draft.write_text(self.text(), "utf-8")
            self._changed = False


def read_sources(path: Path) -> dict[str, Any]:
    """The `sources` and `regions` of a template as they are written, with their comments."""
    return {key: rules for key, rules in _read_yaml(path)[1].items() if key != "classes"}


def read_classes(path: Path) -> tuple[ObjectClass, ...]:
    """An ontology file: YAML or JSON, holding a list of classes or `classes:` with one."""
    _, document = _read_yaml(path)
    classes = document.get("classes") if isinstance(document, Mapping) else document
    if not classes or not (isinstance(classes, list) or isinstance(document, Mapping)):
        raise LabelwrightError(
            f"{path} lists no classes. Write them as `classes: [person, car]`; "
            "each may have a parent, aliases and prompts."
        )
    holder = document if isinstance(document, Mapping) else {"classes": classes}
    return _validate({"classes": classes}, str(path), lines_from=holder).classes


def _yaml() -> YAML:
    yaml = YAML()
    yaml.Constructor = NamesAsTyped
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width, yaml.preserve_quotes = 4096, True
    return yaml


def _read(path: Path) -> tuple[bytes, Settings]:
    """The file's text and its settings.

    The app opens the project for each request, so a file with the same bytes is parsed once.
    """
    try:
        with path.open("rb") as file:
            digest = file_digest(file, "sha256").digest()
    except OSError:
        return _parsed.__wrapped__(path, b"")
    return _parsed(path, digest)


@lru_cache(maxsize=4)
def _parsed(path: Path, digest: bytes) -> tuple[bytes, Settings]:
    text, document = _read_yaml(path) if path.exists() else (b"", None)
    return text, _validate(CommentedMap() if document is None else document, str(path))


def _read_yaml(path: Path) -> tuple[bytes, Any]:
    try:
        text = yaml_within_limits(path)
        return text, _yaml().load(text)
    except PastLimit as error:
        raise LabelwrightError(f"{path}: {error}") from error
    except OSError as error:
        raise LabelwrightError(f"Cannot read {path}: {error.strerror}.") from error
    except (YAMLError, TypeError) as error:  # The latter for a list used as a key.
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or one_line(error)
        raise LabelwrightError(f"{place}: {problem}. Correct it, and save it as UTF-8.") from error


def _spelled(entry: ObjectClass) -> object:
    fields = entry.model_dump(mode="json", exclude_defaults=True)
    return fields if len(fields) > 1 else entry.name


def _validate(document: Any, origin: str, lines_from: Any = None) -> Settings:
    if not isinstance(document, Mapping):
        raise LabelwrightError(f"{origin} must hold settings such as `classes: [person, car]`.")
    try:
        return Settings.model_validate(_plain(document, Settings))
    except ValidationError as error:
        problem = error.errors()[0]
        steps, line = _follow(lines_from or document, problem["loc"])
        place = f"{origin}, line {line}:" if line and origin != "Option" else origin
        if problem["type"] == "extra_forbidden":
            valid = listed(_section(problem["loc"][:-1]).model_fields, 20)
            advice = f"is not a setting. Choose from: {valid}"
        elif problem["type"] == "value_error":
            advice = problem["msg"].removeprefix("Value error, ")
        else:
            advice = f"cannot be {problem['input']!r}. {problem['msg']}"
        raise LabelwrightError(f"{place} `{'.'.join(steps)}` {advice}.") from error


def _section(location: Sequence[str | int]) -> type[BaseModel]:
    """The model that holds the settings at this place."""
    section: type[BaseModel] = Settings
    for step in location:
        if field := section.model_fields.get(str(step)):
            section = _model_in(field.annotation) or section
    return section


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if annotation is Attribute:  # Its keys are the user's own names.
        return None
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _plain(value: Any, section: type[BaseModel] | None) -> Any:
    """Plain containers, with the settings' names in any spelling and blank ones left out."""
    if isinstance(value, list):
        return [_plain(entry, section) for entry in value]
    if not isinstance(value, Mapping):
        return _as_typed(value)
    fields = section.model_fields if section else {}
    names = {name_key(name): name for name in fields}
    entries = (
        (names.get(name_key(str(key)), str(_as_typed(key))), entry) for key, entry in value.items()
    )
    return {
        name: _plain(entry, _model_in(fields[name].annotation) if name in fields else None)
        for name, entry in entries
        if entry is not None
    }


def _as_typed(value: Any) -> Any:
    """YAML reads the code 007 as the number 7, but remembers how it was written."""
    if not isinstance(value, ScalarInt):
        return value
    written = _yaml().representer.represent_data(value).value
    return written if written.isdigit() else value


def _follow(document: Any, location: Sequence[str | int]) -> tuple[list[str], int | None]:
    """The keys that lead to a faulty value, and the line where it was typed."""
    steps: list[str] = []
    line = None
    for step in location:
        if isinstance(document, Mapping):
            step = key_of(document, str(step))
            if step not in document:
                break
            steps.append(str(step))
        elif not (isinstance(document, list) and isinstance(step, int)):
            break
        places = getattr(getattr(document, "lc", None), "data", None) or {}
        line = places[step][0] + 1 if step in places else line
        document = document[step]
    return steps or [str(location[0]) if location else "a setting's name"], line
