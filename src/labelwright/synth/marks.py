"""What a page gathers in an office: scribbles, punch holes, stamps and a fax machine's line."""

import numpy as np

from labelwright.synth.composer import Composer
from labelwright.synth.sheet import Box, Run


def scribble(page: Composer, box: Box) -> None:
    """Draw a pen's loops, which spell nothing and so are no word."""
    random, along = page.chance.generator, np.linspace(0, 1, 160)
    turns, phases = random.uniform(2, 11, (2, 3, 1)), random.uniform(0, 1, (2, 3, 1))
    across, down = np.sin(2 * np.pi * (turns * along + phases)).mean(1)
    points = np.stack([0.1 + 0.8 * along + 0.1 * across, 0.5 + 0.5 * down], 1)
    points = points * np.subtract(box[2:], box[:2]) + box[:2]
    page.sheet.pen.line(points.ravel().tolist(), 0, page.chance.whole(1, 2))


def add_marks(page: Composer) -> None:
    """Add random office marks, only on paper that has no words, so that none is hidden."""
    for mark, probability in ((_fax_line, 0.3), (_stamp, 0.4), (_holes, 0.2), (_edge, 0.25)):
        if page.chance.happens(probability):
            mark(page)
    for _ in range(page.chance.whole(0, 3)):
        _doodle(page)


def _fax_line(page: Composer) -> None:
    style, chance = page.any_style(0.7, 0.95), page.chance
    page.y = page.height * chance.between(0.008, 0.025)
    pieces = [page.value("date"), Run(chance.fill("1#:2#")), *page.phrase(2, capitals=1)]
    pieces += [page.value("phone"), Run(chance.fill("P.0#"))]
    x = page.width * 0.04
    for piece in pieces:
        x = page.line([piece], style, x, page.width)[1] + style.size * chance.between(0.7, 5)


def _stamp(page: Composer) -> None:
    """A filing number along one side."""
    chance = page.chance
    ready = page.sheet.set(Run(chance.fill("#" * chance.whole(6, 10))), page.any_style(1.1, 2))
    x = page.width * chance.pick((chance.between(0.025, 0.05), chance.between(0.9, 0.97)))
    page.sheet.print(ready, x, page.height * chance.between(0.2, 0.85), turn=chance.pick((90, -90)))


def _holes(page: Composer) -> None:
    side, inset = 0.25 * page.dpi, page.chance.between(0.05, 0.3) * page.dpi
    on_top = page.chance.happens(0.5)
    for share in (0.33, 0.63):
        x, y = (share * page.width, inset) if on_top else (inset, share * page.height)
        if page.sheet.is_free(hole := (x, y, x + side, y + side)):
            page.sheet.pen.ellipse(hole, page.chance.whole(0, 60))


def _edge(page: Composer) -> None:
    """The dark strip where the scanner saw past the paper."""
    depth, (width, height) = page.chance.between(0.02, 0.2) * page.dpi, page.sheet.picture.size
    strips = ((0, 0, depth, height), (width - depth, 0, width, height), (0, 0, width, depth))
    if page.sheet.is_free(strip := page.chance.pick(strips)):
        page.sheet.pen.rectangle(strip, page.chance.whole(0, 90))


def _doodle(page: Composer) -> None:
    """A logo's shape, or a stroke of a pen."""
    chance = page.chance
    x, y = chance.between(0, page.width), chance.between(0, page.height)
    box = (x, y, x + chance.between(0.3, 1.2) * page.dpi, y + chance.between(0.25, 0.7) * page.dpi)
    if not page.sheet.is_free(box):
        return
    if chance.happens(0.4):
        scribble(page, box)
    else:
        shape = chance.pick((page.sheet.pen.ellipse, page.sheet.pen.rectangle))
        shape(box, chance.pick((None, 0, 128)), 0, chance.whole(1, 4))
