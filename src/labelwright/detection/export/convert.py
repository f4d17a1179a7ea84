"""Convert images before an export is written, so that a damaged one stops nothing."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.core import parts, pictures, remote
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.files import as_path, as_text, is_url
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import Compiled
from labelwright.ingest.identity import remember_copies
from labelwright.store.workspace import Workspace

_MOST_UNANSWERED = 10


def with_plain_images(
    workspace: Workspace, compiled: Compiled, folder: Path | None, progress: Progress
) -> Compiled:
    """The set with each image as a file that can be copied as it is, or left out as failed.

    Without a `folder` for the converted files, the images are only checked. The project remembers
    each converted copy, whose pixels may differ a little from its original's.
    A store that often fails to answer ends the export, so that half a set replaces no whole one.
    """
    if not compiled.dataset.images["path"].count():
        return compiled
    paths = compiled.dataset.images["path"].to_list()
    failed, faults, unanswered = np.zeros(len(paths), bool), [], 0
    copies = {}
    for done, row in enumerate(parts.reading_order(paths), 1):
        path = paths[row]
        try:
            header = path and pictures.read_header(as_path(path))
            # One in a store is fetched here, once.
            if folder and header and (is_url(path) or not header.plain):
                target = folder / f"plain-{row}{header.portable_suffix}"
                pictures.write_portable(as_path(path), target)
                paths[row] = as_text(target)
                # Two frames or pages may well give the same file, and are still two items.
                if not header.plain and parts.split(as_path(path))[1] is None:
                    copies[compiled.items[row]] = target
        except ImageError as error:
            unanswered += is_url(path) and remote.is_outage(error.__cause__)
            if unanswered == min(_MOST_UNANSWERED, len(paths)):
                raise LabelwrightError(
                    f"Cannot fetch {path} ({error}), so nothing was exported. Try again."
                ) from error
            failed[row] = True
            faults.append(f"Left out {path}: {error}.")
        progress("Converting images", done, len(paths))
    remember_copies(workspace, copies)
    images = compiled.dataset.images.with_columns(
        source_path=pl.coalesce("source_path", "path"), path=pl.Series(paths, dtype=pl.String)
    )
    dataset = replace(compiled.dataset, images=images)
    return replace(compiled, dataset=dataset, notes=[*compiled.notes, *faults]).without(
        failed, "failed"
    )
