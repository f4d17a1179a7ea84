"""Keep each row's key with its content, as tables are added, replaced and removed."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl

from labelwright.classification.matching import (
    PIXELS,
    comparable,
    content_columns,
    content_of,
    match,
    twins,
)
from labelwright.core.errors import ImageError
from labelwright.core.files import as_path
from labelwright.core.identity import pixel_id
from labelwright.core.items import content_id
from labelwright.core.ontology import name_key
from labelwright.core.progress import Progress, silent
from labelwright.pipeline.devices import usable_cores
from labelwright.sources.rows.protocol import IMAGE
from labelwright.store.row_states import PARTS, RowState
from labelwright.store.row_tables import StoredTable

BY_BYTES = "bytes "
"""Starts what stands in for the pixels of an image that is known only by its file's id."""
_MOST_DECODERS = 8


def shown_parts(
    tables: Sequence[StoredTable], hidden: Collection[str], state: RowState, only: str | None = None
) -> list[pl.DataFrame]:
    """Each table's rows under their present ids, or one row, without the `hidden` columns."""
    spellings: dict[str, str] = {}
    parts = []
    for table in tables:
        rows = table.scan("rows")
        shown = [c for c in rows.collect_schema() if c == "id" or name_key(c) not in hidden]
        rows = rows.select(shown).rename({c: spellings.setdefault(name_key(c), c) for c in shown})
        old, new = state.scan("placed").filter(table=table.key).drop("table").collect()
        if len(old):
            rows = rows.with_columns(pl.col("id").replace(old, new)).drop_nulls("id")
        parts.append((rows if only is None else rows.filter(id=only)).collect())
    # Rows keep the order of the tables that describe them, not of the votes that mention them.
    return sorted(parts, key=lambda part: part.width == 1)


def merged(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The parts merged into one row for each id. A later table's value replaces an earlier one."""
    rows = pl.concat([pl.DataFrame(schema={"id": pl.String}), *parts], how="diagonal_relaxed")
    if len(parts) > 1:
        rows = rows.group_by("id", maintain_order=True).agg(pl.all().last(ignore_nulls=True))
    return rows


def with_images(
    state: RowState, root: Path, images: pl.Series, progress: Progress = silent
) -> RowState:
    """The state with the pixel ids of these files. Only new and changed files are decoded."""
    names = images.drop_nulls().unique(maintain_order=True)
    stamps = pl.Series("stamp", [_stamp(root / as_path(name)) for name in names], pl.String)
    held = state.read("images")
    stale = pl.DataFrame([names.alias("image"), stamps]).join(held, ["image", "stamp"], "anti")
    if stale.is_empty():
        return state
    paths, pixels = [root / as_path(name) for name in stale["image"]], []
    with ThreadPoolExecutor(min(usable_cores(), _MOST_DECODERS)) as decoders:
        for found in decoders.map(_pixels, paths):
            pixels.append(found)
            progress("Reading images", len(pixels), len(paths))
    read = stale.with_columns(pixels=pl.Series(pixels, dtype=pl.String))
    state = state.changed(images=pl.concat([held.join(read, "image", "anti"), read]))
    known = state.read("known")
    if PIXELS in known and known[PIXELS].str.starts_with(BY_BYTES).any():
        files = {BY_BYTES + content_id(p): one for p, one in zip(paths, pixels, strict=True) if one}
        state = state.changed(known=known.with_columns(known[PIXELS].replace(files)))
    return state


def content(state: RowState, parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A table of `id` and content, for the rows of these parts. The state knows their images."""
    rows, pixels = merged(parts), None
    given: dict[str, pl.Series] = {}
    holders = {c: tuple(at for at, part in enumerate(parts) if c in part) for c in rows.columns}
    for places in set(holders.values()) - {holders["id"]}:
        flags = rows["id"].is_in(pl.concat([parts[at]["id"] for at in places]).implode())
        given |= {column: flags for column, own in holders.items() if own == places}
    if IMAGE in rows:
        files = rows.select(image=IMAGE)
        pixels = files.join(state.read("images"), "image", "left", maintain_order="left")["pixels"]
    return content_of(rows, pixels, given)


def followed(state: RowState, tables: Sequence[StoredTable], new: pl.DataFrame) -> RowState:
    """The next state, in which the project holds these tables, and they hold this content."""
    number = state.number + 1
    state = replace(state, number=number, tables=tuple(table.key for table in tables))
    new, known = comparable(new, state.read("known"))
    columns = content_columns(known)
    if new.equals(known.filter("here").select("id", *columns)):
        return state
    new = new.with_columns(match(new, known)["key"])
    new = new.with_columns(key=_with_new_keys(new, known["key"], number), here=True)
    gone = known.join(new, "key", "anti", maintain_order="left").with_columns(
        pl.col("left").fill_null(number), here=False
    )
    # A field that is no longer given is remembered, in case it returns with another value.
    earlier = new.select("key").join(known, "key", "left", maintain_order="left")
    present = new.with_columns(
        *(new[c].fill_null(earlier[c]) if c in new else earlier[c] for c in columns),
        earlier["born"].fill_null(number),
    )
    rows = pl.concat([pl.DataFrame(schema=PARTS["known"]), present, gone], how="diagonal")
    rows = rows.drop("twin").join(twins(new, gone), "key", "left", maintain_order="left")
    return state.changed(
        known=rows, renamed=new.select("id", "key").filter(pl.col("id") != pl.col("key"))
    )


def with_table(
    state: RowState,
    table: StoredTable,
    earlier: StoredTable | None,
    others: Sequence[StoredTable],
    hidden: Collection[str],
    *,
    afresh: bool = False,
) -> RowState:
    """The state once `table` has joined the `others`, in place of its `earlier` version.

    A table whose content is unchanged stays on its rows, unless its ids are to be read `afresh`.
    """
    own, live = table.ids(), [*others, table]
    if earlier and earlier.record.digest == table.record.digest and not afresh:
        state = linked(state, "placed", table.key, own, state.placed(earlier.key, own))
        state = linked(state, "bound", table.key, own, state.bound(earlier.key, own))
        return followed(state, live, content(state, shown_parts(live, hidden, state)))
    # A table that was added once this file had changed already has the file's new ids.
    saved = (table.record.name, table.record.modified_ns)
    ahead = [other for other in others if saved in other.record.changed_files]
    for other in ahead:
        state = linked(state, "placed", other.key, other.ids(), other.ids())
    if table.describes and others:
        (rows,) = shown_parts([table], hidden, state)
        before = present_ids(state, earlier)
        state = renumbered(
            state,
            [other for other in others if other not in ahead],
            recognised(state, rows, before, others),
            before.filter(~before.is_in(own.implode())),
        )
    state = followed(state, live, content(state, shown_parts(live, hidden, state)))
    for one in (table, *ahead):
        state = linked(state, "bound", one.key, one.ids(), state.keys_of(one.ids()))
    return state


def present_ids(state: RowState, table: StoredTable | None) -> pl.Series:
    """The ids that a table's rows have now."""
    if table is None:
        return pl.Series("id", [], pl.String)
    return state.placed(table.key, table.ids()).drop_nulls()


def recognised(
    state: RowState, rows: pl.DataFrame, before: pl.Series, others: Sequence[StoredTable]
) -> pl.DataFrame:
    """A table's known rows, each with its `key`, `here`, the id that it `was`, and its `id`.

    `before` holds its earlier version's ids. A row that is like another table's is only a copy.
    """
    theirs = pl.concat([before[:0], *(present_ids(state, one) for one in others if one.describes)])
    ours = pl.col("id").is_in(pl.concat([before, rows["id"]]).implode())
    known = state.read("known").filter(
        ~pl.col("here") | ours | ~pl.col("id").is_in(theirs.implode())
    )
    new, known = comparable(content(state, [rows]), known)
    found = match(new, known).with_columns(new["id"]).filter("sure")
    return found.join(known.select("key", was="id", here="here"), "key").drop("sure")


def renumbered(
    state: RowState, others: Sequence[StoredTable], found: pl.DataFrame, dropped: pl.Series
) -> RowState:
    """The state, with the other tables' ids following the rows that were `recognised`.

    A table that only mentions ids does not keep the `dropped` ones in the project.
    """
    moves = found.filter("here", pl.col("was") != pl.col("id"))
    taken = found.filter(pl.col("was") != pl.col("id"))["id"]
    returns = found.filter(~pl.col("here"))
    if taken.is_empty() and returns.is_empty() and dropped.is_empty():
        return state
    for table in others:
        own = table.ids()
        now = state.placed(table.key, own)
        lost = now.is_in((taken if table.describes else pl.concat([taken, dropped])).implode())
        options = pl.DataFrame(
            {
                "moved": _looked_up(now, moves["was"], moves["id"]),
                "kept": now.set(lost.fill_null(False), None),
                "back": _looked_up(state.bound(table.key, own), returns["key"], returns["id"]),
            }
        )
        ids = options.select(pl.coalesce(pl.all())).to_series()
        state = linked(state, "placed", table.key, own, ids.set(~ids.is_first_distinct(), None))
    return state


def linked(state: RowState, part: str, owner: str, own: pl.Series, to: pl.Series) -> RowState:
    """The state with a link, in `part`, from each `own` id of a table or run to a key of `to`."""
    held = state.read(part)
    first, second, third = held.columns
    pairs = pl.DataFrame({second: own, third: to}).filter(own.ne_missing(to))
    pairs = pairs.select(pl.lit(owner).alias(first), pl.all())
    return state.changed(**{part: pl.concat([held.filter(pl.col(first) != owner), pairs])})


def _looked_up(values: pl.Series, old: pl.Series, new: pl.Series) -> pl.Series:
    pairs = pl.DataFrame({"old": old, "new": new})
    return values.to_frame("old").join(pairs, "old", "left", maintain_order="left")["new"]


def _with_new_keys(new: pl.DataFrame, used: pl.Series, number: int) -> pl.Series:
    """A new row's key is its id, unless that is some other content's key."""
    fresh, keys = new["key"].is_null(), new["key"].fill_null(new["id"])
    while (clash := fresh & (keys.is_in(used.implode()) | keys.is_duplicated())).any():
        keys = (keys + f"@{number}").zip_with(clash, keys)
    return keys


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "missing"
    # Renaming keeps a file's time, and files made together can share it and their size.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _pixels(path: Path) -> str | None:
    try:
        return pixel_id(path)
    except ImageError:
        return None
