"""`review --send`: write the queue for CVAT or Label Studio, with the steps to take there."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from labelwright import formats
from labelwright.annotations.classes import review_classes
from labelwright.annotations.consensus import amended
from labelwright.core import details
from labelwright.core.dataset import BoxDataset
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.files import as_text, on_disk
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.detection.labels.answers import mark_columns
from labelwright.detection.review.proposals import Proposals
from labelwright.detection.tracks.clip_tracks import ClipCache
from labelwright.store.answers import Mark, Opinion
from labelwright.store.export_folder import check_destination, replacing_folder, write_manifest
from labelwright.store.sent_images import KEY_LENGTH, SentImage, remember_sent
from labelwright.store.workspace import Workspace

CVAT, LABEL_STUDIO = "cvat", "label-studio"
_STEPS = {
    CVAT: (
        "Create a task. Under Labels, choose Raw and paste the text of {folder}/labels.json.",
        "Select every file in {folder}/images, and submit the task.",
        "Under Actions, choose Upload annotations, the format CVAT 1.1 and "
        "{folder}/annotations.xml.",
        "Annotate. Then export the task's dataset as CVAT for images 1.1.",
    ),
    LABEL_STUDIO: (
        "Start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={folder} in its environment.",
        "Create a project. Under Labeling Setup, choose Custom template and paste the text of "
        "{folder}/label_config.xml.",
        "Under Settings, Cloud Storage, add a source storage of the type Local Files with the "
        "path {folder}/images. Save it without syncing, which would repeat the tasks.",
        "Import {folder}/tasks.json.",
        "Annotate. Then export the project as JSON.",
    ),
}


@dataclass(frozen=True)
class SendResult(Displayable):
    """What `review --send` wrote."""

    out: str
    format: str
    pictures: int
    boxes: int
    blind: int
    """Images sent with no suggestion on them."""
    steps: list[str] = field(default_factory=list)
    """What to do in the other tool, in order."""


def send(
    workspace: Workspace, out: Path, format: str, blind: bool, progress: Progress
) -> SendResult:
    """Write the waiting images, with their suggestions, for CVAT or Label Studio."""
    check_choice("format", format, (CVAT, LABEL_STUDIO))
    out = on_disk(out, "an export")
    check_destination(workspace, out, overwrite=False)
    tasks = {task.item: task for task in workspace.queues.waiting()}
    queued = [item for item in map(workspace.items.get, tasks) if item.path]
    if tasks and not queued:
        raise LabelwrightError(
            f"Sending needs pixels, and none of the {len(tasks)} queued images was found. Add "
            "their folder, or label them elsewhere and give the file to `review --answers`."
        )
    if not queued:
        raise LabelwrightError("No image is waiting. Queue some with `labelwright pick`.")
    proposals, clip_cache = Proposals(workspace, review_classes(workspace)), ClipCache()
    shown = [item.id for item in queued if not (blind or tasks[item.id].gold)]
    proposals.load(shown)
    marks: dict[str, list[Mark]] = {item.id: [] for item in queued}
    for item in shown:
        # Reviewers who share an item must not see each other's answers.
        answers = workspace.answers.standing(item=item) if tasks[item].overlap == 1 else []
        by_track = clip_cache.opinion_on(workspace, item) if tasks[item].overlap == 1 else Opinion()
        known = amended(proposals.in_current_names(by_track), proposals.labelled(item))
        known = amended(known, proposals.answered(item, answers))
        guesses = [c.mark for c in proposals.open_candidates(item, known) if c.keep]
        marks[item] = [*proposals.with_machine_masks(item, known.boxes), *guesses]
    asked = {"classes": proposals.classes, "ontology": workspace.ontology().version}
    sent = {}
    for position, (item, own) in enumerate(marks.items()):
        record = SentImage.model_validate(
            {"item": item, "queue": tasks[item].queue, "boxes": own, **asked}
        )
        sent[_key(position, record)] = record
    columns = {
        "name": [f"lw{k}-{Path(one.name).name}" for k, one in zip(sent, queued, strict=True)],
        "path": [as_text(item.path or "") for item in queued],
        "width": [item.width for item in queued],
        "height": [item.height for item in queued],
    }
    dataset = BoxDataset.build(proposals.classes, columns, mark_columns(list(marks.values())))
    ontology = workspace.ontology()
    dataset = replace(
        dataset, details=details.merged((n, ontology.get(n)) for n in dataset.classes)
    )
    counts = {
        "pictures": len(queued),
        "boxes": dataset.boxes.height,
        "blind": len(queued) - len(shown),
    }
    with replacing_folder(out) as draft:
        formats.write(dataset, draft, format, progress=progress)
        if format == LABEL_STUDIO:
            _as_predictions(draft / "tasks.json")
        (draft / "README.txt").write_text(_instructions(format), "utf-8")
        write_manifest(draft, {"format": format, **counts})
        # The record refers to this version, which an edit by hand may not have stored yet.
        with workspace.connection:
            workspace.ontologies.record()
        remember_sent(workspace.data, sent)
    steps = [step.format(folder=as_text(out.absolute())) for step in _STEPS[format]]
    return SendResult(as_text(out), format, **counts, steps=steps)


def _key(position: int, image: SentImage) -> str:
    """The position, a letter to end that number, and a hash of what was sent.

    CVAT numbers a task's images by sorting their names, and every way to sort gives this order.
    """
    return f"{position:06d}f{fingerprint(image.model_dump())}"[:KEY_LENGTH]


def _instructions(format: str) -> str:
    """For whoever gets the folder, so without the sender's own paths."""
    steps = (step.format(folder="FOLDER") for step in _STEPS[format])
    lines = [f"{number}. {step}" for number, step in enumerate(steps, 1)]
    start = "FOLDER stands for the full path of this folder. Keep the images' names."
    return "\n".join([start, "", *lines, "", "Send the exported file back.", ""])


def _as_predictions(path: Path) -> None:
    """Label Studio takes `annotations` as finished work, and `predictions` as suggestions."""
    tasks = json.loads(path.read_bytes())
    for task in tasks:
        results = [entry for entry in task.pop("annotations") if entry["result"]]
        task["predictions"] = [{"model_version": "labelwright", **entry} for entry in results]
    path.write_text(json.dumps(tasks, indent=1), "utf-8")
