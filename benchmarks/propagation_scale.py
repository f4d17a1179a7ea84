"""Time and memory of propagation on generated embeddings, each method in a process of its own.

python benchmarks/propagation_scale.py [--rows 200000] [--shapeless] [--peer]
"""

import argparse
import json
import sys
import time

import numpy as np
from measuring import measure, print_table

WIDTH, CLASSES, TOPICS, LABELS, CHECKED = 384, 10, 100, 1_000, 500


def generate(rows, shapeless):
    """Overlapping topics in 32 directions, with noise in all. Shapeless rows are noise alone."""
    rng = np.random.default_rng(0)
    features, topic = (
        rng.standard_normal((rows, WIDTH), np.float32),
        rng.integers(TOPICS, size=rows),
    )
    if not shapeless:
        centres, directions = rng.normal(size=(TOPICS, 32)), rng.normal(size=(32, WIDTH)) / 3
        hidden = centres[topic] + rng.normal(size=(rows, 32))
        features += hidden.astype(np.float32) @ directions.astype(np.float32)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    return features, topic % CLASSES


def true_recall(graph, features):
    """The share of some rows' exact neighbours that the graph joins them to."""
    from labelwright.methods.graphs import NEIGHBOURS
    from labelwright.methods.neighbours import nearest

    exact = nearest(features, NEIGHBOURS + 1, features[-CHECKED:]).indices[:, 1:]
    node = graph.nodes.indices
    return float((graph.edges[node[-CHECKED:].repeat(NEIGHBOURS), node[exact.ravel()]] > 0).mean())


def run(method, rows, shapeless):
    features, truth = generate(rows, shapeless)
    given = np.where(np.arange(rows) < LABELS, truth, -1)
    started, recall = time.process_time(), 1.0
    if method == "propagate":
        from labelwright.methods.graphs import neighbour_graph
        from labelwright.methods.propagation import propagate

        graph = neighbour_graph(features)
        guesses, recall = propagate(graph, given).labels, true_recall(graph, features)
    else:
        from sklearn.semi_supervised import LabelSpreading

        model = LabelSpreading("knn", n_neighbors=12, alpha=0.9, max_iter=1000, n_jobs=-1)
        guesses = model.fit(features, given).transduction_
    accuracy = float((guesses == truth)[LABELS:].mean())
    return {"processor": time.process_time() - started, "recall": recall, "accuracy": accuracy}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--shapeless", action="store_true", help="The worst case: no clusters.")
    parser.add_argument("--peer", action="store_true", help="Also run LabelSpreading.")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    chosen = parser.parse_args()
    if chosen.only:
        print(json.dumps(run(chosen.only, chosen.rows, chosen.shapeless)))
    else:
        lines = []
        for name in ["propagate", *["LabelSpreading"] * chosen.peer]:
            done = measure(sys.executable, *sys.argv, "--only", name)
            lines.append((name, done.seconds, done.peak_gb, *done.output.values()))
        heads = (
            "Method",
            "Seconds",
            "Peak GB",
            "Processor seconds",
            "Neighbour recall",
            "Accuracy",
        )
        print_table(heads, lines)
