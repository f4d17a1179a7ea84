"""People's work on rows that have changed or gone. It is kept, and counts again if they return."""

from dataclasses import dataclass, field

import polars as pl

from labelwright.classification.contents import keyed, row_state, tables
from labelwright.classification.matching import WORDS
from labelwright.core.errors import listed
from labelwright.store.workspace import Workspace

_MOST_NAMED, _EXCERPT = 5, 40


@dataclass(frozen=True)
class SetAside:
    """The rows whose answers, labels or votes are not in use."""

    names: list[str] = field(default_factory=list)
    """The id that each last had."""
    notes: list[str] = field(default_factory=list)


def set_aside(workspace: Workspace) -> SetAside:
    """The rows that are set aside, except those that were edited and then labelled again."""
    known = row_state(workspace).scan("known")
    gone = known.filter(~pl.col("here"), pl.col("twin").is_null()).collect()
    if gone.is_empty():
        return SetAside()
    labelled = [
        workspace.answers.items(),
        *(
            keyed(workspace, table, "labels")["id"]
            for table in tables(workspace).all("human", "gold")
        ),
    ]
    voted = [keyed(workspace, one, "labels")["id"] for one in tables(workspace).all("votes")]
    has_label, has_vote = (
        pl.col("key").is_in(pl.concat([gone["key"][:0], *keys]).implode())
        for keys in (labelled, voted)
    )
    redone = known.filter("here", has_label | has_vote).select("id", since="born", again=has_label)
    gone = gone.filter(has_label | has_vote).join(
        redone.collect(), "id", "left", maintain_order="left"
    )
    superseded = (pl.col("since") >= pl.col("left")) & (pl.col("again") | ~has_label)
    gone = gone.filter(~superseded.fill_null(False))
    if gone.is_empty():
        return SetAside()
    texts = gone.get_column(WORDS, default=pl.Series([None] * gone.height))
    rows = [_described(*row) for row in zip(gone["id"], texts, strict=True)]
    note = (
        f"Rows that have changed or gone since they were labelled: {listed(rows, _MOST_NAMED)}. "
        "Their labels are set aside, and count again if the content returns."
    )
    return SetAside(gone["id"].unique(maintain_order=True).to_list(), [note])


def _described(id: str, text: str | None) -> str:
    if not text:
        return id
    return f"{id} (was {text[:_EXCERPT] + '…' * (len(text) > _EXCERPT)!r})"
