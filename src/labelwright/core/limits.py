"""How large an input may be. Each limit is checked on a header, before the costly work."""

from labelwright.core.errors import ImageError

MAX_PIXELS = 210_000_000  # Above a 200-megapixel phone camera.
MAX_FRAME_PIXELS = 140_000_000  # Above 16K video.
MAX_FRAMES = 6_000_000  # Above a day at 60 frames a second.
MAX_PAGES = 50_000
MAX_PNG_NOTES = 64 * 2**20  # Bytes of metadata, unpacked. Photoshop's history can take tens of MB.
# The largest image, as four uncompressed 32-bit channels, takes 3.4 GB.
MAX_GIGABYTES = {"image": 4, "document": 20, "video": 1000}


def check_bytes(size: int, kind: str) -> None:
    """Refuse an image, document or video file that is larger than its limit."""
    if size > (most := MAX_GIGABYTES[kind]) * 10**9:
        raise ImageError(f"larger than the limit of {most:,} GB for a {kind}; split it")


def check_count(count: int, most: int, what: str) -> None:
    """Refuse a file that has more than `most` frames or pages."""
    if count > most:
        raise ImageError(f"longer than the limit of {most:,} {what}; split it")


def too_many_pixels(most: int) -> ImageError:
    """The error for an image or frame that has more than `most` pixels."""
    return ImageError(f"larger than the limit of {most // 10**6} megapixels; cut it up")
