"""From what hindsight found to labels, and to the tracker's claims."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.core.evidence import CLAIMS
from labelwright.core.labels import (
    ACCEPTED,
    CHECKS,
    FAILED,
    LABELS,
    PASSED,
    REASONS,
    REJECTED,
    UNCHECKED,
    UNRESOLVED,
    UNSURE,
)
from labelwright.core.policy import Policy
from labelwright.core.tables import conformed

TRACKER = "tracker"
# What a frame says of its own box, which no other frame can overrule.
_INHERITED = [reason for reason, (check, _) in REASONS.items() if check in ("boundary", "count")]
_INHERITED += ["verifier_disagrees", "verifier_failed", "verifier_other_class"]
_FROM_THE_FRAME = ("detector_score", "alternatives", "verifier_claim", "mask", "text")


@dataclass(frozen=True)
class Rules:
    policy: Policy
    thresholds: Mapping[str, float]
    required: Collection[str]


def decide(found: pl.DataFrame, per_frame: pl.DataFrame, rules: Rules) -> pl.DataFrame:
    """LABELS from `findings` with their `item`, and the per-frame labels of those items.

    A box takes its track's score, on the scale of its class's threshold. Per-frame labels that the
    tracker was not given stay as they are.
    """
    own = per_frame.select("item", "claim", "reasons", "boundary_check", *_FROM_THE_FRAME)
    threshold = pl.col("class").replace_strict(rules.thresholds, return_dtype=pl.Float32)
    odds = pl.col("odds").exp() * threshold.clip(1e-3) / (1 - threshold).clip(1e-3)
    score, keep, policy = pl.col("score"), pl.col("keep"), rules.policy
    rows = found.join(own, on=["item", "claim"], how="left").with_columns(
        pl.col("reasons", "alternatives").fill_null([]),
        score=(odds / (1 + odds)).cast(pl.Float32),
        name="class",
    )
    had = pl.col("reasons").list.contains
    rows = rows.with_columns(
        *(had(reason).alias(reason) for reason in _INHERITED),
        unlikely=~keep & (score < policy.reject),
        unconfirmed=keep & (score < policy.accept) & (policy.precision is None),
        # Until `certifying` has tested them.
        uncertified=keep & (policy.precision is not None),
    )
    given = [reason for reason in REASONS if reason in rows.columns]
    rejected = pl.any_horizontal("unlikely", "flicker", "in_no_track")

    def outcome(check: str) -> pl.Expr:
        doubts = [pl.col(one) for one in given if REASONS[one][0] == check] or [pl.lit(False)]
        otherwise = pl.col("boundary_check") if check == "boundary" else pl.lit(PASSED)
        return (
            pl.when(rejected & (check == "existence"))
            .then(pl.lit(FAILED))
            .when(pl.any_horizontal(doubts))
            .then(pl.lit(UNSURE))
            .otherwise(otherwise.fill_null(UNCHECKED))
        )

    rows = rows.with_columns(outcome(check).alias(f"{check}_check") for check in CHECKS)
    passed = pl.all_horizontal(keep, *(pl.col(f"{c}_check") == PASSED for c in rules.required))
    labels = rows.with_columns(
        state=pl.when(rejected)
        .then(pl.lit(REJECTED))
        .when(passed)
        .then(pl.lit(ACCEPTED))
        .otherwise(pl.lit(UNRESOLVED)),
        reasons=pl.concat_list(pl.when(r).then(pl.lit(r)) for r in given).list.drop_nulls(),
    )
    untouched = per_frame.join(found, on=["item", "claim"], how="anti")
    return (
        pl.concat([conformed(labels, LABELS), untouched])
        .sort("item", "score", "track", "claim", descending=[False, True, False, False])
        .with_columns(label=pl.int_range(pl.len(), dtype=pl.Int32).over("item"))
    )


def claims_of(labels: pl.DataFrame) -> pl.DataFrame:
    """The tracker's claim on each box of a track, `about` the detection that it started from."""
    claims = labels.filter(pl.col("track").is_not_null()).select(
        *("item", "class", "score", *CORNERS, "track", "box3d"), claim="label", about="claim"
    )
    return whole_view_claims(claims, TRACKER)


def whole_view_claims(claims: pl.DataFrame, source: str) -> pl.DataFrame:
    rest = {"source": pl.lit(source), "view": pl.lit(0, pl.Int16), "cut": pl.lit(False)}
    return conformed(claims.with_columns(**rest), CLAIMS)
