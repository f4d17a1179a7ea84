"""What to do next in a project of boxes."""

import shlex
from collections.abc import Iterator
from functools import cached_property

from labelwright.annotations.answers import disputed_items
from labelwright.annotations.next_steps import SNAPSHOT, NextSteps, Step
from labelwright.detection.imports.plan import raw_detections
from labelwright.detection.labels.batches import not_understood
from labelwright.detection.labels.coverage import UNKNOWN, Coverage
from labelwright.detection.labels.raw_imports import is_outdated, resolved_in
from labelwright.detection.labels.tasks import task_classes, task_of
from labelwright.store.current_run import CurrentRun, current_run
from labelwright.store.workspace import Workspace

_FIRST_ANSWERS = 10


class BoxSteps(NextSteps):
    """The next steps for boxes. It can share a `coverage` that has been read already."""

    def __init__(
        self, workspace: Workspace, after: str | None = None, coverage: Coverage | None = None
    ) -> None:
        super().__init__(workspace, after)
        self._coverage = coverage or Coverage(workspace, current_run(workspace, None))
        self._ontology, self._datasets = workspace.ontology(), workspace.datasets.all()

    def _start(self) -> Step | None:
        classes = " --classes a,b" * (not self._ontology.classes)
        students = self.workspace.labellers.ranked()
        if self.workspace.synthetic.all() and not students:
            return Step("labelwright train", "train a student on the synthetic pages")
        if students and self.after == "train" and classes:
            return predicting(students[0].name)
        if not (self._datasets or self.workspace.items.has_files()):
            return Step(f"labelwright label FOLDER{classes}", "label your files", "add")
        if classes:
            return Step(f"labelwright label{classes}", "say what to look for", "classes")
        return None

    def _has_disputes(self) -> bool:
        return bool(disputed_items(self.workspace))

    def _labelling(self) -> Iterator[Step]:
        run, kinds = self._coverage.run, {one.record.kind for one in self._datasets}
        if _awaits_resolving(self.workspace, run):
            yield Step("labelwright label", "decide the imported detections", "label")
        if self._awaits_tracking():
            yield Step("labelwright label", "track the imported detections", "label")
        if len(self._coverage.untried) or (kinds == {"gold"} and not run):
            yield Step("labelwright label", "label the new images", "label")
        if run and not kinds and run.manifest["ontology"]["version"] != self._ontology.version:
            yield Step("labelwright label", "label with the classes as they are now", "label")
        if run and "gold" in kinds and self.after in ("add", "label"):
            if self.after == "add" and self._coverage.has_unseen_gold:
                yield Step("labelwright label", "label the gold images, for `eval` to score")
            yield Step("labelwright eval", "score the run on gold")

    def _awaits_tracking(self) -> bool:
        sealed = self.run.manifest["sealed"] if self.run else ""
        newer = (one for one in self._datasets if one.record.raw and one.record.added > sealed)
        return self.workspace.file.settings.tracking.enabled and any(
            one.record.kind == "machine" and self.workspace.sequences.of_dataset(one.id)
            for one in newer
        )

    def _needs_review(self) -> bool:
        if not (self.run and self._count_unreviewed()):
            return False
        labellers, quality = self._coverage.labellers, self.run.manifest.get("quality")
        return (
            self._reviewed + self.workspace.answers.count("track") < _FIRST_ANSWERS
            or bool(quality and quality.get("paying"))
            or any(not labellers.get(name, True) for name in not_understood(self._coverage.run))
        )

    def _has_gold(self) -> bool:
        return self._has_gold_answers or any(one.record.kind == "gold" for one in self._datasets)

    def _count_unreviewed(self) -> int:
        gold = sum(one.record.pictures for one in self._datasets if one.record.kind == "gold")
        coverage, excluded = self._coverage, len(self.workspace.actions.excluded())
        labelled = len(coverage.images) - len(coverage.unlabelled) - excluded
        return max(labelled - self._reviewed - gold, 0)

    def _finishing(self) -> Iterator[Step]:
        datasets = (one for one in self._coverage.datasets if one.kind != "gold")
        gaps = [name for one in datasets for name, by in one.classes.items() if by == UNKNOWN]
        if name := next((name for name in gaps if not self._coverage.labellers[name]), None):
            tasks = task_classes(self.workspace, self._ontology)
            purpose = f"find {name} on the images that nobody examined for it"
            if (task := task_of(name, tasks)) in tasks:
                yield Step(f"labelwright train --tasks {shlex.quote(task)}", purpose)
            elif self.after != "label":
                yield Step("labelwright label", purpose, "label")
        students = self.workspace.labellers.ranked()
        if self.after == "export" and len(self._coverage.images) and not students:
            yield Step("labelwright train --onnx student.onnx", "train a model for new images")
        if self.after == "export":
            yield SNAPSHOT
        if self.after == "train" and not gaps and students:
            yield predicting(students[0].name)
        yield Step("labelwright export OUT", "write the training set", "export")

    @cached_property
    def _reviewed(self) -> int:
        """The images that people have labelled, here or before they were added."""
        imported = sum(one.record.pictures for one in self._datasets if one.record.kind == "human")
        return imported + len(self.workspace.answers.items())


def predicting(model: str) -> Step:
    """The step that tries a model."""
    return Step(f"labelwright predict {shlex.quote(model)} IMAGES", "run it on new images")


def _awaits_resolving(workspace: Workspace, latest: CurrentRun | None) -> bool:
    raw = raw_detections(workspace)
    if latest is None or latest.removed:
        return bool(raw or (latest and latest.withdrawn != latest.removed))
    resolved = resolved_in(latest, raw)
    newer = (one for one in raw if one.record.added >= latest.manifest["sealed"])
    return any(one not in resolved for one in newer) or any(
        is_outdated(workspace, latest, one) for one in resolved
    )
