"""The objects of LabelMe XML, as MIT's web tool and CVAT write them. `voc` reads the files."""

from pathlib import Path
from xml.etree.ElementTree import Element

from labelwright.formats import polygons
from labelwright.formats.common import attributes, mask_files
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import is_set, line_of, number, text_in

MARKS = r"<(?:\w+:)?(?:imagesize|pt|segm|sourceAnnotation)[\s>]"


def is_object(element: Element) -> bool:
    """Whether an <object> is drawn in LabelMe's way."""
    return element.find("polygon/pt") is not None or element.find("segm") is not None


def read_object(intake: Intake, file: Path, image: int, name: str, element: Element) -> None:
    """Add a polygon, a box or a mask."""
    if is_set(text_in(element, "deleted")):
        intake.count("Objects marked deleted, left out")
        return
    where, stated = line_of(element), _attributes(element)
    ring = polygons.ring_of(
        (text_in(point, "x"), text_in(point, "y")) for point in element.findall("polygon/pt")
    )
    if not ring:
        _read_mask(intake, file, image, name, element)
    elif not name:
        intake.unnamed(image, polygons.enclosing(ring), where)
    elif text_in(element, "type") == "bounding_box":
        attributes.add_rectangle(intake, image, name, polygons.enclosing(ring), where, stated)
    elif len(ring) < 3:
        intake.boxless(image, name, "point or line")
    else:
        # The web tool lets a click land beside the image.
        more = attributes.from_attributes(stated)
        intake.segment(image, name, [ring], where, overhangs=True, **more)


def _attributes(element: Element) -> dict[str, str]:
    """They are one text, such as `rotation=30.0, open`."""
    pairs = (part.partition("=") for part in text_in(element, "attributes").split(","))
    stated = {key.strip(): value.strip(' "') if equals else "true" for key, equals, value in pairs}
    stated.pop("", None)
    if is_set(text_in(element, "occluded")):
        stated["occluded"] = "true"
    return stated | {"part of another object": "true" if text_in(element, "parts/ispartof") else ""}


def _read_mask(intake: Intake, file: Path, image: int, name: str, element: Element) -> None:
    more = attributes.from_attributes(_attributes(element))
    root, where = intake.survey.root, line_of(element)
    # Masks/ mirrors Annotations/. Older exports keep the masks beside the XML.
    below = [part for part in intake.finder.below_root(file.parent) if part != "Annotations"]
    folders = (file.parent, root.joinpath("Masks", *below), root.parent.joinpath("Masks", *below))
    mask_name = Path(text_in(element, "segm/mask")).name
    if mask := next(filter(Path.is_file, (folder / mask_name for folder in folders)), None):
        mask_files.add_object(intake, image, name, mask, where, **more)
        return
    corners = [
        number(text_in(element, f"segm/box/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
    ]
    intake.count("Boxes read without their mask, whose file was not found")
    intake.box(image, name, corners, where, **more)
