"""KITTI's tracking format: a text file a drive, beside its calibration, poses and sweeps."""

from labelwright.formats.drives.reading import read, recognise
from labelwright.formats.drives.writing import write
from labelwright.formats.registry import Format

KITTI_TRACKING = Format(
    recognise=recognise, read=read, write=write, keeps_ignore=True, keeps_tracks=True
)
