"""Sequences: recognise folders of frames, name each clip, and join its frames to labels.

Numbered photos look just like frames, so only a known layout or the user makes a folder a clip.
"""

import configparser
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from labelwright.core import parts, storage
from labelwright.core.files import as_path, as_text
from labelwright.ingest.listing import SEQUENCE_INFO
from labelwright.store.items import NAMED
from labelwright.store.sequences import Clip
from labelwright.store.workspace import Workspace

Frame = tuple[int, float | None, str]
"""Its number, its own time in seconds if it has one, and its item."""
_KITTI_CAMERA = re.compile(r"image_0[0-3]")
_KITTI_FPS = 10.0
_TIME_STAMPS_FROM = 10**7
_DIGITS = re.compile(r"([0-9]+)")


def claim(
    workspace: Workspace,
    name: str,
    source: str,
    fps: float | None,
    first: tuple[int, str],
    size: tuple[int | None, int | None],
) -> Clip:
    """The sequence of the video or folder `source`, whose `first` frame has that number and item.

    It takes over a sequence of its name that has that frame, or that waits for images of its
    size. Where the name is another's, the folder around it tells the two apart. A video and a
    folder of one name and size are most likely the same footage, so they share a group.
    """
    sequences = workspace.sequences
    if known := sequences.at(source):
        return sequences.put(known.name, fps)
    place = as_path(source)
    around = [as_text(part) for part in place.parts[1:-1] if as_text(part) != name][-1:]
    others = chain((f"{folder}-{name}" for folder in around), (f"{name}-{n}" for n in count(2)))

    def is_free(candidate: str) -> bool:
        clip = sequences.get(candidate)
        if clip is None or (candidate, first[0]) in sequences.of_item(first[1]):
            return True
        return clip.source is None and sequences.size(clip) in (None, size)

    namesake = sequences.get(name)
    clip = sequences.put(next(filter(is_free, chain([name], others))), fps, source)
    is_apart = namesake and namesake.id != clip.id and is_video(namesake) != is_video(clip)
    if namesake and is_apart and sequences.size(namesake) == size:
        shown = next(iter(sequences.items(namesake).values()))
        sequences.regroup(clip, workspace.items.get(shown).group)
    return clip


def is_video(clip: Clip | None) -> bool:
    """Whether a clip was read from a video file."""
    return bool(clip and clip.source and parts.suffix_of(clip.source) in parts.VIDEO_SUFFIXES)


def show(workspace: Workspace, clip: Clip, frames: Sequence[Frame], group: str | None) -> None:
    """Make these frames the clip's images, in place of any that it had."""
    before = workspace.sequences.items(clip)
    for number, _, item in frames:
        if before.get(number, "").startswith(NAMED):
            workspace.items.merge(workspace.items.get(before[number]), item)
    workspace.sequences.drop_images(clip)
    workspace.sequences.put_frames(clip, frames)
    workspace.sequences.regroup(clip, group)


def could_be_frame_of(workspace: Workspace, image: str, sequence: str) -> bool:
    """Whether an image is in this sequence, or in none.

    Frames are called `000001.jpg` everywhere, so a name is no match across sequences."""
    own = {name for name, _ in workspace.sequences.of_item(image)}
    return not own or sequence in own


@dataclass(frozen=True)
class Layout:
    """The name and frame rate that a known folder layout gives a clip."""

    name: str
    fps: float | None = None


def layout_of(folder: Path, info_may_exist: bool = True) -> Layout | None:
    """The known layout of frames that a folder is in, if any.

    MOT's `NAME/img1` beside `seqinfo.ini`; KITTI's `image_02/0001` and `NAME/image_02/data`.
    """
    if _KITTI_CAMERA.fullmatch(folder.parent.name):
        if re.fullmatch(r"[0-9]{4}", folder.name):
            return Layout(folder.name, _KITTI_FPS)
        if folder.name == "data":
            return Layout(as_text(folder.parent.parent.name), _KITTI_FPS)
    for home in (folder, folder.parent) if info_may_exist else ():
        stated = _sequence_info(home)
        if stated is not None and (home == folder or stated.get("imdir", "img1") == folder.name):
            return Layout(as_text(home.name), _rate(stated.get("framerate", "")))
    return None


def record_folder(
    workspace: Workspace, folder: str, names: list[str], layout: Layout, group: str | None
) -> None:
    """Record a folder's registered files, `names`, as a clip. `folder` ends in a separator."""
    files = (
        (number, workspace.items.file(as_path(folder + name)))
        for name, number in frame_numbers(names).items()
    )
    # A document among the frames has no row of its own.
    frames = [(number, None, file.item) for number, file in files if file]
    if frames:
        number, _, first = frames[0]
        item, source = workspace.items.get(first), as_text(as_path(folder))
        size = (item.width, item.height)
        clip = claim(workspace, layout.name, source, layout.fps, (number, first), size)
        show(workspace, clip, frames, group)


def frame_numbers(names: list[str]) -> dict[str, int]:
    """Each file's frame number: the number in its name if only that differs, else 1, 2, 3 ..."""
    stems = {name: _DIGITS.split(name[: -len(parts.suffix_of(name))]) for name in names}
    keys = {
        name: [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
        for name, pieces in stems.items()
    }
    ordered = sorted(names, key=keys.__getitem__)
    if len({len(key) for key in keys.values()}) == 1:
        columns = list(zip(*(keys[name] for name in ordered), strict=True))
        differing = [column for column in columns if len(set(column)) > 1] or columns[-2:-1]
        numbers = [n for n in differing[0] if isinstance(n, int)] if len(differing) == 1 else []
        if len(set(numbers)) == len(names) and numbers[-1] < _TIME_STAMPS_FROM:
            return dict(zip(ordered, numbers, strict=True))
    return {name: number for number, name in enumerate(ordered, 1)}


def _sequence_info(home: Path) -> dict[str, str] | None:
    try:
        text = storage.read_bytes(home / SEQUENCE_INFO).decode("utf-8-sig", "replace")
    except OSError:
        return None
    info = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):  # That the file is there says enough.
        info.read_string(text)
    return {key: value for section in info.values() for key, value in section.items()}


def _rate(text: str) -> float | None:
    with suppress(ValueError):
        if 0 < (rate := float(text.replace(",", "."))) < math.inf:
            return rate
    return None
