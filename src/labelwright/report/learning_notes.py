"""What a run learned and certified, in sentences, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from labelwright.core.errors import listed

Record = Mapping[str, Any]


def learning_lines(
    learned: Record | None, sensitivity: Record | None, certificate: Record | None
) -> list[str]:
    """A sentence or two for each of these sections of a run's manifest that it has."""
    parts = (
        (learned, _learned_line),
        (sensitivity, _sensitivity_line),
        (certificate, certificate_line),
    )
    return [line(record) for record, line in parts if record]


def not_understood_line(classes: Sequence[str]) -> str:
    """That no source knows these classes, and what to do about it."""
    it, stays = ("it", "it stays") if len(classes) == 1 else ("them", "they stay")
    return (
        f"No model shows a sign of knowing {listed(classes)}, so {stays} unknown, and an export "
        f"leaves {it} out. Box {it} on about ten images with `labelwright review`, then label "
        "again. A `parent` or a `description` in labelwright.yaml can also help."
    )


def quality_line(record: Record) -> str:
    """The F1 on reviewed images that the learners never saw, and whether more review is paying."""
    f1, history = record["overall"]["f1"], record["history"]
    line = (
        f"On the {_images(record['images'])} reviewed, each held out in turn, F1 is {_share(f1)}."
    )
    if len(history) > 1:
        earlier = (f"{point['f1']:.0%} with {point['images']:,}" for point in history[-4:-1])
        line += f" It was {listed(earlier)}."
    advice = {
        True: "More review is still paying.",
        False: "More review has stopped paying. Measure the result with `labelwright audit`.",
        None: "It is too early to tell whether more review pays. Review as many again.",
    }
    return f"{line} {advice[record['paying']]}"


def certificate_line(record: Record) -> str:
    """Whether the target precision is certified and on what sample, or what to do if not."""
    target, sample = f"{record['target']:g}", f"{_images(record['pictures'])} picked at random"
    if record["threshold"] is None:
        more = record["more_pictures"]
        remedy = (
            f"About {more:,} more may do: `labelwright pick --strategy audit --budget {more}`."
            if more
            else "The best boxes fall short of it, so a larger test is unlikely to help. Lower "
            "--precision, or review more images to learn from."
        )
        return (
            f"Precision {target} is not certified on {sample} and never learned from, so nothing "
            f"is accepted. {remedy}"
        )
    return (
        f"Precision {target} is certified at 95% confidence for boxes that score "
        f"{record['threshold']:.2f} or more, on {sample} and never learned from. Accepted boxes "
        f"cover {_share(record['recall'])} of objects; the default export covers "
        f"{_share(record['recall_of_export'])}."
    )


def _learned_line(record: Record) -> str:
    objects, refused = (
        sum(row[key] for row in record["by_class"].values()) for key in ("objects", "refused")
    )
    learners = {
        "probe": "a probe",
        "crops": "a crop classifier",
        "fine_tuned": "a fine-tuned detector",
        "calibrated": "a calibration",
    }
    *first, last = [name for key, name in learners.items() if record.get(key)] or ["nothing yet"]
    line = (
        f"Learned {' and '.join(filter(None, [', '.join(first), last]))} from human labels on "
        f"{_images(record['pictures'])} (boxes: {objects:,} given, {refused:,} rejected)."
    )
    if not (record["probe"] or record.get("fine_tuned")):
        line += " The detector has no box embeddings, so it can only be calibrated."
    if record["by_example"]:
        line += f" Found by example boxes: {listed(record['by_example'])}."
    if record["held_out"]:
        line += f" Held out to test the precision: {_images(record['held_out'])}."
    if record["unused"]:
        line += f" Left unused, to bound the time: {_images(record['unused'])}."
    return line


def _sensitivity_line(record: Record) -> str:
    target, boxes = f"{record['target']:g}", record["boxes"]
    if record["threshold"] is None:
        return (
            f"Sensitivity {target} cannot be fitted on {boxes:,} true boxes, so the verifier keeps "
            "its usual threshold. Review more images."
        )
    line = (
        f"The verifier confirms from score {record['threshold']:.3f}, which passed "
        f"{record['reached']:.0%} of {boxes:,} true boxes; it is frozen for sensitivity {target}."
    )
    if record["reached"] < record["target"]:
        line += " It misses the others at any score, so the target is out of its reach."
    return line


def _images(count: int) -> str:
    return f"{count:,} image{'s' * (count != 1)}"


def _share(value: Record) -> str:
    return f"{value['estimate']:.0%} ({value['low']:.0%} to {value['high']:.0%})"
