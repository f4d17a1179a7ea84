"""The regions of one Label Studio annotation: shapes, keypoints and their attributes."""

from collections.abc import Iterator
from typing import Any

from labelwright.core import keypoints
from labelwright.formats import polygons
from labelwright.formats.builtin.label_studio import brush
from labelwright.formats.common import attributes
from labelwright.formats.common.objects import Shape, mask_corners
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, number

ATTRIBUTE = "attribute_"
"""Begins the name of a control that an export made for an attribute."""
HIDDEN = "hidden"
"""The note on a keypoint that is labelled but not visible."""
_ATTRIBUTES = ("choices", "rating", "taxonomy", "number", "datetime")

Record = dict[str, Any]


def labels_of(results: list[Record]) -> list[str]:
    """The labels of the region that these results describe."""
    pairs = (pair for result in results for pair in (result.get("value") or {}).items())
    return list(dict.fromkeys(name for key, own in pairs if key.endswith("labels") for name in own))


def read_region(
    intake: Intake, image: int, name: str, results: list[Record], where: str
) -> Shape | None:
    """A region as a shape, in fractions of the image; None if it gives none."""
    region = {key: own for one in results for key, own in (one.get("value") or {}).items()}
    name = name.strip()
    shape = Shape(name, where)
    if not _outline(intake, image, region, shape):
        if name:
            intake.boxless(image, name, "brush or keypoint")
        else:
            intake.count("Results that are not shapes, left out")
    elif shape.points and name:
        if any(HIDDEN in ((one.get("meta") or {}).get("text") or ()) for one in results):
            shape.points[name] = (*shape.points[name][:2], keypoints.HIDDEN)
        return shape
    elif name:
        shape.columns |= _details(results)
        return shape
    else:
        intake.unnamed(image, shape.corners, where)
    return None


def _outline(intake: Intake, image: int, region: Record, shape: Shape) -> bool:
    """Give the shape its corners, mask or point. False if it has none."""

    def fractions(*keys: str) -> list[float]:
        return [number(region[key]) / 100 for key in keys]

    def turned(ring: polygons.Ring) -> polygons.Ring:
        return _rotated(intake, image, ring, degrees, *fractions("x", "y")) if degrees else ring

    degrees = number(region.get("rotation") or 0) % 360
    if "rle" in region:
        return _painted(intake, image, region["rle"], shape)
    if "points" in region or "radiusX" in region:
        if "points" in region:
            ring = turned([(x / 100, y / 100) for x, y in polygons.ring_of(region["points"])])
        else:
            ring = turned(polygons.ellipse(*fractions("x", "y", "radiusX", "radiusY")))
        shape.corners = polygons.enclosing(ring)
        shape.columns = {"mask": polygons.as_mask([ring]), "overhangs": "radiusX" in region}
    elif "height" in region or "rectanglelabels" in region:
        x, y, width, height = fractions("x", "y", "width", "height")
        shape.corners = x, y, x + width, y + height
        if degrees:
            ring = turned(polygons.rectangle(*shape.corners))
            shape.corners, shape.columns = polygons.enclosing(ring), intake.oriented(ring)
    elif "x" in region and shape.name:
        x, y = fractions("x", "y")
        shape.points, shape.lone = {shape.name: (x, y, keypoints.VISIBLE)}, "brush or keypoint"
    else:
        return False
    return True


def _painted(intake: Intake, image: int, rle: Any, shape: Shape) -> bool:
    width, height = _size(intake, image, "a brush mask")
    try:
        mask = brush.decode(rle, width, height)
    except BadInput as error:
        intake.flaw(image, shape.where, str(error))
        return False
    if mask:
        x1, y1, x2, y2 = mask_corners(mask)
        shape.corners = x1 / width, y1 / height, x2 / width, y2 / height
        shape.columns = {"mask": mask}
    return bool(mask)


def _details(results: list[Record]) -> Record:
    """The text and the attributes that a region's controls give."""
    values, lines = dict[str, Any](), list[str]()
    for control, key, value in _answers(results):
        name = control.removeprefix(ATTRIBUTE) or key
        if key == "text":
            own = [value] if isinstance(value, str) else list(map(str, value or ()))
            if control.startswith(ATTRIBUTE):
                values[name] = "\n".join(own)
            else:
                lines += own
        elif key == "taxonomy":
            values[name] = ["/".join(path) for path in value]
        else:
            values[name] = value[0] == "true" if value in (["true"], ["false"]) else value
    return {"text": "\n".join(lines) or None, "attributes": attributes.plain(values, typed=True)}


def _answers(results: list[Record]) -> Iterator[tuple[str, str, Any]]:
    for result in results:
        for key, value in (result.get("value") or {}).items():
            if key == "text" or key in _ATTRIBUTES:
                yield str(result.get("from_name") or ""), key, value


def _size(intake: Intake, image: int, what: str) -> tuple[int, int]:
    entry = intake.entries[image]
    if not (entry.width and entry.height):
        raise BadInput(f"{what} needs `original_width` and `original_height`. Add them.")
    return entry.width, entry.height


def _rotated(
    intake: Intake, image: int, ring: polygons.Ring, degrees: float, x: float, y: float
) -> polygons.Ring:
    """The turn is about (`x`, `y`) and in pixels, where both axes have one scale."""
    width, height = _size(intake, image, "a turned shape")
    aspect = width / height
    turned = polygons.rotated([(px * aspect, py) for px, py in ring], degrees, x * aspect, y)
    return [(px / aspect, py) for px, py in turned]
