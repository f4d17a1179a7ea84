"""Time and peak memory beside Snorkel, crowd-kit and cleanlab, and the confirmed errors found.

Every timing is a fresh process, and the methods take turns, so that drift hits them alike. Imports
and making the data are not timed, but they do count towards the peak memory.

    python benchmarks/label_model_speed.py DATA [--items N] [--rounds N] [--only-votes]
"""

import argparse
import resource
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, set_start_method
from pathlib import Path

import numpy as np
from measuring import cpu_seconds
from peer_label_models import CROWD_KIT, DEFAULT, OURS, PEERS, SNORKEL
from vote_sets import markdown, read_table

from labelwright.methods.label_errors import find_label_errors

SOURCES, COVERAGE, WRONG_LABELS, WARM_UP_ITEMS = 20, 0.3, 0.1, 200


def made_up_votes(n_items: int, n_classes: int) -> tuple[tuple, np.ndarray]:
    random = np.random.default_rng(0)
    truth = random.integers(n_classes, size=n_items)
    votes = np.empty((n_items, SOURCES), np.int64)
    for source, accuracy in enumerate(np.linspace(0.55, 0.9, SOURCES)):
        wrong = (truth + random.integers(1, n_classes, n_items)) % n_classes
        label = np.where(random.random(n_items) < accuracy, truth, wrong)
        votes[:, source] = np.where(random.random(n_items) < COVERAGE, label, -1)
    return (votes, n_classes), truth


def made_up_predictions(n_items: int, n_classes: int) -> tuple[tuple, np.ndarray]:
    random = np.random.default_rng(0)
    truth = random.integers(n_classes, size=n_items)
    odds = np.exp(random.normal(size=(n_items, n_classes)) + 3 * np.eye(n_classes)[truth])
    wrong = random.random(n_items) < WRONG_LABELS
    labels = (truth + wrong * random.integers(1, n_classes, n_items)) % n_classes
    return (labels, odds / odds.sum(axis=1, keepdims=True)), wrong


def our_flags(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return find_label_errors(labels, probabilities).flagged


def cleanlab_flags(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    from cleanlab.filter import find_label_issues

    return find_label_issues(labels, probabilities)


LABEL_MODELS = {DEFAULT: OURS[DEFAULT], SNORKEL: PEERS[SNORKEL], CROWD_KIT: PEERS[CROWD_KIT]}
TASKS = {
    "Votes, 10 classes": (made_up_votes, 10, LABEL_MODELS),
    "Votes, 2 classes": (made_up_votes, 2, LABEL_MODELS),
    "Label errors, 10 classes": (
        made_up_predictions,
        10,
        {"find_label_errors": our_flags, "cleanlab": cleanlab_flags},
    ),
}


def measure(task: str, name: str, n_items: int) -> tuple[float, float, float]:
    """CPU seconds, peak gigabytes, and the share of the answers that are right."""
    set_start_method(None, force=True)  # cleanlab's own workers need the platform's default.
    make, n_classes, methods = TASKS[task]
    methods[name](*make(WARM_UP_ITEMS, n_classes)[0])
    arguments, truth = make(n_items, n_classes)
    start = cpu_seconds()
    answer = methods[name](*arguments)
    seconds = cpu_seconds() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return seconds, peak, np.mean((answer.argmax(axis=1) if answer.ndim == 2 else answer) == truth)


def speed(n_items: int, rounds: int, tasks: list[str]) -> str:
    rows = []
    for task in tasks:
        runs, methods = defaultdict(list), TASKS[task][2]
        for name in list(methods) * rounds:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                runs[name].append(process.submit(measure, task, name, n_items).result())
        medians = {name: np.median(found, axis=0) for name, found in runs.items()}
        ours = next(iter(medians.values()))[0]
        rows += [
            [task, name, f"{seconds:.2f}", f"{seconds / ours:.1f}", f"{peak:.2f}", f"{right:.3f}"]
            for name, (seconds, peak, right) in medians.items()
        ]
    header = [f"{n_items:,} items", "Method", "CPU seconds", "Times ours", "Peak GB", "Accuracy"]
    return markdown(header, rows)


def confirmed_errors(data: Path) -> str:
    """Only items that cleanlab once flagged were checked by people, which favours it."""
    rows = []
    for folder in sorted((data / "tables").glob("errors_*")):
        table = read_table(folder, "probs")
        labels = table["given_label"].to_numpy()
        probabilities = table.drop("id", "given_label").to_numpy()
        confirmed = read_table(folder, "mturk").filter(is_error=1)["id"]
        is_error = np.isin(table["id"].to_numpy(), confirmed.to_numpy())
        theirs = cleanlab_flags(labels, probabilities / probabilities.sum(axis=1, keepdims=True))
        ours = find_label_errors(labels, probabilities)
        as_many = np.argsort(-ours.score)[: theirs.sum()]
        cells = [
            f"{is_error[flags].sum()} in {len(is_error[flags])}"
            for flags in (theirs, as_many, ours.flagged)
        ]
        rows.append([f"`{folder.name}`", str(is_error.sum()), *cells])
    return markdown(["Set", "Confirmed", "cleanlab", "Ours, as many", "Ours, as flagged"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only-votes", action="store_true")
    arguments = parser.parse_args()
    tasks = [task for task in TASKS if task.startswith("Votes") or not arguments.only_votes]
    print(speed(arguments.items, arguments.rounds, tasks), flush=True)
    if not arguments.only_votes:
        print(confirmed_errors(arguments.data))


if __name__ == "__main__":
    main()
