"""What `audit` prints for images."""

from __future__ import annotations

from pathlib import PurePath
from typing import TYPE_CHECKING

from labelwright.cli.printing import counted, say, table
from labelwright.cli.summaries.common import interval, say_notes, summary
from labelwright.core.errors import listed
from labelwright.report.learning_notes import certificate_line

if TYPE_CHECKING:
    from labelwright.detection.audit.results import Agreement, AuditResult, Drift, ErrorRates


@summary
def _audit(result: AuditResult) -> None:
    if result.sample:
        sample = "the blind random sample" if result.sample == "audit" else result.sample
        by = "" if result.matching == "iou" else f"matched by {result.matching}, "
        say(
            f"Machine labels of the default export, against {sample}: "
            f"{counted(result.pictures, 'image')} in {counted(result.groups, 'group')}, "
            f"{by}with 95% intervals.",
            "bold",
        )
        _rates("class", [*result.by_class.items(), ("all", result), ("accepted", result.accepted)])
        if len(result.by_source) > 1:
            _rates("backed by", list(result.by_source.items()))
    say_notes(result.notes)
    if result.certificate:
        say(certificate_line(result.certificate))
    _agreement(result.agreement)
    for drift in result.drift:
        _drift(drift)
    if result.suspects:
        say("Suspect human boxes, worst first. `pick --strategy suspects` queues them.", "bold")
        table(
            ("image", "kind", "class", "box", "score"),
            (
                (
                    PurePath(s["path"]).name,
                    s["kind"],
                    _names(s),
                    " ".join(f"{v:.0f}" for v in s["box"]),
                    s["score"],
                )
                for s in result.suspects
            ),
            text_columns=4,
        )


def _rates(head: str, rows: list[tuple[str, ErrorRates]]) -> None:
    table(
        (head, "boxes", "objects", "precision", "recall"),
        (
            (
                name,
                r.boxes,
                r.objects,
                "at least " * (r.precision_is_lower_bound and r.boxes > 0) + interval(r.precision),
                interval(r.recall),
            )
            for name, r in rows
        ),
    )


def _names(suspect: dict[str, str]) -> str:
    name, other = suspect["class"], suspect["suggested_class"]
    return name if other in (None, name) else f"{name} ({other}?)"


def _agreement(found: Agreement | None) -> None:
    if found is None:
        say("Agreement is not measured: no two people share an image (`pick --overlap 2`).")
        return
    kappa = "undefined" if found.fleiss_kappa is None else f"{found.fleiss_kappa:.2f}"
    say(f"Agreement on {counted(found.pictures, 'image')}: Fleiss' kappa {kappa}.", "bold")
    if spread := found.iou:
        say(
            f"Two people's boxes on one object overlap by {spread['median']:.2f} "
            f"(IoU; four in five from {spread['low']:.2f} to {spread['high']:.2f})."
        )
    table(
        ("people", "subjects", "same answer", "Cohen's kappa"),
        ((listed(p.reviewers), p.subjects, p.same, p.cohen_kappa) for p in found.pairs),
    )


def _drift(drift: Drift) -> None:
    say(
        f"Drift between {drift.between}, run {drift.before} to {drift.after} (changed: "
        f"{listed(drift.changed) or 'nothing'}), on {counted(drift.pictures, 'image')}: "
        f"{drift.same:,} boxes the same, {drift.renamed:,} renamed, {drift.added:,} added, "
        f"{drift.removed:,} removed."
    )
    if drift.new_pictures:
        density = drift.boxes_a_picture
        say(
            f"  {counted(drift.new_pictures, 'new image')}: {density['new']} boxes per image, "
            f"against {density['shared']} on the others."
        )
