"""Find the images that are copies: resized, recompressed, mirrored, cropped or brightened.

1. Each image has a sketch, a grey thumbnail of 32 x 32.
2. The low frequencies of 16 crops of each sketch are looked up in an index of whole sketches and
   their mirror images. The index has k-means cells, so an image meets few others.
3. The best few candidates are aligned, first as sketches.
4. Those that fit are read again, in colour and then large. Copies differ in no part.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps
from scipy import sparse
from scipy.ndimage import uniform_filter
from scipy.sparse.csgraph import connected_components

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.progress import Progress, silent
from labelwright.methods.alignment import aligned, centres, nudged, resampled, sampler, whole
from labelwright.methods.neighbours import cell_centres, rows_by_cell

Sketches = NDArray[np.uint8]
"""(N, SKETCH_SIDE, SKETCH_SIDE)."""
SKETCH_SIDE = 32
# Most pairs are told apart at the first size. The second shows a form's text, or a distant object.
_SMALL_SIDE, _LARGE_SIDE = 128, 640

# The shares cut from the two ends of an axis. Any crop of up to 18% a side is near one of these.
_CUTS = ((0, 0), (0.11, 0), (0, 0.11), (0.11, 0.11))
_FREQUENCIES = 7
_SMALLEST_CELL, _LARGEST_CELL, _FEWEST_PROBES = 96, 4096, 3
_CANDIDATES, _LEAST_SIMILARITY = 3, 0.8
_MOST_LEFT_OVER = 0.03
# The share of each axis that the two images must have in common.
_LEAST_OVERLAP = 0.62
_MOST_BRIGHTENING, _MOST_TINT = 1.7, 22
# A drawing is flat in this share of its area. Saving it again moves a flat colour only a little.
_DRAWING_SHARE, _MOST_FLAT_CHANGE = 0.6, 10
# The least correlation of fine texture, each with the most that any window may then differ.
_TOLERANCES = ((0.8, 1.4), (0.99, 2.5))
_MOST_IN_DETAIL = 2.2
# Copies of copies are one group up to this size. In a larger one, each must match its first.
_LONGEST_CHAIN = 12
# Of the frames of two clips, only this many pairs are read again, since seeking is slow.
_MOST_TRIES = 16
_IMAGES_AT_ONCE, _PAIRS_AT_ONCE = 8192, 128
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def sketch(image: Image.Image) -> Sketches:
    """An image's sketch."""
    return np.asarray(image.convert("L").resize((SKETCH_SIDE,) * 2, Image.Resampling.BILINEAR))


@dataclass(frozen=True)
class Images:
    """The images to search."""

    sketches: Sketches
    read: Callable[[int, int], Image.Image | None]
    """Gives an image in RGB, with sides of the second number or more; None if it can't."""
    sources: Ints
    """Images with the same number, such as a clip's frames, are not compared with one another."""


def group_copies(images: Images, leaders: Ints | None = None, progress: Progress = silent) -> Ints:
    """For each image, the one that stands for its group of copies; itself if it has none.

    `leaders` is the answer for the first images, which are not compared with one another again.
    """
    everyone, known = np.arange(len(images.sketches)), 0 if leaders is None else len(leaders)
    leaders = everyone.copy() if leaders is None else np.r_[leaders, everyone[known:]]
    search = _Search(images, progress)
    links = search.links(everyone[known:], everyone, everyone[:known])
    while len(links := links[leaders[links[:, 0]] != leaders[links[:, 1]]]):
        leaders = _joined(leaders, links)
        # An image with many copies has met only a few, so each group looks again as one image.
        changed, heads = np.unique(leaders[links]), np.unique(leaders)
        links = search.links(changed, heads, changed[:0])
    return leaders


def _joined(leaders: Ints, links: Ints) -> Ints:
    """The leaders once linked groups are joined, without making one group of a slow pan."""
    count, ends = len(leaders), leaders[links]
    graph = sparse.coo_array((np.ones(len(ends), bool), tuple(ends.T)), (count, count))
    chains = connected_components(graph, directed=False)[1]
    is_short = np.bincount(chains[leaders], minlength=count)[chains] <= _LONGEST_CHAIN
    weight = np.bincount(leaders, minlength=count) + np.bincount(ends.ravel(), minlength=count)
    neighbours: dict[int, list[int]] = {}
    for one, other in ends[(ends == links).all(axis=1)].tolist():
        neighbours.setdefault(one, []).append(other)
        neighbours.setdefault(other, []).append(one)
    moved, heads, taken = np.arange(count), dict[int, int](), set[int]()
    for leader in sorted(np.unique(ends).tolist(), key=lambda row: -weight[row]):
        if is_short[leader]:
            moved[leader] = heads.setdefault(chains[leader], leader)
        elif leader not in taken:
            free = [leader, *(row for row in neighbours.get(leader, ()) if row not in taken)]
            moved[free] = leader
            taken.update(free)
    return moved[leaders]


@cache
def _crops() -> tuple[Floats, Floats, Floats]:
    """Each cut's projection on the low frequencies, each crop's placement, and their weights."""
    at, orders = centres(SKETCH_SIDE), np.arange(_FREQUENCIES)
    cosines = np.cos(np.pi * orders[:, None] * (at + 1) / 2)
    spans = np.array([(1 - start - end, start - end) for start, end in _CUTS], np.float32)
    readers = sampler(spans[:, :1] * at + spans[:, 1:], SKETCH_SIDE, 1.2 / SKETCH_SIDE)
    placements = np.stack(np.broadcast_arrays(spans[:, None], spans[None]), 2).reshape(-1, 2, 2)
    # Photos have most of their energy in the lowest frequencies, which tell them apart least.
    radius = np.hypot(orders[:, None], orders)
    weights = radius * np.exp(-((radius / 6) ** 2))
    return (cosines @ readers).astype(np.float32), placements, weights.astype(np.float32)


def _descriptors(sketches: Sketches, cuts: int) -> Floats:
    """Unit vectors for the crops by the first `cuts` of each axis. -> (N, cuts², D)."""
    projections, _, weights = _crops()
    basis = projections[:cuts].reshape(-1, SKETCH_SIDE)
    spectra = basis @ sketches.astype(np.float32) @ basis.T
    spectra = spectra.reshape(-1, cuts, _FREQUENCIES, cuts, _FREQUENCIES).swapaxes(2, 3) * weights
    flat = spectra.reshape(len(sketches), cuts * cuts, _FREQUENCIES**2)
    # A blank image keeps a short vector, and so matches nothing.
    return flat / np.sqrt(np.einsum("ijk,ijk->ij", flat, flat)).clip(100)[..., None]


class _Index:
    """Whole sketches and their mirror images, in cells of similar ones."""

    def __init__(self, images: Images, rows: Ints) -> None:
        parts = np.array_split(rows, len(rows) // _IMAGES_AT_ONCE + 1)
        plain = np.vstack([_descriptors(images.sketches[part], 1)[:, 0] for part in parts])
        signs = np.resize(np.array([1, -1], np.float32), _FREQUENCIES)
        vectors = np.vstack([plain, plain * np.tile(signs, _FREQUENCIES)])
        count = min(math.isqrt(len(vectors)), len(vectors) // _SMALLEST_CELL + 1)
        shuffled = np.random.default_rng(0)
        self._centres = cell_centres(vectors, count, shuffled)
        self._centres /= np.linalg.norm(self._centres, axis=1, keepdims=True).clip(1e-6)
        cells = rows_by_cell(self._nearest_cells(vectors, 1), len(self._centres))
        # A cell this full holds one scene many times, and any of its members will do.
        self._cells = [shuffled.permutation(cell)[:_LARGEST_CELL] for cell in cells]
        self._vectors, self._rows, self._images = vectors, rows, images

    def candidates(self, rows: Ints) -> tuple[Ints, Bools, Floats]:
        """Pairs of one of `rows` and a likely copy, whether that is mirrored, and its placement."""
        crops = len(_CUTS) ** 2
        queries = _descriptors(self._images.sketches[rows], len(_CUTS)).reshape(
            len(rows) * crops, -1
        )
        sources = self._images.sources
        asking = np.repeat(sources[rows], crops)
        probes = max(len(self._centres).bit_length() - 4, _FEWEST_PROBES)
        probed = rows_by_cell(self._nearest_cells(queries, probes), len(self._centres))
        found = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))]
        for members, visitors in zip(self._cells, probed, strict=True):
            vectors, owners = (
                self._vectors[members].T,
                sources[self._rows[members % len(self._rows)]],
            )
            for start in range(0, len(visitors) if len(members) else 0, 1024):
                own = visitors[start : start + 1024]
                tile = queries[own] @ vectors
                np.putmask(tile, asking[own, None] == owners, -1)
                best = tile.argmax(axis=1)
                similarity = tile[np.arange(len(own)), best]
                near = similarity >= _LEAST_SIMILARITY
                found.append((own[near], members[best[near]], similarity[near]))
        query, vector, similarity = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((-similarity, query // crops))
        # Each candidate once, by its best crop, and then only the best few for each image.
        keys = (query[order] // crops) * len(self._vectors) + vector[order]
        order = order[np.sort(np.unique(keys, return_index=True)[1])]
        asker = query[order] // crops
        order = order[np.arange(len(order)) - np.searchsorted(asker, asker) < _CANDIDATES]
        order = order[np.argsort(-similarity[order], kind="stable")]
        mirrored, other = np.divmod(vector[order], len(self._rows))
        pairs = np.stack([rows[query[order] // crops], self._rows[other]], 1)
        return pairs, mirrored > 0, _crops()[1][query[order] % crops]

    def _nearest_cells(self, vectors: Floats, count: int) -> Ints:
        cells = np.empty((len(vectors), min(count, len(self._centres))), np.int32)
        for start in range(0, len(vectors), 1024):
            tile = vectors[start : start + 1024] @ self._centres.T
            for column in range(cells.shape[1]):
                cells[start : start + 1024, column] = best = tile.argmax(axis=1)
                tile[np.arange(len(tile)), best] = -2
        return cells


class _Search:
    """Finds pairs of copies, and compares no pair in detail twice."""

    def __init__(self, images: Images, progress: Progress) -> None:
        self._images, self._progress = images, progress
        self._compared: set[frozenset[int]] = set()
        self._tries = Counter[frozenset[int]]()
        self._look_alikes: set[int] = set()
        self._detail = lru_cache(maxsize=256)(self._read)

    def links(self, rows: Ints, among: Ints, earlier: Ints) -> Ints:
        """The crops of `rows` that are `among` these, and those of `earlier` in `rows`. (N, 2)."""
        found, done = list[list[int]](), 0
        for asking, offered in ((rows, among), (earlier, rows)):
            if not (len(asking) and len(offered)):
                continue
            index = _Index(self._images, offered)
            for start in range(0, len(asking), _IMAGES_AT_ONCE):
                part = asking[start : start + _IMAGES_AT_ONCE]
                pairs, mirrored, placements = index.candidates(part)
                for at in range(0, len(pairs), _PAIRS_AT_ONCE):
                    some = slice(at, at + _PAIRS_AT_ONCE)
                    found += self._verified(pairs[some], mirrored[some], placements[some])
                    share = len(part) * min(some.stop, len(pairs)) // len(pairs)
                    self._progress("Comparing images", done + share, len(rows) + len(earlier))
                done += len(part)
        return np.array(found, int).reshape(-1, 2)

    def _verified(self, pairs: Ints, mirrored: Bools, placements: Floats) -> list[list[int]]:
        first, second = self._images.sketches[pairs.T].astype(np.float32)
        second[mirrored] = second[mirrored, :, ::-1]
        rows, copies = np.arange(len(pairs)), []
        # Most candidates are hopeless after two steps on a coarser grid.
        for side, steps, most in ((12, 2, 4 * _MOST_LEFT_OVER), (24, 4, _MOST_LEFT_OVER)):
            if len(rows):
                placements, left = aligned(first[rows], second[rows], placements, side, 0.8, steps)
                rows, placements = rows[left <= most], placements[left <= most]
        for row, placement in zip(rows, placements, strict=True):
            pair = pairs[row].tolist()
            if (key := frozenset((*pair, -1 - int(mirrored[row])))) in self._compared:
                continue
            self._compared.add(key)
            self._tries[sources := frozenset(self._images.sources[pair].tolist())] += 1
            if self._tries[sources] > _MOST_TRIES:
                continue
            if self._are_copies(pair, bool(mirrored[row]), placement):
                copies.append(pair)
        return copies

    def _are_copies(self, pair: list[int], mirrored: bool, placement: Floats) -> bool:
        if pair[0] in self._look_alikes or not (small := self._both(pair, _SMALL_SIDE, mirrored)):
            return False
        if (placed := _matched(*small, placement)) is None:
            return False
        if min(small[0].size + small[1].size) < _SMALL_SIDE:
            return True
        large = self._both(pair, _LARGE_SIDE, mirrored)
        if large and (
            min(large[0].size + large[1].size) < 2 * _SMALL_SIDE or _same_in_detail(*large, placed)
        ):
            return True
        # Its other candidates are likely more forms of one template, which are slow to tell apart.
        self._look_alikes.add(pair[0])
        return False

    def _both(
        self, pair: list[int], side: int, mirrored: bool
    ) -> tuple[Image.Image, Image.Image] | None:
        one, other = (self._detail(row, side) for row in pair)
        if one is None or other is None:
            return None
        return one, ImageOps.mirror(other) if mirrored else other

    def _read(self, row: int, side: int) -> Image.Image | None:
        """The image with no side longer than this: in colour if it is small, and else grey."""
        if (image := self._images.read(row, side)) is None:
            return None
        image = image if side == _SMALL_SIDE else image.convert("L")
        size = min(image.width, side), min(image.height, side)
        return image.resize(size, Image.Resampling.BILINEAR)


def _matched(one: Image.Image, other: Image.Image, placement: Floats) -> Floats | None:
    """A better placement, if two small colour images show the same wherever they overlap."""
    first, second = (np.asarray(image, np.float32).transpose(2, 0, 1) for image in (one, other))
    # At half their size, the marks of compression have faded.
    side = max(min(one.size + other.size) // 16 * 8, 16)
    placed = aligned(_grey(first)[None], _grey(second)[None], placement[None], side, 0.7, 3)[0]
    scale, shift = placed[0].T
    shared = np.minimum(shift + scale, 1) - np.maximum(shift - scale, -1)
    if (shared / (2 * np.maximum(scale, 1))).min() < _LEAST_OVERLAP:
        return None
    ours, inside = resampled(first, placed, side, 0.7)
    theirs = resampled(second, whole(1), side, 0.7)[0]
    rows, columns = inside[0].any(axis=1), inside[0].any(axis=0)
    ours, theirs = (image[:, rows][:, :, columns] for image in (ours, theirs))
    if max(ours.mean(), theirs.mean()) > _MOST_BRIGHTENING * min(ours.mean(), theirs.mean()):
        return None
    if np.abs(placed - whole(1)).max() > 0.01 and _is_plain(_grey(ours)):
        return None
    if _is_recoloured(ours, theirs):
        return None
    expected, seen = _in_one_tone(ours, theirs)
    error = expected - seen
    if np.abs(_local_mean(error - _grey(error))).max() > _MOST_TINT:
        return None
    texture, worst = _differences(_grey(expected), _grey(seen))
    is_same = any(texture >= least and worst <= most for least, most in _TOLERANCES)
    return placed[0] if is_same else None


def _same_in_detail(one: Image.Image, other: Image.Image, placement: Floats) -> bool:
    """Whether two large grey images show the same wherever they overlap."""
    scale, shift = placement[::-1].T.astype(float)
    edges = np.stack([np.maximum(shift - scale, -1), np.minimum(shift + scale, 1)])
    boxes = (edges + 1) / 2 * one.size, (((edges - shift) / scale).clip(-1, 1) + 1) / 2 * other.size
    width, height = (np.minimum(*(box[1] - box[0] for box in boxes)) / 2).astype(int).tolist()
    parts = (
        image.resize((width, height), Image.Resampling.BILINEAR, tuple(box.ravel().tolist()))
        for image, box in zip((one, other), boxes, strict=True)
    )
    blurred = (np.asarray(part.filter(ImageFilter.BoxBlur(0.5)), np.float32) for part in parts)
    expected, seen = _in_one_tone(*(grey[2:-2, 2:-2] for grey in blurred))
    return _differences(nudged(expected, seen), seen)[1] <= _MOST_IN_DETAIL


def _differences(expected: Floats, seen: Floats) -> tuple[float, float]:
    """The correlation of two aligned grey images' fine texture, and their worst window's error."""
    greys = np.stack([expected, seen])
    ours, theirs = (greys - _local_mean(greys)).reshape(2, -1)
    texture = ours @ theirs / np.sqrt((ours @ ours) * (theirs @ theirs) + 1e-6)
    # Resampling errs most along edges, so an edge that both images have is allowed more.
    down, across = np.gradient(greys, axis=(1, 2))
    allowed = 9 + _local_mean((down**2 + across**2).min(axis=0)) / 4
    worst = np.sqrt((_local_mean((expected - seen) ** 2) / allowed).max())
    return float(texture), float(worst)


def _is_plain(grey: Floats) -> bool:
    """Whether it is only a gradient or a rectangle, which can be stretched onto any other."""
    energy = np.linalg.svdvals(grey - grey.mean()) ** 2
    return bool(energy[2:].sum() < 1e-3 * energy.sum())


def _is_recoloured(one: Floats, other: Floats) -> bool:
    """Whether two drawings have the same ground, and a shape in another colour.

    A drawing has so few colours that some curve of tones would explain any such change.
    """
    both = np.concatenate([one, other])
    is_flat = np.abs(both - _local_mean(both)).max(axis=0) < 0.1
    if is_flat.mean() < _DRAWING_SHARE:
        return False
    change = np.abs(one - other).max(axis=0)[is_flat]
    return bool(np.median(change) < 1 and np.quantile(change, 0.99) > _MOST_FLAT_CHANGE)


def _grey(image: Floats) -> Floats:
    return np.tensordot(_LUMA, image, 1)


def _local_mean(images: Floats) -> Floats:
    return uniform_filter(images, 5, axes=(-2, -1))


def _in_one_tone(one: Floats, other: Floats) -> tuple[Floats, Floats]:
    """The darker image under the one curve that brings it nearest the brighter, and the brighter.

    The brighter may be clipped, so it could not be turned into the darker.
    """
    darker, brighter = sorted((one, other), key=lambda image: image.mean())
    knots, step = np.linspace(0, 255, 9, dtype=np.float32), darker.size // 3000 + 1
    levels, wanted = darker.ravel()[::step], brighter.ravel()[::step]
    hats = (1 - np.abs(levels[:, None] - knots) / knots[1]).clip(0)
    lift = np.linalg.solve(hats.T @ hats + 1e-2 * np.eye(len(knots)), hats.T @ (wanted - levels))
    return darker + np.interp(darker, knots, lift).astype(np.float32), brighter
