"""Score labels on rows against gold. Rows of one group count as one unit of the sample."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from labelwright.classification.presence import ABSENT, PRESENT, classes_in, presence
from labelwright.core.arrays import Bools, Floats
from labelwright.core.labels import ACCEPTED
from labelwright.methods.intervals import Estimate, proportion, ratio, unit_sums
from labelwright.methods.scoring import PrecisionRecall, estimates


@dataclass(frozen=True)
class RowScores(PrecisionRecall):
    """The scores of a run's labels on gold rows. A row with no label is a miss.

    Multi-label scores count each present class as one label, wherever gold has judged that class.
    """

    gold: int
    """The gold rows that were scored."""
    labelled: int
    """Those of them that have a label."""
    accepted_precision: Estimate
    macro_f1: float | None
    by_class: dict[str, dict[str, Any]]
    confusion: list[list[int]]
    """Gold classes down, and labels across; the last column is for no label. Not multi-label."""
    mean_average_precision: float | None = field(default=None, kw_only=True)
    """Of multi-label rows: the mean over the classes that some gold row has."""


def score(rows: pl.DataFrame, names: list[str]) -> RowScores:
    """The scores of `rows`, a table with `truth`, `label`, `state` and `unit`."""
    if classes_in(rows):
        return _score_each_class(rows, names)
    truth, label = (
        rows[c]
        .replace_strict(names, range(len(names)), default=len(names), return_dtype=pl.Int64)
        .fill_null(len(names))
        .to_numpy()
        for c in ("truth", "label")
    )
    units, accepted = rows["unit"].to_numpy(), (rows["state"] == ACCEPTED).to_numpy()
    labelled, has_class = label < len(names), truth < len(names)
    right = (truth == label) & labelled

    def share(among: Any) -> Estimate:
        return proportion(right[among], units[among])

    # The last row is for gold that is of none of the classes.
    confusion = np.zeros((len(names) + 1, len(names) + 1), int)
    np.add.at(confusion, (truth, label), 1)
    sizes = (confusion.sum(axis=1) + confusion.sum(axis=0))[:-1]
    confusion = confusion[:-1]
    f1 = 2 * confusion.diagonal() / sizes.clip(1)
    return RowScores(
        gold=rows.height,
        labelled=int(labelled.sum()),
        **vars(estimates(np.column_stack([right, labelled & ~right, has_class]), units)),
        accepted_precision=share(accepted),
        macro_f1=round(float(f1[sizes > 0].mean()), 4) if sizes.any() else None,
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


def _score_each_class(rows: pl.DataFrame, names: list[str]) -> RowScores:
    truth, units = presence(rows, names, "truth"), rows["unit"].to_numpy()
    shares = rows.select(f"p_{name}" for name in names).to_numpy()
    has, lacks, given = truth == PRESENT, truth == ABSENT, shares > 0.5
    accepted = presence(rows, names) == PRESENT
    counts = np.stack([given & has, given & lacks, has], axis=2)
    right, wrong, true = counts.sum(axis=0).T
    sizes = right + wrong + true
    f1 = 2 * right / sizes.clip(1)
    by_class: dict[str, dict[str, Any]] = {
        name: {
            "gold": int(true[at]),
            "precision": proportion(has[guessed, at], units[guessed]),
            "recall": proportion(given[has[:, at], at], units[has[:, at]]),
            "f1": round(float(f1[at]), 4) if sizes[at] else None,
            "average_precision": _average_precision(shares[known, at], has[known, at]),
        }
        for at, name in enumerate(names)
        for known in [has[:, at] | lacks[:, at]]
        for guessed in [known & given[:, at]]
    }
    ranked = [own["average_precision"] for own in by_class.values() if own["gold"]]
    sure = np.stack([accepted & has, accepted & (has | lacks)], axis=2).sum(axis=1)
    return RowScores(
        gold=rows.height,
        labelled=rows["label"].count(),
        **vars(estimates(counts.sum(axis=1), units)),
        accepted_precision=ratio(*unit_sums(sure, units).T),
        macro_f1=round(float(f1[sizes > 0].mean()), 4) if sizes.any() else None,
        by_class=by_class,
        confusion=[],
        mean_average_precision=round(sum(ranked) / len(ranked), 4) if ranked else None,
    )


def _average_precision(shares: Floats, has: Bools) -> float | None:
    """The mean precision at each true row's score. Ties share one, and no score comes last."""
    if not has.any():
        return None
    level = np.unique(-np.nan_to_num(shares, nan=-1), return_inverse=True)[1]
    found, rows = np.bincount(level, has), np.bincount(level)
    return round(float(found @ (found.cumsum() / rows.cumsum()) / has.sum()), 4)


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
