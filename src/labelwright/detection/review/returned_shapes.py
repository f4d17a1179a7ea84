"""Put the shapes that come back from CVAT or Label Studio together again, as objects.

The tools show a box and its mask as two shapes, round their numbers, and may forget which shapes
belong together. What a person left untouched is restored exactly as it was sent.
"""

import json
from collections.abc import Collection, Sequence

import numpy as np

from labelwright.annotations.consensus import close_marks, partners
from labelwright.core import attributes, details, keypoints, masks, oriented
from labelwright.core.geometry import DESCRIBING, MASK_BY_BOX, MASK_BY_MACHINE
from labelwright.core.ontology import ClassDetails
from labelwright.formats.common.objects import mask_corners, needs_box
from labelwright.methods.matching import greedy_partners
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.store.answers import Mark

ROUNDING = 0.1
"""The tools round coordinates; a person's edit moves one by more than this many pixels."""
# A mask that was sent with a box still belongs to it while their extents overlap this much.
_STILL_ITS_IOU = 0.1
_UNMOVED_IOU = 0.95


def as_objects(
    shapes: Sequence[Mark], sent: Sequence[Mark], by_model: Collection[Mark]
) -> list[Mark]:
    """One mark for each object. In `shapes`, one with a mask is that mask alone."""
    boxes = _squared_back([shape for shape in shapes if not shape.mask], sent)
    drawn = [shape for shape in shapes if shape.mask]
    owners = _owners(drawn, sent)
    # An untouched mask looks for its box where that was, whatever its class is by now.
    anchors = [owner or shape for shape, owner in zip(drawn, owners, strict=True)]
    had_mask = np.array([bool(one and one.mask) for one in partners(boxes, sent)], bool)
    pairs = close_marks(anchors, boxes, _STILL_ITS_IOU)
    pairs = pairs.where((pairs.iou >= SAME_OBJECT_IOU) | had_mask[pairs.second])
    pairs = pairs.where(
        np.array([not owners[at] or _had_box(owners[at]) for at in pairs.first], bool)
    )
    found = greedy_partners(pairs, len(drawn))
    renamed = close_marks(anchors, boxes, _UNMOVED_IOU, same_class=False)
    for at, place in zip(renamed.first, renamed.second, strict=True):
        if found[at] < 0 and owners[at] and place not in found:
            found[at] = place
    alone = []
    for shape, owner, place in zip(drawn, owners, found.tolist(), strict=True):
        if place >= 0:
            boxes[place] = _with_mask(boxes[place], shape, owner, sent, shape in by_model)
        elif not owner:
            alone.append(shape.suggested() if shape in by_model else shape)
        elif not _had_box(owner):  # Or else the person deleted the box, and so the object.
            alone.append(shape.model_copy(update={"box": owner.box, "mask": owner.mask}))
    return [*boxes, *alone]


def with_details(mark: Mark, sent: Mark | None, held: Collection[str], own: ClassDetails) -> Mark:
    """The mark with the values of its suggestion, where they differ only by the tool's doing.

    `held` are the columns of DESCRIBING that the file has on any object. It lost the others.
    """
    values = attributes.decode(mark.attributes and details.typed(mark.attributes, own))
    suggested = sent.attributes if sent else None
    before = attributes.decode(suggested and details.typed(suggested, own))
    # CVAT gives every object each checkbox, unticked.
    values = {name: v for name, v in values.items() if v is not False or name in before}
    mark = mark.model_copy(update={"attributes": attributes.encode(values)})
    if sent is None:
        return mark
    restored = {"attributes": sent.attributes} if values == before else {}
    if _same_points(mark.keypoints, sent.keypoints, own.keypoints):
        restored["keypoints"] = sent.keypoints
    if "mask" in held and not mark.mask and (sent.mask or sent.mask_by):
        restored["mask_by"] = MASK_BY_BOX
    return mark.model_copy(update=restored).filled_from(sent, set(DESCRIBING).difference(held))


def is_near(first: Sequence[float], second: Sequence[float], slack: float = ROUNDING) -> bool:
    """Whether two lists of coordinates are the same but for a tool's rounding."""
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=slack)


def _squared_back(boxes: list[Mark], sent: Sequence[Mark]) -> list[Mark]:
    """The boxes, each with the very corners that it was sent with if nobody moved or turned it."""
    turned = [mark for mark in sent if mark.obb]
    shown = oriented.squared(np.array([mark.obb for mark in turned]).reshape(-1, 4, 2)).reshape(
        -1, 8
    )
    restored = []
    for mark, before in zip(boxes, partners(boxes, sent), strict=True):
        upright = oriented.of_upright(np.array([mark.box])).ravel()
        gaps = np.abs(shown - (mark.obb or upright)).max(axis=1)
        changes = {}
        if len(gaps) and gaps.min() <= 2 * ROUNDING:
            changes = turned[gaps.argmin()].model_dump(include={"box", "obb"})
        elif mark.obb and before and not before.obb and is_near(mark.obb, upright.tolist()):
            changes = {"obb": None}
        restored.append(mark.model_copy(update=changes))
    return restored


def _owners(drawn: Sequence[Mark], sent: Sequence[Mark]) -> list[Mark | None]:
    """For each mask that nobody changed, the suggestion that it was sent with."""
    masked = [mark for mark in sent if mark.mask]
    extents = np.array([mask_corners(mark.mask or "") for mark in masked]).reshape(-1, 4)
    owners: list[Mark | None] = []
    for shape in drawn:
        near = np.abs(extents - mask_corners(shape.mask or "")).max(axis=1) <= ROUNDING
        same = [
            at for at in np.flatnonzero(near) if _same_mask(masked[at].mask or "", shape.mask or "")
        ]
        same.sort(key=lambda at: masked[at].name != shape.name)
        owners.append(masked[same[0]] if same else None)
        extents[same[:1]] = np.inf
    return owners


def _same_mask(first: str, second: str) -> bool:
    ours, theirs = json.loads(first), json.loads(second)
    if isinstance(ours, list) and isinstance(theirs, list):
        ours, theirs = (
            sorted(rings, key=lambda ring: (len(ring), sum(ring))) for rings in (ours, theirs)
        )
        return len(ours) == len(theirs) and all(map(is_near, ours, theirs))
    height, width = (ours if isinstance(ours, dict) else theirs)["size"]
    both = (masks.spans(mask, width, height) for mask in (first, second))
    return all(map(np.array_equal, *both))


def _same_points(first: str | None, second: str | None, names: Sequence[str]) -> bool:
    ours, theirs = keypoints.decode(first, names), keypoints.decode(second, names)
    return ours.keys() == theirs.keys() and all(is_near(ours[n], theirs[n]) for n in ours)


def _had_box(sent: Mark | None) -> bool:
    return bool(sent and needs_box({**sent.model_dump(), "corners": sent.box}))


def _with_mask(
    box: Mark, shape: Mark, owner: Mark | None, sent: Sequence[Mark], by_model: bool
) -> Mark:
    """A box and its mask as one object. Whichever of the two was corrected leads the other."""
    if owner:
        follows = owner.mask_by and not is_near(box.box, owner.box)
        mask = (follows and owner.moved(box.box).mask) or owner.mask
        return box.model_copy(update={"mask": mask, "mask_by": owner.mask_by})
    changes: dict[str, object] = {
        "mask": shape.mask,
        "mask_by": MASK_BY_MACHINE if by_model else None,
    }
    if not box.obb and any(one.mask and is_near(one.box, box.box) for one in sent):
        changes["box"] = shape.box
    return box.model_copy(update=changes)
