"""COCO JSON, with LVIS's lists of the classes that each image was examined for."""

from dataclasses import replace

from labelwright.formats.builtin.coco import reader, writer
from labelwright.formats.registry import Format

COCO = Format(
    recognise=reader.recognise,
    read=reader.read,
    write=writer.write_boxes,
    keeps_unknown=True,
    keeps_ignore=True,
    trainers_skip_ignore=True,
    keeps_weights=True,
    keeps_details=True,
    keeps_columns=("obb", "keypoints", "attributes"),
)
COCO_SEG = replace(
    COCO, recognise=None, write=writer.write_masks, keeps_masks=True, needs_masks=True
)
ROBOFLOW = replace(COCO, recognise=None, write=writer.write_roboflow)
