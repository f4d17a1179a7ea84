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
    mask_by: Literal["machine"] | None = None
    """Set on a machine's mask that no person has changed."""
    obb: Annotated[tuple[float, ...], Field(min_length=8, max_length=8)] | None = None
    """The x and y of each corner of its oriented box."""
    keypoints: dict[str, tuple[float, float, int]] | None = None
    """By name: x, y, and 1 if it is hidden or 2 if it is visible."""
    attributes: dict[str, str | bool | int | float] | None = None


def extras_of(columns: Mapping[str, Any]) -> Extras:
    """The extras in a box's optional columns."""
    return Extras(
        mask=columns.get("mask"),
        mask_by="machine" if columns.get("mask") and columns.get("mask_by") else None,
        obb=columns.get("obb"),
        keypoints=keypoints.decode(columns.get("keypoints")) or None,
        attributes=attributes.decode(columns.get("attributes")) or None,
    )


def columns_of(extras: Extras, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The optional columns that store some extras. Those that are as `earlier` keep their text."""
    columns = {
        **dict(extras),
        "mask_by": extras.mask_by if extras.mask else None,
        "keypoints": keypoints.encode(extras.keypoints or {}),
        "attributes": attributes.encode(extras.attributes or {}),
    }
    was = extras_of(earlier)
    same = (name for name, value in extras if value == getattr(was, name) and name != "mask_by")
    return columns | {name: earlier.get(name) for name in same}
