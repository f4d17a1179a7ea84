"""Put a drive's calibration, ego poses and lidar sweeps beside a KITTI export."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError
from labelwright.detection.video.lidar import find_sensors
from labelwright.formats.builtin.kitti.objects import frame_stems
from labelwright.formats.builtin.kitti.sensors import read_oxts
from labelwright.formats.builtin.kitti.tracking_writer import drive_stems
from labelwright.formats.export import split_folder
from labelwright.formats.parsing import read_lines
from labelwright.methods.lidar.poses import rebased
from labelwright.store.workspace import Workspace

_FORMATS = ("kitti", "kitti-tracking")
# A full OXTS record has a pose, the speeds north and east, and 22 values that need no compass.
_OXTS_VALUES = 30


def copy_sensors(
    workspace: Workspace, dataset: BoxDataset, out: Path, format: str, with_sweeps: bool
) -> list[str]:
    """Write the sensor files that an export's 3D boxes need, and give notes on them."""
    if format not in _FORMATS or not dataset.boxes["box3d"].is_not_null().any():
        return []
    sources = [
        (stored, set(workspace.sequences.of_dataset(stored.id)))
        for stored in reversed(workspace.datasets.all())
        if stored.record.format in _FORMATS
    ]
    images = dataset.images.with_columns(
        stem=frame_stems(dataset.images),
        calib=split_folder("calib"),
        lidar=split_folder("velodyne"),
    )
    notes = []
    for sequence, drive in drive_stems(images["sequence"]).items():
        found = [
            find_sensors(workspace, stored, sequence) for stored, has in sources if sequence in has
        ]
        sensors = next((one for one in found if one.calib.is_file()), None)
        if sensors is None:
            missing = found[0].calib if found else f"The calibration of {sequence}"
            notes.append(f"{missing} is missing, so the export has no copy of it.")
            continue
        frames = images.filter(pl.col("sequence") == sequence)["frame", "stem", "calib", "lidar"]
        sweeps = sensors.sweeps() if with_sweeps else {}
        copies: dict[str, Path | None] = {}
        for frame, stem, calib, lidar in frames.iter_rows():
            if format == "kitti":
                copies |= {f"{calib}/{stem}.txt": sensors.calib}
                copies |= {f"{lidar}/{stem}.bin": sweeps.get(frame)}
            else:
                copies |= {f"calib/{drive}.txt": sensors.calib}
                copies |= {f"velodyne/{drive}/{frame:06d}.bin": sweeps.get(frame)}
        for name, source in copies.items():
            if source and source.is_file():
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, out / name)
        if format == "kitti-tracking" and sensors.oxts.is_file():
            notes.append(_write_poses(sensors.oxts, out / "oxts" / f"{drive}.txt"))
    return list(dict.fromkeys(notes))


def _write_poses(source: Path, file: Path) -> str:
    """Write the vehicle's motion without its place on Earth, and give a note that says so."""
    try:
        records = read_oxts(source)
    except LabelwrightError as error:
        return f"The export has no ego poses of {file.stem}, as they cannot be read. {error}"
    if not len(records):
        return f"{source} is empty, so the export has no ego poses of {file.stem}."
    lines = [line.split() for _, line in read_lines(source)]
    # In any other layout the further values are unknown, and might give the place away.
    if all(len(values) == _OXTS_VALUES for values in lines):
        with suppress(ValueError):
            records = np.array(lines, float)
    file.parent.mkdir(exist_ok=True)
    np.savetxt(file, rebased(records), fmt="%.15g")
    return "The poses in oxts/ start at latitude and longitude 0, heading east: no GPS position."
