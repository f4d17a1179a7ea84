"""Routes that list and change the classes, and serve their examples."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, FiniteFloat, StringConstraints

from labelwright.annotations.classes import example_image
from labelwright.core.attributes import Attribute
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.core.ontology import split_example
from labelwright.core.progress import silent
from labelwright.detection.labels.gold_copies import gold_or_copy
from labelwright.review import pixels
from labelwright.review.context import Context
from labelwright.store.workspace import Workspace, open_workspace
from labelwright.verbs import classes as verbs
from labelwright.verbs.classes import ClassList
from labelwright.verbs.kinds import kind_of

router = APIRouter(prefix="/api/classes")
Name = Annotated[str, StringConstraints(max_length=200)]


class NewClasses(BaseModel):
    """The names of classes to add."""

    names: list[Name] = Field(min_length=1, max_length=5000)


class NewExample(BaseModel):
    """A box on an item, to become an example of a class."""

    item: str
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class ClassEdit(BaseModel):
    """All that is said of a class, apart from its name."""

    name: str
    parent: Name | None
    description: Annotated[str, StringConstraints(max_length=5000)] | None
    aliases: list[Name]
    prompts: list[Name]
    examples: list[str]
    """Those of its present examples that stay."""
    new_examples: list[NewExample] = Field(max_length=100)
    attributes: list[Attribute] | None = Field(None, max_length=200)
    """None leaves them as they are."""


class NewParent(BaseModel):
    """Classes, and the parent that they get."""

    names: list[str] = Field(min_length=1)
    parent: Name | None


class ClassRename(BaseModel):
    """A class, and its new name."""

    name: str
    new: Name


class ClassMerge(BaseModel):
    """Classes, and the class that they become."""

    names: list[str]
    into: Name


class ClassRemoval(BaseModel):
    """A class to take out of the project."""

    name: str


@router.get("")
def list_classes(context: Context) -> ClassList:
    """The classes with their counts, and the changes that can be undone."""
    if not context.has_project:
        return ClassList([], 0, [], None, [])
    return context.project_type(context.root).classes()


@router.post("/add")
def add_classes(new: NewClasses, context: Context) -> ClassList:
    """Add classes, starting the project if there is none."""
    with open_workspace(context.root, "create") as workspace:
        return verbs.add_classes(kind_of(workspace), new.names)


@router.post("/edit")
def edit_class(edit: ClassEdit, context: Context) -> ClassList:
    """Set a class's parent, description, aliases, prompts, examples and attributes."""
    with open_workspace(context.root, "write") as workspace:
        kept = [
            text for text in workspace.ontology().get(edit.name).examples if text in edit.examples
        ]
        examples = [*kept, *(_spelled(workspace, example) for example in edit.new_examples)]
        fields = edit.model_dump(exclude={"name", "new_examples", "attributes"})
        if edit.attributes is not None:
            fields["attributes"] = _declared(edit.attributes)
        fields["examples"] = list(dict.fromkeys(examples))
        return verbs.edit_classes(kind_of(workspace), [edit.name], fields)


@router.post("/parent")
def set_parent(asked: NewParent, context: Context) -> ClassList:
    """Give several classes one parent, or none."""
    with open_workspace(context.root, "write") as workspace:
        return verbs.edit_classes(kind_of(workspace), asked.names, {"parent": asked.parent})


@router.post("/rename")
def rename_class(rename: ClassRename, context: Context) -> ClassList:
    """Rename a class. It keeps its labels."""
    return context.project_type(context.root).rename_class(rename.name, rename.new)


@router.post("/merge")
def merge_classes(merge: ClassMerge, context: Context) -> ClassList:
    """Make several classes one."""
    return context.project_type(context.root).merge_classes(merge.names, merge.into)


@router.post("/remove")
def remove_class(removal: ClassRemoval, context: Context) -> ClassList:
    """Take a class out of the project. Its labels are kept."""
    return context.project_type(context.root).remove_class(removal.name)


@router.post("/undo")
def undo_classes(context: Context) -> ClassList:
    """Take back the last rename, merge or removal."""
    return context.project_type(context.root).undo_classes()


@router.get("/example")
def example_crop(name: str, example: str, context: Context) -> Response:
    """The crop of one of a class's examples, unless its image waits for a blind audit."""
    with context.opened() as workspace:
        if example not in workspace.ontology().get(name).examples:
            raise pixels.NotServed(f"The class {name!r} has no such example.")
        image, (x1, y1, x2, y2) = split_example(example)
        item = example_image(workspace, image)
        if item is None or item.id in workspace.queues.hidden_items():
            raise pixels.NotServed(f"{image} is not in the project, or waits for a blind audit.")
        path = pixels.image_file(workspace, item.id)
    content, media_type = pixels.crop(path, item.id, (x1, y1, x2, y2))
    return Response(
        content, media_type=media_type, headers={"Cache-Control": "private, max-age=600"}
    )


def _declared(attributes: list[Attribute]) -> dict[str, str | list[str]]:
    """Attributes as the settings hold them."""
    declared: dict[str, str | list[str]] = {}
    for one in attributes:
        if one.name in declared:
            raise LabelwrightError(f"Two attributes are named {one.name!r}. Rename one.")
        if not one.setting:
            raise LabelwrightError(f"The attribute {one.name!r} has no choices. List some.")
        declared[one.name] = one.setting
    return declared


def _spelled(workspace: Workspace, example: NewExample) -> str:
    """An example as the settings hold it."""
    path = pixels.image_file(workspace, example.item)
    if gold_or_copy(workspace, pl.Series([example.item]), silent).any():
        raise LabelwrightError(
            f"{path.name} is gold, which nothing may learn from. Choose another."
        )
    place = path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path
    return f"{as_text(place)}:{','.join(str(max(round(side), 0)) for side in example.box)}"
