"""What `loop` returns."""

from dataclasses import dataclass
from statistics import fmean

from labelwright.active.loop.budget import cost_of, total
from labelwright.active.picking.pool import DEFAULT
from labelwright.core.display import Displayable
from labelwright.core.rates import Rates
from labelwright.store.loops import Experiment, Loop, Score, Stop, Verdict


@dataclass(frozen=True)
class RoundResult:
    """One finished round: the effort so far, and its student's scores."""

    round: int
    labels: int
    """Images or rows answered so far. `drawn`, `verified` and `cost` are running totals too."""
    drawn: int
    verified: int
    cost: float
    validation: Score | None
    """On the loop's latest validation set, which is the same for every round."""
    gold: Score | None
    pseudo_labels: int
    """Boxes or rows that its student learned from the last student."""
    run: int | None
    promoted: bool
    """Its student, or in shadow mode the one before, became the source."""
    shadow: Verdict | None


@dataclass(frozen=True)
class Curve:
    """The learning curve of one strategy with one seed."""

    seed: int
    rounds: list[RoundResult]
    final: Score | None
    """The last student's, on gold."""


@dataclass(frozen=True)
class Arm:
    """One strategy over its seeds. The figures are means of where each seed ended."""

    strategy: str
    curves: list[Curve]
    labels: float
    cost: float
    score: float | None
    """The last student's on gold, or without gold the last round's on validation."""
    spread: float | None
    """The best seed's score minus the worst's. None with one seed."""


@dataclass(frozen=True)
class LoopResult(Displayable):
    """The result of `loop`: where it stands, its rounds, its cost and its last student."""

    stopped: Stop | None
    """None while it waits for people."""
    waiting: int
    metric: str
    noun: str
    rounds: list[RoundResult]
    labels: int
    cost: float
    cost_by_hand: float | None
    """Of drawing every label that `--answers` has for the pool."""
    ap50: float | None
    """The last student's, on gold, as is `accuracy`."""
    accuracy: float | None
    gold: Score | None
    student: str | None
    """The last student's name among the labellers, or for rows its folder."""
    student_is_source: bool
    self_training: str
    """`on`, `noisy`, `off`, or `stopped` once the validation score has fallen."""
    arms: list[Arm]
    """The loop's own strategy first, then random picks if they were simulated."""
    report: str
    seconds: float
    notes: list[str]


def round_results(experiment: Experiment, rates: Rates) -> list[RoundResult]:
    """The finished rounds of an experiment, with running totals of their effort."""
    results = []
    for count, one in enumerate(experiment.finished, start=1):
        spent, student = total(r.effort for r in experiment.finished[:count]), one.student
        results.append(
            RoundResult(
                *(one.number, spent.items, spent.drawn, spent.verified, cost_of(spent, rates)),
                validation=one.rescored,
                gold=student.gold if student else None,
                pseudo_labels=student.machine_labels if student and student.pseudo_labels else 0,
                run=one.run,
                promoted=one.promoted or bool(one.verdict and one.verdict.promoted),
                shadow=one.verdict,
            )
        )
    return results


def final_score(experiment: Experiment) -> Score | None:
    """The last student's score on gold, if there is one."""
    return experiment.final.student.gold if experiment.final and experiment.final.student else None


def arms_of(loop: Loop, rates: Rates) -> list[Arm]:
    """The loop and its trials, grouped by strategy."""
    curves: dict[str, list[Curve]] = {}
    for experiment in (loop, *loop.trials):
        plan = experiment.plan
        if experiment.finished:
            curve = Curve(plan.seed, round_results(experiment, rates), final_score(experiment))
            name = "shadow" if plan.shadow else plan.strategy or DEFAULT
            curves.setdefault(name, []).append(curve)
    return [_arm(name, own) for name, own in curves.items()]


def _arm(strategy: str, curves: list[Curve]) -> Arm:
    ends = [curve.rounds[-1] for curve in curves]
    found = (c.final or end.gold or end.validation for c, end in zip(curves, ends, strict=True))
    scores = [score.value for score in found if score]
    return Arm(
        strategy,
        curves,
        labels=round(fmean(end.labels for end in ends), 1),
        cost=round(fmean(end.cost for end in ends), 1),
        score=round(fmean(scores), 4) if scores else None,
        spread=round(max(scores) - min(scores), 4) if len(scores) > 1 else None,
    )


def ending(result: LoopResult) -> str:
    """Where the loop stands and what comes next, for the terminal and the report alike."""
    if result.stopped is None:
        return (
            f"Paused: {result.waiting:,} queued for people. Run `labelwright review`, then "
            "`labelwright loop` to go on."
        )
    return {
        "rounds": "Stopped after its last round. Raise --rounds to go on.",
        "budget": "Stopped, as the budget is spent. It counts all rounds; raise --budget to go on.",
        "cost": "Stopped, as the money is spent. Raise --max-cost to go on.",
        "plateau": "Stopped on a plateau: the validation score no longer rises. To go on all the "
        "same, give --patience 0.",
        "pool": f"Stopped, as no {result.noun} is left to pick.",
    }[result.stopped]
