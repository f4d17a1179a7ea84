"""Find formats through the `labelwright.formats` entry points, and read or write with one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.plugins import load_plugin
from labelwright.core.progress import Progress, silent
from labelwright.formats.archives import unzipped
from labelwright.formats.encoding import decoding
from labelwright.formats.export import Abilities, Export
from labelwright.formats.intake import Imported, Intake
from labelwright.formats.survey import Survey, suffix_of
from labelwright.formats.unread import refuse_unread, unread_labels


@dataclass(frozen=True, kw_only=True)
class Format(Abilities):
    """A file format: its reader, its writer and what its files can hold.

    An entry point in the group `labelwright.formats` names one.
    """

    read: Callable[[Intake], None]
    write: Callable[[Export], None] | None = None
    recognise: Callable[[Survey], list[Path]] | None = None
    """Some files that show this format. None for a layout that another format's reader detects."""
    secondary: bool = False
    """Often shipped beside another format as its summary, so detected only when alone."""


@dataclass(frozen=True)
class Written:
    """What an export wrote: its notes, and how many images and boxes."""

    notes: list[str]
    pictures: int
    boxes: int


@cache
def _plugins() -> dict[str, EntryPoint]:
    return {plugin.name: plugin for plugin in entry_points(group="labelwright.formats")}


def names(*, writable: bool = False) -> list[str]:
    """The names of the installed formats, or of those that can be written."""
    return sorted(name for name in _plugins() if not writable or get(name).write)


def get(name: str) -> Format:
    """The installed format of this name."""
    check_choice("format", name, sorted(_plugins()))
    found: Format = load_plugin(_plugins()[name])
    return found


def detect(path: Path, *, encoding: str | None = None) -> str | None:
    """The format of the labels at `path`, or None where it holds none."""
    with decoding(encoding):
        found = unzipped(path)
        with found.rewording():
            return _detect(Survey(found.path))[0]


def read(
    path: Path,
    format: str | None = None,
    *,
    images: Path | None = None,
    finished: bool = False,
    skip_bad: bool = False,
    classes: Sequence[str] | None = None,
    unpack: Path | None = None,
    detections: bool = False,
    encoding: str | None = None,
    masks_apart: bool = False,
) -> Imported:
    """Read a label file, or a folder or ZIP of them; all or nothing unless `skip_bad`.

    `classes` names the classes of files that declare none. Images that are stored inside a
    label file, and found nowhere else, are written into the folder `unpack`. Of a folder that
    holds both the truth and a detector's output, `detections` reads the latter. `finished`
    says that people went through every image of a CVAT task, which its file does not record.
    Text files are in `encoding`, which is UTF-8 by default. With `masks_apart`, a box and a mask
    that an annotation tool groups as one object are read as two.

    A ZIP is unpacked into `unpack`, or else into a folder that lasts until the program ends.
    """
    with decoding(encoding):
        found = unzipped(path, unpack)
        with found.rewording():
            survey = Survey(found.path)
            format, others = _detect(survey) if format is None else (format, [])
            if format is None:
                known = f"The formats are {listed(names(), 40)}."
                refuse_unread(survey, known)
                raise LabelwrightError(
                    f"{path}: found no labels in a known format. Name one with --format. {known}"
                )
            images = images and unzipped(images, unpack).path
            intake = Intake(survey, images, classes, unpack, detections)
            intake.format, intake.finished, intake.masks_apart = format, finished, masks_apart
            get(format).read(intake)
            _note_unread(intake, others)
            imported = intake.finish(format, skip_bad)
    notes, skipped = (list(map(found.reworded, own)) for own in (imported.notes, imported.skipped))
    return replace(imported, notes=notes, skipped=skipped)


def _note_unread(intake: Intake, other_formats: list[str]) -> None:
    """Name the label files of other kinds. Each reader counts those that share its suffix."""
    survey = intake.survey
    if other_formats:
        names = listed(other_formats)
        intake.notes.append(f"{survey.path} also holds {names} labels, which were not read.")
    elif survey.is_folder:
        read = {suffix_of(file.name) for file in {entry.file for entry in intake.entries}}
        files = (file for file in unread_labels(survey, read) if file not in intake.opened)
        if unread := [file.relative_to(survey.root) for file in files]:
            intake.notes.append(f"Files that look like labels were not read: {listed(unread, 5)}.")


def write(
    dataset: BoxDataset,
    out: Path,
    format: str,
    *,
    pictures: bool = True,
    progress: Progress = silent,
    rates: Mapping[str, float] | None = None,
) -> Written:
    """Write into the empty folder `out`, which may be moved afterwards.

    `rates` has the frames a second of the sequences where that is known.
    """
    chosen = get(format)
    if chosen.write is None:
        raise LabelwrightError(
            f"{format} is only read. Export as one of: {listed(names(writable=True), 30)}."
        )
    export = Export(dataset, out, format, chosen, pictures, progress, rates or {})
    chosen.write(export)
    return Written(export.notes, export.images.height, export.boxes.height)


def _detect(survey: Survey) -> tuple[str | None, list[str]]:
    """The format to read, and the others that are present."""
    recognisers = {name: get(name).recognise for name in names()}
    shown = {name: recognise(survey) for name, recognise in recognisers.items() if recognise}
    found = [name for name, files in shown.items() if files]
    choices = [name for name in found if not get(name).secondary] or found
    # Labels at the top of a folder speak for it; those further down are its sources or copies.
    choices = [
        name for name in choices if any(file.parent == survey.root for file in shown[name])
    ] or choices
    if len(choices) > 1:
        examples = (f"{name} ({shown[name][0].relative_to(survey.root)})" for name in choices)
        raise LabelwrightError(
            f"{survey.path} holds labels in several formats: {listed(examples)}. "
            "Choose one with --format, or give its file or folder."
        )
    return next(iter(choices), None), [name for name in found if name not in choices]
