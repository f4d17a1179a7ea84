"""What `add`, `export`, `train` and `labellers` print."""

from __future__ import annotations

from typing import TYPE_CHECKING

from labelwright.annotations.next_steps import Step
from labelwright.cli.printing import counted, say, say_some, table
from labelwright.cli.summaries.common import interval, say_failures, say_notes, summary
from labelwright.core.errors import listed
from labelwright.store.datasets import DatasetRecord
from labelwright.store.labellers import Labeller

if TYPE_CHECKING:
    from labelwright.detection.datasets.add import AddResult
    from labelwright.detection.export.write import ExportResult
    from labelwright.detection.training.compare import CompareResult
    from labelwright.detection.training.labellers import Registry
    from labelwright.detection.training.options import TrainResult


@summary
def _add(result: AddResult) -> None:
    held = f"{counted(result.pictures, 'image')} ({result.new_pictures:,} new to the project)"
    if result.name is None:
        say(f"Added {held}.")
    else:
        say(f"Added {result.name}: {result.kind} labels in {result.format}, task {result.task}.")
        say(f"{counted(result.boxes, 'box')} on {held}, covering {listed(result.covers)}.")
    if result.skipped:
        say(
            f"Skipped {counted(len(result.skipped), 'fault')}; what they touch is unknown:",
            "yellow",
        )
        say_some(result.skipped)
    say_failures(result.failures)
    say_notes(result.notes)


@summary
def _removed(result: DatasetRecord) -> None:
    say(f"Removed {result.name}. Its images stay in the project.")


@summary
def _export(result: ExportResult) -> Step | None:
    splits = ", ".join(f"{count:,} {split}" for split, count in result.splits.items())
    images = f"{counted(result.images, 'image')} ({splits})"
    if result.dry_run:
        say(f"Would write {images} as {result.format}, after {counted(len(result.jobs), 'job')}.")
    else:
        say(f"Wrote {counted(result.boxes, 'box')} on {images} as {result.format}: {result.out}")
    if result.jobs:
        table(
            ("task", "labeller", "fills", "images", "cached", "expected seconds"),
            (
                (
                    j.task,
                    j.labeller,
                    listed(j.classes, 4),
                    j.pictures,
                    j.cached,
                    j.expected_seconds and round(j.expected_seconds),
                )
                for j in result.jobs
            ),
            text_columns=3,
        )
    if (masks := result.masks) and not result.dry_run:
        say(masks.sentence)
    elif masks:
        model = f" with {masks.model}" if masks.images else ""
        say(f"Would segment {counted(masks.images, 'image')}{model}.")
    fates = dict(result.unresolved)
    if total := fates.pop("total"):
        guessed = fates.pop("class_guessed", 0)
        became = ", ".join(f"{count:,} {fate}" for fate, count in fates.items())
        unsure = (
            f" Of those kept, {guessed:,} had their class decided by best guess." if guessed else ""
        )
        say(f"Of {counted(total, 'unresolved box')}: {became}.{unsure}")
    if result.left_out:
        causes = (
            f"{count:,} {cause.replace('_', ' ')}" for cause, count in result.left_out.items()
        )
        say(f"Images left out: {listed(causes)}.")
    shares = [
        f"{name} {share:.0%}" for name, share in result.machine_share.items() if share is not None
    ]
    if shares and not result.dry_run:
        say(f"Model-labelled share: {listed(shares)}.")
    say_notes(result.notes)
    return Step("the same command without --dry-run", "write it") if result.dry_run else None


@summary
def say_trained(result: TrainResult) -> Step | None:
    """Print what a detector was trained on, and its scores."""
    from labelwright.detection.next_steps import predicting
    from labelwright.detection.training.eval_sets import RECALL_AT

    say(
        f"Trained {result.labeller} for {listed(result.classes)} on {counted(result.boxes, 'box')} "
        f"in {counted(result.pictures, 'image')}, {result.seconds:.0f} s."
    )
    if result.ap50 is None or result.recall_interval is None:
        say("Not measured: there are no gold labels of its classes. Add some with `add --as gold`.")
    else:
        table(("class", "AP50"), [*result.ap50_by_class.items(), ("all", result.ap50)])
        say(
            f"On {counted(result.scored_pictures, f'{result.scored_on} image')}; recall at score "
            f"{RECALL_AT} is {interval(result.recall_interval)}."
        )
    say_notes(result.notes)
    say(f"Weights: {result.folder}" + (f", and {result.onnx}" if result.onnx else ""))
    return predicting(result.onnx) if result.onnx and result.registered else None


@summary
def _compare(result: CompareResult) -> None:
    scored = counted(result.scored_pictures, f"{result.scored_on} image")
    say(f"Means of {counted(len(result.seeds), 'seed')}, scored on {scored}.")
    table(
        ("label set", "images", "boxes", "AP50", "seed spread", "share of human", "recall"),
        (
            (s.name, s.pictures, s.boxes, s.ap50, s.spread, s.share_of_human, s.recall)
            for s in result.sets
        ),
    )
    say_notes(result.notes)
    say(f"Plot: {result.report}", "bold")


@summary
def _registry(result: Registry) -> None:
    if not result.tasks:
        say("No tasks yet. Add a dataset with `add`, or a model with `labellers add`.")
    for task, labellers in result.tasks.items():
        say(f"Task {task}:" + ("" if labellers else " no labeller"), "bold")
        for labeller in labellers:
            _labeller(labeller)


@summary
def _labeller(result: Labeller) -> None:
    score = result.gold_score()
    threshold = "set from the scores"
    if result.tuned_threshold is not None:
        threshold = f"{result.tuned_threshold:.3f}, tuned on {result.tuned_on}"
    if result.overrides:
        threshold += "; yours: " + listed(f"{n}={t:g}" for n, t in result.overrides.items())
    gold = (
        f"AP50 {score:.3f} on {counted(result.gold_pictures, 'image')}"
        if score is not None
        else None
    )
    say(f"  {result.name}, for {listed(result.classes)}")
    say(f"    weights     {result.model} ({result.revision[:12]})")
    say(f"    gold        {gold or 'not measured'}")
    say(f"    threshold   {threshold}")
    say(f"    trained on  {result.trained_on}")
