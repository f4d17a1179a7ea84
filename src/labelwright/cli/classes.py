"""`classes`: list the project's classes, or rename, merge or remove them."""

from typing import Annotated

import typer

from labelwright.cli.options import HERE, AsJson, Folder, option
from labelwright.cli.running import run

app = typer.Typer(rich_markup_mode=None)
Name = Annotated[str, typer.Argument(help="A class's name.")]


@app.callback(invoke_without_command=True)
def show(context: typer.Context, project: Folder = HERE, json: AsJson = False) -> None:
    """List the classes with their counts, or rename, merge or remove them."""
    if context.invoked_subcommand is None:
        run(project, json, lambda p: p.classes())
    else:
        context.default_map = {context.invoked_subcommand: {"project": project, "json": json}}


@app.command()
def rename(
    old: Name,
    new: Annotated[str, typer.Argument(help="Its new name.")],
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Rename a class. It keeps its labels, its id and what detectors are asked."""
    run(project, json, lambda p: p.rename_class(old, new))


@app.command()
def merge(
    names: Annotated[
        list[str], typer.Argument(help="The classes. Without --into, the last is the target.")
    ],
    into: Annotated[
        str | None, option("The target: one of the classes, or a new name.", metavar="NAME")
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Make several classes one. It is fully labelled only where all of them were."""
    sources, target = (names[:-1], names[-1]) if into is None else (names, into)
    run(project, json, lambda p: p.merge_classes(sources, target))


@app.command()
def remove(name: Name, project: Folder = HERE, json: AsJson = False) -> None:
    """Take a class out of the project. Its labels are kept, and return on undo."""
    run(project, json, lambda p: p.remove_class(name))


@app.command()
def undo(project: Folder = HERE, json: AsJson = False) -> None:
    """Take back the last rename, merge or removal. Repeat it to go further back."""
    run(project, json, lambda p: p.undo_classes())
