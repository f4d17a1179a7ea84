"""Do the audit's intervals cover the truth, and does a certified precision hold?

python benchmarks/guarantees.py DATA WORK

A run's labels don't depend on gold or on held-out answers. So each run is made once, and the
draws call the product's own estimate and certificate on its labels. The pool of 478 photos is the
population: draws are with replacement, as from a project much larger than its sample, and also
without, as `pick` makes them.
"""

import numpy as np
import polars as pl
from measuring import print_table
from reviewed import Photos, arguments

from labelwright import Project
from labelwright.core.labels import ACCEPTED
from labelwright.detection.eval import evaluate
from labelwright.detection.labels.truth import gold_truth
from labelwright.detection.steps.decide import judged
from labelwright.detection.steps.supervision import HumanLabels
from labelwright.methods.certification import certify
from labelwright.methods.human_boxes import OBJECT
from labelwright.methods.scoring import estimates
from labelwright.methods.splitting import HELD_OUT
from labelwright.store.workspace import open_workspace

REVIEWED, TARGETS = 150, (0.8, 0.9)
WAYS = {"with replacement": True, "without": False}
PROBES = 5


def coverage(photos: Photos, project: Project, draws: int) -> None:
    with open_workspace(project.folder, "read") as workspace:
        _, comparison = evaluate(workspace, workspace.runs.get(None), photos.labels_file())
    by_class = {name: one.kept_counts for name, one in comparison.by_class.items()}
    tables = {"all": sum(by_class.values()), **by_class}
    rows = []
    for size in (10, 30, 50, 150):
        for way, replace in WAYS.items():
            covers, widths = {name: [] for name in tables}, []
            for name, counts in tables.items():
                right, wrong, objects = counts.sum(axis=0)
                truth = right / max(right + wrong, 1), right / objects
                for seed in range(draws):
                    sample = np.random.default_rng(seed).choice(len(counts), size, replace)
                    scores = estimates(counts[sample], np.arange(size))
                    found = scores.precision, scores.recall
                    covers[name].append(
                        [
                            np.nan if e.low is None else e.low <= t <= e.high
                            for e, t in zip(found, truth, strict=True)
                        ]
                    )
                    widths += [e.high - e.low for e in found if name == "all" and e.low is not None]
            shares = {name: np.nanmean(flags, axis=0) for name, flags in covers.items()}
            rows.append(
                (
                    size,
                    way,
                    *shares.pop("all").tolist(),
                    float(np.mean(widths)),
                    float(np.min(list(shares.values()))),
                )
            )
    print_table(
        ("Pictures", "Drawn", "Precision covered", "Recall covered", "Mean width", "Worst class"),
        rows,
    )


def outcomes(photos: Photos, project: Project, seen: set[str]) -> tuple[pl.DataFrame, np.ndarray]:
    """The boxes that a certificate could accept on the unseen images, and each one's objects."""
    labels = project.labels().filter("keep", class_check="passed", granularity_check="passed")
    project.add(photos.labels_file(set(photos.files) - seen), as_="gold", covers=photos.classes)
    with open_workspace(project.folder, "read") as workspace:
        gold = gold_truth(workspace, photos.classes)
        marked = HumanLabels(gold).marked(
            workspace.items.table().filter(pl.col("item").is_in(gold.items.implode())).sort("item")
        )
    boxes = judged(labels.sort("score", descending=True), marked, photos.classes)
    numbers = {one.item.id: number for number, one in enumerate(marked)}
    objects = np.array([(one.marks.kinds == OBJECT).sum() for one in marked])
    return boxes.with_columns(picture=pl.col("item").replace_strict(numbers)), objects


def trial(
    boxes: pl.DataFrame, objects: np.ndarray, sample: np.ndarray, target: float
) -> list[float]:
    """Whether it certifies, whether that holds in the pool and on the others, and their recall."""
    test = pl.DataFrame({"picture": sample, "draw": np.arange(len(sample))}).join(
        boxes, on="picture"
    )
    found = certify(test["score"], test["right"], test["draw"], target, len(sample))
    if found.threshold is None:
        return [0, 1, 1, 0]
    accepted = boxes.filter(pl.col("score") >= found.threshold)
    others = accepted.filter(~pl.col("picture").is_in(sample))["right"]
    recall = others.sum() / np.delete(objects, sample).sum()
    return [1, accepted["right"].mean() >= target, others.sum() >= target * len(others), recall]


def certificates(photos: Photos, project: Project, preset: str, draws: int) -> None:
    runs = {"audit": [(*outcomes(photos, project, set()), REVIEWED)], "random": []}
    tested = round(HELD_OUT * REVIEWED)
    for seed in range(PROBES):
        project = photos.project()
        seen = photos.review(project, REVIEWED - tested, seed)
        project.label(preset=preset)
        runs["random"].append((*outcomes(photos, project, seen), tested))
    rows = []
    for strategy, own in runs.items():
        for target in TARGETS:
            for way, replace in WAYS.items():
                trials = []
                for seed in range(draws):
                    boxes, objects, size = own[seed % len(own)]
                    sample = np.random.default_rng(seed).choice(len(objects), size, replace)
                    trials.append(trial(boxes, objects, sample, target))
                rows.append((strategy, target, way, *np.mean(trials, axis=0).tolist()))
    print_table(
        (
            "150 picked by",
            "Target",
            "Drawn",
            "Certified",
            "Held in the pool",
            "Held on the others",
            "Others' objects accepted",
        ),
        rows,
    )


def whole_commands(photos: Photos, preset: str, draws: int) -> None:
    """The same with nothing short cut: pick, review, then `label --precision 0.8`."""
    rows = []
    for strategy in ("random", "audit"):
        for seed in range(draws):
            project = photos.project()
            reviewed = photos.review(project, REVIEWED, seed, strategy)
            certificate = project.label(preset=preset, precision=TARGETS[0]).certificate
            scores = photos.scores(project.labels().filter(state=ACCEPTED), reviewed)
            rows.append((strategy, seed, certificate["pictures"], scores.precision, scores.recall))
    print_table(("150 picked by", "Seed", "Tested on", "Precision on the others", "Recall"), rows)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=["everyday", "everyday_extra"])
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--whole", type=int, default=2, help="draws through the whole commands")
    options = parser.parse_args()
    photos = Photos.of(options.data, options.work, options.sets)
    if options.draws:
        project = photos.project()
        project.label(preset=options.preset)
        coverage(photos, project, options.draws)
        certificates(photos, project, options.preset, options.draws)
    if options.whole:
        whole_commands(photos, options.preset, options.whole)


if __name__ == "__main__":
    main()
