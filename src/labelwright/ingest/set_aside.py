"""Name the items whose labels are set aside, because their files show something else."""

from collections import defaultdict
from collections.abc import Sequence

from labelwright.core import parts
from labelwright.core.errors import listed
from labelwright.core.files import as_path, is_url
from labelwright.ingest.identity import Recogniser, stamp_of
from labelwright.ingest.register import read_file
from labelwright.store.workspace import Workspace


def set_aside_notes(names: Sequence[str]) -> list[str]:
    """A note that names the items whose labels are set aside, if there are any."""
    note = (
        f"Labels set aside, because the image has changed since they were made: {listed(names)}. "
        "They are kept, and count again if the original comes back. Otherwise review the new "
        "image, or add its labels again with --replace."
    )
    return [note] if names else []


def set_aside(workspace: Workspace, *, check_files: bool = False) -> list[str]:
    """The names of the changed images, frames and pages that have answers or imported labels.

    `check_files` is for a command that has not scanned the files. It also looks at the local
    files that people have labelled.
    """
    names = workspace.items.identities.set_aside()
    return sorted({*names, *(_changed_since_scan(workspace) if check_files else ())})


def _changed_since_scan(workspace: Workspace) -> list[str]:
    changed, held = defaultdict(list), set()
    for item, path, stamp, name in workspace.items.identities.files_of_people():
        now = stamp if is_url(path) else stamp_of(as_path(path))
        if now == stamp:
            held.add(item)
        elif now:
            changed[parts.split(as_path(path))[0]].append((item, name, as_path(path)))
    recogniser = Recogniser(workspace)
    for file, entries in changed.items():
        (contents,) = recogniser.recognise([read_file(file)])
        held.update(contents.item_of(parts.split(path)[1]) for _, _, path in entries)
        held.update(contents.known_pages.values())
    return [name for entries in changed.values() for item, name, _ in entries if item not in held]
