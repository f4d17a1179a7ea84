"""Give a drive's calibration, poses and sweeps to the 3D tracker, and to a KITTI export."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from labelwright.core.arrays import Floats
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_path
from labelwright.detection.video.detections import supplied
from labelwright.detection.video.plan import ClipImport
from labelwright.formats.builtin.kitti.objects import frame_stems
from labelwright.formats.builtin.kitti.sensors import (
    Sensors,
    read_calibration,
    read_oxts,
    read_sweep,
)
from labelwright.formats.builtin.kitti.tracking_writer import drive_stems
from labelwright.formats.export import split_folder
from labelwright.methods.lidar import hindsight, poses
from labelwright.methods.lidar.trust import Experience
from labelwright.methods.tracking.clips import Clip, Tracks
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace

_FORMATS = ("kitti", "kitti-tracking")


def track_drive(
    workspace: Workspace,
    stored: StoredDataset,
    sequence: str,
    clip: Clip,
    others: Sequence[Experience],
    notes: list[str],
) -> Tracks:
    """Only the calibration has to be there. `notes` gains what else was used."""
    sensors = _sensors(workspace, stored, sequence)
    if not sensors.calib.is_file():
        raise LabelwrightError(
            f"The calibration file {sensors.calib} is missing, and the 3D boxes of {sequence} "
            "need it. Restore it, or name its folder with --calib."
        )
    named = workspace.file.settings.lidar
    sweeps = {f: file for f, file in sensors.sweeps().items() if f in clip.timeline}
    has_poses = sensors.oxts.is_file()
    used = [*["ego poses"] * has_poses, *[f"lidar sweeps ({len(sweeps)})"] * bool(sweeps)]
    if used:
        notes.append(f"{sequence} was tracked with {' and '.join(used)}.")
    if named.oxts and not has_poses:
        notes.append(f"{sensors.oxts} is missing, so {sequence} was tracked without ego poses.")
    if named.velodyne and not sweeps:
        notes.append(f"{sensors.velodyne} has no sweeps, so no box was fitted to points.")
    drive = hindsight.Drive(
        projection=read_calibration(sensors.calib, "P2")["P2"][:3],
        poses=_poses(sensors, int(clip.frames[-1])) if has_poses else None,
        sweeps=_in_camera_frame(sensors, sweeps),
        others=others,
    )
    if not hindsight.can_link(clip, with_poses=has_poses):
        notes.append(
            f"The frames of {sequence} are {clip.step / clip.rate:g} s apart, too far to link, so "
            "each 3D box was judged alone. Detect on every frame, or give ego poses with --oxts."
        )
    return hindsight.track(clip, drive)


def copy_sensors(
    workspace: Workspace, dataset: BoxDataset, out: Path, format: str, with_sweeps: bool
) -> list[str]:
    """Put beside a KITTI export what its 3D boxes are of no use without. Gives notes."""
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
            _sensors(workspace, stored, sequence) for stored, has in sources if sequence in has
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
                copies |= {f"calib/{drive}.txt": sensors.calib, f"oxts/{drive}.txt": sensors.oxts}
                copies |= {f"velodyne/{drive}/{frame:06d}.bin": sweeps.get(frame)}
        for name, source in copies.items():
            if source and source.is_file():
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, out / name)
    return notes


def _sensors(workspace: Workspace, stored: StoredDataset, sequence: str) -> Sensors:
    given = workspace.file.settings.lidar.model_dump(exclude_none=True)
    named = {kind: workspace.root / as_path(place).expanduser() for kind, place in given.items()}
    # The project puts a folder's name before that of a drive whose own was taken.
    stated = workspace.datasets.scan(stored, "images").select("sequence").unique().collect()
    fitting = (name for name in stated["sequence"].drop_nulls() if sequence.endswith(name))
    return Sensors.of(as_path(stored.record.origin), max(fitting, key=len, default=sequence), named)


def _poses(sensors: Sensors, last_frame: int) -> Floats:
    records = read_oxts(sensors.oxts)
    if len(records) <= last_frame:
        raise LabelwrightError(
            f"{sensors.oxts} has {len(records)} poses, but the detections reach frame "
            f"{last_frame}. Give it a line for each frame from 0, or remove it."
        )
    matrices = read_calibration(sensors.calib, "R0_rect", "Tr_velo_to_cam", "Tr_imu_to_velo")
    from_imu = matrices["R0_rect"] @ matrices["Tr_velo_to_cam"] @ matrices["Tr_imu_to_velo"]
    return poses.from_oxts(records, from_imu)


def _in_camera_frame(sensors: Sensors, files: dict[int, Path]) -> Iterator[tuple[int, Floats]]:
    if not files:
        return
    matrices = read_calibration(sensors.calib, "R0_rect", "Tr_velo_to_cam")
    from_lidar = (matrices["R0_rect"] @ matrices["Tr_velo_to_cam"]).astype("float32")
    for frame, file in sorted(files.items()):
        yield frame, read_sweep(file) @ from_lidar[:3, :3].T + from_lidar[:3, 3]


_MOST_DRIVES = 8


class OtherDrives:
    def __init__(self, workspace: Workspace, supplies: Sequence[ClipImport]) -> None:
        self._workspace, self._supplies = workspace, supplies
        self._known: dict[tuple[int, str], Experience | None] = {}

    def beside(self, supply: ClipImport) -> list[Experience]:
        """From an even sample of the drives for which the dataset gives the same classes."""
        alike = [
            one
            for one in self._supplies
            if one.stored == supply.stored and one.classes == supply.classes
        ]
        sample = alike[:: -(-len(alike) // _MOST_DRIVES)]
        found = (self._of(one) for one in sample if one.sequence != supply.sequence)
        return [one for one in found if one is not None]

    def _of(self, supply: ClipImport) -> Experience | None:
        key = supply.stored.id, supply.sequence
        if key not in self._known:
            clip = supplied(self._workspace, supply).by_kind()[0].clip()
            usable = clip.box3d is not None and hindsight.can_link(clip, with_poses=False)
            self._known[key] = hindsight.experience(clip) if usable else None
        return self._known[key]
