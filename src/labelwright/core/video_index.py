"""Number a video's frames, in the order they are shown, mostly without decoding them."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData
from numpy.typing import NDArray
from PIL import Image

from labelwright.core import limits, storage
from labelwright.core.errors import ImageError

# FFmpeg can open more, among them playlists, which would make it read other files and URLs.
_CONTAINERS = "mov,matroska,avi,asf,flv,ogg,mpeg,mpegts,mpegvideo,mxf,h264,hevc,m4v,mjpeg,jpeg_pipe"
# These stamp packets in the order of decoding, which is not always the order of showing.
_UNORDERED = ("avi", "asf")
_FRAMES_CHECKED = 6
# By the signs of a display matrix's a, b, c and d.
_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
}


class Stream:
    """A file's main video stream, open at its start."""

    def __init__(self, file: Path, threads: int = 1) -> None:
        self._file = storage.open_file(file)
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
        bound = {"max_pixels": str(limits.MAX_FRAME_PIXELS)}
        try:
            self.container = av.open(
                self._file, "r", options=bound, container_options=options, metadata_errors="ignore"
            )
        except av.FFmpegError as error:
            raise ImageError(
                "not a video, or cut off before its index was written; copy it again"
            ) from error
        cover = av.stream.Disposition.attached_pic
        videos = [s for s in self.container.streams.video if not s.disposition & cover]
        if not (videos := [video for video in videos if video.codec_context]):
            raise ImageError("it has no video that can be decoded")
        self.video = max(videos, key=lambda video: video.width * video.height)
        if self.video.width * self.video.height > limits.MAX_FRAME_PIXELS:
            raise limits.too_many_pixels(limits.MAX_FRAME_PIXELS)
        self.video.codec_context.options = bound
        self.video.thread_type, self.video.thread_count = "AUTO", threads

    def __del__(self) -> None:
        for name in ("container", "_file"):
            if handle := getattr(self, name, None):
                handle.close()

    def packets(self) -> Iterator["av.Packet[av.VideoStream]"]:
        """Up to the end, or to where the file stops making sense."""
        with suppress(av.InvalidDataError, av.EOFError):
            yield from (packet for packet in self.container.demux(self.video) if packet.size)

    def frames(self, from_keyframe: bool = False) -> Iterator[av.VideoFrame]:
        """A damaged packet costs its own frame, not the rest of the clip."""
        for packet in self.packets():
            if from_keyframe and not packet.is_keyframe:
                continue
            from_keyframe = False
            with suppress(av.FFmpegError):
                yield from self.video.decode(packet)
        with suppress(av.FFmpegError):
            yield from self.video.decode(None)


@dataclass(frozen=True)
class VideoIndex:
    stored_size: tuple[int, int]
    turn: Image.Transpose | None
    stamps: NDArray[np.int64] | None
    """Each frame's time stamp, rising. None where they can't be trusted, and frames are counted."""
    keyframes: NDArray[np.int64]
    """The positions in `stamps` at which decoding can start."""
    tick: float
    """Seconds a unit of `stamps`."""
    stated_fps: float | None
    stated_seconds: float | None

    @property
    def size(self) -> tuple[int, int]:
        """Upright width and height."""
        sideways = any(turn == self.turn and not signs[0] for signs, turn in _TURNS.items())
        return self.stored_size[::-1] if sideways else self.stored_size


def index_video(file: Path) -> VideoIndex:
    limits.check_bytes(storage.stamp(file)[0], "video")
    opening, stream = Stream(file), Stream(file)
    video = stream.video
    limits.check_count(video.frames, limits.MAX_FRAMES, "frames")
    if not (first := list(islice(opening.frames(), _FRAMES_CHECKED))):
        raise ImageError("damaged: none of its frames can be decoded")
    stamps, keys = _read_stamps(stream, [frame.pts for frame in first])
    matrix = first[0].side_data.get(SideData.DISPLAYMATRIX)
    rate = video.guessed_rate if stamps is None else video.average_rate or video.guessed_rate
    return VideoIndex(
        (first[0].width, first[0].height),
        None if matrix is None else _turn(np.frombuffer(bytes(matrix), np.int32)),
        stamps,
        keys,
        float(video.time_base or 0),
        float(rate) if rate else None,
        _stated_seconds(stream, first[0].pts),
    )


def _read_stamps(
    stream: Stream, decoded: list[int | None]
) -> tuple[NDArray[np.int64] | None, NDArray[np.int64]]:
    """The packets' stamps, if they foretell the first `decoded` frames' and never start over."""
    shown, keys, none = array("q"), array("q"), np.empty(0, np.int64)
    last = None
    for packet in stream.packets():
        goes_back = last is not None and packet.dts is not None and packet.dts < last
        if packet.pts is None or decoded[0] is None or goes_back:
            return None, none
        last = packet.dts
        # An edit list hides frames, and a cut may leave some that need an earlier keyframe.
        if not packet.is_discard and packet.pts >= decoded[0]:
            shown.append(packet.pts)
            limits.check_count(len(shown), limits.MAX_FRAMES, "frames")
            if packet.is_keyframe:
                keys.append(packet.pts)
    stamps = np.unique(shown)
    reordered = stream.video.codec_context.has_b_frames
    unordered = reordered and stream.container.format.name in _UNORDERED
    misstamped = unordered and np.array_equal(stamps, shown)
    if misstamped or len(stamps) < len(shown) or stamps[: len(decoded)].tolist() != decoded:
        return None, none
    return stamps, np.searchsorted(stamps, np.unique(keys))


def _turn(matrix: NDArray[np.int32]) -> Image.Transpose | None:
    corner = matrix[[0, 1, 3, 4]].astype(np.float64)
    a, b, c, d = (int(sign) for sign in np.rint(corner / (np.abs(corner).max() or 1)))
    return _TURNS.get((a, b, c, d))


def _stated_seconds(stream: Stream, first: int | None) -> float | None:
    """How long the file says that it goes on after the frame stamped `first`."""
    video, container = stream.video, stream.container
    tick = float(video.time_base or 0)
    start = (first or 0) * tick
    if container.format.name == "avi" and video.frames:
        return video.frames * tick  # Its duration is guessed from the size.
    if video.duration:
        return ((video.start_time or 0) + video.duration) * tick - start
    # The sound may well be longer than the images.
    if container.duration and len(container.streams) == 1:
        return container.duration / av.time_base - start
    with suppress(ValueError):
        hours, minutes, seconds = map(float, video.metadata.get("DURATION", "").split(":"))
        return 3600 * hours + 60 * minutes + seconds - start
    return None
