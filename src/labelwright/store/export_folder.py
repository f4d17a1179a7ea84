"""The folder that an export goes to. Nothing that the user put in it is ever lost."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISDIR
from typing import Any

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import EXPORT_MANIFEST, without_folders
from labelwright.core.items import fingerprint
from labelwright.store.locks import only_writer
from labelwright.store.workspace import Workspace

_WORK = ".labelwright-draft"
# What file managers leave in a folder that was only looked at.
_LITTER = (".ds_store", "thumbs.db", "desktop.ini", ".directory")
# Where a manifest lists classes, whose names may look like paths, as Open Images' `/m/01g317` does.
_CLASS_KEYS = ("classes", "covers", "mapping", "task")
_CONTENTS = "contents"


def check_destination(workspace: Workspace | None, out: Path, overwrite: bool) -> None:
    """Refuse a folder unless it is new, empty or an earlier export.

    An export that was added to or edited since is replaced only with `overwrite`.
    """
    if workspace and out.is_relative_to(workspace.data):
        raise LabelwrightError(f"{out} is inside the project's own storage. Choose another folder.")
    if not out.exists() or _is_empty(out):
        return
    manifest = out / EXPORT_MANIFEST
    if not manifest.is_file() or (workspace and workspace.root.is_relative_to(out)):
        raise LabelwrightError(f"{out} exists and is not an export. Choose a new or empty folder.")
    files = workspace.items.files() if workspace else ()
    if any(file.path.is_relative_to(out) and not file.missing for file in files):
        raise LabelwrightError(f"{out} holds images of this project. Choose another folder.")
    if not overwrite and (example := next(_changed(out), None)):
        raise LabelwrightError(
            f"{example} has changed since it was exported. Choose another folder or --overwrite."
        )


def write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    """Mark a filled folder as an export. No path of this machine is written, nor the key `out`."""
    content = _without_paths({key: value for key, value in manifest.items() if key != "out"})
    content[_CONTENTS] = {place: fingerprint(names) for place, names in _listing(folder)}
    text = json.dumps(content, indent=1, ensure_ascii=False)
    (folder / EXPORT_MANIFEST).write_text(text, "utf-8")


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: v if key in _CLASS_KEYS else _without_paths(v) for key, v in value.items()}
    if isinstance(value, list | tuple):
        return [_without_paths(one) for one in value]
    return without_folders(value) if isinstance(value, str) else value


def _changed(out: Path) -> Iterator[Path]:
    """The files that were written or moved in since the export, and the folders that lost one."""
    manifest = out / EXPORT_MANIFEST
    finished, listed = manifest.stat().st_mtime_ns, _listed_in(manifest)
    for place, names in _listing(out):
        is_touched = (out / place).lstat().st_mtime_ns > finished
        for path in (out / place / name for name in names):
            status = path.lstat()
            # A file that is moved in keeps its date, but changes its status and its folder.
            is_moved = is_touched and status.st_ctime_ns > finished
            if not S_ISDIR(status.st_mode) and (status.st_mtime_ns > finished or is_moved):
                yield path
        if is_touched and fingerprint(names) != listed.get(place):
            yield out / place


def _listed_in(manifest: Path) -> dict[str, str]:
    try:
        return dict(json.loads(manifest.read_bytes())[_CONTENTS])
    except (ValueError, KeyError, TypeError):
        return {}


def _listing(root: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder below `root`, with the names in it that are neither litter nor the manifest."""
    for folder, folders, files in os.walk(root):
        names = {*folders, *files}
        kept = (n for n in names if n != EXPORT_MANIFEST and not _is_litter(n, names))
        yield Path(folder).relative_to(root).as_posix(), sorted(kept)


def _is_litter(name: str, beside: set[str]) -> bool:
    """Ultralytics keeps its index of `labels/train` in `labels/train.cache`."""
    is_index = name.endswith(".cache") and name.removesuffix(".cache") in beside
    return is_index or name.startswith("._") or name.lower() in _LITTER


@contextmanager
def replacing_folder(out: Path) -> Iterator[Path]:
    """Yield a folder to fill. It takes the place of `out` whole, and only if the block succeeds."""
    # Renaming can't replace a mount point, and would strand a shell that stands in the folder.
    in_place = _is_empty(out) and (out.is_mount() or out == Path.cwd())
    work = out / _WORK if in_place else out.with_name(f".{out.name}{_WORK}")
    draft, old = work / "new", work / "old"
    work.mkdir(parents=True, exist_ok=True)
    with only_writer(work / "lock", f"Another command is writing {out}"):
        try:
            if old.exists() and not out.exists():
                old.rename(out)  # A command was killed between the two renames below.
            for left_by_a_kill in (draft, old):
                shutil.rmtree(left_by_a_kill, ignore_errors=True)
            draft.mkdir()
            yield draft
            if in_place:
                for entry in sorted(draft.iterdir(), key=lambda one: one.name == EXPORT_MANIFEST):
                    entry.rename(out / entry.name)
            else:
                if out.exists():
                    out.rename(old)
                draft.rename(out)
        finally:
            if old.exists() and not out.exists():
                old.rename(out)
            shutil.rmtree(work, ignore_errors=True)
    (out / EXPORT_MANIFEST).touch()


def _is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(
        entry.name == _WORK or _is_litter(entry.name, set()) for entry in folder.iterdir()
    )
