"""`export` and `dataset`: compile a training set, and write it whole or not at all."""

import warnings
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import polars as pl

from labelwright import formats
from labelwright.core.batch import BY_MACHINE
from labelwright.core.columns import by_image, only
from labelwright.core.dataset import BoxDataset
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import as_text, on_disk
from labelwright.core.progress import Progress
from labelwright.core.requests import DatasetRequest, ExportRequest
from labelwright.detection.export.convert import with_plain_images
from labelwright.detection.export.gaps import FillJob
from labelwright.detection.export.not_understood import left_out_note
from labelwright.detection.export.paint import paint
from labelwright.detection.export.segmenting import with_masks
from labelwright.detection.export.sensors import copy_sensors
from labelwright.detection.export.snapshot_files import scanned, with_present_files
from labelwright.detection.export.splits import with_splits
from labelwright.detection.export.training_set import (
    GAP_METHODS,
    UNRESOLVED_METHODS,
    Compiled,
    compile_set,
    machine_share,
)
from labelwright.detection.labels.current import Scope
from labelwright.detection.labels.selection import Selection, select
from labelwright.detection.labels.track_sets import UNOBSERVED
from labelwright.detection.masks.maker import MaskCounts
from labelwright.formats.crops import write_crops
from labelwright.ingest.file_changes import Scan
from labelwright.methods.splitting import Splitting
from labelwright.store.export_folder import check_destination, replacing_folder, write_manifest
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class ExportResult(Displayable):
    """What `export` wrote, or with `dry_run` would write."""

    out: str
    format: str
    classes: list[str]
    images: int
    boxes: int
    splits: dict[str, int]
    gaps: str | None
    jobs: list[FillJob]
    computed: int
    cached: int
    unresolved: dict[str, int]
    """What became of the unresolved boxes."""
    left_out: dict[str, int]
    """Images that are not in the export, by cause."""
    machine_share: dict[str, float | None]
    notes: list[str]
    dry_run: bool = False
    set_aside: list[str] = field(default_factory=list)
    """The changed images whose answers or imported labels are kept, and not used."""
    masks: MaskCounts | None = None
    """None unless the format or the project wants masks, or oriented boxes were made from masks."""
    not_understood: list[str] = field(default_factory=list)
    """The classes that are left out, because no model understands them."""


def export(workspace: Workspace, options: ExportRequest, progress: Progress) -> ExportResult:
    """Write the current labels as a training set, with a manifest of where they came from."""
    if workspace.file.settings.masks and not options.format:
        options = replace(options, format="coco-seg")
    splitting, abilities = _splitting(options), _check(options)
    out = on_disk(options.out, "an export")
    check_destination(workspace, out, options.overwrite)
    scan = scanned(workspace, progress)
    selection, compiled = _compiled(
        workspace, options, progress, whole_tracks=abilities.keeps_tracks, dry_run=options.dry_run
    )
    unresolved, format = _unresolved(options), _format(options)
    _refuse_unknowns(compiled, options, abilities)
    # A track format's clips are scored as they are, so it needs no validation split.
    explain = not abilities.keeps_tracks
    # Before any image is found to be damaged or gone, so that a snapshot keeps its splits.
    compiled = with_splits(
        workspace, compiled, splitting, progress, explain=explain, keep=not options.dry_run
    )
    compiled = with_present_files(workspace, compiled)
    if options.dry_run:
        compiled, masks = _with_shapes(workspace, compiled, abilities, progress, dry_run=True)
        return replace(_summary(compiled, out, options, scan, []), masks=masks)

    with workspace.scratch_folder() as scratch, replacing_folder(out) as draft:
        compiled = _painted(compiled, unresolved, abilities, options, scratch, progress)
        if options.pictures:
            compiled = with_plain_images(workspace, compiled, scratch, progress)
        compiled = _in_order(_with_some_image(compiled))
        compiled, masks = _with_shapes(workspace, compiled, abilities, progress)
        rates = {clip.name: clip.fps for clip in workspace.sequences.all() if clip.fps}
        written = formats.write(
            compiled.dataset,
            draft,
            format,
            pictures=options.pictures,
            progress=progress,
            rates=rates,
        )
        written.notes.extend(
            copy_sensors(workspace, compiled.dataset, draft, format, options.pictures)
        )
        if options.crops:
            count = write_crops(compiled.dataset, draft, progress)
            written.notes.append(f"Crops with their text, in crops/: {count}.")
        result = _summary(compiled, out, options, scan, written.notes)
        result = replace(result, images=written.pictures, masks=masks)
        _write_manifest(workspace, draft, result, compiled, selection, splitting, unresolved)
    return result


def dataset(workspace: Workspace, options: DatasetRequest, progress: Progress) -> BoxDataset:
    """The images and boxes that `export` would write as COCO. No image is copied or painted."""
    splitting = _splitting(options)
    _check_methods(options)
    if options.unresolved == "paint":
        raise LabelwrightError(
            '`dataset` writes no images, so it can\'t paint them. Use unresolved="mask", or export.'
        )
    scanned(workspace, progress)
    compiled = _compiled(workspace, options, progress)[1]
    compiled = with_splits(workspace, compiled, splitting, progress, explain=False, keep=True)
    present = with_present_files(workspace, compiled)
    if workspace.file.settings.masks:
        present = with_masks(workspace, present, progress)[0]
    unknown = [left_out_note(compiled.not_understood)] if compiled.not_understood else []
    for note in (*unknown, *present.notes[len(compiled.notes) :]):
        warnings.warn(note, stacklevel=4)  # A dataset has no notes to say it in.
    return _in_order(
        _with_some_image(with_plain_images(workspace, present, None, progress))
    ).dataset


def _compiled(
    workspace: Workspace,
    options: DatasetRequest,
    progress: Progress,
    *,
    whole_tracks: bool = False,
    dry_run: bool = False,
) -> tuple[Selection, Compiled]:
    filters = options.classes, options.tasks, options.datasets, options.only, options.mapping
    scope = Scope(*filters, options.run, rejected=options.all, whole_tracks=whole_tracks)
    selection = select(workspace, scope, progress)
    methods = options.gaps or "hard", _unresolved(options)
    compiled = compile_set(workspace, selection, *methods, progress, dry_run=dry_run)
    # From here on only their lineage is needed, and their boxes may take gigabytes.
    spent = [replace(batch, boxes=batch.boxes.clear()) for batch in compiled.batches]
    return replace(selection, batches=[]), replace(compiled, batches=spent)


def _with_shapes(
    workspace: Workspace,
    compiled: Compiled,
    abilities: formats.Format,
    progress: Progress,
    *,
    dry_run: bool = False,
) -> tuple[Compiled, MaskCounts | None]:
    """The set with the masks that the format needs. An oriented box is made from a mask."""
    if abilities.needs_masks or (abilities.keeps_masks and workspace.file.settings.masks):
        return with_masks(workspace, compiled, progress, dry_run=dry_run)
    upright = pl.col("obb").is_null() & ~pl.col("ignore")
    if abilities.needs_obb and compiled.dataset.boxes.select(upright.any()).item():
        return with_masks(workspace, compiled, progress, among=upright, dry_run=dry_run)
    return compiled, None


def _splitting(options: DatasetRequest) -> Splitting:
    return Splitting(options.val, options.test, options.seed)


def _unresolved(options: DatasetRequest) -> str:
    return "all" if options.all else options.unresolved or "best-guess"


def _format(options: ExportRequest) -> str:
    return (options.format or "coco").lower()


def _with_some_image(compiled: Compiled) -> Compiled:
    if not compiled.items.len():
        causes = listed(f"{count} {cause}" for cause, count in compiled.left_out.items())
        raise LabelwrightError(f"No image is left to export ({causes}). Try the default options.")
    return compiled


def _check_methods(options: DatasetRequest) -> None:
    for flag, value, choices in (
        ("--gaps", options.gaps, GAP_METHODS),
        ("--unresolved", options.unresolved, UNRESOLVED_METHODS),
    ):
        if value is not None:
            check_choice(f"value for {flag}", value, choices)
    if options.all and options.unresolved:
        raise LabelwrightError("--all writes every box as it is, so it takes no --unresolved.")


def _check(options: ExportRequest) -> formats.Format:
    """The format to write, once the options have proved to suit it."""
    check_choice("format", _format(options), formats.names(writable=True))
    abilities = formats.get(_format(options))
    _check_methods(options)
    if options.unresolved == "paint" and not options.pictures:
        raise LabelwrightError("--unresolved paint changes the images, so it can't skip them.")
    if options.gaps == "soft" and not abilities.keeps_weights:
        raise LabelwrightError(
            f"{_format(options)} has no box weights for --gaps soft. Use --gaps hard, or coco."
        )
    if options.unresolved == "mask" and not abilities.keeps_ignore:
        raise LabelwrightError(
            f"{_format(options)} would show a masked box as background. "
            "Use --unresolved best-guess, paint or withhold, or export as coco."
        )
    return abilities


def _refuse_unknowns(compiled: Compiled, options: ExportRequest, abilities: formats.Format) -> None:
    gaps = compiled.dataset.images.select(pl.concat_list("unknown", "partial")).to_series()
    if options.gaps == "partial" and not abilities.keeps_unknown and gaps.list.len().sum():
        raise LabelwrightError(
            f"{_format(options)} cannot say that a class is unknown, so it would show "
            f"{listed(gaps.explode().drop_nulls().unique(maintain_order=True), 4)} as background. "
            "Use --gaps hard to fill the gaps, or export as coco, parquet, tfrecord or "
            "semantic-png."
        )


def _painted(
    compiled: Compiled,
    unresolved: str,
    abilities: formats.Format,
    options: ExportRequest,
    scratch: Path,
    progress: Progress,
) -> Compiled:
    """Paint what was asked for, and any region that the format's trainers take for background."""
    regions, by_people = pl.col("ignore"), pl.col("ignore") & ~BY_MACHINE & ~UNOBSERVED
    if not abilities.keeps_ignore:
        if not options.pictures:
            touched = only(compiled.dataset.boxes, regions)["image"].implode()
            rows = pl.int_range(len(compiled.items), eager=True).is_in(touched).to_numpy()
            return compiled.without(rows, "no_picture_to_paint")
        compiled = _noting(compiled, by_people, f"as {_format(options)} can't hold them")
        return paint(compiled, regions, scratch, progress)
    if unresolved == "paint":
        compiled = paint(compiled, regions & BY_MACHINE, scratch, progress)
    elif unresolved != "best-guess" or not options.pictures:
        return compiled
    # Exports with other gaps are for `labelwright.training`, which honours the regions.
    if abilities.trainers_skip_ignore and options.gaps in (None, "hard"):
        why = "as most trainers would learn them as background (--unresolved mask doesn't paint)"
        compiled = _noting(compiled, by_people, why)
    else:
        regions &= UNOBSERVED & (not abilities.keeps_tracks)
    return paint(compiled, regions, scratch, progress, listed=True)


def _noting(compiled: Compiled, regions: pl.Expr, why: str) -> Compiled:
    """Counts the regions that have an image to be painted on."""
    dataset = compiled.dataset
    if count := dataset.images["path"].gather(only(dataset.boxes, regions)["image"]).count():
        note = f"Crowd or ignore regions painted grey, {why}: {count}."
        return replace(compiled, notes=[*compiled.notes, note])
    return compiled


def _in_order(compiled: Compiled) -> Compiled:
    """Writers need this order. Sorting here lets the unsorted boxes go before they start."""
    boxes = by_image(compiled.dataset.boxes)
    return replace(compiled, dataset=replace(compiled.dataset, boxes=boxes))


def _summary(
    compiled: Compiled, out: Path, options: ExportRequest, scan: Scan, notes: list[str]
) -> ExportResult:
    dataset, shares = compiled.dataset, machine_share(compiled.dataset)
    splits = dict(dataset.images["split"].value_counts().sort("count", descending=True).rows())
    if not options.dry_run and (empty := [name for name, share in shares.items() if share is None]):
        notes = [*notes, f"No box of {listed(empty)} is in this export."]
    return ExportResult(
        out=as_text(out),
        format=_format(options),
        classes=list(dataset.classes),
        images=dataset.images.height,
        boxes=dataset.boxes.height - int(dataset.boxes["ignore"].sum()),
        splits=splits,
        gaps=options.gaps or ("hard" if compiled.jobs else None),
        jobs=compiled.jobs,
        computed=sum(job.computed for job in compiled.jobs),
        cached=sum(job.cached for job in compiled.jobs),
        unresolved=compiled.unresolved,
        left_out=compiled.left_out,
        machine_share=shares,
        notes=[*compiled.notes, *scan.notes(counts=False), *notes],
        set_aside=scan.set_aside,
        dry_run=options.dry_run,
        not_understood=list(compiled.not_understood),
    )


def _write_manifest(
    workspace: Workspace,
    folder: Path,
    result: ExportResult,
    compiled: Compiled,
    selection: Selection,
    splitting: Splitting,
    unresolved: str,
) -> None:
    manifest = {
        "labelwright": version("labelwright"),
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        **{k: v for k, v in asdict(result).items() if k != "dry_run"},
        "unresolved_method": unresolved,
        "splitting": asdict(splitting),
        "ontology_version": selection.ontology.version,
        **({"snapshot": workspace.frozen.name} if workspace.frozen else {}),
        "mapping": selection.mapping,
        "lineage": [{"kind": batch.kind, **batch.lineage} for batch in compiled.batches],
    }
    write_manifest(folder, manifest)
