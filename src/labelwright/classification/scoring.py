"""Score labels on rows against gold. Rows of one group count as one unit of the sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.labels import ACCEPTED
from labelwright.methods.intervals import Estimate, proportion
from labelwright.methods.scoring import PrecisionRecall, estimates


@dataclass(frozen=True)
class RowScores(PrecisionRecall):
    """The scores of a run's labels on gold rows. A row with no label is a miss."""

    gold: int
    """The gold rows that were scored."""
    labelled: int
    """Those of them that have a label."""
    accepted_precision: Estimate
    macro_f1: float | None
    by_class: dict[str, dict[str, Any]]
    confusion: list[list[int]]
    """Gold classes down, and labels across; the last column is for no label."""


def score(rows: pl.DataFrame, names: list[str]) -> RowScores:
    """The scores of `rows`, a table with `truth`, `label`, `state` and `unit`."""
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
        return proportion(right[among], units[among])

    confusion = np.zeros((len(names), len(names) + 1), int)
    np.add.at(confusion, (truth, label), 1)
    sizes = confusion.sum(axis=1) + confusion.sum(axis=0)[:-1]
    f1 = 2 * confusion.diagonal() / sizes.clip(1)
    return RowScores(
        gold=rows.height,
        labelled=int(labelled.sum()),
        **vars(estimates(np.column_stack([right, labelled & ~right, np.ones_like(right)]), units)),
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
    gold = labels.filter(pl.col("truth").is_not_null(), ~pl.col("excluded"))
    unseen = pl.col("reason") == "not_in_run"
    for left_out, why in (
        (pl.col("taught"), "the run or its student was trained on them. Label and train again"),
        (unseen, "they were added after the run. Run `labelwright label`"),
    ):
        if count := gold.filter(left_out).height:
            notes.append(f"{count:,} gold rows are not scored, as {why}.")
    return gold.filter(~pl.col("taught") & ~unseen)
