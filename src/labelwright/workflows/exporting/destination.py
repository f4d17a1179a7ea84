"""The folder that an export goes to: nothing of the user's in it is ever lost."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.files import EXPORT_MANIFEST
from labelwright.store.locks import only_writer
from labelwright.store.workspace import Workspace

_WORK = ".labelwright-draft"


def check_destination(workspace: Workspace | None, out: Path, overwrite: bool) -> None:
    """Only an export that nobody has added to or edited is replaced without being told."""
    if workspace and out.is_relative_to(workspace.data):
        raise LabelwrightError(f"{out} is inside the project's own storage. Choose another folder.")
    if not out.exists() or _is_empty(out):
        return
    manifest = out / EXPORT_MANIFEST
    if not manifest.is_file() or (workspace and workspace.root.is_relative_to(out)):
        raise LabelwrightError(f"{out} exists and is not an export. Choose a new or empty folder.")
    files = workspace.items.files() if workspace else ()
    if any(file.path.is_relative_to(out) and not file.missing for file in files):
        raise LabelwrightError(f"{out} holds pictures of this project. Choose another folder.")
    finished = manifest.stat().st_mtime_ns
    # Folders count too: a file moved in keeps its old date, but changes its folder's.
    changed = (p for p in (out, *out.rglob("*")) if p.lstat().st_mtime_ns > finished)
    if not overwrite and (example := next(changed, None)):
        raise LabelwrightError(
            f"{example} has changed since it was exported. Choose another folder or --overwrite."
        )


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
    return folder.is_dir() and all(entry.name == _WORK for entry in folder.iterdir())
