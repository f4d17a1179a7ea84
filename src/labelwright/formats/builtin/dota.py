"""DOTA's oriented boxes, which Roboflow calls YOLOv5 OBB: four corners, a class and a flag."""

import re

from labelwright.formats import polygons
from labelwright.formats.builtin.yolo import config as yolo_config
from labelwright.formats.common.per_image import each_line
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import NUMBER, BadInput, number
from labelwright.formats.registry import Format

_HEADERS = ("imagesource:", "gsd:")
_START = rf"\A\s*(?:imagesource:|(?:{NUMBER}[ \t]+){{8}}[^\W\d])"
# A detector writes its score after the class, before or after the flag.
_SCORE = re.compile(r"0?\.\d*[1-9]\d*|1\.0+|\d(?:\.\d+)?[eE]-\d+")


def read(intake: Intake) -> None:
    """Read each oriented box as the upright box around it."""
    config, root = yolo_config.load(intake), intake.survey.root
    intake.declare(yolo_config.class_lists(intake, config, [root])[root].names.values())
    for image, file, where, line in each_line(intake, _START):
        if line.startswith(_HEADERS):
            continue
        fields = line.split()
        words = fields[8:]
        scores = [word for word in words[1:][-2:] if _SCORE.fullmatch(word)][-1:]
        words = [word for word in words if word not in scores]
        flag = words.pop() if words[1:] and re.fullmatch(r"\d+|0\.0+", words[-1]) else "0"
        name = " ".join(words)
        with intake.reading(file, where, image, name):
            if not name:
                raise BadInput(
                    f"expected four corners and a class, found {line[:60]!r}. Correct it."
                )
            ring = polygons.ring_of(zip(fields[0:8:2], fields[1:8:2], strict=True))
            intake.turned(image, name, ring, where, score=number(scores[0]) if scores else None)
            intake.count("Boxes marked difficult, kept as ordinary objects", number(flag) > 0)


DOTA = Format(
    recognise=lambda survey: survey.in_folder("labelTxt", ".txt") or survey.sample(".txt", _START),
    read=read,
)
