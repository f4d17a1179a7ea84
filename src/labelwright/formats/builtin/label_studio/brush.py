"""Label Studio's brush masks: the RGBA bytes of the whole image, packed as runs into bits.

A header gives the number of values (32 bits), the bits of a value (5) and four sizes of a run's
length (4 each). Each run then has a flag for a repeated value, which of the sizes it uses (2 bits),
its length less one, and one value or all of them.
"""

import json
from collections.abc import Sequence

import numpy as np

from labelwright.core import masks
from labelwright.core.arrays import Ints
from labelwright.formats.intake.shape_checks import BROKEN_RUNS, wrong_size
from labelwright.formats.parsing import BadInput, whole_number

_CHANNELS = 4
_SIZES = (3, 4, 8, 16)


def encode(mask: str) -> list[int]:
    """A run-length mask as a brush's `rle`."""
    height, width = json.loads(mask)["size"]
    bits = [f"{_CHANNELS * width * height:032b}{7:05b}", *(f"{size - 1:04b}" for size in _SIZES)]
    for at, count in enumerate(masks.row_runs(mask, (0, 0, width, height), width, height).tolist()):
        whole, rest = divmod(_CHANNELS * count, 2 ** _SIZES[-1])
        for length in filter(None, [2 ** _SIZES[-1]] * whole + [rest]):
            which = next(which for which, size in enumerate(_SIZES) if length <= 2**size)
            bits.append(f"1{which:02b}{length - 1:0{_SIZES[which]}b}{255 * (at % 2):08b}")
    return list(np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) - ord("0")).tolist())


def decode(rle: Sequence[int], width: int, height: int) -> str | None:
    """A brush's `rle` as a run-length mask; None if it is empty. No image of it is ever made."""
    try:
        starts, alphas = _alpha_runs(bytes(map(whole_number, rle)), width, height)
        # A stroke's edge fades out, and some programs paint with 1.
        is_set = alphas > alphas.max() // 2
        edges = starts[np.diff(is_set, prepend=False)]
        counts = np.diff(edges, prepend=0, append=width * height)
        return masks.from_row_runs(counts, (0, 0, width, height), width, height)
    except (TypeError, ValueError) as error:
        raise BadInput(BROKEN_RUNS) from error


def _alpha_runs(packed: bytes, width: int, height: int) -> tuple[Ints, Ints]:
    """The pixels at which the alpha channel may change, and its value from each on."""
    bits, place = np.unpackbits(np.frombuffer(packed, np.uint8)), 0

    def take(size: int) -> int:
        nonlocal place
        start, place = place, place + size
        if place > len(bits):
            raise BadInput(BROKEN_RUNS)
        return int.from_bytes(packed[start // 8 : (place + 7) // 8]) >> -place % 8 & 2**size - 1

    total, word = take(32), take(5) + 1
    sizes = [take(4) + 1 for _ in range(4)]
    if total != _CHANNELS * width * height:
        raise BadInput(wrong_size(f"{total // _CHANNELS} pixels", width, height))
    starts, alphas, done = list[int](), list[int](), 0
    while done < total:
        repeats = take(1)
        length = take(sizes[take(2)]) + 1
        # A pixel's alpha is its last value.
        pixels = range(done // _CHANNELS, (done + length) // _CHANNELS)
        if repeats:
            alpha = take(word)
            starts += pixels[:1]
            alphas += [alpha] * bool(pixels)
        else:
            values = bits[place : (place := place + length * word)].reshape(length, word)
            own = values[_CHANNELS - 1 - done % _CHANNELS :: _CHANNELS] @ 2 ** np.arange(word)[::-1]
            changes = np.flatnonzero(np.diff(own, prepend=-1))
            starts += (changes + pixels.start).tolist()
            alphas += own[changes].tolist()
        done += length
    if done > total:
        raise BadInput(BROKEN_RUNS)
    return np.array(starts), np.array(alphas)
