"""The one loader. Every model, page and export sees an image as `load` returns it."""

import io
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from labelwright.core import storage
from labelwright.core.decoders import RAW_SUFFIXES, as_image_errors, open_image
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.files import replacing
from labelwright.core.items import Item, content_id
from labelwright.core.metadata import JPEG_END, without_metadata
from labelwright.core.tones import as_rgb

SUFFIXES = RAW_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".pbm", ".pgm", ".ppm", ".pnm"),
}


@dataclass(frozen=True, slots=True)
class Header:
    """What is known of an image without decoding it. Sizes are upright."""

    width: int
    height: int
    plain: bool
    """Whether any trainer's loader gets the same pixels from the file as `load` does."""
    portable_suffix: str
    """The suffix of the file that `write_portable` makes."""


def read_header(path: Path) -> Header:
    """An image's size and portability, read without decoding it."""
    with open_image(path) as file:
        return Header(*file.size, file.plain, ".png" if file.lossless else ".jpg")


def load(path: Path, *, at_least: int | None = None) -> Image.Image:
    """The upright 8-bit RGB image, frame or page, with transparency over white.

    `at_least` allows a faster, reduced decode whose sides are no shorter than that.
    """
    with open_image(path, at_least) as file:
        image = as_rgb(file.decode())
    image.info = {}  # A library that found the rotation tag would turn the image again.
    return image


def load_item(item: Item) -> Image.Image:
    """An item's image. It is refused if the file has changed, as results are cached by its id."""
    if item.path is None:
        raise ImageError("its labels were added without the image")
    image = load(item.path)
    with as_image_errors():
        if content_id(item.path) != (item.content or item.id):
            raise ImageError("the file changed while it was being labelled")
    return image


def write_portable(source: Path, target: Path) -> None:
    """Write a JPEG or PNG, by `target`'s suffix, that shows any loader what `load` sees.

    It has no metadata, and is encoded again only if the source's pixels need converting. It is
    always a copy: some trainers rewrite the images that they are given.
    """
    if target.exists() and target.parent.resolve() / target.name in (
        source.parent.resolve() / source.name,
        source.resolve(),
    ):
        raise LabelwrightError(f"{target} is an original image. Write to another folder.")
    content = _stripped(source, as_png=target.suffix.lower() == ".png")
    # Replaced and not written into, in case `target` is a link to the original.
    with replacing(target, durable=False) as draft:
        if content:
            draft.write_bytes(content)
        else:
            save(load(source), draft)


def _stripped(source: Path, *, as_png: bool) -> bytes | None:
    """The file without its metadata, or None if it has to be converted."""
    with open_image(source) as file:
        if not file.strippable or file.lossless != as_png:
            return None
        content = without_metadata(storage.read_bytes(source))
    return content if as_png or content.endswith(JPEG_END) else None


def save(image: Image.Image, target: Path) -> None:
    """Write an image as a high-quality JPEG or PNG, by `target`'s suffix."""
    # Without a rotation tag or colour profile, which would no longer be true.
    image.save(target, quality=95, subsampling=0, compress_level=3, exif=b"", icc_profile=None)


def thumbnail(image: Image.Image, side: int) -> bytes:
    """A JPEG whose longer side is at most `side`."""
    scale = min(1.0, side / max(image.size))
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    small = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    small.info = {}
    buffer = io.BytesIO()
    small.save(buffer, "JPEG", quality=75)
    return buffer.getvalue()
