"""The ontology: a tree of classes with stable ids, aliases and prompts."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidatorFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_validator,
)

from labelwright.core import keypoints
from labelwright.core.attributes import Attribute
from labelwright.core.errors import LabelwrightError, listed

_HYPHEN = re.compile(r"(?<=[^\W_])-(?=[^\W_])")
ROOT = "object"
"""The shared parent of classes that have no other."""
_EXAMPLE = re.compile(r"(.+):" + ",".join([r"\s*(\d+(?:\.\d*)?)\s*"] * 4))


def split_example(text: str) -> tuple[str, list[float]]:
    """The image and the box of an example that is written `photos/a.jpg:10,20,60,80`."""
    match = _EXAMPLE.fullmatch(text)
    box = [float(number) for number in match.groups()[1:]] if match else []
    if not match or box[0] >= box[2] or box[1] >= box[3]:
        raise ValueError(f"write {text!r} as an image and a box in pixels: a.jpg:x1,y1,x2,y2")
    return match[1], box


@lru_cache(maxsize=1 << 16)
def exact_key(name: str) -> str:
    """The key of a name in which letter case counts; otherwise like `name_key`."""
    normal = unicodedata.normalize("NFKC", name)
    return " ".join(_HYPHEN.sub(" ", normal).replace("_", " ").split()) or normal


def name_key(name: str) -> str:
    """The key that spellings of a name share if they differ only in case, spacing, `_` or `-`.

    A minus sign is no hyphen: `-1` is not `1`, nor `B-` `B`.
    """
    return exact_key(name).casefold()


def distinct_names(spellings: Iterable[str]) -> dict[str, str]:
    """Each spelling, with the first one that names the same class.

    `Car` and `car` are one word. Letters are symbols, so `P` and `p` are two classes.
    """
    first: dict[str, str] = {}
    return {s: first.setdefault(s if len(s) == 1 else name_key(s), s) for s in spellings}


def class_names(names: str | Iterable[str]) -> list[str]:
    """The class names in `"person, car"` or in a list, in order, without blanks or repeats."""
    parts = names.split(",") if isinstance(names, str) else names
    if not (unique := distinct_names(filter(None, (part.strip() for part in parts)))):
        raise LabelwrightError("No class names were given. Write them as: person,car")
    return list(dict.fromkeys(unique.values()))


# Left out while empty, so that the stored fingerprints of a plain class hold.
_IF_ANY = Field(exclude_if=lambda value: not value)
_Pairs = tuple[tuple[str, str], ...]


class _Declared(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True
    )


class ClassDetails(_Declared):
    """What a class's objects have besides a shape: attributes and keypoints."""

    attributes: Annotated[tuple[Attribute, ...], _IF_ANY] = ()
    keypoints: Annotated[tuple[str, ...], _IF_ANY] = ()
    """The names of its keypoints, in the order that formats write them."""
    skeleton: Annotated[_Pairs, _IF_ANY] = ()
    """The pairs of keypoints that a line joins."""
    mirror: Annotated[_Pairs, _IF_ANY] = ()
    """The pairs that swap when an image is flipped, besides those named left and right."""

    @field_validator("attributes", mode="before")
    @classmethod
    def _from_settings(cls, value: Any) -> tuple[Attribute, ...]:
        """A mapping from names to kinds or choices, or a list of such entries or of names."""
        found: list[Attribute] = []
        for entry in value if isinstance(value, list | tuple) else [value] if value else ():
            if isinstance(entry, Attribute):
                found.append(entry)
            else:
                pairs = entry.items() if isinstance(entry, Mapping) else [(entry, None)]
                found += [Attribute.from_setting(name, setting) for name, setting in pairs]
        return tuple({one.name: one for one in found}.values())

    @field_serializer("attributes")
    def _as_settings(self, attributes: tuple[Attribute, ...]) -> dict[str, str | list[str]]:
        return {one.name: one.setting for one in attributes}

    @field_validator("keypoints", "skeleton", "mirror", mode="before")
    @classmethod
    def _blank_is_empty(cls, value: object) -> object:
        return (
            [name for name in value.split(",") if name] if isinstance(value, str) else value or ()
        )

    @model_validator(mode="after")
    def _check_keypoints(self) -> Self:
        if len(set(self.keypoints)) < len(self.keypoints):
            raise ValueError("names a keypoint twice. Give each its own name")
        known = {*self.keypoints, *keypoints.unnamed(len(self.keypoints))}
        if strays := {name for pair in self.skeleton + self.mirror for name in pair} - known:
            raise ValueError(f"joins {listed(sorted(strays))}, which `keypoints` does not list")
        return self

    @property
    def details(self) -> "ClassDetails":
        """These fields alone, with each pair of keypoints by name where it was by number."""
        names = dict(zip(keypoints.unnamed(len(self.keypoints)), self.keypoints, strict=True))
        names |= {name: name for name in self.keypoints}
        skeleton, mirror = (
            tuple((names[a], names[b]) for a, b in pairs) for pairs in (self.skeleton, self.mirror)
        )
        return ClassDetails(
            attributes=self.attributes, keypoints=self.keypoints, skeleton=skeleton, mirror=mirror
        )

    def with_details(self, other: "ClassDetails") -> Self:
        """A copy that also has the other's attributes and keypoints, after its own."""
        attributes = {one.name: one for one in self.attributes}
        for one in other.attributes:
            attributes[one.name] = attributes.get(one.name, one).joined(one)
        changes: dict[str, object] = {"attributes": tuple(attributes.values())}
        if other.keypoints:
            ours, theirs = self._named_like(other), other._named_like(self)
            changes["keypoints"] = tuple(dict.fromkeys(ours.keypoints + theirs.keypoints))
            for field in ("skeleton", "mirror"):
                pairs: dict[frozenset[str], tuple[str, str]] = {}
                for pair in (*getattr(ours, field), *getattr(theirs, field)):
                    pairs.setdefault(frozenset(pair), pair)
                changes[field] = tuple(pairs.values())
        return self.model_copy(update=changes)

    def _named_like(self, other: "ClassDetails") -> "ClassDetails":
        """Its details. Unnamed keypoints take the other's names, if it has as many."""
        if self.keypoints != keypoints.unnamed(len(other.keypoints)):
            return self.details
        return self.model_copy(update={"keypoints": other.keypoints}).details


class _Named(_Declared):
    name: str = Field(min_length=1)


class ObjectClass(ClassDetails, _Named):
    """One class of the ontology, as `labelwright.yaml` declares it."""

    id: int | None = Field(default=None, ge=1)
    """Given by the store when left out, and never reused for another class."""
    parent: str | None = None
    description: str | None = None
    """What counts as one, in a sentence. Reviewers see it, and the crop classifier reads it."""
    aliases: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    """Phrases that a detector looks for in place of the name."""
    examples: tuple[str, ...] = ()
    """Boxes, each as `image:x1,y1,x2,y2`, whose look stands in for a name."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: object) -> object:
        return value if isinstance(value, dict) else {"name": value}

    @field_validator("aliases", "prompts", "examples", mode="wrap")
    @classmethod
    def _as_texts(cls, value: object, validate: ValidatorFunctionWrapHandler) -> tuple[str, ...]:
        """One text, a list of them or nothing. Blanks are left out."""
        texts = [value] if isinstance(value, str | int | float) else value or ()
        return tuple(filter(None, validate(texts)))

    @field_validator("examples")
    @classmethod
    def _as_boxes(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        for text in texts:
            split_example(text)
        return texts

    def without_alias(self, name: str) -> "ObjectClass":
        """A copy of the class that lacks this alias."""
        aliases = tuple(alias for alias in self.aliases if name_key(alias) != name_key(name))
        return self.model_copy(update={"aliases": aliases})

    @property
    def phrases(self) -> tuple[str, ...]:
        """What a detector is prompted with: the prompts, or else the name."""
        return self.prompts or (" ".join(self.name.replace("_", " ").split()) or self.name,)


class Ontology:
    """The project's classes in the user's order, as a tree. A parent need not be declared."""

    def __init__(self, classes: Sequence[ObjectClass], version: int = 0) -> None:
        self.classes = tuple(classes)
        self.version = version
        self._by_exact_key: dict[str, ObjectClass] = {}
        self._by_key: dict[str, ObjectClass | None] = {}
        for entry in self.classes:
            for spelling in (entry.name, *entry.aliases):
                if self._by_key.setdefault(name_key(spelling), entry) is not entry:
                    self._by_key[name_key(spelling)] = None
                other = self._by_exact_key.setdefault(exact_key(spelling), entry)
                if other is not entry:
                    raise LabelwrightError(
                        f"{spelling!r} names two classes, {other.name!r} and {entry.name!r}. "
                        "Keep it on one of them."
                    )
        self._check_ids()
        # An undeclared parent is one class however it is spelled. The first spelling names it.
        self._spellings = {name_key(c.parent): c.parent for c in self.classes[::-1] if c.parent}
        self._lineages = {entry.name: self._climb(entry) for entry in self.classes}

    @classmethod
    def from_names(cls, names: Iterable[str]) -> "Ontology":
        """A flat ontology of these names."""
        return cls([ObjectClass(name=name) for name in names])

    @cached_property
    def targets(self) -> tuple[ObjectClass, ...]:
        """The classes that get labels: the leaves, and any parent with prompts of its own."""
        return tuple(c for c in self.classes if c.prompts or not self.is_parent(c.name))

    @cached_property
    def by_id(self) -> dict[int, ObjectClass]:
        """The classes that have an id."""
        return {entry.id: entry for entry in self.classes if entry.id}

    @property
    def names(self) -> list[str]:
        """The names of the classes that get labels."""
        return [entry.name for entry in self.targets]

    def find(self, spelling: str) -> ObjectClass | None:
        """The class with this name or alias. Letter case counts only if it tells two apart."""
        return self._by_exact_key.get(exact_key(spelling)) or self._by_key.get(name_key(spelling))

    def targets_under(self, spelling: str) -> list[ObjectClass]:
        """The classes that get labels at or below this one, which may be an undeclared parent."""
        entry = self.find(spelling)
        name = entry.name if entry else self._spellings.get(name_key(spelling), "")
        return list(self._below.get(name, ()))

    def get(self, spelling: str) -> ObjectClass:
        """The class with this name or alias. An unknown name is an error."""
        entry = self.find(spelling)
        if entry is None:
            known = listed(c.name for c in self.classes) or "none"
            raise LabelwrightError(f"Unknown class {spelling!r}. The classes are: {known}.")
        return entry

    def lineage(self, name: str) -> tuple[str, ...]:
        """The class, then its parent, and so on up."""
        return self._lineages.get(name, (name,))

    def is_parent(self, name: str) -> bool:
        """Whether any class lies below this one."""
        return name in self._parents

    def shared_parent(self, names: Iterable[str]) -> str:
        """The lowest class that all of these are at or below, or ROOT."""
        first, *others = (self.lineage(name) for name in names)
        return next((name for name in first if all(name in other for other in others)), ROOT)

    @cached_property
    def _below(self) -> dict[str, list[ObjectClass]]:
        below: dict[str, list[ObjectClass]] = {}
        for entry in self.targets:
            for name in self.lineage(entry.name):
                below.setdefault(name, []).append(entry)
        return below

    @cached_property
    def _parents(self) -> frozenset[str]:
        return frozenset(name for line in self._lineages.values() for name in line[1:])

    def _check_ids(self) -> None:
        owners: dict[int, str] = {}
        for entry in self.classes:
            if entry.id and owners.setdefault(entry.id, entry.name) != entry.name:
                raise LabelwrightError(
                    f"Classes {owners[entry.id]!r} and {entry.name!r} both have id {entry.id}. "
                    "Remove the `id` of the newer one."
                )

    def _climb(self, entry: ObjectClass) -> tuple[str, ...]:
        line = [entry.name]
        parent = entry.parent
        while parent:
            declared = self.find(parent)
            name = declared.name if declared else self._spellings[name_key(parent)]
            if name in line:
                raise LabelwrightError(
                    f"Class {name!r} is its own ancestor ({' > '.join([*line, name])}). "
                    "Remove one `parent`."
                )
            line.append(name)
            parent = declared.parent if declared else None
        return tuple(line)
