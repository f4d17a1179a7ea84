"""The marks that a reply's boxes are stored as, with the columns that the editor doesn't send."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labelwright.core.boxes import paired_iou
from labelwright.detection.documents.text import read_page, text_after_edit
from labelwright.review.box_dealing import BoxDealing
from labelwright.review.honeypots import truth_of
from labelwright.review.messages import DrawnBox, Ticket
from labelwright.store.answers import Mark

# A box that is edited but overlaps itself this much was only adjusted, so its mask still fits.
# The editor's `maskOf` has the same figure.
_ADJUSTED_IOU = 0.7


def marks_of(dealing: BoxDealing, ticket: Ticket, boxes: Sequence[DrawnBox]) -> tuple[Mark, ...]:
    """The boxes as marks, each with the columns of the box that it was made from.

    On a page, a box that is drawn or reshaped, and comes with no text, gets the text that it holds.
    """
    is_blind = dealing.hides_machine(ticket.queue)
    suggested = [] if is_blind else [one.mark for one in dealing.proposals.candidates(ticket.item)]
    earlier = {mark.box: mark for mark in (*suggested, *truth_of(dealing, ticket.item).boxes)}
    has_text = dealing.proposals.has_text or any(mark.text for mark in earlier.values())
    needs_page = has_text and not is_blind and any(box.drawn and box.text is None for box in boxes)
    page = read_page(dealing.workspace, ticket.item) if needs_page else None

    def mark(given: DrawnBox) -> Mark:
        origin = earlier.get(given.shown or given.box)
        columns = _inherited(origin, given) if origin else {}
        if given.text is not None:
            columns["text"] = given.text or None
        elif given.drawn:
            was = (origin.box, origin.text) if origin else (None, None)
            columns["text"] = text_after_edit(page, given.box, *was)
        own = Mark(name=given.name, box=given.box, ignore=given.ignore, drawn=given.drawn)
        return own.model_copy(update=columns)

    return tuple(map(mark, boxes))


def _inherited(origin: Mark, given: DrawnBox) -> dict[str, Any]:
    same = origin.box == given.box
    if same or paired_iou(np.array([origin.box]), np.array([given.box]))[0] >= _ADJUSTED_IOU:
        return origin.columns()
    return origin.columns(on_edit="keep")
