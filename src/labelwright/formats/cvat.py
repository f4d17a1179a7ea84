"""CVAT XML 1.1, for images and for video."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import polars as pl

from labelwright.formats.cvat_shapes import CORNER_NAMES, CROWD, read_shape
from labelwright.formats.cvat_tracks import read_video
from labelwright.formats.export import Export, add_children
from labelwright.formats.intake import Intake
from labelwright.formats.naming import IGNORE, split_in
from labelwright.formats.parsing import line_of, read_xml, text_in
from labelwright.formats.registry import Format

_START = r"(?s)<(?:\w+:)?annotations[\s>].*<(?:\w+:)?(?:meta|image|track)[\s>]"


def read(intake: Intake) -> None:
    for file in intake.label_files(".xml", _START):
        with intake.reading(file):
            root = read_xml(file)
            # A skeleton's joints are listed as labels too, each with its parent.
            labels = [one for one in root.findall("meta//label") if not text_in(one, "parent")]
            classes = [text_in(label, "name") for label in labels] or intake.given_classes
            intake.declare(classes)
            split = split_in(text_in(root, "meta/*/subset")) or intake.split_of(file, named=True)
            first = len(intake.entries)
            for element in root.findall("image"):
                with intake.reading(file, line_of(element)):
                    _read_image(intake, file, element, split)
            if root.find("image") is None:
                read_video(intake, file, root, split)
            else:
                intake.count("Tracks beside images, left out", len(root.findall("track")))
            for entry in intake.entries[first:]:
                entry.examined = classes or None


def _read_image(intake: Intake, file: Path, element: Element, split: str | None) -> None:
    split = split_in(element.get("subset", "")) or split
    image = intake.picture(element.attrib["name"], file, line_of(element), split=split)
    intake.state_size(image, element.get("width"), element.get("height"))
    for shape in element:
        read_shape(intake, file, image, shape, shape.get("label"))


def declare_labels(task: Element, export: Export, *checkboxes: str) -> None:
    labels = SubElement(task, "labels")
    for name in (*export.classes, *([IGNORE] if export.boxes["class"].has_nulls() else [])):
        label = SubElement(labels, "label")
        add_children(label, name=name)
        attributes = SubElement(label, "attributes")
        for checkbox in checkboxes:
            attribute = SubElement(attributes, "attribute")
            add_children(attribute, name=checkbox, mutable=checkbox != CROWD, input_type="checkbox")
            add_children(attribute, default_value="false", values="false")


def write(export: Export) -> None:
    export.copy_pictures(pl.lit("images"))
    root = Element("annotations")
    add_children(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    add_children(task, size=export.images.height, mode="annotation")
    declare_labels(task, export, CROWD)
    for index, (image, boxes) in enumerate(export.each_picture()):
        stated = {"id": index, "name": image["file"], "subset": image["split"]}
        stated |= {"width": image["width"], "height": image["height"]}
        element = SubElement(root, "image", {k: str(v) for k, v in stated.items() if v is not None})
        for box in boxes:
            corners = dict(zip(CORNER_NAMES, (f"{v:.2f}" for v in box["corners"]), strict=True))
            shape = SubElement(element, "box", corners, label=box["class"] or IGNORE, occluded="0")
            if box["ignore"] and box["class"]:
                SubElement(shape, "attribute", name=CROWD).text = "true"
    export.write_xml("annotations.xml", root)


CVAT = Format(
    recognise=lambda survey: survey.sample(".xml", _START),
    read=read,
    write=write,
    keeps_ignore=True,
)
