"""Read a file's header and bytes, and record the items that it holds."""

import errno
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from labelwright.core import parts, pdf, pictures, storage, tiff_pages
from labelwright.core.decoders import as_image_errors
from labelwright.core.errors import ImageError, listed
from labelwright.core.files import as_text
from labelwright.core.identity import image_ids, video_encoding_id
from labelwright.core.items import Item, file_id, fingerprint, part_id
from labelwright.core.storage import Stamp
from labelwright.ingest import clips
from labelwright.ingest.listing import UNREADABLE
from labelwright.store.containers import Container
from labelwright.store.identities import Size
from labelwright.store.items import KnownFile
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class Contents:
    """What reading a file found. Reading touches no database, so threads can share it out."""

    path: Path
    stamp: Stamp
    id: str
    """The id of its bytes."""
    size: Size = (None, None)
    """The size of its one image, or of each frame."""
    fault: str | None = None
    pages: list[Size] = field(default_factory=list)
    times: NDArray[np.float64] | None = None
    """The time of each frame, if it is a video."""
    fps: float | None = None
    note: str | None = None
    encoding: str | None = None
    """The id of its encoded image data, where its format has one."""
    known: str | None = None
    """The id under which the project already has this image or video."""
    known_pages: dict[int, str] = field(default_factory=dict)
    """The items that its pages already are, by number."""

    @property
    def item(self) -> str:
        """The id of its one image, or the id that its frames' ids are made from."""
        return self.known or self.id

    def item_of(self, number: int | None) -> str:
        """The item of a frame or page; without a number, of the file's one image."""
        if number is None:
            return self.item
        return self.known_pages.get(number) or part_id(self.path, self.item, number)


def read_file(path: Path, stamp: Stamp | None = None, *, as_one: bool = False) -> Contents:
    """Read a file's sizes and ids. `as_one` reads a video or a document as its first image."""
    suffix = "" if as_one else path.suffix.lower()
    try:
        with as_image_errors():
            stamp = stamp or storage.stamp(parts.split(path)[0])
            if suffix in parts.VIDEO_SUFFIXES:
                return _read_video(path, stamp)
            pages, note = _read_pages(path, suffix)
            if pages:
                return Contents(path, stamp, file_id(path), pages=pages, note=note)
            size, content, encoding = image_ids(path)
            return Contents(path, stamp, content, size, note=note, encoding=encoding)
    except ImageError as error:
        # It stays an item, so that every run lists it as failed and tries it again.
        unreadable = fingerprint("unreadable", as_text(path))
        return Contents(path, UNREADABLE, unreadable, fault=str(error))


def record_image(workspace: Workspace, contents: Contents, name: str, group: str | None) -> None:
    """Record a file that is one image."""
    item, content = contents.item, None if contents.item == contents.id else contents.id
    workspace.items.put([Item(item, name, contents.path, *contents.size, group)])
    workspace.items.put_file(KnownFile(contents.path, item, name, *contents.stamp, False, content))
    _record_aliases(workspace, contents)


def _record_aliases(workspace: Workspace, contents: Contents) -> None:
    for alias in (contents.id, contents.encoding):
        if alias and alias != contents.item:
            workspace.items.identities.put_alias(alias, contents.item)


def _with_own_ids(contents: Contents, items: dict[int, str]) -> list[tuple[int, str, str]]:
    return [(at, item, part_id(contents.path, contents.id, at)) for at, item in items.items()]


def record_pages(
    workspace: Workspace, contents: Contents, name: str, group: str | None
) -> Container:
    """Record a document, and an item for each of its pages."""
    path, numbers = as_text(contents.path), range(1, len(contents.pages) + 1)
    items = {number: contents.item_of(number) for number in numbers}
    group = group or workspace.items.group_of(items[1]) or name
    workspace.items.put(
        Item(items[number], parts.name_of(name, number), None, *size, group)
        for number, size in zip(numbers, contents.pages, strict=True)
    )
    container = Container(path, name, contents.stamp, None, len(items), contents.note)
    workspace.containers.put(container, _with_own_ids(contents, items))
    for number, item in contents.known_pages.items():
        if item != (own := part_id(contents.path, contents.id, number)):
            workspace.items.identities.put_alias(own, item)
    return container


def record_video(
    workspace: Workspace,
    contents: Contents,
    name: str,
    group: str | None,
    fps: float | None,
    also: Collection[int] = (),
) -> Container:
    """Record a video, with an item for each frame that is sampled, in `also`, or labelled."""
    from labelwright.core.video import sample

    path, times = as_text(contents.path), contents.times
    assert times is not None, "the file is a video"
    first = contents.item_of(1)
    # A renamed or copied video is still the sequence that it was.
    was = [sequence for sequence, _ in workspace.sequences.of_item(first)]
    wanted = was[0] if was else as_text(contents.path.stem)
    clip = clips.claim(workspace, wanted, path, contents.fps, (1, first), contents.size)
    kept = {*also, *workspace.sequences.worked_on(clip)}
    numbers = {*(sample(times, fps) + 1).tolist(), *(at for at in kept if 1 <= at <= len(times))}
    items = {at: contents.item_of(at) for at in sorted(numbers)}
    workspace.items.put(
        Item(item, parts.name_of(name, at), None, *contents.size) for at, item in items.items()
    )
    container = Container(path, name, contents.stamp, fps, len(items), contents.note)
    workspace.containers.put(container, _with_own_ids(contents, items))
    _record_aliases(workspace, contents)
    frames = [(at, float(times[at - 1]), item) for at, item in items.items()]
    clips.show(workspace, clip, frames, group)
    return container


def _read_video(path: Path, stamp: Stamp) -> Contents:
    from labelwright.core import video

    line, size = video.timeline(path), video.index_of(path).size
    note = line.stopped and f"is cut off: it {line.stopped}"
    found = Contents(path, stamp, file_id(path), size, times=line.times, fps=line.fps, note=note)
    return replace(found, encoding=video_encoding_id(path))


def _read_pages(path: Path, suffix: str) -> tuple[list[Size], str | None]:
    """No pages where the file is one image. A damaged page has no size, and fails alone."""
    sizes: list[Size] = []
    if suffix == parts.PDF_SUFFIX:
        sizes = [size or (None, None) for size in pdf.page_sizes(path)]
    elif suffix in parts.TIFF_SUFFIXES:
        found = tiff_pages.pages_of(path)
        if found.stack:
            return [], "is a stack of planes, not of pages: only the first is read"
        for number in range(1, len(found.offsets) + 1):
            try:
                sizes.append(_size(path.with_name(parts.address(path.name, number))))
            except ImageError as error:
                if getattr(error.__cause__, "errno", None) == errno.EIO:
                    raise  # It may well be read next time.
                sizes.append((None, None))
        if found.cut_off:
            return sizes, f"is cut off: it stops after page {len(sizes) or 1}"
    damaged = [number for number, size in enumerate(sizes, 1) if size[0] is None]
    return sizes, f"has pages that cannot be read: {listed(damaged)}" if damaged else None


def _size(path: Path) -> Size:
    header = pictures.read_header(path)
    return header.width, header.height
