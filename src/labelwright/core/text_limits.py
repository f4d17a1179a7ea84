"""How large label files, tables and settings may be, and how far they may expand."""

from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML, events

# Some ten times the boxes of the largest public sets.
MAX_BYTES = {"label file": 16 * 10**9, "table": 64 * 10**9, "YAML file": 16 * 10**6}
MAX_DEPTH = 100
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels. Check the file."
MAX_YAML_VALUES = 1_000_000
MAX_LINE = 256 * 10**6
MAX_SHEET_CELLS = 200_000_000
# Sparse votes pack about 100 to 1. Only one byte repeated gets near 1,000.
MAX_EXPANSION, FREE_EXPANSION = 500, 200 * 10**6
MAX_ZIP_ENTRIES, MAX_ZIP_BYTES = 1_000_000, 200 * 10**9


class PastLimit(ValueError):
    """An input that is past a limit. The reader adds the file's name to the message."""


def check_size(size: int, kind: str) -> None:
    """Refuse a label file, table or YAML file that is larger than its limit."""
    if size > (most := MAX_BYTES[kind]):
        limit = f"{most // 10**9} GB" if most >= 10**9 else f"{most // 10**6} MB"
        raise PastLimit(f"larger than the limit of {limit} for a {kind}. Split it.")


def check_depth(depth: int) -> None:
    """Refuse nesting that is deeper than MAX_DEPTH."""
    if depth > MAX_DEPTH:
        raise PastLimit(TOO_DEEP)


def check_expansion(packed: int, unpacked: int) -> None:
    """Refuse a compressed table that unpacks to too many bytes."""
    check_size(unpacked, "table")
    if unpacked > max(FREE_EXPANSION, MAX_EXPANSION * packed):
        raise PastLimit(
            f"unpacks past the limit of {MAX_EXPANSION} times its size. If it is sound, "
            "save it uncompressed, as CSV."
        )


def check_archive(packed: int, sizes: Sequence[int]) -> None:
    """Refuse a ZIP file of `packed` bytes, by the sizes that its entries unpack to."""
    if len(sizes) > MAX_ZIP_ENTRIES:
        limit = f"holds more than the limit of {MAX_ZIP_ENTRIES:,} entries"
    elif sum(sizes) > MAX_ZIP_BYTES:
        limit = f"unpacks past the limit of {MAX_ZIP_BYTES // 10**9} GB"
    elif sum(sizes) > max(FREE_EXPANSION, MAX_EXPANSION * packed):
        limit = f"unpacks past the limit of {MAX_EXPANSION} times its size"
    else:
        return
    raise PastLimit(f"{limit}. If it is sound, unzip it yourself and give the folder.")


def yaml_within_limits(file: Path) -> bytes:
    """A YAML file's content, once it is known to be within the limits."""
    check_size(file.stat().st_size, "YAML file")
    check_yaml(content := file.read_bytes())
    return content


def check_yaml(content: str | bytes) -> None:
    """Refuse YAML that is too deep, or too large once its aliases are expanded."""
    count = 0.0
    sizes: dict[str | None, float] = {}
    opened: list[tuple[str | None, float]] = []
    for event in YAML(typ="base").parse(content):
        if isinstance(event, events.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = float("inf")  # Until it closes, an alias to it has no end.
            check_depth(len(opened))
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        count += sizes.get(event.anchor, 1) if isinstance(event, events.AliasEvent) else 1
        if count > MAX_YAML_VALUES:
            raise PastLimit(
                f"holds more than the limit of {MAX_YAML_VALUES:,} values, with its aliases "
                "written out. Shorten it."
            )
