"""Made-up photos, with enough detail to be told apart, and copies of them."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from labelwright.store.actions import Action
from labelwright.store.answers import NO_QUEUE, PAGE, Answer, Mark, Opinion
from labelwright.store.workspace import open_workspace
from tests import blobs

BOX = (20, 20, 80, 70)


def scene(seed, size=blobs.SIZE):
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)) for n in (4, 9, 30))
    wide, middle, fine = (np.asarray(one.resize(size, Image.BICUBIC), float) for one in layers)
    return Image.fromarray((0.5 * wide + 0.3 * middle + 0.15 * fine).astype(np.uint8))


def cropped(image, left, top, right, bottom):
    w, h = image.size
    return image.crop((left * w, top * h, (1 - right) * w, (1 - bottom) * h))


ALTERATIONS = {
    "resized": lambda image: image.resize((100, 75)),
    "stretched": lambda image: image.resize((160, 160)),
    "recompressed": lambda image: image,
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: cropped(image, 0.15, 0.15, 0.15, 0.15),
    "one-side": lambda image: cropped(image, 0, 0.14, 0.03, 0),
    "everything": lambda image: ImageEnhance.Brightness(
        ImageOps.mirror(cropped(image, 0.1, 0, 0.05, 0.12)).resize((130, 100))
    ).enhance(1.2),
}


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=60)
    return path


def scenes(folder, count, start=0):
    return [save(scene(n), folder / f"{n:02d}.png").name for n in range(start, start + count)]


def item_of(project, name):
    with open_workspace(project.folder, "read") as workspace:
        return workspace.items.with_path_ending(name)[0].id


def answer(project, request, reviewer, item, *boxes, **opinion):
    """Correct an item: `boxes` are all of its (class, box)."""
    marks = tuple(Mark(name=name, box=box) for name, box in boxes)
    with open_workspace(project.folder, "read") as workspace:
        complete = () if opinion else tuple(workspace.ontology().names)
        said = Opinion(boxes=marks, complete=complete, **opinion)
        given = Answer(reviewer, PAGE, "correction", NO_QUEUE, item, 1, said)
        workspace.answers.append(request, [given])


def act(project, kind, items, value=None):
    with open_workspace(project.folder, "read") as workspace:
        request = f"action-{workspace.actions.version()}"
        workspace.actions.append(Action(request, "first", kind, value), items)
