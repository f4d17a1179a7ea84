"""`add`: register images, or a labelled dataset with the classes that it was labelled for."""

import hashlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from labelwright import formats
from labelwright.annotations.classes import adopt_classes, adopt_details, read_mapping
from labelwright.core import geometry
from labelwright.core.columns import digest_of
from labelwright.core.dataset import BoxDataset
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_text, is_url, resolved
from labelwright.core.items import Failure
from labelwright.core.ontology import Ontology, class_names, name_key
from labelwright.core.progress import Progress
from labelwright.core.requests import AddRequest
from labelwright.detection.datasets import earlier, own_exports
from labelwright.detection.datasets.members import disagreeing_copies, register_members
from labelwright.detection.labels import narrowing
from labelwright.detection.labels.raw_imports import is_raw
from labelwright.formats.survey import Survey
from labelwright.formats.unread import refuse_unread, unread_note
from labelwright.ingest import frames, scanning
from labelwright.ingest.file_changes import group_of
from labelwright.ingest.identity import DECODING_BUDGET, remember_pixels
from labelwright.ingest.set_aside import set_aside, set_aside_notes
from labelwright.ingest.unzip import Sources
from labelwright.store.datasets import DatasetRecord
from labelwright.store.workspace import Workspace

IMAGES = "pictures"
KINDS = ("human", "machine", "gold")


@dataclass(frozen=True)
class AddResult(Displayable):
    """What `add` registered: images, or a labelled dataset with its images."""

    kind: str
    """`pictures`, or what a labelled dataset was added as."""
    pictures: int
    new_pictures: int
    failed: int
    failures: list[Failure]
    notes: list[str]
    name: str | None = None
    task: str | None = None
    format: str | None = None
    covers: list[str] = field(default_factory=list)
    boxes: int = 0
    skipped: list[str] = field(default_factory=list)
    """Each fault that `skip_bad` let through, by file and line."""
    set_aside: list[str] = field(default_factory=list)
    """The changed images whose answers or imported labels are kept, and not used."""


def add(workspace: Workspace, found: Sources, request: AddRequest, progress: Progress) -> AddResult:
    """Register the images or the labelled dataset that was `found` at the request's path."""
    path: Path = found.source
    as_ = IMAGES if request.as_ == "images" else request.as_
    options = replace(request, images=found.images, as_=as_)
    for place in filter(None, (path, options.images)):
        if not (is_url(place) or place.exists()):
            raise LabelwrightError(f"{place} does not exist. Check the path.")
    if options.as_:
        check_choice("value for --as", options.as_, (*KINDS, "images", IMAGES))
    of_labels = (options.format, options.covers, options.images, options.mapping, options.splits)
    says_labels = any((options.as_, *of_labels))
    says_images = is_url(path) or options.fps is not None or options.sequence
    if options.as_ == IMAGES or (says_images and not says_labels):
        return _add_images(workspace, path, options, progress)
    if not (says_labels or formats.detect(path)):
        if not path.is_dir():
            refuse_unread(Survey(path), "")
            return _add_images(workspace, path, options, progress)
        # Sidecar files may be anything, so they stop nobody from adding the images.
        unread = unread_note(Survey(path), "Add --as images to take the images alone.")
        added = _add_images(workspace, path, options, progress)
        unread = [f"No labels were added, so these images are unlabelled. {n}" for n in unread]
        return replace(added, notes=[*unread, *added.notes])
    if is_url(path):
        raise LabelwrightError(
            "Labels are read from disk. Download them, and give the images' URL with --images."
        )
    if says_images and options.images is None:
        raise LabelwrightError("--fps and --sequence are for images. Give those with --images.")
    return _add_labels(workspace, path.resolve(), options, progress)


def _add_images(
    workspace: Workspace, path: Path, options: AddRequest, progress: Progress
) -> AddResult:
    scanning.require_images(path, options.group_by, options.fps)
    workspace.save_settings()
    before = workspace.items.counts()["pictures"]
    scan = scanning.add_images(
        workspace, path, options.group_by, progress, fps=options.fps, sequence=options.sequence
    )
    if len(scan.failures) == scan.files:
        first = scan.failures[0]
        raise LabelwrightError(
            f"No image could be read; the first is {first.path}: {first.reason}."
        )
    return AddResult(
        kind=IMAGES,
        pictures=scan.files,
        new_pictures=max(workspace.items.counts()["pictures"] - before, 0),
        failed=len(scan.failures),
        failures=scan.failures,
        notes=scan.notes(),
        set_aside=scan.set_aside,
    )


def _add_labels(
    workspace: Workspace, path: Path, options: AddRequest, progress: Progress
) -> AddResult:
    group_of("", options.group_by)
    origin = options.path.resolve()  # For a ZIP file, `path` is where it was unpacked.
    asked = None if options.covers is None else class_names(options.covers)
    images = options.images and resolved(options.images)
    added_first = images and (options.sequence or scanning.is_read_first(images))
    imported = formats.read(
        path,
        options.format,
        images=None if added_first else images,
        finished=options.finished,
        skip_bad=options.skip_bad,
        classes=asked,
        detections=options.as_ == "machine",
        unpack=workspace.data / "unpacked" / hashlib.sha256(bytes(path)).hexdigest()[:12],
    )
    notes = list(imported.notes)
    dataset = narrowing.in_splits(imported.dataset, options.splits)
    dataset = narrowing.renamed(dataset, read_mapping(options.mapping, dataset.classes or ["none"]))
    known = [name for c in workspace.file.settings.classes for name in (c.name, *c.aliases)]
    people = narrowing.as_people(imported.format, dataset.classes, asked or known)
    dataset = narrowing.renamed(dataset, people)
    if asked is not None:
        ontology = Ontology(workspace.file.settings.classes)
        dataset = narrowing.covering(dataset, asked, ontology, notes, imported.assumed)
    if not dataset.classes:
        raise LabelwrightError(
            f"{path} names no class. Say what it was labelled for with --covers."
        )
    raw = options.as_ in (None, "machine") and is_raw(dataset)
    stated = options.as_ if raw else own_exports.kind_of(path, imported, options.as_, notes)
    kind, dataset = narrowing.with_provenance(dataset, stated, notes)
    if raw:
        notes.append(
            f"The boxes of {as_text(origin.name)} are thresholded by score when they are exported "
            "or trained on. Run `labelwright label` to record the reasons for each, and to track "
            "those on clips."
        )
    if kind != "gold" and (new := adopt_classes(workspace, dataset.classes, dataset.class_ids)):
        notes.append(f"Classes added to the ontology: {listed(new)}.")
    if kind != "gold":
        dataset = adopt_details(workspace, dataset, notes)

    before = workspace.items.counts()["pictures"]
    if images and added_first:
        notes += _add_images(workspace, images, options, progress).notes
        dataset = frames.as_frames_of(workspace, dataset, images)
    dataset = frames.counted_as_videos(workspace, dataset, notes)
    with workspace.transaction(), ThreadPoolExecutor(1) as beside:
        digest = beside.submit(_digest, dataset)
        members, failures = register_members(workspace, dataset, options.group_by, notes, progress)
        for sequence, rate in imported.rates.items():
            workspace.sequences.set_fps(sequence, rate)
        splits = () if options.splits is None else class_names(options.splits)
        new_file = earlier.NewFile(
            origin, kind, dataset.classes, members, splits, asked is not None, options.replace
        )
        record = DatasetRecord(
            name=options.name or earlier.dataset_name(workspace, new_file, notes),
            kind=kind,
            task=options.task or _default_task(workspace, dataset.classes),
            covers=dataset.classes,
            format=imported.format,
            origin=as_text(origin),
            digest=digest.result(),
            pictures=len(set(members)),
            boxes=dataset.boxes.height,
            raw=raw,
            added=datetime.now(UTC).isoformat(timespec="seconds"),
            answer=workspace.answers.version(),
        )
        if _is_new(workspace, record, dataset, members, options.replace):
            workspace.datasets.add(record, dataset, members)
        else:
            notes.append(f"{record.name} was already in the project, and is unchanged.")
        workspace.file.save()
    if dataset.images["path"].count() or workspace.items.has_files():
        remember_pixels(workspace, list(dict.fromkeys(members)), DECODING_BUDGET, progress)
    if matched := scanning.match_waiting_labels(workspace):
        notes.append(f"Images matched by name to labels that were added before: {matched}.")
    workspace.save_settings()
    changed = set_aside(workspace, check_files=True)
    notes += [*disagreeing_copies(workspace, record.name, len(members)), *set_aside_notes(changed)]
    return AddResult(
        kind=kind,
        pictures=record.pictures,
        new_pictures=max(workspace.items.counts()["pictures"] - before, 0),
        failed=len(failures),
        failures=failures,
        notes=list(dict.fromkeys(notes)),
        set_aside=changed,
        name=record.name,
        task=record.task,
        format=record.format,
        covers=list(record.covers),
        boxes=record.boxes,
        skipped=imported.skipped,
    )


def _default_task(workspace: Workspace, covers: Sequence[str]) -> str:
    ontology = Ontology(workspace.file.settings.classes)

    def keys(names: Sequence[str]) -> set[str]:
        return {entry.name if (entry := ontology.find(n)) else name_key(n) for n in names}

    for stored in workspace.datasets.all():
        if keys(stored.record.covers) == keys(covers):
            return stored.record.task
    return "+".join(covers if len(covers) <= 3 else [*covers[:2], f"{len(covers) - 2}-more"])


def _digest(dataset: BoxDataset, without: Collection[str] = ()) -> str:
    boxes = geometry.digested(dataset.boxes.drop(without))
    return digest_of(dataset.images.drop("path", "source_path"), boxes)[:32]


def _is_new(
    workspace: Workspace,
    record: DatasetRecord,
    dataset: BoxDataset,
    members: list[str],
    replace: bool,
) -> bool:
    for stored in workspace.datasets.all():
        if stored.record.name == record.name and not replace:
            apart = {"added", "answer", "origin", "digest", "raw"}
            if stored.respelled and stored.declared(record.covers):
                apart |= {"covers", "task"}
            if (
                stored.record.model_dump(exclude=apart) == record.model_dump(exclude=apart)
                and workspace.datasets.members(stored).to_list() == members
            ):
                if record.digest == stored.record.digest:
                    return False
                # The stored digest is of the columns that the version which added it had.
                before = workspace.datasets.read(stored)
                if record.digest == (digest := _digest(before)):
                    return False
                # The same labels with their angles, keypoints or attributes lose nothing.
                if digest == _digest(dataset, geometry.unused(before.boxes)):
                    return True
            raise LabelwrightError(
                f"The project has a different dataset named {record.name!r}. "
                "Add --replace to use this one in its place, or choose another --name."
            )
    return True
