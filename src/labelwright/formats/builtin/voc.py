"""Pascal VOC XML, one file an image. ImageNet, LabelImg and Roboflow write the same.

roLabelImg and LabelMe XML differ only in how they give an object's shape.
"""

import math
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import polars as pl

from labelwright.core.attributes import as_text, decode
from labelwright.core.dataset import SPLITS
from labelwright.formats import polygons
from labelwright.formats.builtin import labelme_xml
from labelwright.formats.common import attributes, mask_files
from labelwright.formats.common.per_image import label_files, named_image
from labelwright.formats.export import ROBOFLOW_FOLDER, Export, Row, add_children, whole_pixels
from labelwright.formats.intake import Intake
from labelwright.formats.naming import split_in, stem_and_suffix
from labelwright.formats.parsing import (
    BadInput,
    is_set,
    line_of,
    number,
    read_lines,
    read_xml,
    text_in,
)
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey

_START = r"(?s)<(?:\w+:)?annotation[\s>].*<(?:\w+:)?(?:filename|size|object)[\s>]"
_MARKS = r"<(?:\w+:)?(?:ro)?bndbox[\s>]"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# Children of <object> that are read or counted on their own, or that only number it.
_KNOWN = ("name", "type", "id", "part", "polygon", "attributes", *_CORNERS)


def _is_labelme(survey: Survey) -> bool:
    return bool(survey.sample(".xml", labelme_xml.MARKS)) and not survey.sample(".xml", _MARKS)


def read(intake: Intake) -> None:
    """Read the XML file of each image, and the split lists in `ImageSets/`."""
    root = intake.survey.root
    homes = [root, root.parent] if root.name.lower() == "annotations" else [root]
    intake.declare(intake.class_list(*homes) or intake.given_classes)
    colours, has_masks = _colours(intake, homes[-1]), False
    files = label_files(intake, intake.survey.files(".xml"), _START)
    for folder in dict.fromkeys(file.parent for file in files):
        _take_image_sets(intake, folder)
    for file in files:
        with intake.reading(file):
            annotation = read_xml(file)
            if annotation.tag != "annotation":
                raise BadInput(f"expected <annotation>, found <{annotation.tag}>. Move the file.")
            stated = stem_and_suffix(text_in(annotation, "filename"))
            image = named_image(intake, file, "".join(stated), split=intake.split_of(file))
            for tag, *sides in (("size", "width", "height"), ("imagesize", "ncols", "nrows")):
                if (size := annotation.find(tag)) is not None:
                    intake.entries[image].where = line_of(size)
                    intake.state_size(image, *(text_in(size, side) for side in sides))
            for element in annotation.findall("object"):
                name = text_in(element, "name")
                with intake.reading(file, line_of(element), image, name):
                    if element.find("bndbox") is None and labelme_xml.is_object(element):
                        labelme_xml.read_object(intake, file, image, name, element)
                    else:
                        _read_object(intake, image, name, element)
            has_masks |= annotation.find("object/segm") is not None
            if colours:
                below = file.relative_to(root).parts[1 if len(homes) == 1 else 0 :]
                painted = homes[-1].joinpath("SegmentationClass", *below).with_suffix(".png")
                mask_files.mark_painted_classes(intake, image, painted, colours)
    # LabelMe's masks lie among the images, and would be taken for unlabelled ones.
    if not has_masks:
        intake.include_unlabelled()


def _colours(intake: Intake, home: Path) -> mask_files.Colours:
    """From CVAT's `labelmap.txt`. CVAT paints its masks and ellipses, and gives them no box."""
    colours = {}
    if (file := home / "labelmap.txt").is_file():
        with intake.reading(file):
            rows = [line.rsplit(":", 3) for _, line in read_lines(file) if line[0] != "#"]
            for index, (name, colour, *_) in enumerate(row for row in rows if len(row) == 4):
                stated = tuple(map(int, colour.split(","))) if colour else None
                colours[stated or _palette_colour(index)] = name
    return colours


def _palette_colour(index: int) -> tuple[int, ...]:
    """VOC's palette deals the bits of a class's number to red, green and blue, from the top."""
    return tuple(
        sum((index >> (3 * place + channel) & 1) << (7 - place) for place in range(8))
        for channel in range(3)
    )


def _take_image_sets(intake: Intake, labels: Path) -> None:
    """The split lists beside this folder of label files, or beside the one that it is in."""
    for home in labels.parents[:2]:
        files = [*home.glob("ImageSets/*.txt"), *home.glob("ImageSets/Main/*.txt")]
        # Lists such as `cat_train.txt` say which images have a class.
        splits = {file: split_in(file.stem) for file in files if file.stem.isalpha()}
        for split in reversed(SPLITS):
            for file in sorted(file for file in splits if splits[file] == split):
                if file not in intake.split_lists:
                    intake.split_list(file, split, home)
        if files:
            return


def _read_object(intake: Intake, image: int, name: str, element: Element) -> None:
    where, turned, polygon = line_of(element), element.find("robndbox"), element.find("polygon")
    more = attributes.from_fields(attributes.flags(_fields(element)), _KNOWN)
    stated = {
        text_in(attribute, "name"): text_in(attribute, "value")
        for attribute in element.findall("attributes/attribute")
    }
    if turned is not None:
        more = attributes.both(more, attributes.from_attributes(stated))
        intake.turned(image, name, _turned_ring(turned), where, **more)
    elif polygon is not None and element.find("bndbox") is None:
        more = attributes.both(more, attributes.from_attributes(stated))
        intake.segment(image, name, [_ring(polygon)], where, **more)
    else:
        if missing := [tag for tag in _CORNERS if not text_in(element, f"bndbox/{tag}")]:
            raise BadInput(f"<bndbox> has no <{missing[0]}>. Add it.")
        x1, y1, x2, y2 = (number(text_in(element, f"bndbox/{tag}")) for tag in _CORNERS)
        # The original VOC counts pixels from 1 and includes both ends: equal ends are one pixel.
        corners = x1 - (x1 == x2), y1 - (y1 == y2), x2, y2
        if polygon is not None and len(polygon):
            more["mask"] = polygons.as_mask([_ring(polygon)])
        attributes.add_rectangle(intake, image, name, corners, where, stated, **more)
    difficult = is_set(text_in(element, "difficult"))
    intake.count("Boxes marked difficult, kept as ordinary objects", difficult)
    intake.count("Parts of objects, left out", len(element.findall("part")))


def _fields(element: Element) -> dict[str, object]:
    """The texts in an <object> and in its <bndbox>; a group of them, such as <actions>, as one."""
    return {
        child.tag: {inner.tag: inner.text for inner in child} or child.text
        for child in (*element, *element.findall("bndbox/*"))
        if not child.tag.endswith("bndbox")
    }


def _turned_ring(box: Element) -> polygons.Ring:
    """roLabelImg gives a centre, a size and a clockwise angle in radians; DIOR-R, four corners."""
    if box.find("x_left_top") is not None:
        return _ring(box)
    if missing := [tag for tag in ("cx", "cy", "w", "h", "angle") if not text_in(box, tag)]:
        raise BadInput(f"<robndbox> has no <{missing[0]}>. Add it.")
    x, y, width, height, angle = (number(text_in(box, t)) for t in ("cx", "cy", "w", "h", "angle"))
    corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return polygons.turned_box(corners, math.degrees(angle))


def _ring(shape: Element) -> polygons.Ring:
    """From children such as <x1>, <y1>, <x2> and so on."""
    xs, ys = ([child.text for child in shape if child.tag.startswith(axis)] for axis in "xy")
    return polygons.ring_of(zip(xs, ys, strict=True))


def write(export: Export) -> None:
    """Write `Annotations/`, `JPEGImages/`, `ImageSets/Main/` and `classes.txt`."""
    export.copy_pictures(pl.lit("JPEGImages"))
    export.write_lines("classes.txt", export.classes)
    for (split,), images in export.images.drop_nulls("split").group_by("split"):
        export.write_lines(f"ImageSets/Main/{split}.txt", images["stem"].to_list())
    for image, boxes in export.each_picture():
        export.write_xml(f"Annotations/{image['stem']}.xml", _annotation(image, boxes))


def write_roboflow(export: Export) -> None:
    """Write a folder for each split, with an XML file beside each image."""
    export.copy_pictures(ROBOFLOW_FOLDER)
    export.write_lines("classes.txt", export.classes)
    folders = export.column(ROBOFLOW_FOLDER)
    for folder, (image, boxes) in zip(folders, export.each_picture(), strict=True):
        export.write_xml(f"{folder}/{image['stem']}.xml", _annotation(image, boxes))


def _annotation(image: Row, boxes: list[Row]) -> Element:
    root = Element("annotation")
    add_children(root, filename=image["file"])
    size = SubElement(root, "size")
    add_children(size, width=image["width"] or 0, height=image["height"] or 0, depth=3)
    for box in boxes:
        element = SubElement(root, "object")
        values = decode(box["attributes"])
        add_children(element, name=box["class"], pose=as_text(values.pop("pose", "Unspecified")))
        for flag in ("truncated", "difficult", "occluded"):
            if flag in values or flag != "occluded":
                add_children(element, **{flag: int(attributes.has_value(values.get(flag)))})
            if values.get(flag) is True:
                del values[flag]
        corners = zip(_CORNERS, whole_pixels(box["corners"]), strict=True)
        add_children(SubElement(element, "bndbox"), **dict(corners))
        if values:  # As CVAT writes them.
            listed = SubElement(element, "attributes")
            for name, value in values.items():
                add_children(SubElement(listed, "attribute"), name=name, value=as_text(value))
    return root


VOC = Format(
    recognise=lambda survey: [] if _is_labelme(survey) else survey.sample(".xml", _START),
    read=read,
    write=write,
    keeps_columns=("attributes",),
)
ROBOFLOW = replace(VOC, recognise=None, write=write_roboflow)
ROLABELIMG = Format(read=read)
LABELME_XML = Format(
    recognise=lambda survey: survey.sample(".xml", _START) if _is_labelme(survey) else [],
    read=read,
)
