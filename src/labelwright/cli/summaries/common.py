"""What all summaries share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from labelwright.annotations.next_steps import Step
from labelwright.cli.printing import counted, say, say_some
from labelwright.core.items import Failure
from labelwright.methods.intervals import Estimate

Result = TypeVar("Result")
Summary = Callable[[Result], Step | None]
_SUMMARIES: dict[str, Summary[Any]] = {}


def summary(show: Summary[Result]) -> Summary[Result]:
    """Register a function as the summary of the class of its `result`.

    It returns a step if the result itself calls for one, whatever the project's state.
    The class is known by its name, so that no other verb is imported."""
    name = show.__annotations__["result"].rpartition(".")[2]
    if _SUMMARIES.setdefault(name, show) is not show:
        raise TypeError(f"Two summaries are registered for {name}.")
    return show


def summarise(result: object) -> Step | None:
    """Print the summary that is registered for a result's class, and return its own step."""
    for kind in type(result).__mro__:
        if kind.__name__ in _SUMMARIES:
            return _SUMMARIES[kind.__name__](result)
    raise TypeError(f"No summary is registered for {type(result).__name__}.")


def interval(value: Estimate) -> str:
    """An estimate with its interval, as text."""
    if value.estimate is None or value.low is None or value.high is None:
        return "n/a"
    return f"{value.estimate:.2f} ({value.low:.2f}-{value.high:.2f})"


def say_failures(failures: Sequence[Failure]) -> None:
    """Print the images that failed, each with its reason."""
    if failures:
        say(f"{counted(len(failures), 'image')} failed:", "red")
        say_some([f"{failure.path}: {failure.reason}" for failure in failures])


def say_notes(notes: Sequence[str]) -> None:
    """Print each note."""
    for note in notes:
        say(note, "yellow")
