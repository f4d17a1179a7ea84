"""What `classes` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labelwright.cli.printing import say, table
from labelwright.cli.summaries.common import say_notes, summary

if TYPE_CHECKING:
    from labelwright.verbs.classes import ClassList

_MOST_AFTER_A_CHANGE = 30


@summary
def _classes(result: ClassList) -> None:
    if result.done:
        say(result.done, "bold")
    if not result.classes:
        say("The project has no classes. Name some with `labelwright init --classes a,b`.")
    elif not result.done or len(result.classes) <= _MOST_AFTER_A_CHANGE:
        rows = (
            (c.name, c.parent or "", ", ".join(c.aliases), str(c.id), c.human, c.gold, c.machine)
            for c in result.classes
        )
        table(("class", "parent", "aliases", "id", "human", "gold", "machine"), rows, 3)
    say_notes(result.notes)
    if result.changes:
        say(f"`labelwright classes undo` takes back: {result.changes[-1]}")
