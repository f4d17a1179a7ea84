"""The parts that pages are made of. Each is set at the composer's `y`, and moves it down."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from labelwright.synth.composer import Composer
from labelwright.synth.marks import scribble
from labelwright.synth.sheet import PAPER, Run, Style


def heading(page: Composer) -> None:
    """Set a heading."""
    style, chance = page.any_style(1.0, 2.0), page.chance
    if chance.happens(0.12):
        style = replace(style, ink=PAPER)
        band = (page.left - style.size, page.y - 0.1 * style.size)
        page.sheet.pen.rectangle((*band, page.right, page.y + 1.45 * style.size), 0)
    page.line(page.phrase(5, capitals=0.6), style, page.left, page.right, chance.pick((0, 0.5)))
    page.y += 1.6 * style.size
    if chance.happens(0.3):
        page.rule(page.left, page.y, page.right, page.y, chance.between(1, 4))


def paragraph(page: Composer, style: Style | None = None) -> None:
    """Set a paragraph of running text."""
    style, chance = style or page.body, page.chance
    runs = page.prose(chance.whole(8, 70))
    if chance.happens(0.12):
        runs = [run._replace(text=run.text.upper()) for run in runs]
    is_ruled, indent = chance.happens(0.15), chance.pick((0, 0, 3 * style.size))
    while runs and not page.is_full:
        used, _ = page.line(runs, style, page.left + indent, page.right)
        if is_ruled:
            _underline(page, style, page.left, page.right)
        runs, indent = runs[max(used, 1) :], 0
        page.feed(style)


def small_print(page: Composer) -> None:
    """Set a paragraph in small type."""
    size = page.chance.between(5.5, 7.5) * page.dpi / 72
    paragraph(page, replace(page.body, size=size))


def address(page: Composer) -> None:
    """Set the lines of an address."""
    chance, style = page.chance, page.chance.pick((page.body, page.any_style(0.7, 1)))
    left, align = chance.pick(((page.left, 0), (page.left, 0.5), (page.width * 0.6, 0)))
    lines = [page.phrase(4), [page.number(), *page.phrase(3)], [*page.phrase(2), page.number()]]
    lines += [
        [Run(chance.pick(page.fields[n].captions)), page.value(n)] for n in ("phone", "email")
    ]
    for runs in lines[: chance.whole(2, 5)]:
        page.line(runs, style, left, page.right, align)
        page.feed(style)


def entries(page: Composer) -> None:
    """Set captions with their values, on rules, in frames or bare."""
    chance = page.chance
    caption_style = chance.pick((page.body, page.strong))
    cases: tuple[Callable[[str], str], ...] = (str, str.upper)
    case, colon = chance.pick(cases), chance.pick((":", ":", ""))
    frame, gap = chance.pick(("rule", "rule", "box", "none")), chance.between(1.05, 2.2)
    edges = np.linspace(page.left, page.right, chance.pick((2, 2, 3, 3, 4))).tolist()
    tab, size = chance.pick((0, chance.between(6, 12))), max(page.typed.size, page.body.size)
    for _ in range(chance.whole(2, 7)):
        height = size * max(gap * page.leading, 1.6 if frame == "box" else 0)
        for left, right in pairwise(edges):
            caption, filled = page.entry()
            _, end = page.line([Run(case(caption) + colon)], caption_style, left + 4, right)
            start = min(max(end + size * chance.between(0.4, 1.5), left + tab * size), right - size)
            if chance.happens(0.85):
                page.line(filled, page.typed, start + size * chance.between(0, 1), right - size)
            if frame == "rule":
                _underline(page, page.typed, start, right - size)
            elif frame == "box":
                page.rule(left, page.y - 0.15 * size, right, page.y - 0.15 * size + height)
        page.y += height


def choices(page: Composer) -> None:
    """Set rows of tick boxes."""
    chance, size = page.chance, page.body.size
    edges = np.linspace(page.left, page.right, chance.whole(3, 6)).tolist()
    for _ in range(chance.whole(1, 3)):
        for left, right in pairwise(edges):
            square = (left, page.y + 0.15 * size, left + 0.9 * size, page.y + 1.05 * size)
            page.rule(*square)
            if chance.happens(0.3):
                page.sheet.pen.line(square, 0, 2)
            page.line(page.phrase(2), page.body, left + 1.6 * size, right - size)
        page.feed(page.body, 1.4)


def table(page: Composer) -> None:
    """Set a table."""
    chance, size = page.chance, page.body.size
    shares = np.cumsum([0, *chance.generator.uniform(1, 2.5, chance.whole(3, 6))])
    edges = (page.left + shares / shares[-1] * (page.right - page.left)).tolist()
    kinds = [chance.pick(("text", "text", "number", "number", *page.fields)) for _ in edges[1:]]
    aligns = [0 if kind == "text" else chance.pick((0, 0.5, 1)) for kind in kinds]
    across, down, shaded = chance.happens(0.7), chance.happens(0.6), chance.happens(0.25)
    height, top, filled = size * chance.between(1.35, 2.3), page.y, chance.between(0.6, 1.2)
    for row in range(chance.whole(3, 14)):
        start = page.y
        if shaded and row % 2 == 0:
            page.sheet.pen.rectangle((page.left, start, page.right, start + height), 215)
        page.y += (height - 1.3 * size) / 2
        for (left, right), kind, align in zip(pairwise(edges), kinds, aligns, strict=True):
            if not row or chance.happens(filled):
                runs, style = (
                    (_cell(page, kind), page.body) if row else (page.phrase(2), page.strong)
                )
                page.line(runs, style, left + 0.35 * size, right - 0.35 * size, align)
        page.y = start + height
        if across or not row:
            page.rule(page.left, start, page.right, start)
            page.rule(page.left, page.y, page.right, page.y)
        if page.is_full:
            break
    for edge in edges if down else ():
        page.rule(edge, top, edge, page.y)


def signature(page: Composer) -> None:
    """Set a place to sign."""
    size = page.body.size
    left = page.chance.pick((page.left, page.width * 0.55))
    scribble(page, (left, page.y, left + size * page.chance.between(6, 14), page.y + 3 * size))
    page.y += 3.2 * size
    if page.chance.happens(0.5):
        page.rule(left, page.y - 0.2 * size, left + 16 * size, page.y - 0.2 * size)
    page.line(page.phrase(3), page.body, left, page.right)
    page.feed(page.body)


def _cell(page: Composer, kind: str) -> list[Run]:
    if kind in page.fields:
        return [page.value(kind)]
    return page.phrase(3) if kind == "text" else [page.number()]


def _underline(page: Composer, style: Style, left: float, right: float) -> None:
    y = page.y + style.size * page.chance.between(1.05, 1.3)
    page.rule(left, y, right, y)
