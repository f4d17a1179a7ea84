"""The verbs that start a project and look after it."""

from pathlib import Path
from typing import Annotated

import typer

from labelwright.cli import options as shared
from labelwright.cli.options import HERE, AsJson, Folder, option
from labelwright.cli.running import run


def init(
    classes: shared.Classes = None,
    ontology: Annotated[
        Path | None, option("A YAML file of classes, parents, aliases and prompts.", metavar="FILE")
    ] = None,
    template: Annotated[
        str | None,
        option(
            "A ready-made start: street, comment-spam, document-dates or document-words.",
            metavar="NAME",
        ),
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Start a project, or change its classes."""
    run(project, json, lambda p: p.init(classes, ontology=ontology, template=template))


def status(project: Folder = HERE, json: AsJson = False) -> None:
    """Show who labelled what, the cost so far, and the next step."""
    run(project, json, lambda p: p.status())


def relocate(
    new: Annotated[Path, typer.Argument(help="The folder, file or URL where they are now.")],
    old: Annotated[
        Path | None, option("Where they were. Default: what is missing.", "--from", metavar="OLD")
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Point the project at images that have moved. They keep their labels."""
    run(project, json, lambda p: p.relocate(new, old=old))


def gc(
    max_gb: Annotated[
        float | None, option("Trim to this size; 0 empties it. Default: `cache_gb`.", metavar="GB")
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Trim the cache of model outputs. Labels and runs are never touched."""
    run(project, json, lambda p: p.gc(max_gb))
