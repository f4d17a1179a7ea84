"""`label`: run the sources over the project's images, resolve, and seal a run."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labelwright.annotations.classes import chosen_targets, look_for
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.core.items import Failure
from labelwright.core.labels import STATES
from labelwright.core.manifest import Certificate, Quality
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.detection.imports.plan import find_imports, raw_detections
from labelwright.detection.masks.maker import MaskCounts
from labelwright.detection.masks.verb import segment
from labelwright.detection.pipelines import Pipeline, take_classes
from labelwright.detection.report import failures_of, run_notes, write_report
from labelwright.detection.video.plan import has_detections, make_plan, untracked_frames_note
from labelwright.ingest import scanning
from labelwright.ingest.set_aside import set_aside
from labelwright.store.workspace import Workspace

_UNLISTED = ("rule", "dataset", "parents", "objectness", "fusion")


@dataclass(frozen=True)
class LabelResult(Displayable):
    """What `label` made of a project's images: one sealed run, and its counts."""

    run: int
    preset: str
    models: dict[str, str]
    classes: list[str]
    computed: int
    """Images on which a model ran. With `cached` and `failed`, it sums to all of them."""
    cached: int
    failed: int
    failures: list[Failure]
    empty: int
    """Images that were examined and where the best guess is that there is nothing."""
    states: dict[str, int]
    by_class: dict[str, dict[str, int]]
    """Each state's count, and `kept`: the boxes in the default export."""
    thresholds: dict[str, float]
    seconds: float
    report: str
    notes: list[str]
    learned: dict[str, Any] | None = None
    """What was learned from how many images. The manifest holds it too, like the next two."""
    sensitivity: dict[str, Any] | None = None
    certificate: Certificate | None = None
    set_aside: list[str] = field(default_factory=list)
    """The changed images whose answers or imported labels are kept, and not used."""
    quality: Quality | None = None
    """Precision and recall on the reviewed images, each by learners that never saw it."""
    not_understood: list[str] = field(default_factory=list)
    """The classes that no source shows a sign of knowing. They stay unknown on every image."""
    masks: MaskCounts | None = None
    """None unless the project wants masks."""


def label(
    workspace: Workspace,
    path: Path | None,
    classes: Names | None,
    changes: Mapping[str, object],
    group_by: str | None,
    progress: Progress,
    *,
    with_report: bool = True,
    fps: float | None = None,
    sequence: bool = False,
) -> LabelResult:
    """Add the images at `path`, if any, then label all of the project's and seal a run.

    `changes` are settings. They are saved once the models and prompts have proved usable.
    """
    started, in_clips = time.monotonic(), has_detections(workspace)
    detections = in_clips or bool(raw_detections(workspace))
    if path is not None:
        scanning.require_images(path, group_by, fps)
    elif sequence:
        raise LabelwrightError("Say which folder is a sequence: `label FRAMES --sequence`.")
    elif not (detections or workspace.items.watched() or next(workspace.items.files(), None)):
        raise LabelwrightError("No images yet. Give their folder: `labelwright label PHOTOS`.")
    if classes is not None:
        look_for(workspace, classes)
    elif not workspace.file.settings.classes and (gold := workspace.datasets.all("gold")):
        look_for(workspace, [name for stored in gold for name in stored.record.covers])
    workspace.file.change(changes)
    if not workspace.file.settings.classes and (detector := workspace.file.settings.detector):
        take_classes(workspace, detector)
    settings, ontology = workspace.file.settings, workspace.ontology()
    if not ontology.classes:
        raise LabelwrightError("Say what to look for, such as --classes person,car.")
    targets = chosen_targets(ontology, settings.find)
    pipeline = Pipeline(workspace, ontology, targets, _by_class_name(settings.policy, ontology))
    # Imported detections may leave the models nothing to examine, and then none is fetched.
    if not detections:
        pipeline.fetch_models()

    file_notes = scanning.before_labelling(workspace, path, group_by, progress, fps, sequence)
    counts = workspace.items.counts()
    wanted = [entry.name for entry in targets]
    plan, imports = make_plan(workspace, ontology, wanted), find_imports(workspace, ontology)
    if not (counts["pictures"] or plan or imports):
        raise _nothing_to_label(counts["missing"], in_clips, imports.notes)
    run = pipeline.run(plan, imports, progress)
    workspace.save_settings()
    segmented = segment(workspace, progress) if settings.masks else None

    coverage, labels = run.manifest["coverage"], run.manifest["labels"]
    notes = [*file_notes, *pipeline.notes, *_notes(counts), *imports.notes, *run_notes(run)]
    notes += segmented.notes if segmented else []
    notes += run.manifest["tracking"]["notes"] if plan else []
    if (
        (tested := run.manifest["certificate"])
        and tested["threshold"] is None
        and plan.frames.height
    ):
        notes.append(
            "A clip's frames are alike, so it counts as one sample of the precision. Certifying "
            f"takes audited frames from dozens of clips; these are from {tested['groups']:,}."
        )
    if settings.tracking.enabled and not (plan or settings.regions):
        notes += untracked_frames_note(path)
    return LabelResult(
        run=run.id,
        preset=run.manifest["preset"],
        models={
            source.name if source.role == "specialist" else source.role: source.model
            for source in run.sources
            if source.role not in _UNLISTED
        },
        classes=coverage["classes"],
        computed=coverage["computed"],
        cached=coverage["cached"],
        failed=coverage["failed"],
        failures=failures_of(workspace, run),
        empty=coverage["answered"] - labels["pictures_with_objects"],
        states={s: sum(row[s] for row in labels["by_class"].values()) for s in STATES},
        by_class=labels["by_class"],
        thresholds=run.manifest["thresholds"],
        report=as_text(write_report(workspace, run, progress)) if with_report else "",
        seconds=round(time.monotonic() - started, 2),
        notes=notes,
        set_aside=set_aside(workspace),
        learned=run.manifest["learned"],
        sensitivity=run.manifest["sensitivity"],
        certificate=tested,
        masks=segmented.masks if segmented else None,
        quality=run.manifest.get("quality"),
        not_understood=coverage.get("not_understood", []),
    )


def _nothing_to_label(missing: int, in_clips: bool, notes: Sequence[str]) -> LabelwrightError:
    if in_clips:
        return LabelwrightError("Detections without frames can only be tracked. Add --tracks.")
    if notes and not missing:
        return LabelwrightError(f"{notes[0]} Give the images: `labelwright label PHOTOS`.")
    return LabelwrightError(
        f"None of the project's {missing} images is where it was. "
        "Give their new place: `labelwright relocate PHOTOS`."
    )


def _by_class_name(policy: Policy, ontology: Ontology) -> Policy:
    if not isinstance(policy.threshold, dict):
        return policy
    given = {ontology.get(name).name: value for name, value in policy.threshold.items()}
    return policy.model_copy(update={"threshold": given})


def _notes(counts: dict[str, int]) -> list[str]:
    texts = {
        "duplicates": "Files that show the same image as another, and share its labels",
        "missing": "Images whose files have gone or changed, left out of this run",
    }
    return [f"{text}: {counts[key]}." for key, text in texts.items() if counts[key]]
