"""Keep the project's record of its files up to date. Only changed files are read."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from labelwright.core import parts, pictures
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_path, as_text, is_url, resolved
from labelwright.core.progress import Progress
from labelwright.ingest import clips
from labelwright.ingest.file_changes import FileChanges, Scan, group_of
from labelwright.ingest.identity import DECODING_BUDGET, remember_pixels
from labelwright.ingest.listing import Listing
from labelwright.ingest.name_index import find_items, lies_at
from labelwright.ingest.set_aside import set_aside
from labelwright.store.locks import only_writer
from labelwright.store.workspace import Workspace

_LABELS_ON_DISK = "Labels and tables are read from disk: download them, and add them with --images."


def require_images(path: Path, group_by: str | None = None, fps: float | None = None) -> None:
    """Refuse a path with no images, or a bad option, before any slow work. URLs are not listed."""
    group_of("", group_by)
    _check_rate(fps)
    if is_url(path := resolved(path)):
        return
    if not path.exists():
        raise LabelwrightError(f"{path} does not exist. Give a folder of images, or one image.")
    if not any(folder.files for folder in Listing(path).folders()):
        raise _no_images(path)


def add_images(
    workspace: Workspace,
    path: Path,
    group_by: str | None,
    progress: Progress,
    *,
    fps: float | None = None,
    sequence: bool = False,
) -> Scan:
    """Register the images at `path`, and watch it for more.

    `fps` samples its videos, 0 taking every frame. With `sequence`, each folder is one clip.
    """
    listing = Listing(resolved(path))
    try:
        folders = list(listing.folders())
    except OSError as error:
        raise LabelwrightError(f"Cannot list {as_text(listing.root)}: {error.strerror}.") from error
    if not any(folder.files for folder in folders):
        raise _no_images(listing.root)
    with workspace.transaction():
        workspace.items.watch(listing.root, group_by, fps, sequence)
    catch_up, waiting = FileChanges(workspace, progress), workspace.items.count_without_files()
    catch_up.read(listing, folders, regroup=group_by is not None)
    catch_up.check_the_rest(within=listing.root)
    names = (name for folder in folders for name in folder.files)
    if fps and not any(parts.suffix_of(name) in parts.VIDEO_SUFFIXES for name in names):
        catch_up.scan.remarks.append("--fps samples videos, and there is none here.")
    if is_url(listing.root) and listing.other_files:
        catch_up.scan.remarks.append(_LABELS_ON_DISK)
    match_waiting_labels(workspace)
    catch_up.scan.matched = waiting - workspace.items.count_without_files()
    catch_up.scan.set_aside = set_aside(workspace)
    return catch_up.scan


def refresh(workspace: Workspace, progress: Progress, already_scanned: Path | None = None) -> Scan:
    """Catch up with files that were added, changed or removed since the last look."""
    catch_up = FileChanges(workspace, progress)
    for watch in workspace.items.watched().values():
        if watch.path == already_scanned:
            catch_up.leave(watch.path)
            continue
        listing = Listing(watch.path)
        try:
            folders = list(listing.folders())
        except (OSError, LabelwrightError) as error:
            # That a store cannot be listed says nothing of what is in it.
            reason = getattr(error, "strerror", None) or str(error).rstrip(".")
            catch_up.scan.remarks.append(
                f"Cannot list {as_text(watch.path)} ({reason}), so it is taken to be unchanged."
            )
            catch_up.leave(watch.path)
        else:
            catch_up.read(listing, folders)
    catch_up.check_the_rest()
    if catch_up.has_read:
        catch_up.scan.matched = match_waiting_labels(workspace)
    catch_up.scan.set_aside = set_aside(workspace)
    return catch_up.scan


def refresh_unless_busy(workspace: Workspace, progress: Progress) -> list[str]:
    """`refresh`, for a command that holds no lock. If another does, a note says so instead."""
    with ExitStack() as stack:
        try:
            stack.enter_context(only_writer(workspace.data / "lock", "Busy"))
        except LabelwrightError:
            return ["Another command is running, so new and changed files were not looked for."]
        return refresh(workspace, progress).remarks


def before_labelling(
    workspace: Workspace,
    path: Path | None,
    group_by: str | None,
    progress: Progress,
    fps: float | None,
    sequence: bool,
) -> list[str]:
    """Add `path`, catch up with all else, and return notes. Without a path, `fps` is for all."""
    notes = []
    if path is not None:
        added = add_images(workspace, path, group_by, progress, fps=fps, sequence=sequence)
        notes = replace(added, set_aside=[]).notes()
    elif fps is not None:
        _check_rate(fps)
        with workspace.transaction():
            for folder in workspace.items.watched():
                workspace.items.watch(folder, None, fps)
    rest = refresh(workspace, progress, already_scanned=path and resolved(path))
    return notes + rest.notes(counts=False)


def match_waiting_labels(workspace: Workspace) -> int:
    """Join labels that were added without their images to what has been added since."""
    items, matched = workspace.items, []
    # With no images, only an entry of no size has anything to gain.
    waiting = items.without_files(sized=None if items.has_files() else False)
    found = find_items(items, [(item.name, item.width, item.height) for item in waiting])
    with workspace.transaction():
        for item, image in zip(waiting, found, strict=True):
            if not image or image == item.id:
                continue
            frames = workspace.sequences.of_item(item.id)
            if not all(clips.could_be_frame_of(workspace, image, name) for name, _ in frames):
                continue
            # A dataset that has this image already most likely means another by this entry.
            if not items.share_a_dataset(item.id, image) or lies_at(items, image, item.name):
                items.merge(item, image)
                matched.append(image)
    remember_pixels(workspace, matched, DECODING_BUDGET)
    return len(matched)


def is_read_first(images: Path) -> bool:
    """Whether the images of a label file must be in the project for its reader to find them."""
    many = parts.SUFFIXES - parts.TIFF_SUFFIXES
    return is_url(images) or (images.is_file() and images.suffix.lower() in many)


def image_files(root: Path) -> Iterator[Path]:
    """The files below `root` that hold one image each."""
    for folder in Listing(root).folders():
        names = (name for name in folder.files if parts.suffix_of(name) in pictures.SUFFIXES)
        yield from (as_path(folder.start + name) for name in names)


def _check_rate(fps: float | None) -> None:
    if fps is not None and not 0 <= fps < math.inf:
        raise LabelwrightError(f"--fps {fps:g} is not a rate. Give one such as 2, or 0 for all.")


def _no_images(path: Path) -> LabelwrightError:
    labels = f" {_LABELS_ON_DISK}" * is_url(path)
    return LabelwrightError(
        f"No images found in {as_text(path)}. Give a folder with files such as .jpg, .png, "
        f".heic, .tif, .pdf or .mp4; its subfolders are searched too.{labels}"
    )
