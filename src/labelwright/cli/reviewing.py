"""The verbs that put people in the loop."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from labelwright.cli.options import HERE, AsJson, Encoding, Folder, has_desktop, option, passed_on
from labelwright.cli.running import run, say_next
from labelwright.core.errors import LabelwrightError

if TYPE_CHECKING:
    from labelwright.project import Project
    from labelwright.review.server import ReviewServer

_GOES_WITH = {
    "answers": ("reviewer", "encoding"),
    "send": ("format", "blind"),
    "receive": ("reviewer", "finished", "encoding"),
}


def pick(
    budget: Annotated[int, option("How many images or rows. Default: 50.", metavar="N")] = 50,
    strategy: Annotated[
        str | None,
        option(
            "auto (the default), random, audit (blind, for gold), suspects, least-confidence, "
            "margin, entropy, plane, window, k-center, coverage, sparsity, badge, vote-entropy, "
            "vote-margin, variance, mirror, disagreement, similar, hindsight or events; or a "
            "schedule, such as k-center:2,margin+badge.",
            metavar="NAME",
        ),
    ] = None,
    seed: Annotated[int, option("The random seed. Default: 0.", metavar="N")] = 0,
    overlap: Annotated[
        int, option("How many reviewers answer each item. Default: 1.", metavar="N")
    ] = 1,
    replace: Annotated[bool, option("Withdraw what is still waiting.", "--replace")] = False,
    random_share: Annotated[
        float | None, option("The share drawn at random. Default: 0.1 for auto.", metavar="S")
    ] = None,
    sample: Annotated[int | None, option("Examine at most this many items.", metavar="N")] = None,
    boxes: Annotated[bool, option("Compare boxes, and not whole images.", "--boxes")] = False,
    examples: Annotated[
        str, option("For similar: row ids, images or classes.", metavar="a,b")
    ] = "",
    threshold: Annotated[
        float | None, option("For window: the score at its middle.", metavar="T")
    ] = None,
    window: Annotated[
        float | None, option("For window: how far either side. Default: 0.1.", metavar="W")
    ] = None,
    events: Annotated[
        Path | None, option("Pick around these moments in clips.", metavar="FILE")
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Queue the items that most need a person."""
    options = passed_on(locals())
    run(project, json, lambda p: p.pick(**options))


def review(
    blind: Annotated[bool, option("Hide the machine's suggestions.", "--blind")] = False,
    port: Annotated[
        int | None, option("The port to serve on. Default: 8765, or any free one.", metavar="N")
    ] = None,
    folder: Annotated[
        list[Path] | None,
        option("Let the app add from and export to this folder. Repeatable.", metavar="DIR"),
    ] = None,
    no_learn: Annotated[bool, option("Don't relabel as answers come in.", "--no-learn")] = False,
    no_browser: Annotated[bool, option("Only print the address.", "--no-browser")] = False,
    answers: Annotated[
        Path | None, option("Simulate: answer the queue from these labels.", metavar="FILE")
    ] = None,
    send: Annotated[Path | None, option("Write the queue for another tool.", metavar="DIR")] = None,
    format: Annotated[
        str | None, option("For --send: cvat or label-studio.", metavar="NAME")
    ] = None,
    receive: Annotated[
        Path | None, option("Bring back that tool's export.", metavar="FILE")
    ] = None,
    finished: Annotated[
        bool, option("For --receive: every image in CVAT's file was checked.", "--finished")
    ] = False,
    reviewer: Annotated[
        str | None, option("For --answers and --receive: whose they are.", metavar="NAME")
    ] = None,
    encoding: Encoding = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Open the web app, or answer the queue through a file."""
    options = {"answers": answers, "send": send, "receive": receive, "format": format, "port": port}
    flags = {"blind": blind, "finished": finished, "reviewer": reviewer, "encoding": encoding}
    serving = {"folder": folder, "no-learn": no_learn}

    def call(p: "Project") -> object:
        _check_together([name for name, value in (options | flags | serving).items() if value])
        if answers:
            return p.review(answers=answers, reviewer=reviewer, encoding=encoding)
        if send:
            return p.send_queue(send, format=format or "", blind=blind)
        if receive:
            return p.receive_answers(
                receive, reviewer=reviewer, finished=finished, encoding=encoding
            )
        return p.review(port=port, blind=blind, folders=folder or (), learn=not no_learn)

    serves = not (answers or send or receive)
    result = run(project, json, call, "review", ends=not serves)
    if serves:
        server = cast("ReviewServer", result)
        with suppress(KeyboardInterrupt), server:
            if sys.stdout.isatty() and not no_browser and has_desktop():
                typer.launch(server.url)
            server.wait()
        if not json:
            say_next(project, "review")


def _check_together(given: list[str]) -> None:
    way = next((name for name in given if name in _GOES_WITH), None)
    allowed = (way, *_GOES_WITH[way]) if way else ("blind", "port", "folder", "no-learn")
    if stray := next((name for name in given if name not in allowed), None):
        place = f"with --{way}" if way else "when serving the page"
        raise LabelwrightError(f"--{stray} has no meaning {place}. Leave it out.")
    if way == "send" and "format" not in given:
        raise LabelwrightError("Say where it goes: --format cvat or --format label-studio.")
