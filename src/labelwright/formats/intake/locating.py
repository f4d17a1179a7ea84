"""Give each entry its image file and true size."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from labelwright.core.columns import only
from labelwright.core.errors import ImageError
from labelwright.core.files import as_text
from labelwright.core.pictures import read_header
from labelwright.core.storage import admitted
from labelwright.formats.intake.entries import Entry, Findings
from labelwright.formats.intake.finder import Finder, Wanted
from labelwright.formats.naming import before_upload, folded, split_in, stem_and_suffix


def locate(
    entries: list[Entry], boxes: pl.DataFrame, finder: Finder, findings: Findings
) -> pl.DataFrame:
    """Give each entry its image file and size. Returns the boxes of images whose size is right."""
    twins, wrong_size = [], []
    for image, paths in _paths(entries, finder, findings).items():
        entry = entries[image]
        # Trainers give a.jpg and a.png the one label file named for both.
        for path in paths[1:]:
            twins.append((image, len(entries)))
            entries.append(replace(entry))
            _attach(entries[-1], path)
        if paths:
            _attach(entry, paths[0])
    findings.count("Images that share a label file with another of the same stem", len(twins))
    if twins:
        pairs = pl.DataFrame(twins, {"image": pl.Int32, "twin": pl.Int32}, orient="row")
        copies = boxes.join(pairs, on="image", maintain_order="left")
        boxes = pl.concat([boxes, copies.with_columns(image="twin").drop("twin")])
    findings.count("Images not found", sum(entry.path is None for entry in entries))
    for image, entry in enumerate(entries):
        if entry.path and not _measure(entry, findings):
            entry.examined, entry.partial, entry.absent = (), (), None
            wrong_size.append(image)
    _tell_apart(entries, finder)
    return only(boxes, ~pl.col("image").is_in(wrong_size))


def add_unlabelled(
    entries: list[Entry], finder: Finder, within: Sequence[Path], findings: Findings
) -> None:
    """Add an entry, with no class examined, for each image that no label file names."""
    names = {entry.name for entry in entries}
    for other in finder.others({entry.path for entry in entries if entry.path}, within):
        path = Path(other.path)
        name = path.name if path.name not in names else path.relative_to(other.place).as_posix()
        names.add(name)
        entry = Entry(name, path, split=split_in(*other.words), examined=(), path=other.path)
        _measure(entry, findings)
        entries.append(entry)
        findings.count("Images with no label file, which are unlabelled")


def _paths(entries: list[Entry], finder: Finder, findings: Findings) -> dict[int, list[str]]:
    """By entry, for those that there is any chance of finding."""
    folders = {file: file.parent for file in {entry.file for entry in entries}}
    stems = {file: file.stem for file in folders}
    sought = {
        image: Wanted(e.name, folders[e.file], e.split, e.name == stems[e.file])
        for image, e in enumerate(entries)
        if finder.could_find(e.name, folders[e.file]) or e.other_name
    }
    matches, unsure = finder.match(list(sought.values()), folders.values())
    paths = dict(zip(sought, matches, strict=True))
    findings.count("Names that fit several images, so none was chosen (use --images)", unsure)
    originals = before_upload((entries[image].name for image in paths), finder.by_stem)
    retries = {
        image: Wanted(other, folders[entry.file], entry.split)
        for image, entry in enumerate(entries)
        if (other := originals.get(entry.name) or entry.other_name) and not paths.get(image)
    }
    taken = {path for found in matches for path in found}
    matches = finder.match(list(retries.values()), {one.folder for one in retries.values()})[0]
    for image, found in zip(retries, matches, strict=True):
        paths[image] = [path for path in found if path not in taken][:1]
        if paths[image]:
            entries[image].name = Path(paths[image][0]).name
    return paths


def _attach(entry: Entry, path: str) -> None:
    entry.path = path
    stem, suffix = stem_and_suffix(path)
    if folded(entry.name.rpartition("/")[2]) == folded(stem) and suffix:
        entry.name += path[-len(suffix) :]


def _measure(entry: Entry, findings: Findings) -> bool:
    """Take the size from the image. False where the label file states another."""
    if entry.path is None:
        return True
    try:
        header = read_header(admitted(Path(entry.path)))
    except ImageError as error:
        findings.count(f"Unreadable image {as_text(entry.path)} ({error})")
        entry.path = None
        return True
    stated, actual = (entry.width, entry.height), (header.width, header.height)
    entry.width, entry.height = actual
    if stated in (actual, (None, None)):
        return True
    remedy = (
        "The labels were drawn without its rotation tag; remove the tag or redraw them."
        if stated == actual[::-1]
        else "Use the image that was labelled, or correct the size."
    )
    sizes = f"{stated[0]} x {stated[1]}, but {entry.path} is {actual[0]} x {actual[1]}"
    findings.fault(entry.file, entry.where, f"the size is given as {sizes}. {remedy}")
    return False


def _tell_apart(entries: list[Entry], finder: Finder) -> None:
    """Put the folder or split before a name that label files use for different images."""
    homes: dict[str, list[Entry]] = {}
    uses = Counter(entry.name for entry in entries)
    for entry in entries:
        if uses[entry.name] > 1:
            homes.setdefault(entry.name, []).append(entry)
    for same in homes.values():
        prefixes = ["/".join(finder.below_root(e.file.parent)) for e in same]
        if len(set(prefixes)) == 1:
            prefixes = [entry.split or "" for entry in same]
        if len(set(prefixes)) == 1:
            prefixes = ["" if entry.path else entry.file.stem for entry in same]
        if len(set(prefixes)) > 1:
            for entry, prefix in zip(same, prefixes, strict=True):
                entry.name = f"{prefix}/{entry.name}" if prefix else entry.name
