"""A student for boxes becomes a source: its predictions are sealed as a run, like any other's."""

from pathlib import Path
from typing import TYPE_CHECKING

from labelwright.core.batch import Batch
from labelwright.core.files import as_path, as_text
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.export.gaps import labeller_job
from labelwright.detection.labels.truth import gold_truth
from labelwright.detection.steps.detect import TiledDetector
from labelwright.detection.training.labellers import describe
from labelwright.detection.training.photos import Classroom
from labelwright.detection.training.trainer import MOST_TO_TUNE_ON, free_name
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.student import StudentDetector
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training import Student

MOST_IMAGES = 2_000
"""How many images' features a loop keeps, beside people's. Each takes 5 MB."""


def keep(workspace: Workspace, student: "Student", folder: Path) -> str:
    """Save it inside the project, and give the name by which it is opened as a detector."""
    student.save(folder)
    return as_text(folder.relative_to(workspace.root).as_posix())


def student_run(
    workspace: Workspace,
    classroom: Classroom,
    student: "Student",
    model: str,
    progress: Progress,
) -> Run:
    """Over every image. The user's thresholds were set for another model, and are not used."""
    ontology, given = workspace.ontology(), workspace.file.settings.policy
    policy = Policy(accept=given.accept, precision=given.precision)
    job = labeller_job(workspace, ontology, model, list(student.classes), policy)
    _cache_answers(workspace, classroom, student, model, progress)
    count = workspace.items.counts()["pictures"]
    return job.run(workspace.items.pictures(), count, "label", progress, {"preset": "student"})


def register(
    workspace: Workspace, classroom: Classroom, student: "Student", model: str, people: Batch
) -> str:
    classes, name = list(student.classes), free_name(workspace)
    job = labeller_job(workspace, Ontology.from_names(classes), model, classes, Policy())
    tuned = classroom.test(student, people, MOST_TO_TUNE_ON)
    on_gold = classroom.test(student, gold_truth(workspace, people.classes))
    tuned_on = f"{len(tuned.items)} training images" if tuned else None
    workspace.labellers.put(
        describe(workspace, job, name, "+".join(classes), tuned, tuned_on, on_gold)
    )
    return name


def _cache_answers(
    workspace: Workspace, classroom: Classroom, student: "Student", model: str, progress: Progress
) -> None:
    """From the cached features, so that each new student runs only its head, and no backbone."""
    checkpoint, ontology = locate(model, workspace.root), workspace.ontology()
    detector = StudentDetector(checkpoint, [ontology.get(n) for n in student.classes], Runtime())
    source = TiledDetector("detector", checkpoint, detector, workspace.file.settings.tiling)
    table = workspace.items.table().drop_nulls(["path", "width"]).sort("item").head(MOST_IMAGES)
    table, features = table.filter(classroom.readable(table["path"].to_list())), classroom.features
    rows = table["item", "path", "width", "height"].iter_rows()
    for done, (item, path, width, height) in enumerate(rows, start=1):
        entry = features.ensure(as_path(path), student.settings.picture_size)
        boxes, scores = student.candidates_in(features.read(entry))
        observed = {"views": source.views(width, height), "0.boxes": boxes, "0.scores": scores}
        workspace.cache.put(source.cache_key, item, observed)
        progress("Predicting", done, table.height)
