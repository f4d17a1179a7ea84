"""Tell a page that is blank from one whose writing OCR could not read.

OCR is silent on both, so the ink decides: marks that lie on the paper as lines of text do, and that
no reading covers, are unread. Rules, holes, dust, grain and shadows at the edge are not such marks.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from labelwright.core.arrays import Bools, Floats
from labelwright.methods.pages.layout import Piece

# Pages are measured at about 100 dpi, and the lengths below are in those pixels.
_PIXELS, _WIDEST_MARK, _USUAL_LINE = 800_000, 41, 16
# A mark is darker than the paper by this many grey levels, deviations of its grain, and this share
# of the ink that was read, which passes over what shows through from the back.
_FAINTEST, _OVER_GRAIN, _SHARE_OF_INK = 4.0, 6.2, 0.12
# Ink under the first is too faint for OCR, and is darkened to the second.
_FAINT, _DARK = 60, 150
# From the first mean confidence a line is read, and at the second it is not.
_SURE, _GARBLED = 0.97, 0.8
# Writing is measured in line heights, and a line counts for no more than this, since a field is as
# likely to be a short line as to stand in a long one of small print.
_LONGEST = 8.0
# A shorter mark is no line, and less than the second in all is no writing.
_SHORTEST, _LEAST_WRITING = 2.0, 5.0
# This share of the page at each side, and any mark that runs along it, is the sheet's edge.
_EDGE = 0.03
_LEAST_DESK = 0.15  # Of the image's rim.


def darkened(image: Image.Image) -> Image.Image:
    """A very faint page as dark ink on white paper, and any other as it is."""
    paper, darkness, floor = _relief(_reduced(image))
    marks = darkness > floor
    if not marks.any() or (level := np.percentile(darkness[marks], 80)) >= _FAINT:
        return image
    if _writing(marks & ~_ruled(darkness, floor), _USUAL_LINE) < _LEAST_WRITING:
        return image
    lit = Image.fromarray(paper).resize(image.size, Image.Resampling.BILINEAR)
    depth = np.asarray(lit) - np.asarray(image.convert("L"))
    grey = (255 - depth * _DARK / level).clip(0, 255).astype(np.uint8)
    return Image.fromarray(grey).convert("RGB")


def unread_share(image: Image.Image, pieces: Sequence[Piece]) -> float:
    """How much of the page's writing these pieces lack or garble: 0 to 1, and 0 if it has none."""
    from scipy import ndimage

    grey = _reduced(image)
    lines = np.reshape([_outline(piece) for piece in pieces], (-1, 4, 2)) * len(grey) / image.height
    thick, long = np.sort(np.linalg.norm(lines[:, [1, 3]] - lines[:, :1], axis=2).clip(1)).T
    amounts = np.minimum(long / thick, _LONGEST) * (long >= _SHORTEST * thick)
    doubts = np.interp([piece.confidences.mean() for piece in pieces], (_GARBLED, _SURE), (1, 0))
    cover = Image.new("1", grey.shape[::-1])
    # In a blur, the detector may outline half the page and read a letter or two from it.
    for corners in lines[(amounts > 0) | (doubts < 0.5)]:
        ImageDraw.Draw(cover).polygon(corners.ravel().tolist(), 1)
    is_read = ndimage.maximum_filter(np.asarray(cover), 5)

    paper, darkness, floor = _relief(grey)
    # A few lines may be a heading or a stamp, which say nothing of the rest.
    is_typical = (amounts * (1 - doubts)).sum() >= 3 * _LONGEST
    if is_typical:
        floor = max(floor, _SHARE_OF_INK * float(np.percentile(darkness[is_read], 90)))
    marks = (darkness > floor) & ~is_read
    if is_typical:
        marks &= ~_desk(marks | (paper < 0.75 * np.median(paper[is_read])))
    marks &= ~_ruled(darkness, floor)
    height = float(np.median(thick)) if is_typical else _USUAL_LINE
    unseen = _writing(marks, height, thinnest=0.4 * is_typical)
    unread = unseen + (amounts * doubts).sum()
    return float(unread / (unseen + amounts.sum())) if unread >= _LEAST_WRITING else 0.0


def _outline(piece: Piece) -> Floats:
    if piece.outline is not None:
        return piece.outline
    (x1, y1), (x2, y2) = np.nanmin(piece.boxes[:, :2], 0), np.nanmax(piece.boxes[:, 2:], 0)
    return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])


def _reduced(image: Image.Image) -> Floats:
    scale = min((_PIXELS / (image.width * image.height)) ** 0.5, 1)
    size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    return np.asarray(image.convert("L").resize(size, Image.Resampling.BOX), np.float32)


def _relief(grey: Floats) -> tuple[Floats, Floats, float]:
    """The paper's level, how far each pixel is below it, and from how far that is a mark."""
    from scipy import ndimage

    smooth = ndimage.gaussian_filter(grey, 1)
    # Carried on past the edge, a shadow there is as wide as paper.
    rim = _WIDEST_MARK
    darkness = ndimage.grey_closing(np.pad(smooth, rim, "edge"), rim)[rim:-rim, rim:-rim] - smooth
    # The lighter part is bare paper, however much is written or is a patterned desk.
    low, usual = np.percentile(darkness, (2, 15))
    darkness -= usual
    return smooth + darkness, darkness, max(_FAINTEST, _OVER_GRAIN * float(usual - low))


def _desk(is_rough: Bools) -> Bools:
    """What a photographed sheet lies on: the dark or patterned areas along the image's rim."""
    from scipy import ndimage

    areas, count = ndimage.label(ndimage.maximum_filter(is_rough, _USUAL_LINE // 2))
    rim = np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]])
    is_desk = np.bincount(rim, minlength=count + 1) >= _LEAST_DESK * len(rim)
    return np.asarray(is_desk[areas] & (areas > 0))


def _ruled(darkness: Floats, floor: float) -> Bools:
    """Thin strokes that keep their darkness for a long way, as no row of letters does."""
    from scipy import ndimage

    ruled = np.zeros(darkness.shape, bool)
    for along, across in (((1, _WIDEST_MARK), (5, 1)), ((_WIDEST_MARK, 1), (1, 5))):
        ridges = darkness - ndimage.grey_opening(darkness, across)
        kept = ndimage.grey_opening(ndimage.maximum_filter(ridges, 3), along)
        ruled |= kept > np.maximum(floor / 2, 0.4 * ndimage.maximum_filter(darkness, 3))
    return np.asarray(ndimage.maximum_filter(ruled, 5))


def _writing(marks: Bools, height: float, thinnest: float = 0) -> float:
    """How much of the marks runs like text, across the page or down it.

    `thinnest` is in line heights. It passes over a receipt's rows of dashes.
    """
    from scipy import ndimage

    spots, _ = ndimage.label(marks)
    letter = 0.6 * height
    sizes = [max(side.stop - side.start for side in spot) for spot in ndimage.find_objects(spots)]
    down, across = (int(_EDGE * side) + 1 for side in marks.shape)
    marks = (np.array([0, *sizes]) >= letter)[spots[down:-down, across:-across]]
    if not marks.any():
        return 0.0
    amounts = []
    for way in (marks, marks.T):
        pieces, count = ndimage.label(ndimage.grey_closing(way, (1, round(letter) | 1)))
        areas, amount = np.bincount(pieces[way], minlength=count + 1)[1:], 0.0
        for area, (rows, columns) in zip(areas, ndimage.find_objects(pieces), strict=True):
            long = columns.stop - columns.start
            thick, shape = area / long / height, long / max(area / long, letter)
            at_edge = rows.start == 0 or rows.stop == len(way)
            is_ring = long < min(1.5 * (rows.stop - rows.start), 4 * height)
            if not (at_edge or is_ring) and thick >= max(thinnest, 0.15) and shape >= _SHORTEST:
                # Blur runs a paragraph's lines together.
                amount += min(shape, _LONGEST) * max(thick, 1)
        amounts.append(amount)
    return max(amounts)
