"""`loop`: start or resume the project's loop, and report on it."""

import time
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from labelwright.active.loop.budget import cost_of, total
from labelwright.active.loop.driver import Driver
from labelwright.active.loop.queueing import own_queues, waiting
from labelwright.active.loop.report import REPORT_NAME, write_loop_report
from labelwright.active.loop.results import LoopResult, arms_of, final_score, round_results
from labelwright.active.loop.reviewer import SimulatedReviewer
from labelwright.active.loop.stages import StagedProgress
from labelwright.active.loop.trainer import ACCURACY, AP50, LoopSetup, Trainer
from labelwright.active.loop.trials import run_trials
from labelwright.active.picking.pick import PickOptions
from labelwright.active.picking.plan import PickPlan
from labelwright.annotations.classes import look_for
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import as_path, as_text
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.store.loops import Loop, Loops, Plan, Stop
from labelwright.store.workspace import Workspace

# Students of one loop are compared with one another, so they must be of one kind.
_FIXED = ("picture_size", "backbone", "features", "seed")


def run_loop(
    workspace: Workspace,
    setup: LoopSetup,
    options: Mapping[str, Any],
    classes: Names | None,
    changes: Mapping[str, object],
    progress: Progress,
    *,
    new: bool = False,
    go_on: bool = False,
) -> LoopResult:
    """Start or resume the loop, run it until it stops or waits, and write its report.

    `options` are fields of Plan, and amend the loop's so far. `changes` are settings.
    """
    started, store = time.monotonic(), Loops(workspace.connection, workspace.data)
    earlier = store.latest()
    number, loop = earlier if earlier and not new else (0, Loop(plan=Plan()))
    loop.plan = _amended(workspace, setup, loop, options)
    _adopt(workspace, setup, classes, changes, loop.plan.answers)
    plan, progress = loop.plan, StagedProgress(progress)
    reviewer = setup.reviewer(workspace, as_path(plan.answers)) if plan.answers else None
    trainer = setup.trainer(workspace, plan, progress)
    if reviewer and not reviewer.by_hand(trainer.items()["item"].to_list()).items:
        raise LabelwrightError(
            f"{reviewer.path} has labels for none of the project's {trainer.noun}s outside gold. "
            "They are matched by file name or id."
        )
    workspace.save_settings()
    if earlier and new and earlier[1].rounds:
        store.withdraw(own_queues(earlier[1].rounds[-1]))
    number = number or store.start(loop)

    def save() -> None:
        store.save(number, loop)

    runs = len(workspace.runs.all())
    driver = Driver(setup, trainer, loop, store.folder(number), reviewer, save, progress)
    stop = driver.drive(go_on=go_on)
    if len(workspace.runs.all()) > runs:
        setup.write_report(workspace, workspace.runs.get(None), progress)
    if stop and reviewer and store.snapshot(number).exists():
        run_trials(driver, loop, store.snapshot(number))
    workspace.cache.trim(workspace.cache_limit)
    result = _result(trainer, loop, stop, reviewer, time.monotonic() - started)
    confidence = plan.confidence or trainer.usual_confidence
    write_loop_report(workspace.root / REPORT_NAME, loop, result, confidence)
    return result


def awaited(workspace: Workspace) -> int:
    """How many items the loop's open round still waits for."""
    found = Loops(workspace.connection, workspace.data).latest()
    return len(waiting(workspace, found[1].rounds[-1])) if found and found[1].rounds else 0


def _amended(
    workspace: Workspace, setup: LoopSetup, loop: Loop, options: Mapping[str, Any]
) -> Plan:
    try:
        plan = Plan.model_validate(loop.plan.model_dump() | dict(options))
    except ValidationError as error:
        problem = error.errors()[0]
        raise LabelwrightError(
            f"{_flag(problem['loc'][0])} cannot be {problem['input']}. {problem['msg']}."
        ) from error
    picking = PickPlan.of(workspace, setup.pool, PickOptions(strategy=plan.strategy))
    if picking.gold or picking.rechecks:
        raise LabelwrightError(
            f"`{plan.strategy}` picks nothing new to learn from. Run it with `labelwright pick`."
        )
    simulated = [name for name in ("error_rate", "verify_iou", "seeds") if options.get(name)]
    if simulated and not plan.answers:
        raise LabelwrightError(f"{_flag(simulated[0])} is for a simulation. Give --answers too.")
    changed = [name for name in _FIXED if getattr(plan, name) != getattr(loop.plan, name)]
    if changed and loop.finished:
        raise LabelwrightError(
            f"{listed(map(_flag, changed))} cannot change within a loop. Start another with --new."
        )
    if loop.rounds and plan.max_cost != loop.plan.max_cost:
        loop.rounds[-1].out_of_money = False
    return plan


def _adopt(
    workspace: Workspace,
    setup: LoopSetup,
    classes: Names | None,
    changes: Mapping[str, object],
    answers: str | None,
) -> None:
    if answers and not as_path(answers).exists():
        raise LabelwrightError(f"{answers} does not exist. Give --answers a file of labels.")
    if answers and classes is None and setup.adopt_classes:
        setup.adopt_classes(workspace, as_path(answers))
    if classes is None and not workspace.file.settings.classes:
        gold = workspace.datasets.all("gold")
        classes = [name for stored in gold for name in stored.record.covers] or None
    if classes is not None:
        look_for(workspace, classes)
    if not workspace.file.settings.classes:
        raise LabelwrightError("The project has no classes. Name them, as in --classes a,b.")
    workspace.file.change(changes)


def _result(
    trainer: Trainer,
    loop: Loop,
    stop: Stop | None,
    reviewer: SimulatedReviewer | None,
    seconds: float,
) -> LoopResult:
    workspace, gold, final = trainer.workspace, final_score(loop), loop.final
    rates, spent = workspace.file.settings.rates, total(one.effort for one in loop.rounds)
    by_hand = reviewer and reviewer.by_hand(trainer.items()["item"].to_list())
    fell = any(one.self_training_fell for one in loop.rounds)
    return LoopResult(
        stopped=stop,
        waiting=0 if stop else awaited(workspace),
        metric=trainer.metric,
        noun=trainer.noun,
        rounds=round_results(loop, rates),
        labels=spent.items,
        cost=cost_of(spent, rates),
        cost_by_hand=cost_of(by_hand, rates) if by_hand else None,
        ap50=gold.value if gold and trainer.metric == AP50 else None,
        accuracy=gold.value if gold and trainer.metric == ACCURACY else None,
        gold=gold,
        student=final.name if final else None,
        student_is_source=bool(final and final.promoted),
        self_training="stopped" if fell else loop.plan.self_training,
        arms=arms_of(loop, rates),
        report=as_text(workspace.root / REPORT_NAME),
        seconds=round(seconds, 1),
        notes=_notes(trainer, loop, stop),
    )


def _notes(trainer: Trainer, loop: Loop, stop: Stop | None) -> list[str]:
    first_round = {note: one.number for one in reversed(loop.rounds) for note in one.notes}
    notes = [f"Round {n}: {note}" for note, n in sorted(first_round.items(), key=lambda p: p[1])]
    others = int(trainer.items()["human"].sum()) - sum(one.effort.items for one in loop.rounds)
    if others > 0:
        notes.append(
            f"{trainer.noun.capitalize()}s labelled outside this loop, which its students learn "
            f"from and its costs leave out: {others:,}."
        )
    tried = any(
        one.self_training_fell or (one.student and one.student.pseudo_labels) for one in loop.rounds
    )
    if stop and loop.plan.self_training != "off" and not tried:
        notes.append(
            "Self-training never began: it needs a student as the best source, and "
            f"{trainer.enough_to_choose} {trainer.noun}s of validation."
        )
    return notes


def _flag(name: object) -> str:
    return f"--{str(name).replace('_', '-')}"
