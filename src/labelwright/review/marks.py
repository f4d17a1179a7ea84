"""The marks that a reply's boxes are stored as, with the columns that the editor doesn't send."""

import json
from collections.abc import Sequence

import numpy as np

from labelwright.browse.extras import columns_of
from labelwright.core import masks
from labelwright.core.errors import LabelwrightError
from labelwright.detection.documents.text import read_page, text_after_edit
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.honeypots import truth_of
from labelwright.review.messages import DrawnBox, Ticket
from labelwright.store.answers import Mark


def marks_of(dealing: BoxDealing, ticket: Ticket, boxes: Sequence[DrawnBox]) -> tuple[Mark, ...]:
    """The boxes as marks, each with the columns of the box that it was made from.

    On a page, a box that is drawn or reshaped, and comes with no text, gets the text that it holds.
    """
    is_blind = dealing.hides_machine(ticket.queue)
    suggested = [] if is_blind else [one.mark for one in dealing.proposals.candidates(ticket.item)]
    earlier = (*suggested, *truth_of(dealing, ticket.item).boxes)
    by_place = {mark.box: mark for mark in earlier}
    by_class = {(mark.box, mark.name): mark for mark in earlier}
    has_text = dealing.proposals.has_text or any(mark.text for mark in earlier)
    needs_page = has_text and not is_blind and any(box.drawn and box.text is None for box in boxes)
    page = read_page(dealing.workspace, ticket.item) if needs_page else None

    def mark(given: DrawnBox) -> Mark:
        place = given.shown or given.box
        origin = by_class.get((place, given.name)) or by_place.get(place)
        columns = origin.columns() if origin else {}
        if given.extras:
            if given.extras.mask and given.extras.mask != columns.get("mask"):
                _check_mask(dealing, ticket.item, given.extras.mask)
            columns |= columns_of(given.extras, columns)
        elif origin:
            columns = origin.moved(given.box).columns()
        if given.text is not None:
            columns["text"] = given.text or None
        elif given.drawn:
            was = (origin.box, origin.text) if origin else (None, None)
            columns["text"] = text_after_edit(page, given.box, *was)
        own = Mark(name=given.name, box=given.box, ignore=given.ignore, drawn=given.drawn)
        return own.model_copy(update=columns)

    return tuple(map(mark, boxes))


def _check_mask(dealing: BoxDealing, item: str, mask: str) -> None:
    """An answer is stored for good, so a mask that no export could read is refused."""
    image = dealing.workspace.items.get(item)
    try:
        if isinstance(given := json.loads(mask), list):
            rings = [np.array(ring, float).reshape(-1, 2) for ring in given]
            is_sound = bool(rings) and all(len(r) > 2 and np.isfinite(r).all() for r in rings)
        else:
            (height, width), counts = given["size"], given["counts"]
            runs = masks.counts_of(counts) if isinstance(counts, str) else np.array(counts, int)
            is_sound = (width, height) == (image.width or width, image.height or height)
            is_sound &= runs.min() >= 0 and runs.sum() == width * height
    except (ValueError, TypeError, KeyError, OverflowError):
        is_sound = False
    if not is_sound:
        raise LabelwrightError(
            "A mask in this answer is broken, or is not the size of its image. Draw it again."
        )
