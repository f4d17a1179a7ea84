"""The verb that says how good the labels are."""

from typing import Annotated

from labelwright.cli import options as shared
from labelwright.cli.options import HERE, AsJson, Folder, option
from labelwright.cli.running import run as run_verb


def audit(
    run: shared.Run = None,
    against: Annotated[
        int | None, option("Measure drift from this run. Default: the one before.", metavar="N")
    ] = None,
    suspects: Annotated[
        int | None,
        option("The most suspects to list. Default: 20 boxes, or all rows.", metavar="N"),
    ] = None,
    not_exhaustive: Annotated[
        bool, option("Gold leaves objects unboxed: precision is a lower bound.", "--not-exhaustive")
    ] = False,
    match: Annotated[
        str | None, option("iou (default), containment, mask or obb.", metavar="HOW")
    ] = None,
    judge: Annotated[
        str | None, option("What finds suspect rows: classifier or propagation.", metavar="NAME")
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Give error rates with intervals, agreement, drift, and suspect human labels."""
    run_verb(
        project,
        json,
        lambda p: p.audit(
            run=run,
            against=against,
            suspects=suspects,
            exhaustive=not not_exhaustive,
            match=match,
            judge=judge,
        ),
    )
