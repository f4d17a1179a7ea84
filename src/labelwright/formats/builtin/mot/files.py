"""Which files of a MOTChallenge folder are read, and the sequence that each stands for."""

from collections import Counter
from pathlib import Path

from labelwright.core.errors import listed
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import CELL, NEXT_CELL
from labelwright.formats.survey import Survey

_TITLE = r"(?:[\s,;]*[^\d\s,;][^\n]*\n){0,3}[\s,;]*"
_NEXT, _END = rf"(?:{NEXT_CELL}| +{CELL})", r"[,;\t ]*(?:\n|\Z)"
_START = rf"\A{_TITLE}{CELL}{_NEXT}{{5,9}}{_END}"
_TEN_VALUES = rf"\A\d+, ?-?\d+(?:{NEXT_CELL}){{8}}\s*(?:\n|\Z)"
# No other format has -1 for an id, or for a position, in these places.
_UNMISTAKABLE = (
    rf"\A{_TITLE}{CELL}(?:[,;\t ]+-1(?:\.0+)?{_NEXT}{{5,8}}|{_NEXT}{{6}}(?:, ?-1){{3}}){_END}"
)
_AT_MOST_TEN = r"\A[^,\n]*(?:,[^,\n]*){0,9}(?:\n|\Z)"
_FOLDERS = ("gt", "det")


def recognise(survey: Survey) -> list[Path]:
    """Some MOTChallenge files, found by their lines or by their folder."""
    results = survey.sample(".txt", _UNMISTAKABLE)
    results += [] if survey.is_folder else survey.sample(".txt", _TEN_VALUES)
    found = survey.sample(".txt", _START)
    found = [f for f in found if kind_of(f) or f.parent.name == "gt" or f in results]
    # By its place alone, so that an empty file is read and a broken first line is named.
    short = survey.sample(".txt", _AT_MOST_TEN)
    return found or [f for f in short if f.parent.name in _FOLDERS and f.stem == f.parent.name]


def kind_of(file: Path) -> str | None:
    """A file's kind, `gt` or `det`, if its name or folder gives one."""
    if file.name == "gt.txt":
        return "gt"
    is_named = file.stem == "det" or file.stem.startswith(("det_", "det-"))
    return "det" if is_named or file.parent.name == "det" else None


def home_of(file: Path) -> Path:
    """The folder of a file's sequence. A tracker's results file stands in for its own folder."""
    if file.parent.name in _FOLDERS:
        return file.parent.parent
    return file.parent if kind_of(file) or (file.parent / "seqinfo.ini").is_file() else file


def sequences(intake: Intake) -> dict[Path, tuple[str, ...]]:
    """Each file to read, with its sequence's name.

    Where two sequences share a name, the folders that tell them apart come before it.
    """
    names = {f: f.stem if home_of(f) == f else home_of(f).name for f in _files(intake)}
    counts, above = Counter(names.values()), intake.finder.below_root
    return {
        file: (*(above(home_of(file).parent) if counts[name] > 1 else ()), name)
        for file, name in names.items()
    }


def _files(intake: Intake) -> list[Path]:
    """One file a sequence: its detections if those were asked for, else its truth."""
    survey = intake.survey
    if not survey.is_folder:
        return [survey.path]
    homes: dict[Path, list[Path]] = {}
    for file in filter(kind_of, survey.files(".txt")):
        homes.setdefault(home_of(file), []).append(file)
    wanted = "det" if intake.detections else "gt"
    if not any(kind_of(file) == wanted for files in homes.values() for file in files):
        wanted = "gt" if intake.detections else "det"
    chosen, others = [], []
    for files in homes.values():
        own = sorted((f for f in files if kind_of(f) == wanted), key=lambda f: f.name != "det.txt")
        chosen += own[:1]
        others += [file.relative_to(survey.root) for file in (own[1:] if own else files)]
    if others:
        intake.notes.append(
            f"These files were not read: {listed(others, 4)}. Add each by its own path."
        )
    return chosen or survey.matching(".txt", _START)
