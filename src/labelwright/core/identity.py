"""Ids of what an image shows, which outlast changes to its file."""

import hashlib
from itertools import combinations
from pathlib import Path

from labelwright.core import metadata, parts, pictures, storage
from labelwright.core.decoders import as_image_errors, open_image, read_turn
from labelwright.core.items import ID_LENGTH, content_id

_ROWS_AT_ONCE = 256
_ENCODED_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png")
_MOST_BLOCKS_ADDED, _MOST_BLOCKS = 4, 24


def has_encoding_id(path: Path) -> bool:
    """Whether an image is recognised after a metadata edit without being decoded."""
    return parts.suffix_of(path.name) in _ENCODED_SUFFIXES


def image_ids(path: Path) -> tuple[tuple[int, int], str, str | None]:
    """An image's upright size, the id of its bytes, and the id of its encoded data.

    Nothing is decoded. The last id outlasts any edit of the metadata but for the rotation tag; it
    is None unless the file is a JPEG or PNG. An unreadable file raises `ImageError`.
    """
    with open_image(path) as image:
        if not has_encoding_id(path):
            return image.size, content_id(path), None
        content = storage.read_bytes(path)
    pieces = metadata.pixel_data(content)
    digest = hashlib.sha256(f"encoding {image.turn and image.turn.name}".encode())
    for piece in pieces:
        digest.update(piece)
    return image.size, _bytes_id(content), digest.hexdigest()[:ID_LENGTH] if pieces else None


def video_encoding_id(file: Path) -> str:
    """The id of a video's compressed frames, which outlasts an edit of its tags or sound."""
    from labelwright.core import video

    with as_image_errors():
        index, stream = video.index_of(file), video.Stream(file)
        digest = hashlib.sha256(f"video {index.size} {index.turn and index.turn.name}".encode())
        digest.update(stream.video.codec_context.extradata or b"")
        for packet in stream.packets():
            # An edit list hides frames, and so renumbers the rest.
            digest.update(b"-" if packet.is_discard else b"+")
            digest.update(packet)
    return digest.hexdigest()[:ID_LENGTH]


def was_tagged_from(path: Path, original: str, length: int) -> bool:
    """Whether a JPEG or PNG is an earlier file with metadata added, which does not rotate it.

    `original` is the id of the earlier file's bytes, and `length` their number.
    """
    with as_image_errors():
        content = storage.read_bytes(path)
    blocks = metadata.metadata_blocks(content)[:_MOST_BLOCKS]
    for count in range(1, _MOST_BLOCKS_ADDED + 1):
        for added in combinations(blocks, count):
            if sum(end - start for start, end in added) == len(content) - length:
                cuts = [0, *(edge for block in added for edge in block), len(content)]
                earlier = b"".join(content[a:b] for a, b in zip(cuts[::2], cuts[1::2], strict=True))
                if _bytes_id(earlier) == original:
                    return read_turn(earlier) == read_turn(content)
    return False


def _bytes_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:ID_LENGTH]


def pixel_id(path: Path) -> str:
    """The id of an image, frame or page as it is displayed. It decodes the image.

    Metadata and lossless compression do not change it; a rotation tag does. An unreadable file
    raises `ImageError`.
    """
    image = pictures.load(path)
    digest = hashlib.sha256(f"pixels {image.size}".encode())
    for top in range(0, image.height, _ROWS_AT_ONCE):
        bottom = min(top + _ROWS_AT_ONCE, image.height)
        digest.update(image.crop((0, top, image.width, bottom)).tobytes())
    return digest.hexdigest()[:ID_LENGTH]
