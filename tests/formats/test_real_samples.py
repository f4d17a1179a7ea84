"""Files as real tools wrote them, from the data folder beside the checkout."""

from pathlib import Path

import numpy as np
import pytest

from labelwright import formats
from labelwright.core.boxes import CORNERS, corners

DATA = Path(__file__).parents[3] / "shared" / "data"
SYNTHETIC = "formats/datumaro_synthetic"
ROBOFLOW = {"coco": "coco", "createml": "createml", "tfrecord": "tfrecord", "voc": "voc"}
ROBOFLOW |= {"yolo": "yolo", "yolo_obb": "dota"}

pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs the real data in ../shared/data")


@pytest.mark.parametrize(
    ("path", "format", "pictures", "boxes"),
    [
        ("bccd/original", "voc", 364, 4888),
        ("visdrone/original", "visdrone", 45, 2853),
        ("street_coco/original", "coco", 150, 2549),
        ("street_coco/original/yolo", "yolo", 150, 3087),
        ("formats/kitti", "kitti", 2, 17),
        ("formats/label_studio", "label-studio", 7, 32),
        ("formats/labelme/bbox", "labelme", 3, 9),
        ("formats/labelme/polygon", "labelme", 3, 14),
        ("formats/labelme/primitives", "labelme", 1, 5),
        ("formats/roboflow_coco", "coco", 14, 17),
        ("formats/roboflow_yolov8", "yolo", 6, 68),
        ("formats/tfrecord_raccoon", "tfrecord", 5, 5),
        ("formats/tfrecord_raccoon/test_labels.csv", "tensorflow-csv", 40, 44),
        ("formats/visdrone", "visdrone", 1, 88),
        ("formats/voc100_multi/detections", "coco", 98, 452),
        ("formats/yolo_ultralytics", "yolo", 2, 19),
        (f"{SYNTHETIC}/cvat_images/export_project", "cvat", 6, 6),
        (f"{SYNTHETIC}/cvat_images/export_task", "cvat", 2, 2),
        (f"{SYNTHETIC}/cvat_video", "cvat", 4, 1),
        (f"{SYNTHETIC}/mot", "mot", 2, 2),
        (f"{SYNTHETIC}/roboflow/multiclass", "roboflow-multiclass", 3, 0),
        (f"{SYNTHETIC}/tf_detection_api", "tfrecord", 3, 4),
        *((f"{SYNTHETIC}/roboflow/{folder}", name, 3, 4) for folder, name in ROBOFLOW.items()),
    ],
)
def test_every_sample_loads(path, format, pictures, boxes):
    imported = formats.read(DATA / path)
    dataset = imported.dataset
    assert (imported.format, dataset.images.height, dataset.boxes.height) == (
        format,
        pictures,
        boxes,
    )


def fractions_by_image(folder):
    dataset = formats.read(DATA / "formats/voc100_multi" / folder).dataset
    result = {}
    for (row, name), boxes in dataset.boxes.group_by("image", "class"):
        image = dataset.images.row(row, named=True)
        size = 1 if image["normalised"] else [image["width"], image["height"]] * 2
        result[Path(image["name"]).stem, name] = corners(boxes.sort(CORNERS)) / size
    return result


@pytest.mark.parametrize(
    ("folder", "pictures"),
    [
        *((f"coco_format_v{version}", 100) for version in (1, 2)),
        *((f"{name}_format", 100) for name in ("cvat", "openimages", "tfrecord", "yolo")),
        *((f"{name}_format", 5) for name in ("imagenet", "labelme")),
    ],
)
def test_one_label_set_reads_the_same_in_every_format(folder, pictures):
    expected, actual = fractions_by_image("pascalvoc_format"), fractions_by_image(folder)
    stems = {stem for stem, _ in actual}
    assert len(stems) == pictures
    assert actual.keys() == {key for key in expected if key[0] in stems}
    for key, boxes in actual.items():
        np.testing.assert_allclose(np.sort(boxes, 0), np.sort(expected[key], 0), atol=1e-4)
