"""YOLO text files, as Ultralytics, Darknet and Roboflow lay them out."""

from dataclasses import replace
from functools import partial

from labelwright.formats.builtin.yolo.reader import read, recognise
from labelwright.formats.builtin.yolo.writer import write
from labelwright.formats.registry import Format

YOLO = Format(recognise=recognise, read=read, write=write, units="fractions")
YOLO_SEG = replace(
    YOLO, recognise=None, write=partial(write, segments=True), keeps_masks=True, needs_masks=True
)
ROBOFLOW = replace(YOLO, recognise=None, write=partial(write, layout="{split}/{kind}"))
