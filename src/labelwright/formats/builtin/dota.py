"""DOTA's oriented boxes, which Roboflow calls YOLOv5 OBB: four corners, a class and a flag."""

import re

from labelwright.core import attributes
from labelwright.formats import polygons
from labelwright.formats.builtin.kitti.lines import word
from labelwright.formats.builtin.yolo import config as yolo_config
from labelwright.formats.common.per_image import each_line
from labelwright.formats.export import Export, split_folder
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import NUMBER, BadInput, is_set, number
from labelwright.formats.registry import Format

_HEADERS = ("imagesource:", "gsd:")
_START = rf"\A\s*(?:imagesource:|(?:{NUMBER}[ \t]+){{8}}[^\W\d])"
# A detector writes its score after the class, before or after the flag.
_SCORE = re.compile(r"0?\.\d*[1-9]\d*|1\.0+|\d(?:\.\d+)?[eE]-\d+")


def read(intake: Intake) -> None:
    """Read the text file of each image."""
    config, root = yolo_config.load(intake), intake.survey.root
    classes = yolo_config.class_lists(intake, config, [root])[root].names.values()
    intake.declare(classes)
    names = {word(name): name for name in classes} | {name: name for name in classes}
    for image, file, where, line in each_line(intake, _START):
        if line.startswith(_HEADERS):
            continue
        fields = line.split()
        words = fields[8:]
        scores = [word for word in words[1:][-2:] if _SCORE.fullmatch(word)][-1:]
        words = [word for word in words if word not in scores]
        flag = words.pop() if words[1:] and re.fullmatch(r"\d+|0\.0+", words[-1]) else "0"
        name = names.get(" ".join(words), " ".join(words))
        with intake.reading(file, where, image, name):
            if not name:
                raise BadInput(
                    f"expected four corners and a class, found {line[:60]!r}. Correct it."
                )
            ring = polygons.ring_of(zip(fields[0:8:2], fields[1:8:2], strict=True))
            score = number(scores[0]) if scores else None
            flags = {"difficult": True} if number(flag) else {}
            intake.turned(image, name, ring, where, score=score, attributes=flags)
            intake.count("Boxes marked difficult, kept as ordinary objects", bool(flags))


def write(export: Export) -> None:
    """Write `labelTxt/` and `images/` for each split, and `classes.txt`."""
    export.copy_pictures(split_folder("images"))
    export.write_lines("classes.txt", export.classes)
    folders = export.column(split_folder("labelTxt"))
    for folder, (image, boxes) in zip(folders, export.each_picture(), strict=True):
        lines = []
        for box in boxes:
            corners = " ".join(f"{value:.2f}" for value in box["obb"])
            difficult = is_set(attributes.decode(box["attributes"]).get("difficult"))
            lines.append(f"{corners} {word(box['class'])} {difficult:d}")
        export.write_lines(f"{folder}/{image['stem']}.txt", lines)


DOTA = Format(
    recognise=lambda survey: survey.in_folder("labelTxt", ".txt") or survey.sample(".txt", _START),
    read=read,
    write=write,
    needs_obb=True,
    keeps_attributes=("difficult",),
)
