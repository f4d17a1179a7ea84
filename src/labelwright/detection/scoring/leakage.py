"""Keep out of a score the gold images that a student was trained on before they became gold."""

from collections.abc import Iterable

import polars as pl

from labelwright.core.batch import Batch
from labelwright.core.errors import LabelwrightError
from labelwright.core.evidence import SourceInfo
from labelwright.core.files import as_path
from labelwright.methods.comparison import narrowed
from labelwright.store.workspace import Workspace
from labelwright.training.settings import STUDENT_FAMILY, TRAINED_IDS_FILE


class NoUnseenGold(LabelwrightError):
    """The error raised when no gold image is left to score on."""


def unseen_by_students(
    workspace: Workspace, gold: Batch, sources: Iterable[SourceInfo], notes: list[str]
) -> Batch:
    """The gold batch, without the images whose human labels a source was trained on."""
    students = (as_path(one.model).expanduser() for one in sources if one.family == STUDENT_FAMILY)
    lists = (workspace.root / folder / TRAINED_IDS_FILE for folder in students)
    trained_on = [
        item for file in lists if file.is_file() for item in file.read_text("ascii").split()
    ]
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
