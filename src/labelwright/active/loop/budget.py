"""The loop's budget: what answers cost, how large the next batch is, and when to stop."""

import math
from collections.abc import Iterable

from labelwright.core.rates import Rates
from labelwright.store.answers import Answer, Opinion
from labelwright.store.loops import Effort, Experiment, Round, Stop


def effort_of(answers: Iterable[Answer]) -> Effort:
    """The items, drawn labels and verified suggestions in these answers."""
    answers = list(answers)
    return Effort(
        items=len({answer.item for answer in answers}),
        drawn=sum(_drawn(answer.opinion) for answer in answers),
        verified=sum(answer.opinion.verified for answer in answers),
    )


def total(efforts: Iterable[Effort]) -> Effort:
    """The sum of these efforts."""
    counts = [effort.model_dump() for effort in efforts]
    return Effort(**{name: sum(one[name] for one in counts) for name in Effort.model_fields})


def cost_of(effort: Effort, rates: Rates) -> float:
    """The cost of an effort, in the units of `rates.drawn` and `rates.verified`."""
    return effort.drawn * rates.drawn + effort.verified * rates.verified


def _drawn(opinion: Opinion) -> int:
    """An answer that judged no suggestion, as one from a file, was made wholly by hand."""
    if opinion.verified:
        return sum(mark.drawn for mark in opinion.boxes)
    return len(opinion.boxes) + bool(opinion.row_classes)


USUAL_ROUNDS = 5
# So little of the money is not worth another round's training.
_CRUMBS = 0.05


def batch_size(experiment: Experiment, rates: Rates, usual: int, unanswered: int) -> int:
    """The next round's size: what is left of the budget or money, over the rounds left."""
    plan, done = experiment.plan, _reviewed(experiment)
    spent = total(one.effort for one in done)
    rounds_left = max((plan.rounds or USUAL_ROUNDS) - len(done), 1)
    sizes: list[float] = []
    if plan.budget:
        left = min(plan.budget - spent.items, unanswered)
        even = left / rounds_left if plan.rounds else (spent.items + left) / USUAL_ROUNDS
        sizes.append(min(plan.batch or even, left))
    if plan.max_cost and (pace := _pace(done, rates)):
        affordable = (plan.max_cost - cost_of(spent, rates)) / pace
        sizes.append(min(plan.batch or affordable / rounds_left, affordable))
    elif plan.max_cost:
        # Nobody knows yet what an item costs, and the first are the dearest.
        sizes.append(plan.batch or usual / 2)
    return max(min(math.ceil(min(sizes, default=plan.batch or usual)), unanswered), 1)


def reason_to_stop(experiment: Experiment, rates: Rates) -> Stop | None:
    """The limit that the loop has reached, or None if it may go on."""
    plan, done = experiment.plan, _reviewed(experiment)
    spent = total(one.effort for one in done)
    if plan.budget and spent.items >= plan.budget:
        return "budget"
    if plan.max_cost and done:
        left = plan.max_cost - cost_of(spent, rates)
        if left < max(_pace(done, rates), _CRUMBS * plan.max_cost) or done[-1].out_of_money:
            return "cost"
    unlimited = math.inf if plan.budget or plan.max_cost else USUAL_ROUNDS
    if len(done) >= (plan.rounds or unlimited):
        return "rounds"
    return "plateau" if plan.patience and done and done[-1].plateau else None


def _reviewed(experiment: Experiment) -> list[Round]:
    """Round 0 only trains the first student of shadow mode."""
    return [one for one in experiment.finished if one.number]


def _pace(done: list[Round], rates: Rates) -> float:
    """What an item cost in the last round that had any answers, or 0."""
    efforts = [one.effort for one in done if one.effort.items]
    return cost_of(efforts[-1], rates) / efforts[-1].items if efforts else 0
