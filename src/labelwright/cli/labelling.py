"""The verbs that make labels and look at them."""

from pathlib import Path
from typing import Annotated

import typer

from labelwright.cli import options as shared
from labelwright.cli.options import HERE, AsJson, Folder, option, passed_on
from labelwright.cli.reviewing import review
from labelwright.cli.running import run as run_verb

_TOUR = """
The app takes it from here:
1. Browse shows the photos, with each box and its reasons.
2. Review has the most doubtful ones queued. Correct them, and it learns from your answers.
3. Export writes the training set.
"""


def demo(
    preset: Annotated[str, option("fast, standard or accurate.", metavar="NAME")] = "standard",
    show: Annotated[
        bool, option("Then open the app, if there is a terminal.", "--open/--no-open")
    ] = True,
    project: Annotated[
        Path, option("Its folder. Default: labelwright-demo.", "--project", "-p", metavar="DIR")
    ] = Path("labelwright-demo"),
    json: AsJson = False,
) -> None:
    """Label a few bundled photos with real models, and open the app to review and export them."""
    opens = show and not json and shared.has_terminal()
    run_verb(project, json, lambda p: p.demo(preset=preset), "label", ends=not opens)
    if opens:
        typer.echo(_TOUR)
        review(project=project)


def label(
    path: Annotated[
        Path | None, typer.Argument(help="Images, a table or a ZIP to add first.")
    ] = None,
    classes: shared.Classes = None,
    classify: Annotated[
        bool | None,
        option("Classify whole images or rows from the class names.", "--classify/--no-classify"),
    ] = None,
    multi_label: Annotated[
        bool | None,
        option("An image or row may have several classes.", "--multi-label/--single-label"),
    ] = None,
    masks: Annotated[
        bool | None, option("Give every object a mask, as `segment` does.", "--masks/--no-masks")
    ] = None,
    preset: Annotated[
        str | None,
        option("fast, standard (default on a CPU) or accurate (default on a GPU).", metavar="NAME"),
    ] = None,
    threshold: shared.Threshold = None,
    accept: Annotated[
        float | None, option("The lowest score at which a label can be accepted.", metavar="T")
    ] = None,
    precision: Annotated[
        str | None, option("Accept only what is certified at this precision; or off.", metavar="P")
    ] = None,
    sensitivity: Annotated[
        str | None,
        option("Fit the verifier to confirm this share of true boxes; or off.", metavar="S"),
    ] = None,
    learn: Annotated[
        bool | None, option("Learn from human labels. Default: yes.", "--learn/--no-learn")
    ] = None,
    propagate: Annotated[
        str | None,
        option(
            "Rows: propagate human labels to similar rows. auto, a kind of features, or off.",
            metavar="KIND",
        ),
    ] = None,
    adapt: Annotated[
        bool | None,
        option("For --propagate: first adapt the embedding to the images.", "--adapt/--no-adapt"),
    ] = None,
    detector: Annotated[
        str | None,
        option(
            "A hub name, folder, ONNX file, FILE.py:FUNCTION or registered labeller; auto "
            "returns to the preset's.",
            metavar="MODEL",
        ),
    ] = None,
    refiner: Annotated[
        str | None,
        option("The SAM 2 model that segments each box; or none, or auto.", metavar="MODEL"),
    ] = None,
    specialist: Annotated[
        str | None,
        option(
            "The closed-set detector that joins for its classes; none or auto.", metavar="MODEL"
        ),
    ] = None,
    verifier: Annotated[
        str | None, option("A second detector, none or auto.", metavar="MODEL")
    ] = None,
    arithmetic: Annotated[
        str | None, option("int8 (CPU), float16 (GPU) or float32.", metavar="KIND")
    ] = None,
    device: Annotated[
        str | None, option("auto, cpu, mps, cuda (every GPU) or cuda:0,cuda:1.", metavar="NAME")
    ] = None,
    executor: shared.Executor = None,
    group_by: shared.GroupBy = None,
    calib: Annotated[
        Path | None, option("KITTI calibration, if not beside the detections.", metavar="DIR")
    ] = None,
    oxts: Annotated[
        Path | None, option("KITTI ego poses, if not beside the detections.", metavar="DIR")
    ] = None,
    velodyne: Annotated[
        Path | None, option("KITTI lidar sweeps, if not beside the detections.", metavar="DIR")
    ] = None,
    fps: shared.Fps = None,
    sequence: shared.IsSequence = False,
    tracks: Annotated[
        bool | None, option("Track objects through clips. Default: yes.", "--tracks/--no-tracks")
    ] = None,
    key_frames: Annotated[
        int | None, option("Detect on every Nth frame, and track across the rest.", metavar="N")
    ] = None,
    steps: Annotated[
        str | None, option("Steps from plug-ins to run as well; or none.", metavar="a,b")
    ] = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Label every image or row, and seal a run. Options are saved for the next."""
    options = passed_on(locals(), "threshold", "precision", "sensitivity")
    run_verb(
        project,
        json,
        lambda p: p.label(
            **options,
            threshold=_threshold(threshold),
            precision=_target(precision),
            sensitivity=_target(sensitivity),
        ),
        "label",
    )


def segment(
    refiner: Annotated[
        str | None, option("The SAM 2 model; auto returns to the preset's.", metavar="MODEL")
    ] = None,
    device: Annotated[
        str | None, option("auto, cpu, mps, cuda (every GPU) or cuda:0,cuda:1.", metavar="NAME")
    ] = None,
    executor: shared.Executor = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Give every box a mask, now and at each later `label` or `export`."""
    options = passed_on(locals())
    run_verb(project, json, lambda p: p.segment(**options))


def eval(
    gold: Annotated[
        Path | None, option("Score against this file, without adding it.", metavar="FILE")
    ] = None,
    images: shared.Images = None,
    mapping: shared.Mapping = None,
    encoding: shared.Encoding = None,
    match: Annotated[
        str | None,
        option("iou (default), containment, mask, obb, or iou3d (default in 3D).", metavar="HOW"),
    ] = None,
    overlap: Annotated[
        float | None, option("What counts as a match. Default: 0.5; cars in 3D 0.7.", metavar="X")
    ] = None,
    run: shared.Run = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Score a run against gold labels, and put the curves in the report."""
    options = passed_on(locals())
    run_verb(project, json, lambda p: p.eval(**options))


def explain(
    what: Annotated[str, typer.Argument(help="An image's path or name, a label's ID or a row's.")],
    run: shared.Run = None,
    project: Folder = HERE,
    json: AsJson = False,
) -> None:
    """Show who saw what on an image or row, and which rule decided each label."""
    run_verb(project, json, lambda p: p.explain(what, run=run))


def _threshold(text: str | None) -> float | dict[str, float] | str | None:
    given = shared.thresholds(text)
    return "auto" if text is not None and given is None else given


def _target(text: str | None) -> float | str | None:
    return text if text in (None, "off") else shared.number(str(text))
