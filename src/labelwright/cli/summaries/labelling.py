"""What `label`, `eval` and `explain` print."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from labelwright.cli.printing import counted, say, table
from labelwright.cli.summaries.common import interval, say_failures, say_notes, summary
from labelwright.core.errors import listed
from labelwright.core.labels import STATES
from labelwright.methods.intervals import Estimate
from labelwright.report.learning_notes import learning_lines, not_understood_line, quality_line

if TYPE_CHECKING:
    from labelwright.detection.eval import EvalResult
    from labelwright.detection.explain import Explanation, Record
    from labelwright.detection.label import LabelResult
    from labelwright.detection.masks.maker import MaskCounts
    from labelwright.detection.masks.verb import SegmentResult

_MOST_LABELS = 40


@summary
def _label(result: LabelResult) -> None:
    models = ", ".join(f"{role} {model}" for role, model in result.models.items())
    say(f"Run {result.run} ({result.preset}: {models or 'no model'}), {result.seconds:.1f} s.")
    empty = f" Nothing was found in {result.empty:,}." if result.empty else ""
    say(
        f"Images: {result.computed:,} computed, {result.cached:,} cached, {result.failed:,} "
        f"failed.{empty}"
    )
    table(
        ("class", *STATES, "threshold", "kept"),
        (
            (name, *(row[state] for state in STATES), result.thresholds[name], row["kept"])
            for name, row in result.by_class.items()
        ),
    )
    for line in learning_lines(result.learned, result.sensitivity, result.certificate):
        say(line)
    if result.quality:
        table(
            ("class", "reviewed objects", "held-out precision", "held-out recall"),
            (
                (
                    name,
                    row["objects"],
                    *(interval(Estimate(**row[k])) for k in ("precision", "recall")),
                )
                for name, row in result.quality["by_class"].items()
            ),
        )
        say(quality_line(result.quality))
    if result.not_understood:
        say(not_understood_line(result.not_understood), "bold")
    if result.masks:
        _say_masks(result.masks)
    say_failures(result.failures)
    say_notes(result.notes)
    say(f"Report: {result.report}", "bold")


@summary
def _segment(result: SegmentResult) -> None:
    _say_masks(result.masks)
    say_notes(result.notes)


def _say_masks(masks: MaskCounts) -> None:
    say(
        f"Masks: {masks.existing:,} from the labels, {masks.made:,} made and {masks.cached:,} "
        f"cached. Objects left without one: {masks.failed:,}."
    )
    if masks.learned:
        ways = {"default": "SAM's usual mask", "reading": "another reading", "head": "a mask head"}
        table(
            ("class", "people's masks", "best way", "held-out IoU", "with the usual mask"),
            (
                (name, one.masks, ways[one.way], one.iou, one.default_iou)
                for name, one in masks.learned.items()
            ),
        )
    if masks.doubtful:
        say(f"Doubtful masks: {masks.doubtful:,}. `labelwright pick --strategy masks` queues them.")


@summary
def _eval(result: EvalResult) -> None:
    say(
        f"Run {result.run} against gold on {counted(result.pictures, 'image')} in "
        f"{counted(result.groups, 'group')}, matched by {result.matching} at {result.overlap:g}."
    )
    table(
        ("class", "objects", "AP50", "AP50:95", "precision", "recall", "F1"),
        (
            (name, s.objects, s.ap50, s.ap50_95, *map(interval, (s.precision, s.recall, s.f1)))
            for name, s in [*result.by_class.items(), ("all", result)]
        ),
    )
    say("AP is over all candidates; the rest is over the run's kept boxes, with 95% intervals.")
    say(
        f"Accepted boxes alone: precision {interval(result.accepted_precision)}, "
        f"recall {interval(result.accepted_recall)}."
    )
    say_notes(result.notes)


@summary
def _explain(result: Explanation) -> None:
    say(f"{listed(result.paths, 3) or result.name} (item {result.item[:12]})", "bold")
    for dataset in result.datasets:
        covers = listed(dataset["covers"]) or "nothing"
        boxes = counted(len(dataset["boxes"]), "box")
        say(f"{dataset['dataset']} ({dataset['kind']}) examined it for {covers}: {boxes}.")
    for box in result.tracks:
        if box["right"]:
            how = "placed on this frame" if box["key"] else "confirmed"
            unseen = "" if box["observed"] else " It is unobserved, so unknown in a training set."
            what = f"Track {box['track']} ({box['class']})"
            say(f"{what} {how} by {box['reviewer']}: {_box(box)}.{unseen}")
    if layers := Counter(box["layer"] for box in result.current):
        shares = listed(f"{count:,} from {layer}" for layer, count in layers.items())
        say(f"Current labels: {counted(len(result.current), 'box')} ({shares}).")
    else:
        say("Current labels: no boxes.")
    if not result.looks:
        say(f"Run {result.run} did not examine it." if result.run else "No run has examined it.")
    sources = {source["name"]: source for source in result.sources}
    for look in result.looks:
        source = sources[look["source"]]
        detail = look["reason"] or _tiles(look["views"])
        say(
            f"Run {result.run}, {look['source']} {source['model']} ({source['revision'][:12]}): "
            f"{look['status']} for {listed(look['classes'])} ({detail})."
        )
    if result.text and not result.labels:
        say(f"It reads: {result.text}")
    for label in result.labels[:_MOST_LABELS]:
        _one_label(label, in_full=len(result.labels) == 1)
    if unlisted := len(result.labels[_MOST_LABELS:]):
        say("")
        say(f"Labels not shown here, which --json lists: {unlisted:,}.")
    if len(result.labels) != 1 and result.looks:
        say("")
        say(f"{counted(result.rejected, 'rejected box')}. `explain ID` gives any label in full.")


def _one_label(label: Record, *, in_full: bool) -> None:
    guess = "" if label["name"] == label["class"] else f" (best guess {label['class']})"
    guess += "" if label["track"] is None else f", track {label['track']}"
    say("")
    say(
        f"{label['id']}  {label['name']}{guess}, score {label['score']:.2f}, box {_box(label)}",
        "bold",
    )
    if label["text"]:
        say(f"  Text: {label['text']}")
    say(f"  {label['rule']}")
    for reason, meaning in label["reasons"].items():
        say(f"  {reason}: {meaning}")
    if in_full:
        say("  Checks: " + listed(f"{check} {state}" for check, state in label["checks"].items()))
        say(
            "  Classes: "
            + listed(f"{n} {share:.2f}" for n, share in label["probabilities"].items())
        )
        if label["parts"]:
            parts = (f"{name} {part:+.2f}" for name, part in label["parts"].items())
            say(f"  Each source's part, in log-odds: {listed(parts)}")
        claims = [(c["source"], c) for c in label["claims"]]
        claims += [("alternative", c) for c in label["alternatives"]]
        table(
            ("claim", "text" if label["text"] else "class", "tile", "score", "box"),
            ((role, c["text"] or c["class"], _tile(c), c["score"], _box(c)) for role, c in claims),
            text_columns=3,
        )


def _tile(claim: Record) -> str:
    return f"tile {claim['view']}{', cut' if claim['cut'] else ''}" if claim["view"] else "whole"


def _tiles(count: int) -> str:
    """What a source examined. The first of `count` is the whole image."""
    return f"whole image and {counted(count - 1, 'tile')}" if count > 1 else "whole image"


def _box(record: Record) -> str:
    return " ".join(f"{value:.0f}" for value in record["box"])
