"""Options that several verbs share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from labelwright.core.errors import LabelwrightError

HERE = Path()


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    """A command-line option, whose help text states its own default."""
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


Folder = Annotated[
    Path, option("The project's folder. Default: here.", "--project", "-p", metavar="DIR")
]
AsJson = Annotated[bool, option("Print one JSON object.", "--json")]
Classes = Annotated[str | None, option("The classes to label, in order.", metavar="a,b")]
OnlyClasses = Annotated[str | None, option("Only these classes.", metavar="a,b")]
Tasks = Annotated[
    str | None, option("Only these tasks' classes.", "--tasks", "--task", metavar="a,b")
]
Datasets = Annotated[str | None, option("Only these datasets' images.", metavar="a,b")]
Only = Annotated[str | None, option("Only human, or only machine, labels.", metavar="WHO")]
Mapping = Annotated[
    list[str] | None, option("Rename or merge classes.", "--map", metavar="van=car")
]
Images = Annotated[Path | None, option("Where a label file's images are.", metavar="DIR")]
Encoding = Annotated[
    str | None,
    option("The encoding of the files read, such as cp1252. Default: utf-8.", metavar="NAME"),
]
Run = Annotated[int | None, option("A run's number. Default: the latest.", metavar="N")]
Fps = Annotated[
    float | None,
    option("Frames per second to take from videos. Default, or 0: all.", "--fps", metavar="N"),
]
IsSequence = Annotated[bool, option("Treat each folder as the frames of one clip.", "--sequence")]
GroupBy = Annotated[
    str | None,
    option(
        "Keep images together in splits: `folder`, or a regular expression whose match in the "
        "name is the group.",
        metavar="HOW",
    ),
]
Executor = Annotated[
    str | None, option("Where the models run: local (default) or ray. Not saved.", metavar="NAME")
]
Threshold = Annotated[
    str | None,
    option("The lowest score of an exported box: 0.3, car=0.3,person=0.2 or auto.", metavar="T"),
]


def passed_on(arguments: dict[str, Any], *apart: str) -> dict[str, Any]:
    """The entries of a command's `locals()` that its `Project` method takes by the same name."""
    return {k: v for k, v in arguments.items() if k not in ("project", "json", *apart)}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"labelwright {version('labelwright')}")
        raise typer.Exit


def version_option(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """The options that come before a verb, which Typer takes from this signature."""


def has_terminal() -> bool:
    """Whether somebody watches the command, and can stop it."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stdout))


def has_desktop() -> bool:
    """Whether there is a desktop. Without one, Python would start a text browser here."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())


def thresholds(text: str | None) -> float | dict[str, float] | None:
    """The thresholds that a text gives: one for all classes, one each, or None for `auto`."""
    if text is None or text.strip().lower() == "auto":
        return None
    if "=" not in text:
        return number(text)
    pairs = (part.rpartition("=") for part in text.split(",") if part.strip())
    return {name.strip(): number(value) for name, _, value in pairs}


def number(text: str) -> float:
    """The number that an option's text gives."""
    try:
        return float(text)
    except ValueError as error:
        raise LabelwrightError(f"{text!r} is not a number. Write it as 0.3.") from error
