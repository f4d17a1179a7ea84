"""Keep the report on disk true to the labels, after a verb that may have changed them."""

from contextlib import suppress
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress, silent
from labelwright.report.pages import REPORT_NAME, mark_out_of_date
from labelwright.store.workspace import open_workspace
from labelwright.verbs.kinds import kind_of


def refresh_report(root: Path, progress: Progress = silent) -> None:
    """Write a project's report again, or where that is slow or fails, mark it as out of date.

    The verb's own work is saved by now, so a fault here must not look like the verb's.
    """
    if not (path := root / REPORT_NAME).is_file():
        return
    with suppress(LabelwrightError, OSError), open_workspace(root, "read") as workspace:
        if kind_of(workspace, progress).refresh_report():
            return
    with suppress(LabelwrightError, OSError):
        mark_out_of_date(path)
