"""The verbs that check a dataset, name it as it is, and compare it with what it was."""

from typing import Annotated

import typer

from labelwright.cli.options import HERE, AsJson, Folder
from labelwright.cli.running import run


def check(
    learn: Annotated[
        bool, typer.Option(help="Boxes: learn from new labels first, to find the suspect ones.")
    ] = False,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Find near-duplicates, leaks between splits, odd boxes, gaps and suspect labels."""
    run(project, json, lambda p: p.check(learn=learn))


def snapshot(
    name: Annotated[
        str | None, typer.Argument(help="A new name. Without one, list the snapshots.")
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Name the dataset as it is, to export or compare it later."""
    run(project, json, lambda p: p.snapshot(name))


def diff(
    before: Annotated[str, typer.Argument(help="A snapshot.")],
    after: Annotated[str | None, typer.Argument(help="Another. Default: now.")] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Show what changed between two snapshots, or since one, and who changed it."""
    run(project, json, lambda p: p.diff(before, after))
