"""What was sent to another tool, kept in `sent.json` so that its answers can be understood."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from labelwright.core.files import replacing
from labelwright.store.answers import Mark

KEY_LENGTH = 16
"""How many hexadecimal digits in a sent image's name say which `SentImage` it is."""


class SentImage(BaseModel, frozen=True, defer_build=True):
    """One image of one batch, as people were shown it."""

    item: str
    queue: int | None = None
    """None in a record of format 6, which has only the item and its boxes."""
    classes: tuple[str, ...] = ()
    """The classes that people were asked about."""
    ontology: int = 0
    """The version of the ontology that its class names belong to."""
    boxes: tuple[Mark, ...] = ()
    """The suggestions."""


_FILE = TypeAdapter(dict[str, SentImage | list[Mark]])


def sent_images(data: Path) -> dict[str, SentImage]:
    """Everything that the project whose data folder this is has sent, by key."""
    path = data / "sent.json"
    records = _FILE.validate_json(path.read_bytes()) if path.exists() else {}
    return {
        key[:KEY_LENGTH]: SentImage(item=key, boxes=tuple(one)) if isinstance(one, list) else one
        for key, one in records.items()
    }


def remember_sent(data: Path, images: Mapping[str, SentImage]) -> None:
    """Add these to the record."""
    content = _FILE.dump_json({**sent_images(data), **images}, exclude_defaults=True)
    with replacing(data / "sent.json") as draft:
        draft.write_bytes(content)
