"""Honeypots: boxes that are certainly wrong, shown to check that a reviewer pays attention.

Both people's labels and the machine's must rule a box out, since people miss things.
"""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
import polars as pl

from labelwright.annotations.answers import gold_items
from labelwright.annotations.consensus import amended, consensus, matched
from labelwright.core import keypoints
from labelwright.core.boxes import intersection
from labelwright.core.masks import mapped
from labelwright.core.storage import is_there
from labelwright.detection.tracks.edits import Box
from labelwright.formats.polygons import as_mask, rings_of
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlay import REJECTED_IOU
from labelwright.review.box_dealing import BoxDealing
from labelwright.store.answers import Mark, Opinion

_IMAGES_TRIED = 40
# In pixels. Nobody can be blamed for misreading a smaller box.
_LEAST_SIDE = 24
_INWARDS = (1, 1, -1, -1)


def labelled_images(dealing: BoxDealing) -> Iterator[tuple[str, Opinion]]:
    """Some images that other people have labelled, at random.

    Gold is never shown with suggestions, and an image that is queued is still to be asked about.
    """
    workspace, proposals = dealing.workspace, dealing.proposals
    members = map(workspace.datasets.members, workspace.datasets.all("human"))
    items = pl.concat([workspace.answers.items(), *members])
    left_out = {*gold_items(workspace), *workspace.answers.reviewed_by(dealing.lease.reviewer)}
    items = items.filter(~items.is_in(list(left_out))).unique().sort()
    rows = dealing.lease.chance.sample(range(len(items)), min(len(items), _IMAGES_TRIED))
    chosen = [item for item in items.gather(rows) if not workspace.queues.waiting_on(item)]
    proposals.load(chosen)
    for item in chosen:
        path = workspace.items.get(item).path
        if (
            path
            and is_there(path)
            and not consensus(workspace.answers.standing(item=item)).in_dispute
        ):
            yield item, truth_of(dealing, item)


def truth_of(dealing: BoxDealing, item: str) -> Opinion:
    """People's labels on an image, from datasets and answers."""
    answered = dealing.proposals.answered(item, dealing.workspace.answers.standing(item=item))
    return amended(dealing.proposals.labelled(item), answered)


def wrong_box(dealing: BoxDealing, item: str, truth: Opinion, name: str) -> Mark | None:
    """A box that is certainly not a `name`: another class's object, or else an empty place."""
    ontology, chance = dealing.workspace.ontology(), dealing.lease.chance
    image, family = dealing.workspace.items.get(item), ontology.lineage(name)
    objects = [m for m in truth.boxes if m.name and not m.ignore and min(_sides(m)) >= _LEAST_SIDE]
    chance.shuffle(objects)
    boxes = [
        m.box for m in objects if m.name not in family and name not in ontology.lineage(str(m.name))
    ]
    for width, height in map(_sides, objects if name in truth.complete else ()):
        x = chance.uniform(0, max((image.width or 0) - width, 0))
        y = chance.uniform(0, max((image.height or 0) - height, 0))
        boxes.append((x, y, x + width, y + height))
    claimed = [
        *(mark.box for mark in truth.boxes if mark.name in (name, None)),
        *(
            candidate.mark.box
            for candidate in dealing.proposals.candidates(item)
            if name in (candidate.mark.name, *dict(candidate.alternatives))
        ),
    ]
    for box in boxes:
        if not _touches(box, claimed):
            # A person's coordinates are often whole numbers, which a model's seldom are.
            x1, y1, x2, y2 = (
                round(v + s * chance.random(), 2) for v, s in zip(box, _INWARDS, strict=True)
            )
            return Mark(name=name, box=(x1, y1, x2, y2))
    return None


def disguised(wrong: Mark, like: Mark) -> Mark:
    """A planted box with the text and shape of a real one, since having none would give it away."""
    # Run lengths are tied to the size of their own image, which polygons are not.
    outlined = like.model_copy(update={"mask": like.mask and as_mask(rings_of(like.mask))})
    points = keypoints.decode(like.keypoints).items()
    moved = {
        name: (*mapped(np.array([x, y]), like.box, wrong.box), v) for name, (x, y, v) in points
    }
    changes = {"name": wrong.name, "keypoints": keypoints.encode(moved)}
    return outlined.moved(wrong.box).model_copy(update=changes)


def wrong_crops(dealing: BoxDealing, name: str) -> Iterator[tuple[str, Mark]]:
    """Honeypots for a grid of one class, at most one from each image."""
    checked = dealing.leases.checked[dealing.lease.reviewer]
    for item, truth in labelled_images(dealing):
        if (item, name) not in checked and (mark := wrong_box(dealing, item, truth, name)):
            checked.add((item, name))
            yield item, mark


def kept_planted_box(dealing: BoxDealing, item: str, opinion: Opinion) -> bool:
    """Whether the reviewer confirmed a box that is neither the machine's nor true."""
    real = [candidate.mark.box for candidate in dealing.proposals.candidates(item)]
    others = [m for m in opinion.boxes if not (m.drawn or m.ignore or m.box in real)]
    return not matched(others, truth_of(dealing, item).boxes, SAME_OBJECT_IOU).all()


def objection_to(dealing: BoxDealing, item: str, opinion: Opinion) -> Opinion | None:
    """The boxes that a reply to a honeypot adds to people's labels, and those that it rejects."""
    truth = truth_of(dealing, item)
    real = {candidate.mark.box for candidate in dealing.proposals.candidates(item)}
    given = [mark for mark in opinion.boxes if mark.drawn or mark.box in real]
    added = tuple(compress(given, ~matched(given, truth.boxes, SAME_OBJECT_IOU)))
    denied = matched(truth.boxes, opinion.rejected, REJECTED_IOU)
    denied &= ~matched(truth.boxes, given, SAME_OBJECT_IOU)
    rejected = tuple(mark.without_shape() for mark in compress(truth.boxes, denied))
    return Opinion(boxes=added, rejected=rejected) if added or rejected else None


def _sides(mark: Mark) -> tuple[float, float]:
    return mark.box[2] - mark.box[0], mark.box[3] - mark.box[1]


def _touches(box: Box, others: Sequence[Box]) -> bool:
    boxes = np.array([box, *others], np.float32)
    return bool(intersection(boxes[:1], boxes[1:]).any())
