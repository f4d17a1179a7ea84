"""What `loop` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labelwright.cli.printing import counted, say, table
from labelwright.cli.summaries.common import say_notes, summary

if TYPE_CHECKING:
    from labelwright.active.loop.results import LoopResult
    from labelwright.store.loops import Score


@summary
def _(result: LoopResult) -> None:
    from labelwright.active.loop.results import ending

    if result.rounds:
        table(
            ["Round", "Answered", "Cost", "Pseudo-labels", "Validation", "Gold", "Promoted"],
            (
                [
                    *(one.round, one.labels, f"{one.cost:,.10g}", one.pseudo_labels),
                    *(_scored(one.validation), _scored(one.gold), "yes" if one.promoted else "no"),
                ]
                for one in result.rounds
            ),
        )
        _say_scores(result)
    if len(result.arms) > 1:
        table(
            ["Picks", "Seeds", "Answered", "Cost", f"Last {result.metric}", "Seed spread"],
            (
                [a.strategy, len(a.curves), round(a.labels), f"{a.cost:,.10g}", a.score, a.spread]
                for a in result.arms
            ),
        )
    say_notes(result.notes)
    say(ending(result), "bold")
    say(f"Report: {result.report}")


def _say_scores(result: LoopResult) -> None:
    noun, metric = result.noun, result.metric
    if checked := result.rounds[-1].validation:
        picks = counted(checked.items, f"randomly picked {noun}")
        say(f"Scores are {metric}, with 95% intervals. Validation is on {picks}.")
    for one in result.rounds:
        if verdict := one.shadow:
            say(
                f"Round {one.round}: on {counted(verdict.new.items, noun)} where they differed, "
                f"the new student scored {verdict.new.value:.2f} and the current source "
                f"{verdict.current.value:.2f}."
            )
    if result.cost_by_hand:
        say(f"The cost is {result.cost / result.cost_by_hand:.1%} of labelling everything by hand.")
    if result.gold:
        gold = counted(result.gold.items, f"gold {noun}")
        say(f"The last student's {metric} is {_scored(result.gold)} on {gold}.")
    elif result.student:
        say(f"The last student's {metric} is not measured, as there is no gold.")
    if result.student:
        role = "is now the source" if result.student_is_source else "is not the source"
        say(f"It is kept as {result.student}, and {role}.")


def _scored(score: Score | None) -> str | None:
    if score is None:
        return None
    interval = "" if score.low is None else f" ({score.low:.2f}-{score.high:.2f})"
    return f"{score.value:.3f}{interval}"
