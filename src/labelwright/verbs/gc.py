"""`gc`: trim the cache and clear up after killed commands. Runs and datasets are never touched."""

import shutil
from dataclasses import dataclass

from labelwright.classification.contents import tables
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.ingest import unzip
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class GcResult(Displayable):
    """What `gc` removed, and what the cache still holds."""

    removed_entries: int
    freed_bytes: int
    kept_bytes: int
    removed_leftovers: int


def gc(workspace: Workspace, max_gb: float | None) -> GcResult:
    """Trim the cache to `max_gb` or to its limit, and remove what killed commands left."""
    if max_gb is not None and not 0 <= max_gb < float("inf"):
        raise LabelwrightError(f"--max-gb must be 0 or more, not {max_gb}.")
    leftovers = workspace.runs.remove_unsealed() + workspace.datasets.remove_unregistered()
    leftovers += workspace.cache.remove_drafts() + sum(1 for _ in workspace.scratch.glob("*"))
    leftovers += tables(workspace).remove_unregistered()
    leftovers += unzip.remove_unused(workspace)
    shutil.rmtree(workspace.scratch, ignore_errors=True)
    trimmed = workspace.cache.trim(workspace.cache_limit if max_gb is None else int(max_gb * 10**9))
    return GcResult(**vars(trimmed), removed_leftovers=leftovers)
