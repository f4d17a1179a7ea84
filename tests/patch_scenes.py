"""Scenes of coloured patches with their true labels, for tests of learning and auditing."""

import numpy as np

from tests import blobs

# The prompt `red` scores this 0, so only a probe can find it.
TEAL = (0, 200, 200)
SLOTS = [(10 + 45 * n, 20, 45 + 45 * n, 60) for n in range(4)]


def embed(self, observation):
    """For the blob detector: a patch's colour, and how dark it is."""
    colours = observation["scores"]
    vectors = np.column_stack([colours, 1 - colours.max(axis=1, initial=0)])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def scenes(folder, count, patches, start=0):
    """Draw `patches`, each a (colour, true class or None), on each image. Gives the labels."""
    labels = {}
    for number in range(start, start + count):
        # Each image gets its own layout, so that none is taken for a copy of another.
        tops = [number * step % 83 for step in (29, 47, 13, 61)]
        boxes = [(x1, y1 + t, x2, y2 + t) for (x1, y1, x2, y2), t in zip(SLOTS, tops, strict=False)]
        name, placed = f"{number:03d}.png", list(zip(patches, boxes, strict=False))
        blobs.draw(folder / name, *((colour, box) for (colour, _), box in placed))
        labels[name] = [(true, box) for (_, true), box in placed if true]
    return labels


def some(labels, start, stop):
    return dict(list(labels.items())[start:stop])


def kept(project, name):
    """The classes and left edges of an image's exported boxes."""
    labels = project.labels().filter("keep")
    own = labels.filter(labels["path"].str.ends_with(name))
    return sorted((name, round(x)) for name, x in own["class", "x1"].rows())
