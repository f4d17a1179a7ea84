"""Recognise rows by their content, whatever their ids and their order.

A frame of content has a column for each field that a reviewer is shown. A null is a field that no
table gives for that row, and so says nothing. A blank cell is NaN or an empty text.
"""

from collections.abc import Iterator, Mapping

import polars as pl

from labelwright.core.ontology import name_key
from labelwright.formats.tables.reading import as_text_column
from labelwright.sources.rows.protocol import GROUP, IMAGE, TEXT

_MARK = "."
"""Starts the name of each column of content, so that none is taken for an id or a key."""
WORDS, PIXELS = _MARK + TEXT, _MARK + IMAGE
_MAIN = {WORDS, PIXELS}
_BOOKKEEPING = ("id", GROUP, "split")
_FEWEST_TO_COUNT = 2


def content_of(
    rows: pl.DataFrame, pixels: pl.Series | None, given: Mapping[str, pl.Series] | None = None
) -> pl.DataFrame:
    """The rows' `id` and content. `given` flags the rows that have a column, if not all do."""
    columns = [rows["id"]]
    for column in rows:
        key = name_key(column.name)
        if key in (*_BOOKKEEPING, IMAGE) or (key == "folder" and IMAGE in rows):
            continue
        if (TEXT in rows or IMAGE in rows) and _counts_rows(column):
            continue
        if column.dtype.is_numeric():
            cells = column.cast(pl.Float64).fill_null(float("nan"))
        else:
            cells = as_text_column(column).str.replace_all("\r\n", "\n", literal=True).fill_null("")
        if given and column.name in given:
            cells = cells.set(~given[column.name], None)
        columns.append(cells.alias(_MARK + key))
    return pl.DataFrame(columns if pixels is None else [*columns, pixels.alias(PIXELS)])


def content_columns(frame: pl.DataFrame) -> list[str]:
    """The names of the columns that hold content."""
    return [name for name in frame.columns if name.startswith(_MARK)]


def comparable(new: pl.DataFrame, known: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Two frames of rows made comparable: the same name and type for each shared column."""
    gained = [name for name in content_columns(new) if name not in known]
    lost = [name for name in content_columns(known) if name not in new]
    for name in gained:
        if old := next((old for old in lost if _same_column(new[name], known[old])), None):
            known = known.rename({old: name})
            lost.remove(old)
    mixed = [n for n in content_columns(new) if n in known and new[n].dtype != known[n].dtype]
    return (
        new.with_columns(_as_text(new[name]) for name in mixed),
        known.with_columns(_as_text(known[name]) for name in mixed),
    )


def match(new: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """The known row that each new row is: its `key` or null, and whether the match is `sure`.

    `known` has `key`, `id` and `here`. Each key is given once: first to the row with its content
    and id, then to one with its content, and last to one with its id that does not contradict it.
    """
    found = pl.DataFrame(schema={"row": pl.UInt32, "key": pl.String, "sure": pl.Boolean})
    pairs = list(_pairs(new, known))
    for sure, by_id in ((True, True), (True, False), (False, True)):
        for here in (True, False):
            for is_sure, ours, theirs in pairs:
                if is_sure != sure:
                    continue
                on = ["hash", "id"] if by_id else ["hash"]
                waiting = _numbered(ours, found, "row", on)
                free = _numbered(theirs.filter(here=here), found, "key", on)
                met = waiting.join(free, [*on, "copy"])
                found = pl.concat([found, met.select("row", "key", sure=pl.lit(sure))])
    places = pl.DataFrame({"row": pl.int_range(new.height, dtype=pl.UInt32, eager=True)})
    return places.join(found, "row", "left", maintain_order="left").select(
        "key", pl.col("sure").fill_null(False)
    )


def twins(present: pl.DataFrame, gone: pl.DataFrame) -> pl.DataFrame:
    """A table of `key` and `twin`, for each text or image that has a copy among those present.

    Rows of measurements alone have no twins, as two things can well measure the same.
    """
    main = [pl.col(name).ne("") for name in _MAIN if present.schema.get(name) == pl.String]
    present = present.filter(pl.any_horizontal(False, *main))
    if present.is_empty():
        return pl.DataFrame(schema={"key": pl.String, "twin": pl.String})
    hashed = present.select("key", hash=present.select(content_columns(present)).hash_rows())
    copies = hashed.filter(pl.col("hash").is_duplicated())
    parts = [copies.select("key", twin=pl.col("key").first().over("hash"))]
    for sure, ours, theirs in _pairs(present, gone):
        if sure:
            met = theirs.join(ours.unique("hash", keep="first"), "hash", maintain_order="left")
            parts.append(met.select("key", twin=present["key"].gather(met["row"])))
    return pl.concat(parts).unique("key", keep="first")


def _pairs(
    new: pl.DataFrame, known: pl.DataFrame
) -> Iterator[tuple[bool, pl.DataFrame, pl.DataFrame]]:
    """Sets of new and known rows that can be compared, with a `hash` of the fields that both have.

    The flag says whether those fields are enough to know a row by.
    """
    if known.is_empty():
        return
    known_sets = list(_by_fields(known))
    for has, ours in _by_fields(new.with_row_index("row")):
        for had, theirs in known_sets:
            shared, lost, gained = sorted(has & had), had - has, has - had
            mostly_shared = bool(shared) and len(shared) >= len(lost) and not _MAIN & (has | had)
            sure = bool(_MAIN & has & had) or mostly_shared
            if sure or not (lost and gained):
                yield (
                    sure,
                    ours.select("row", "id", hash=_hashes(ours, shared)),
                    theirs.select("key", "id", "here", hash=_hashes(theirs, shared)),
                )


def _by_fields(frame: pl.DataFrame) -> Iterator[tuple[set[str], pl.DataFrame]]:
    columns = content_columns(frame)
    uneven = [name for name in columns if frame[name].has_nulls()]
    parts = frame.group_by(pl.col(uneven).is_null(), maintain_order=True) if uneven else None
    for part in (part for _, part in parts) if parts else [frame]:
        yield {name for name in columns if part[name].count()}, part


def _hashes(frame: pl.DataFrame, columns: list[str]) -> pl.Series:
    """For this process alone: Polars' hashes may differ between its versions."""
    if not columns:
        return pl.zeros(frame.height, pl.UInt64, eager=True)
    return frame.select(columns).hash_rows()


def _numbered(rows: pl.DataFrame, found: pl.DataFrame, name: str, on: list[str]) -> pl.DataFrame:
    """Those not yet matched, each with its place among its copies."""
    left = rows.join(found, name, "anti", maintain_order="left")
    return left.with_columns(copy=pl.int_range(pl.len()).over(on))


def _counts_rows(column: pl.Series) -> bool:
    """Whether it only numbers the rows, and so changes when one is deleted."""
    if not column.dtype.is_integer() or column.has_nulls() or len(column) < _FEWEST_TO_COUNT:
        return False
    return column[0] in (0, 1) and bool((column.cast(pl.Int64).diff().drop_nulls() == 1).all())


def _same_column(new: pl.Series, old: pl.Series) -> bool:
    """Whether it mostly holds the other's values, which are too varied for that to be chance."""
    if new.dtype != old.dtype or PIXELS in (new.name, old.name):
        return False
    values = new.drop_nulls().unique()
    return 2 * values.is_in(old.implode()).sum() > max(new.count(), 2)


def _as_text(column: pl.Series) -> pl.Series:
    """One stray word makes a column text, in which 1.50 must still be 1.5."""
    numbers = column.cast(pl.Float64, strict=False)
    written = as_text_column(numbers).replace("NaN", "")
    return written.zip_with(numbers.is_not_null(), column.cast(pl.String))
