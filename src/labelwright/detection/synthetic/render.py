"""`synth`: render labelled pages into the project, or into a folder of their own."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl

from labelwright import formats
from labelwright.annotations.answers import gold_items
from labelwright.core.dataset import BoxDataset
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.files import EXPORT_MANIFEST, as_text
from labelwright.core.ontology import Ontology
from labelwright.core.progress import Progress
from labelwright.detection.synthetic.add import MARK, check_free, keep, synthetic_root
from labelwright.detection.synthetic.options import (
    SynthOptions,
    chosen_classes,
    described,
    make_press,
    matched,
)
from labelwright.ingest.identity import Recogniser
from labelwright.pipeline.devices import usable_cores
from labelwright.store.export_folder import check_destination, replacing_folder, write_manifest
from labelwright.store.synthetic import PAGES, check_name
from labelwright.store.workspace import Workspace
from labelwright.synth import Press
from labelwright.synth.printing import Printed, print_pages


@dataclass(frozen=True)
class SynthResult(Displayable):
    """The result of `synth`: where the pages are, and how they were rendered."""

    name: str | None
    """The set's name in the project; None where it was written to a folder."""
    out: str
    pages: int
    boxes: dict[str, int]
    seed: int
    dpi: float
    layouts: list[str]
    degradations: list[str]
    fonts: list[str]
    matched_scans: int
    matched_wear: dict[str, float]
    """Each degradation's median strength on those scans."""
    missing_glyphs: dict[str, int]
    """For each character that no font has, the words that were left out because of it."""
    borrowed_words: dict[str, int]
    """For each font, the words that another drew because it lacks one of their glyphs."""
    seconds: float
    notes: list[str]


def into_project(workspace: Workspace, options: SynthOptions, progress: Progress) -> SynthResult:
    """Render pages into the project, as a named synthetic set."""
    started, name = time.monotonic(), options.name or f"synthetic-{options.seed}"
    if options.format:
        raise LabelwrightError("--format is for pages that go to a folder. Give one as OUT.")
    check_name(name)
    check_free(workspace, name, None, options.overwrite, "--overwrite")
    with workspace.scratch_folder() as scratch:
        press, printed, notes = _render(workspace, scratch / PAGES, options, progress)
        workspace.save_settings()
        if workspace.synthetic.find(name):
            notes.append(f"Replaced the earlier {name}. Another --seed or --name adds a set.")
        place = keep(workspace, name, printed.dataset, scratch / PAGES, None)
    return _result(name, place / PAGES, press, printed, notes, started)


def into_folder(
    workspace: Workspace | None, out: Path, options: SynthOptions, progress: Progress
) -> SynthResult:
    """Render pages into a folder of their own, in an export format.

    A project, if there is one, gives its classes and keeps its gold from being matched.
    """
    started, format = time.monotonic(), (options.format or "coco").lower()
    if options.name:
        raise LabelwrightError("--name is for pages that go into the project. Leave out OUT.")
    check_choice("format", format, formats.names(writable=True))
    check_destination(workspace, out, options.overwrite)
    if (out / EXPORT_MANIFEST).is_file() and not (synthetic_root(out) or options.overwrite):
        raise LabelwrightError(f"{out} holds real images. Choose another folder or --overwrite.")
    with replacing_folder(out) as draft:
        with TemporaryDirectory(dir=draft) as pages:
            press, printed, notes = _render(workspace, Path(pages), options, progress)
            notes += formats.write(_without_origin(printed), draft, format, progress=progress).notes
        result = _result(None, out, press, printed, notes, started)
        write_manifest(draft, {MARK: True, "format": format, **asdict(result)})
    return result


def _render(
    workspace: Workspace | None, folder: Path, options: SynthOptions, progress: Progress
) -> tuple[Press, Printed, list[str]]:
    classes = chosen_classes(options, workspace.ontology() if workspace else Ontology([]))
    press = make_press(options)
    notes = [f"Font passed over: {fault}." for fault in press.fonts.faults]
    if options.like:
        press = matched(press, options, _gold_test(workspace), notes, progress)
    printed = print_pages(
        *(press, options.pages, folder, classes),
        margin=options.margin,
        workers=usable_cores(),
        progress=progress,
    )
    if lacking := [character for character, _ in printed.left_out.most_common()]:
        notes.append(
            f"No font has {described(lacking)}, so the words with them were neither drawn nor "
            "labelled. Give a font that has them with --fonts."
        )
    # With the built-in text and fonts it is only some punctuation, which nobody need mend.
    if printed.borrowed and (options.fonts or options.corpus or options.values):
        notes.append(
            f"Words drawn in another font, for a glyph missing from {listed(printed.borrowed, 4)}: "
            f"{printed.borrowed.total():,}."
        )
    return press, printed, notes


def _without_origin(printed: Printed) -> BoxDataset:
    """A writer would give the scratch file as each page's original."""
    images = printed.dataset.images.with_columns(source_path=pl.col("name"))
    return replace(printed.dataset, images=images)


def _result(
    name: str | None,
    out: Path,
    press: Press,
    printed: Printed,
    notes: list[str],
    started: float,
) -> SynthResult:
    dataset, left_out = printed.dataset, dict(printed.left_out.most_common())
    counts = dict(dataset.boxes.filter(~pl.col("ignore"))["class"].value_counts().rows())
    return SynthResult(
        name=name,
        out=as_text(out),
        pages=len(dataset.images),
        boxes={one: counts.get(one, 0) for one in dataset.classes},
        seed=press.seed,
        dpi=press.dpi,
        layouts=list(press.layouts),
        degradations=list(press.degradations),
        fonts=[font.name for font in press.fonts.fonts],
        matched_scans=len(press.wears),
        matched_wear={
            kind: round(median(abs(getattr(wear, kind)) for wear in press.wears), 3)
            for kind in (press.degradations if press.wears else ())
        },
        missing_glyphs=left_out,
        borrowed_words=dict(printed.borrowed),
        seconds=round(time.monotonic() - started, 1),
        notes=notes,
    )


def _gold_test(workspace: Workspace | None) -> Callable[[Path], bool]:
    """A function that says whether a file shows one of the project's gold images."""
    if workspace is None or not (gold := set(gold_items(workspace))):
        return lambda path: False
    recogniser = Recogniser(workspace)
    return lambda path: recogniser.item_at(path.absolute()) in gold
