"""How many labels `pick` saves on tables: the default beside random and margin.

    python benchmarks/picked_rows.py DATA [--sets pendigits,youtube] [--seeds 5]

Each seed holds out 30% of a set. The rest is added to a project without its labels, and `pick` and
`review --answers` alternate. The picks then train models that played no part in choosing them.
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from measuring import print_table
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from labelwright import Project

STRATEGIES = ("random", "margin", "auto")


@dataclass(frozen=True)
class Set:
    source: str
    batch: int
    labels: int
    """Random's whole budget."""
    share: float
    """Of that budget, at which the other models are compared."""


SETS = {
    "pendigits": Set("al_pendigits", 25, 500, 0.4),
    "youtube": Set("al_youtube_spam", 20, 400, 0.5),
    # Held out: none of these shaped the default.
    "digits": Set("digits", 25, 300, 0.5),
    "wine": Set("wine", 6, 60, 0.5),
    "cancer": Set("breast_cancer", 10, 100, 0.5),
    "sms": Set("ws_sms", 40, 400, 0.5),
    "trec": Set("ws_trec", 60, 600, 0.5),
}


def read(data: Path, source: str) -> pl.DataFrame:
    if (data / "tables" / source).is_dir():
        rows = pl.read_csv(next((data / "tables" / source).glob("items.csv*")))
        rows = rows.select("text", "label") if "text" in rows else rows.drop("id")
    else:
        values, labels = getattr(datasets, f"load_{source}")(return_X_y=True)
        rows = pl.DataFrame(values).with_columns(label=labels)
    return rows.with_columns(label=pl.format("class {}", "label")).with_row_index("id")


def simulate(rows: pl.DataFrame, spec: Set, strategy: str, seed: int) -> dict[str, list[float]]:
    """Accuracy on the held-out rows: a linear model's after each round, and two others' once."""
    order = np.random.default_rng(seed).permutation(rows.height)
    test, pool = np.split(order, [rows.height * 3 // 10])
    labels, is_text = rows["label"].to_numpy(), "text" in rows
    inputs = (
        rows["text"].fill_null("").to_numpy() if is_text else rows.drop("id", "label").to_numpy()
    )
    encoder = TfidfVectorizer(ngram_range=(1, 2), min_df=2) if is_text else StandardScaler()
    features = encoder.fit(inputs[pool]).transform(inputs)

    def accuracy(model, picked: list[int]) -> float:
        if len(set(labels[picked])) < 2:
            return float(np.mean(labels[test] == labels[picked[0]]))
        return model.fit(features[picked], labels[picked]).score(features[test], labels[test])

    def start(folder: Path) -> Project:
        project = Project(folder)
        project.init(classes=sorted(set(labels)))
        return project

    scores: dict[str, list[float]] = {"linear": [], "forest": [], "train": []}
    with tempfile.TemporaryDirectory() as scratch:
        work, picked = Path(scratch), []
        rows[pool].drop("label").write_parquet(work / "pool.parquet")
        rows["id", "label"].write_parquet(work / "answers.parquet")
        project = start(work / "picking")
        project.add(work / "pool.parquet")
        # Random picks learn nothing from answers, so one draw serves for every round.
        budget = spec.labels if strategy == "random" else spec.batch
        while len(picked) < spec.labels:
            picked += map(int, project.pick(budget, strategy=strategy, seed=seed).items)
            project.review(answers=work / "answers.parquet")
        linear = LogisticRegression(C=10 if is_text else 1, max_iter=1000)
        counts = range(spec.batch, spec.labels + 1, spec.batch)
        scores["linear"] = [accuracy(linear, picked[:count]) for count in counts]
        early = picked[: round(spec.share * spec.labels)]
        scores["forest"].append(accuracy(RandomForestClassifier(random_state=seed), early))
        # In a project of its own, so that the student steers no pick.
        project = start(work / "training")
        for kind, part in (("human", early), ("gold", test)):
            rows[part].write_parquet(work / f"{kind}.parquet")
            project.add(work / f"{kind}.parquet", as_=kind)
        scores["train"].append(project.train(seed=seed).accuracy)
    return scores


def spread(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std(ddof=1):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", default=",".join(SETS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for name in options.sets.split(","):
        spec, scores = SETS[name], {}
        rows = read(options.data, spec.source)
        for strategy in STRATEGIES:
            runs = [simulate(rows, spec, strategy, seed) for seed in range(options.seeds)]
            scores[strategy] = {model: np.array([run[model] for run in runs]) for model in runs[0]}
        goal, early = scores["random"]["linear"][:, -1].mean(), round(spec.share * spec.labels)
        lines = []
        for strategy, own in scores.items():
            reached = np.flatnonzero(own["linear"].mean(axis=0) >= goal)
            needed = (reached[0] + 1) * spec.batch if len(reached) else f"over {spec.labels}"
            early_on = (own["linear"][:, early // spec.batch - 1], own["forest"], own["train"])
            lines.append([name, strategy, needed, *map(spread, (own["linear"][:, -1], *early_on))])
        heads = [f"{model} at {early}" for model in ("Linear", "Forest", "`train`")]
        print_table(["Set", "Picks", "Labels needed", f"Linear at {spec.labels}", *heads], lines)
        default, margin = (scores[strategy]["linear"] for strategy in ("auto", "margin"))
        lead, noise = (default - margin).mean(axis=0), margin.std(axis=0, ddof=1)
        print(
            f"\nRounds in which auto trails margin by more than margin's spread: "
            f"{(lead < -noise).sum()} of {len(lead)}. Its least lead: {lead.min():+.3f}."
        )


if __name__ == "__main__":
    main()
