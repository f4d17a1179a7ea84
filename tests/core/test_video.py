import errno
import io
import multiprocessing
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import av
import numpy as np
import pytest
from PIL import Image

from labelwright.core import items, limits, parts, pictures, storage, video
from labelwright.core.errors import ImageError
from tests.clips import HEIGHT, WIDTH, number_on, numbered, write_video

OPEN_GOP = {"x264-params": "open-gop=1:bframes=3:b-adapt=0:scenecut=0"}
KINDS = {
    "h264.mp4": ("libx264", OPEN_GOP),
    "h264.mkv": ("libx264", OPEN_GOP),
    "h264.ts": ("libx264", OPEN_GOP),
    "h264.avi": ("libx264", OPEN_GOP),
    "h264.flv": ("libx264", {}),
    "raw.h264": ("libx264", OPEN_GOP),
    "hevc.mov": ("libx265", {"x265-params": "log-level=none:pools=none", "preset": "ultrafast"}),
    "vp9.webm": ("libvpx-vp9", {"deadline": "realtime"}),
    "xvid.avi": ("mpeg4", {"bf": "2"}),
    "mjpeg.avi": ("mjpeg", {}),
    "mpeg2.mpg": ("mpeg2video", {"bf": "2"}),
    "old.wmv": ("wmv2", {}),
}


def at(file, number):
    return file.with_name(f"{file.name}#frame={number}")


@pytest.fixture
def short_memory(monkeypatch):
    """So that a frame asked for out of order has to be sought."""
    monkeypatch.setattr(video, "_MOST_FRAMES_KEPT", 1)


@pytest.mark.parametrize("name", KINDS)
def test_any_frame_in_any_order_is_the_one_that_plain_decoding_gives(tmp_path, name, short_memory):
    codec, options = KINDS[name]
    file = write_video(tmp_path / name, 35, codec, **options)
    with av.open(str(file)) as container:
        expected = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    line = video.timeline(file)
    assert (len(line.times), line.fps, line.stopped) == (35, 25, None)
    for number in random.Random(0).sample(range(1, 36), 35):
        picture = pictures.load(at(file, number))
        assert number_on(picture) == number
        assert np.array_equal(picture, expected[number - 1])
    for number in (0, 36):
        with pytest.raises(ImageError, match=f"frame {number}"):
            pictures.load(at(file, number))


def test_threads_in_order_decode_and_hash_a_clip_once(tmp_path, monkeypatch):
    file = write_video(tmp_path / "clip.mp4", 120, g="250", sc_threshold="0")
    video.index_of(file)
    passes, hashed = [], []
    frames, digest = video.Stream.frames, items.hashlib.file_digest
    monkeypatch.setattr(video.Stream, "frames", lambda *a: passes.append(1) or frames(*a))
    monkeypatch.setattr(items.hashlib, "file_digest", lambda *a: hashed.append(1) or digest(*a))

    def look(number):
        path = at(file, number)
        return number_on(pictures.load_item(items.Item(items.content_id(path), "", path, 0, 0)))

    with ThreadPoolExecutor(4) as pool:
        for start in range(1, 121, 20):
            wanted = list(range(start, start + 20))
            assert list(pool.map(look, wanted)) == wanted
    assert (len(passes), len(hashed)) == (1, 1)


def test_a_changed_video_is_not_taken_for_its_old_frames(tmp_path):
    path = at(write_video(tmp_path / "clip.mp4", 5), 2)
    item = items.Item(items.content_id(path), "", path, WIDTH, HEIGHT)
    assert number_on(pictures.load_item(item)) == 2
    write_video(tmp_path / "clip.mp4", [numbered(9)] * 7)
    assert number_on(pictures.load(path)) == 9
    with pytest.raises(ImageError, match="changed"):
        pictures.load_item(item)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_rotation_tags_turn_frames_as_ffmpeg_documents(tmp_path, turn, mirror):
    file = write_video(tmp_path / "phone.mp4", 2, turn=turn, mirror=mirror)
    upright = np.rot90(numbered(1), turn // 90)[:, :: -1 if mirror else 1]
    header = pictures.read_header(at(file, 1))
    assert (header.height, header.width) == upright.shape[:2]
    assert np.abs(np.asarray(pictures.load(at(file, 1)), int) - upright).mean() < 6


def test_a_variable_rate_is_sampled_by_time(tmp_path):
    times = [0, 100, 200, 300, 400, 500, 1500, 2500, 2600, 3000]
    line = video.timeline(write_video(tmp_path / "screen.mp4", 10, times=times))
    assert line.times.tolist() == pytest.approx([time / 1000 for time in times])
    assert line.stopped is None
    assert video.sample(line.times, 1).tolist() == [0, 6, 7, 9]
    assert video.sample(line.times, 100).tolist() == list(range(10))


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
def test_a_truncated_video_gives_what_decodes_and_says_where_it_stops(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (50, 16, WIDTH, 3), np.uint8)
    frames = [np.vstack([numbered(n + 1), noise[n]]) for n in range(50)]
    file = write_video(tmp_path / name, frames, index_first=name == "cut.mp4", bf="0")
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    line = video.timeline(file)
    count = len(line.times)
    assert 15 < count < 35
    assert f"after frame {count}, " in line.stopped and "of 2.0 s" in line.stopped
    shown = [number_on(pictures.load(at(file, n))) for n in range(1, count + 1)]
    assert shown == list(range(1, count + 1))


def test_a_recording_without_its_index_is_refused_with_the_cause(tmp_path):
    file = write_video(tmp_path / "cut.mp4")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(ImageError, match="cut off before its index"):
        pictures.read_header(file)


def test_an_error_in_reading_is_not_taken_for_the_end(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (80, 128, 128, 3), np.uint8)
    file = write_video(tmp_path / "clip.mkv", list(noise), preset="ultrafast")
    middle = file.stat().st_size // 2

    class Failing(io.FileIO):
        def read(self, size):
            if middle < self.tell() < middle * 1.5:
                raise OSError(errno.EIO, "the disk failed")
            return super().read(size)

    monkeypatch.setattr(storage, "open_file", Failing)
    with pytest.raises(OSError, match="the disk failed"):
        video.timeline(file)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_random_damage_gives_an_image_of_the_stated_size_or_a_clear_error(tmp_path, name):
    whole, chance = write_video(tmp_path / name, 12).read_bytes(), random.Random(name)
    for trial in range(8):
        data = bytearray(whole)
        for _ in range(6):
            data[chance.randrange(len(data))] = chance.randrange(256)
        (file := tmp_path / f"{trial}{name}").write_bytes(data)
        for number in (12, 1, 7):
            with suppress(ImageError):
                header = pictures.read_header(at(file, number))
                assert pictures.load(at(file, number)).size == (header.width, header.height)


def test_a_playlist_named_like_a_video_reads_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.mkv", 2)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mkv\n")
    with pytest.raises(ImageError, match="not a video"):
        pictures.load(tmp_path / "list.mp4")


@pytest.mark.parametrize(("limit", "value"), [("MAX_FRAMES", 4), ("MAX_FRAME_PIXELS", 1000)])
@pytest.mark.parametrize("name", ["long.mp4", "long.mkv"])
def test_limits(tmp_path, monkeypatch, name, limit, value):
    file = write_video(tmp_path / name, 5)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(ImageError, match="than the limit of"):
        pictures.read_header(file)


def test_a_forked_loader_has_a_decoder_of_its_own(tmp_path, short_memory):
    file = write_video(tmp_path / "clip.mp4", 60)
    assert number_on(pictures.load(at(file, 3))) == 3
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert number_on(pool.apply_async(pictures.load, [at(file, 44)]).get(30)) == 44
    assert number_on(pictures.load(at(file, 9))) == 9


def test_a_frame_is_exported_as_a_jpeg(tmp_path):
    file = write_video(tmp_path / "clip.mp4", 3)
    pictures.write_portable(at(file, 3), tmp_path / "out.jpg")
    assert number_on(Image.open(tmp_path / "out.jpg")) == 3


def test_frames_are_put_in_reading_order():
    paths = ["b.mp4#frame=10", "z.jpg", "a.mp4#frame=1", None, "b.mp4#frame=9", "a#frame=1"]
    assert parts.reading_order(paths) == [1, 3, 5, 2, 4, 0]
