"""Replay a simulated loop with other seeds and with random picks, to show what its picks are worth.

A trial runs on a copy of the database as it was when the loop began, and shares the model cache.
"""

import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from labelwright.active.loop.driver import Driver
from labelwright.active.loop.reviewer import Reviewer
from labelwright.active.loop.stages import Stages
from labelwright.active.loop.trainer import School
from labelwright.classification.contents import tables
from labelwright.store.database import connect
from labelwright.store.loops import Experiment, Loop, Plan
from labelwright.store.workspace import Workspace

RANDOM = "random"


def run_trials(
    school: School,
    loop: Loop,
    snapshot: Path,
    reviewer: Reviewer,
    save: Callable[[], None],
    progress: Stages,
) -> None:
    """Leaves in `loop.trials` those that its plan calls for. One that is killed starts again."""
    done = {trial.plan.model_dump_json(): trial for trial in loop.trials}
    plans = _plans(loop.plan, school)
    loop.trials = [done[key] for plan in plans if (key := plan.model_dump_json()) in done]
    save()
    for plan in plans:
        if plan.model_dump_json() not in done:
            progress.trial = f"trial {len(loop.trials) + 1} of {len(plans)}"
            loop.trials.append(_trial(school, plan, snapshot, reviewer, progress))
            save()


def _plans(plan: Plan, school: School) -> list[Plan]:
    """A student for boxes takes a minute or so, and one for rows a second."""
    count = (1 if school.sources_compete else 3) if plan.seeds is None else plan.seeds
    own = plan.model_copy(update={"seeds": None})
    arms = [own, own.model_copy(update={"strategy": RANDOM, "shadow": False})]
    every = [
        arm.model_copy(update={"seed": seed})
        for seed in range(plan.seed, plan.seed + count)
        for arm in (arms[:1] if arms[0] == arms[1] else arms)
    ]
    return every[1:]


def _trial(
    school: School, plan: Plan, snapshot: Path, reviewer: Reviewer, progress: Stages
) -> Experiment:
    workspace, course = school.workspace, Experiment(plan=plan)
    try:
        with workspace.scratch_folder() as folder:
            copy = Path(shutil.copyfile(snapshot, folder / snapshot.name))
            with closing(connect(copy)) as connection:
                twin = school.on(Workspace(workspace.root, connection))
                Driver(twin, course, folder, reviewer, lambda: None, progress).drive(keep=False)
    finally:
        # The trial's runs and students are not in the project's own database.
        workspace.runs.remove_unsealed()
        tables(workspace).remove_unregistered()
    return course
