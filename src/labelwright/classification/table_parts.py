"""What is stored of a table: each row once, its labels as classes, and any probabilities."""

import hashlib
import io
from collections.abc import Mapping

import polars as pl

from labelwright.classification import spellings
from labelwright.classification.layout import Layout, TableOptions
from labelwright.core.class_names import named
from labelwright.core.errors import LabelwrightError
from labelwright.formats.tables.reading import Table, as_text_column
from labelwright.store.row_tables import Part
from labelwright.store.workspace import Workspace


def parts_of(
    workspace: Workspace, table: Table, layout: Layout, options: TableOptions
) -> tuple[dict[Part, pl.DataFrame], list[str]]:
    """What to store, and the classes that were new."""
    labels, shares, ids = layout.labels, layout.probabilities, layout.rows["id"]
    if shares is not None and labels.is_empty():
        best = named(shares.to_numpy().argmax(axis=1), shares.columns)
        labels = pl.DataFrame({"source": "", "label": best}).with_row_index("row")
        labels = labels.filter(shares.to_series().is_not_null())
    mentioned = labels.select("row", "label")
    if shares is not None:
        heads = pl.DataFrame({"row": 0, "label": shares.columns}, mentioned.schema)
        mentioned = pl.concat([mentioned, heads])
    full_grid = not layout.long and 0 < len(layout.sources) * len(ids) == labels.height
    spelled = spellings.spell(
        workspace, table, mentioned, options.mapping, options.abstain, full_grid=full_grid
    )
    spellings.adopt(workspace, spelled.new)
    layout.notes += spelled.notes
    labels = labels.with_columns(
        id=ids.gather(labels["row"]),
        label=pl.col("label").replace_strict(spelled.classes, default=None, return_dtype=pl.String),
    ).drop_nulls("label")
    if labels.is_empty() and layout.kind != "rows":
        raise LabelwrightError(f"{table.origin} has only blanks and abstentions. Add its labels.")
    once, first = ids.is_first_distinct(), labels
    if not once.all():
        first = labels.unique(["id", "source"], keep="first", maintain_order=True)
        if not layout.long:
            _check_repeats(table, layout, labels)
        elif repeats := labels.height - first.height:
            layout.notes.append(f"Repeated votes of a source on a row, left out: {repeats:,}.")
    parts: dict[Part, pl.DataFrame] = {
        "rows": layout.rows.filter(once),
        "labels": first.select("id", "source", "label"),
    }
    if shares is not None:
        merged: dict[str, list[str]] = {}
        for column in shares.columns:
            merged.setdefault(spelled.classes.get(column, column), []).append(column)
        sums = shares.select(
            pl.sum_horizontal(columns, ignore_nulls=False).alias(f"p_{name}")
            for name, columns in merged.items()
        )
        parts["probabilities"] = sums.with_columns(ids).filter(once).drop_nulls()
    return parts, spelled.new


def _check_repeats(table: Table, layout: Layout, labels: pl.DataFrame) -> None:
    """A row may be there twice. Two different rows may not share an id."""
    ids = layout.rows["id"]
    other_fields = ~ids.is_first_distinct() & layout.rows.to_struct().is_first_distinct()
    other_label = labels.filter(pl.col("label") != pl.col("label").first().over("id", "source"))
    if clashes := [*other_fields.arg_true()[:1], *other_label["row"][:1]]:
        raise LabelwrightError(
            f"{table.place(clashes[0])}: the id {ids[clashes[0]]!r} is also on a different row. "
            "Give each row its own id, or add several opinions on a row with --as votes."
        )
    layout.notes.append(f"Rows that repeat another, left out: {len(ids) - ids.n_unique():,}.")


def digest_of(parts: Mapping[Part, pl.DataFrame]) -> str:
    digest = hashlib.sha256()
    for piece in (piece for part in parts.values() for piece in part.iter_slices(100_000)):
        text = io.BytesIO()
        pl.DataFrame(map(as_text_column, piece)).write_csv(text)
        digest.update(text.getbuffer())
    return digest.hexdigest()[:32]
