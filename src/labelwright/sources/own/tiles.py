"""A model's final objects on a large image, from the whole image and a grid of tiles."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from labelwright.core import geometry, oriented
from labelwright.core.detections import Detections
from labelwright.core.settings import Tiling
from labelwright.methods.merging import merge_tiles
from labelwright.methods.tiling import MOST_TILES, plan_tiles, touches_inner_edge
from labelwright.sources.own.found import Found


def found_in_tiles(find: Callable[[Image.Image], Found], image: Image.Image, size: int) -> Found:
    """What `find` sees in tiles of `size` pixels and in the whole image, with each object once."""
    views = plan_tiles(*image.size, size, Tiling().overlap, MOST_TILES)
    parts = [find(image.crop(view)) for view in views.tolist()]
    if len(parts) == 1:
        return parts[0]
    # A function that lists no classes names other ones on each tile.
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    labels = [names.index(part.names[row.argmax()]) for part in parts for row in part.scores]
    placed = [part.boxes + np.tile(view[:2], 2) for part, view in zip(parts, views, strict=True)]
    columns = {
        name: [
            geometry.placed(name, value, view, image.size)
            for part, view in zip(parts, views.tolist(), strict=True)
            for value in part.columns.get(name, [None] * len(part.boxes))
        ]
        for name in {name for part in parts for name in part.columns}
    }
    boxes, quads = np.vstack(placed).astype(np.float32), None
    if "obb" in columns:
        pairs = zip(columns["obb"], oriented.of_upright(boxes), strict=True)
        quads = np.reshape([np.ravel(own or upright) for own, upright in pairs], (-1, 4, 2))
    cuts = (touches_inner_edge(*own, *image.size) for own in zip(placed, views, strict=True))
    seen = Detections(
        boxes=boxes,
        classes=np.array(labels, np.intp),
        scores=np.concatenate([part.scores.max(axis=1, initial=0) for part in parts]),
        views=np.repeat(np.arange(len(parts)), [len(own) for own in placed]),
        cut=np.concatenate(list(cuts)),
        baselines=np.full(len(boxes), np.nan),
        quads=quads,
    )
    found = Found.labelled(boxes, seen.scores, seen.classes, names, columns)
    return found.take(np.unique(merge_tiles(seen)))
