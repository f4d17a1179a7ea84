"""What names say: a split, a group, an ignore region; and names that are safe to write."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote

import polars as pl

from labelwright.core.pictures import SUFFIXES
from labelwright.formats.survey import suffix_of

# LabelMe's name for a region that holds for every class.
IGNORE = "__ignore__"
CLASS_LISTS = ("classes.txt", "labels.txt", "obj.names", "classes.names", "_darknet.labels")

_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_ROBOFLOW_COPY = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]{20,32}(?:\.\w+)?$")
# Label Studio puts `0a1b2c3d-` before an upload, and `0a1b2c3d__` before an exported copy.
_UPLOADED = re.compile(r"(?s)([0-9a-f]{8})(?:__(?:[0-9a-f]{8}-)?|-)(.+)")
_IGNORE_NAMES = ("dontcare", IGNORE, "ignored region", "ignored regions", "ignored-regions")
_UNSAFE = re.compile(r'[<>:"|?*\x00-\x1f\x7f\U0010fe80-\U0010feff]')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)|(classes|labels)$", re.IGNORECASE)
_ABSOLUTE = r"^(?:[A-Za-z]:|~|file:)?[/\\]+"
_STEM_BYTES = 200
_PLAIN = rf"^[0-9A-Za-z_-](?:[0-9A-Za-z_. -]{{0,{_STEM_BYTES - 2}}}[0-9A-Za-z_-])?$"


@lru_cache(maxsize=4096)
def split_in(*names: str) -> str | None:
    """The split in the last name that has one, such as `valid` or `instances_train2017`."""
    for name in reversed(names):
        if len(found := set(_SPLIT.findall(name.lower()))) == 1:
            return found.pop()
    return None


def roboflow_original(name: str) -> str | None:
    """The image that Roboflow made an augmented copy from: the name before `.rf.`."""
    match = _ROBOFLOW_COPY.search(name) if ".rf." in name else None
    return match[1] if match else None


def before_upload(names: Iterable[str], stems: Iterable[str]) -> dict[str, str]:
    """The base names that images had before Label Studio renamed them, given the images' stems.

    It adds a random prefix, turns spaces into `_` and drops other punctuation. Left out are
    names that this makes alike, and prefixes that may all be dates.
    """
    found = {
        name: match for name in names if (match := _UPLOADED.fullmatch(name.rpartition("/")[2]))
    }
    if all(match[1].isdigit() and "upload/" not in name for name, match in found.items()):
        return {}
    spellings = defaultdict(list)
    for stem in stems:
        spellings[_as_uploaded(stem)].append(stem)
    parts = {name: stem_and_suffix(unquote(match[2])) for name, match in found.items()}
    uses = Counter((_as_uploaded(stem), suffix) for stem, suffix in parts.values())
    return {
        name: spellings[key][0] + suffix
        for name, (stem, suffix) in parts.items()
        if uses[key := _as_uploaded(stem), suffix] == 1 and len(spellings[key]) == 1
    }


def _as_uploaded(stem: str) -> str:
    return re.sub(r"[^-\w.]", "", folded(stem).replace(" ", "_"))


def marks_ignore(name: str) -> bool:
    """Whether a tool uses this class name for a region that holds for every class."""
    return name.lower() in _IGNORE_NAMES


def class_name(name: str) -> str:
    """A class name with its accents and spaces normalised, so that look-alikes are equal."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def folded(name: str) -> str:
    """The name as file systems that ignore case and accent encoding compare it."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def stem_and_suffix(name: str) -> tuple[str, str]:
    """An image's base name, split. Only an image suffix counts, as names hold other dots."""
    base = name.replace("\\", "/").rpartition("/")[2]
    suffix = suffix_of(base)
    return (base[: -len(suffix)], suffix) if suffix in SUFFIXES else (base, "")


def stems_and_suffixes(names: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The stem and the suffix of each name, as `stem_and_suffix` gives them."""
    base = names.str.replace(r"(?s)^.*[/\\]", "")
    ending = base.str.extract(r"(\.[^.]*)$")
    suffixes = ending.str.to_lowercase()
    is_image = suffixes.is_in(list(SUFFIXES)).fill_null(False)
    stems = base.str.strip_suffix(ending).zip_with(is_image, base)
    return stems, suffixes.set(~is_image, "")


def relative_names(names: pl.Series) -> pl.Series:
    """The names, with each absolute path cut to as few folders as tell it from the others."""
    return _cut_short(names, pl.repeat(1, len(names), eager=True))


def relative_sources(images: pl.DataFrame) -> pl.Series:
    """Where each image's original is, from the folder that was added, or else its URL."""
    sources = images["source_path"].fill_null(images["path"])
    folders = relative_names(images["name"]).str.extract(r"^(.*/)").fill_null("")
    # A label file may put folders in a name that the image was not found in.
    places = pl.lit(sources).str.replace(r"[^/]*$", "")
    is_inside = pl.select(places.str.ends_with("/" + pl.lit(folders))).to_series().fill_null(False)
    return _cut_short(sources, folders.str.count_matches("/") * is_inside + 1)


def _cut_short(paths: pl.Series, depths: pl.Series) -> pl.Series:
    """Keep the last `depths` names of each absolute path, or more where two would become one."""
    rows = paths.str.contains(_ABSOLUTE).fill_null(False).arg_true()
    if not len(rows):
        return paths
    path, depth, short = pl.col("path"), pl.col("depth"), pl.col("short")
    parts = path.str.replace(_ABSOLUTE, "").str.extract_all(r"[^/\\]+")
    table = pl.DataFrame({"path": paths.gather(rows), "depth": depths.gather(rows).cast(pl.Int64)})
    table = table.with_columns(parts=parts)
    while True:
        table = table.with_columns(short=pl.col("parts").list.tail(depth).list.join("/"))
        clashes = (path.n_unique().over(short) > 1) & (depth < pl.col("parts").list.len())
        if not (deeper := table.select(clashes).to_series()).any():
            return paths.clone().scatter(rows, table["short"])
        table = table.with_columns(depth=depth + deeper)


def safe_stems(names: Iterable[str]) -> list[str]:
    """Stems with no folders, valid on every system and distinct in any letter case."""
    return made_safe(stems_and_suffixes(pl.Series(list(names), dtype=pl.String))[0]).to_list()


def made_safe(stems: pl.Series) -> pl.Series:
    """The stems, changed where needed to be valid on every system and distinct in any case."""
    odd = ~stems.str.contains(_PLAIN) | stems.str.contains(f"(?i)^(?:{_RESERVED.pattern})")
    rows = odd.arg_true()
    mended = pl.Series([_valid(stem) for stem in stems.gather(rows)], dtype=pl.String)
    stems = stems.clone().scatter(rows, mended)
    keys = stems.str.to_lowercase().scatter(rows, pl.Series(map(folded, mended), dtype=pl.String))
    if keys.n_unique() == len(keys):
        return stems
    return pl.Series(_distinct(stems.to_list()), dtype=pl.String)


def _valid(stem: str) -> str:
    stem = _UNSAFE.sub("_", stem)
    stem = stem.encode()[:_STEM_BYTES].decode(errors="ignore").strip(". ") or "picture"
    return f"_{stem}" if _RESERVED.match(stem) else stem


def _distinct(wanted: list[str]) -> list[str]:
    taken = {folded(stem) for stem in wanted}
    last_number: dict[str, int] = {}
    stems = []
    for stem in wanted:
        key = folded(stem)
        if key in last_number:
            while f"{key}-{last_number[key]}" in taken:
                last_number[key] += 1
            taken.add(f"{key}-{last_number[key]}")
            stem = f"{stem}-{last_number[key]}"
        last_number.setdefault(key, 2)
        stems.append(stem)
    return stems
