"""CVAT XML 1.1, for images and for video."""

from labelwright.formats.builtin.cvat.reader import START, read
from labelwright.formats.builtin.cvat.writer import write_images, write_video
from labelwright.formats.registry import Format

CVAT = Format(
    recognise=lambda survey: survey.sample(".xml", START),
    read=read,
    write=write_images,
    keeps_ignore=True,
    keeps_masks=True,
    keeps_columns=("obb", "keypoints", "attributes"),
    only_rectangles=True,
)
CVAT_VIDEO = Format(
    read=read,
    write=write_video,
    keeps_ignore=True,
    keeps_tracks=True,
    keeps_columns=("obb", "attributes"),
    only_rectangles=True,
)
