"""Remove the metadata of a JPEG or PNG file without touching its compressed pixels.

Only blocks that describe the pixels or their colours are kept, so a vendor's own blocks go too.
"""

import re
from collections.abc import Iterator

JPEG_END = b"\xff\xd9"
_JPEG_START, _PNG_START = b"\xff\xd8", b"\x89PNG\r\n\x1a\n"
# Any marker but a restart, which is part of the compressed data around it.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd8-\xfe]")
_SCAN, _JFIF, _PROFILE, _ADOBE, _FIRST_APPLICATION = 0xDA, 0xE0, 0xE2, 0xEE, 0xE0
_PNG_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"pHYs")
_PNG_COLOURS = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"sBIT", b"cICP", b"mDCV", b"cLLI")


def without_metadata(content: bytes) -> bytes:
    """The file with only its first image and colour profile. Other types are returned unchanged.

    EXIF, XMP, IPTC, comments, thumbnails and appended images or videos are removed. So is the
    rotation tag: the result shows the same image only if the file is stored upright.
    """
    if content.startswith(_JPEG_START):
        return b"".join(_jpeg_pieces(content))
    if content.startswith(_PNG_START):
        return b"".join(_png_pieces(content))
    return content


def _jpeg_pieces(content: bytes) -> Iterator[bytes | memoryview]:
    """A file that is cut short gives no end marker."""
    yield _JPEG_START
    view, at, in_scan = memoryview(content), len(_JPEG_START), False
    while True:
        found = _MARKER.search(content, at)
        start = found.start() if found else len(content)
        if in_scan:
            yield view[at:start]
        if not found or found[0] == _JPEG_START:
            return
        if found[0] == JPEG_END:
            yield JPEG_END
            return
        at = start + 2 + max(2, int.from_bytes(content[start + 2 : start + 4]))
        in_scan = found[0][1] == _SCAN
        yield _kept_of_segment(content[start:at])


def _kept_of_segment(segment: bytes) -> bytes:
    marker, body = segment[1], segment[4:]
    if marker < _FIRST_APPLICATION or (marker == _PROFILE and body.startswith(b"ICC_PROFILE\0")):
        return segment
    # These two tell a decoder how the colours are coded. JFIF's may go on with a thumbnail.
    if marker == _JFIF and body.startswith(b"JFIF\0") and len(body) >= 14:
        body = body[:12] + b"\0\0"
    elif marker == _ADOBE and body.startswith(b"Adobe"):
        body = body[:12]
    else:
        return b""
    return segment[:2] + (len(body) + 2).to_bytes(2) + body


def _png_pieces(content: bytes) -> Iterator[bytes | memoryview]:
    yield _PNG_START
    view, at, kind = memoryview(content), len(_PNG_START), b""
    while at < len(content) and kind != b"IEND":
        kind = content[at + 4 : at + 8]
        end = at + 12 + int.from_bytes(content[at : at + 4])
        if kind in _PNG_PIXELS or kind in _PNG_COLOURS:
            yield view[at:end]
        at = end
