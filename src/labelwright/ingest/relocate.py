"""`relocate`: point the project at the place that its images have moved to."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from labelwright.core import parts, remote
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import as_path, as_text, is_url, resolved
from labelwright.core.progress import Progress
from labelwright.ingest import scanning
from labelwright.store.workspace import Workspace

_FILES_TRIED = 200


@dataclass(frozen=True)
class Relocated(Displayable):
    """What `relocate` changed, and how many images are found since."""

    old: str
    new: str
    pictures: int
    """The images that are where the project expects them."""
    missing: int
    """The images that were not found, or have changed. Their labels are kept."""
    notes: list[str]


def relocate(workspace: Workspace, new: Path, old: Path | None, progress: Progress) -> Relocated:
    """Read from `new` the files that were in `old`.

    Each is recognised by its content again, so labels never pass to another file of its name."""
    new = resolved(new)
    holds = _holder(new)
    if old is None:
        scanning.refresh(workspace, progress)
        old = _place_that_went(workspace, new, holds)
    old = resolved(old)
    files = _spread([*workspace.items.stamps(), *workspace.containers.all()], old)
    if not files:
        raise LabelwrightError(f"The project has no images in {as_text(old)}. Check --from.")
    if not any(holds(file.relative_to(old).parts) for file in files):
        expected = as_text(new / files[0].relative_to(old))
        raise LabelwrightError(f"{expected} does not exist. Give the folder that holds it now.")

    before, after = as_text(old), as_text(new)
    inside = (f"{before}/", before + os.sep, f"{before}#")

    def moved(text: str) -> str:
        return after + text[len(before) :] if f"{text}/".startswith(inside) else text

    with workspace.transaction():
        workspace.places.rewrite(moved)
    notes = scanning.refresh(workspace, progress).remarks
    counts = workspace.items.counts()
    return Relocated(before, after, counts["pictures"], counts["missing"], notes)


def _holder(root: Path) -> Callable[[tuple[str, ...]], bool]:
    """Says whether `root` has a file, given as its folders and name from there."""
    if not is_url(root):
        if not root.exists():
            raise LabelwrightError(f"{root} does not exist. Give the images' new place.")
        return lambda steps: os.path.isfile(root.joinpath(*steps))  # noqa: PTH113 (never raises)
    try:
        listing = remote.listing(root)
    except OSError as error:
        raise LabelwrightError(f"Cannot list {as_text(root)}: {error.strerror}.") from error
    return lambda steps: "/".join(steps) in listing


def _place_that_went(
    workspace: Workspace, new: Path, holds: Callable[[tuple[str, ...]], bool]
) -> Path:
    """The folder from which most of the missing files have the path that they have from `new`."""
    gone = [path for path, stamp in workspace.items.stamps().items() if stamp is None]
    gone += [path for path, file in workspace.containers.all().items() if not file.pictures]
    if not gone:
        raise LabelwrightError("No image is missing. For a copy, name the original with --from.")
    files, votes = _spread(gone, None), Counter[Path]()
    for file in files:
        # The outermost folder that fits, as it agrees in the most names.
        places = (*reversed(file.parents), file)
        if place := next((p for p in places if holds(file.relative_to(p).parts)), None):
            votes[place] += 1
    if not votes:
        raise LabelwrightError(
            f"{as_text(new)} has none of the missing files, such as {as_text(files[0])}. "
            "Give the folder that took the place of theirs."
        )
    return votes.most_common(1)[0][0]


def _spread(paths: list[str], within: Path | None) -> list[Path]:
    """A few of the files, from all over."""
    start = "" if within is None else as_text(within)
    near = [path for path in paths if path.startswith(start)]
    files = (parts.split(as_path(path))[0] for path in near[:: len(near) // _FILES_TRIED + 1])
    return [file for file in files if within is None or file.is_relative_to(within)]
