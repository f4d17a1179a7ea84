"""The route that lists the folders that the app may use."""

import os
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel

from labelwright.core import parts, pictures
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.review.context import Context

router = APIRouter(prefix="/api")
_MOST_LISTED = 500


class Place(BaseModel):
    """A folder or a file."""

    name: str
    path: str


class FolderListing(BaseModel):
    """One folder's contents. Long lists are cut short, and hidden files are left out."""

    roots: list[Place]
    trail: list[Place]
    """The folder's root, then each folder down to itself."""
    folders: list[Place]
    files: list[Place]
    """Those that are not images."""
    images: int
    unlisted: int


@router.get("/folders")
def list_folder(context: Context, path: str | None = None, starting: str = "") -> FolderListing:
    """A folder's contents, by default the first root's. `starting` narrows the names listed."""
    allowed = context.folders
    folder = allowed.resolve(path) if path else allowed.roots[0]
    folders, files, images = [], [], 0
    for entry in _entries(folder, is_root=folder in allowed.roots):
        if entry.name.startswith(".") or (entry.is_symlink() and not allowed.allows(Path(entry))):
            continue
        suffix, wanted = (
            parts.suffix_of(entry.name),
            entry.name.lower().startswith(starting.lower()),
        )
        if os.path.isdir(entry):  # noqa: PTH112 (a looped link is no error here)
            folders += [entry.name] * wanted
        elif suffix in pictures.SUFFIXES:
            images += 1
        else:
            files += [entry.name] * wanted
    root = max((root for root in allowed.roots if folder.is_relative_to(root)), key=str)
    trail = [step for step in (*reversed(folder.parents), folder) if step.is_relative_to(root)]

    def first(names: list[str]) -> list[Place]:
        return [_place(folder / name) for name in sorted(names, key=str.casefold)[:_MOST_LISTED]]

    return FolderListing(
        roots=list(map(_place, allowed.roots)),
        trail=list(map(_place, trail)),
        folders=first(folders),
        files=first(files),
        images=images,
        unlisted=sum(max(len(names) - _MOST_LISTED, 0) for names in (folders, files)),
    )


def _entries(folder: Path, is_root: bool) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        if is_root and isinstance(error, FileNotFoundError):  # The project is yet to be made.
            return []
        raise LabelwrightError(f"Cannot list {as_text(folder)}: {error.strerror}.") from error


def _place(path: Path) -> Place:
    return Place(name=as_text(path.name or path), path=as_text(path))
