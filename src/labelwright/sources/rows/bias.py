"""Measure whether a language model is swayed by an option's place or length, or a text's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labelwright.core.arrays import Ints
from labelwright.methods.intervals import Estimate, ratio

# Fewer rows than this may well all be of one class.
_FEWEST_ALIKE = 10


@dataclass(frozen=True)
class Bias:
    """How a language model's answers depend on the options' order and on length."""

    replies: int
    unparsed: int
    first_option: Estimate
    """The share of answers that name the option listed first."""
    by_chance: float
    """What that would be without position bias, since the rotation is blind to the class."""
    changed_with_order: Estimate
    """The share of rows whose answer changed with the order."""
    longest_option: Estimate
    """The share of answers that name the longest option. Its class may simply be common."""
    longest_class: str
    short_prompts: dict[str, float]
    """Each class's share of the answers, among the shorter half of the prompts."""
    long_prompts: dict[str, float]


def measure_bias(
    picks: Ints, firsts: Ints, lengths: Ints, names: Sequence[str], options: Sequence[str]
) -> Bias:
    """Measure the bias of a model's replies.

    `picks` and `firsts` are (rows, orders); a pick is -1 if unparsed and -2 if never given.
    """
    answered = picks >= 0
    answers = answered.sum(axis=1)
    compared = answers > 1
    changed = ((picks != picks.max(axis=1, keepdims=True)) & answered).any(axis=1)
    longest = max(range(len(options)), key=lambda number: len(options[number]))
    is_long = lengths > np.median(lengths)

    def shares(rows: Ints) -> dict[str, float]:
        counts = np.bincount(rows[rows >= 0], minlength=len(names))
        return {
            name: round(float(n / counts.sum()), 4)
            for name, n in zip(names, counts, strict=True)
            if n
        }

    return Bias(
        replies=int((picks >= -1).sum()),
        unparsed=int((picks == -1).sum()),
        first_option=ratio((picks == firsts).sum(axis=1), answers),
        by_chance=round(1 / len(names), 4),
        changed_with_order=ratio(changed, compared),
        longest_option=ratio((picks == longest).sum(axis=1), answers),
        longest_class=names[longest],
        short_prompts=shares(picks[~is_long]),
        long_prompts=shares(picks[is_long]),
    )


def bias_notes(source: str, bias: Bias, picks: Ints) -> list[str]:
    """Warnings about unreadable replies, position bias, and a model that gives only one class."""
    notes = []
    if bias.unparsed:
        notes.append(
            f"{source}: {bias.unparsed:,} of {bias.replies:,} replies name no single class, and "
            "count as abstentions. `labelwright explain ID` shows a row's replies."
        )
    rows, classes = int((picks >= 0).any(axis=1).sum()), bias.short_prompts | bias.long_prompts
    if len(classes) == 1 and rows >= _FEWEST_ALIKE:
        which = "rows" if rows == len(picks) else "rows on which it named a class"
        notes.append(
            f'{source} answered "{min(classes)}" for all {rows:,} {which}. Check its prompt and '
            "the classes' descriptions, or try a larger model."
        )
    first = bias.first_option
    if (
        first.low is not None
        and first.high is not None
        and not first.low <= bias.by_chance <= first.high
    ):
        notes.append(
            f"{source} is swayed by position: {first.estimate:.0%} of its answers name the first "
            f"option, where {bias.by_chance:.0%} would by chance."
        )
    return notes
