"""Folders of frames. Numbered photos look just the same, so a layout or the user must say so."""

import configparser
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labelwright.core import parts, storage
from labelwright.core.files import as_path, as_text
from labelwright.ingest import clips
from labelwright.ingest.listing import SEQUENCE_INFO
from labelwright.store.workspace import Workspace

_KITTI_CAMERA = re.compile(r"image_0[0-3]")
_KITTI_FPS = 10.0
_TIME_STAMPS_FROM = 10**7
_DIGITS = re.compile(r"([0-9]+)")


@dataclass(frozen=True)
class Layout:
    name: str
    fps: float | None = None


def layout_of(folder: Path, info_may_exist: bool = True) -> Layout | None:
    """MOT's `NAME/img1` beside `seqinfo.ini`; KITTI's `image_02/0001` and `NAME/image_02/data`."""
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
    """`folder` ends in a separator, and its files `names` are registered."""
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
        clip = clips.claim(workspace, layout.name, source, layout.fps, (number, first), size)
        clips.show(workspace, clip, frames, group)


def frame_numbers(names: list[str]) -> dict[str, int]:
    """In order: the numbers in the names where only those differ, else 1, 2, 3 and so on."""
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
