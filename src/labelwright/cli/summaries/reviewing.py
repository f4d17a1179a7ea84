"""What `pick` and `review` print."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from labelwright.annotations.next_steps import Step
from labelwright.cli.printing import counted, say, say_some, table
from labelwright.cli.summaries.common import interval, say_notes, summary
from labelwright.core.errors import listed
from labelwright.store.answers import SIMULATED

if TYPE_CHECKING:
    from labelwright.active.picking.pick import PickResult
    from labelwright.annotations.recording import AnswersResult
    from labelwright.annotations.review_status import Cost, ReviewStatus
    from labelwright.detection.review.send import SendResult
    from labelwright.review.server import ReviewServer


@summary
def _pick(result: PickResult) -> None:
    if result.items:
        ways = listed(f"{count} {how}" for how, count in Counter(result.how).most_common())
        each = f", each for {result.overlap} reviewers" if result.overlap > 1 else ""
        say(f"Queued {counted(len(result.items), 'item')} ({ways}){each}.", "bold")
        say_some(result.items)
    if result.items and result.gold:
        say("They are shown blind, and their answers are gold: never exported or trained on.")
    say_notes(result.notes)


@summary
def _serving(result: ReviewServer) -> None:
    say(f"Review at {result.url}", "bold")
    waiting = (
        f"{counted(result.waiting, 'item')} waiting" if result.waiting else "Nothing is queued"
    )
    say(f"{waiting}. Answers are saved as they are given; Ctrl+C stops the server.")


@summary
def _sent(result: SendResult) -> Step:
    from labelwright.detection.review.send import CVAT

    say(
        f"Wrote {counted(result.pictures, 'image')} ({result.blind:,} blind) and "
        f"{counted(result.boxes, 'suggested box')} to {result.out}.",
        "bold",
    )
    say(f"In {'CVAT' if result.format == CVAT else 'Label Studio'} (also in README.txt):")
    for number, step in enumerate(result.steps, 1):
        say(f"{number}. {step}")
    return Step("labelwright review --receive EXPORTED_FILE", "bring the answers back")


@summary
def _answers(result: AnswersResult) -> None:
    boxes = f" with {counted(result.boxes, 'box')}" if result.boxes else ""
    gold = f" Gold answers: {result.gold:,}." if result.gold else ""
    say(
        f"Recorded {counted(result.answered, 'answer')} ({result.origin}){boxes}.{gold} "
        f"{counted(result.waiting, 'item')} still waiting."
    )
    say_notes(result.notes)


def say_review(review: ReviewStatus, cost: Cost) -> None:
    """Print the part of `status` that is about reviewers and their cost."""
    if review.waiting or review.reviewers:
        say(
            f"Review: {review.answered:,} answered ({review.gold:,} gold), {review.waiting:,} "
            f"waiting, {review.disputed:,} disputed."
        )
    if (tracks := review.tracks).confirmed or tracks.rejected:
        say(
            f"Tracks: {tracks.confirmed:,} confirmed ({counted(tracks.boxes, 'box')}), "
            f"{tracks.rejected:,} rejected."
        )
    say_notes(tracks.notes())
    if review.reviewers:
        rows = (
            (
                one.name + (" (simulated)" if one.simulated and one.name != SIMULATED else ""),
                *(one.items, f"{one.seconds / 60:,.1f}", f"{one.caught} of {one.known_wrong}"),
                interval(one.catch_rate),
            )
            for one in review.reviewers
        )
        table(("reviewer", "items", "minutes", "honeypots caught", "catch rate"), rows)
    if not cost.human_seconds and cost.total is None:
        say("Cost per label: not measured, as nobody has used the review page yet.")
        return
    say(
        f"Time to verify a label: {_pace(cost.seconds_per_verified, cost.verified)}. "
        f"Time to make one by hand: {_pace(cost.seconds_per_drawn, cost.drawn)}."
    )
    if cost.total is None:
        say("Cost per label: give `rates.human_per_hour` in labelwright.yaml to see it.")
    else:
        labels = counted(cost.accepted, "accepted label")
        each = "" if cost.per_accepted is None else f", or {cost.per_accepted:.4f} each"
        say(f"At your rates: {cost.total:,.2f} for {labels}{each}.")
    say(f"Cheaper than labelling by hand: {cost.verdict}.")


def _pace(seconds: float | None, labels: int) -> str:
    return "not measured" if seconds is None else f"{seconds:.1f} s (mean of {labels:,})"
