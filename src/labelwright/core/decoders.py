"""Open an image file with the library that reads it best, chosen by its content."""

import io
import logging
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif
from PIL import (
    ExifTags,
    Image,
    ImageFile,
    ImageOps,
    PngImagePlugin,
    TiffImagePlugin,
    UnidentifiedImageError,
)

from labelwright.core import limits, parts, pdf, storage, tiff_pages
from labelwright.core.errors import ImageError, LabelwrightError, one_line
from labelwright.core.limits import MAX_PIXELS
from labelwright.core.metadata import JPEG_END
from labelwright.core.tones import Alpha, from_deep

RAW_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}
)
# Pillow can open more, some of it by starting other programs.
_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
_LOSSLESS_FORMATS = ("PNG", "BMP", "GIF", "PPM")
_PNG_ROTATION_KEYWORDS = (b"Raw profile type exif", b"XML:com.adobe.xmp")
_USUAL_PNG_NOTE = 2**20
"""Bytes. As it comes, Pillow refuses a PNG with a longer note, and so would a trainer."""
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, limits.MAX_PNG_NOTES)
# Odd metadata is harmless, and real damage is raised. Set once: a filter around each read would
# not be thread-safe.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
for _library in ("PIL", "tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


@dataclass(frozen=True)
class OpenImage:
    """An open image file whose header has been read."""

    size: tuple[int, int]
    """Upright width and height."""
    decode: Callable[[], Image.Image]
    """The upright image, in whatever mode it has."""
    lossless: bool
    plain: bool = False
    """An upright, opaque 8-bit JPEG or PNG, on which all loaders agree."""
    strippable: bool = False
    """It is plain, or is so once its metadata and whatever follows its image are removed."""
    turn: Image.Transpose | None = None
    """What a JPEG's or PNG's rotation tag does to its stored pixels."""


@contextmanager
def open_image(path: Path, at_least: int | None = None) -> Iterator[OpenImage]:
    """Open an image, frame or page. A video or document with no number gives its first.

    Any failure, decoding within the block included, becomes an `ImageError`.
    """
    file, number = parts.split(path)
    suffix, at = file.suffix.lower(), 1 if number is None else number
    with as_image_errors(), ExitStack() as handles:
        if suffix in parts.VIDEO_SUFFIXES:
            from labelwright.core import video

            size = video.index_of(file).size
            image = OpenImage(size, lambda: video.frame(file, at), lossless=False)
        elif suffix == parts.PDF_SUFFIX:
            size = pdf.page_size(file, at)
            image = OpenImage(size, lambda: pdf.render(file, at), lossless=True)
        else:
            stream = handles.enter_context(storage.open_file(file))
            kind = "document" if suffix in parts.TIFF_SUFFIXES else "image"
            limits.check_bytes(stream.seek(0, io.SEEK_END), kind)
            stream.seek(0)
            page = stream if number is None else tiff_pages.at_page(stream, file, number)
            image = _open(file, page, handles, at_least)
        if image.size[0] * image.size[1] > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


@contextmanager
def as_image_errors() -> Iterator[None]:
    """Turn whatever a decoder raises in the block into an `ImageError`."""
    try:
        yield
    except LabelwrightError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError("not an image, or its header is damaged") from error
    except Image.DecompressionBombError as error:
        raise limits.too_many_pixels(MAX_PIXELS) from error
    except MemoryError as error:
        raise ImageError("too large for the free memory; cut it up") from error
    except Exception as error:  # Decoders raise all sorts on damaged files.
        reason = getattr(error, "strerror", None)
        if "MAX_TEXT_" in str(error):
            reason = f"its metadata is past the limit of {limits.MAX_PNG_NOTES >> 20} MB; strip it"
        raise ImageError(reason or f"damaged: {one_line(error)}") from error


def read_turn(content: bytes) -> Image.Transpose | None:
    """What the rotation tag in the bytes of a JPEG or PNG file does to its pixels."""
    with as_image_errors(), ExitStack() as handles:
        return _open(Path(), io.BytesIO(content), handles, None).turn


def _open(path: Path, file: BinaryIO, handles: ExitStack, at_least: int | None) -> OpenImage:
    is_tiff = file.read(4) in tiff_pages.SIGNATURES
    file.seek(0)
    named_raw = path.suffix.lower() in RAW_SUFFIXES
    if is_tiff:
        return _open_tiff(file, handles, named_raw)
    try:
        image = handles.enter_context(Image.open(file, formats=_PILLOW_FORMATS))
    except UnidentifiedImageError:
        if named_raw and (raw := _open_raw(file, handles)):
            return raw
        raise
    return _from_pillow(image, file, at_least)


def _from_pillow(image: ImageFile.ImageFile, file: BinaryIO, at_least: int | None) -> OpenImage:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError  # Now, as finding a PNG's rotation may decode it.
    # Before the rotation, because decoding clears the `tile` that this looks at.
    decode_deep = _deep_colour_decoder(image, file)
    orientation = _png_orientation(image, file) if image.format == "PNG" else _orientation(image)
    unended = image.format == "JPEG" and _last_two_bytes(file) != JPEG_END

    def decode() -> Image.Image:
        if decode_deep:
            return _turned(decode_deep(), orientation)
        if at_least and image.format in ("JPEG", "MPO"):
            image.draft(None, (at_least, at_least))
        try:
            image.load()
        except OSError:
            if unended and (whole := _decode_unended_jpeg(file)):
                return _turned(whole, orientation)
            raise
        return _turned(image, orientation)

    strippable = (
        image.format in ("JPEG", "MPO", "PNG")
        and image.mode in ("RGB", "L")
        and orientation not in _TURNS
        and not image.has_transparency_data
        and not decode_deep
        and len(image.info.get("icc_profile") or b"") < _USUAL_PNG_NOTE
    )
    plain = (
        strippable
        and image.format != "MPO"
        and orientation == 1
        and not unended
        and all(len(v) < _USUAL_PNG_NOTE for v in image.info.values() if isinstance(v, str | bytes))
    )
    size = _turned_size(image.width, image.height, orientation)
    turn = next((turn for tag, turn in _TURNS.items() if tag == orientation), None)
    lossless = image.format in _LOSSLESS_FORMATS or (
        image.format == "WEBP" and _is_lossless_webp(file)
    )
    return OpenImage(size, decode, lossless, plain, strippable, turn)


def _is_lossless_webp(file: BinaryIO) -> bool:
    """Its pixels are in a `VP8L` chunk, which Pillow does not tell."""
    file.seek(12)
    while (header := file.read(8))[:4] in (b"VP8X", b"ICCP"):
        length = int.from_bytes(header[4:], "little")
        file.seek(length + length % 2, io.SEEK_CUR)
    return header.startswith(b"VP8L")


def _last_two_bytes(file: BinaryIO) -> bytes:
    file.seek(-2, io.SEEK_END)
    return file.read(2)


def _decode_unended_jpeg(file: BinaryIO) -> Image.Image | None:
    """Some cameras leave out the end marker. None if pixels are missing too.

    Given a marker, a truncated file would decode as well, with grey for what it lacks. Only a
    whole one gives the same pixels whatever comes before the marker.
    """
    file.seek(0)
    data = file.read()
    # It starts with 0, so that a last byte of 0xFF does not become a marker. It has each restart
    # marker, since a decoder that waits for one skips all else.
    noise = b"".join(bytes([*range(255), 0xFF, 0xD0 + index]) for index in range(8))
    ended, padded = (Image.open(io.BytesIO(data + tail + JPEG_END)) for tail in (b"", noise))
    return ended if ended.tobytes() == padded.tobytes() else None


def _deep_colour_decoder(
    image: ImageFile.ImageFile, file: BinaryIO
) -> Callable[[], Image.Image] | None:
    """For 16-bit colour, of which Pillow would keep only the high byte."""
    if image.format not in ("PNG", "PPM") or image.mode not in ("RGB", "RGBA"):
        return None
    codec, _, offset, layout = image.tile[0]

    def decode_png() -> Image.Image:
        import imagecodecs

        file.seek(0)
        samples = imagecodecs.png_decode(file.read())
        return from_deep(samples, "none" if samples.shape[2] == 3 else "straight")

    def decode_ppm() -> Image.Image:
        file.seek(offset)
        samples = np.frombuffer(file.read(), ">u2", count=image.height * image.width * 3)
        return from_deep(samples.reshape(image.height, image.width, 3))

    if codec == "ppm" and isinstance(layout, tuple) and layout[-1] > 255:
        return decode_ppm
    return decode_png if ";16" in str(layout) else None


def _open_tiff(file: BinaryIO, handles: ExitStack, named_raw: bool) -> OpenImage:
    import tifffile

    tiff = handles.enter_context(tifffile.TiffFile(file))
    if not tiff.pages:
        raise UnidentifiedImageError
    page = tiff.pages.first
    # Most RAW files are TIFFs whose first page is only a small preview.
    if named_raw or page.is_dng or page.is_reduced:
        if raw := _open_raw(file, handles):
            return raw
        if page.is_dng or (named_raw and page.is_reduced):
            raise UnidentifiedImageError
    strips = zip(page.dataoffsets, page.databytecounts, strict=False)
    if page.compression != 1 and any(sum(strip) > tiff.filehandle.size for strip in strips):
        raise EOFError("the file is truncated")  # Before libtiff prints it.

    deep = page.dtype is not None and page.dtype.itemsize > 1
    if deep and page.photometric in (0, 1, 2):  # White is zero, black is zero, RGB.
        orientation = page.tags.valueof(ExifTags.Base.Orientation)
        return OpenImage(
            _turned_size(page.imagewidth, page.imagelength, orientation),
            lambda: _turned(_decode_deep_tiff(page), orientation),
            lossless=True,
        )
    # From the open file: given a path, Pillow maps it, and scrambles a turned, uncompressed TIFF.
    file.seek(0)
    image = handles.enter_context(TiffImagePlugin.TiffImageFile(file))

    def decode() -> Image.Image:
        image.load()  # Pillow turns a TIFF itself.
        return image

    size = _turned_size(page.imagewidth, page.imagelength, _orientation(image))
    return OpenImage(size, decode, lossless=True)


def _decode_deep_tiff(page: Any) -> Image.Image:
    # Unsqueezed, the axes are planes, depth, rows, columns and interleaved samples.
    stored = page.asarray(squeeze=False)[:, 0]
    samples = np.moveaxis(stored[..., 0], 0, -1) if len(stored) > 1 else stored[0]
    tones = 3 if page.photometric == 2 else 1
    # Other extra samples, such as a film scanner's infrared, are no part of the image.
    kinds: dict[int, Alpha] = {1: "premultiplied", 2: "straight"}
    alpha = kinds.get(next(iter(page.extrasamples), 0), "none")
    if page.photometric == 0:
        return ImageOps.invert(from_deep(samples[..., :1]))
    return from_deep(samples[..., : tones + (alpha != "none")], alpha)


def _open_raw(file: BinaryIO, handles: ExitStack) -> OpenImage | None:
    import rawpy

    file.seek(0)
    try:
        raw = handles.enter_context(rawpy.imread(file))
    except rawpy.LibRawError:
        return None
    sizes = raw.sizes
    # LibRaw has its own numbering, in which the third bit swaps the axes.
    size = (sizes.height, sizes.width) if sizes.flip & 4 else (sizes.width, sizes.height)

    def decode() -> Image.Image:
        image = Image.fromarray(raw.postprocess(use_camera_wb=True))
        # Developing resamples the few sensors whose pixels are not square.
        return image if image.size == size else image.resize(size)

    return OpenImage(size, decode, lossless=False)


def _orientation(image: Image.Image) -> object:
    """The EXIF rotation tag's value, or None if the metadata cannot be parsed."""
    try:
        # The base method, because a PNG's own decodes the whole image first.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except Exception:  # The pixels are still good.
        return None


def _png_orientation(image: Image.Image, file: BinaryIO) -> object:
    """A PNG's rotation may follow its pixels. Only then are they decoded to get there."""
    file.seek(8)
    after_pixels = False
    while len(start := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", start)
        if kind == b"IEND":
            break
        after_pixels |= kind == b"IDAT"
        opening = file.read(min(length, 32))
        if after_pixels and (kind == b"eXIf" or opening.startswith(_PNG_ROTATION_KEYWORDS)):
            image.load()
            break
        file.seek(length - len(opening) + 4, io.SEEK_CUR)
    return _orientation(image)


def _turned(image: Image.Image, orientation: Any) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _turned_size(width: int, height: int, orientation: object) -> tuple[int, int]:
    return (height, width) if orientation in (5, 6, 7, 8) else (width, height)
