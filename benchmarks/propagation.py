"""Label propagation's accuracy, beside scikit-learn's LabelSpreading and a plain classifier.

python benchmarks/propagation.py digits
python benchmarks/propagation.py tables DATA
python benchmarks/propagation.py adapting DATA [WORK]
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from crop_sets import SETS, cut_out
from measuring import print_table
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import LabelSpreading

from labelwright import Project
from labelwright.methods.propagation import propagate

SEEDS = range(5)


def draw(truth, count, seed):
    """The labels of `count` rows at random, and -1 for the rest."""
    given, shown = (
        np.full(len(truth), -1),
        np.random.default_rng(seed).permutation(len(truth))[:count],
    )
    given[shown] = truth[shown]
    return given


def spread(scores):
    return f"{np.mean(scores):.3f} ± {np.std(scores, ddof=1):.3f}"


def accuracy(truth, count, guess):
    """On the rows that were not labelled. An abstention counts as wrong."""
    draws = [draw(truth, count, seed) for seed in SEEDS]
    return [(guess(given) == truth)[given < 0].mean() for given in draws]


def labelled(folder, rows, given, classes):
    """A project of these rows, in which `given` are the only human labels."""
    project, chosen = Project(folder), pl.Series(given >= 0)
    project.init([f"c{number}" for number in range(classes)])
    project.add(rows, name="rows")
    labels = pl.Series("label", [f"c{number}" for number in given])
    project.add(rows.select("id", labels).filter(chosen), name="mine", replace=True)
    return project


def numbers(project):
    return project.labels()["label"].str.slice(1).cast(int).fill_null(-1).to_numpy()


def by_label_verb(rows, given, classes, cache, **options):
    with tempfile.TemporaryDirectory() as folder:
        project = labelled(folder, rows, given, classes)
        share_cache(folder, cache)
        project.label(propagate="auto", **options)
        return numbers(project)


def share_cache(folder, cache):
    cache.mkdir(parents=True, exist_ok=True)
    Path(folder, ".labelwright", "cache").symlink_to(cache.resolve())


def digits(arguments):
    pixels, truth = load_digits(return_X_y=True)
    rows = pl.DataFrame(pixels).with_row_index("id")

    def peer(**settings):
        model = LabelSpreading(max_iter=1000, **settings)
        return accuracy(truth, 50, lambda given: model.fit(pixels, given).transduction_)

    def plain(given):
        model = LogisticRegression(max_iter=1000).fit(pixels[given >= 0], given[given >= 0])
        return model.predict(pixels)

    kernels = [{"kernel": "knn", "n_neighbors": k} for k in (5, 7, 10, 15)]
    kernels += [{"gamma": gamma} for gamma in (0.01, 0.02, 0.05, 0.25)]
    grid = [kernel | {"alpha": alpha} for kernel in kernels for alpha in (0.2, 0.9, 0.99)]
    best, its_scores = max(((each, peer(**each)) for each in grid), key=lambda one: sum(one[1]))
    results = {
        "`propagate`": accuracy(truth, 50, lambda given: propagate(pixels, given, 10).labels),
        "`label --propagate auto`": accuracy(
            truth, 50, lambda given: by_label_verb(rows, given, 10, arguments.work)
        ),
        f"LabelSpreading, best of {len(grid)}: {best}": its_scores,
        "LabelSpreading(kernel='knn')": peer(kernel="knn"),
        "Logistic regression": accuracy(truth, 50, plain),
    }
    lines = ((name, spread(scores), np.round(scores, 3)) for name, scores in results.items())
    print_table(("Method", "Accuracy", "By seed"), lines)


def tables(arguments):
    """With a tenth of all labels changed at random, how many of those does `audit` flag?"""
    lines = []
    for name, file in (("al_pendigits", "items.csv.gz"), ("al_youtube_spam", "items.csv")):
        table = pl.read_csv(arguments.data / "tables" / name / file)
        truth, rows = table["label"].to_numpy(), table.drop("label", "video", "date", strict=False)
        classes, rng = truth.max() + 1, np.random.default_rng(0)
        scores = [
            (by_label_verb(rows, given, classes, arguments.work) == truth)[given < 0].mean()
            for given in (draw(truth, 50, seed) for seed in SEEDS)
        ]
        wrong = rng.random(len(truth)) < 0.1
        noisy = (truth + wrong * rng.integers(1, classes, len(truth))) % classes
        line, changed = [name, spread(scores)], set(rows["id"].filter(wrong).cast(pl.String))
        with tempfile.TemporaryDirectory() as folder:
            project = labelled(folder, rows, noisy, classes)
            share_cache(folder, arguments.work)
            for judge in ("propagation", "classifier"):
                flagged = {suspect["id"] for suspect in project.audit(judge=judge).suspects}
                hits = len(flagged & changed)
                line.append(f"{hits / len(flagged):.2f}, {hits / len(changed):.2f}")
        lines.append(line)
    heads = (
        "Set",
        "Accuracy, 50 labels",
        "Suspects by propagation: precision, recall",
        "By classifier",
    )
    print_table(heads, lines)


def adapting(arguments):
    lines = []
    for name in SETS:
        crops = cut_out(arguments.data, name, arguments.work / "crops" / name)
        truth = np.unique(crops["label"].to_numpy(), return_inverse=True)[1]
        rows, classes = crops.drop("label"), truth.max() + 1
        draws = [draw(truth, 4 * classes, seed) for seed in SEEDS]
        plain, adapted = (
            np.array(
                [
                    (
                        by_label_verb(rows, given, classes, arguments.work / "cache", adapt=adapt)
                        == truth
                    )[given < 0].mean()
                    for given in draws
                ]
            )
            for adapt in (False, True)
        )
        lines.append(
            (name, len(truth), 4 * classes, *map(spread, (plain, adapted, adapted - plain)))
        )
    print_table(("Crops of", "Pictures", "Labels", "Plain", "Adapted", "Difference"), lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["digits", "tables", "adapting"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("work", type=Path, nargs="?", help="Keeps the embeddings between runs.")
    chosen = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    with tempfile.TemporaryDirectory() as scratch:
        chosen.work = chosen.work or Path(scratch)
        {"digits": digits, "tables": tables, "adapting": adapting}[chosen.what](chosen)
