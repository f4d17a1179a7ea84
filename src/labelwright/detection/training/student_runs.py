"""A student for boxes becomes a source: its predictions are sealed as a run, like any other's."""

from pathlib import Path
from typing import TYPE_CHECKING

from labelwright.core.files import as_text
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.export.gaps import labeller_job
from labelwright.detection.steps.inference import run_alone
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training import Student
    from labelwright.training.base import BaseStudent


def save_student(workspace: Workspace, student: "BaseStudent", folder: Path) -> str:
    """Save a student inside the project, and give the name by which it opens as a detector."""
    student.save(folder)
    return as_text(folder.relative_to(workspace.root).as_posix())


def student_run(workspace: Workspace, student: "Student", model: str, progress: Progress) -> Run:
    """A run of the student over every image.

    The user's thresholds were set for another model, and are not used.
    """
    ontology, given = workspace.ontology(), workspace.file.settings.policy
    policy = Policy(accept=given.accept, precision=given.precision)
    job = labeller_job(workspace, ontology, model, list(student.classes), policy)
    count = workspace.items.counts()["pictures"]
    return run_alone(job, workspace.items.images(), count, "label", progress, {"preset": "student"})
