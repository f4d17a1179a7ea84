"""Find the item that each image of a labelled dataset stands for."""

import json
from hashlib import sha256

import polars as pl

from labelwright.core.dataset import BoxDataset
from labelwright.core.files import as_path
from labelwright.core.items import Failure
from labelwright.core.progress import Progress
from labelwright.core.storage import admitted
from labelwright.formats.naming import stems_and_suffixes
from labelwright.ingest.file_changes import group_of
from labelwright.ingest.frames import put_members
from labelwright.ingest.identity import Recogniser, identify_stored_items
from labelwright.ingest.name_index import find_items
from labelwright.store.items import NAMED
from labelwright.store.workspace import Workspace

_ESCAPED = r'[^ -~]|["\\]'


def register_members(
    workspace: Workspace,
    dataset: BoxDataset,
    group_by: str | None,
    notes: list[str],
    progress: Progress,
) -> tuple[list[str], list[Failure]]:
    """Register a dataset's images. Returns the item of each, and those that cannot be read.

    An image is known by its content if its file was found, else by its name among the project's
    images. Failing that, it is an item with only a name and a size, until its image is added.
    """
    images = dataset.images.with_row_index("row")
    items = pl.repeat(None, images.height, dtype=pl.String, eager=True)
    # One name in two splits is two images. In one split, it is one image labelled twice.
    in_one_split = pl.col("split").n_unique().over("name") == 1
    is_one_image = pl.col("name").is_unique() | (in_one_split & pl.col("sequence").is_null())
    lacking = images.filter(pl.col("path").is_null() & is_one_image)
    if not workspace.items.has_files():
        lacking = lacking.filter(pl.col("width").is_null())
    found = find_items(workspace.items, lacking["name", "width", "height"].rows())
    items.scatter(lacking["row"], pl.Series(found, dtype=pl.String))
    if matched := items.count():
        notes.append(f"Labels matched by name to images already in the project: {matched}.")

    located, failures, by_bytes = images.filter(pl.col("path") != ""), [], []
    identify_stored_items(workspace)
    recogniser = Recogniser(workspace)
    for done, (name, path) in enumerate(located["name", "path"].iter_rows(), start=1):
        item, fault = recogniser.register(admitted(as_path(path).absolute()), name)
        if fault:
            failures.append(Failure(path, fault))
        by_bytes.append(item)
        progress("Reading images", done, located.height)
    items.scatter(located["row"], pl.Series(by_bytes, dtype=pl.String))

    nameless = items.is_null()
    items.scatter(nameless.arg_true(), _named_items(images, nameless))
    table = images.with_columns(item=items)
    if group_by is not None:
        groups = [group_of(name, group_by) or None for name in images["name"]]
        table = table.with_columns(group=pl.coalesce(pl.Series(groups, dtype=pl.String), "group"))
    members = put_members(workspace, dataset.images, table)
    # The reader looked only on disk, and not in the project, its videos or its bucket.
    if (note := f"Images not found: {images['path'].null_count()}.") in notes:
        unfound = (nameless & pl.Series(members, dtype=pl.String).str.starts_with(NAMED)).sum()
        at = notes.index(note)
        notes[at : at + 1] = [f"Images not found: {unfound}."] if unfound else []
    return members, failures


def disagreeing_copies(workspace: Workspace, name: str, entries: int) -> list[str]:
    """Notes on repeated images whose labels differ, within a dataset or from others of its kind."""
    added = workspace.datasets.get(name)
    sharing = [] if added.record.kind == "machine" else workspace.datasets.sharing_items(added)
    peers = [one for one in sharing if one.record.kind == added.record.kind]
    if not peers and added.record.pictures == entries:
        return []
    from labelwright.detection.labels.dataset_layers import disagreements

    return disagreements(workspace, [added, *peers])


def _named_items(images: pl.DataFrame, chosen: pl.Series) -> pl.Series:
    """The ids of the chosen images, which are known by name and size alone."""
    key = pl.col("name")
    if images["width"].has_nulls():
        # Of the formats that give no size, some name an image with its suffix and some without.
        suffixes = stems_and_suffixes(images["name"])[1].str.len_chars()
        stem = key.str.head(key.str.len_chars() - pl.lit(suffixes))
        images = images.with_columns(stem=stem)
        is_alone = pl.col("name").n_unique().over("stem") == 1
        key = pl.when(pl.col("width").is_null() & is_alone).then("stem").otherwise("name")
    # One name can stand for two images, as in `train/1.jpg` and `val/1.jpg`.
    # With no size, boxes in pixels and boxes in fractions can't share an item.
    apart = pl.when(pl.col("name").is_duplicated()).then("split").alias("apart"), "normalised"
    rows = images.select(key.alias("key"), "width", "height", *apart).filter(chosen)
    return NAMED + _fingerprints(rows).str.slice(len(NAMED))


def _fingerprints(rows: pl.DataFrame) -> pl.Series:
    """`core.items.fingerprint` of each row, with the JSON spelled a column at a time."""
    spelled = [
        pl.Series([json.dumps(text) for text in column], dtype=pl.String)
        if column.dtype == pl.String and column.str.contains(_ESCAPED).any()
        else ('"' + column + '"' if column.dtype == pl.String else column.cast(pl.String))
        for column in rows
    ]
    parts = (pl.lit(column).fill_null("null") for column in spelled)
    texts = pl.select(("[" + pl.concat_str(parts, separator=", ") + "]").cast(pl.Binary))
    hashes = [sha256(text).hexdigest()[:32] for text in texts.to_series().to_list()]
    return pl.Series(hashes, dtype=pl.String)
