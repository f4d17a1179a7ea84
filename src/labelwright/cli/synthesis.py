"""The verb that renders labelled pages."""

from pathlib import Path
from typing import Annotated

import typer

from labelwright.cli.options import HERE, AsJson, Folder, option, passed_on
from labelwright.cli.running import run
from labelwright.core.errors import LabelwrightError


def synth(
    out: Annotated[
        Path | None, typer.Argument(help="A new or empty folder. Default: into the project.")
    ] = None,
    pages: Annotated[
        int, option("How many pages. Default: 200.", "--pages", "-n", metavar="N")
    ] = 200,
    seed: Annotated[int, option("The random seed. Default: 0.", metavar="N")] = 0,
    classes: Annotated[
        str | None,
        option(
            "Any of word, date, amount, phone and email. Default: the project's.", metavar="a,b"
        ),
    ] = None,
    corpus: Annotated[
        list[Path] | None, option("Your own text: a file or a folder.", metavar="PATH")
    ] = None,
    fonts: Annotated[
        list[str] | None,
        option("A font, a folder, bundled or system. Default: those two.", metavar="PATH"),
    ] = None,
    values: Annotated[
        list[str] | None, option("A field of your own, one text a line.", metavar="NAME=FILE")
    ] = None,
    layouts: Annotated[
        str | None, option("Any of form, letter, table and receipt. Default: all.", metavar="a,b")
    ] = None,
    degradations: Annotated[
        str | None,
        option(
            "none, or any of bleed, skew, perspective, fax, blur, fade, shade, moire, noise, "
            "specks and jpeg. Default: all.",
            metavar="a,b",
        ),
    ] = None,
    like: Annotated[
        Path | None, option("Match the degradations to these scans.", metavar="PATH")
    ] = None,
    dpi: Annotated[
        int | None,
        option(
            "The resolution, from 50 to 400. Default: 100, or that of the --like scans.",
            metavar="N",
        ),
    ] = None,
    margin: Annotated[
        float, option("Room around each box's ink, in font sizes. Default: 0.15.", metavar="X")
    ] = 0.15,
    name: Annotated[
        str | None, option("The set's name. Default: synthetic-SEED.", "--name", metavar="NAME")
    ] = None,
    format: Annotated[
        str | None, option("For OUT: coco (default), yolo and more.", metavar="NAME")
    ] = None,
    overwrite: Annotated[
        bool, option("Replace a folder that was edited, or an added set.", "--overwrite")
    ] = False,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Render pages with exact word and field boxes, for `train`."""
    options = passed_on(locals(), "values")
    options |= {"corpus": corpus or (), "fonts": fonts or ()}
    run(project, json, lambda p: p.synth(**options, values=dict(map(_field, values or ()))))


def _field(text: str) -> tuple[str, str]:
    name, _, file = text.partition("=")
    if not (name.strip() and file):
        raise LabelwrightError(f"Cannot read --values {text!r}. Write it as vendor=vendors.txt.")
    return name.strip(), file
