"""The quality of the label models beside Snorkel and crowd-kit, and against known true models.

Splits are pooled, nothing sees a true label, and only items with a vote are scored. With
`--without-peers`, the peers' scores come from DATA/tables/peers.csv.

    python benchmarks/label_models.py DATA [--without-peers] [--only PART ...] [--seeds N]
"""

import argparse
from itertools import chain, product
from pathlib import Path

import made_up_votes
import numpy as np
from peer_label_models import CROWD_KIT, DEFAULT, MAJORITY, OURS, PEERS, SNORKEL
from sklearn.feature_extraction.text import TfidfVectorizer
from vote_sets import VoteSet, markdown, parts_of, read_table, read_vote_sets, score

from labelwright.methods.label_models import LabelModel
from labelwright.methods.vote_diagnostics import gold_accuracy

KINDS = {"Rule sets": "ws_", "Crowd sets": "crowd_"}
# Snorkel's fit grows with the square of sources times classes.
MOST_SOURCES_FOR_SNORKEL = 200
# The weakest source is chosen among those that are busy enough for their copies to matter.
LEAST_SHARE_OF_BUSIEST = 0.1
HUMAN_LABELS = 100
STORED_PEERS = {SNORKEL: "snorkel", CROWD_KIT: "crowdkit_ds"}
# Lower seeds were used to design the model.
FIRST_SEED = 300
PARTS = ("quality", "small", "made-up", "copies", "extras")


def cell(scores: np.ndarray) -> str:
    return "not run" if np.isnan(scores[0]) else f"{scores[0]:.3f} / {scores[1]:.3f}"


def run(name: str, method, one: VoteSet, votes: np.ndarray) -> np.ndarray:
    if name == SNORKEL and one.votes.shape[1] > MOST_SOURCES_FOR_SNORKEL:
        return np.full(3, np.nan)
    return score(one, method(votes, one.n_classes))


def stored_scores(data: Path, sets: list[VoteSet], method: str) -> np.ndarray:
    rows = read_table(data / "tables", "peers").filter(method=method).drop("method").rows()
    found = {name: (accuracy, macro_f1, np.nan) for name, accuracy, macro_f1 in rows}
    return np.array([found.get(one.name, [np.nan] * 3) for one in sets])


def quality(sets: list[VoteSet], scores: dict[str, np.ndarray]) -> str:
    rows = [
        [f"`{one.name}`", *(cell(found[row]) for found in scores.values())]
        for row, one in enumerate(sets)
    ]
    for kind, prefix in KINDS.items():
        chosen = [one.name.startswith(prefix) for one in sets]
        means = [np.ma.masked_invalid(s[chosen]).mean(0).filled(np.nan) for s in scores.values()]
        rows.append([f"**{kind}**", *map(cell, means)])
        errors = ("not run" if np.isnan(mean[2]) else f"{mean[2]:.3f}" for mean in means)
        rows.append([f"{kind}, calibration error", *errors])
    gaps = [np.nanmin(found[:, 1] - scores[MAJORITY][:, 1]) for found in scores.values()]
    rows.append(["Worst macro-F1 against majority", *(f"{gap:+.3f}" for gap in gaps)])
    return markdown(["Accuracy / macro-F1", *scores], rows)


def on_parts(sets: list[VoteSet], seeds: range) -> str:
    """The default's macro-F1 above majority vote's, on random parts of every set."""
    gains: dict[str, list[float]] = {}
    for one, seed in product(sets, seeds):
        for title, part in parts_of(one, seed).items():
            ours, majority = (run(n, OURS[n], part, part.votes)[1] for n in (DEFAULT, MAJORITY))
            gains.setdefault(title, []).append(100 * (ours - majority))
    gains = dict(sorted(gains.items())) | {"All": [*chain(*gains.values())]}
    rows = [
        [title, str(len(own)), f"{own.mean():+.1f}"]
        + [str((side * own > 5).sum()) for side in (1, -1)]
        + [f"{own.min():+.1f}"]
        for title, own in ((title, np.array(own)) for title, own in gains.items())
    ]
    return markdown(["Part", "Tried", "Mean gain", "5 points up", "5 down", "Worst"], rows)


def against_true_models(seeds: range) -> str:
    """The default's accuracy below that of the model that made the votes."""
    rows = []
    for kind in made_up_votes.KINDS:
        rows.append([kind])
        for rarest in made_up_votes.RAREST_SHARES:
            drawn = [made_up_votes.draw(kind, rarest, seed) for seed in seeds]
            lost = [
                100 * (score(one, best) - score(one, OURS[DEFAULT](one.votes, one.n_classes)))[0]
                for one, best in drawn
            ]
            rows[-1].append(f"{np.mean(lost):.1f} ({max(lost):.1f})")
    shares = (f"{share:.0%}" for share in made_up_votes.RAREST_SHARES)
    return markdown(["Points lost, mean (worst)", *shares], rows)


def with_copies(one: VoteSet, changed: float) -> np.ndarray:
    """Three more copies of the weakest source, each with that share of its votes changed."""
    random = np.random.default_rng(0)
    gold = gold_accuracy(one.votes, one.truth)
    busy = gold.n >= LEAST_SHARE_OF_BUSIEST * gold.n.max()
    copies = one.votes[:, [np.where(busy, gold.estimate, np.inf).argmin()] * 3]
    other = (copies + random.integers(1, one.n_classes, copies.shape)) % one.n_classes
    change = (copies >= 0) & (random.random(copies.shape) < changed)
    return np.hstack([one.votes, np.where(change, other, copies).astype(np.int8)])


def cost_of_copies(sets: list[VoteSet], methods: dict, scores: dict[str, np.ndarray]) -> str:
    rows = []
    for title, changed in (("Exact copies", 0.0), ("5% of votes changed", 0.05)):
        copied = [(one, with_copies(one, changed)) for one in sets]
        rows.append([title])
        for name, method in methods.items():
            after = np.array([run(name, method, one, votes) for one, votes in copied])
            lost = 100 * np.nanmean(scores[name] - after, axis=0)
            rows[-1].append(f"{lost[0]:.1f} / {lost[1]:.1f}")
    return markdown(["Mean points lost, accuracy / macro-F1", *methods], rows)


def extras(sets: list[VoteSet]) -> str:
    """What text and a few human labels add to the default, on the items without such a label."""
    rows = []
    for one in sets:
        known = np.random.default_rng(0).permutation(np.flatnonzero(one.truth >= 0))
        if not one.texts:
            continue
        human = np.full(len(one.truth), -1)
        human[known[:HUMAN_LABELS]] = one.truth[known[:HUMAN_LABELS]]
        rest = VoteSet(**vars(one) | {"truth": np.where(human < 0, one.truth, -1)})
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(one.texts)
        rows.append([f"`{one.name}`"])
        for y, features in ((None, None), (None, words), (human, None), (human, words)):
            model = LabelModel(one.n_classes).fit(one.votes, y, features=features)
            rows[-1].append(cell(score(rest, model.predict_proba(one.votes, features=features))))
    header = ["Accuracy / macro-F1", "Votes", "With TF-IDF", f"With {HUMAN_LABELS} labels", "Both"]
    return markdown(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--without-peers", action="store_true")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    sets = read_vote_sets(arguments.data)
    methods = OURS if arguments.without_peers else OURS | PEERS
    scores = {
        name: np.array([run(name, methods[name], one, one.votes) for one in sets])
        if name in methods
        else stored_scores(arguments.data, sets, STORED_PEERS[name])
        for name in OURS | PEERS
    }
    compared = {name: methods[name] for name in (DEFAULT, MAJORITY, *PEERS) if name in methods}
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    parts = {
        "quality": lambda: quality(sets, scores),
        "small": lambda: on_parts(sets, seeds),
        "made-up": lambda: against_true_models(seeds),
        "copies": lambda: cost_of_copies(sets, compared, scores),
        "extras": lambda: extras(sets),
    }
    for part in arguments.only:
        print(parts[part](), flush=True)


if __name__ == "__main__":
    main()
