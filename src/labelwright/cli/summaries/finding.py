"""What `find` prints."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from labelwright.cli.printing import counted, say, table
from labelwright.cli.summaries.common import say_notes, summary
from labelwright.core.errors import listed

if TYPE_CHECKING:
    from labelwright.browse.find import FindResult

_MOST_LINES, _MOST_CHARACTERS = 50, 80


@summary
def _(result: FindResult) -> None:
    if not result.action or not result.action.undone:
        _say_found(result)
    if result.queued:
        say(f"Queued {result.queued:,}.")
    elif action := result.action:
        say(action.summary + " `labelwright find --undo` takes it back." * bool(action.request))
    say_notes(result.notes)


def _say_found(result: FindResult) -> None:
    items, found = result.items, counted(result.total, result.view.removesuffix("s"))
    of_rows = result.view == "rows"
    if items:
        figure = "doubt" if items[0]["score"] is None else "score"
        heads = ("Row", "Text", "Class") if of_rows else ("Image", "Labels")
        describe = _row if of_rows else _image
        lines = ((*describe(item), item[figure]) for item in items[:_MOST_LINES])
        table((*heads, figure.capitalize()), lines, len(heads))
    shown = min(len(items), _MOST_LINES)
    if result.view in ("crops", "tracks"):
        say(f"Found {found}; {counted(shown, 'image')} shown.", "bold")
    else:
        say(
            f"Found {found}{f'; the first {shown} are shown' if shown < result.total else ''}.",
            "bold",
        )
    if len(items) > shown:
        say(f"--json lists all {len(items):,}.")


def _image(item: dict[str, Any]) -> tuple[str, str]:
    classes = Counter(box["class"] or "ignore region" for box in item["boxes"])
    labels = listed((f"{count} {name}" for name, count in classes.most_common()), 4)
    return item["name"], labels or _without_label(item)


def _row(item: dict[str, Any]) -> tuple[str, str, str]:
    text = " ".join(str(item["text"] or item["source_path"] or "").split())
    cut = text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 3]}..."
    label = ", ".join(item["class"]) if "absent" in item else item["class"]
    return item["id"], cut, label or _without_label(item)


def _without_label(item: dict[str, Any]) -> str:
    return f"({item['status']})" if item["status"] in ("blind", "unlabelled") else "none"
