"""`find`: search and filter a project's items without a browser."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

import polars as pl

from labelwright.browse.actions import ActionResult, Order, act, targets_of, undo
from labelwright.browse.browser import Browser, Selected
from labelwright.browse.messages import MOST_TEXT, Query, View
from labelwright.browse.tables import OWN, SEPARATOR
from labelwright.browse.visible import Visible
from labelwright.classification.kind import Classification
from labelwright.core import storage
from labelwright.core.attributes import from_text
from labelwright.core.boxes import CORNERS
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_text, resolved
from labelwright.core.progress import Progress
from labelwright.detection.tracks.review import PYTHON
from labelwright.sources.rows.protocol import TEXT
from labelwright.store.actions import ActionKind
from labelwright.store.workspace import open_workspace

SEARCH_LIMIT = 50
"""A search by meaning ranks every item, so by default it gives only this many."""
MOST_UNASKED = 50
"""An action on more items than the command lists needs `--yes`."""
_SHORTEST_ID = 8


@dataclass(frozen=True)
class FindOptions:
    """What `find` was asked for."""

    text: str = ""
    like: str = ""
    where: str = ""
    sort: str = ""
    view: str | None = None
    limit: int | None = None
    queue: bool = False
    confirm: bool = False
    reject: bool = False
    rename: str | None = None
    exclude: bool = False
    include: bool = False
    split: str | None = None
    undo: bool = False
    yes: bool = False
    reviewer: str = PYTHON

    @property
    def asked(self) -> list[tuple[ActionKind, str | None]]:
        """The bulk actions that were asked for, each with its class or split."""
        given = {kind: getattr(self, kind) for kind in get_args(ActionKind)}
        return [
            (kind, None if value is True or (kind, value) == ("split", "auto") else value)
            for kind, value in given.items()
            if value not in (None, False)
        ]


@dataclass(frozen=True)
class FindResult(Displayable):
    """The items that `find` found."""

    items: list[dict[str, Any]]
    """Best first. Each has `id`, `name`, `source_path`, `score`, `doubt`, `status` and `split`;
    and its matching `boxes`, or a row's `class`, `confidence`, `state` and `text`. A multi-label
    row's `class` is a list, as are its `absent` and `unknown`."""
    view: View
    total: int
    """How many of the view's entries match, whatever the limit."""
    queued: int
    notes: list[str]
    action: ActionResult | None = None
    """What was done to them, or undone."""


def find(root: Path, options: FindOptions, progress: Progress) -> FindResult:
    """Run one query, after making the embeddings that it needs, and act on its results."""
    if len(asked := [kind for kind, _ in options.asked] + ["undo"] * options.undo) > 1:
        raise LabelwrightError(f"Give only one of {listed(f'--{kind}' for kind in asked)}.")
    if options.undo:
        return _undo(root, options)
    if options.limit is not None and options.limit < 1:
        raise LabelwrightError(f"--limit must be 1 or more, not {options.limit}.")
    if max(len(options.text), len(options.sort)) > MOST_TEXT:
        raise LabelwrightError(f"A search or a sort can have at most {MOST_TEXT:,} characters.")
    check_choice("view", options.view or "images", get_args(View))
    with closing(Browser(root, progress=progress)) as browser:
        visible, notes, limit = browser.current(), [], options.limit
        like, example = _example(visible, options.like) if options.like else ("", None)
        view = cast(View, options.view or ("rows" if visible.record.of_rows else "images"))
        query = Query(
            view=view, where=options.where, text=options.text, like=like, sort=options.sort
        )
        if options.include:
            query = query.model_copy(update={"facets": {"excluded": ["true"]}})
        if browser.needs_model(query, example):
            limit = limit or SEARCH_LIMIT
            if unreadable := browser.embed(query):
                notes.append(
                    f"Images that could not be read, and were not searched: {len(unreadable)}."
                )
        selected = browser.select(query, limit, example=example)
    if count := len(visible.marks.blind):
        notes.append(f"Items that show no labels until a blind audit is done: {count}.")
    action = _act(root, options, selected) if options.asked else None
    queued, notes = (
        action.items if action and options.queue else 0,
        [*notes, *(action.notes if action else ())],
    )
    return FindResult(_records(selected), view, selected.total, queued, notes, action)


def _undo(root: Path, options: FindOptions) -> FindResult:
    if options != FindOptions(undo=True, yes=options.yes, reviewer=options.reviewer):
        raise LabelwrightError("--undo takes back the last action as a whole, so give no search.")
    with open_workspace(root, "read") as workspace:
        view: View = "rows" if Classification.holds(workspace) else "images"
        return FindResult([], view, 0, 0, [], undo(workspace, options.reviewer))


def _example(visible: Visible, like: str) -> tuple[str, Path | None]:
    """The item that `--like` names, or else an image file outside the project."""
    items, path = visible.items, resolved(Path(like).expanduser())
    if (same := items.filter(pl.col("path") == as_text(path))).height:
        return same["item"][0], None
    if visible.record.of_rows and (same := items.filter(name=like)).height:
        return same["item"][0], None
    if storage.is_there(path):
        return "", path
    is_named = ("/" + pl.col("path")).str.ends_with(f"/{like}") | (pl.col("name") == like)
    is_named |= pl.col("item").str.starts_with(like) & (len(like) >= _SHORTEST_ID)
    if (same := items.filter(is_named)).height > 1:
        raise LabelwrightError(
            f"{like} could be any of {listed(same['name'], 5)}. Give more of its path."
        )
    if same.is_empty():
        raise LabelwrightError(f"{like} is neither an image file nor an item of the project.")
    return same.item(0, "item"), None


def _records(selected: Selected) -> list[dict[str, Any]]:
    items, rounded = selected.items, pl.selectors.float().cast(pl.Float64).round(4)
    of_rows = "class" in items
    common: list[str | pl.Expr] = [
        "name",
        pl.col("path").alias("source_path"),
        "score",
        "doubt",
        "status",
        "split",
    ]
    if of_rows:
        text = pl.col(OWN + TEXT) if OWN + TEXT in items else pl.lit(None, pl.String)
        own: list[str | pl.Expr] = ["class", "confidence", "state", text.alias(TEXT)]
        if "absent" in items:
            lists = pl.col("class", "absent", "unknown").cast(pl.String).str.split(SEPARATOR)
            own[0] = lists.fill_null([])
        return (
            items.select(pl.col("name").alias("id"), *common, *own).with_columns(rounded).to_dicts()
        )
    boxes, told = defaultdict(list), ("confidence", "state", "origin", "text", "track")
    named = [name for name in selected.boxes.columns if name.startswith(OWN)]
    for box in selected.boxes.with_columns(rounded).iter_rows(named=True):
        record = {"class": box["class"], "box": [box[edge] for edge in CORNERS]}
        record |= {name: box[name] for name in told}
        values = {n.removeprefix(OWN): from_text(box[n]) for n in named if box[n] is not None}
        extras = {name: box.get(name) for name in ("mask_by", "angle")} | {"attributes": values}
        record |= {name: value for name, value in extras.items() if value not in (None, {})}
        boxes[box["item"]].append(record)
    records = items.select(pl.col("item").alias("id"), *common).with_columns(rounded).to_dicts()
    return [record | {"boxes": boxes[record["id"]]} for record in records]


def _act(root: Path, options: FindOptions, selected: Selected) -> ActionResult:
    ((kind, value),) = options.asked
    order = Order(kind, options.reviewer, PYTHON, selected.answers, value)
    targets = targets_of(selected)
    with open_workspace(root, "read") as workspace:
        if len(targets) > MOST_UNASKED and kind != "queue" and not options.yes:
            planned = act(workspace, order, targets, dry_run=True)
            if max(planned.items, planned.tracks) > MOST_UNASKED:
                raise LabelwrightError(
                    f"--{kind} would change {planned.what}, so nothing was done. Add --yes to go "
                    "ahead; `labelwright find --undo` takes it back."
                )
        return act(workspace, order, targets)
