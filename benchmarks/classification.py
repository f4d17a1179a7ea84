"""Classify images and text from class names alone, beside transformers' plain calls.

    python benchmarks/classification.py images DATA WORK
    python benchmarks/classification.py tags DATA WORK
    python benchmarks/classification.py text DATA WORK --peer-rows 1000
    python benchmarks/classification.py together DATA WORK
    LABELWRIGHT_CORES=1 python benchmarks/classification.py speed DATA WORK --images 300

Model outputs are kept in WORK, so a second run repeats none. `speed` starts from an empty cache,
with the models already downloaded and converted. Times are CPU seconds on one thread.
"""

import argparse
import json
import shutil
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from measuring import print_table
from PIL import Image
from sklearn.metrics import average_precision_score, f1_score

from labelwright import Project
from labelwright.sources.checkpoint import locate
from labelwright.sources.rows.entailment import DEFAULT_ENTAILMENT
from labelwright.sources.siglip import DEFAULT_SIGLIP

WASTE = ["cardboard", "glass", "metal", "paper", "plastic"]
TAGS = ["person", "chair", "bottle", "book", "car", "cup", "bowl", "dining table", "donut", "apple"]
# TREC's classes are named by codes such as ENTY, which both sides are given as words.
TEXTS = {
    "ws_trec": ["description", "entity", "human", "abbreviation", "location", "number"],
    "ws_sms": ["ham", "spam"],
    "al_youtube_spam": ["ham", "spam"],
}


def start(work: Path, rows: pl.DataFrame, names: list[str], *, cold: bool = False) -> Project:
    """A new project of these rows, without their labels."""
    shutil.rmtree(folder := work / "project", ignore_errors=True)
    project = Project(folder)
    project.init(names)
    if not cold:
        (work / "cache").mkdir(exist_ok=True)
        shutil.rmtree(folder / ".labelwright/cache", ignore_errors=True)
        (folder / ".labelwright/cache").symlink_to(work / "cache")
    project.add(rows.drop("label"))
    return project


def labelled(project: Project, rows: pl.DataFrame, **options: object) -> pl.DataFrame:
    """The labels after a run, in the order of `rows`, beside their `truth`."""
    project.label(**options)
    truth = rows.select("id", truth="label")
    return truth.join(project.labels(), "id", "left", maintain_order="left")


def accuracy(labels: pl.DataFrame) -> float:
    """A row with no label counts as wrong."""
    return float(labels["label"].eq_missing(labels["truth"]).mean() or 0)


def macro_f1(labels: pl.DataFrame) -> float:
    truth = labels["truth"]
    return float(
        f1_score(truth, labels["label"].fill_null(""), labels=truth.unique(), average="macro")
    )


def answer(project: Project, rows: pl.DataFrame, count: int, **options: object) -> None:
    rows.select("id", "label").write_csv(truth := project.folder / "truth.csv")
    project.pick(count, **options)
    project.review(answers=truth)


def kept(file: Path, compute: Callable[[], object]) -> object:
    if not file.exists():
        file.write_text(json.dumps(compute()))
    return json.loads(file.read_text())


def waste(data: Path) -> pl.DataFrame:
    rows = pl.read_csv(data / "waste/labels.csv")
    return rows.with_columns(image=f"{data}/waste/images/" + pl.col("id"))


def text_rows(data: Path, name: str) -> pl.DataFrame:
    rows = pl.read_csv(next((data / "tables" / name).glob("items.csv*")), infer_schema=False)
    names = {str(number): word for number, word in enumerate(TEXTS[name])}
    return rows.select("id", "text", pl.col("label").replace_strict(names))


@cache
def siglip():
    import torch
    from transformers import AutoModel, AutoProcessor

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    folder = locate(DEFAULT_SIGLIP).folder
    return AutoProcessor.from_pretrained(folder), AutoModel.from_pretrained(folder)


def plain_call(paths: list[str], at_once: int) -> list[str]:
    """The model card's call: the processor, then the model, on some images and every class."""
    processor, model = siglip()
    texts, guesses = [f"a photo of {name}." for name in WASTE], []
    for first in range(0, len(paths), at_once):
        images = [Image.open(path).convert("RGB") for path in paths[first : first + at_once]]
        options = {"padding": "max_length", "max_length": 64, "return_tensors": "pt"}
        logits = model(**processor(text=texts, images=images, **options)).logits_per_image
        guesses += [WASTE[number] for number in logits.argmax(dim=1)]
    return guesses


@cache
def entailment_pipeline():
    import torch
    from transformers import pipeline

    torch.set_num_threads(1)
    folder = str(locate(DEFAULT_ENTAILMENT).folder)
    return pipeline("zero-shot-classification", folder, dtype=torch.float32, device="cpu")


def pipeline_call(texts: list[str], names: list[str]) -> list[str]:
    """Short texts go with short ones, in batches, which is quicker than the pipeline's default."""
    order = sorted(set(texts), key=len)
    found = entailment_pipeline()(order, names, batch_size=12)
    best = {text: one["labels"][0] for text, one in zip(order, found, strict=True)}
    return [best[text] for text in texts]


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def images(data: Path, work: Path, given: argparse.Namespace) -> None:
    rows = waste(data)
    guesses = kept(work / "plain-waste.json", lambda: plain_call(rows["image"].to_list(), 30))
    plain = rows.select("id", truth="label", label=pl.Series(guesses))
    cuts = {"All": rows}
    for name in WASTE:
        rare, rest = rows.filter(label=name), rows.filter(pl.col("label") != name)
        cuts[f"{name} at 5%"] = rest.vstack(rare.sample(round(rest.height / 19), seed=0))
    lines = []
    for title, own in cuts.items():
        ours = labelled(start(work, own, WASTE), own, classify=True)
        theirs, accepted = plain.join(own, "id", "semi"), ours.filter(state="accepted")
        figures = accuracy(ours), accuracy(theirs), macro_f1(ours), macro_f1(theirs)
        lines.append((title, *figures, accepted.height / own.height, accuracy(accepted)))
    heads = "Accuracy", "Plain call", "Macro-F1", "Plain call", "Accepted", "Of those, right"
    print_table(("Images", *heads), lines)
    lines = []
    for title, strategy in (("`pick`", None), ("At random", "random")):
        scores = []
        for seed in range(given.seeds):
            project = start(work, rows, WASTE)
            project.label(classify=True)
            answer(project, rows, 25, strategy=strategy, seed=seed)
            labels = labelled(project, rows)
            scores.append(
                (accuracy(labels), accuracy(labels.filter(~pl.col("origin").eq_missing("human"))))
            )
        lines.append((title, *np.mean(scores, axis=0), min(scores)[0]))
    print_table(("25 answers", "All images", "The unanswered", "All images, worst seed"), lines)


def tags(data: Path, work: Path, given: argparse.Namespace) -> None:
    coco = json.loads((data / "everyday/annotations.json").read_text())
    names = {one["id"]: one["name"] for one in coco["categories"]}
    has = {(one["image_id"], names[one["category_id"]]) for one in coco["annotations"]}
    truth = np.array([[(one["id"], tag) in has for tag in TAGS] for one in coco["images"]])
    files = [Path(one["file_name"]).name for one in coco["images"]]
    cells = [
        "; ".join(tag if own else f"not {tag}" for tag, own in zip(TAGS, row, strict=True))
        for row in truth
    ]
    rows = pl.DataFrame({"id": files, "label": cells})
    rows = rows.with_columns(image=f"{data}/everyday/images/" + pl.col("id"))

    def scores(labels: pl.DataFrame, among: np.ndarray) -> tuple[float, float]:
        shares, own = labels[[f"p_{tag}" for tag in TAGS]].to_numpy()[among], truth[among]
        shown = own.any(axis=0)
        precision = average_precision_score(own[:, shown], shares[:, shown])
        return float(precision), float(f1_score(own.ravel(), shares.ravel() > 0.5))

    everyone, lines = np.ones(len(files), bool), []
    for seed in range(given.seeds):
        project = start(work, rows, TAGS)
        before = labelled(project, rows, classify=True, multi_label=True)
        rest = everyone.copy()
        rest[np.random.default_rng(seed).permutation(len(rest))[:50]] = False
        project.add(rows.filter(~rest).drop("image"), as_="human")
        after = labelled(project, rows)
        pairs = (before, everyone), (after, everyone), (before, rest), (after, rest)
        lines.append([scores(*pair) for pair in pairs])
    titles = (
        "From names",
        "After 50 answers",
        "The other images, from names",
        "The other images, after",
    )
    print_table(
        ("Tags", "mAP", "Micro-F1"),
        ((t, *line) for t, line in zip(titles, np.mean(lines, axis=0), strict=True)),
    )


def text(data: Path, work: Path, given: argparse.Namespace) -> None:
    lines = []
    for name in TEXTS:
        rows, names = text_rows(data, name), TEXTS[name]
        ours = labelled(start(work, rows, names), rows, classify=True)
        # The same number of pairs for every set.
        some = rows.sample(min(given.peer_rows * 2 // len(names), rows.height), seed=0)
        call = lambda: pipeline_call(some["text"].to_list(), names)  # noqa: B023, E731
        guesses = kept(work / f"pipeline-{name}-{some.height}.json", call)
        theirs = some.select(truth="label", label=pl.Series(guesses))
        same = macro_f1(ours.join(some, "id", "semi"))
        lines.append((name, macro_f1(ours), some.height, same, macro_f1(theirs)))
    means = np.mean([line[1:] for line in lines], axis=0)
    heads = "Macro-F1", "Rows sampled", "Macro-F1 on those", "Pipeline on those"
    print_table(("Set", *heads), [*lines, ("Mean", means[0], "", *means[2:])])


def together(data: Path, work: Path, given: argparse.Namespace) -> None:
    """Rules, names and 50 random answers, scored on the rows without an answer."""
    lines = []
    for name in ("ws_trec", "ws_sms"):
        rows, names = text_rows(data, name), TEXTS[name]
        votes = pl.read_csv(data / "tables" / name / "votes.csv", infer_schema=False)
        votes = votes.with_columns(
            pl.col("label").replace_strict({str(n): w for n, w in enumerate(names)})
        )
        answers = rows.sample(50, seed=0).select("id", "label")
        runs = [labelled(project := start(work, rows, names), rows, classify=True)]
        project.add(answers, as_="human", name="answers")
        runs.append(labelled(project, rows))
        project.add(votes, as_="votes")
        runs.append(labelled(project, rows))
        project.remove("answers")
        runs += [labelled(project, rows), labelled(project, rows, classify=False)]
        lines.append(
            (name, *(macro_f1(runs[at].join(answers, "id", "anti")) for at in (4, 0, 1, 3, 2)))
        )
    print_table(("Set", "Rules", "Names", "Names, answers", "Names, rules", "All three"), lines)


def speed(data: Path, work: Path, given: argparse.Namespace) -> None:
    """The peers' times leave out loading their models, and are scaled up from a sample."""
    rows = text_rows(data, "ws_sms").head(5000)
    project = start(work, rows, TEXTS["ws_sms"], cold=True)
    ours = seconds(lambda: project.label(classify=True))
    some = rows["text"].sample(given.peer_rows, seed=0).to_list()
    entailment_pipeline()
    theirs = seconds(lambda: pipeline_call(some, TEXTS["ws_sms"])) * rows.height / len(some)
    lines = [("5,000 texts; the pipeline in sorted batches", ours, theirs, theirs / ours)]
    rows = waste(data).head(given.images)
    project = start(work, rows, WASTE, cold=True)
    ours, paths = seconds(lambda: project.label(classify=True)), rows["image"].to_list()
    siglip()
    for title, at_once, some in (("one at a time", 1, paths[:10]), ("30 at once", 30, paths[:30])):
        theirs = seconds(lambda: plain_call(some, at_once)) * len(paths) / len(some)  # noqa: B023
        lines.append((f"{len(paths)} images; the plain call {title}", ours, theirs, theirs / ours))
    print_table(("Job", "`label`, s", "Peer, s", "Ratio"), lines)


def main() -> None:
    parts = {part.__name__: part for part in (images, tags, text, together, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, nargs="+")
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--images", type=int, default=300)
    parser.add_argument("--peer-rows", type=int, default=1000)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for part in given.part:
        parts[part](given.data.resolve(), given.work.resolve(), given)


if __name__ == "__main__":
    main()
