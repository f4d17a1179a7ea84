"""What people's answers cost, in the units of `rates.drawn` and `rates.verified`."""

from collections.abc import Iterable

from labelwright.core.rates import Rates
from labelwright.store.answers import Answer, Opinion
from labelwright.store.loops import Effort


def effort_of(answers: Iterable[Answer]) -> Effort:
    answers = list(answers)
    return Effort(
        items=len({answer.item for answer in answers}),
        drawn=sum(_drawn(answer.opinion) for answer in answers),
        verified=sum(answer.opinion.verified for answer in answers),
    )


def total(efforts: Iterable[Effort]) -> Effort:
    counts = [effort.model_dump() for effort in efforts]
    return Effort(**{name: sum(one[name] for one in counts) for name in Effort.model_fields})


def cost_of(effort: Effort, rates: Rates) -> float:
    return effort.drawn * rates.drawn + effort.verified * rates.verified


def _drawn(opinion: Opinion) -> int:
    """An answer that judged no suggestion, as one from a file, was made wholly by hand."""
    if opinion.verified:
        return sum(mark.drawn for mark in opinion.boxes)
    return len(opinion.boxes) + (opinion.label is not None)
