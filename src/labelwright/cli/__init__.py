"""The command line: parse, call one method of `Project`, print."""

import atexit
import gc

import typer

from labelwright.cli import (
    auditing,
    classes,
    datasets,
    finding,
    health,
    labellers,
    labelling,
    looping,
    predicting,
    reviewing,
    synthesis,
    upkeep,
)
from labelwright.cli.options import version_option

app = typer.Typer(
    help="Turn unlabelled photos and tables into a training set. Unknown is never background.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(version_option)
for command in (
    *(labelling.demo, upkeep.init, datasets.add, labelling.label, labelling.eval, datasets.export),
    *(reviewing.pick, reviewing.review, auditing.audit, looping.loop, synthesis.synth),
    *(datasets.train, upkeep.status, labelling.explain, datasets.remove, upkeep.gc),
    *(finding.find, predicting.predict, labelling.segment),
    *(health.check, health.snapshot, health.diff, upkeep.relocate),
):
    app.command()(command)
app.add_typer(classes.app, name="classes")
app.add_typer(labellers.app, name="labellers")


def main() -> None:
    """The entry point of the `labelwright` command."""
    # By default Python looks for cycles every 700 new objects, and several times more as it exits.
    gc.set_threshold(100_000)
    gc.disable()  # Until `run` has imported the rest.
    atexit.register(gc.freeze)
    app(prog_name="labelwright")
