import numpy as np
import pytest

from labelwright.core import masks, oriented
from labelwright.store.answers import Mark


def test_angles_come_back_from_corners():
    boxes = np.array([[50, 40, 20, 10, 30], [5, 6, 3, 9, -120], [0, 0, 4, 2, 180]], float)
    assert oriented.xywha(oriented.from_xywha(boxes)) == pytest.approx(boxes)


def test_the_overlap_of_turned_boxes():
    bars = oriented.from_xywha(np.array([[0, 0, 6, 2, angle] for angle in (20, 110, 200)], float))
    assert oriented.iou(bars[:1], bars)[0] == pytest.approx([1, 4 / 20, 1])


def test_a_mask_gives_the_smallest_rectangle_around_it():
    bar = oriented.from_xywha(np.array([[100, 80, 120, 30, 25.0]]))
    painted = masks.union([str([bar.ravel().tolist()])], 200, 160)
    found = oriented.xywha(oriented.of_mask(painted)[None])[0]
    assert found == pytest.approx([100, 80, 121, 31, 25], abs=1)


def test_a_shape_follows_its_box_and_keypoints_stay_on_the_object():
    ring = np.pad(np.zeros((2, 2), bool), 1, constant_values=True)
    nose = '{"nose":[11.0,11.0,2]}'
    mask, obb = masks.encode(ring, 10, 10, 60, 40), (12, 10, 14, 12, 12, 14, 10, 12)
    mark = Mark(name="a", box=(10, 10, 14, 14), mask=mask, obb=obb, keypoints=nose)
    grown = mark.moved((11, 10, 19, 18))
    assert grown.mask == masks.encode(ring.repeat(2, 0).repeat(2, 1), 11, 10, 60, 40)
    assert (grown.obb, grown.keypoints) == ((15, 10, 19, 14, 15, 18, 11, 14), nose)
    assert mark.moved((40, 10, 44, 14)).keypoints == '{"nose":[41.0,11.0,2]}'
