"""The registry of labellers."""

from typing import Annotated

import typer

from labelwright.cli import options as shared
from labelwright.cli.options import HERE, AsJson, Folder, option
from labelwright.cli.running import run

app = typer.Typer(rich_markup_mode=None)
Name = Annotated[str, typer.Argument(help="A labeller's name.")]


@app.callback(invoke_without_command=True)
def show(context: typer.Context, project: Folder = HERE, json: AsJson = False) -> None:
    """List each task's labellers, best first, or change them."""
    if context.invoked_subcommand is None:
        run(project, json, lambda p: p.labellers())
    else:
        # Options given before the subcommand hold for it too.
        context.default_map = {context.invoked_subcommand: {"project": project, "json": json}}


@app.command()
def add(
    model: Annotated[
        str, typer.Argument(help="A detector's hub name, folder or ONNX file, or FILE.py:FUNCTION.")
    ],
    task: Annotated[str | None, option("The task whose gaps it fills.", metavar="NAME")] = None,
    classes: Annotated[
        str | None, option("The classes whose gaps it fills.", metavar="a,b")
    ] = None,
    name: Annotated[
        str | None, option("Its name in the registry.", "--name", metavar="NAME")
    ] = None,
    threshold: shared.Threshold = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Register a detector: tune its threshold on human labels, and score it on gold."""
    run(
        project,
        json,
        lambda p: p.add_labeller(
            model, task=task, classes=classes, name=name, threshold=shared.thresholds(threshold)
        ),
    )


@app.command("set")
def set_threshold(
    name: Name,
    threshold: Annotated[
        str, option("0.3, car=0.3,person=0.2, or auto for the tuned one.", metavar="T")
    ],
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Override a labeller's threshold."""
    run(project, json, lambda p: p.set_labeller(name, threshold=shared.thresholds(threshold)))


@app.command()
def remove(name: Name, project: Folder = HERE, json: AsJson = False) -> None:
    """Take a labeller out of the registry."""
    run(project, json, lambda p: p.remove_labeller(name))
