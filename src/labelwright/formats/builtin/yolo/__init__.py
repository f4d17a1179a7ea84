"""YOLO text files, as Ultralytics, Darknet and Roboflow lay them out."""

from dataclasses import replace
from functools import partial

from labelwright.formats.builtin.yolo.reader import read, recognise
from labelwright.formats.builtin.yolo.writer import write
from labelwright.formats.registry import Format

YOLO = Format(recognise=recognise, read=read, write=write, units="fractions")
YOLO_SEG = replace(
    YOLO, recognise=None, write=partial(write, task="segment"), keeps_masks=True, needs_masks=True
)
YOLO_OBB = replace(YOLO, recognise=None, write=partial(write, task="obb"), needs_obb=True)
YOLO_POSE = replace(
    YOLO, recognise=None, write=partial(write, task="pose"), keeps_columns=("keypoints",)
)
ROBOFLOW = replace(YOLO, recognise=None, write=partial(write, layout="{split}/{kind}"))
