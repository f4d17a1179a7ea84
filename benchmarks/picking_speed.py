"""k-center and BADGE beside scikit-activeml, each in a process of its own.

    pip install --group picking-peers
    python benchmarks/picking_speed.py [--rows 50000] [--picks 200]

Seconds are for the one call that picks. Memory is the whole process's peak, with its inputs.
"""

import argparse
import json
import sys
import time

import numpy as np
from measuring import measure, print_table

WIDTH, CLASSES, LABELLED = 384, 10, 100


def inputs(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Ten overlapping clusters, and labels that are NaN but for the first few."""
    generator = np.random.default_rng(0)
    classes = np.arange(rows) % CLASSES
    features = generator.standard_normal((rows, WIDTH), np.float32)
    for number, centre in enumerate(generator.normal(0, 0.15, (CLASSES, WIDTH))):
        features[number::CLASSES] += centre
    return features, np.where(np.arange(rows) < LABELLED, classes, np.nan)


def prepared(who: str, method: str, rows: int, picks: int):
    """The call to time. For BADGE, both sides' time includes predicting the pool."""
    from sklearn.linear_model import LogisticRegression

    features, labels = inputs(rows)
    seen = ~np.isnan(labels)
    if who == "labelwright":
        from labelwright.methods.selection import badge, k_center

        if method == "k-center":
            return lambda: k_center(features, picks, seen)
        model = LogisticRegression().fit(features[seen], labels[seen])
        return lambda: badge(features, model.predict_proba(features), picks, seen)
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge, CoreSet

    if method == "k-center":
        return lambda: CoreSet(random_state=0).query(features, labels, batch_size=picks)
    model = SklearnClassifier(LogisticRegression(), classes=range(CLASSES)).fit(features, labels)
    return lambda: Badge(random_state=0).query(
        features, labels, model, fit_clf=False, batch_size=picks
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--picks", type=int, default=200)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        call = prepared(*options.one, options.rows, options.picks)
        started, busy = time.perf_counter(), time.process_time()
        picks = list(map(int, call()))
        seconds, cpu = time.perf_counter() - started, time.process_time() - busy
        print(json.dumps({"seconds": seconds, "cpu": cpu, "picks": picks}))
        return
    lines, sizes = [], ("--rows", options.rows, "--picks", options.picks)
    for method in ("k-center", "BADGE"):
        ours, peer = (
            measure(sys.executable, __file__, *sizes, "--one", who, method)
            for who in ("labelwright", "scikit-activeml")
        )
        same = ours.output["picks"] == peer.output["picks"] if method == "k-center" else "random"
        ratios = (f"{peer.output[clock] / ours.output[clock]:.0f}x" for clock in ("seconds", "cpu"))
        seconds = (ours.output["seconds"], peer.output["seconds"])
        lines.append([method, *seconds, *ratios, ours.peak_gb, peer.peak_gb, same])
    heads = ["Method", "Seconds", "Peer's", "Faster", "In CPU time", "Peak GB", "Peer's"]
    print_table([*heads, "Same picks"], lines)


if __name__ == "__main__":
    main()
