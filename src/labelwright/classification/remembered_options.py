"""Read a table as the project's earlier ones were read, so that options are given once."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from labelwright.classification.layout import TableOptions
from labelwright.formats.tables.reading import Table, read_table
from labelwright.store.row_tables import StoredTable

_SHARED_COLUMNS = ("id_column", "text_column", "image_column", "group_column")


def remembered(options: TableOptions) -> dict[str, Any]:
    """The options that were given, as they are stored with a table."""
    absolute = replace(options, images=options.images and options.images.resolve(), replace=False)
    # In Python, `abstain=0` is given, and `replace=False` is not.
    given = ((k, v) for k, v in vars(absolute).items() if v is not None and v is not False)
    return {key: to_jsonable_python(value) for key, value in given}


def as_last_time(
    stored: list[StoredTable], origin: str | None, options: TableOptions
) -> TableOptions:
    """The options, completed with those that the same file was added with before.

    So gold that is added again never turns into training data."""
    same = [
        record
        for record in (table.record for table in stored)
        if origin and record.origin == origin
        if options.label_column in (None, *record.label_columns, record.options.get("label_column"))
    ]
    if options.kind or not same:
        return options
    last: dict[str, Any] = same[-1].options | remembered(options) | {"replace": options.replace}
    last["images"] = Path(last["images"]) if "images" in last else None
    return TableOptions(**last)


def read_as_usual(
    stored: list[StoredTable], source: Any, options: TableOptions
) -> tuple[Table, TableOptions]:
    """The table, and the options with the columns that it shares with earlier tables named."""
    # A bare `add` must not take what was a gold column for human labels.
    keys = (*_SHARED_COLUMNS, *(["label_column"] if options.kind else []))
    usual = {
        key: [name for table in stored[::-1] if (name := table.record.options.get(key))]
        for key in keys
    }
    hints = [*options.named_columns, *(name for names in usual.values() for name in names)]
    table = read_table(source, hints, options.sheet)
    found: dict[str, Any] = {
        key: table.find(*names)
        for key, names in usual.items()
        if not getattr(options, key) and not table.find(key.removesuffix("_column"))
    }
    return table, replace(options, **found)
