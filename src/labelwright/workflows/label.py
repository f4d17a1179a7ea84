"""`label`: run the sources over the project's pictures, resolve, and seal a run."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_text
from labelwright.core.labels import STATES
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.engine.job import Job
from labelwright.engine.lineup import choose
from labelwright.engine.pages.job import PageJob
from labelwright.store.workspace import Workspace
from labelwright.workflows import scanning
from labelwright.workflows.classes import Names, chosen_targets, look_for
from labelwright.workflows.reporting import failures_of, run_notes, write_report
from labelwright.workflows.results import LabelResult
from labelwright.workflows.sequences.hindsight import Hindsight, track_detections
from labelwright.workflows.sequences.plan import has_detections, make_plan
from labelwright.workflows.teaching import gather

_UNLISTED = ("rule", "dataset")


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
    """`changes` are settings. They are saved once the models and prompts have proved usable."""
    started, detections = time.monotonic(), has_detections(workspace)
    if path is not None:
        scanning.require_pictures(path, group_by, fps)
    elif sequence:
        raise LabelwrightError("Say which folder is a sequence: `label FRAMES --sequence`.")
    elif not (detections or workspace.items.watched() or next(workspace.items.files(), None)):
        raise LabelwrightError("No pictures yet. Give their folder: `labelwright label PHOTOS`.")
    if classes is not None:
        look_for(workspace, classes)
    elif not workspace.file.settings.classes and (gold := workspace.datasets.all("gold")):
        look_for(workspace, [name for stored in gold for name in stored.record.covers])
    workspace.file.change(changes)
    settings, ontology = workspace.file.settings, workspace.ontology()
    if not ontology.classes:
        raise LabelwrightError("Say what to look for, such as --classes person,car.")
    preset, lineup = choose(settings)
    registered = {labeller.name: labeller.model for labeller in workspace.labellers.ranked()}
    lineup = replace(
        lineup,
        detector=registered.get(lineup.detector, lineup.detector),
        verifier=lineup.verifier and registered.get(lineup.verifier, lineup.verifier),
    )
    targets = chosen_targets(ontology, settings.find)
    policy = _by_class_name(settings.policy, ontology)
    if settings.regions:
        preset = "regions"
    kind = PageJob if settings.regions else Job
    new_job = partial(kind, workspace, lineup, ontology, targets, policy)
    # Added detections may leave the models nothing to examine, and then none is fetched.
    job = None if detections else new_job()
    if job:
        workspace.save_settings()

    file_notes = scanning.before_labelling(workspace, path, group_by, progress, fps, sequence)
    counts = workspace.items.counts()
    plan = make_plan(workspace, ontology, [entry.name for entry in targets])
    if detections and not (counts["pictures"] or plan):
        raise LabelwrightError("Detections without frames can only be tracked. Add --tracks.")
    if not (counts["pictures"] or plan):
        raise LabelwrightError(
            f"None of the project's {counts['missing']} pictures is where it was. "
            "Give their new place: `labelwright relocate PHOTOS`."
        )
    if total := counts["pictures"] - len(plan.skipped):
        job = job or new_job()
        workspace.save_settings()
        teaching = gather(workspace, ontology, job.classes, policy, progress)
        pictures, details = plan.to_examine(workspace.items.pictures()), {"preset": preset}
        finish = Hindsight(workspace, plan, policy, progress) if plan else None
        run = job.run(pictures, total, "label", progress, details, teaching, finish)
    else:
        run = track_detections(workspace, plan, policy, progress)
        workspace.save_settings()

    coverage, labels = run.manifest["coverage"], run.manifest["labels"]
    notes = [*file_notes, *_notes(counts), *run_notes(run)]
    notes += run.manifest.get("tracking", {}).get("notes", [])
    return LabelResult(
        run=run.id,
        preset=run.manifest["preset"],
        models={
            source.role: source.model for source in run.sources if source.role not in _UNLISTED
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
        **{key: run.manifest[key] for key in ("learned", "sensitivity", "certificate")},
    )


def _by_class_name(policy: Policy, ontology: Ontology) -> Policy:
    if not isinstance(policy.threshold, dict):
        return policy
    given = {ontology.get(name).name: value for name, value in policy.threshold.items()}
    return policy.model_copy(update={"threshold": given})


def _notes(counts: dict[str, int]) -> list[str]:
    texts = {
        "duplicates": "Files that repeat another byte for byte, and share its labels",
        "missing": "Pictures whose files have gone or changed, left out of this run",
    }
    return [f"{text}: {counts[key]}." for key, text in texts.items() if counts[key]]
