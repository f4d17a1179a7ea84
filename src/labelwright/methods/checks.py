"""The five checks, and the state that they give each candidate."""

import math
from collections.abc import Collection, Mapping

import polars as pl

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


def required_checks(policy: Policy, roles: Collection[str]) -> tuple[str, ...]:
    if policy.require is not None:
        needed = ("existence",) if policy.precision is not None else ()
        return tuple(dict.fromkeys((*needed, *policy.require)))
    if policy.precision is not None:
        # The test itself counts a loose box, a part or a crowd as wrong.
        return ("existence", "class", "granularity")
    return tuple(check for check in CHECKS if check != "boundary" or "refiner" in roles)


def decide(
    candidates: pl.DataFrame,
    thresholds: Mapping[str, float],
    policy: Policy,
    required: Collection[str],
    certified: Mapping[str, float] | None = None,
) -> pl.DataFrame:
    """Labels. An accepted box is always kept and a rejected one never, whatever the thresholds.

    Under a target precision, `certified` has the score from which each class is accepted, if any.
    It changes no box's `keep`.
    """
    score = pl.col("score")
    threshold = pl.col("class").replace_strict(dict(thresholds), return_dtype=pl.Float32)
    # The box for a field that nobody could place marks an unknown: never an object, nor none.
    is_unknown = pl.col("unlocated") if "unlocated" in candidates.columns else pl.lit(False)
    unlikely = ~is_unknown & (
        score < pl.min_horizontal(threshold, pl.lit(policy.reject, pl.Float32))
    )
    accept, has_target = pl.lit(policy.accept, pl.Float32), policy.precision is not None
    if has_target:
        levels = {name: (certified or {}).get(name, math.inf) for name in thresholds}
        accept = pl.col("class").replace_strict(levels, return_dtype=pl.Float32)
    doubted = ~unlikely & (score < pl.max_horizontal(threshold, accept))
    table = candidates.with_columns(
        (pl.lit(False).alias(reason) for reason in REASONS if reason not in candidates.columns),
    ).with_columns(
        unlikely=unlikely,
        unconfirmed=doubted & (not has_target),
        uncertified=doubted & has_target,
        not_outlined=pl.lit(False),
        # A cut box is at best part of its object, which a run with no refiner must not accept.
        part_of_one=pl.col("part_of_one") | pl.col("cut_by_tile"),
    )

    def outcome(check: str) -> pl.Expr:
        doubts = [reason for reason, (owner, _) in REASONS.items() if owner == check]
        settled = pl.when(pl.col("outlined") if check == "boundary" else True)
        return (
            pl.when(pl.col("unlikely") & (check == "existence"))
            .then(pl.lit(FAILED))
            .when(pl.any_horizontal(doubts))
            .then(pl.lit(UNSURE))
            .otherwise(settled.then(pl.lit(PASSED)).otherwise(pl.lit(UNCHECKED)))
        )

    table = table.with_columns(outcome(check).alias(f"{check}_check") for check in CHECKS)
    passed = pl.all_horizontal(
        score >= threshold, *(pl.col(f"{check}_check") == PASSED for check in required)
    )
    never_outlined = (pl.col("boundary_check") == UNCHECKED) & ("boundary" in required)
    table = table.with_columns(not_outlined=never_outlined & ~pl.col("unlikely"))
    return table.with_columns(
        state=pl.when("unlikely")
        .then(pl.lit(REJECTED))
        .when(passed)
        .then(pl.lit(ACCEPTED))
        .otherwise(pl.lit(UNRESOLVED)),
        keep=~is_unknown & (score >= threshold),
        reasons=_reasons(table),
    ).pipe(conformed, LABELS)


def _reasons(flags: pl.DataFrame) -> pl.Series:
    """Each row's list. Few lists differ, so each is built once."""
    bits = (pl.col(reason).cast(pl.Int64) * 2**bit for bit, reason in enumerate(REASONS))
    codes = flags.select(pl.sum_horizontal(bits)).to_series()
    kinds = codes.unique().sort()
    lists = [[name for bit, name in enumerate(REASONS) if kind >> bit & 1] for kind in kinds]
    return pl.Series(lists, dtype=LABELS["reasons"]).gather(kinds.search_sorted(codes))
