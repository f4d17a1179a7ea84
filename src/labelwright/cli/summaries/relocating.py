"""What `relocate` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labelwright.cli.printing import counted, say
from labelwright.cli.summaries.common import say_notes, summary

if TYPE_CHECKING:
    from labelwright.ingest.relocate import Relocated


@summary
def _(result: Relocated) -> None:
    say(f"Images that were in {result.old} are now read from {result.new}.", "bold")
    say(f"The project has {counted(result.pictures, 'image')}; {result.missing} are missing.")
    say_notes(result.notes)
