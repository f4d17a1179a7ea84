"""The verbs as jobs: each runs in the job's process, and says in a sentence what it did."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from labelwright.core.errors import counted
from labelwright.core.progress import Progress
from labelwright.core.storage import confined
from labelwright.methods.intervals import Estimate
from labelwright.review.folders import Folders
from labelwright.review.jobs import Outcome
from labelwright.review.scores import ClassScores, quality_of_rows

_FAILURES_NAMED = 5


class AuditFigures(BaseModel):
    """What `audit` measured."""

    sample: str | None
    items: int
    overall: ClassScores
    by_class: list[ClassScores]
    accepted_precision: Estimate
    precision_is_lower_bound: bool
    kappa: float | None


def add(project: Any, folders: Folders, path: Path, **options: Any) -> Outcome:
    """Add images, labels or a table."""
    for place in filter(None, (path, options.get("images"))):
        folders.check_links(place)
    with confined(folders.check_image):
        added = project.add(path, **options)
    if hasattr(added, "rows"):
        labels = f" and {counted(added.labels, 'label')}" if added.labels else ""
        return Outcome(f"Added {counted(added.rows, 'row')}{labels}.", added.notes)
    boxes = f" and {counted(added.boxes, 'box')}" if added.boxes else ""
    return Outcome(
        f"Added {counted(added.pictures, 'image')}{boxes}.", [*_failures(added), *added.notes]
    )


def label(project: Any, **options: Any) -> Outcome:
    """Label every item."""
    run = project.label(**options)
    states = f"{run.states['accepted']:,} accepted, and {run.states['unresolved']:,} in doubt"
    if hasattr(run, "rows"):
        return Outcome(f"Of {counted(run.rows, 'row')}, the labels are: {states}.", run.notes)
    images = counted(run.computed + run.cached, "image")
    return Outcome(f"Labelled {images}. Boxes: {states}.", [*_failures(run), *run.notes])


def segment(project: Any) -> Outcome:
    """Give a mask to every object that has none."""
    done = project.segment()
    made, failed = done.masks.made + done.masks.cached, done.masks.failed
    left = [f"Objects left without a mask: {failed:,}."] if failed else []
    return Outcome(f"The machine gave masks to {counted(made, 'object')}.", [*left, *done.notes])


def pick(project: Any) -> Outcome:
    """Queue the items that most need a person."""
    picked = project.pick()
    if not picked.items:
        return Outcome("Every item is answered, queued or gold.", [], 0)
    count = len(picked.items)
    return Outcome(f"Queued {counted(count, 'item')} for review.", picked.notes, count)


def draw_audit_sample(project: Any, size: int) -> Outcome:
    """Queue a random sample to be labelled blind."""
    picked = project.pick(size, strategy="audit")
    return Outcome(f"Queued {counted(len(picked.items), 'item')} to label blind.", picked.notes)


def audit(project: Any) -> Outcome:
    """Measure the machine's labels against gold."""
    found = project.audit(suspects=0)
    if hasattr(found, "gold"):
        scores = quality_of_rows(found)
        figures = AuditFigures(
            sample=found.sample,
            items=found.gold,
            overall=scores.overall,
            by_class=scores.by_class,
            accepted_precision=found.accepted_precision,
            precision_is_lower_bound=False,
            kappa=found.kappa,
        )
    else:
        figures = AuditFigures(
            sample=found.sample,
            items=found.pictures,
            overall=ClassScores.of("All classes", found.objects, vars(found)),
            by_class=[
                ClassScores.of(name, own.objects, vars(own)) for name, own in found.by_class.items()
            ],
            accepted_precision=found.accepted.precision,
            precision_is_lower_bound=found.precision_is_lower_bound,
            kappa=found.agreement and found.agreement.fleiss_kappa,
        )
    return Outcome("Measured the error rates.", found.notes, figures)


def export(project: Any, out: Path, **options: Any) -> Outcome:
    """Write a training set."""
    done = project.export(out, **options)
    if hasattr(done, "rows"):
        return Outcome(f"Wrote {counted(done.rows, 'row')} to `{done.path}`.", done.notes)
    what = f"{counted(done.images, 'image')} and {counted(done.boxes, 'box')}"
    splits = ", ".join(f"{count:,} {name}" for name, count in done.splits.items())
    left_out = [
        f"Images left out ({cause.replace('_', ' ')}): {count:,}."
        for cause, count in done.left_out.items()
        if count
    ]
    masks = f" {done.masks.sentence}" if done.masks else ""
    return Outcome(f"Wrote {what} ({splits}) to `{done.out}`.{masks}", [*left_out, *done.notes])


def run(
    verb: Any, project_type: Any, root: Path, options: dict[str, Any], progress: Progress
) -> Outcome:
    """Call one of this module's verbs on a project."""
    return verb(project_type(root, progress=progress), **options)


def _failures(result: Any) -> list[str]:
    named = [f"{one.path}: {one.reason}." for one in result.failures[:_FAILURES_NAMED]]
    return [f"Files that failed: {result.failed:,}.", *named] if result.failed else []
