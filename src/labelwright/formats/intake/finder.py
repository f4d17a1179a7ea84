"""Match the names in label files to image files, without ever confusing two of one name."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_path
from labelwright.formats.naming import folded, split_in, stem_and_suffix
from labelwright.formats.survey import Survey, walk

_IMAGE_FOLDERS = ("images", "JPEGImages", "image_2", "img1")
_PLAIN_FOLDERS = {"", ".", "..", *map(folded, _IMAGE_FOLDERS)}
# Images of masks, and a stereo rig's second view, are not photos awaiting labels.
_OTHER_FOLDERS = {"segmentationclass", "segmentationobject", "image_3"}

Words = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Wanted:
    """An image's name as a label file gives it, to be matched to a file."""

    name: str
    """With or without folders and a suffix."""
    folder: Path
    """Where its label file is."""
    split: str | None
    is_stem: bool = False
    """It is a label file's stem, so `a.png` may stand for the image `a.png.jpg`."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """An image file that a name may refer to."""

    path: str
    suffix: str
    words: Words
    """Its folders below the place searched, without those that only say "images"."""
    place: Path


def beside_labels(path: Path, old: str = "labels", new: str = "images") -> Path:
    """The path with its last `old` folder swapped for `new`, as YOLO pairs the two."""
    parts = path.parts
    at = max((index for index, part in enumerate(parts) if part == old), default=None)
    return path if at is None else Path(*parts[:at], new, *parts[at + 1 :])


def _words(folders: Iterable[str]) -> Words:
    return tuple(word for word in map(folded, folders) if word not in _PLAIN_FOLDERS)


class Finder:
    """An index of the images near the label files, or in the folder that the user gave."""

    def __init__(self, survey: Survey, images: Path | None) -> None:
        if images is not None and not images.is_dir():
            raise LabelwrightError(f"{images} is not a folder. Give --images the images' folder.")
        self.root = root = survey.root
        self.told = images is not None
        if images is not None:
            self.places = [Survey(images).root]
        else:
            siblings = (root.parent / name for name in _IMAGE_FOLDERS)
            self.places = [root, beside_labels(root), *siblings]
            if root.name.lower() == "annotations" and not survey.is_folder:
                self.places.append(root.parent)
        self._masks: list[str] = []
        self._location_words: dict[Path, Words] = {}
        self._folders: dict[tuple[Path, str], bool] = {}

    def look_in(self, folder: Path) -> None:
        """Also search a folder that a label file names, unless the user gave one."""
        if not self.told:
            self.places.append(folder)

    def leave_out(self, folder: Path) -> None:
        """Never search a folder of masks, whose files are named as the images are."""
        self._masks.append(str(folder))

    @cached_property
    def by_stem(self) -> dict[str, list[Candidate]]:
        """The image files by case-folded stem."""
        index = defaultdict(list)
        seen = set(self._masks)
        for place in dict.fromkeys(self.places):
            for folder, files in walk(place):
                words = _words(Path(folder).relative_to(place).parts)
                if folder in seen or _OTHER_FOLDERS.intersection(words):
                    continue
                seen.add(folder)
                for name in files:
                    stem, suffix = stem_and_suffix(name)
                    if suffix:
                        path = folder + os.sep + name
                        index[folded(stem)].append(Candidate(path, suffix, words, place))
        return dict(index)

    @cached_property
    def _by_key(self) -> dict[tuple[Words, str], list[Candidate]]:
        index = defaultdict(list)
        for stem, candidates in self.by_stem.items():
            for candidate in candidates:
                index[candidate.words, stem].append(candidate)
        return dict(index)

    @cached_property
    def _image_words(self) -> set[str]:
        return {word for words, _ in self._by_key for word in words}

    def has_stem(self, stem: str) -> bool:
        """Whether any image file has this stem, in any letter case."""
        return folded(stem) in self.by_stem

    def could_find(self, name: str, folder: Path) -> bool:
        """Whether a search is worth making: some image is near, or the name's folder exists."""
        if self.by_stem:
            return True
        if self.told or "/" not in name:
            return False
        stated = folder, name.rpartition("/")[0]
        if stated not in self._folders:
            place = os.path.normpath(folder / as_path(f"{stated[1]}/"))
            self._folders[stated] = os.path.isdir(place)  # noqa: PTH112 (it never raises)
        return self._folders[stated]

    def match(
        self, wanted: Sequence[Wanted], label_folders: Iterable[Path]
    ) -> tuple[list[list[str]], int]:
        """The paths for each name, and how many names fitted several images equally.

        A name has several paths only when it has no suffix, and files differ in nothing else.
        """
        # An image folder with its own label folder is closed to the labels of any other.
        served = set(map(self._location, label_folders)) - {()}
        ranked = [self._best(one, served) for one in wanted]
        claims = defaultdict(list)
        for one, (rank, paths) in zip(wanted, ranked, strict=True):
            for path in paths:
                claims[path].append((rank, one))
        owners = {}
        for path, rivals in claims.items():
            top = max(rank for rank, _ in rivals)
            if len({folded(one.name) for rank, one in rivals if rank == top}) == 1:
                owners[path] = top
        found, unsure = [], 0
        for rank, paths in ranked:
            tied = len({path.rpartition(os.sep)[0] for path in paths}) > 1
            unsure += tied or any(path not in owners for path in paths)
            found.append([] if tied else [path for path in paths if owners.get(path) == rank])
        return found, unsure

    def others(self, used: set[str], within: Sequence[Path]) -> Iterator[Candidate]:
        """The images that no label named: beside those that one did, or else `within`."""
        everything = [one for group in self.by_stem.values() for one in group]
        folders = {path.rpartition(os.sep)[0] for path in used}
        if self.told or not within:
            fruitful = {one.place for one in everything if one.path in used}
            within = [self.places[0], *fruitful]
        starts = tuple(f"{place}{os.sep}" for place in within)
        for one in sorted(everything, key=lambda one: one.path):
            near = one.path.startswith(starts) or one.path.rpartition(os.sep)[0] in folders
            if near and one.path not in used:
                yield one

    def below_root(self, folder: Path) -> tuple[str, ...]:
        """A folder's path below the dataset's root, or its last two names if it is outside."""
        inside = folder.is_relative_to(self.root)
        return folder.relative_to(self.root).parts if inside else folder.parts[-2:]

    def _location(self, folder: Path) -> Words:
        """The label file's folders, less those such as `labels` that no image's path has."""
        if folder not in self._location_words:
            self._location_words[folder] = tuple(
                word
                for word in _words(self.below_root(folder))
                if word in self._image_words or split_in(word)
            )
        return self._location_words[folder]

    def _best(self, wanted: Wanted, served: set[Words]) -> tuple[tuple[int, ...], list[str]]:
        stem, suffix = stem_and_suffix(wanted.name)
        if wanted.is_stem and self.has_stem(wanted.name):
            stem, suffix = wanted.name, ""
        key = folded(stem)
        folders = wanted.name.split("/")[:-1]
        if folders and suffix and not self.told:
            stated = os.path.normpath(wanted.folder / as_path(wanted.name))
            if os.path.isfile(stated):  # noqa: PTH113 (it never raises on an odd name)
                return (2,), [stated]
        own, location = _words(folders), self._location(wanted.folder)

        def typed(candidates: Iterable[Candidate]) -> list[Candidate]:
            return [one for one in candidates if not suffix or one.suffix == suffix]

        exact = typed(self._by_key.get((location + own, key), ()))
        fitting = exact or [
            one
            for one in typed(self.by_stem.get(key, ()))
            if _fits(one.words, location, own) and (own or one.words not in served)
        ]
        ranks = [
            (
                wanted.split is not None and split_in(*one.words) == wanted.split,
                bool(exact),
                min(len(one.words), len(own)) + len(set(location) & set(one.words)),
                -len(one.words),
                -self.places.index(one.place),
                one.path.endswith(
                    wanted.name.replace("/", os.sep) if suffix else stem + one.suffix
                ),
            )
            for one in fitting
        ]
        top: tuple[int, ...] = max(ranks, default=(0,))
        best = [one for one, rank in zip(fitting, ranks, strict=True) if rank[:5] == top[:5]]
        if len(best) > 1 and top[-1]:
            best = [one for one, rank in zip(fitting, ranks, strict=True) if rank == top]
        return top, [one.path for one in best]


def _fits(words: Words, location: Words, own: Words) -> bool:
    """Whether nothing in an image's folders contradicts its name's or its label file's."""
    shared = min(len(words), len(own))
    if shared and words[-shared:] != own[-shared:]:
        return False
    split = split_in(*words)
    return all(
        word in words or (split_in(word) is not None and split in (None, split_in(word)))
        for word in location
    )
