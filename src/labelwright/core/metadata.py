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
_PNG_DECODED = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_PNG_PIXELS = (*_PNG_DECODED, b"IEND", b"pHYs")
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


def pixel_data(content: bytes) -> list[memoryview]:
    """The parts of a JPEG or PNG file that decide its stored pixels; none for other types."""
    view = memoryview(content)
    if content.startswith(_PNG_START):
        # Without their lengths and checksums, as a tool may cut the pixels into other chunks.
        chunks = _png_chunks(content)
        return [view[at + 8 : end - 4] for kind, at, end in chunks if kind in _PNG_DECODED]
    if not content.startswith(_JPEG_START):
        return []
    return [
        view[at:end]
        for marker, at, end in _jpeg_segments(content)
        if (marker < _FIRST_APPLICATION and marker != JPEG_END[1])
        or (marker == _ADOBE and _changes_colour_space(content[at + 4 : end]))
    ]


def metadata_blocks(content: bytes) -> list[tuple[int, int]]:
    """Where each block of metadata starts and ends in a JPEG or PNG file."""
    if content.startswith(_PNG_START):
        needed = (*_PNG_DECODED, b"IEND")
        return [(at, end) for kind, at, end in _png_chunks(content) if kind not in needed]
    segments = _jpeg_segments(content) if content.startswith(_JPEG_START) else ()
    return [(at, end) for marker, at, end in segments if marker >= _FIRST_APPLICATION]


def _changes_colour_space(adobe: bytes) -> bool:
    """A transform of 1 is YCbCr, which decoders assume anyway."""
    return adobe.startswith(b"Adobe") and adobe[11:12] != b"\1"


def _jpeg_pieces(content: bytes) -> Iterator[bytes | memoryview]:
    yield _JPEG_START
    view = memoryview(content)
    for marker, at, end in _jpeg_segments(content):
        yield view[at:end] if marker < _FIRST_APPLICATION else _kept_of_segment(content[at:end])


def _jpeg_segments(content: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each. A file that is cut short gives no end marker."""
    found = _MARKER.search(content, len(_JPEG_START))
    while found and found[0] != _JPEG_START:
        marker, start = found[0][1], found.start()
        if found[0] == JPEG_END:
            yield marker, start, found.end()
            return
        end = start + 2 + max(2, int.from_bytes(content[start + 2 : start + 4]))
        found = _MARKER.search(content, end)
        if marker == _SCAN:  # Its compressed data runs up to the next marker.
            end = found.start() if found else len(content)
        yield marker, start, end


def _kept_of_segment(segment: bytes) -> bytes:
    marker, body = segment[1], segment[4:]
    if marker == _PROFILE and body.startswith(b"ICC_PROFILE\0"):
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
    view = memoryview(content)
    for kind, at, end in _png_chunks(content):
        if kind in _PNG_PIXELS or kind in _PNG_COLOURS:
            yield view[at:end]


def _png_chunks(content: bytes) -> Iterator[tuple[bytes, int, int]]:
    at, kind = len(_PNG_START), b""
    while at < len(content) and kind != b"IEND":
        kind = content[at + 4 : at + 8]
        end = at + 12 + int.from_bytes(content[at : at + 4])
        yield kind, at, end
        at = end
