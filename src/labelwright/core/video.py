"""A video's frames by number: exact in any order, fast in order, and never held all at once."""

import os
import threading
from array import array
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from labelwright.core import limits, storage
from labelwright.core.errors import ImageError
from labelwright.core.recent import RecentFiles

_OPEN_CLIPS = 4
_PIXELS_KEPT = 48_000_000  # 23 frames of 1080p, in 72 MB.
_MOST_FRAMES_KEPT = 64
_DECODING_THREADS = min(4, os.cpu_count() or 1)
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
        """The compressed packets, up to the end or to where the file is damaged."""
        with suppress(av.InvalidDataError, av.EOFError):
            yield from (packet for packet in self.container.demux(self.video) if packet.size)

    def frames(self, from_keyframe: bool = False) -> Iterator[av.VideoFrame]:
        """The decoded frames. A damaged packet costs its own frame, not the rest of the clip."""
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
    """What it takes to find a video's frames by number: their time stamps and keyframes."""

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
    """Build a video's index, mostly without decoding it."""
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


@dataclass(frozen=True)
class Timeline:
    """The times at which a video's frames are shown."""

    times: NDArray[np.float64]
    """Seconds from the first frame, for each frame that decodes. Frame N is at N - 1."""
    fps: float | None
    """The average rate."""
    stopped: str | None
    """Where it ends, if that is sooner than the file says."""


def index_of(file: Path) -> VideoIndex:
    """A video's index, built once while the file is unchanged."""
    return _indexes.get(file)


def frame(file: Path, number: int) -> Image.Image:
    """The upright frame, counted from 1."""
    return _readers.get(file).image(number - 1)


def timeline(file: Path) -> Timeline:
    """The times of a video's frames, up to the last that can be decoded."""
    index = index_of(file)
    if index.stamps is None:
        count = 0
        for count, _ in enumerate(Stream(file, _DECODING_THREADS).frames(), 1):
            limits.check_count(count, limits.MAX_FRAMES, "frames")
        times = np.arange(count) / (index.stated_fps or 25)
        promised = count
    else:
        count, promised = _Reader(file, threads=1).count(), len(index.stamps)
        times = (index.stamps[:count] - index.stamps[0]) * index.tick
    fps = (count - 1) / float(times[-1]) if count > 1 else index.stated_fps
    if fps and index.stated_fps and abs(fps / index.stated_fps - 1) < 0.005:
        fps = index.stated_fps  # Stamps are often rounded to milliseconds.
    # With a variable rate, the last frame may be shown for as long as any other.
    slack = 2.5 * float(np.diff(times).max(initial=1 / (fps or 1)))
    short = index.stated_seconds is not None and times[-1] + slack < index.stated_seconds
    stopped = f"stops after frame {count:,}, at {times[-1]:.1f} s"
    if short:
        stopped += f" of {index.stated_seconds:.1f} s"
    return Timeline(times, fps, stopped if short or count < promised else None)


def sample(times: NDArray[np.float64], fps: float | None) -> NDArray[np.intp]:
    """The positions of the first frame in each 1 / `fps` seconds; all of them without a rate."""
    if fps is None:
        return np.arange(len(times))
    # Two milliseconds, so that a stamp that was rounded down still opens its interval.
    return np.unique(np.floor((times + 0.002) * fps), return_index=True)[1]


class _Reader:
    """One decoder, shared by threads. Positions count from 0.

    Threads ask slightly out of order. So the earliest frame that is wanted is decoded first, and
    the latest ones are kept.
    """

    def __init__(self, file: Path, threads: int = _DECODING_THREADS) -> None:
        self._file, self._threads, self._index = file, threads, index_of(file)
        self._stream: Stream | None = None
        self._frames: Iterator[tuple[int, av.VideoFrame]] | None = None
        self._next = 0
        self._kept: OrderedDict[int, av.VideoFrame] = OrderedDict()
        width, height = self._index.stored_size
        self._room = min(max(2, _PIXELS_KEPT // (width * height)), _MOST_FRAMES_KEPT)
        self._wanted: list[int] = []
        self._turns = threading.Condition()
        self._colours = VideoReformatter()

    def image(self, position: int) -> Image.Image:
        self._wanted.append(position)
        with self._turns:
            try:
                self._turns.wait_for(lambda: position == min(self._wanted))
                found = self._kept.get(position) or self._decode(position)
                if found is None or found.is_corrupt:
                    raise ImageError(f"damaged: frame {position + 1} cannot be decoded")
                # A stream may change size midway, and an item has one size.
                rgb = self._colours.reformat(found, *self._index.stored_size, "rgb24", threads=1)
            finally:
                self._wanted.remove(position)
                self._turns.notify_all()
        image = Image.fromarray(rgb.to_ndarray())
        return image if self._index.turn is None else image.transpose(self._index.turn)

    def count(self) -> int:
        """How many frames there are up to the last that decodes."""
        for start in [*self._index.keyframes[::-1].tolist(), 0]:
            whole = (at for at, found in self._from(start) if not found.is_corrupt)
            if (last := max(whole, default=None)) is not None:
                return last + 1
        raise ImageError("damaged: none of its frames can be decoded")

    def _decode(self, position: int) -> av.VideoFrame | None:
        stamps, keyframes = self._index.stamps, self._index.keyframes
        if position < 0 or (stamps is not None and position >= len(stamps)):
            raise ImageError(f"the video has no frame {position + 1}")
        start = int(keyframes[keyframes <= position].max(initial=0))
        # Taken out meanwhile, so that an error in reading leaves no spent iterator behind.
        frames, self._frames = self._frames, None
        if frames is None or not start <= self._next <= position:
            frames = self._from(start)
        for at, found in frames:
            self._kept[at] = found
            if len(self._kept) > self._room:
                self._kept.popitem(last=False)
            if at >= position:
                self._frames, self._next = frames, at + 1
                return found if at == position else None
        return None

    def _from(self, start: int) -> Iterator[tuple[int, av.VideoFrame]]:
        """Frames with their positions, from the keyframe at `start` or an earlier one."""
        stamps, keyframes = self._index.stamps, self._index.keyframes
        if stamps is None:
            return enumerate(Stream(self._file, self._threads).frames())
        # In some containers a seek lands past its keyframe, so each try starts further back.
        key, step = int(np.searchsorted(keyframes, start)), 1
        while start and key >= 0 and keyframes[key]:
            self._stream = stream = self._stream or Stream(self._file, self._threads)
            try:
                stream.container.seek(int(stamps[keyframes[key]]), stream=stream.video)
            except av.FFmpegError:
                break
            frames = _placed(stream.frames(from_keyframe=True), stamps)
            if (first := next(frames, None)) and first[0] <= start:
                return chain([first], frames)
            key, step = key - step, 2 * step
        self._stream = Stream(self._file, self._threads)
        return _placed(self._stream.frames(), stamps)


def _placed(
    frames: Iterator[av.VideoFrame], stamps: NDArray[np.int64]
) -> Iterator[tuple[int, av.VideoFrame]]:
    for found in frames:
        at = len(stamps) if found.pts is None else int(np.searchsorted(stamps, found.pts))
        if at < len(stamps) and stamps[at] == found.pts:
            yield at, found


_indexes = RecentFiles(index_video, 64)


_readers = RecentFiles(_Reader, _OPEN_CLIPS)
