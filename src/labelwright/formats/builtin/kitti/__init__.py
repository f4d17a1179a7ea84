"""KITTI's object format (a text file for each image) and tracking format (one for each drive)."""

from labelwright.formats.builtin.kitti import objects, tracking_reader, tracking_writer
from labelwright.formats.common.attributes import LEVELS
from labelwright.formats.registry import Format

KITTI = Format(
    recognise=objects.recognise,
    read=objects.read,
    write=objects.write,
    keeps_ignore=True,
    keeps_attributes=LEVELS,
)
KITTI_TRACKING = Format(
    recognise=tracking_reader.recognise,
    read=tracking_reader.read,
    write=tracking_writer.write,
    keeps_ignore=True,
    keeps_tracks=True,
)
