"""Files such as `train.txt`, which give a split by listing its images."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from labelwright.formats.intake.entries import Entry, Findings
from labelwright.formats.naming import folded, stem_and_suffix

# How many of its innermost folders may tell an image from its namesakes.
_FOLDERS = 3


@dataclass(frozen=True)
class SplitList:
    """One list: its split, and the image names or paths on its lines."""

    split: str
    lines: Sequence[str]
    home: Path | None = None
    """The folder whose label files it speaks of, where that is not all of them."""


def assign_splits(entries: list[Entry], lists: Mapping[Path, SplitList], found: Findings) -> None:
    """Put each listed image in its split. A list that names none is a fault, if any is left out."""
    indexes = {home: _Index(entries, home) for home in {one.home for one in lists.values()}}
    splits: dict[int, str] = {}
    unmatched, in_several = {}, set()
    for file, listing in lists.items():
        matches = [indexes[listing.home].named_by(line, listing.split) for line in listing.lines]
        for image in (image for images in matches for image in images):
            if splits.setdefault(image, listing.split) != listing.split:
                in_several.add(image)
        if listing.lines and not any(matches):
            unmatched[file] = listing.lines[0]
        found.count(f"Lines of {file.name} that match no image, or several", matches.count([]))
    for image, split in splits.items():
        entries[image].split = split
    found.count("Images listed for several splits, kept in the first", len(in_several))
    if unmatched and (left_out := next((entry for entry in entries if entry.split is None), None)):
        for file, line in unmatched.items():
            message = (
                f"names none of the images, so its split would be lost. It lists {line[:80]!r}, "
                f"and the images are named like {left_out.name!r}. Correct or remove the list."
            )
            found.fault(file, "", message)


class _Index:
    """Images by stem. Listed paths are often another machine's, so folders only break ties."""

    def __init__(self, entries: list[Entry], home: Path | None) -> None:
        self._entries, self._lists_stems = entries, home is not None
        self._by_tail: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for image, entry in enumerate(entries):
            if home is None or entry.file.is_relative_to(home):
                folders = _steps(entry.path or str(entry.file))[:-1]
                for start in range(max(len(folders) - _FOLDERS, 0), len(folders) + 1):
                    self._by_tail[*folders[start:], _steps(entry.name)[-1]].append(image)

    def named_by(self, line: str, split: str) -> list[int]:
        # Some lists put a label file or a flag after each name.
        for name in (line.strip('"'), line.split()[0]):
            steps = _steps(name)[-_FOLDERS - 1 :]
            # VOC lists stems, so `a.png` stands for `a.png.jpg` where there is such an image.
            if self._lists_stems and (folded(name),) in self._by_tail:
                steps = (folded(name),)
            for start in range(len(steps)):
                if images := self._by_tail.get(steps[start:]):
                    return self._chosen(images, split, in_its_folder=start < max(len(steps) - 1, 1))
        return []

    def _chosen(self, images: list[int], split: str, *, in_its_folder: bool) -> list[int]:
        own = [image for image in images if self._entries[image].split == split]
        # `val/1.jpg` does not name the `train/1.jpg` that is here.
        own = own or [at for at in images if in_its_folder or self._entries[at].split is None]
        # Images that differ only in suffix share a label file, and so a split.
        return own if len({self._entries[image].file.parent for image in own}) == 1 else []


def _steps(path: str) -> tuple[str, ...]:
    """A path's folders and stem, as they compare."""
    *folders, name = folded(path).replace("\\", "/").split("/")
    return *folders, stem_and_suffix(name)[0].removesuffix(".txt").removesuffix(".xml")
