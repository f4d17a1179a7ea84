"""Attributes: what a class declares, and an object's values, held as the JSON text of an object."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Value = str | bool | int | float
Kind = Literal["boolean", "number", "text", "choice"]
_PLAIN_KINDS: tuple[Kind, ...] = ("boolean", "number", "text")
# An imported attribute with more values than this is free text, such as a number plate.
_MOST_CHOICES = 20
_BOOLEANS = {"true": True, "false": False}


def encode(values: Mapping[str, Value | None]) -> str | None:
    """The column's text for these values. None if there are none."""
    given = {
        name.strip(): value.strip() if isinstance(value, str) else value
        for name, value in values.items()
        if value is not None and str(value).strip() and name.strip()
    }
    text = json.dumps(given, separators=(",", ":"), ensure_ascii=False, sort_keys=True)
    return text if given else None


def decode(text: str | None) -> dict[str, Value]:
    """An object's values by name."""
    return dict(json.loads(text)) if text else {}


def joined(first: str | None, second: str | None) -> str | None:
    """The values of both. Where they differ, the first's stand."""
    return encode(decode(second) | decode(first)) if first and second else first or second


def differ(first: str | None, second: str | None) -> bool:
    """Whether they give one attribute two values."""
    return joined(first, second) != joined(second, first)


def as_text(value: Value) -> str:
    """A value as a format without types writes it."""
    return value if isinstance(value, str) else json.dumps(value)


def from_text(text: str) -> Value:
    """The value that a format without types means. A text such as `007` stays text."""
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    for kind in (int, float):
        try:
            value = kind(text)
        except ValueError:
            continue
        if abs(value) < 2**53 and str(value) == text:
            return value
    return text


class Attribute(BaseModel):
    """One attribute that a class declares: `colour: [red, blue]`, or `parked: boolean`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True
    )

    name: str = Field(min_length=1)
    kind: Kind = "text"
    choices: tuple[str, ...] = ()
    """The values of a `choice`."""

    @classmethod
    def from_setting(cls, name: Any, setting: Any) -> Self:
        """The attribute that an entry of a class's `attributes` declares."""
        if isinstance(setting, list | tuple) and setting:
            choices = dict.fromkeys(map(as_text, setting))
            return cls(name=name, kind="choice", choices=tuple(choices))
        kind = setting.strip().lower() if isinstance(setting, str) else setting or "text"
        if kind not in _PLAIN_KINDS:
            raise ValueError(
                f"cannot have `{name}: {setting}`. Write boolean, number, text or a list of choices"
            )
        return cls(name=name, kind=kind)

    @classmethod
    def from_values(cls, name: str, values: Iterable[Value]) -> Self:
        """The attribute that would have these values."""
        given = list(values)
        if all(isinstance(value, bool) for value in given):
            return cls(name=name, kind="boolean")
        if not any(isinstance(value, str | bool) for value in given):
            return cls(name=name, kind="number")
        choices = sorted(set(map(as_text, given)))
        return cls.from_setting(name, choices if len(choices) <= _MOST_CHOICES else "text")

    @property
    def setting(self) -> str | list[str]:
        """What `labelwright.yaml` says after its name."""
        return list(self.choices) if self.kind == "choice" else self.kind

    def joined(self, other: "Attribute") -> "Attribute":
        """An attribute of this name that allows the values of both."""
        if self.kind == other.kind == "choice":
            return self.from_setting(self.name, [*self.choices, *other.choices])
        if {self.kind, other.kind} == {"boolean", "number"}:
            return Attribute(name=self.name, kind="number")
        return self if self.kind == other.kind else Attribute(name=self.name)

    def typed(self, value: Value) -> Value | None:
        """The value as this attribute's kind has it; None if it can't be one of its values."""
        if self.kind in ("text", "choice"):
            text = as_text(value)
            return text if self.kind == "text" or text in self.choices else None
        value = from_text(value.strip()) if isinstance(value, str) else value
        if self.kind == "boolean":
            return bool(value) if value in (0, 1) else None
        try:
            number = float(value) if isinstance(value, str) else value
        except ValueError:
            return None
        # Formats disagree on whether `occluded` is a flag or a level.
        return number + 0 if abs(number) < math.inf else None
