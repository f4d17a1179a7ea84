"""Write Label Studio tasks, and the labelling config that shows them."""

from typing import Any
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

import polars as pl

from labelwright.formats.export import Export, Row
from labelwright.formats.naming import IGNORE


def write(export: Export) -> None:
    """Write `tasks.json`, `label_config.xml` and `images/`."""
    export.copy_pictures(pl.lit("images"))
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image")
    control = SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in (*export.classes, *([IGNORE] if export.boxes["ignore"].any() else [])):
        SubElement(control, "Label", value=name)
    export.write_xml("label_config.xml", view)
    export.merge_regions(IGNORE)
    tasks = [
        {
            "id": index + 1,
            "data": {
                "image": f"/data/local-files/?d=images/{quote(image['file'])}",
                **{key: image[key] for key in ("split", "group") if image[key]},
            },
            "annotations": [{"result": [_result(at, image, box) for at, box in enumerate(boxes)]}],
        }
        for index, (image, boxes) in enumerate(export.each_picture())
    ]
    export.write_json("tasks.json", tasks)


def _result(index: int, image: Row, box: Row) -> dict[str, Any]:
    x1, y1, x2, y2 = (100 * value for value in box["corners"])
    value = {"x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1, "rotation": 0}
    return {
        "id": f"box{index}",
        "type": "rectanglelabels",
        "from_name": "label",
        "to_name": "image",
        "original_width": image["width"],
        "original_height": image["height"],
        "value": {**value, "rectanglelabels": [box["class"]]},
        **({} if box["score"] is None else {"score": round(box["score"], 6)}),
        **({} if box["score"] is None and box["state"] is None else {"origin": "prediction"}),
    }
