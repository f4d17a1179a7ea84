"""What a run learned and certified, in sentences, for the terminal and the report alike."""

from collections.abc import Mapping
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
    parts = [
        name for name, key in (("a probe", "probe"), ("a calibration", "calibrated")) if record[key]
    ]
    line = (
        f"Learned {' and '.join(parts) or 'nothing yet'} from human labels on "
        f"{_images(record['pictures'])} (boxes: {objects:,} given, {refused:,} rejected)."
    )
    if not record["probe"]:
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
