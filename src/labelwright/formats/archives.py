"""ZIP files, unpacked safely so that they can be read as folders."""

import hashlib
import os
import re
import shutil
import stat
import time
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from labelwright.core.errors import LabelwrightError, listed, one_line
from labelwright.core.progress import Progress, silent
from labelwright.core.text_limits import PastLimit, check_archive
from labelwright.formats.encoding import text_encoding
from labelwright.formats.naming import folded

_ENCRYPTED, _UTF8_NAMES = 0x1, 0x800
_BY_HAND = "Unzip it yourself, and give the folder."

Members = dict[tuple[str, ...], zipfile.ZipInfo]


@dataclass(frozen=True)
class Unzipped:
    """The place to read for a path that a user gave, which may be a ZIP or lead into one."""

    path: Path
    archive: Path | None = None
    folder: Path | None = None
    """What the whole archive became."""

    def reworded(self, text: str) -> str:
        """A message that names files by their place in the archive."""
        return text.replace(str(self.folder), str(self.archive)) if self.folder else text

    @contextmanager
    def rewording(self) -> Iterator[None]:
        """A block whose errors name files by their place in the archive."""
        try:
            yield
        except LabelwrightError as error:
            if self.folder:
                error.args = (self.reworded(str(error)),)
            raise


def archive_in(path: Path) -> Path | None:
    """The ZIP file that `path` is, or that it leads into, as `pets.zip/train` does."""
    places = (one for one in (path, *path.parents) if one.suffix.lower() == ".zip")
    return next(filter(Path.is_file, places), None)


def unzipped(path: Path, into: Path | None = None, progress: Progress = silent) -> Unzipped:
    """Unpack the ZIP at `path`, if it is one, below `into` or until the program ends.

    The folder is named for the contents, so the same files are never unpacked twice.
    """
    if (archive := archive_in(path)) is None:
        return Unzipped(path)
    try:
        with zipfile.ZipFile(archive) as opened:
            check_archive(archive.stat().st_size, [one.file_size for one in opened.infolist()])
            members = _members(opened)
            home = (into or Path(_scratch().name)).resolve() / _key(members)
            folder = home / (archive.stem.strip(". ") or "zip")
            _unpack(opened, members, folder, progress)
    except PastLimit as error:
        raise LabelwrightError(f"{archive}: {error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise LabelwrightError(
            f"{archive} is damaged or is not a ZIP file ({one_line(error)}). Download it again."
        ) from error
    except OSError as error:
        raise LabelwrightError(f"Cannot unpack {archive}: {error.strerror}. {_BY_HAND}") from error
    inside = folder / path.relative_to(archive)
    if ".." in path.relative_to(archive).parts or not inside.exists():
        tops = listed(sorted({parts[0] for parts in members}))
        raise LabelwrightError(
            f"{archive} does not hold {path.relative_to(archive)}. It has {tops}."
        )
    # Zipping a folder puts everything under its name.
    if path == archive and len(held := list(folder.iterdir())) == 1 and held[0].is_dir():
        inside = held[0]
    return Unzipped(inside, archive, folder)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="labelwright-")


def _members(opened: zipfile.ZipFile) -> Members:
    """The files to unpack, by their folders and name. Hidden and system files are left out."""
    members: Members = {}
    for info in opened.infolist():
        name = _name_of(info).replace("\\", "/")
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        if ".." in parts or re.match(r"/.|[A-Za-z]:", name) or (os.name == "nt" and ":" in name):
            raise PastLimit(f"{name!r} would be unpacked outside its folder. Make the ZIP again.")
        if name.endswith("/") or not parts or any(p[0] == "." or p == "__MACOSX" for p in parts):
            continue
        if stat.S_ISLNK(info.external_attr >> 16):
            raise PastLimit(f"{name!r} is a link. Zip the file that it points to.")
        if info.flag_bits & _ENCRYPTED:
            raise PastLimit(f"needs a password. {_BY_HAND}")
        # Python unpacks the other methods with no bound on memory.
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise PastLimit(f"is not compressed with Deflate, the usual method. {_BY_HAND}")
        if members.setdefault(parts, info).CRC != info.CRC:
            raise PastLimit(f"holds two different files named {name!r}. Make the ZIP again.")
    if not members:
        raise PastLimit("holds no files. Check the download.")
    return members


def _name_of(info: zipfile.ZipInfo) -> str:
    """The standard has unmarked names in code page 437, but systems write them in their own."""
    if not info.flag_bits & _UTF8_NAMES and not info.filename.isascii():
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode(text_encoding())
    return info.filename


def _key(members: Members) -> str:
    listing = sorted((parts, info.file_size, info.CRC) for parts, info in members.items())
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]


def _unpack(opened: zipfile.ZipFile, members: Members, folder: Path, progress: Progress) -> None:
    """Write the files that are not there yet. One that a kill cut short has another size."""
    targets = {folder.joinpath(*parts): info for parts, info in members.items()}
    missing = {
        target: info
        for target, info in targets.items()
        if not (target.is_file() and target.stat().st_size == info.file_size)
    }
    folder.mkdir(parents=True, exist_ok=True)
    if (size := sum(info.file_size for info in missing.values())) > shutil.disk_usage(folder).free:
        raise PastLimit(f"needs {size / 10**9:.1f} GB in {folder.parents[1]}. Free some space.")
    for done, (target, info) in enumerate(missing.items(), start=1):
        target.parent.mkdir(parents=True, exist_ok=True)
        with opened.open(info) as source, target.open("wb") as out:
            shutil.copyfileobj(source, out)
        with suppress(OverflowError, ValueError, OSError):
            os.utime(target, (time.mktime((*info.date_time, 0, 0, -1)),) * 2)
        progress("Unpacking", done, len(missing))
    alike = defaultdict(list)
    for target in targets:
        alike[folded(str(target))].append(target)
    for first, *others in alike.values():
        if any(map(first.samefile, others)):
            raise PastLimit(f"holds names like {first.name!r} that this disk cannot tell apart.")
