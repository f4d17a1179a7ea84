"""Recognise a file as an item of the project by what it shows, whatever its name or metadata.

Bytes are compared first, then encoded image data. Pixels are decoded only where the file may be a
re-saved copy of an image that people have worked on.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from labelwright.core import parts, storage
from labelwright.core.batching import batched
from labelwright.core.errors import ImageError
from labelwright.core.files import as_path, is_url
from labelwright.core.identity import (
    has_encoding_id,
    image_ids,
    pixel_id,
    video_encoding_id,
    was_tagged_from,
)
from labelwright.core.items import content_id, file_id, part_id
from labelwright.core.progress import Progress, silent
from labelwright.core.storage import Stamp
from labelwright.ingest.register import Contents, read_file, record_image
from labelwright.store.identities import Size, Unidentified
from labelwright.store.items import KnownFile
from labelwright.store.workspace import Workspace

DECODING_BUDGET = 64_000_000
"""The pixels that a command decodes as a precaution. Answered images are always decoded."""
_FILES_A_COMMIT = 500


def remember_pixels(
    workspace: Workspace,
    items: Sequence[str],
    budget: float = math.inf,
    progress: Progress = silent,
) -> None:
    """Record the ids by which these items are recognised after a lossless re-save.

    At most `budget` pixels are decoded, besides those of people's images that a metadata edit
    would otherwise part from their labels. A file that has changed or gone is passed over.
    """
    identities, videos = workspace.items.identities, set[Path]()
    done = 0
    for files in batched(identities.lacking(items), _FILES_A_COMMIT):
        read: list[tuple[Unidentified, str | None]] = []
        aliases: list[tuple[str | None, str]] = []
        for file in files:
            whole, number = parts.split(file.path)
            is_frame = parts.is_video(whole)
            is_needed = file.has_human_labels and not has_encoding_id(file.path)
            is_affordable = is_needed or math.prod(file.size) <= budget
            decode, done = file.lacks_pixels and not is_frame and is_affordable, done + 1
            if not (decode or file.lacks_encoding):
                continue
            if is_needed:
                progress("Fingerprinting images", done, len(items))
            with suppress(ImageError, OSError):
                pixels = pixel_id(file.path) if decode else None
                content, encoding = (
                    image_ids(file.path)[1:] if number is None else (content_id(file.path), None)
                )
                if content != file.content:
                    continue
                if is_frame and whole not in videos:
                    aliases.append((video_encoding_id(whole), file_id(whole)))
                    videos.add(whole)
                aliases.append((encoding, file.item))
                read.append((file, pixels))
                budget -= math.prod(file.size) * decode
        if read:
            with identities.saving():
                for file, pixels in read:
                    identities.put(file, pixels)
                for alias, item in aliases:
                    if alias:
                        identities.put_alias(alias, item)


def remember_copies(workspace: Workspace, copies: Mapping[str, Path]) -> None:
    """Record each item's converted copy, so that it is that item if it is ever added."""
    identities = workspace.items.identities
    with identities.saving():
        for item, copy in copies.items():
            _, content, encoding = image_ids(copy)
            identities.put_alias(encoding or content, item)


def identify_stored_items(workspace: Workspace) -> None:
    """Give their ids to the labelled items that an earlier format stored without them."""
    answered, others = workspace.items.identities.urgent()
    remember_pixels(workspace, answered)
    remember_pixels(workspace, others, DECODING_BUDGET)


class Recogniser:
    """A finder of the items that files show, for the length of one command."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._identities = workspace, workspace.items.identities
        self._budget = DECODING_BUDGET
        self._decoded: dict[Size, tuple[bool, set[str]]] = {}
        self._sizes_identified: set[Size] = set()

    def register(self, path: Path, name: str) -> tuple[str, str | None]:
        """Record a file as one image. Returns its item, and why it can't be read, if it can't."""
        stamp = stamp_of(path)
        if item := self._unchanged(path, stamp):
            return item, None
        (contents,) = self.recognise([read_file(path, stamp, as_one=True)])
        record_image(self._workspace, contents, name, None)
        return contents.item, contents.fault

    def item_at(self, path: Path) -> str:
        """The item that an image, frame or page is, or would be if it were added."""
        stamp = stamp_of(path)
        if item := self._unchanged(path, stamp):
            return item
        contents = read_file(path, stamp, as_one=True)
        return self.recognise([contents])[0].item

    def recognise(self, files: Sequence[Contents]) -> list[Contents]:
        """The same files, each with the items that it is already known as."""
        found, firsts = [], dict[str, str]()
        for contents in files:
            if contents.pages:
                contents = replace(contents, known_pages=self._pages(contents))
            elif not contents.fault:
                is_video = contents.times is not None
                known = self._video(contents) if is_video else self._image(contents)
                if contents.encoding:
                    first = firsts.setdefault(contents.encoding, known or contents.id)
                    known = known or first
                contents = replace(contents, known=known)
            found.append(contents)
        return found

    def _unchanged(self, path: Path, stamp: Stamp | None) -> str | None:
        known = self._workspace.items.file(path)
        is_same = known and not known.missing and (known.size, known.modified_ns) == stamp
        return known.item if known and is_same else None

    def _video(self, contents: Contents) -> str | None:
        """The id of the whole video that its frames' ids are made from."""
        if self._identities.known_as(part_id(contents.path, contents.id, 1)):
            return contents.id
        return next(iter(self._identities.known_as(contents.id, contents.encoding)), None)

    def _image(self, contents: Contents) -> str | None:
        file, number = parts.split(contents.path)
        if number and parts.is_video(file):
            if self._identities.known_as(contents.id):
                return contents.id
            whole = self._identities.known_as(file_id(file))
            return part_id(file, whole[0], number) if whole else None
        before = self._workspace.items.file(contents.path)
        items = self._identities.known_as(contents.id, contents.encoding)
        if not items and contents.size not in self._sizes_identified:
            self._sizes_identified.add(contents.size)
            remember_pixels(self._workspace, self._identities.unidentified(contents.size), 0)
            items = self._identities.known_as(contents.id, contents.encoding)
        if before and not items and self._gained_metadata(contents, before):
            return before.item
        return self._best(contents.path, contents.size, items, before.item if before else None)

    def _gained_metadata(self, contents: Contents, before: KnownFile) -> bool:
        """For an item that is known by its bytes alone."""
        if contents.encoding and self._identities.is_unidentified(before.item):
            with suppress(ImageError):
                return was_tagged_from(contents.path, before.item, before.size)
        return False

    def _pages(self, contents: Contents) -> dict[int, str]:
        known = {}
        for number, size in enumerate(contents.pages, 1):
            page = contents.path.with_name(parts.address(contents.path.name, number))
            before = self._workspace.items.file(page)
            items = self._identities.known_as(part_id(contents.path, contents.id, number))
            if item := self._best(page, size, items, before.item if before else None, is_page=True):
                known[number] = item
        return known

    def _best(
        self, path: Path, size: Size, items: list[str], before: str | None, *, is_page: bool = False
    ) -> str | None:
        """The item that the file held before, else one that people worked on, else any."""
        if before in items:
            return before
        worked_on = next(filter(self._identities.is_worked_on, items), None)
        was_decoded = before is not None and self._identities.has_pixels(before, size)
        if was_decoded or (not worked_on and self._is_worth_decoding(size, items, is_page)):
            with suppress(ImageError):
                same = self._identities.with_pixels(pixel_id(path))
                if is_page:
                    # Documents often share a page, such as a blank one, and stay apart.
                    lost = self._decoded_of(size)[1]
                    same = [item for item in same if item == before or item in lost]
                    lost.difference_update([before] if before in same else same[:1])
                if before in same:
                    return before
                items = [*same, *items]
        return worked_on or next(iter(items), None)

    def _is_worth_decoding(self, size: Size, items: list[str], is_page: bool) -> bool:
        """Always if a decoded item of this size has lost its file; else within the budget."""
        any_decoded, lost = self._decoded_of(size)
        pixels = (size[0] or 0) * (size[1] or 0)
        if lost or not any_decoded or items or is_page or pixels > self._budget:
            return bool(lost)
        self._budget -= pixels
        return True

    def _decoded_of(self, size: Size) -> tuple[bool, set[str]]:
        """Whether any item of this size has a pixel id, and those that no file holds any more."""
        if size not in self._decoded:
            decoded = self._identities.decoded(size)
            lost = {
                item
                for item, files in decoded.items()
                if not any(is_url(at) or stamp_of(as_path(at)) == stamp for at, stamp in files)
            }
            self._decoded[size] = bool(decoded), lost
        return self._decoded[size]


def stamp_of(path: Path) -> Stamp | None:
    """The stamp of the file of an image, frame or page; None if it cannot be reached."""
    try:
        return storage.stamp(parts.split(path)[0])
    except OSError:
        return None
