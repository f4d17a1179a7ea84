"""Time LightlyStudio's import and filters. `browsing.py` runs this with that tool's own Python.

    python benchmarks/peer_browsing.py labels.json IMAGES FOLDER FILTERS_AS_JSON
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout


def timed(labels: str, images: str, folder: str, filters: str) -> dict[str, object]:
    os.environ["LIGHTLY_STUDIO_ANALYTICS_ENABLED"] = "false"
    import lightly_studio
    from lightly_studio.core.dataset_query import ObjectDetectionField as Box
    from lightly_studio.core.dataset_query import ObjectDetectionQuery
    from lightly_studio.database import db_manager
    from lightly_studio.resolvers import image_resolver

    db_manager.connect(db_file=f"{folder}/peer.db")
    started, cpu = time.perf_counter(), time.process_time()
    dataset = lightly_studio.ImageDataset.create()
    dataset.add_samples_from_coco(labels, images, embed=False, embed_annotations=False)
    indexing = [time.perf_counter() - started, time.process_time() - cpu]
    seconds, names = [], []
    for name, width in json.loads(filters):
        started, cpu = time.perf_counter(), time.process_time()
        matching = ObjectDetectionQuery(Box.class_name == name, Box.width >= width)
        page = dataset.query().match(matching).slice(0, 100).to_list()
        boxes = [sample.annotations for sample in page]
        image_resolver.count_image_annotations_by_collection(dataset.session, dataset.collection_id)
        seconds.append([time.perf_counter() - started, time.process_time() - cpu])
        names.append(len(boxes))
    return {"indexing": indexing, "filters": seconds, "shown": names}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = timed(*sys.argv[1:])
    print(json.dumps(result))
