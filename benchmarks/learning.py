"""F1 of the default export on the other images, before and after some are reviewed.

python benchmarks/learning.py DATA WORK [--set bccd --reviewed 5 20]
"""

import numpy as np
from measuring import labelwright, print_table
from reviewed import CLASSES, Photos, arguments


def draw(photos: Photos, budgets: list[int], seed: int, preset: str, before) -> list[list[float]]:
    """A row a budget. Answers add up from one budget to the next, as a user's would."""
    project, reviewed, rows = photos.project(), set(), []
    for budget in budgets:
        reviewed |= photos.review(project, budget - len(reviewed), seed)
        relabel = labelwright(project.folder, "label", "--preset", preset)
        assert not relabel.output["computed"], "relabelling ran a model"
        old, new = (photos.scores(t.filter("keep"), reviewed) for t in (before, project.labels()))
        f1 = np.nan_to_num([old.f1, new.f1])
        rows.append([*f1, new.precision, new.recall, relabel.seconds, relabel.peak_gb])
    return rows


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--set", default="everyday", choices=CLASSES)
    parser.add_argument("--reviewed", type=int, nargs="+", default=[50])
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--part", type=int, nargs=2, help="only the images from and to these")
    options = parser.parse_args()
    part = slice(*options.part) if options.part else None
    photos = Photos.of(options.data, options.work, [options.set], part)
    project = photos.project()
    project.label(preset=options.preset)
    before, budgets = project.labels(), sorted(options.reviewed)
    draws = np.array(
        [draw(photos, budgets, seed, options.preset, before) for seed in range(options.draws)]
    )
    print_table(
        (
            "Reviewed",
            "F1 before",
            "F1 after",
            "Precision",
            "Recall",
            "Seconds",
            "Peak GB",
            "Least gain",
        ),
        (
            (budget, *rows.mean(axis=0).tolist(), float((rows[:, 1] - rows[:, 0]).min()))
            for budget, rows in zip(budgets, draws.swapaxes(0, 1), strict=True)
        ),
    )


if __name__ == "__main__":
    main()
