"""The rows that are copies of one another, exactly or nearly."""

import polars as pl

from labelwright.classification.contents import row_state
from labelwright.core.progress import Progress
from labelwright.ingest.near_duplicates import copy_of_each
from labelwright.sources.rows.protocol import GROUP, IMAGE, IMAGE_ID, TEXT
from labelwright.store.workspace import Workspace

# Beside other columns, a shorter text is likelier a category than the row's content.
_FEWEST_WORDS = 3


def row_copies(workspace: Workspace, rows: pl.DataFrame, progress: Progress) -> pl.Series:
    """For each of `contents.with_image_ids`' rows, a name that only its copies share, or null.

    Copies have the same content, or near-duplicate images, or else the same text apart from
    letter case, spacing and punctuation.
    """
    twins = row_state(workspace).scan("known").select("twin", id="key").drop_nulls().collect()
    twin = rows.select("id").join(twins, "id", "left", maintain_order="left")["twin"]
    names = [pl.lit("row " + twin.fill_null(rows["id"]))]
    if TEXT in rows:
        text = pl.col(TEXT).cast(pl.String).str.normalize("NFKC").str.to_lowercase()
        words = text.str.replace_all(r"[\s\p{P}\p{Cf}]+", " ").str.strip_chars()
        counts = words != ""
        if set(rows.columns) - {"id", TEXT, GROUP}:
            counts &= words.str.count_matches(" ") + 1 >= _FEWEST_WORDS
        names.insert(0, pl.when(counts).then("text " + words))
    if IMAGE_ID in rows:
        images = rows.select(item=IMAGE_ID, path=IMAGE)
        copies = copy_of_each(workspace, images, progress).fill_null(images["item"])
        names.insert(0, pl.lit("image " + copies))
    name = rows.select(copy=pl.coalesce(names))
    return name.select(pl.when(pl.col("copy").is_duplicated()).then("copy")).to_series()
