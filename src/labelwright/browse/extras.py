"""An object's mask, oriented box, keypoints and attributes, as the app shows and edits them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from labelwright.core import attributes, keypoints


class Extras(BaseModel):
    """All that an object has besides its class, box and text."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    mask: str | None = None
    """The JSON text of a COCO segmentation."""
    mask_by: Literal["machine", "box"] | None = None
    """`machine` on a machine's mask that nobody has changed; `box` once a mask is taken off."""
    obb: Annotated[tuple[float, ...], Field(min_length=8, max_length=8)] | None = None
    """The x and y of each corner of its oriented box."""
    keypoints: dict[str, tuple[float, float, int]] | None = None
    """By name: x, y, and 1 if it is hidden or 2 if it is visible."""
    attributes: dict[str, str | bool | int | float] | None = None


def extras_of(columns: Mapping[str, Any]) -> Extras:
    """The extras in a box's optional columns."""
    return Extras(
        mask=columns.get("mask"),
        mask_by=_maker(columns.get("mask"), columns.get("mask_by")),
        obb=columns.get("obb"),
        keypoints=keypoints.decode(columns.get("keypoints")) or None,
        attributes=attributes.decode(columns.get("attributes")) or None,
    )


def columns_of(extras: Extras, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The optional columns that store some extras. Those that are as `earlier` keep their text."""
    columns = {
        **dict(extras),
        "mask_by": _maker(extras.mask, extras.mask_by),
        "keypoints": keypoints.encode(extras.keypoints or {}),
        "attributes": attributes.encode(extras.attributes or {}),
    }
    was = extras_of(earlier)
    same = (name for name, value in extras if value == getattr(was, name) and name != "mask_by")
    return columns | {name: earlier.get(name) for name in same}


def _maker(mask: str | None, stated: object) -> Literal["machine", "box"] | None:
    if mask:
        return "machine" if stated else None
    return "box" if stated == "box" else None
