"""The groups of near-duplicates among a project's images. Each image is read for them once."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import polars as pl
from PIL import Image

from labelwright.core import pictures
from labelwright.core.batch import positions
from labelwright.core.errors import ImageError
from labelwright.core.files import as_path
from labelwright.core.items import fingerprint
from labelwright.core.parts import reading_order
from labelwright.core.progress import Progress
from labelwright.store import census
from labelwright.store.workspace import Workspace

NEAR_DUPLICATES = "near_duplicates"
"""The name under which a snapshot keeps the groups."""
# Cache keys. Their numbers must change with the way that sketches are made or compared.
_SKETCHES, _GROUPS, _LATEST = "grey-sketches-1", "near-duplicates-1", "latest"
_IMAGES_A_FILE, _IMAGES_A_TASK, _MOST_DECODERS = 2048, 64, 8
_GROUPED = pl.Schema({"item": pl.String(), "copy": pl.String()})


def near_duplicates(workspace: Workspace, items: pl.DataFrame, progress: Progress) -> pl.DataFrame:
    """Each `item` that is known to have a copy, with a name for its group as `copy`.

    `items` are the `item` and `path` of the images that must have been compared by then.
    """
    if workspace.frozen:
        return workspace.frozen.table(NEAR_DUPLICATES)
    known = _known(workspace)
    waiting = items.select("item", "path").drop_nulls().unique("item", maintain_order=True)
    waiting = waiting.join(known, on="item", how="anti", maintain_order="left")
    # A damaged file waits for ever, and must not start a search each time.
    if any(_read(path, 1) for path in waiting["path"]):
        known = _extended(workspace, known, waiting, progress)
    return known.filter(pl.col("copy").is_duplicated())


def copy_of_each(workspace: Workspace, items: pl.DataFrame, progress: Progress) -> pl.Series:
    """For each of `items`, the name of its group of near-duplicates, or null."""
    groups = near_duplicates(workspace, items, progress)
    return items.select("item").join(groups, "item", "left", maintain_order="left")["copy"]


def arrivals(workspace: Workspace, items: pl.Series) -> pl.Series:
    """Each item's place in the order in which the project's files were added; -1 without one."""
    added = census.images(workspace.connection).unique(maintain_order=True)
    return pl.Series(positions(items, added))


def count_uncompared(workspace: Workspace, items: pl.Series) -> int:
    """How many of these images `near_duplicates` would have to read."""
    return int((~items.is_in(_known(workspace)["item"].implode())).sum())


def _known(workspace: Workspace) -> pl.DataFrame:
    if not (stored := workspace.cache.get(_GROUPS, _LATEST)):
        return _GROUPED.to_frame()
    items = pl.Series("item", stored["item"]).cast(pl.String)
    return items.to_frame().with_columns(copy=items.gather(stored["leader"]))


def _extended(
    workspace: Workspace, known: pl.DataFrame, waiting: pl.DataFrame, progress: Progress
) -> pl.DataFrame:
    """The known groups, with the waiting images that can be read."""
    from labelwright.methods import near_duplicates as method

    # The known images' sketches may have been trimmed from the cache, and their files have gone.
    earlier = known.select("item").join(
        workspace.items.table(known["item"]), "item", "left", maintain_order="left"
    )
    images = pl.concat([earlier.select("item", "path"), waiting])
    sketches, is_read = _sketches(workspace, images, progress)
    is_read[: known.height] = True
    if is_read.sum() == known.height:
        return known
    if not is_read.all():
        images, sketches = images.filter(is_read), sketches[is_read]
    items, paths = images["item"], images["path"]
    clips = workspace.sequences.table().unique("item", keep="first")
    clip = images.join(clips, "item", "left", maintain_order="left")["sequence"]
    sources = ("clip " + clip).fill_null(items).rank("dense").to_numpy().astype(np.int32)
    searched = method.Images(sketches, lambda row, side: _read(paths[row], side), sources)
    leaders = method.group_copies(searched, positions(known["copy"], known["item"]), progress)
    with suppress(OSError):  # A project that is only read may be on a read-only disk.
        workspace.cache.put(_GROUPS, _LATEST, {"item": _as_array(items), "leader": leaders})
    return items.to_frame().with_columns(copy=items.gather(leaders))


def _sketches(
    workspace: Workspace, images: pl.DataFrame, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's sketch, and whether it has one. Many share a cache entry, for speed."""
    from labelwright.methods.near_duplicates import SKETCH_SIDE, sketch

    sketches = np.zeros((images.height, SKETCH_SIDE, SKETCH_SIDE), np.uint8)
    is_read, ids = np.zeros(images.height, bool), _as_array(images["item"])
    order = ids.argsort()
    for key in workspace.cache.keys(_SKETCHES):
        if stored := workspace.cache.get(_SKETCHES, key):
            rows = order[np.searchsorted(ids, stored["item"], sorter=order).clip(max=len(ids) - 1)]
            wanted = ids[rows] == stored["item"]
            sketches[rows[wanted]], is_read[rows[wanted]] = stored["sketch"][wanted], True

    paths = images["path"].to_list()
    unread = [row for row in reading_order(paths) if paths[row] and not is_read[row]]

    def read(rows: np.ndarray) -> None:
        for row in rows.tolist():
            if image := _read(paths[row], 2 * SKETCH_SIDE):
                sketches[row], is_read[row] = sketch(image), True

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_DECODERS)) as decoders:
        for start in range(0, len(unread), _IMAGES_A_FILE):
            rows = np.array(unread[start : start + _IMAGES_A_FILE])
            tasks = np.array_split(rows, len(rows) // _IMAGES_A_TASK + 1)
            # A video is decoded in order, by one thread.
            has_parts = any("#" in paths[row] for row in rows)
            for done, _ in enumerate((map if has_parts else decoders.map)(read, tasks), 1):
                progress("Reading images", start + len(rows) * done // len(tasks), len(unread))
            if len(rows := rows[is_read[rows]]):
                key = fingerprint(images["item"].gather(rows).to_list())
                with suppress(OSError):
                    workspace.cache.put(
                        _SKETCHES, key, {"item": ids[rows], "sketch": sketches[rows]}
                    )
    return sketches, is_read


def _read(path: str | None, at_least: int) -> Image.Image | None:
    try:
        return pictures.load(as_path(path), at_least=at_least) if path else None
    except ImageError:
        return None


def _as_array(items: pl.Series) -> np.ndarray:
    return np.array(items.to_list(), "S")
