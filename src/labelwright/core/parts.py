"""A frame or page is addressed inside its file: `clip.mp4#frame=12`, `scan.pdf#page=3`, from 1."""

import re
from collections.abc import Sequence
from pathlib import Path

from labelwright.core.files import as_path

VIDEO_SUFFIXES = frozenset(
    {
        *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".3gp", ".ogv"),
        *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mxf", ".h264", ".h265", ".hevc", ".mjpeg"),
    }
)
PDF_SUFFIX = ".pdf"
TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
SUFFIXES = VIDEO_SUFFIXES | TIFF_SUFFIXES | {PDF_SUFFIX}
"""Of the files that can hold several images."""

_ADDRESS = re.compile(r"(.+)#(?:frame|page)=([0-9]{1,9})", re.DOTALL)


def suffix_of(name: str) -> str:
    """A name's suffix in lower case. At a million files, `Path.suffix` is too slow."""
    dot = name.rfind(".")
    return name[dot:].lower() if dot > 0 else ""


def is_video(file: Path) -> bool:
    """Whether the file is a video, going by its suffix."""
    return suffix_of(file.name) in VIDEO_SUFFIXES


def split(path: Path) -> tuple[Path, int | None]:
    """The file, and the number of the frame or page if the path names one."""
    match = _ADDRESS.fullmatch(path.name)
    if match and suffix_of(match[1]) in SUFFIXES:
        return path.with_name(match[1]), int(match[2])
    return path, None


def address(file: str, number: int) -> str:
    """The path of a frame or page within its file, such as `clip.mp4#frame=12`."""
    return f"{file}#{'frame' if suffix_of(file) in VIDEO_SUFFIXES else 'page'}={number}"


def name_of(file: str, number: int) -> str:
    """What the frame or page is called as an image file of its own."""
    stem = file.rpartition(".")[0]
    is_video = suffix_of(file) in VIDEO_SUFFIXES
    return f"{stem}_{number:06d}.jpg" if is_video else f"{stem}_p{number:04d}.png"


def reading_order(paths: Sequence[str | None]) -> list[int]:
    """The rows, with each file's frames together and in order, as a video decodes fastest."""

    def place(row: int) -> tuple[str, int]:
        text = paths[row]
        file, number = split(as_path(text)) if text and "#" in text else (None, None)
        return (str(file), number) if number else ("", row)

    return sorted(range(len(paths)), key=place)
