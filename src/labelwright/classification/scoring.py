"""Score labels on rows against gold. Rows of one group count as one unit of the sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.labels import ACCEPTED
from labelwright.methods.intervals import Estimate, ratio, unit_sums


@dataclass(frozen=True)
class RowScores:
    gold: int
    """The gold rows that were scored."""
    labelled: int
    """Those of them that have a label."""
    precision: Estimate
    """The share of labels that are right."""
    recall: Estimate
    """The share of gold rows that have the right label. A row with none is a miss."""
    accepted_precision: Estimate
    macro_f1: float | None
    by_class: dict[str, dict[str, Any]]
    confusion: list[list[int]]
    """Gold classes down, and labels across; the last column is for no label."""


def score(rows: pl.DataFrame, names: list[str]) -> RowScores:
    """`rows` has `truth`, `label`, `state` and `unit`."""
    truth, label = (
        rows[c]
        .replace_strict(names, range(len(names)), default=len(names), return_dtype=pl.Int64)
        .fill_null(len(names))
        .to_numpy()
        for c in ("truth", "label")
    )
    units, accepted = rows["unit"].to_numpy(), (rows["state"] == ACCEPTED).to_numpy()
    right, labelled = truth == label, label < len(names)

    def share(among: Any) -> Estimate:
        sums = unit_sums(np.stack([right[among], np.ones(among.sum())], axis=1), units[among])
        return ratio(sums[:, 0], sums[:, 1])

    confusion = np.zeros((len(names), len(names) + 1), int)
    np.add.at(confusion, (truth, label), 1)
    sizes = confusion.sum(axis=1) + confusion.sum(axis=0)[:-1]
    f1 = 2 * confusion.diagonal() / sizes.clip(1)
    return RowScores(
        gold=rows.height,
        labelled=int(labelled.sum()),
        precision=share(labelled),
        recall=share(np.ones(rows.height, bool)),
        accepted_precision=share(accepted),
        macro_f1=round(float(f1[sizes > 0].mean()), 4) if rows.height else None,
        by_class={
            name: {
                "gold": int(confusion[number].sum()),
                "precision": share(label == number),
                "recall": share(truth == number),
                "f1": round(float(f1[number]), 4) if sizes[number] else None,
            }
            for number, name in enumerate(names)
        },
        confusion=confusion.tolist(),
    )


def scorable(labels: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """The gold rows on which a run can be scored fairly. `notes` is told of the others."""
    gold = labels.filter(pl.col("truth").is_not_null())
    unseen = pl.col("reason") == "not_in_run"
    for left_out, why in (
        (pl.col("taught"), "their labels taught the run or its student. Label and train again"),
        (unseen, "they were added after the run. Run `labelwright label`"),
    ):
        if count := gold.filter(left_out).height:
            notes.append(f"{count:,} gold rows are not scored, as {why}.")
    return gold.filter(~pl.col("taught") & ~unseen)
