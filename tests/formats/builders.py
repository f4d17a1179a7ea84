"""Small label files and datasets, made on the spot."""

import json
from pathlib import Path

from PIL import Image

from labelwright import formats
from labelwright.core.dataset import BoxDataset


def lay_out(root: Path, files: dict) -> Path:
    """A size makes an image, text is written as it is, and anything else becomes JSON."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            Image.new("RGB", content, "teal").save(path)
        else:
            path.write_bytes(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )
    return root


def read(root: Path, files: dict, **options) -> formats.Imported:
    return formats.read(lay_out(root, files), **options)


def boxes(dataset: BoxDataset) -> list[tuple]:
    rows = dataset.boxes.select("class", "x1", "y1", "x2", "y2").rows()
    return [(name, *(round(value, 1) for value in corners)) for name, *corners in rows]


def by_name(dataset: BoxDataset, column: str) -> dict:
    return dict(dataset.images.select("name", column).rows())


def coco(images: list[dict], annotations: list[dict], classes: dict | None = None) -> dict:
    """Each record is a 100 x 50 `a.jpg`, or a cat on it, but for the fields that it gives."""
    image = {"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}
    annotation = {"image_id": 1, "category_id": 7, "bbox": [10, 10, 20, 20]}
    classes = classes or {7: "cat", 3: "dog"}
    return {
        "images": [image | one for one in images],
        "annotations": [annotation | {"id": id} | one for id, one in enumerate(annotations, 1)],
        "categories": [{"id": id, "name": name} for id, name in classes.items()],
    }


def voc(*objects: tuple, name: str = "a.jpg") -> str:
    """The size is on line 2, and each object on its own line after it."""
    lines = [
        f"<annotation><filename>{name}</filename>",
        "<size><width>100</width><height>50</height></size>",
    ]
    for label, x1, y1, x2, y2 in objects:
        corners = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        lines.append(f"<object><name>{label}</name><bndbox>{corners}</bndbox></object>")
    return "\n".join([*lines, "</annotation>"])


def one_image(images: dict | None = None, **box) -> BoxDataset:
    """A 100 x 50 image with one cat, but for the columns given."""
    image = {"name": "a.jpg", "width": 100, "height": 50} | (images or {})
    box = {"image": 0, "class": "cat", "x1": 10, "y1": 10, "x2": 30, "y2": 30} | box
    columns = ({key: [value] for key, value in row.items()} for row in (image, box))
    return BoxDataset.build(["cat", "dog"], *columns)
