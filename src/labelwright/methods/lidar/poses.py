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

    latitude, longitude = np.radians(records[:, :2].T)
    scale = _EARTH_RADIUS * np.cos(latitude[0])
    north = scale * np.log(np.tan(np.pi / 4 + latitude / 2))
    place = np.column_stack([scale * np.unwrap(longitude), north, records[:, 2]])
    imu = np.tile(np.eye(4), (len(records), 1, 1))
    imu[:, :3, :3] = Rotation.from_euler("xyz", records[:, 3:6]).as_matrix()
    imu[:, :3, 3] = place - place[0]
    cameras = imu @ np.linalg.inv(from_imu)
    return np.asarray(np.linalg.inv(cameras[0]) @ cameras)


def moved(boxes: Floats, poses: Floats) -> Floats:
    """Each box under its own pose, kept upright. (N, 7), (N, 4, 4) -> (N, 7)."""
    result = boxes.copy()
    result[:, PLACE] = np.einsum("nij,nj->ni", poses[:, :3, :3], boxes[:, PLACE]) + poses[:, :3, 3]
    # This form of the turn about y is exactly undone by the inverse pose, however it tilts.
    result[:, HEADING] += np.arctan2(
        poses[:, 0, 2] - poses[:, 2, 0], poses[:, 0, 0] + poses[:, 2, 2]
    )
    return result
