"""Find the item that each picture of a labelled dataset stands for."""

from collections import Counter

import polars as pl

from labelwright.core.dataset import BoxDataset
from labelwright.core.files import as_path
from labelwright.core.items import Item, fingerprint
from labelwright.core.progress import Progress
from labelwright.formats.naming import stem_and_suffix
from labelwright.store.items import NAMED
from labelwright.store.workspace import Workspace
from labelwright.workflows.catching_up import group_of
from labelwright.workflows.frames import put_members
from labelwright.workflows.name_index import find_items
from labelwright.workflows.registering import register
from labelwright.workflows.results import Failure


def register_members(
    workspace: Workspace,
    dataset: BoxDataset,
    group_by: str | None,
    notes: list[str],
    progress: Progress,
) -> tuple[list[str], list[Failure]]:
    """By its bytes where the picture was found, else by name among the project's pictures.

    Failing that, it is an item known by name and size alone, until its picture is added.
    """
    failures, items = [], []
    names = Counter(dataset.images["name"])
    stems = Counter(map(_without_suffix, names))
    lacking = dataset.images.filter(pl.col("path").is_null(), pl.col("name").is_unique())
    found = find_items(workspace.items, lacking["name", "width", "height"].rows())
    matched = {name: item for name, item in zip(lacking["name"], found, strict=True) if item}
    columns = dataset.images["name", "path", "width", "height", "group", "split", "normalised"]
    for done, row in enumerate(columns.iter_rows(), start=1):
        name, path, width, height, group, split, in_fractions = row
        if path:
            file = as_path(path).absolute()
            item, fault = register(workspace, file, name, workspace.items.file(file))
            if fault:
                failures.append(Failure(path, fault))
        elif name in matched:
            item = matched[name]
        else:
            # One name can stand for two pictures, as in `train/1.jpg` and `val/1.jpg`.
            # With no size, boxes in pixels and boxes in fractions can't share an item.
            apart = (split if names[name] > 1 else None, in_fractions)
            stem = _without_suffix(name)
            key = stem if width is None and stems[stem] == 1 else name
            item = NAMED + fingerprint(key, width, height, *apart)[len(NAMED) :]
        items.append(Item(item, name, None, width, height, group_of(name, group_by) or group))
        progress("Reading pictures", done, len(columns))
    members = put_members(workspace, dataset.images, items)
    if matched:
        notes.append(f"Labels matched by name to pictures already in the project: {len(matched)}.")
    return members, failures


def _without_suffix(name: str) -> str:
    """Of the formats that give no size, some name a picture with its suffix and some without."""
    return name[: len(name) - len(stem_and_suffix(name)[1])]
