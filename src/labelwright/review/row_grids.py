"""Grids of rows that the machine gives one class, which a person confirms a page at a time."""

from collections import Counter
from itertools import islice

import polars as pl

from labelwright.browse.row_reader import RowReader
from labelwright.classification.contents import tables
from labelwright.classification.human_labels import with_people
from labelwright.classification.labels import NONE_OF_THESE, CurrentLabels
from labelwright.classification.presence import classes_in, is_multi_label, signed_labels
from labelwright.review.dealing import Dealing
from labelwright.review.items import GridItem, Tile
from labelwright.review.leases import held_as
from labelwright.review.messages import Ticket
from labelwright.sources.rows.protocol import IMAGE, TEXT
from labelwright.store.answers import NO_QUEUE
from labelwright.store.workspace import Workspace

LEAST_TO_CHECK_WITH = 20
"""With fewer labelled rows than this, a reviewer would recognise the honeypots."""
_IMAGES_A_PAGE, _TEXTS_A_PAGE = 30, 24
# A tile shows this much of a text in full.
_MOST_CHARACTERS = 170
_ROWS_TO_JUDGE_BY = 1000
_NO_CLASS = ""


def suits_a_grid(workspace: Workspace) -> bool:
    """Whether the rows have been labelled, and are mostly images or short texts."""
    scans = [table.scan("rows").head(_ROWS_TO_JUDGE_BY) for table in tables(workspace).all()]
    shown = [scan.collect() for scan in scans if {TEXT, IMAGE} & set(scan.collect_schema())]
    if not (shown and workspace.runs.latest()):
        return False
    rows = pl.concat(_contents(part) for part in shown)
    return bool(2 * rows["fits"].sum() >= rows.height)


def _contents(rows: pl.DataFrame) -> pl.DataFrame:
    text, image = (pl.col(c) if c in rows else pl.lit(None, pl.String) for c in (TEXT, IMAGE))
    is_short = (text.str.len_chars() <= _MOST_CHARACTERS).fill_null(image.is_not_null())
    return rows.select(item="id", text=text, has_image=image.is_not_null(), fits=is_short)


class RowGrids:
    """The latest run's guesses that fit a tile, and which of them people have checked."""

    def __init__(self, workspace: Workspace) -> None:
        self._version = workspace.answers.version()
        current, self._is_multi = CurrentLabels(workspace), is_multi_label(workspace)
        labels, self._names = current.standing.rename({"id": "item"}), current.classes
        if names := classes_in(labels):
            guesses = pl.concat(
                labels.select("item", name=pl.lit(name), score=f"p_{name}") for name in names
            ).filter(pl.col("score") > 0.5)
        else:
            name = pl.when(reason=NONE_OF_THESE).then(pl.lit(_NO_CLASS)).otherwise("label")
            guesses = labels.select("item", "score", name=name).drop_nulls("name")
        guesses = guesses.join(_contents(current.rows).filter("fits").drop("fits"), "item")
        # In no order of confidence, so that a page is a fair sample for the machine to learn from.
        self._guesses = self._checked(workspace, guesses).sort(pl.col("item").hash(), "name")
        has_texts = self._guesses["text"].count() > 0
        self._size = _TEXTS_A_PAGE if has_texts else _IMAGES_A_PAGE

    def progress(self, dealing: Dealing) -> tuple[int, int]:
        """How many of the guesses people have checked, and how many there are to check."""
        guesses = self._allowed(dealing)
        return int(guesses["done"].sum()), guesses.height

    def next(self, dealing: Dealing, honeypot_share: float) -> GridItem | None:
        """A page of the class that the reviewer prefers, or else of the least checked one."""
        guesses, lease = self._allowed(dealing), dealing.lease
        queues = {task.item: task.queue for task in dealing.workspace.queues.waiting()}
        open_rows = guesses.filter(~pl.col("done"))
        left = dict(open_rows["name"].value_counts().rows())
        seen = Counter(dict(guesses.filter("done")["name"].value_counts().rows()))
        seen.update(key[3] for key in lease.dealt if isinstance(key, tuple) and len(key) == 5)
        names = [name for name in (*self._names, _NO_CLASS) if name in left]
        for name in sorted(names, key=lambda n: (n != lease.prefers, not n, seen[n] // self._size)):
            own = open_rows.filter(name=name)
            own = own.sort(~pl.col("item").is_in(list(queues)), maintain_order=True)
            rows = (
                (row, ticket)
                for row in own.iter_rows(named=True)
                if dealing.leases.is_free(
                    lease, held_as(ticket := self._ticket(dealing, row, queues)), 1
                )
            )
            page = sorted(islice(rows, self._size), key=lambda pair: -(pair[0]["score"] or 0))
            if not page:
                continue
            tiles = [_tile(dealing, row, ticket) for row, ticket in page]
            if name and len(page) > 1 and lease.chance.random() < honeypot_share:
                tiles = self._with_honeypot(dealing, tiles, guesses.filter("done"), name)
            return GridItem(
                key=f"grid:{dealing.seals.sign(name + ''.join(row['item'] for row, _ in page))}",
                title=f"Grid of {name or 'none of these'}",
                classes=self._names,
                name=name or None,
                tiles=tiles,
                multi_label=self._is_multi,
                left=[(one, left[one]) for one in names],
            )
        return None

    def _ticket(self, dealing: Dealing, row: dict[str, str], queues: dict[str, int]) -> Ticket:
        """An answer on one class of a multi-label row leaves the row's task waiting."""
        queue = NO_QUEUE if self._is_multi else queues.get(row["item"], NO_QUEUE)
        kind = "correction" if queue == NO_QUEUE else "item"
        return dealing.ticket(kind, queue, row["item"], name=row["name"] or None)

    def _allowed(self, dealing: Dealing) -> pl.DataFrame:
        """The guesses that may be shown: not of rows that must be answered blind, or alone."""
        workspace = dealing.workspace
        if changed := workspace.answers.changed_since(self._version):
            is_changed = self._guesses["item"].is_in(
                list(RowReader(workspace).with_copies(changed))
            )
            again = self._checked(workspace, self._guesses.filter(is_changed).drop("gold", "done"))
            self._guesses = self._guesses.with_columns(
                self._guesses[flag].clone().scatter(is_changed.arg_true(), again[flag])
                for flag in ("gold", "done")
            )
        self._version = max(self._version, dealing.version)
        apart = {task.item for task in workspace.queues.waiting() if task.overlap > 1}
        barred = RowReader(workspace).with_copies(apart | workspace.queues.hidden_items())
        barred.update(workspace.actions.excluded())
        return self._guesses.filter(~pl.col("gold"), ~pl.col("item").is_in(list(barred)))

    def _checked(self, workspace: Workspace, guesses: pl.DataFrame) -> pl.DataFrame:
        """The guesses, with whether each is `gold`, and is `done` with: judged or disputed."""
        people = with_people(workspace, guesses.select(id=pl.col("item").unique()))
        rows = people.select("gold", item="id", done=pl.col("judged") | pl.col("disputed"))
        guesses = guesses.join(rows, "item", "left", maintain_order="left")
        if not (self._is_multi and self._names):
            return guesses
        judged = signed_labels(people, self._names, "human").rename({"id": "item", "label": "name"})
        guesses = guesses.join(judged, ["item", "name"], "left", maintain_order="left")
        return guesses.with_columns(pl.col("done") | pl.col("present").is_not_null()).drop(
            "present"
        )

    def _with_honeypot(
        self, dealing: Dealing, tiles: list[Tile], done: pl.DataFrame, name: str
    ) -> list[Tile]:
        """The tiles, and among them a row that someone else has said is not of this class."""
        lease, workspace = dealing.lease, dealing.workspace
        checked = dealing.leases.checked[lease.reviewer]
        met = [*checked, *workspace.answers.reviewed_by(lease.reviewer)]
        met += [tile.ticket.item for tile in tiles]
        rows = done.filter(~pl.col("item").is_in(met)).unique("item", maintain_order=True)
        people = with_people(workspace, rows.select(id="item"))
        is_other = ~people[f"human_{name}"] if self._is_multi else people["human"] != name
        if (rows := rows.filter(is_other)).height < LEAST_TO_CHECK_WITH:
            return tiles
        row = rows.row(lease.chance.randrange(rows.height), named=True)
        checked.add(row["item"])
        ticket = dealing.ticket("correction", NO_QUEUE, row["item"], name=name)
        kept = tiles[: self._size - 1]
        kept.insert(lease.chance.randrange(len(kept) + 1), _tile(dealing, row, ticket, True))
        return kept


def _tile(dealing: Dealing, row: dict[str, str], ticket: Ticket, honeypot: bool = False) -> Tile:
    sealed = dealing.seals.sealed(ticket, honeypot=honeypot)
    return Tile(ticket=sealed, text=row["text"], has_image=bool(row["has_image"]))
