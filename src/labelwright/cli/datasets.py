"""The verbs that bring labelled sets in, send them out, and train on them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labelwright.cli import options as shared
from labelwright.cli.options import HERE, AsJson, Folder, option, passed_on
from labelwright.cli.running import run as run_verb
from labelwright.core.errors import LabelwrightError, listed

if TYPE_CHECKING:
    from labelwright.project import Project

Unresolved = Annotated[
    str | None,
    option(
        "What to do with unresolved labels: best-guess (default), mask, paint or withhold.",
        metavar="HOW",
    ),
]


def _column(holds: str) -> Any:
    return option(f"A table's column of {holds}.", metavar="NAME")


def add(
    path: Annotated[
        Path, typer.Argument(help="Images, video, PDFs, a URL, a table, labels or a ZIP.")
    ],
    name: Annotated[str | None, option("The dataset's name.", "--name", metavar="NAME")] = None,
    images: shared.Images = None,
    format: Annotated[
        str | None,
        option("Its format, if not clear; folders for sub-folders as classes.", metavar="NAME"),
    ] = None,
    as_: Annotated[
        str | None,
        option(
            "Whose labels these are: human, machine, gold or votes. Default: machine for scored "
            "boxes, else human. images (or pictures) and rows ignore any labels.",
            "--as",
            metavar="KIND",
        ),
    ] = None,
    covers: Annotated[
        str | None,
        option("The classes it was labelled for. Default: those it declares.", metavar="a,b"),
    ] = None,
    task: Annotated[
        str | None, option("The task it serves. Default: named after its classes.", metavar="NAME")
    ] = None,
    mapping: shared.Mapping = None,
    splits: Annotated[str | None, option("Only these of its splits.", metavar="train,val")] = None,
    group_by: shared.GroupBy = None,
    fps: shared.Fps = None,
    sequence: shared.IsSequence = False,
    finished: Annotated[
        bool, option("People went through every image of this CVAT task.", "--finished")
    ] = False,
    skip_bad: Annotated[
        bool, option("Skip faulty labels, and leave what they touch unknown.", "--skip-bad")
    ] = False,
    replace: Annotated[
        bool, option("Replace the dataset of the same name, or from the same file.", "--replace")
    ] = False,
    encoding: shared.Encoding = None,
    id_column: Annotated[str | None, _column("ids. Default: id")] = None,
    text_column: Annotated[str | None, _column("text. Default: text")] = None,
    label_column: Annotated[str | None, _column("labels. Default: label")] = None,
    image_column: Annotated[str | None, _column("image files. Default: image")] = None,
    source_column: Annotated[str | None, _column("who gave each vote. Default: source")] = None,
    group_column: Annotated[str | None, _column("groups that stay together")] = None,
    sheet: Annotated[str | None, option("A workbook's sheet.", metavar="NAME")] = None,
    abstain: Annotated[
        str | None, option("The labels that mean no opinion; or none.", metavar="-1")
    ] = None,
    multi_label: Annotated[
        bool, option("Let each row have several classes, or none.", "--multi-label")
    ] = False,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Add images, a table or a labelled dataset."""
    options = passed_on(locals())
    run_verb(project, json, lambda p: p.add(**options), "add")


def remove(
    name: Annotated[str, typer.Argument(help="A dataset's name.")],
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Stop using a labelled dataset."""
    run_verb(project, json, lambda p: p.remove(name))


def export(
    out: Annotated[
        str, typer.Argument(help="A new or empty folder; for rows, a file or a folder/.")
    ],
    format: Annotated[
        str | None,
        option(
            "coco (default), yolo, voc, coco-seg, yolo-seg, tfrecord and more. "
            "For rows: csv, tsv, jsonl, parquet, folders or huggingface.",
            metavar="NAME",
        ),
    ] = None,
    gaps: Annotated[
        str | None,
        option("For classes that nobody examined: hard (default), soft or partial.", metavar="HOW"),
    ] = None,
    unresolved: Unresolved = None,
    all: Annotated[
        bool, option("Write every candidate, even rejected ones, for scoring.", "--all")
    ] = False,
    classes: shared.OnlyClasses = None,
    tasks: shared.Tasks = None,
    datasets: shared.Datasets = None,
    only: shared.Only = None,
    mapping: shared.Mapping = None,
    run: shared.Run = None,
    snapshot: Annotated[
        str | None, option("Export this snapshot, not the current labels.", metavar="NAME")
    ] = None,
    val: Annotated[float | None, option("The validation share. Default: 0.2.", metavar="X")] = None,
    test: Annotated[float | None, option("The test share. Default: 0.", metavar="X")] = None,
    seed: Annotated[int | None, option("The splits' seed. Default: 0.", metavar="N")] = None,
    no_pictures: Annotated[
        bool, option("Write the labels without their images.", "--no-pictures")
    ] = False,
    crops: Annotated[bool, option("Also crop each box that has text.", "--crops")] = False,
    dry_run: Annotated[
        bool, option("Show the jobs and their time; run none.", "--dry-run")
    ] = False,
    overwrite: Annotated[bool, option("Replace an export that was edited.", "--overwrite")] = False,
    columns: Annotated[
        str | None, option("Rows: also write these columns; or all.", metavar="a,b")
    ] = None,
    executor: shared.Executor = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Compile a training set."""
    options = passed_on(locals(), "no_pictures")
    run_verb(project, json, lambda p: p.export(**options, pictures=not no_pictures), "export")


def train(
    gaps: Annotated[
        str | None,
        option("For classes that nobody examined: partial (default), hard or soft.", metavar="HOW"),
    ] = None,
    unresolved: Unresolved = None,
    classes: shared.OnlyClasses = None,
    tasks: shared.Tasks = None,
    datasets: shared.Datasets = None,
    only: shared.Only = None,
    mapping: shared.Mapping = None,
    seed: Annotated[int, option("The random seed. Default: 0.", metavar="N")] = 0,
    epochs: Annotated[int | None, option("Passes over the images.", metavar="N")] = None,
    picture_size: Annotated[
        int | None,
        option(
            "Scale images to the area of a square with this side. Larger finds smaller objects.",
            metavar="PIXELS",
        ),
    ] = None,
    backbone: Annotated[
        str | None, option("A larger ResNet, a DINOv2, or a sentence encoder.", metavar="MODEL")
    ] = None,
    name: Annotated[
        str | None, option("Its name in the registry.", "--name", metavar="NAME")
    ] = None,
    onnx: Annotated[Path | None, option("Also write it as ONNX.", metavar="FILE")] = None,
    features: Annotated[
        str | None,
        option("Rows: tfidf, embeddings, columns, dinov2, siglip; or several.", metavar="a,b"),
    ] = None,
    columns: Annotated[
        str | None, option("Rows: the columns to learn from.", metavar="a,b")
    ] = None,
    loss: Annotated[
        str | None,
        option(
            "Rows: soft-ce (default), forward, mae, gce, sce, smoothing or co-teaching.",
            metavar="NAME",
        ),
    ] = None,
    model: Annotated[
        str | None,
        option(
            "Rows: network (default), or committee, linear, forest, extra-trees or kernel, tuned. "
            "Boxes: photos or pages; by default as the project suggests.",
            metavar="NAME",
        ),
    ] = None,
    synthetic_share: Annotated[
        str | None,
        option(
            "Pages: the share of synthetic examples at the first step and at the last.",
            metavar="0.9,0.3",
        ),
    ] = None,
    drop_flagged: Annotated[
        bool, option("Rows: leave out the labels that audit suspects.", "--drop-flagged")
    ] = False,
    compare: Annotated[
        bool, option("Train on several label sets, and plot them.", "--compare")
    ] = False,
    sets: Annotated[
        str | None,
        option(
            "For --compare: human, concatenated, partial, hard, soft, automatic, drop, mask, "
            "paint, withhold, all. Default: the main ones that the project allows.",
            metavar="a,b",
        ),
    ] = None,
    thresholds: Annotated[
        str | None,
        option(
            "For --compare: also try the machine labels cut at these scores.", metavar="0.1,0.3"
        ),
    ] = None,
    seeds: Annotated[
        int | None, option("For --compare: seeds for each set. Default: 3.", metavar="N")
    ] = None,
    pick_threshold: Annotated[
        bool, option("Save the threshold that is best on a validation split.", "--pick-threshold")
    ] = False,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Train a student, score it on gold, and register it as a labeller."""
    either: dict[str, Any] = {
        "classes": classes,
        "tasks": tasks,
        "datasets": datasets,
        "mapping": mapping,
        "seed": seed,
        "epochs": epochs,
        "picture_size": picture_size,
        "backbone": backbone,
    }
    one = _given(gaps=gaps, unresolved=unresolved, only=only, name=name, onnx=onnx)
    one |= _given(features=features, columns=columns, loss=loss, drop_flagged=drop_flagged or None)
    one |= _given(model=model, synthetic_share=synthetic_share)
    several = _given(
        sets=sets, thresholds=thresholds, seeds=seeds, pick_threshold=pick_threshold or None
    )

    def call(p: "Project") -> object:
        if stray := one if compare else several:
            flags = listed(f"--{flag.replace('_', '-')}" for flag in stray)
            raise LabelwrightError(
                f"{flags} can be used only {'without' if compare else 'with'} --compare."
            )
        if synthetic_share:
            shares = [shared.number(text) for text in synthetic_share.split(",")]
            one["synthetic_share"] = shares * 2 if len(shares) == 1 else shares
        if not compare:
            return p.train(**one, **either)
        if thresholds:
            several["thresholds"] = [shared.number(text) for text in thresholds.split(",")]
        return p.compare(**several, **either)

    run_verb(project, json, call, "train")


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
