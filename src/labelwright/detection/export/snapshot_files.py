"""The image files of a snapshot that is exported, some of which may have changed or gone since."""

from dataclasses import replace

import polars as pl

from labelwright.core.errors import listed
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import Compiled
from labelwright.ingest import scanning
from labelwright.ingest.file_changes import Scan
from labelwright.store.snapshots import follow_moved_files
from labelwright.store.workspace import Workspace


def scanned(workspace: Workspace, progress: Progress) -> Scan:
    """Catch up with the files. A snapshot only learns where its own have moved."""
    if not workspace.frozen:
        return scanning.refresh(workspace, progress)
    scanning.refresh(workspace.frozen.live, progress)
    follow_moved_files(workspace)
    return Scan()


def with_present_files(workspace: Workspace, compiled: Compiled) -> Compiled:
    """A snapshot's set without the images that have changed, and with no file for those gone."""
    if not workspace.frozen:
        return compiled
    live, images = workspace.frozen.live.items, compiled.dataset.images
    present = compiled.items.to_frame("item").join(
        live.table(compiled.items), "item", "left", maintain_order="left"
    )
    had_file = images["path"].is_not_null()
    lost = had_file & present["path"].is_null()
    changed = lost & compiled.items.is_in(live.identities.replaced())
    since = f"since snapshot {workspace.frozen.name!r}"
    notes = [
        f"{what}: {listed(images['path'].filter(rows), 5)}. Put the originals back to export them."
        for rows, what in (
            (changed, f"Images left out, as their files have changed {since}"),
            (lost & ~changed, f"Images written as labels alone, as their files have gone {since}"),
        )
        if rows.any()
    ]
    paths = pl.when(had_file).then(present["path"])
    dataset = replace(compiled.dataset, images=images.with_columns(path=paths))
    noted = replace(compiled, dataset=dataset, notes=[*compiled.notes, *notes])
    return noted.without(changed.to_numpy(), "changed")
