import numpy as np
import pytest

from labelwright.methods import scoring
from labelwright.methods.lidar import camera, geometry, poses
from labelwright.methods.matching import IOU_3D
from tests.lidar.drives import PROJECTION, SIZE, car
from tests.methods.all_pairs import iou3d


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([1, 2, 2, 0, 0, 0, 0], 1),
        ([1, 2, 2, 0, 0, 0, np.pi], 1),
        ([1, 2, 2, 1, 0, 0, 0], 1 / 3),
        ([1, 2, 2, 0, 0.5, 0, 0], 1 / 3),
        ([1, 2, 2, 2, 0, 0, 0], 0),
        ([1, 1, 1, 0, 0, 0, 0.3], 1 / 4),
        ([1, 2, 2, 0, 0, 0, np.pi / 4], 2**-0.5),
        ([np.nan] * 7, 0),
    ],
)
def test_iou_of_known_shapes(other, expected):
    square = np.array([[1.0, 2, 2, 0, 0, 0, 0]])
    assert iou3d(square, np.array([other]))[0, 0] == pytest.approx(expected, abs=1e-9)


def test_iou_agrees_with_counting_points():
    random = np.random.default_rng(0)
    first, second = random.uniform([1, 1, 2, -1, 0, -1, -3], [2, 2, 5, 1, 1, 1, 3], (2, 6, 7))
    points = random.uniform([-4, -2, -4], [4, 1, 4], (150_000, 3))
    for a, b, iou in zip(first, second, geometry.paired_iou3d(first, second), strict=True):
        in_a, in_b = ((abs(geometry.in_box_frame(points, x)) < x[:3] / 2).all(1) for x in (a, b))
        assert iou == pytest.approx((in_a & in_b).sum() / (in_a | in_b).sum(), abs=0.015)


def test_projection_cuts_what_is_behind_the_camera():
    ahead, beside, behind = camera.project(
        np.array([car(0, 12.1), car(2, 1), car(0, -10)]), PROJECTION
    )
    assert ahead[[0, 2, 3]] == pytest.approx([600 - 59.5, 600 + 59.5, 180 + 112])
    assert beside[0] == pytest.approx(600 + 700 * 1.15 / 3.1)
    assert camera.in_image(np.array([ahead, behind]), *SIZE)[1].tolist() == [1, 0]


def test_poses_hold_a_parked_car_still_through_a_left_turn():
    from_imu = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
    ten_metres = np.degrees(10 / 6_378_137)
    # It faces east, moves ten metres east, and turns to the north.
    records = np.array([[0, 0, 0, 0, 0, 0], [0, ten_metres, 0, 0, 0, np.pi / 2]])
    seen = np.array([car(-20, 10, heading=0), car(0, 20, heading=np.pi / 2)])
    first, second = poses.moved(seen, poses.from_oxts(records, from_imu))
    assert second == pytest.approx(first, abs=1e-6)


def test_dont_care_and_vans_excuse_a_box_in_3d():
    def row(left, solid):
        return [left, 0, left + 10, 10, *solid]

    truth = np.array([row(0, car(0, 10))])
    regions = np.array([row(100, [np.nan] * 7), row(200, car(9, 10))])
    boxes = [row(0, car(0, 12)), row(0, car(0, 10.2)), row(104, car(5, 50)), row(106, car(5, 50))]
    boxes += [row(200, car(9, 10)), row(200, car(9, 30))]
    outcome = scoring.match(np.array(boxes), truth, regions, np.array([0.7]), IOU_3D)
    assert outcome[:, 0].tolist() == [0, 1, -1, 0, -1, 0]
