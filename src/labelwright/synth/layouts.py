"""The kinds of page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from labelwright.synth import blocks
from labelwright.synth.composer import Composer
from labelwright.synth.marks import add_marks
from labelwright.synth.sheet import Run

Block = Callable[[Composer], None]
_LETTER, _A4 = (8.5, 11.0), (8.27, 11.69)
PAGE_AREA = _LETTER[0] * _LETTER[1]
"""In square inches."""


@dataclass(frozen=True)
class Layout:
    """A kind of page: its sizes of paper, and how it is filled."""

    compose: Block
    papers: tuple[tuple[float, float], ...] = (_LETTER, _A4)
    """Widths and heights in inches."""
    magnified: float = 1.0
    """A slip of paper is scanned or photographed closer than a full sheet."""


def _form(page: Composer) -> None:
    _stack(page, [blocks.heading, page.chance.pick((blocks.address, blocks.entries))])
    often = (blocks.entries, blocks.entries, blocks.entries, blocks.paragraph, blocks.choices)
    _fill(page, (*often, blocks.heading, blocks.table, blocks.small_print, blocks.signature))


def _letter(page: Composer) -> None:
    _stack(page, [blocks.heading, blocks.address])
    page.line([page.value("date")], page.body, page.left, page.right, page.chance.pick((0, 1)))
    page.feed(page.body, 2)
    _stack(page, [page.chance.pick((blocks.address, blocks.entries))])
    _stack(page, [blocks.paragraph] * page.chance.whole(2, 5))
    _stack(page, [blocks.signature, blocks.small_print])
    add_marks(page)


def _table(page: Composer) -> None:
    _stack(page, [blocks.heading, blocks.entries, blocks.table])
    _fill(page, (blocks.table, blocks.table, blocks.heading, blocks.paragraph))


def _receipt(page: Composer) -> None:
    chance, style = page.chance, page.body
    capitals = chance.pick((0, 1, 1))

    def row(left: list[Run], right: list[Run]) -> None:
        _, end = page.line(left, style, page.left, page.width * 0.65)
        page.line(right, style, end + style.size, page.right, 1)
        page.feed(style)

    def divider() -> None:
        y, dash = page.y + style.size / 2, style.size * 0.6
        for step in range(int((page.right - page.left) / dash)):
            page.rule(page.left + step * dash, y, page.left + (step + 0.6) * dash, y)
        page.feed(style)

    _stack(page, [blocks.heading, blocks.address])
    row([page.value("date")], [Run(chance.fill("1#:4#"))])
    row([Run(chance.pick(("Receipt", "Order", "Till", "Check")))], [page.number()])
    divider()
    for _ in range(chance.whole(3, 16)):
        if page.y < page.bottom - 8 * style.size:
            count = [Run(chance.fill("# x"))] if chance.happens(0.3) else []
            row([*count, *page.phrase(3, capitals)], [page.value("amount")])
    divider()
    for caption in ("Subtotal", "Tax", "Total", chance.pick(("Cash", "Card"))):
        row([Run(caption.upper() if capitals else caption)], [page.value("amount")])
    page.feed(style)
    page.line(page.phrase(5, capitals), style, page.left, page.right, 0.5)


def _stack(page: Composer, parts: Sequence[Block]) -> None:
    for part in parts:
        if not page.is_full:
            part(page)
            page.feed(page.body, page.chance.between(0.4, 1.8))


def _fill(page: Composer, parts: Sequence[Block]) -> None:
    while not page.is_full:
        _stack(page, [page.chance.pick(parts)])
    add_marks(page)


LAYOUTS = {
    "form": Layout(_form),
    "letter": Layout(_letter),
    "table": Layout(_table),
    "receipt": Layout(_receipt, ((3.15, 6.0), (3.15, 8.0)), magnified=1.6),
}
