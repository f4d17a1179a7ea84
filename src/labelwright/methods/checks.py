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

NOT_SEGMENTED = ~pl.any_horizontal("outlined", "mask_disagrees", "refiner_failed", "cut_by_tile")
"""Whether nothing is known of a candidate's boundary."""


def required_checks(policy: Policy, roles: Collection[str]) -> tuple[str, ...]:
    """The checks that a box must pass to be accepted, in a run whose sources have these roles."""
    if policy.require is not None:
        needed = ("existence",) if policy.precision is not None else ()
        return tuple(dict.fromkeys((*needed, *policy.require)))
    if policy.precision is not None:
        # The test itself counts a loose box, a part or a crowd as wrong.
        return ("existence", "class", "granularity")
    return tuple(check for check in CHECKS if check != "boundary" or "refiner" in roles)


def is_rejected(thresholds: Mapping[str, float], policy: Policy) -> pl.Expr:
    """Whether a model's candidate scores too low to be an object."""
    return pl.col("score") < _of_class(thresholds).clip(upper_bound=policy.reject)


def decide(
    candidates: pl.DataFrame,
    thresholds: Mapping[str, float],
    policy: Policy,
    required: Collection[str],
    certified: Mapping[str, float] | None = None,
    not_understood: Collection[str] = (),
) -> pl.DataFrame:
    """Give each candidate its checks, reasons and state, as a LABELS table.

    An accepted box is always kept and a rejected one never, whatever the thresholds.

    A candidate has a column for each of the REASONS that some step found, and may have its own
    `threshold`, a step's best guess in `keep`, and `imported` if it is another program's box.
    Under a target precision, `certified` has the score from which each class is accepted, if any.
    It changes no box's `keep`. No model's box of a class that is `not_understood` is kept.
    """
    flags = (*REASONS, "outlined", "imported")
    unset = {"threshold": pl.Float32, "keep": pl.Boolean, **dict.fromkeys(flags, pl.Boolean)}
    table = candidates.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in unset.items() if name not in candidates
    ).with_columns(
        pl.col(flags).fill_null(False),
        guessed=pl.col("keep").is_not_null(),
        likely=pl.col("keep").fill_null(
            pl.col("score") >= pl.col("threshold").fill_null(_of_class(thresholds))
        ),
    )
    score, likely, imported = pl.col("score"), pl.col("likely"), pl.col("imported")
    if not_understood:
        guessing = pl.col("class").is_in(not_understood) & ~imported
        table = table.with_columns(not_understood=guessing, likely=likely & ~guessing)
    # The box for a field that nobody could place marks an unknown: never an object, nor none.
    is_unknown = pl.col("unlocated")
    unlikely = ~is_unknown & ~likely & (score < policy.reject)
    accept, has_target = pl.lit(policy.accept, pl.Float32), policy.precision is not None
    if has_target:
        levels = {name: (certified or {}).get(name, math.inf) for name in thresholds}
        accept = pl.when(imported).then(math.inf).otherwise(_of_class(levels))
    # A step that turns a box down gives its own reason.
    doubted = ~unlikely & pl.when(likely).then(score < accept).otherwise(~pl.col("guessed"))
    table = table.with_columns(
        unlikely=unlikely,
        rejected=unlikely | pl.col("flicker") | pl.col("in_no_track"),
        unconfirmed=doubted & (not has_target),
        uncertified=doubted & has_target,
        # A cut box is at best part of its object, which a run with no refiner must not accept.
        part_of_one=pl.col("part_of_one") | pl.col("cut_by_tile"),
    )
    table = table.with_columns(_outcome(check).alias(f"{check}_check") for check in CHECKS)
    # Nothing segments another program's boxes.
    passes = {check: pl.col(f"{check}_check") == PASSED for check in CHECKS}
    passes["boundary"] |= imported
    passed = pl.all_horizontal(likely, *(passes[check] for check in required))
    if "boundary" in required:
        is_own = ~pl.any_horizontal("unlikely", "guessed", imported)
        table = table.with_columns(not_outlined=pl.col("not_outlined") | (is_own & NOT_SEGMENTED))
    return table.with_columns(
        state=pl.when("rejected")
        .then(pl.lit(REJECTED))
        .when(passed)
        .then(pl.lit(ACCEPTED))
        .otherwise(pl.lit(UNRESOLVED)),
        keep=~is_unknown & likely,
        reasons=_reasons(table),
    ).pipe(conformed, LABELS)


def _of_class(values: Mapping[str, float]) -> pl.Expr:
    return pl.col("class").replace_strict(dict(values), return_dtype=pl.Float32)


def _outcome(check: str) -> pl.Expr:
    doubts = [reason for reason, (owner, _) in REASONS.items() if owner == check]
    checked = pl.when(pl.col("outlined") if check == "boundary" else True)
    return (
        pl.when(pl.col("rejected") & (check == "existence"))
        .then(pl.lit(FAILED))
        .when(pl.any_horizontal(doubts))
        .then(pl.lit(UNSURE))
        .otherwise(checked.then(pl.lit(PASSED)).otherwise(pl.lit(UNCHECKED)))
    )


def _reasons(flags: pl.DataFrame) -> pl.Series:
    """Each row's list. Few lists differ, so each is built once."""
    bits = (pl.col(reason).cast(pl.Int64) * 2**bit for bit, reason in enumerate(REASONS))
    codes = flags.select(pl.sum_horizontal(bits)).to_series()
    kinds = codes.unique().sort()
    lists = [[name for bit, name in enumerate(REASONS) if kind >> bit & 1] for kind in kinds]
    return pl.Series(lists, dtype=LABELS["reasons"]).gather(kinds.search_sorted(codes))
