"""Steps that installed packages add, through the `labelwright.steps` entry points."""

from collections.abc import Sequence
from importlib.metadata import entry_points
from typing import Any

from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.plugins import load_plugin
from labelwright.core.settings import StepSettings
from labelwright.pipeline.item_steps import ItemStep
from labelwright.pipeline.runner import RunStep


def plugin_steps(wanted: Sequence[StepSettings]) -> tuple[list[ItemStep], list[RunStep[Any]]]:
    """The item steps and the run steps that the settings name, each list in their order."""
    steps = [_made(one) for one in wanted]
    item_steps = [step for step in steps if isinstance(step, ItemStep)]
    return item_steps, [step for step in steps if not isinstance(step, ItemStep)]


def _made(settings: StepSettings) -> Any:
    plugins = entry_points(group="labelwright.steps")
    if settings.name not in plugins.names:
        raise LabelwrightError(
            f"No installed package has the step {settings.name!r}. The steps are: "
            f"{listed(sorted(plugins.names)) or 'none'}. Install it, or use --steps none."
        )
    try:
        step = load_plugin(plugins[settings.name])(**settings.options)
    except (TypeError, ValueError) as error:
        raise LabelwrightError(
            f"The step {settings.name} does not take its options ({one_line(error)}). Correct "
            "them under `steps` in labelwright.yaml."
        ) from error
    if not callable(getattr(step, "run", None)):
        raise LabelwrightError(
            f"The plug-in {settings.name} gave a {type(step).__name__}, which is not a step: it "
            "has no `run`. Update the plug-in, or use --steps none."
        )
    return step
