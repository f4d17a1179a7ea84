import io
import re
import struct
import subprocess
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from labelwright.core import pictures
from labelwright.core.errors import ImageError, LabelwrightError

ORIENTATION = 274
TAGS = range(1, 9)


def quadrants(*values, dtype=np.uint8):
    """96 wide and 64 high, so that every turn and flip gives a different image."""
    grid = np.array(values, dtype).reshape(2, 2, *np.shape(values)[1:])
    return grid.repeat(32, axis=0).repeat(48, axis=1)


COLOUR = quadrants((255, 0, 0), (0, 255, 0), (0, 0, 255), (128, 128, 128))
GREY = quadrants(0, 85, 170, 255)
NOISE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def twelve_bit(pixels):
    return pixels.astype(np.uint16) * 16


def as_stored(upright, tag):
    """What a camera writes under each tag, from the EXIF standard's table."""
    across = upright.swapaxes(0, 1)
    ways = [upright, upright[:, ::-1], upright[::-1, ::-1], upright[::-1]]
    ways += [across, across[::-1], across[::-1, ::-1], across[:, ::-1]]
    return np.ascontiguousarray(ways[tag - 1])


def exif(tag):
    tags = Image.Exif()
    tags[ORIENTATION] = tag
    return tags.tobytes()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def assert_looks_like(picture, expected, tolerance=0):
    assert picture.mode == "RGB"
    assert picture.size == expected.shape[1::-1]
    error = np.abs(np.asarray(picture, int) - np.atleast_3d(expected))
    # Lossy formats smear the borders between the quadrants.
    assert (error[10::32, 10::32] if tolerance > 1 else error).max() <= tolerance


def assert_shows(path, expected, tolerance=0):
    """Through the header, the loader, and any plain loader given the portable copy."""
    original = path.read_bytes()
    header = pictures.read_header(path)
    assert (header.height, header.width) == expected.shape[:2]
    picture = pictures.load(path)
    assert_looks_like(picture, expected, tolerance)
    assert_looks_like(ImageOps.exif_transpose(picture), expected, tolerance)

    copy = path.with_name("portable" + header.portable_suffix)
    pictures.write_portable(path, copy)
    with Image.open(copy) as plain:
        assert plain.format == {".jpg": "JPEG", ".png": "PNG"}[copy.suffix]
        assert plain.getexif().get(ORIENTATION, 1) == 1
        assert_looks_like(plain.convert("RGB"), expected, tolerance)
    assert path.read_bytes() == original


def write_dng(path, tag=1):
    """A Bayer mosaic of COLOUR behind a small preview, as cameras lay it out."""
    scene = twelve_bit(as_stored(COLOUR, tag))
    mosaic = scene[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = scene[::2, ::2, 0], scene[1::2, 1::2, 2]
    xyz_to_srgb = (3241, -1537, -499, -969, 1876, 42, 56, -204, 1057)
    camera = [
        (ORIENTATION, "H", 1, tag),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Test camera"),
        (50721, "2i", 9, [part for entry in xyz_to_srgb for part in (entry, 1000)]),
        (50728, "2I", 3, (1, 1) * 3),
    ]
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4080)]
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.zeros((8, 8, 3), np.uint8), subfiletype=1, subifds=1, extratags=camera)
        tiff.write(mosaic, photometric="cfa", extratags=sensor)


DEVELOPED = quadrants((255, 0, 0), (0, 255, 0), (0, 0, 255), (180, 180, 180))


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("suffix", [".jpg", ".mpo", ".png", ".webp", ".heic", ".avif"])
def test_rotation_tags(tmp_path, suffix, tag):
    path = tmp_path / f"photo{suffix}"
    stored = Image.fromarray(as_stored(COLOUR, tag))
    second_frame = {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}
    stored.save(path, exif=exif(tag), quality=95, **(second_frame if suffix == ".mpo" else {}))
    assert_shows(path, COLOUR, tolerance=0 if suffix == ".png" else 8)


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize("upright", [COLOUR, GREY], ids=["colour", "grey"])
def test_rotation_tags_in_tiff(tmp_path, upright, deep, compression, tag):
    path = tmp_path / "scan.tif"
    stored = as_stored(twelve_bit(upright) if deep else upright, tag)
    tifffile.imwrite(path, stored, compression=compression, extratags=[(ORIENTATION, "H", 1, tag)])
    assert_shows(path, upright)


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("position", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize("upright", [COLOUR, GREY], ids=["colour", "grey"])
def test_rotation_tags_in_deep_png(tmp_path, upright, position, tag):
    data = imagecodecs.png_encode(as_stored(twelve_bit(upright), tag))
    path = tmp_path / "frame.png"
    path.write_bytes(data[:position] + png_chunk(b"eXIf", exif(tag)[6:]) + data[position:])
    assert_shows(path, upright)


@pytest.mark.parametrize("tag", TAGS)
def test_rotation_tags_in_camera_raw(tmp_path, tag):
    write_dng(tmp_path / "shot.DNG", tag)
    assert_shows(tmp_path / "shot.DNG", DEVELOPED, tolerance=25)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_rotation_given_only_in_xmp(tmp_path, suffix):
    path, xmp = tmp_path / f"edited{suffix}", b'<x tiff:Orientation="6"/>'
    Image.fromarray(as_stored(COLOUR, 6)).save(path, xmp=xmp, tiffinfo={700: xmp})
    assert_shows(path, COLOUR, tolerance=8)


def test_a_png_header_is_read_without_decoding(tmp_path, monkeypatch):
    Image.fromarray(COLOUR).save(tmp_path / "a.png")
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", None)
    assert pictures.read_header(tmp_path / "a.png") == pictures.Header(96, 64, True, ".png")


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[("L", suffix) for suffix in (".jpg", ".png", ".pgm", ".heic", ".jp2")],
        *[("P", suffix) for suffix in (".png", ".gif", ".bmp", ".tif")],
        *[("CMYK", suffix) for suffix in (".jpg", ".tif")],
        *[("RGB", suffix) for suffix in (".bmp", ".ppm", ".jp2")],
    ],
)
def test_colour_modes(tmp_path, mode, suffix):
    expected = GREY if mode == "L" else COLOUR
    path = tmp_path / f"picture{suffix}"
    Image.fromarray(expected).convert(mode, palette=Image.Palette.ADAPTIVE).save(path)
    assert_shows(path, expected, tolerance=4)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pbm"])
def test_one_bit_scans(tmp_path, suffix):
    page = quadrants(0, 255, 255, 255)
    Image.fromarray(page > 0).save(tmp_path / f"fax{suffix}", compression="group4")
    assert_shows(tmp_path / f"fax{suffix}", page)


def test_lab(tmp_path):
    muted = quadrants((200, 60, 60), (60, 180, 70), (70, 70, 190), (128, 128, 128))
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    lab = ImageCms.profileToProfile(Image.fromarray(muted), *profiles, outputMode="LAB")
    lab.save(tmp_path / "lab.tif")
    assert_shows(tmp_path / "lab.tif", muted, tolerance=8)


OPACITY = quadrants(255, 0, 255, 51)
COLOUR_OVER_WHITE = quadrants((255, 0, 0), (255, 255, 255), (0, 0, 255), (230, 230, 230))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp", ".avif", ".heic"])
def test_alpha_goes_over_white(tmp_path, suffix):
    Image.fromarray(np.dstack([COLOUR, OPACITY])).save(tmp_path / f"cut{suffix}")
    assert_shows(tmp_path / f"cut{suffix}", COLOUR_OVER_WHITE, tolerance=8)


@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_transparent_colour_goes_over_white(tmp_path, mode):
    stored = Image.fromarray(as_stored(GREY, 6)).convert(mode)
    stored.save(tmp_path / "a.png", transparency=85, exif=exif(6))
    assert_shows(tmp_path / "a.png", quadrants(0, 255, 170, 255))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("tones", "expected"),
    [(COLOUR, COLOUR_OVER_WHITE), (GREY, quadrants(0, 255, 170, 255))],
    ids=["colour", "grey"],
)
def test_deep_alpha(tmp_path, tones, expected, suffix):
    samples = np.dstack([twelve_bit(tones), OPACITY.astype(np.uint16) * 257])
    path = tmp_path / f"cut{suffix}"
    if suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(samples))
    else:
        photometric = "rgb" if tones.ndim == 3 else "minisblack"
        tifffile.imwrite(path, samples, photometric=photometric, extrasamples=["unassalpha"])
    assert_shows(path, expected, tolerance=1)


DEEP_TIFFS = {
    "planar": (np.moveaxis(twelve_bit(COLOUR), 2, 0), {"planarconfig": "separate"}, COLOUR),
    "big-endian": (twelve_bit(COLOUR), {"byteorder": ">"}, COLOUR),
    "tiled BigTIFF": (twelve_bit(COLOUR), {"tile": (16, 16), "bigtiff": True}, COLOUR),
    "infrared": (twelve_bit(np.dstack([COLOUR, GREY])), {"extrasamples": [0]}, COLOUR),
    "premultiplied": (
        np.dstack([COLOUR / 255 * OPACITY[..., None] / 255, OPACITY / 255]),
        {"extrasamples": ["assocalpha"]},
        COLOUR_OVER_WHITE,
    ),
    "float colour": (COLOUR.astype(np.float32) / 255, {}, COLOUR),
    "half floats": (GREY.astype(np.float16) / 255, {}, GREY),
    "thermal": (twelve_bit(GREY) + 29000, {}, GREY),
    "signed": (GREY.astype(np.int16) * 9 - 1000, {}, GREY),
    "white is zero": (twelve_bit(255 - GREY), {"photometric": "miniswhite"}, GREY),
    "gaps": (quadrants(np.nan, -2, np.inf, 7, dtype=np.float32), {}, quadrants(0, 0, 255, 255)),
    "blank": (twelve_bit(GREY * 0), {}, GREY * 0),
}


@pytest.mark.parametrize("kind", DEEP_TIFFS)
def test_deep_tiffs_are_scaled_by_the_range_that_they_use(tmp_path, kind):
    samples, options, expected = DEEP_TIFFS[kind]
    photometric = {"photometric": "rgb"} if samples.ndim == 3 else {}
    tifffile.imwrite(tmp_path / "deep.tif", samples, **photometric, **options)
    assert_shows(tmp_path / "deep.tif", expected, tolerance=1)


@pytest.mark.parametrize(("magic", "upright"), [(b"P5", GREY), (b"P6", COLOUR)], ids=["P5", "P6"])
def test_deep_scanner_pnm(tmp_path, magic, upright):
    samples = twelve_bit(upright).astype(">u2").tobytes()
    (tmp_path / "scan.pnm").write_bytes(magic + b"\n96 64\n65535\n" + samples)
    assert_shows(tmp_path / "scan.pnm", upright)


@pytest.mark.parametrize("suffix", [".gif", ".tif", ".png"])
def test_only_the_first_frame_is_read(tmp_path, suffix):
    first, second = Image.fromarray(COLOUR), Image.fromarray(255 - COLOUR)
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=[second])
    assert_shows(tmp_path / f"a{suffix}", COLOUR)


BAD_EXIF = {
    "noise": b"Exif\0\0not a TIFF header",
    "cut short": exif(6)[:18],
    "points nowhere": b"Exif\0\0MM\0*\x7f\xff\xff\xff",
    "tag 0": exif(0),
    "tag 9": exif(9),
}


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("kind", BAD_EXIF)
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_unreadable_exif_means_no_rotation(tmp_path, suffix, kind):
    Image.fromarray(COLOUR).save(tmp_path / f"a{suffix}", exif=BAD_EXIF[kind], dpi=(72, 72))
    assert_shows(tmp_path / f"a{suffix}", COLOUR, tolerance=8)


def test_a_good_rotation_tag_among_bad_tags_counts(tmp_path):
    text_for_a_resolution = struct.pack(">HHI4s", 282, 2, 4, b"abc\0")
    rotation = struct.pack(">HHIHH", ORIENTATION, 3, 1, 6, 0)
    tags = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + rotation + text_for_a_resolution + bytes(4)
    Image.fromarray(as_stored(COLOUR, 6)).save(tmp_path / "a.jpg", exif=tags)
    assert_shows(tmp_path / "a.jpg", COLOUR, tolerance=8)


@pytest.mark.parametrize("name", ["A.JPG", "写真.png", "a.heic", "a.dng", "a.tif", "no suffix"])
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "HEIF", "TIFF"])
def test_the_content_decides_the_format(tmp_path, file_format, name):
    Image.fromarray(COLOUR).save(tmp_path / name, file_format)
    assert_shows(tmp_path / name, COLOUR, tolerance=8)


def test_raw_named_as_tiff_is_not_taken_for_its_preview(tmp_path):
    write_dng(tmp_path / "shot.tif")
    assert_shows(tmp_path / "shot.tif", DEVELOPED, tolerance=25)


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str
)
def test_a_jpeg_may_lack_its_end_marker_but_not_its_pixels(tmp_path, options):
    path = tmp_path / "webcam.jpg"
    Image.fromarray(COLOUR).save(path, **options)
    data = path.read_bytes()
    path.write_bytes(data[:-2])
    assert_shows(path, COLOUR, tolerance=8)

    Image.fromarray(NOISE).save(path, quality=95, **options)
    data = path.read_bytes()
    # Cut where it is hardest to tell: just before a restart marker, and within an escaped 0xFF.
    cuts = [match.end() for match in re.finditer(rb"(?=\xff[\xd0-\xd7])|\xff(?=\0)", data)]
    assert cuts
    for cut in cuts:
        path.write_bytes(data[:cut])
        with pytest.raises(ImageError, match="damaged"):
            pictures.load(path)


def test_reduced_decoding_stays_upright_and_large_enough(tmp_path):
    large = as_stored(COLOUR, 6).repeat(4, axis=0).repeat(4, axis=1)
    Image.fromarray(large).save(tmp_path / "a.jpg", exif=exif(6))
    assert_looks_like(pictures.load(tmp_path / "a.jpg", at_least=60), COLOUR, tolerance=8)


@pytest.fixture
def bad_files(tmp_path):
    """Each path, with what its error should say."""
    for suffix in (".jpg", ".png", ".webp", ".gif", ".bmp", ".heic", ".avif", ".tif"):
        Image.fromarray(NOISE).save(tmp_path / f"cut{suffix}")
    Image.fromarray(NOISE).save(tmp_path / "cut-directory.tif", compression="tiff_lzw")
    tifffile.imwrite(tmp_path / "cut-lzw.tif", NOISE, compression="lzw")
    tifffile.imwrite(tmp_path / "cut-deep.tif", twelve_bit(NOISE))
    (tmp_path / "cut-deep.png").write_bytes(imagecodecs.png_encode(twelve_bit(NOISE)))
    write_dng(tmp_path / "cut.dng")
    reasons = dict.fromkeys(tmp_path.iterdir(), "damaged")
    for path in reasons:
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])

    def add(name, data, reason):
        (tmp_path / name).write_bytes(data)
        reasons[tmp_path / name] = reason

    add("empty.jpg", b"", "not an image")
    add("empty.nef", b"", "not an image")
    add("page.jpg", b"<html>Not found</html>", "not an image")
    for side in (15_000, 100_000):
        header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
        add(f"{side}.png", b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b"x"), "megapixels")
    tifffile.imwrite(tmp_path / "vast.tif", twelve_bit(GREY))
    with tifffile.TiffFile(tmp_path / "vast.tif", mode="r+") as tiff:
        for name in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[name].overwrite(50_000)
    return reasons | {tmp_path / "vast.tif": "megapixels", tmp_path / "gone.jpg": "No such file"}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_bad_files_say_what_is_wrong_in_one_line(bad_files):
    for path, reason in bad_files.items():
        with pytest.raises(ImageError, match=reason) as caught:
            pictures.load(path)
        assert "\n" not in str(caught.value), path
        if reason != "damaged":
            with pytest.raises(ImageError, match=reason):
                pictures.read_header(path)


def test_bad_files_print_nothing(bad_files, tmp_path):
    (tmp_path / "cut.dng").unlink()  # LibRaw prints a line that rawpy offers no way to stop.
    # In a process of its own, because pytest replaces the warning filters.
    for kind, tags in BAD_EXIF.items():
        Image.fromarray(COLOUR).save(tmp_path / f"{kind}.jpg", exif=tags)
    script = """
import contextlib, pathlib
from labelwright.core import errors, pictures
for path in pathlib.Path().iterdir():
    with contextlib.suppress(errors.ImageError):
        print(pictures.load(path).width)
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.stderr.decode() == ""
    assert run.stdout.split() == [b"96"] * len(BAD_EXIF)


def test_a_plain_image_is_copied_byte_for_byte(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.jpg")
    pictures.write_portable(tmp_path / "a.jpg", tmp_path / "b.JPEG")
    assert (tmp_path / "b.JPEG").read_bytes() == (tmp_path / "a.jpg").read_bytes()
    assert not (tmp_path / "b.JPEG").samefile(tmp_path / "a.jpg")


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_the_original_is_never_written_to(tmp_path, link):
    source, target = tmp_path / "a.jpg", tmp_path / "b.jpg"
    Image.fromarray(COLOUR).save(source, exif=exif(6))
    original = source.read_bytes()
    getattr(target, link)(source)
    pictures.write_portable(source, target)
    with pytest.raises(LabelwrightError, match="is an original"):
        pictures.write_portable(source, source)
    assert source.read_bytes() == original != target.read_bytes()


@pytest.mark.parametrize(("side", "size"), [(48, (48, 32)), (500, (96, 64)), (1, (1, 1))])
def test_thumbnails_keep_the_shape_and_never_grow(side, size):
    assert Image.open(io.BytesIO(pictures.thumbnail(Image.fromarray(COLOUR), side))).size == size
