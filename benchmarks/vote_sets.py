"""Read the `ws_*` and `crowd_*` sets, and score a label model's probabilities on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

_MOST_ROWS, _FEWEST_SCORED = 5000, 50


@dataclass
class VoteSet:
    name: str
    votes: np.ndarray
    """(items, sources), -1 where there is no vote. Nothing says whether it is a crowd."""
    truth: np.ndarray
    """-1 where unknown."""
    n_classes: int
    texts: list[str] | None


def read_table(folder: Path, stem: str) -> pl.DataFrame:
    return pl.read_csv(next(folder.glob(f"{stem}.csv*")), infer_schema_length=None)


def read_vote_sets(data: Path) -> list[VoteSet]:
    tables = data / "tables"
    return [_read(one) for kind in ("ws_*", "crowd_*") for one in sorted(tables.glob(kind))]


def _read(folder: Path) -> VoteSet:
    items = read_table(folder, "items").sort("id")
    long = read_table(folder, "votes").unique(["item", "source"], keep="first")
    names, source = np.unique(long["source"].to_numpy(), return_inverse=True)
    votes = np.full((len(items), len(names)), -1, np.int8)
    votes[np.searchsorted(items["id"].to_numpy(), long["item"].to_numpy()), source] = long["label"]
    truth = items["label"].fill_null(-1).to_numpy()
    texts = items["text"].fill_null("").to_list() if "text" in items.columns else None
    return VoteSet(folder.name, votes, truth, int(max(votes.max(), truth.max())) + 1, texts)


def score(one: VoteSet, probabilities: np.ndarray) -> np.ndarray:
    """Accuracy, macro-F1 and calibration error, on items with a vote. Ties share the credit."""
    scored = (one.votes.max(axis=1) >= 0) & (one.truth >= 0)
    beliefs, truth = probabilities[scored], np.eye(one.n_classes)[one.truth[scored]]
    confidence = beliefs.max(axis=1)
    best = beliefs >= confidence[:, None] - 1e-9
    credit = best / best.sum(axis=1, keepdims=True)
    hits = credit * truth
    present = truth.any(axis=0)
    f1 = 2 * hits.sum(axis=0)[present] / (credit + truth).sum(axis=0)[present]
    gaps = np.bincount((confidence * 10).astype(int).clip(0, 9), hits.sum(axis=1) - confidence)
    return np.array([hits.sum() / len(hits), f1.mean(), abs(gaps).sum() / len(hits)])


def markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def parts_of(one: VoteSet, seed: int) -> dict[str, VoteSet]:
    """Random parts of a set, as a smaller project would have: fewer rows, or fewer sources."""
    random = np.random.default_rng([seed, *one.name.encode()])
    known = random.permutation(np.flatnonzero(one.truth >= 0))
    busy = (one.votes[known] >= 0).sum(axis=0)
    sources = random.choice(len(busy), np.count_nonzero(busy), False, busy / busy.sum())
    cuts = {f"{n:,} rows": (known[:n], sources) for n in (100, 400, 1600) if n < len(known)}
    for title, n in (("2 sources", 2), ("3 sources", 3), ("Half the sources", len(sources) // 2)):
        if 1 < n < len(sources):
            cuts[title] = known[:_MOST_ROWS], sources[:n]
    parts = {}
    for title, (rows, columns) in cuts.items():
        votes = one.votes[rows][:, np.sort(columns)]
        votes = votes[:, votes.max(axis=0) >= 0]
        if (votes.max(axis=1) >= 0).sum() >= _FEWEST_SCORED:
            parts[title] = VoteSet(one.name, votes, one.truth[rows], one.n_classes, None)
    return parts
