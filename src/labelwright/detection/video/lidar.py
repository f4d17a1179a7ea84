"""Give the 3D tracker a drive's calibration, poses and sweeps, and what other drives show."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from labelwright.core.arrays import Floats
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_path
from labelwright.detection.video.detections import read_import
from labelwright.detection.video.plan import ClipImport
from labelwright.formats.builtin.kitti.sensors import (
    Sensors,
    read_calibration,
    read_oxts,
    read_sweep,
)
from labelwright.methods.lidar import hindsight, poses
from labelwright.methods.lidar.trust import Experience
from labelwright.methods.tracking.clips import Clip, Tracks
from labelwright.store.datasets import StoredDataset
from labelwright.store.workspace import Workspace


def track_drive(
    workspace: Workspace,
    stored: StoredDataset,
    sequence: str,
    clip: Clip,
    others: Sequence[Experience],
    notes: list[str],
) -> Tracks:
    """The tracks of a drive's 3D boxes. It needs the calibration, and notes what else it used."""
    sensors = find_sensors(workspace, stored, sequence)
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


def find_sensors(workspace: Workspace, stored: StoredDataset, sequence: str) -> Sensors:
    """Where a drive's calibration, poses and sweeps should be."""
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
    """What a dataset's other drives show of its detector's scores, computed once for each."""

    def __init__(self, workspace: Workspace, imports: Sequence[ClipImport]) -> None:
        self._workspace, self._imports = workspace, imports
        self._known: dict[tuple[int, str], Experience | None] = {}

    def beside(self, imported: ClipImport) -> list[Experience]:
        """The experience from an even sample of the other drives that have the same classes."""
        alike = [
            one
            for one in self._imports
            if one.stored == imported.stored and one.classes == imported.classes
        ]
        sample = alike[:: -(-len(alike) // _MOST_DRIVES)]
        found = (self._of(one) for one in sample if one.sequence != imported.sequence)
        return [one for one in found if one is not None]

    def _of(self, imported: ClipImport) -> Experience | None:
        key = imported.stored.id, imported.sequence
        if key not in self._known:
            clip = read_import(self._workspace, imported).by_kind()[0].clip()
            usable = clip.box3d is not None and hindsight.can_link(clip, with_poses=False)
            self._known[key] = hindsight.experience(clip) if usable else None
        return self._known[key]
