"""A student for boxes becomes a source: its predictions are sealed as a run, like any other's."""

from pathlib import Path
from typing import TYPE_CHECKING

from labelwright.core.files import as_path, as_text
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.export.gaps import labeller_job
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.training.photos import PhotoModel
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.student import StudentDetector
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training import Student
    from labelwright.training.base import BaseStudent

MOST_IMAGES = 2_000
"""How many images' features a loop keeps, beside people's. Each takes 5 MB."""


def save_student(workspace: Workspace, student: "BaseStudent", folder: Path) -> str:
    """Save a student inside the project, and give the name by which it opens as a detector."""
    student.save(folder)
    return as_text(folder.relative_to(workspace.root).as_posix())


def student_run(
    workspace: Workspace,
    photos: PhotoModel,
    student: "Student",
    model: str,
    progress: Progress,
) -> Run:
    """A run of the student over every image.

    The user's thresholds were set for another model, and are not used.
    """
    ontology, given = workspace.ontology(), workspace.file.settings.policy
    policy = Policy(accept=given.accept, precision=given.precision)
    job = labeller_job(workspace, ontology, model, list(student.classes), policy)
    _cache_predictions(workspace, photos, student, model, progress)
    count = workspace.items.counts()["pictures"]
    return job.run(workspace.items.images(), count, "label", progress, {"preset": "student"})


def _cache_predictions(
    workspace: Workspace, photos: PhotoModel, student: "Student", model: str, progress: Progress
) -> None:
    """Fill the detector's cache from the cached features, so that no backbone runs again."""
    checkpoint, ontology = locate(model, workspace.root), workspace.ontology()
    detector = StudentDetector(checkpoint, [ontology.get(n) for n in student.classes], Runtime())
    source = TiledDetector("detector", checkpoint, detector, workspace.file.settings.tiling)
    table = workspace.items.table().drop_nulls(["path", "width"]).sort("item").head(MOST_IMAGES)
    table, features = table.filter(photos.readable(table["path"].to_list())), photos.features
    rows = table["item", "path", "width", "height"].iter_rows()
    for done, (item, path, width, height) in enumerate(rows, start=1):
        entry = features.ensure(as_path(path), student.settings.picture_size)
        boxes, scores = student.candidates_in(features.read(entry))
        observed = {"views": source.views(width, height), "0.boxes": boxes, "0.scores": scores}
        workspace.cache.put(source.cache_key, item, observed)
        progress("Predicting", done, table.height)
