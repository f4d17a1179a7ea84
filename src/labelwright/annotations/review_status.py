"""The state of review: the queue, each reviewer's record, and what the labels cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from labelwright.core.errors import listed
from labelwright.core.rates import Rates
from labelwright.methods.intervals import Estimate
from labelwright.store.answers import OPINIONS, SIMULATED, Answer
from labelwright.store.workspace import Workspace

_HOUR = 3600


@dataclass(frozen=True)
class TrackCounts:
    """How many tracks people have judged."""

    confirmed: int
    rejected: int
    boxes: int
    """Of the confirmed tracks."""
    set_aside: dict[str, int] = field(default_factory=dict)
    """By clip, the answers that are kept but not used, since it shows other frames."""

    def notes(self) -> list[str]:
        """A note that names the clips whose answers are set aside, if there are any."""
        return [set_aside_note(self.set_aside)] if self.set_aside else []


def set_aside_note(counts: Mapping[str, int]) -> str:
    """The note that names the clips whose reviewed tracks are set aside, with their counts."""
    clips = listed((f"{name} ({count})" for name, count in counts.items()), 5)
    return (
        f"Reviewed tracks are set aside because their clip shows other frames: {clips}. "
        "They apply again if the original footage is added back."
    )


@dataclass(frozen=True)
class ReviewerRecord:
    """One reviewer's work, and how many honeypots (`known_wrong`) they caught."""

    name: str
    simulated: bool
    items: int
    seconds: float
    known_wrong: int
    caught: int
    catch_rate: Estimate


@dataclass(frozen=True)
class ReviewStatus:
    """The counts of waiting, answered and disputed items, and each reviewer's record."""

    waiting: int
    answered: int
    gold: int
    disputed: int
    reviewers: list[ReviewerRecord]
    tracks: TrackCounts


@dataclass(frozen=True)
class Cost:
    """What the labels have cost in time and money. None means not measured.

    Only time on the review page counts, so simulated answers cost nothing."""

    verified: int
    seconds_per_verified: float | None
    drawn: int
    """Labels made by hand: boxes drawn, or rows answered with no suggestion."""
    seconds_per_drawn: float | None
    human_seconds: float
    machine_seconds: float
    accepted: int
    total: float | None
    """The total cost, at the rates in the settings."""
    per_accepted: float | None
    share_verified: float | None
    break_even: int | None
    """How many labels it takes for the pipeline to cost less than labelling by hand."""
    verdict: str


def review_status(workspace: Workspace, disputed: int, tracks: TrackCounts) -> ReviewStatus:
    """The state of review, with the label kind's own counts of disputes and tracks."""
    answers = workspace.answers.standing((*OPINIONS, "check", "skip", "track"))
    names = dict.fromkeys(answer.reviewer for answer in answers)
    return ReviewStatus(
        waiting=len(workspace.queues.waiting()),
        answered=len(workspace.answers.items()),
        gold=len(workspace.answers.items(only_gold=True)),
        disputed=disputed,
        reviewers=[_record(name, [a for a in answers if a.reviewer == name]) for name in names],
        tracks=tracks,
    )


def cost(workspace: Workspace, machine_seconds: float, accepted: int, labels: int) -> Cost:
    """What the labels have cost so far.

    `labels` counts the machine's in the default export; `accepted` includes people's.
    """
    rates = workspace.file.settings.rates
    answers = workspace.answers.standing((*OPINIONS, "check", "skip", "track"))
    timed = [answer for answer in answers if answer.seconds]
    verified, drawn = sum(a.opinion.verified for a in timed), sum(map(_drawn, timed))
    per_verified, per_drawn = _paces(timed)
    human_seconds = _seconds(timed) + rates.setup_hours * _HOUR
    total = None
    if rates.human_per_hour is not None:
        total = human_seconds * rates.human_per_hour + machine_seconds * rates.machine_per_hour
        total /= _HOUR
    gold = set(workspace.answers.items(only_gold=True))
    share = min(verified / labels, 1.0) if labels else None
    fixed = _fixed_seconds(rates, machine_seconds, _seconds([a for a in timed if a.item in gold]))
    break_even, verdict = _break_even(fixed, per_drawn, share, per_verified)
    return Cost(
        verified=verified,
        seconds_per_verified=_rounded(per_verified, 2),
        drawn=drawn,
        seconds_per_drawn=_rounded(per_drawn, 2),
        human_seconds=round(human_seconds, 1),
        machine_seconds=machine_seconds,
        accepted=accepted,
        total=_rounded(total, 4),
        per_accepted=round(total / accepted, 6) if total is not None and accepted else None,
        share_verified=_rounded(share, 4),
        break_even=break_even,
        verdict=verdict,
    )


def _record(name: str, answers: Sequence[Answer]) -> ReviewerRecord:
    checks = [a.opinion.caught for a in answers if a.opinion.caught is not None]
    rate = Estimate(None, None, None)
    if checks:
        from scipy.stats import binomtest

        bounds = binomtest(sum(checks), len(checks)).proportion_ci()
        rate = Estimate(*(round(float(v), 4) for v in (sum(checks) / len(checks), *bounds)))
    return ReviewerRecord(
        name=name,
        simulated=all(answer.origin == SIMULATED for answer in answers),
        items=len({answer.item for answer in answers if answer.kind in (*OPINIONS, "track")}),
        seconds=round(_seconds(answers), 1),
        known_wrong=len(checks),
        caught=sum(checks),
        catch_rate=rate,
    )


def _drawn(answer: Answer) -> int:
    opinion = answer.opinion
    by_hand = bool(opinion.row_classes) and not opinion.verified
    return by_hand + sum(mark.drawn for mark in opinion.boxes)


def _paces(timed: Sequence[Answer]) -> tuple[float | None, float | None]:
    """Seconds a verified and a drawn label. Verifying is timed where nothing was drawn."""
    verifying = [a for a in timed if a.opinion.verified and not _drawn(a)]
    per_verified = None
    if verifying:
        per_verified = _seconds(verifying) / sum(a.opinion.verified for a in verifying)
    drawing = [a for a in timed if _drawn(a) and (per_verified or not a.opinion.verified)]
    left = _seconds(drawing) - sum(a.opinion.verified for a in drawing) * (per_verified or 0)
    return per_verified, left / sum(map(_drawn, drawing)) if left > 0 else None


def _fixed_seconds(rates: Rates, machine_seconds: float, gold_seconds: float) -> float:
    """Setting up, labelling gold and machine time, all in seconds of a person's pay."""
    exchange = rates.machine_per_hour / rates.human_per_hour if rates.human_per_hour else 0
    return rates.setup_hours * _HOUR + gold_seconds + machine_seconds * exchange


def _break_even(
    fixed: float, by_hand: float | None, share: float | None, per_verified: float | None
) -> tuple[int | None, str]:
    if by_hand is None or share is None or per_verified is None:
        return None, "not measured: verify some labels and make some by hand in `review`"
    saved = by_hand - share * per_verified
    if saved <= 0:
        return None, "never, as verifying a label takes as long as making it by hand"
    if not fixed:
        return 0, "from the first label, with no fixed cost given (see `rates.setup_hours`)"
    volume = int(-(-fixed // saved))
    return volume, f"from {volume:,} labels on, with {share:.0%} of them verified"


def _seconds(answers: Sequence[Answer]) -> float:
    return sum(answer.seconds or 0 for answer in answers)


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
