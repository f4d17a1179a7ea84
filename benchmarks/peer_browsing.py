"""Time LightlyStudio's import and filters. `browsing.py` runs this with that tool's own Python.

    python benchmarks/peer_browsing.py labels.json IMAGES FOLDER FILTERS_AS_JSON

A filter makes the two calls behind its gallery: a page of 100 images, and the class counts.
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout


def clocks() -> tuple[float, float]:
    return time.perf_counter(), time.process_time()


def since(start: tuple[float, float]) -> list[float]:
    return [now - then for now, then in zip(clocks(), start, strict=True)]


def box_filter(name: str, least_width: int) -> dict[str, object]:
    def test(kind: str, field: str, operator: str, value: object) -> dict[str, object]:
        place = {"table": "object_detection", "name": field}
        return {"type": f"{kind}_expr", "field": place, "operator": operator, "value": value}

    tests = [test("string", "class_name", "==", name), test("integer", "width", ">=", least_width)]
    on_one_box = {
        "type": "object_detection_match_expr",
        "subexpr": {"type": "and", "children": tests},
    }
    return {"sample_filter": {"query_expr": {"match_expr": on_one_box}}}


def timed(labels: str, images: str, folder: str, filters: str) -> dict[str, object]:
    os.environ["LIGHTLY_STUDIO_ANALYTICS_ENABLED"] = "false"
    import lightly_studio
    from lightly_studio.api.routes.api.validators import Paginated
    from lightly_studio.database import db_manager
    from lightly_studio.resolvers import image_resolver
    from lightly_studio.resolvers.image_filter import ImageFilter

    db_manager.connect(db_file=f"{folder}/peer.db")
    start, dataset = clocks(), lightly_studio.ImageDataset.create()
    dataset.add_samples_from_coco(labels, images, embed=False, embed_annotations=False)
    indexing, times, totals = since(start), [], []
    where, first = (dataset.session, dataset.collection_id), Paginated(offset=0, limit=100)
    for name, least_width in json.loads(filters):
        start, chosen = clocks(), ImageFilter.model_validate(box_filter(name, least_width))
        totals.append(image_resolver.get_all_by_collection_id(*where, first, chosen).total_count)
        image_resolver.count_image_annotations_by_collection(*where, chosen)
        times.append(since(start))
    return {"indexing": indexing, "filters": times, "totals": totals}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = timed(*sys.argv[1:])
    print(json.dumps(result))
