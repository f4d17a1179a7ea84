"""A format with a line of JSON for the classes, and then one for each image:

{"classes": ["cat", "dog"]}
{"file": "a.jpg", "unknown": ["dog"], "boxes": [{"class": "cat", "xyxy": [1, 2, 30, 40]}]}
"""

import json
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.formats import Format
from labelwright.formats.export import Export
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import read_lines

_SUFFIX, _START = ".boxlines", r'\A\s*\{\s*"classes"'


def read(intake: Intake) -> None:
    """Read each file of box lines at the intake's path."""
    for file in intake.label_files(_SUFFIX, _START):
        classes: list[str] = []
        # `reading` turns whatever goes wrong inside it into a fault with its file and line.
        with intake.reading(file):
            for where, line in read_lines(file):
                with intake.reading(file, where):
                    record = json.loads(line)
                    if "classes" in record:
                        intake.declare(classes := record["classes"])
                    else:
                        _read_image(intake, file, where, record, classes)


def _read_image(
    intake: Intake, file: Path, where: str, record: dict[str, Any], classes: list[str]
) -> None:
    image = intake.picture(
        record["file"],
        file,
        where,
        split=record.get("split"),
        examined=[name for name in classes if name not in record.get("unknown", ())],
        partial=set(record.get("partial", ())),
    )
    for box in record["boxes"]:
        # Given the image and class, a box that is skipped leaves that class partial there.
        with intake.reading(file, where, image, box.get("class")):
            intake.box(image, box["class"], box["xyxy"], where, ignore=box.get("ignore", False))


def write(export: Export) -> None:
    """Write one file of box lines, beside a folder of the images."""
    export.copy_pictures(pl.lit("images"))
    records: list[dict[str, Any]] = [{"classes": export.classes}]
    for image, boxes in export.each_picture():
        drawn = [{"class": b["class"], "xyxy": b["corners"], "ignore": b["ignore"]} for b in boxes]
        about = {key: image[key] for key in ("split", "unknown", "partial")}
        records.append({"file": f"images/{image['file']}", **about, "boxes": drawn})
    export.write_lines(f"labels{_SUFFIX}", [json.dumps(record) for record in records])


BOXLINES = Format(
    recognise=lambda survey: survey.sample(_SUFFIX, _START),
    read=read,
    write=write,
    keeps_unknown=True,
    keeps_ignore=True,
)
