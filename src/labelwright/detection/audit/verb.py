"""`audit`: how good the labels are, how far people agree, what changed, and what looks wrong."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from labelwright.annotations.classes import review_classes
from labelwright.core.errors import check_choice
from labelwright.core.progress import Progress
from labelwright.detection.audit.agreement import agreement
from labelwright.detection.audit.drift import drifts
from labelwright.detection.audit.error_rates import measure
from labelwright.detection.audit.held_out import run_for_a_summary
from labelwright.detection.audit.results import AuditResult
from labelwright.detection.audit.suspects import rank_suspects
from labelwright.detection.labels.batches import merged_classes
from labelwright.detection.masks.scoring import BY_SHAPE
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class AuditOptions:
    """The options of `audit` for boxes."""

    run: int | None = None
    against: int | None = None
    suspects: int = 20
    exhaustive: bool = True
    matching: str = "iou"


def audit(workspace: Workspace, options: AuditOptions, progress: Progress) -> AuditResult:
    """Measure the machine's labels and people's agreement, and list drift and suspect labels."""
    check_choice("matching", options.matching, ("iou", "containment", *BY_SHAPE))
    runs = workspace.runs
    run = runs.latest() if options.run is None else runs.get(options.run)
    against = None if options.against is None else runs.get(options.against)
    asked = run.manifest["coverage"]["asked"] if run and options.run else review_classes(workspace)
    classes, translate = merged_classes(workspace.ontology(), asked, {})
    measured = measure(
        *(workspace, run, classes, translate),
        exhaustive=options.exhaustive,
        matching=options.matching,
        progress=progress,
    )
    certificate = run.manifest.get("certificate") if run else None
    notes = list(measured.notes)
    if certificate and certificate["gold_pictures"]:
        notes.append(
            "Gold helped to certify which boxes are accepted, so their precision here is not an "
            "independent check. The default export's precision is independent, as its boxes do "
            "not depend on gold."
        )
    if not run:
        notes.append("Drift needs a run. Run `labelwright label`.")
    judge = run
    if options.suspects and options.run is None:
        judge = run_for_a_summary(workspace, progress, notes)
    return AuditResult(
        **vars(measured.overall),
        run=run.id if run else None,
        sample=measured.sample,
        pictures=measured.pictures,
        groups=measured.groups,
        accepted=measured.accepted,
        by_class=measured.by_class,
        by_source=measured.by_source,
        certificate=certificate,
        agreement=agreement(workspace, classes, translate),
        drift=drifts(workspace, run, against),
        suspects=_worst(workspace, judge, options.suspects, progress)
        if judge and options.suspects
        else [],
        notes=notes,
        matching=options.matching,
    )


def _worst(workspace: Workspace, run: Run, count: int, progress: Progress) -> list[dict[str, Any]]:
    ranked = rank_suspects(workspace, progress, run).head(count)
    paths = workspace.items.table().select("item", path=pl.coalesce("path", "name"))
    rounded = ranked.with_columns(
        pl.col("score").cast(pl.Float64).round(4),
        pl.col("box", "suggested_box").list.eval(pl.element().cast(pl.Float64).round(2)),
    )
    return rounded.join(paths, on="item", maintain_order="left").to_dicts()
