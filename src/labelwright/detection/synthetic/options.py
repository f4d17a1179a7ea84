"""Turn the options of `synth` into a page renderer, refusing bad ones before any page is made."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from labelwright.core import pictures
from labelwright.core.errors import ImageError, LabelwrightError, check_choice, listed
from labelwright.core.items import fingerprint
from labelwright.core.ontology import Ontology, class_names
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.detection.synthetic.names import rendered_as
from labelwright.synth import DEGRADATIONS, FIELDS, LAYOUTS, WORD, Corpus, FontBook, Press
from labelwright.synth.corpus import read_text

_SCANS_TO_MATCH = 12
_DPI_RANGE = (50, 400)


@dataclass(frozen=True)
class SynthOptions:
    """The options of `synth`, under the names of its flags."""

    pages: int
    seed: int
    classes: Names | None
    corpus: Sequence[Path]
    fonts: Sequence[str | Path]
    values: Mapping[str, Path]
    layouts: Names | None
    degradations: Names | None
    like: Path | None
    dpi: int | None
    margin: float
    name: str | None
    format: str | None
    overwrite: bool


def make_press(options: SynthOptions) -> Press:
    """The page renderer that these options describe."""
    _check(options)
    layouts = _chosen("layout", options.layouts, LAYOUTS)
    degradations = _chosen("degradation", options.degradations, [*DEGRADATIONS, "none"])
    corpus = Corpus.read(options.corpus) if options.corpus else Corpus.built_in()
    values = {name: _values(path) for name, path in options.values.items()}
    characters = corpus.characters.union(
        *(text + text.upper() for v in values.values() for text in v)
    )
    fonts = FontBook.find(options.fonts, characters)
    if all(fonts.lacking(word) for word in set(corpus.words)):
        lacking = sorted(fonts.lacking("".join(corpus.words)))
        raise LabelwrightError(
            f"No font can draw any word of the corpus: none has {described(lacking)}. "
            "Give one that does with --fonts."
        )
    degradations = [name for name in degradations if name != "none"]
    press = Press(fonts, corpus, values, layouts, degradations, seed=options.seed)
    return replace(press, dpi=options.dpi or press.dpi)


def chosen_classes(options: SynthOptions, ontology: Ontology) -> list[str]:
    """The classes to label: those named, else the project's that can be rendered, else all."""
    renderable = list(dict.fromkeys([WORD, *FIELDS, *options.values]))
    if options.classes is None and not ontology.classes:
        return renderable
    named = ontology.names if options.classes is None else class_names(options.classes)
    found = {name: rendered_as(name, renderable, ontology) for name in named}
    strangers = [name for name, own in found.items() if not own]
    classes = list(dict.fromkeys([*filter(None, found.values()), *options.values]))
    if not classes or (strangers and options.classes is not None):
        raise LabelwrightError(
            f"Pages can be labelled with {listed(renderable)}, and not {listed(strangers)}. "
            "Choose among those with --classes, or list a field's texts with --values NAME=FILE."
        )
    return classes


def matched(
    press: Press,
    options: SynthOptions,
    is_gold: Callable[[Path], bool],
    notes: list[str],
    progress: Progress,
) -> Press:
    """The renderer, set to the wear of a sample of the scans at `options.like`, never gold."""
    from labelwright.synth.matching import Matcher, scanned_dpi

    scans, passed_over = [], 0
    for path in _first_pages(options.like or Path()):
        try:
            pictures.read_header(path)
            if is_gold(path):
                passed_over += 1
            else:
                scans.append(path)
        except ImageError as error:
            notes.append(f"Not matched to {path}: {error}.")
        if len(scans) == _SCANS_TO_MATCH:
            break
    if passed_over:
        notes.append(f"Gold pages passed over by --like, since gold tunes nothing: {passed_over}.")
    wears = []
    if scans:
        press = replace(press, dpi=options.dpi or scanned_dpi(scans, *_DPI_RANGE))
        matcher = Matcher(press)
    for done, path in enumerate(scans, start=1):
        try:
            wears.append(matcher.wear_of(path))
        except ImageError as error:
            notes.append(f"Not matched to {path}: {error}.")
        progress("Measuring scans", done, len(scans))
    if not wears:
        cause = f" {notes[-1]}" if notes else ""
        raise LabelwrightError(f"{options.like} holds no scan to match.{cause} Give --like others.")
    return replace(press, wears=wears)


def described(characters: Sequence[str]) -> str:
    """Characters as a message lists them, each with its code point."""
    return listed((f"{c} (U+{ord(c):04X})" if len(c) == 1 else repr(c) for c in characters), 6)


def _first_pages(place: Path) -> list[Path]:
    """In a fixed, shuffled order."""
    files = (
        [place] if place.is_file() else sorted(place.rglob("*"), key=lambda p: fingerprint(p.name))
    )
    return [
        Path(f"{file}#page=1") if file.suffix.lower() == ".pdf" else file
        for file in files
        if file.suffix.lower() in (*pictures.SUFFIXES, ".pdf")
    ]


def _values(path: Path) -> list[str]:
    if texts := [" ".join(line.split()) for line in read_text(path).splitlines() if line.strip()]:
        return texts
    raise LabelwrightError(f"{path} is empty. Give --values a file with one text a line.")


def _chosen(what: str, names: Names | None, choices: Collection[str]) -> list[str]:
    chosen = list(choices) if names is None else [name.lower() for name in class_names(names)]
    for name in chosen:
        check_choice(what, name, choices)
    return chosen


def _check(options: SynthOptions) -> None:
    low, high = _DPI_RANGE
    for flag, value, is_valid, wanted in (
        ("pages", options.pages, options.pages >= 1, "1 or more"),
        ("seed", options.seed, options.seed >= 0, "0 or more"),
        ("margin", options.margin, 0 <= options.margin <= 1, "from 0 to 1"),
        ("dpi", options.dpi, options.dpi is None or low <= options.dpi <= high, f"{low} to {high}"),
    ):
        if not is_valid:
            raise LabelwrightError(f"--{flag} must be {wanted}, not {value}.")
    if options.like and not options.like.exists():
        raise LabelwrightError(f"{options.like} does not exist. Check the path given to --like.")
    if WORD in options.values:
        raise LabelwrightError(f"{WORD} is not a field. Give other words with --corpus.")
