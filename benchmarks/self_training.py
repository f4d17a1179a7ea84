"""What self-training adds to `loop` on rows: the last student's accuracy on a third kept as gold.

python benchmarks/self_training.py DATA WORK
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import polars as pl
from measuring import print_table

from labelwright import Project

SETS = {"al_pendigits": "^c\\d+$", "al_youtube_spam": "text"}
WAYS = ("off", "on", "noisy")


def loop(rows: pl.DataFrame, columns: str, folder: Path, way: str, seed: int, budget: int):
    rows = rows.sample(fraction=1, shuffle=True, seed=seed)
    gold, pool = rows[: rows.height // 3], rows[rows.height // 3 :]
    pool["id", "label"].write_csv(folder / "answers.csv")
    project = Project(folder / "project")
    project.add(gold.select("id", columns, "label"), name="gold", as_="gold")
    project.add(pool.select("id", columns), name="pool")
    options = {"self_training": way, "seed": seed, "seeds": 0}
    return project.loop(rounds=3, budget=budget, answers=folder / "answers.csv", **options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=int, default=180)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    def table_rows():
        for name, columns in SETS.items():
            rows = pl.read_csv(next((options.data / "tables" / name).glob("items.csv*")))
            for way in WAYS:
                results = []
                for seed in range(options.seeds):
                    with tempfile.TemporaryDirectory(dir=options.work) as folder:
                        results.append(loop(rows, columns, Path(folder), way, seed, options.budget))
                scores = [result.accuracy for result in results]
                stopped = sum(result.self_training == "stopped" for result in results)
                yield name, way, fmean(scores), max(scores) - min(scores), stopped

    print_table(["Set", "Self-training", "Accuracy", "Seed spread", "Stopped itself"], table_rows())


if __name__ == "__main__":
    main()
