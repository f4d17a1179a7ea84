"""Replay a simulated loop with other seeds and with random picks, to show what its picks are worth.

A trial runs on a copy of the database as it was when the loop began, and shares the model cache.
"""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from labelwright.active.loop.driver import Driver
from labelwright.active.loop.trainer import Trainer
from labelwright.active.picking.pool import RANDOM
from labelwright.store.database import connect
from labelwright.store.loops import Experiment, Loop, Plan
from labelwright.store.row_tables import RowTables
from labelwright.store.workspace import Workspace


def run_trials(driver: Driver, loop: Loop, snapshot: Path) -> None:
    """Fill `loop.trials` with those that its plan calls for. One that is killed starts again."""
    done = {trial.plan.model_dump_json(): trial for trial in loop.trials}
    plans = _plans(loop.plan, driver.trainer)
    loop.trials = [done[key] for plan in plans if (key := plan.model_dump_json()) in done]
    driver.save()
    for plan in plans:
        if plan.model_dump_json() not in done:
            driver.progress.trial = f"trial {len(loop.trials) + 1} of {len(plans)}"
            loop.trials.append(_trial(driver, plan, snapshot))
            driver.save()


def _plans(plan: Plan, trainer: Trainer) -> list[Plan]:
    """A student for boxes takes a minute or so, and one for rows a second."""
    count = (1 if trainer.sources_compete else 3) if plan.seeds is None else plan.seeds
    own = plan.model_copy(update={"seeds": None})
    arms = [own, own.model_copy(update={"strategy": RANDOM, "shadow": False})]
    every = [
        arm.model_copy(update={"seed": seed})
        for seed in range(plan.seed, plan.seed + count)
        for arm in (arms[:1] if arms[0] == arms[1] else arms)
    ]
    return every[1:]


def _trial(driver: Driver, plan: Plan, snapshot: Path) -> Experiment:
    workspace, experiment = driver.trainer.workspace, Experiment(plan=plan)
    try:
        with workspace.scratch_folder() as folder:
            copy = Path(shutil.copyfile(snapshot, folder / snapshot.name))
            with closing(connect(copy)) as connection:
                twin = driver.trainer.on(Workspace(workspace.root, connection))
                own = replace(driver, trainer=twin, experiment=experiment, folder=folder)
                replace(own, save=lambda: None).drive(keep=False)
    finally:
        # The trial's runs and students are not in the project's own database.
        workspace.runs.remove_unsealed()
        RowTables(workspace.connection, workspace.data, workspace.ontologies).remove_unregistered()
    return experiment
