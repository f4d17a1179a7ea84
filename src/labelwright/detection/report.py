"""Gather what the report shows: the current labels, and the run's failures and quality."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from labelwright.core import geometry, pictures
from labelwright.core.arrays import Arrays
from labelwright.core.batch import BY_MACHINE
from labelwright.core.errors import ImageError, LabelwrightError, listed
from labelwright.core.evidence import ANSWERED, FAILED
from labelwright.core.files import as_text
from labelwright.core.items import Failure, Item, fingerprint
from labelwright.core.progress import Progress
from labelwright.detection.eval import EvalResult, evaluate
from labelwright.detection.export.counts import export_counts, export_key
from labelwright.detection.export.training_set import exported_boxes
from labelwright.detection.labels.batches import not_understood
from labelwright.detection.labels.current import SAME_BOX, CurrentLabels
from labelwright.detection.labels.selection import removal_notes, trainable
from labelwright.methods import scoring
from labelwright.methods.comparison import Comparison, Judged
from labelwright.report import charts
from labelwright.report.learning_notes import learning_lines, not_understood_line, quality_line
from labelwright.report.pages import REPORT_NAME, shows
from labelwright.report.run_page import Shown, tally, write_run_page
from labelwright.store import census
from labelwright.store.code_stamp import code_stamp
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

_MOST_IMAGES, _MOST_DOUBTFUL, _MOST_FAILURES = 120, 80, 500
_THUMBNAIL_SIDE = 720

Scored = tuple[EvalResult, Comparison]


def write_report(
    workspace: Workspace, run: Run, progress: Progress, scored: Scored | None = None
) -> Path:
    """Write the report of the current labels over this run. By default it is scored on gold."""
    labels = CurrentLabels(workspace)
    labels = labels if labels.run and labels.run.id == run.id else labels.where(run=run.id)
    exported = export_counts(labels, progress)
    counts = _tally(workspace, run)
    sample, notes = _sample(labels, counts, run), [*removal_notes(labels.run), *run_notes(run)]
    drawn, in_export = _drawn(labels.where(items=sample[:_MOST_IMAGES]))
    items = sorted(map(workspace.items.get, sample[:_MOST_IMAGES]), key=lambda item: item.name)
    shown = []
    for done, item in enumerate(items, start=1):
        size, jpeg = (item.width or 1, item.height or 1), _thumbnail(workspace, item)
        shown.append(Shown(item.id, item.name, *size, jpeg, item.id in in_export))
        progress("Drawing the report", done, len(items))
    if not all(item.path for item in items):
        notes.append("Where an image was not found, its boxes are drawn on a blank.")
    if unknown := not_understood(run):
        notes.insert(0, not_understood_line(unknown))
    learning = learning_lines(
        run.manifest.get("learned"),
        run.manifest.get("sensitivity"),
        run.manifest.get("certificate"),
    )
    if quality := run.manifest.get("quality"):
        learning.append(quality_line(quality))
    return write_run_page(
        *(run, workspace.root / REPORT_NAME, shown, drawn, counts),
        labels_key=export_key(labels),
        exported=exported,
        is_sample=len(sample) > _MOST_IMAGES,
        datasets=[stored.record.name for stored in workspace.datasets.all()],
        reviewed=len(workspace.answers.items()),
        notes=notes,
        learning=learning,
        failures=failures_of(workspace, run)[:_MOST_FAILURES],
        **_quality(workspace, run, scored),
    )


def refresh_report(workspace: Workspace, progress: Progress) -> bool:
    """Write the report again if the labels have changed. False if that would be slow."""
    labels = CurrentLabels(workspace)
    if shows(workspace.root / REPORT_NAME, export_key(labels)):
        return True
    if not (labels.run and export_counts(labels, quick=True)):
        return False
    write_report(workspace, workspace.runs.get(None), progress)
    return True


def _sample(labels: CurrentLabels, counts: Arrays, run: Run) -> pl.Series:
    """The most doubtful items, then random ones: up to one more than the gallery holds.

    Ids are hashes, so the lowest are a random sample that stays the same from run to run.
    """
    workspace, most = labels.workspace, _MOST_IMAGES + 1
    blind = list(workspace.queues.hidden_items())
    hidden = pl.concat([workspace.actions.excluded(), pl.Series("item", blind, pl.String)])
    others = [one for one in labels.datasets if one not in labels.resolved]
    covered = [workspace.answers.items(), *map(workspace.datasets.members, others)]
    doubtful = pl.Series("item", counts["doubtful"].astype(str), pl.String)
    for items in (hidden, *covered):
        doubtful = doubtful.filter(~doubtful.is_in(items.implode()))
    parts = (part.bottom_k(most + len(hidden)) for part in (run.answered(), *covered))
    lowest = pl.concat(parts).sort()
    lowest = lowest.filter(~lowest.is_in(hidden.implode()))
    return pl.concat([doubtful.head(_MOST_DOUBTFUL), lowest]).unique(maintain_order=True).head(most)


def _drawn(labels: CurrentLabels) -> tuple[pl.DataFrame, set[str]]:
    """The exported boxes and the run's others, for `write_run_page`; and the exported items."""
    boxes, items = exported_boxes(trainable(labels))
    by_run = labels.run_labels().with_columns(
        pl.coalesce("present_class", "class").alias("class"),
        exported=pl.col("exported") & pl.col("item").is_in(items.implode()),
    )
    keys, details = [*SAME_BOX, "class"], ["label", "name", "reasons", "classes", "probabilities"]
    own = by_run.filter("exported").select(*keys, *details).unique(keys, keep="first")
    shapes = geometry.filled(boxes, geometry.names(on_edit="follow"))
    boxes = boxes.select(*keys, *shapes, "state", "keep", "layer", human=~BY_MACHINE)
    boxes = boxes.join(own, keys, "left", maintain_order="left")
    others = by_run.filter(~pl.col("exported")).select(*keys, *details, "state", "keep", "stands")
    return pl.concat([boxes, others], how="diagonal"), set(items)


def _quality(workspace: Workspace, run: Run, scored: Scored | None) -> dict[str, Any]:
    """The page's scores and curves. They are kept until the run, the gold or the classes change."""

    def sections() -> dict[str, Any]:
        try:
            result, comparison = scored or evaluate(workspace, run)
        except LabelwrightError as error:
            why = str(error).removeprefix("Not measured: ")
            return {"quality": None, "curves": {}, "unmeasured": why[:1].upper() + why[1:]}
        curves = {name: _curve(one) for name, one in comparison.by_class.items() if one.objects}
        return {"quality": asdict(result), "curves": curves, "unmeasured": ""}

    gold = [
        (one.id, census.rematched(workspace.connection, one.id))
        for one in workspace.datasets.all("gold")
    ]
    audited = len(workspace.answers.items(only_gold=True)) and workspace.answers.version()
    versions = workspace.actions.version(), workspace.ontology().version
    key = fingerprint(run.folder.name, gold, audited, *versions, code_stamp())
    return workspace.cache.remembered("quality", key, sections, afresh=scored is not None)


def failures_of(workspace: Workspace, run: Run) -> list[Failure]:
    """The images that a run could not examine, each with the reason, in order of path."""
    failed = run.scan("looks").filter(status=FAILED).unique("item", keep="first")
    items = (
        (workspace.items.get(i), why) for i, why in failed.select("item", "reason").collect().rows()
    )
    failures = (Failure(as_text(item.path or item.name), reason) for item, reason in items)
    return sorted(failures, key=lambda failure: failure.path)


def run_notes(run: Run) -> list[str]:
    """Notes on the classes of which a run found nothing, though they may be there."""
    coverage, notes = run.manifest["coverage"], list(run.manifest.get("added", {}).get("notes", ()))
    if beyond := [name for name in coverage["asked"] if name not in coverage["classes"]]:
        notes.append(f"The detector cannot look for {listed(beyond)}, which stay unknown.")
    if rules := [source.name for source in run.sources if source.role == "rule"]:
        spoke = run.scan("looks").filter(status=ANSWERED).select("source").unique().collect()
        if idle := [name for name in rules if name not in spoke["source"]]:
            notes.append(
                f"No page was answered by {listed(idle)}. For a `known` table, check that its "
                "`key` column holds the files' names."
            )
    counts, unknown = run.manifest["labels"]["by_class"], not_understood(run)
    unseen = [name for name, own in counts.items() if not own["kept"] and name not in unknown]
    if unseen and run.has_role("rule"):
        notes.append(
            f"No page has a likely {listed(unseen)}. If some should, `labelwright explain PAGE` "
            "shows the text that the rules were given."
        )
    elif unseen and all(source.role in ("dataset", "tracker") for source in run.sources):
        notes.append(f"The added detections have no likely {listed(unseen)}.")
    elif unseen and _takes_no_prompts(run):
        notes.append(
            f"No image has a likely {listed(unseen)}. If some should, lower --threshold, or "
            "review a few images."
        )
    elif unseen:
        notes.append(
            f"No image has a likely {listed(unseen)}. If some should, the name means little to "
            "the detector: give the class `prompts` or `examples` in labelwright.yaml, or "
            "review a few images."
        )
    return notes


def _takes_no_prompts(run: Run) -> bool:
    """Whether the detector has classes of its own, which its settings match to the project's."""
    detectors = (source for source in run.sources if source.role == "detector")
    return any(source.settings.keys() & {"columns", "labels"} for source in detectors)


def _tally(workspace: Workspace, run: Run) -> Arrays:
    """The run's `tally`. It reads every label, so it is kept for a later run with the same ones."""
    files = run.manifest["sha256_prefixes"]
    parts = sorted(digest for name, digest in files.items() if name.startswith("labels"))
    key = fingerprint(parts, run.manifest["coverage"]["classes"], code_stamp())
    if (counts := workspace.cache.get("tally", key)) is None:
        workspace.cache.put("tally", key, counts := tally(run))
    return counts


def _thumbnail(workspace: Workspace, item: Item) -> bytes | None:
    source = f"thumbnail-{_THUMBNAIL_SIDE}"
    if cached := workspace.cache.get(source, item.id):
        return cached["jpeg"].tobytes()
    if item.path:
        with suppress(ImageError):
            image = pictures.load(item.path, at_least=_THUMBNAIL_SIDE)
            jpeg = pictures.thumbnail(image, _THUMBNAIL_SIDE)
            workspace.cache.put(source, item.id, {"jpeg": np.frombuffer(jpeg, np.uint8)})
            return jpeg
    return None


def _curve(judged: Judged) -> str:
    _, precision, recall = scoring.precision_recall(
        judged.scores, judged.outcome[:, 0], judged.objects
    )
    recalls = np.linspace(0, recall.max(initial=0), 101)
    return charts.polyline(recalls, scoring.precision_at(recalls, precision, recall))
