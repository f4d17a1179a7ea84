"""`label`: run the sources over the project's pictures, resolve, and seal a run."""

import time
from collections.abc import Callable, Mapping, Sequence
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
from labelwright.engine.teaching import Teaching
from labelwright.store import census
from labelwright.store.runs import Draft
from labelwright.store.workspace import Workspace
from labelwright.workflows.added.resolving import Manifest, Resolving
from labelwright.workflows.added.supplies import find_supplies, raw_detections
from labelwright.workflows.adding import scanning
from labelwright.workflows.classes import Names, chosen_targets, look_for
from labelwright.workflows.labelling.reporting import failures_of, run_notes, write_report
from labelwright.workflows.labelling.teaching import gather
from labelwright.workflows.results import LabelResult
from labelwright.workflows.sequences.hindsight import Hindsight
from labelwright.workflows.sequences.manifests import without_models
from labelwright.workflows.sequences.plan import has_detections, make_plan, untracked_frames_note

_UNLISTED = ("rule", "dataset")
Step = Callable[[Draft, Manifest], Manifest]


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
    started, in_clips = time.monotonic(), has_detections(workspace)
    detections = in_clips or bool(raw_detections(workspace))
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
    wanted = [entry.name for entry in targets]
    plan, supplies = make_plan(workspace, ontology, wanted), find_supplies(workspace, ontology)
    if not (counts["pictures"] or plan or supplies):
        raise _nothing_to_label(counts["missing"], in_clips, supplies.notes)
    steps: list[Step] = []
    skipped = plan.skipped
    if supplies:
        steps.append(Resolving(workspace, supplies, policy, progress))
        found = census.pictures(workspace.connection)
        skipped |= set(found.filter(found.is_in(supplies.in_full(wanted).implode())))

    def finish(teaching: Teaching, draft: Draft, manifest: Manifest) -> Manifest:
        first: list[Step] = [Hindsight(workspace, plan, policy, teaching, progress)] if plan else []
        for step in (*first, *steps):
            manifest = step(draft, manifest)
        return manifest

    if total := counts["pictures"] - len(skipped):
        job = job or new_job()
        workspace.save_settings()
        teaching = gather(workspace, ontology, job.classes, policy, progress)
        pictures = (item for item in workspace.items.pictures() if item.id not in skipped)
        details, last = {"preset": preset}, partial(finish, teaching)
        run = job.run(pictures, total, "label", progress, details, teaching, last)
    else:
        manifest = without_models(ontology, policy) | ({} if plan else {"preset": "detections"})
        with workspace.runs.draft() as draft:
            run = workspace.runs.seal(draft, "label", finish(Teaching(), draft, manifest))
        workspace.save_settings()

    coverage, labels = run.manifest["coverage"], run.manifest["labels"]
    notes = [*file_notes, *_notes(counts), *supplies.notes, *run_notes(run)]
    notes += run.manifest.get("tracking", {}).get("notes", [])
    if settings.tracking.enabled and not (plan or settings.regions):
        notes += untracked_frames_note(path)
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


def _nothing_to_label(missing: int, in_clips: bool, notes: Sequence[str]) -> LabelwrightError:
    if in_clips:
        return LabelwrightError("Detections without frames can only be tracked. Add --tracks.")
    if notes and not missing:
        return LabelwrightError(f"{notes[0]} Give the pictures: `labelwright label PHOTOS`.")
    return LabelwrightError(
        f"None of the project's {missing} pictures is where it was. "
        "Give their new place: `labelwright relocate PHOTOS`."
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
