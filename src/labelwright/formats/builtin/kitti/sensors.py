"""Find and read what lies beside a drive's labels: calibration, ego poses and lidar sweeps."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.formats.parsing import BadInput, number, read_lines

# Far enough to reach `root` from `root/detections/model/Car/0001.txt`.
_LEVELS_UP = 4
# The object and the tracking benchmark spell these differently.
_SPELLINGS = {"R_rect": "R0_rect", "Tr_velo_cam": "Tr_velo_to_cam", "Tr_imu_velo": "Tr_imu_to_velo"}
_COLUMNS = {"P2": 4, "R0_rect": 3, "Tr_velo_to_cam": 4, "Tr_imu_to_velo": 4}


@dataclass(frozen=True)
class Sensors:
    """The paths of one drive's calibration, poses and sweeps. Any of them may be missing."""

    calib: Path
    oxts: Path
    velodyne: Path

    @classmethod
    def of(cls, labels: Path, drive: str, named: Mapping[str, Path]) -> "Sensors":
        """A drive's paths: beside the file or folder `labels`, unless `named` gives another."""

        def place(kind: str, entry: str) -> Path:
            given = named.get(kind)
            if given is None:
                return folder_beside(labels, kind) / entry
            return given if given.is_file() or given.name == entry else given / entry

        file = f"{drive}.txt"
        return cls(place("calib", file), place("oxts", file), place("velodyne", drive))

    def sweeps(self) -> dict[int, Path]:
        """The lidar sweep of each frame, by frame number."""
        return {int(f.stem): f for f in self.velodyne.glob("*.bin") if f.stem.isdecimal()}


def folder_beside(labels: Path, name: str) -> Path:
    """The nearest folder of this name in or above `labels`, or else where KITTI would put it."""
    start = labels.parent if labels.suffix == ".txt" else labels
    homes = [start, *start.parents][:_LEVELS_UP]
    places = [place / name for home in homes for place in (home, home / "training")]
    return next(filter(Path.is_dir, places), start.parent / name)


def read_calibration(file: Path, *needed: str) -> dict[str, Floats]:
    """The matrices `needed`, by the object benchmark's names, each padded to (4, 4)."""
    matrices: dict[str, Floats] = {}
    with _naming(file):
        for where, line in read_lines(file):
            key, *values = re.split(r"[\s:]+", line)
            if (key := _SPELLINGS.get(key, key)) in needed:
                matrices[key] = np.eye(4)
                matrices[key][:3, : _COLUMNS[key]] = _numbers(
                    values, 3 * _COLUMNS[key], where
                ).reshape(3, -1)
                if abs(np.linalg.det(matrices[key])) < 1e-9:
                    raise BadInput(f"{key} cannot be inverted. Correct it.", where)
        if missing := [key for key in needed if key not in matrices]:
            raise BadInput(f"has no line for {missing[0]}. Add it.")
    return matrices


def read_oxts(file: Path) -> Floats:
    """Latitude, longitude, altitude, roll, pitch and yaw; line 1 is frame 0. -> (F, 6)."""
    with _naming(file):
        rows = [_numbers(line.split()[:6], 6, where) for where, line in read_lines(file)]
    return np.array(rows).reshape(-1, 6)


def read_sweep(file: Path) -> Floats:
    """The points in the lidar's frame, without their reflectance. -> (P, 3)."""
    with _naming(file):
        content = file.read_bytes()
        if not content or len(content) % 16:
            raise BadInput(
                f"{len(content)} bytes are not points of four float32 values. "
                "Restore the sweep, or remove it."
            )
    return np.frombuffer(content, "<f4").reshape(-1, 4)[:, :3]


def _numbers(values: list[str], count: int, where: str) -> Floats:
    if len(values) != count:
        raise BadInput(f"expected {count} numbers, found {len(values)}. Correct it.", where)
    try:
        return np.array([number(value) for value in values])
    except BadInput as error:
        raise BadInput(str(error), where) from error


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise LabelwrightError(error.in_file(file)) from error
    except OSError as error:
        raise LabelwrightError(f"{file} cannot be read ({error.strerror}). Check it.") from error
