"""Find the files that look like labels although no format reads them, and say why."""

import re
from collections.abc import Collection
from pathlib import Path

from labelwright.core import parts, pictures
from labelwright.core.errors import LabelwrightError, listed
from labelwright.formats.json_stream import open_json
from labelwright.formats.naming import folded
from labelwright.formats.parsing import NUMBER, BadInput, read_text, read_xml
from labelwright.formats.survey import Survey, glimpse, suffix_of

_MEDIA = tuple(sorted(pictures.SUFFIXES | parts.SUFFIXES))
_TABLES = (".csv", ".tsv")
_LINES = (".txt", ".idl", ".pts")
_NESTED = (".json", ".jsonl", ".ndjson", ".geojson", ".manifest", ".odgt", ".xml", ".yaml", ".yml")
_TEXTS = (*_NESTED, *_LINES, *_TABLES)
_BINARIES = (".mat", ".pkl", ".pickle", ".npy", ".npz", ".h5", ".xlsx", ".xls", ".parquet", ".zip")
_SAMPLE = 40
_NAMED_AS_LABELS = re.compile(
    r"(?i)(?<![a-z])(labels?|anno|annots?|annotations?|ann|gt|ground.?truth|b?box(es)?)(?![a-z])"
)
_UNRELATED = re.compile(r"(?i)readme|licen[cs]e|copying|changelog|citation|notice|credits")
# Cameras' matrices are rows of numbers that are named for an image, as boxes are.
_CAMERA_FOLDERS = {"calib", "calibration", "pose", "poses", "oxts", "planes", "cams", "intrinsics"}
_FIELD = r"""(?im)(?:^|["'<,;\t])\s*(?:{})\s*(?:["'>:,;\t=]|$| \w+=)"""
_SHAPES = re.compile(
    _FIELD.format(
        r"\w*b(?:nd|ounding)?[ _-]?box\w*|\w*box(?:es)?(?:2d|_2d)?|[xy][ _]?(?:min|max)|[xy]tl"
        r"|(?:min|max)_?[xy]|x[12]|[xy]_?cent(?:er|re)|cx|poly(?:gon|line)s?|points|vertices"
        r"|segmentation|keypoints|landmarks|shapes|regions|rect(?:angle)?s?|annotations?|objects?"
    )
)
_PLACED = [re.compile(_FIELD.format(name)) for name in ("x|left", "y|top")]
_CLASSES = re.compile(_FIELD.format(r"(?:label|class|categor)(?:s|es|y|ies)?(?:[ _]?(?:name|id))?"))
_CELL = rf"[ \t,;]+{NUMBER}(?![\w.:-])"
_ROW_OF_NUMBERS = re.compile(rf"(?m)^[^\s,;]+(?: [^\W\d]\w*)?(?:{_CELL}){{4}}")
_FOUR_PIXELS = re.compile(r"(?m)^\d+(?:[ \t,;]+\d+){3}(?:[ \t,;]+\S+)?[ \t]*$")
_IMAGE_NAME = re.compile(rf"(?i)\w(?:{'|'.join(map(re.escape, _MEDIA))})(?![a-z])")
_WORD = re.compile(r"""[^\s"'<>,;:/\\]+""")


def unread_labels(survey: Survey, apart_from: Collection[str] = ()) -> list[Path]:
    """The files, among a sample, that look like labels. `apart_from` are suffixes to skip.

    A file needs two signs: it belongs to the images, and it holds shapes or classes.
    """
    suffixes = (suffix for suffix in (*_TEXTS, *_BINARIES) if suffix not in apart_from)
    files = survey.files(*suffixes, most=_SAMPLE)
    stems = {folded(file.stem) for file in survey.files(*_MEDIA)} if files else set()
    return [file for file in files if _looks_like_labels(survey, file, stems)]


def refuse_unread(survey: Survey, way_on: str) -> None:
    """Raise, naming the file and the cause, if any file here looks like labels."""
    for note in unread_note(survey, way_on):
        raise LabelwrightError(f"{note} {way_on}".rstrip())


def unread_note(survey: Survey, way_on: str) -> list[str]:
    """A note that names the files which look like labels, if any do. A damaged one is refused."""
    if not (files := unread_labels(survey)):
        return []
    first, more = files[0], ""
    if len(files) > 1:
        more = f" So do other files, such as {listed((file.name for file in files[1:4]), 3)}."
    try:
        _parse(first)
    except BadInput as error:
        message = f"{error.in_file(first)} It looks like labels.{more} {way_on}"
        raise LabelwrightError(message.rstrip()) from error
    remedy = "Name its format with --format, or convert it to COCO."
    if re.search(r'"caption"\s*:', glimpse(first)):
        remedy = "Captions are not read. Give a file of boxes."
    elif suffix_of(first.name) == ".zip":
        remedy = "Add that file, with --images for this folder."
    elif suffix_of(first.name) in (*_TABLES, ".xlsx", ".xls", ".jsonl", ".parquet"):
        remedy = "If it gives each image a class, add that file itself, as a table."
    return [f"{first} looks like labels, but is in no known format.{more} {remedy}"]


def _looks_like_labels(survey: Survey, file: Path, stems: set[str]) -> bool:
    below = file.relative_to(survey.root)
    is_sidecar = not {folded(file.stem), folded(Path(file.stem).stem)}.isdisjoint(stems)
    if _UNRELATED.match(file.name) and not is_sidecar:
        return False
    is_named = bool(_NAMED_AS_LABELS.search(str(below.with_suffix(""))))
    if suffix_of(file.name) in _BINARIES:
        return is_named
    # UTF-16 has a zero byte beside each letter.
    text = glimpse(file).replace("\0", "").lstrip("\ufffd")
    names_images = bool(_IMAGE_NAME.search(text))
    if not (is_sidecar or is_named or names_images or not survey.is_folder):
        words = {word for word in _WORD.findall(text) if len(word) > 3}
        if not (names_images := not stems.isdisjoint(map(folded, words))):
            return False
    if suffix_of(file.name) in _TABLES:
        # Only its header has names. A cell may well say "box".
        header = "\n".join(line for line in text.split("\n")[:3] if not _IMAGE_NAME.search(line))
        has_fields = _has_shapes(header) or _CLASSES.search(header)
        return bool(has_fields or ((is_named or is_sidecar) and _has_rows(text, names_images)))
    if suffix_of(file.name) in _LINES:
        if _CAMERA_FOLDERS.intersection(map(str.lower, below.parts)):
            return False
        return _has_rows(text, names_images and is_named) or ("{" in text and _has_shapes(text))
    has_classes = is_named and (names_images or is_sidecar)
    return has_classes or (_has_shapes(text) and bool(re.search(r"\d", text)))


def _has_shapes(text: str) -> bool:
    return bool(_SHAPES.search(text)) or all(field.search(text) for field in _PLACED)


def _has_rows(text: str, of_images: bool) -> bool:
    """Whether lines hold a box's numbers, or a value after an image's name."""
    if of_images and re.search(rf"{_IMAGE_NAME.pattern}\"?[ \t,;:]+\S", text):
        return True
    return bool(_ROW_OF_NUMBERS.search(text) or _FOUR_PIXELS.search(text))


def _parse(file: Path) -> None:
    """Raise the fault that keeps this from being read at all, if it has one."""
    if (suffix := suffix_of(file.name)) == ".json":
        with open_json(file) as stream:
            stream.skip()
    elif suffix == ".xml":
        read_xml(file)
    elif suffix in _TEXTS:
        read_text(file)
