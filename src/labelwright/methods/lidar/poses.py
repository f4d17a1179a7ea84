"""The vehicle's own motion. A pose takes one frame's camera coordinates to the world's. (4, 4)."""

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.methods.lidar.geometry import HEADING, PLACE

_EARTH_RADIUS = 6_378_137.0


def from_oxts(records: Floats, from_imu: Floats) -> Floats:
    """Poses from rows of latitude, longitude, altitude, roll, pitch and yaw. -> (F, 4, 4).

    The world is the first frame's camera frame, so its axes mean what a box's do.
    """
    from scipy.spatial.transform import Rotation

    imu = np.tile(np.eye(4), (len(records), 1, 1))
    imu[:, :3, :3] = Rotation.from_euler("xyz", records[:, 3:6]).as_matrix()
    imu[:, :3, 3] = _from_start(records)
    cameras = imu @ np.linalg.inv(from_imu)
    return np.asarray(np.linalg.inv(cameras[0]) @ cameras)


def rebased(records: Floats) -> Floats:
    """OXTS records of the same motion that starts at latitude, longitude, altitude and yaw 0.

    Columns 6 and 7, if there are any, are the speeds north and east, which turn with the route.
    """
    east, north, up = _from_start(records).T
    turn, result = np.exp(-1j * records[0, 5]), records.copy()
    route = (east + 1j * north) * turn / _EARTH_RADIUS
    # The inverse of the Mercator projection.
    result[:, 0], result[:, 1] = np.degrees([np.arctan(np.sinh(route.imag)), route.real])
    result[:, 2], result[:, 5] = up, np.angle(np.exp(1j * (records[:, 5] - records[0, 5])))
    if records.shape[1] >= 8:
        speed = (records[:, 7] + 1j * records[:, 6]) * turn
        result[:, 6], result[:, 7] = speed.imag, speed.real
    return result


def _from_start(records: Floats) -> Floats:
    """Metres east, north and up of the first record, by KITTI's Mercator projection. (F, 3)."""
    latitude, longitude = np.radians(records[:, :2].T)
    scale = _EARTH_RADIUS * np.cos(latitude[0])
    north = scale * np.log(np.tan(np.pi / 4 + latitude / 2))
    place = np.column_stack([scale * np.unwrap(longitude), north, records[:, 2]])
    return np.asarray(place - place[0])


def moved(boxes: Floats, poses: Floats) -> Floats:
    """Each box under its own pose, kept upright. (N, 7), (N, 4, 4) -> (N, 7)."""
    result = boxes.copy()
    result[:, PLACE] = np.einsum("nij,nj->ni", poses[:, :3, :3], boxes[:, PLACE]) + poses[:, :3, 3]
    # This form of the turn about y is exactly undone by the inverse pose, however it tilts.
    result[:, HEADING] += np.arctan2(
        poses[:, 0, 2] - poses[:, 2, 0], poses[:, 0, 0] + poses[:, 2, 2]
    )
    return result
