"""From votes to labels: fit the label model, fill gaps with the student, and decide each state."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats
from labelwright.core.class_names import NO_CLASS, ClassNames
from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.methods.certification import certify
from labelwright.store.workspace import Workspace
from labelwright.workflows.rows.contents import units
from labelwright.workflows.rows.labels import (
    CLASS_REMOVED,
    FAILED,
    STUDENT,
    UNLABELLED,
    VOTES,
    as_labels,
    without_label,
)
from labelwright.workflows.rows.likeness import likeness_of
from labelwright.workflows.rows.roles import Roles
from labelwright.workflows.rows.voting import Poll

if TYPE_CHECKING:
    from labelwright.methods.label_models import LabelModel


@dataclass(frozen=True)
class Resolved:
    labels: pl.DataFrame
    model: "LabelModel | None"
    """None where nobody voted."""
    features: list[str]
    """The kinds that the label model used."""
    certificate: dict[str, Any] | None
    notes: list[str]


def resolve(
    workspace: Workspace,
    rows: pl.DataFrame,
    people: pl.DataFrame,
    roles: Roles,
    poll: Poll,
    progress: Progress,
) -> Resolved:
    policy, classes = workspace.file.settings.policy, ClassNames(workspace.ontology())
    voted, gold = poll.rows_in(poll.claims), people["gold"].to_numpy()
    human = classes.numbers(people["human"], "A human label")
    taught = roles.teaching & (voted | bool(poll.shares))
    shares = np.full((rows.height, len(classes.names)), np.nan)
    model, likeness, notes = None, None, []
    if voted.any():
        from labelwright.methods.label_models import LabelModel

        fitted = ~gold
        if (voted & gold).sum() > (voted & ~gold).sum():
            fitted = np.ones(rows.height, bool)
            notes.append(
                "Most rows with a vote are gold, so the label model saw their votes too. "
                "It never sees their labels."
            )
        likeness = likeness_of(workspace, rows, voted, fitted, progress)
        model = LabelModel(len(classes.names)).fit(
            poll.votes(fitted),
            np.where(taught & voted, human, NO_CLASS)[fitted],
            features=likeness.matrix[fitted] if likeness else None,
            families=[card.family for card in poll.cards],
        )
        shares[voted] = model.predict_proba(poll.votes(voted))
        if likeness:
            alike = likeness.described
            shares[alike] = model.predict_proba(poll.votes(alike), features=likeness.matrix[alike])
            notes.append(f"Similar rows were weighed too, by {' and '.join(likeness.kinds)}.")
    # A vote has lost how sure its source was. With no other vote to weigh, that is all there is.
    for source, own in poll.shares.items():
        alone = poll.lone_votes(source)
        shares[alone] = own[alone]

    threshold, certificate = policy.accept, None
    if policy.precision is not None:
        truth = np.where(gold, classes.numbers(people["truth"], "A gold label"), human)
        sample = roles.held_out & voted
        found = certify(
            shares[sample].max(axis=1),
            shares[sample].argmax(axis=1) == truth[sample],
            units(rows)[sample],
            policy.precision,
        )
        threshold = np.inf if found.threshold is None else found.threshold
        certificate = asdict(found)
    reasons = ("likely", "unsure") if certificate is None else ("certified", "uncertified")
    labels = _decided(shares, classes.names, threshold, reasons, VOTES)
    failed = pl.Series(poll.rows_in(poll.failures))

    def without_vote(after_failure: str, otherwise: str) -> pl.Expr:
        return pl.when(failed).then(pl.lit(after_failure)).otherwise(pl.lit(otherwise))

    labels = labels.with_columns(
        rows["id"],
        pl.col("state").fill_null(without_vote(FAILED, UNLABELLED)),
        pl.col("reason").fill_null(without_vote("no_vote_and_failure", "no_vote")),
        taught=taught,
    )
    removed = np.isin(np.arange(rows.height), poll.class_removed)
    labels = without_label(labels, pl.lit(pl.Series(removed)), classes.names)
    return Resolved(labels, model, likeness.kinds if likeness else [], certificate, notes)


def filled(
    labels: pl.DataFrame, shares: Floats, taught: Bools, names: list[str], policy: Policy
) -> pl.DataFrame:
    """The student's (N, K) `shares` label the rows that have no vote, where they are not NaN.

    It never votes against the sources: it learnt from them, so its agreement would say nothing.
    """
    if policy.precision is None:
        guesses = _decided(shares, names, policy.accept, ("likely", "unsure"), STUDENT)
    else:
        guesses = _decided(shares, names, np.inf, ("certified", "uncertified"), STUDENT)
    fills = labels["origin"].ne_missing(VOTES) & guesses["label"].is_not_null()
    fills &= labels["reason"].ne_missing(CLASS_REMOVED)
    return labels.with_columns(
        *(column.zip_with(fills, labels[column.name]) for column in guesses),
        taught=pl.Series(taught).zip_with(fills, labels["taught"]),
    )


def certificate_note(certificate: dict[str, Any]) -> str:
    target, threshold = certificate["target"], certificate["threshold"]
    if threshold is not None:
        return (
            f"Precision {target:g} is certified, at 95% confidence, for labels with a probability "
            f"of {threshold:.3f} or more, on {certificate['labels']:,} human labels."
        )
    more = certificate["more_units"]
    remedy = f"Review about {more:,} more: `labelwright pick --strategy random --budget {more}`."
    return (
        f"Precision {target:g} cannot be certified on {certificate['units']:,} randomly picked "
        "human labels, so no machine label is accepted. "
        + (remedy if more else "Lower the target, or improve the sources.")
    )


def _decided(
    shares: Floats, names: list[str], threshold: float, reasons: tuple[str, str], origin: str
) -> pl.DataFrame:
    passes = pl.col("score") >= threshold
    return as_labels(shares, names).with_columns(
        state=pl.when(passes).then(pl.lit(ACCEPTED)).when(~passes).then(pl.lit(UNRESOLVED)),
        reason=pl.when(passes).then(pl.lit(reasons[0])).when(~passes).then(pl.lit(reasons[1])),
        origin=pl.when(passes.is_not_null()).then(pl.lit(origin)),
    )
