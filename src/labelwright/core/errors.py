"""Errors that the user can act on. Each message is one line: the file, the value, the remedy."""

from collections.abc import Iterable


class LabelwrightError(Exception):
    """An error that stops the command. Its message says why, and what to do."""


class ImageError(LabelwrightError):
    """An error in reading one image. A job lists the image as failed and goes on."""


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short so that the message stays one readable line."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most} more"


def one_line(error: BaseException) -> str:
    """The first line of a library's error, which is the part that names the cause."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def check_choice(what: str, value: str, choices: Iterable[str]) -> None:
    """Refuse a value that is not among the choices, and list those."""
    valid = list(choices)
    if value not in valid:
        raise LabelwrightError(f"Unknown {what} {value!r}. Choose from: {listed(valid, 30)}.")


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as `1 box` or `1,200 boxes`."""
    plural = "es" if noun.endswith(("x", "s")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"
