"""The fields that filters, sorts and counts can name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from labelwright.browse.language import FilterError, Word, nearest, quoted, spelled
from labelwright.browse.messages import FieldInfo, View
from labelwright.browse.tables import OWN, SEPARATOR, choices_of
from labelwright.browse.visible import Visible
from labelwright.classification.labels import STATES
from labelwright.core.dataset import SPLITS
from labelwright.core.errors import listed
from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.core.ontology import name_key
from labelwright.store.findings import FINDINGS

_WIDTH, _HEIGHT = pl.col("x2") - pl.col("x1"), pl.col("y2") - pl.col("y1")
_ORIGINS, _STATUSES = ("human", "machine", "gold"), ("reviewed", "labelled", "unlabelled", "blind")
_OTHER_NAMES = {
    "label": "class",
    "score": "confidence",
    "conf": "confidence",
    "item": "id",
    "file": "name",
    "file name": "name",
    "filename": "name",
    "clip": "sequence",
}
_MOST_VALUES_SHOWN = 200


@dataclass(frozen=True)
class Field:
    """One field: what it holds, and how it is computed from the items or the boxes."""

    name: str
    type: Literal["choice", "text", "number", "flag"]
    help: str
    expression: pl.Expr
    of_boxes: bool = False
    allowed: Sequence[str] | None = None
    """The values that a choice can have beside those in the project, if no other is possible."""
    is_own: bool = False
    """Whether it is a table's own column, or an attribute."""


class Fields:
    """A project's fields in one view."""

    def __init__(self, visible: Visible, view: View) -> None:
        self._visible = visible
        of_rows = visible.record.of_rows
        common = [
            *_of_labels(visible),
            *(() if of_rows else _of_images(visible)),
            *_of_items(of_rows),
        ]
        self._built_in = {field.name: field for field in common}
        if view in ("crops", "tracks"):
            by_people = pl.col("origin") != "machine"
            for name, expression in (("doubt", pl.col("doubt")), ("reviewed", by_people)):
                field = self._built_in[name]
                self._built_in[name] = replace(field, expression=expression, of_boxes=True)
        own = (
            _own(name, dtype)
            for name, dtype in visible.items.schema.items()
            if name.startswith(OWN)
        )
        attributes = (_attribute(one) for one in visible.boxes if one.name.startswith(OWN))
        self._own = {field.name: field for field in (*own, *attributes)}

    def all(self) -> dict[str, Field]:
        """Every field, by the name that a filter spells it with."""
        spellings = {
            quoted(name) if self._built_in_named(name) else spelled(name): field
            for name, field in self._own.items()
        }
        return self._built_in | spellings

    def get(self, word: Word) -> Field:
        """The field that a word names. Quotes choose a table's column over a built-in field."""
        key = name_key(word.text)
        own = self._own.get(word.text) or {name_key(n): f for n, f in self._own.items()}.get(key)
        built_in = self._built_in_named(word.text)
        found = (own or built_in) if word.quoted else (built_in or own)
        if found := found or self._built_in.get(_OTHER_NAMES.get(key, "")):
            return found
        if word.text in self._visible.record.classes:
            raise FilterError(
                f"`{word.text}` is a class. Write `class = {spelled(word.text)}`.", word
            )
        names = [*self._built_in, *self._own]
        close = nearest(word.text, names)
        advice = "" if close else f" The fields are: {listed(names, 40)}."
        raise FilterError(f"There is no field `{word.text[:60]}`.{advice}", word, close)

    def column(self, field: Field) -> pl.Series:
        """A field's value for each item, or for each box."""
        table = self._visible.boxes if field.of_boxes else self._visible.items
        return table.select(field.expression).to_series()

    def values(self, field: Field) -> list[str]:
        """The values that a choice can have."""
        stored = (part for one in choices_of(self.column(field)) for part in one.split(SEPARATOR))
        return list(dict.fromkeys([*(field.allowed or ()), *stored]))

    def described(self) -> list[FieldInfo]:
        """The fields, for help and completion."""
        return [
            FieldInfo(
                name=name,
                type=field.type,
                of_boxes=field.of_boxes,
                help=field.help,
                values=self.values(field)[:_MOST_VALUES_SHOWN] if field.type == "choice" else [],
            )
            for name, field in self.all().items()
        ]

    def _built_in_named(self, name: str) -> Field | None:
        return self._built_in.get(name_key(name).replace(" ", "_"))


def _choice(name: str, help: str, allowed: Sequence[str] | None = None) -> Field:
    return Field(name, "choice", help, pl.col(name), allowed=allowed)


def _number(name: str, help: str, expression: pl.Expr | None = None) -> Field:
    return Field(name, "number", help, pl.col(name) if expression is None else expression)


def _flag(name: str, help: str) -> Field:
    return Field(name, "flag", help, pl.col(name))


def _of_labels(visible: Visible) -> list[Field]:
    of_rows = visible.record.of_rows
    states = STATES if of_rows else (ACCEPTED, UNRESOLVED, "ignored")
    fields = [
        _choice("class", "The label's class.", visible.record.classes),
        _number("confidence", "A machine's confidence, from 0 to 1. A person's label has none."),
        _choice("state", "Whether the label is settled.", states),
        _choice("origin", "Who gave the label.", _ORIGINS),
        _choice("source", "The run, review, dataset or table that the label came from."),
    ]
    if of_rows and "absent" in visible.items:
        fields[1:1] = [
            _choice("absent", "The classes that it is known to lack.", visible.record.classes),
            _choice("unknown", "The classes that it may have or lack.", visible.record.classes),
        ]
    return [replace(field, of_boxes=not of_rows) for field in fields]


def _of_images(visible: Visible) -> list[Field]:
    def optional(name: str, dtype: pl.DataType | type[pl.DataType]) -> pl.Expr:
        return pl.col(name) if name in visible.boxes else pl.repeat(None, pl.len(), dtype=dtype)

    maker, angle = optional("mask_by", pl.Enum([])), optional("angle", pl.Float32)
    of_boxes = [
        _number(
            "size", "The square root of the box's area, in pixels.", (_WIDTH * _HEIGHT).abs().sqrt()
        ),
        _number("box_width", "The box's width in pixels.", _WIDTH),
        _number("box_height", "The box's height in pixels.", _HEIGHT),
        _number(
            "aspect",
            "The box's width divided by its height.",
            pl.when(_HEIGHT > 0).then(_WIDTH / _HEIGHT),
        ),
        Field("text", "text", "The text in the box.", optional("text", pl.String)),
        _number("track", "The id of the box's track.", optional("track", pl.Int32)),
        Field("mask", "flag", "Whether the box has a mask.", maker.is_not_null()),
        Field("mask_by", "choice", "Who made its mask.", maker, allowed=("human", "machine")),
        Field("oriented", "flag", "Whether the box is an oriented one.", angle.is_not_null()),
        _number("angle", "An oriented box's angle, in degrees clockwise.", angle),
        _number(
            "keypoints", "How many keypoints it has.", optional("keypoints", pl.Int32).fill_null(0)
        ),
    ]
    megapixels = pl.col("width").cast(pl.Float64) * pl.col("height") / 1e6
    return [
        *(replace(field, of_boxes=True) for field in of_boxes),
        Field("name", "text", "The image's name, below the folder that was added.", pl.col("name")),
        Field("path", "text", "The image's file.", pl.col("path")),
        _choice("dataset", "The datasets that have the image.", ()),
        _number("boxes", "How many boxes the image has. Unknown if nobody examined it."),
        _number("width", "The image's width in pixels."),
        _number("height", "The image's height in pixels."),
        _number("megapixels", "The image's size.", megapixels),
        _choice("sequence", "The clip that it is a frame of.", ()),
        _number("frame", "Its number in that clip."),
        _flag("complete", "Whether it was examined for every class."),
    ]


def _of_items(of_rows: bool) -> list[Field]:
    return [
        _number("doubt", "From 0 to 1, and above 0.5 where a label is unresolved."),
        _choice("status", "Who has labelled the item.", _STATUSES),
        Field(
            "reviewed", "flag", "Whether people gave its labels.", pl.col("status") == "reviewed"
        ),
        _choice("reviewer", "Who has answered the item."),
        _choice("split", "The split that it was moved to, or came with.", SPLITS),
        _choice("finding", "What the last check found.", FINDINGS),
        _flag("queued", "Whether it waits in a review queue."),
        _flag("excluded", "Whether it was excluded. Such items show only if this is named."),
        _flag("gold", "Whether it is gold."),
        Field("id", "text", "The item's id.", pl.col("name" if of_rows else "item")),
    ]


def _own(column: str, dtype: pl.DataType) -> Field:
    field = Field(
        column.removeprefix(OWN), "text", "A column of the table.", pl.col(column), is_own=True
    )
    if dtype.is_numeric():
        return replace(field, type="number")
    if isinstance(dtype, pl.Enum):
        return replace(field, type="choice")
    return replace(field, type="flag") if dtype == pl.Boolean else field


def _attribute(column: pl.Series) -> Field:
    """The index holds an attribute as text. Its values say whether it is a flag or a number."""
    name, texts, text = column.name.removeprefix(OWN), choices_of(column), pl.col(column.name)
    field = Field(name, "choice", "An attribute of the box.", text, of_boxes=True, is_own=True)
    values = pl.Series(texts, dtype=pl.String)
    if texts and values.is_in(["true", "false"]).all():
        return replace(field, type="flag", expression=text.cast(pl.String) == "true")
    # A code such as 007 is no number.
    if texts and values.str.contains(r"^-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]\d+)?$").all():
        dtype = pl.Float64 if values.str.contains("[.e]").any() else pl.Int64
        return replace(field, type="number", expression=text.cast(pl.String).cast(dtype))
    if len(texts) > _MOST_VALUES_SHOWN:
        return replace(field, type="text", expression=text.cast(pl.String))
    return field
