"""Fill the generated regions of the reference pages: `python docs/generate.py`.

A region runs from `<!-- generated: WHAT -->` to `<!-- end -->`. WHAT is `formats`, or
`labelwright` and a verb, whose usage and options are taken from the command line itself.
"""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from typer.main import get_command

from labelwright import formats
from labelwright.cli import app

PAGES = [Path(__file__).parent / "reference" / name for name in ("command-line.md", "formats.md")]
_REGION = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.S)
_ON_EVERY_VERB = ("--project", "--json")


def regenerated(page: str) -> str:
    """The text of a page, with every generated region brought up to date."""

    def fill(region: re.Match[str]) -> str:
        blocks = _formats() if region[2] == "formats" else _verb(region[2])
        return region[1] + "\n" + "".join(f"{block}\n\n" for block in blocks) + region[3]

    return _REGION.sub(fill, page)


def _verb(words: str) -> Iterator[str]:
    command: Any = get_command(app)
    for word in words.split()[1:]:
        command = command.commands[word]
    arguments = [one for one in command.params if not one.opts[0].startswith("-")]
    usage = " ".join([words, *map(_usage, arguments)])
    yield f"`{usage}`: {' '.join(command.help.split())}"
    shown = [one for one in command.params if one.opts[0] not in _ON_EVERY_VERB]
    if shown:
        rows = [(_usage(one) if one in arguments else _flags(one), one.help) for one in shown]
        yield _table(("Option", "Meaning"), [(f"`{name}`", text) for name, text in rows])
    for name in getattr(command, "commands", {}):
        yield from _verb(f"{words} {name}")


def _usage(argument: Any) -> str:
    name = argument.name.upper() + "..." * (argument.nargs != 1)
    return str(name if argument.required else f"[{name}]")


def _flags(option: Any) -> str:
    return f"{', '.join([*option.opts, *option.secondary_opts])} {option.metavar or ''}".strip()


def _formats() -> Iterator[str]:
    """Formats that can hold the same things share a row."""
    columns = {
        "Unknown": "keeps_unknown",
        "Ignore regions": "keeps_ignore",
        "Weights": "keeps_weights",
        "All masks": "keeps_masks",
        "Score, state, text": "keeps_details",
        "Whole tracks": "keeps_tracks",
    }
    alike: dict[tuple[str, ...], list[str]] = {}
    read_only: list[str] = []
    built_in = distribution("labelwright").entry_points.select(group="labelwright.formats")
    for name in sorted(built_in.names):
        format = formats.get(name)
        cells = tuple("yes" if getattr(format, flag) else "" for flag in columns.values())
        (alike.setdefault(cells, []) if format.write else read_only).append(f"`{name}`")
    rows = [(", ".join(names), *cells) for cells, names in alike.items()]
    yield _table(("Read and written", *columns), rows)
    yield f"Only read: {', '.join(read_only)}."


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *lines])


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(regenerated(path.read_text("utf-8")), "utf-8")
