"""Gather what a run's report shows: a sample of its images, its failures and its quality."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from labelwright.core import pictures
from labelwright.core.arrays import Arrays
from labelwright.core.errors import ImageError, LabelwrightError, listed
from labelwright.core.evidence import ANSWERED, FAILED
from labelwright.core.files import as_text
from labelwright.core.items import Failure, Item, fingerprint
from labelwright.core.progress import Progress
from labelwright.detection.eval import EvalResult, evaluate
from labelwright.methods import scoring
from labelwright.methods.comparison import Comparison, Judged
from labelwright.report import charts
from labelwright.report.learning_notes import learning_lines
from labelwright.report.run_page import Shown, tally, write_run_page
from labelwright.store.code_stamp import code_stamp
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

REPORT_NAME = "labelwright-report.html"
_MOST_IMAGES, _MOST_FAILURES = 120, 500
_THUMBNAIL_SIDE = 720


def write_report(
    workspace: Workspace,
    run: Run,
    progress: Progress,
    scored: tuple[EvalResult, Comparison] | None = None,
) -> Path:
    unmeasured = ""
    try:
        scored = scored or evaluate(workspace, run)
    except LabelwrightError as error:
        unmeasured = str(error).removeprefix("Not measured: ")
    # Ids are hashes, so the lowest are a random sample that stays the same from run to run.
    sample = [workspace.items.get(i) for i in run.answered().bottom_k(_MOST_IMAGES)]
    shown = []
    for done, item in enumerate(sorted(sample, key=lambda item: item.name), start=1):
        size = (item.width or 1, item.height or 1)
        shown.append(Shown(item.id, item.name, *size, _thumbnail(workspace, item)))
        progress("Drawing the report", done, len(sample))
    judged, notes = scored[1].by_class if scored else {}, run_notes(run)
    if not all(item.path for item in sample):
        notes.append("Where an image was not found, its boxes are drawn on a blank.")
    return write_run_page(
        run,
        workspace.root / REPORT_NAME,
        shown,
        _tally(workspace, run),
        notes=notes,
        lessons=learning_lines(
            run.manifest.get("learned"),
            run.manifest.get("sensitivity"),
            run.manifest.get("certificate"),
        ),
        failures=failures_of(workspace, run)[:_MOST_FAILURES],
        quality=scored and scored[0],
        unmeasured=unmeasured[:1].upper() + unmeasured[1:],
        curves={name: _curve(one) for name, one in judged.items() if one.objects},
    )


def failures_of(workspace: Workspace, run: Run) -> list[Failure]:
    failed = run.scan("looks").filter(status=FAILED).unique("item", keep="first")
    items = (
        (workspace.items.get(i), why) for i, why in failed.select("item", "reason").collect().rows()
    )
    failures = (Failure(as_text(item.path or item.name), reason) for item, reason in items)
    return sorted(failures, key=lambda failure: failure.path)


def run_notes(run: Run) -> list[str]:
    """Where a run's silence on a class should not be trusted."""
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
    unseen = [name for name, n in run.manifest["labels"]["by_class"].items() if not n["kept"]]
    if unseen and any(source.role == "rule" for source in run.sources):
        notes.append(
            f"No page has a likely {listed(unseen)}. If some should, `labelwright explain PAGE` "
            "shows the text that the rules were given."
        )
    elif unseen and all(source.role in ("dataset", "tracker") for source in run.sources):
        notes.append(f"The added detections have no likely {listed(unseen)}.")
    elif unseen:
        notes.append(
            f"No image has a likely {listed(unseen)}. If some should, the name means little to "
            "the detector: give the class `prompts` or `examples` in labelwright.yaml, or "
            "review a few images."
        )
    return notes


def _tally(workspace: Workspace, run: Run) -> Arrays:
    """It reads every label, so it is kept for the next run that has the same ones."""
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
