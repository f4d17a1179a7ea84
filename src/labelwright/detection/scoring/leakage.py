"""Keep out of a score the gold images that a student was trained on before they became gold."""

from collections.abc import Iterable

import polars as pl

from labelwright.core.batch import Batch
from labelwright.core.errors import LabelwrightError
from labelwright.core.evidence import SourceInfo
from labelwright.core.files import as_path
from labelwright.methods.comparison import narrowed
from labelwright.sources.model_files import Signature
from labelwright.store.workspace import Workspace
from labelwright.training.settings import STUDENT_FAMILY, read_trained_ids


class NoUnseenGold(LabelwrightError):
    """The error raised when no gold image is left to score on."""


def _trained_ids(workspace: Workspace, model: str) -> list[str]:
    """A student lists them in its folder, or in its ONNX file."""
    if (path := workspace.root / as_path(model).expanduser()).is_file():
        return Signature.read(path).metadata.get("trained_ids", "").split()
    return read_trained_ids(path)


def unseen_by_students(
    workspace: Workspace, gold: Batch, sources: Iterable[SourceInfo], notes: list[str]
) -> Batch:
    """The gold batch, without the images whose human labels a source was trained on."""
    students = (one.model for one in sources if one.family == STUDENT_FAMILY)
    trained_on = [item for model in students for item in _trained_ids(workspace, model)]
    is_seen = gold.items.is_in(pl.Series(trained_on, dtype=pl.String).implode())
    if not is_seen.any():
        return gold
    if is_seen.all():
        raise NoUnseenGold(
            "Not measured: the student was trained on people's labels of every gold image. "
            "Train again, which leaves gold out, or add other gold."
        )
    notes.append(
        f"Gold images that are not scored, as the student was trained on them: {is_seen.sum()}."
    )
    return narrowed(gold, gold.items.filter(~is_seen))
