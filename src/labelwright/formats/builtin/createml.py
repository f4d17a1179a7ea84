"""Apple's Create ML JSON: a list of images, each box given by its centre and size."""

from pathlib import Path
from typing import Any

from labelwright.formats.common import attributes
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import number, read_json
from labelwright.formats.registry import Format

_START = r'(?s)\A\s*\[(?=.*"image(?:filename)?"\s*:)(?=.*"coordinates"\s*:\s*\{)'

Box = tuple[int, str, str, dict[str, Any], list[float]]


def read(intake: Intake) -> None:
    """Read each Create ML file at the intake's path."""
    intake.declare(intake.class_list() or intake.given_classes)
    for file in intake.label_files(".json", _START):
        with intake.reading(file):
            boxes: list[Box] = []
            for index, record in enumerate(read_json(file)):
                with intake.reading(file, f"[{index}]"):
                    boxes += _boxes(intake, file, record, f"[{index}]")
            anchor = 0.0 if _anchored_at_corners([values for *_, values in boxes]) else 0.5
            if not anchor:
                intake.notes.append(f"{file}: x and y cannot be centres, so were read as corners.")
            for image, name, where, more, (x, y, width, height) in boxes:
                left, top = x - anchor * width, y - anchor * height
                with intake.reading(file, where, image):
                    intake.box(image, name, (left, top, left + width, top + height), where, **more)


def _boxes(intake: Intake, file: Path, record: dict[str, Any], place: str) -> list[Box]:
    name = record.get("imagefilename") or record["image"]
    annotations = record.get("annotations", record.get("annotation"))
    known = {"split": intake.split_of(file, named=True), "examined": None}
    image = intake.picture(name, file, place, **known)
    if annotations is None:
        intake.entries[image].examined = ()
    boxes = []
    for index, annotation in enumerate(annotations or ()):
        where = f"{place}.annotations[{index}]"
        with intake.reading(file, where, image, annotation.get("label")):
            values = [
                number(annotation["coordinates"][key]) for key in ("x", "y", "width", "height")
            ]
            more = attributes.from_fields(annotation, ("label", "coordinates", "type"))
            boxes.append((image, annotation["label"], where, more, values))
    return boxes


def _anchored_at_corners(boxes: list[list[float]]) -> bool:
    """Create ML allows either anchor and the file does not say. No box is centred on an edge."""
    on_edge = sum(x == 0 or y == 0 for x, y, _, _ in boxes)
    return on_edge > 0 and 2 * on_edge >= len(boxes)


CREATEML = Format(recognise=lambda survey: survey.sample(".json", _START), read=read)
