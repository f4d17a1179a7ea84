"""Routes that say what the project is, and where it stands."""

import hashlib
import os
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from labelwright.classification.contents import row_noun
from labelwright.core.attributes import Attribute
from labelwright.core.files import as_text
from labelwright.core.requests import TABLES
from labelwright.review.context import Context
from labelwright.review.standing import Standing, standing
from labelwright.verbs.kinds import kind_of

router = APIRouter(prefix="/api")


class AppClass(BaseModel):
    """A class, as every page knows it."""

    id: int
    name: str
    parent: str | None
    description: str | None
    examples: list[str]
    attributes: list[Attribute]
    keypoints: list[str]
    skeleton: list[list[str]]
    """The pairs of keypoints that a line joins."""


class AppInfo(BaseModel):
    """What every page needs to know. `id` tells this project from others on the machine."""

    id: str
    name: str
    kind: Literal["empty", "boxes", "rows"]
    noun: Literal["image", "row"]
    """What the pages call an item."""
    blind: bool
    multi_label: bool = False
    classes: list[AppClass]


@router.get("/app")
def app_info(context: Context) -> AppInfo:
    """The project's name, kind and classes."""
    info = AppInfo(
        id=hashlib.sha256(os.fsencode(context.root)).hexdigest()[:16],
        name=as_text(context.root.name),
        kind="empty",
        noun="image",
        blind=context.blind,
        classes=[],
    )
    if context.has_project:
        with context.opened() as workspace:
            if kind_of(workspace).name == TABLES:
                info.kind, info.noun = "rows", row_noun(workspace)
                info.multi_label = bool(workspace.file.settings.multi_label)
            elif workspace.items.has_files() or workspace.datasets.all():
                info.kind = "boxes"
            info.classes = [
                AppClass.model_validate(entry, from_attributes=True)
                for entry in workspace.ontology().classes
            ]
    return info


@router.get("/standing")
def project_standing(context: Context) -> Standing:
    """Where the project stands, and the next step."""
    if not context.has_project:
        return Standing()
    with context.opened() as workspace:
        return standing(workspace)
