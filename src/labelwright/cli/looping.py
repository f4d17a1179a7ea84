"""The verb that runs the others in turn."""

from pathlib import Path
from typing import Annotated

from labelwright.cli.options import HERE, AsJson, Classes, Folder, option, passed_on
from labelwright.cli.running import run


def loop(
    rounds: Annotated[int | None, option("Stop after this many. Default: 5.", metavar="N")] = None,
    budget: Annotated[
        int | None, option("Images or rows to answer in all, over every round.", metavar="N")
    ] = None,
    answers: Annotated[
        Path | None, option("Simulate the reviewer from these labels.", metavar="FILE")
    ] = None,
    batch: Annotated[
        int | None,
        option(
            "Items per round. Default: a share of the budget, or 20 images or 50 rows.", metavar="N"
        ),
    ] = None,
    max_cost: Annotated[float | None, option("Stop at this cost.", metavar="C")] = None,
    draw_cost: Annotated[
        float | None,
        option("The cost of a label made or corrected by hand. Default: 5.", metavar="C"),
    ] = None,
    verify_cost: Annotated[
        float | None,
        option("The cost of confirming or rejecting a suggestion. Default: 1.", metavar="C"),
    ] = None,
    patience: Annotated[
        int | None, option("Stop after N rounds with no gain; 0 never. Default: 3.", metavar="N")
    ] = None,
    strategy: Annotated[str | None, option("As for `pick`.", metavar="NAME")] = None,
    random_share: Annotated[
        float | None,
        option(
            "The share of each batch drawn at random and held out for validation. Default: 0.2.",
            metavar="P",
        ),
    ] = None,
    self_training: Annotated[
        str | None, option("on (the default), noisy (Noisy Student) or off.", metavar="HOW")
    ] = None,
    confidence: Annotated[
        float | None,
        option(
            "The lowest score of a pseudo-label. Default: 0.4 (boxes), 0.9 (rows).", metavar="P"
        ),
    ] = None,
    shadow: Annotated[
        bool | None,
        option(
            "Queue what a new student and the current source differ on.", "--shadow/--no-shadow"
        ),
    ] = None,
    error_rate: Annotated[
        float | None, option("For --answers: the chance of each mistake. Default: 0.", metavar="P")
    ] = None,
    verify_iou: Annotated[
        float | None,
        option(
            "For --answers: the IoU from which a suggested box is confirmed. Default: 0.5.",
            metavar="T",
        ),
    ] = None,
    seeds: Annotated[
        int | None,
        option(
            "For --answers: how many seeds to run, each compared with random picks. "
            "Default: 1 (boxes), 3 (rows).",
            metavar="N",
        ),
    ] = None,
    seed: Annotated[int | None, option("The random seed. Default: 0.", metavar="N")] = None,
    classes: Classes = None,
    preset: Annotated[str | None, option("As for `label`.", metavar="NAME")] = None,
    epochs: Annotated[int | None, option("As for `train`.", metavar="N")] = None,
    picture_size: Annotated[int | None, option("As for `train`.", metavar="N")] = None,
    backbone: Annotated[str | None, option("As for `train`.", metavar="MODEL")] = None,
    features: Annotated[str | None, option("As for `train`, on rows.", metavar="a,b")] = None,
    new: Annotated[bool, option("Start another loop, on the answers so far.", "--new")] = False,
    go_on: Annotated[
        bool,
        option(
            "Withdraw what is waiting or was skipped, and train on the answers so far.", "--go-on"
        ),
    ] = False,
    wait: Annotated[bool, option("Stay running while people review.", "--wait")] = False,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Label, pick, review and train, round after round. Run it again to go on."""
    options = passed_on(locals())
    run(project, json, lambda p: p.loop(**options))
