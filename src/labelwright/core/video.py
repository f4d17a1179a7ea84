"""A video's frames by number: exact in any order, fast in order, and never held all at once."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from labelwright.core import limits
from labelwright.core.errors import ImageError
from labelwright.core.recent import RecentFiles
from labelwright.core.video_index import Stream, VideoIndex, index_video

_OPEN_CLIPS = 4
_PIXELS_KEPT = 48_000_000  # 23 frames of 1080p, in 72 MB.
_MOST_FRAMES_KEPT = 64
_DECODING_THREADS = min(4, os.cpu_count() or 1)


@dataclass(frozen=True)
class Timeline:
    times: NDArray[np.float64]
    """Seconds from the first frame, for each frame that decodes. Frame N is at N - 1."""
    fps: float | None
    """The average rate."""
    stopped: str | None
    """Where it ends, if that is sooner than the file says."""


def index_of(file: Path) -> VideoIndex:
    return _indexes.get(file)


def frame(file: Path, number: int) -> Image.Image:
    """The upright frame, counted from 1."""
    return _readers.get(file).picture(number - 1)


def timeline(file: Path) -> Timeline:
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

    def picture(self, position: int) -> Image.Image:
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
