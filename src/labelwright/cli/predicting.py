"""The verb that runs a model with no project."""

from pathlib import Path
from typing import Annotated

import typer

from labelwright.cli import options as shared
from labelwright.cli.options import HERE, AsJson, Folder, option, passed_on
from labelwright.cli.running import run


def predict(
    model: Annotated[
        str,
        typer.Argument(help="An ONNX file, a student's folder or name, or FILE.py:FUNCTION."),
    ],
    path: Annotated[Path, typer.Argument(help="An image, a video, a folder or a ZIP.")],
    out: Annotated[
        Path, option("The folder to write. Default: predictions.", metavar="DIR")
    ] = Path("predictions"),
    format: Annotated[
        str | None,
        option("Any that export writes. Default: coco, or coco-seg with masks.", metavar="NAME"),
    ] = None,
    classes: shared.OnlyClasses = None,
    threshold: Annotated[
        str | None,
        option("The lowest score: 0.3 or car=0.3,person=0.2. Default: the model's.", metavar="T"),
    ] = None,
    tile: Annotated[
        int | None,
        option(
            "Also examine large images in tiles this wide. A student cuts its own.", metavar="PX"
        ),
    ] = None,
    previews: Annotated[
        bool, option("Also write the images with their labels drawn on.", "--previews")
    ] = False,
    pictures: Annotated[
        bool, option("Copy the images. Default: yes.", "--pictures/--no-pictures")
    ] = True,
    fps: shared.Fps = None,
    device: Annotated[
        str | None, option("For a model's folder: auto, cpu, mps or cuda.", metavar="NAME")
    ] = None,
    overwrite: Annotated[
        bool, option("Replace earlier predictions, even if they were edited.", "--overwrite")
    ] = False,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Run a student or your own model on images and video. It needs no project."""
    options = passed_on(locals(), "threshold")
    run(project, json, lambda p: p.predict(**options, threshold=shared.thresholds(threshold)))
