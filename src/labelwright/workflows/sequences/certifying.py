"""Under a target precision, test the labels as tracking left them, and accept by that test."""

from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from labelwright.core.labels import ACCEPTED, PASSED, REASONS, UNRESOLVED, UNSURE
from labelwright.engine.certifying import certificate, certified_scores
from labelwright.engine.teaching import Teaching
from labelwright.store.runs import Draft

_DOUBTS = [reason for reason, (check, _) in REASONS.items() if check == "existence"]


def certify(draft: Draft, manifest: Mapping[str, Any], teaching: Teaching) -> dict[str, Any]:
    """The certificate. The per-frame one is void, since boxes have moved and been scored anew."""
    policy, classes = manifest["policy"], manifest["coverage"]["classes"]
    answered = set(draft.answered())
    test = [one for one in teaching.test if one.item.id in answered]
    found = draft.scan("labels").filter(pl.col("item").is_in([one.item.id for one in test]))
    labels = _accepted(found.collect(), dict.fromkeys(classes, 0.0), policy["require"])
    record = certificate(labels, test, teaching, classes, policy["precision"])
    for number, part in enumerate(draft.parts("labels")):
        draft.rewrite(
            "labels", number, _accepted(part, certified_scores(record), policy["require"])
        )
    return record


def _accepted(
    labels: pl.DataFrame, levels: Mapping[str, float], required: Collection[str]
) -> pl.DataFrame:
    """With each class certified from its level, if it has one. Only kept labels change."""
    level = pl.col("class").replace_strict(dict(levels), default=None, return_dtype=pl.Float32)
    others = pl.col("reasons").list.eval(pl.element().filter(pl.element() != "uncertified"))
    reasons = (
        pl.when(pl.col("score") >= level)
        .then(others)
        .otherwise(pl.concat_list(pl.lit("uncertified"), others))
    )
    doubted = pl.col("reasons").list.eval(pl.element().is_in(_DOUBTS)).list.any()
    passed = pl.all_horizontal(pl.col(f"{check}_check") == PASSED for check in required)
    for name, value in (
        ("reasons", reasons),
        ("existence_check", pl.when(doubted).then(pl.lit(UNSURE)).otherwise(pl.lit(PASSED))),
        ("state", pl.when(passed).then(pl.lit(ACCEPTED)).otherwise(pl.lit(UNRESOLVED))),
    ):
        labels = labels.with_columns(pl.when("keep").then(value).otherwise(name).alias(name))
    return labels
