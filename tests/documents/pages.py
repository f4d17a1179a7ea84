import json

import numpy as np

from labelwright.methods.pages.layout import Piece


def piece(text, x, y, confidence=1.0):
    """Each character is 10 wide and 20 high."""
    boxes = np.array([[x + 10 * n, y, x + 10 * n + 10, y + 20] for n in range(len(text))], float)
    boxes[[character == " " for character in text]] = np.nan
    return Piece(text, boxes, np.full(len(text), confidence))


def exported(project, **options):
    """Each page's annotations, by its file's name."""
    out = project.folder / "out"
    project.export(out, overwrite=True, **options)
    coco = json.loads((out / "annotations.json").read_bytes())
    return {
        image["source_path"].rpartition("/")[2]: [
            one for one in coco["annotations"] if one["image_id"] == image["id"]
        ]
        for image in coco["images"]
    }


def texts(project):
    return {name: sorted(one["text"] for one in own) for name, own in exported(project).items()}
