"""The verb that searches and filters."""

from typing import Annotated

import typer

from labelwright.cli.options import HERE, AsJson, Folder, option, passed_on
from labelwright.cli.running import run

# An answer with no reviewer is credited to the way that it came in.
_COMMAND_LINE = "command line"


def find(
    text: Annotated[
        str | None,
        typer.Argument(help="A phrase, a file name, or words in a row.", show_default=False),
    ] = None,
    like: Annotated[
        str | None, option("An image, in the project or not, or a row's id.", metavar="PATH")
    ] = None,
    where: Annotated[
        str | None, option("A filter: 'class = car and confidence < 0.5'.", metavar="EXPRESSION")
    ] = None,
    sort: Annotated[
        str | None, option("Fields; a minus means descending. Default: -doubt.", metavar="a,-b")
    ] = None,
    view: Annotated[
        str | None, option("What to search: images, pages, crops or tracks.", metavar="NAME")
    ] = None,
    limit: Annotated[
        int | None, option("At most this many. Default: all, or 50 by meaning.", metavar="N")
    ] = None,
    queue: Annotated[bool, option("Queue what is found for review.", "--queue")] = False,
    confirm: Annotated[bool, option("Confirm the labels that match.", "--confirm")] = False,
    reject: Annotated[bool, option("Reject the boxes or tracks that match.", "--reject")] = False,
    rename: Annotated[
        str | None, option("Give the labels that match this class.", metavar="CLASS")
    ] = None,
    exclude: Annotated[
        bool, option("Leave what is found out of exports, training and review.", "--exclude")
    ] = False,
    include: Annotated[bool, option("Bring excluded items back.", "--include")] = False,
    split: Annotated[
        str | None, option("Move what is found to train, val, test or auto.", metavar="NAME")
    ] = None,
    undo: Annotated[bool, option("Take back the reviewer's last such action.", "--undo")] = False,
    yes: Annotated[bool, option("Go ahead on more than 50 items.", "--yes")] = False,
    reviewer: Annotated[
        str | None, option(f"Whose action it is. Default: {_COMMAND_LINE}.", metavar="NAME")
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Search and filter the project's items, and act on those that are found."""
    reviewer = (reviewer or "").strip() or _COMMAND_LINE
    options = passed_on(locals())
    run(project, json, lambda p: p.find(**options))
