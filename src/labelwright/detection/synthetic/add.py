"""`add` for a folder that `synth` wrote: its pages stay synthetic."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl

from labelwright import formats
from labelwright.annotations.classes import read_mapping
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import EXPORT_MANIFEST, as_path, as_text
from labelwright.core.ontology import class_names
from labelwright.core.requests import ClassMap, Names
from labelwright.detection.datasets.add import AddResult
from labelwright.detection.labels import narrowing
from labelwright.store.synthetic import PAGES, SyntheticRecord, check_name
from labelwright.store.workspace import Workspace

MARK = "synthetic"
"""The key that is true in the manifest of a folder that `synth` wrote."""


def synthetic_root(path: Path) -> Path | None:
    """The folder that `synth` wrote, given it or its label file."""
    folder = path.parent if path.is_file() and path.suffix in (".json", ".yaml", ".xml") else path
    try:
        manifest = json.loads((folder / EXPORT_MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return folder if isinstance(manifest, dict) and manifest.get(MARK) is True else None


def add_synthetic(
    workspace: Workspace,
    folder: Path,
    name: str | None,
    covers: Names | None,
    mapping: ClassMap | None,
    replacing: bool,
) -> AddResult:
    """Copy a folder of synthetic pages into the project, apart from its real images."""
    name = name or re.sub(r"\W+", "-", folder.name).strip("-")[:80] or MARK
    check_name(name)
    check_free(workspace, name, as_text(folder), replacing, "--replace")
    imported = formats.read(folder)
    dataset, notes = imported.dataset, list(imported.notes)
    dataset = narrowing.renamed(dataset, read_mapping(mapping, dataset.classes))
    if covers is not None:
        dataset = narrowing.covering(dataset, class_names(covers), workspace.ontology(), notes)
    if lost := dataset.images.filter(pl.col("path").is_null())["name"].to_list():
        raise LabelwrightError(f"{folder} has lost pages, such as {lost[0]}. Run `synth` again.")
    with workspace.scratch_folder() as scratch:
        (scratch / PAGES).mkdir()
        paths = [as_path(path) for path in dataset.images["path"]]
        for path in paths:
            shutil.copyfile(path, scratch / PAGES / path.name)
        images = dataset.images.with_columns(name=pl.Series([as_text(p.name) for p in paths]))
        workspace.save_settings()
        dataset = replace(dataset, images=images)
        keep(workspace, name, dataset, scratch / PAGES, as_text(folder))
    notes.append("They are kept apart from the real images: only `train` uses them.")
    return AddResult(
        kind=MARK,
        pictures=len(dataset.images),
        new_pictures=0,
        failed=0,
        failures=[],
        notes=notes,
        name=name,
        task="+".join(dataset.classes),
        format=imported.format,
        covers=list(dataset.classes),
        boxes=dataset.boxes.height,
    )


def check_free(
    workspace: Workspace, name: str, origin: str | None, replacing: bool, flag: str
) -> None:
    """Refuse a name that is taken.

    A set from the same place is replaced without asking, as that place can make it again.
    """
    if name in [stored.record.name for stored in workspace.datasets.all()]:
        raise LabelwrightError(f"The project has a dataset named {name!r}. Choose another --name.")
    earlier = workspace.synthetic.find(name)
    if earlier and earlier.origin != origin and not replacing:
        raise LabelwrightError(
            f"The project has other synthetic pages named {name!r}. Add {flag} to use these in "
            "their place, or choose another --name."
        )


def keep(
    workspace: Workspace, name: str, dataset: BoxDataset, pages: Path, origin: str | None
) -> Path:
    """Store a set of synthetic pages in the project, and give its folder."""
    record = SyntheticRecord(
        name=name,
        classes=dataset.classes,
        pages=len(dataset.images),
        boxes=dataset.boxes.filter(~pl.col("ignore")).height,
        origin=origin,
    )
    return workspace.synthetic.add(record, dataset, pages)
