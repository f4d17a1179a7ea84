"""The verbs that make labels and look at them."""

import os
from collections.abc import Mapping

import polars as pl

from labelwright.project.base import Base, PathLike, optional_path
from labelwright.project.tables import Source, only_for, path_or_frame
from labelwright.store.workspace import open_workspace
from labelwright.workflows import demo, explain
from labelwright.workflows.classes import ClassMap, Names
from labelwright.workflows.explain import Explanation
from labelwright.workflows.labelling import label
from labelwright.workflows.labelling.reporting import write_report
from labelwright.workflows.results import (
    EvalResult,
    LabelResult,
)
from labelwright.workflows.rows.add import holds_rows
from labelwright.workflows.rows.contents import all_rows, is_table_project
from labelwright.workflows.rows.eval import RowsScored, evaluate_rows
from labelwright.workflows.rows.explain import RowExplanation
from labelwright.workflows.rows.explain import explain as explain_row
from labelwright.workflows.rows.label import RowsLabelled, label_rows
from labelwright.workflows.rows.labels import current_labels
from labelwright.workflows.rows.layout import TableOptions
from labelwright.workflows.rows.lineup import Given
from labelwright.workflows.scoring.eval import evaluate


class Labelling(Base):
    def demo(self, *, preset: str = "standard") -> LabelResult | RowsLabelled:
        """Label the photos that scikit-image ships, in this folder."""
        photos = demo.copy_photos(self.folder)
        return self.label(photos, classes=demo.CLASSES, preset=preset)

    def label(
        self,
        path: Source = None,
        *,
        classes: Names | None = None,
        preset: str | None = None,
        threshold: float | Mapping[str, float] | str | None = None,
        accept: float | None = None,
        precision: float | str | None = None,
        sensitivity: float | str | None = None,
        learn: bool | None = None,
        propagate: Names | None = None,
        adapt: bool | None = None,
        detector: PathLike | None = None,
        refiner: PathLike | None = None,
        verifier: PathLike | None = None,
        arithmetic: str | None = None,
        device: str | None = None,
        executor: str | None = None,
        group_by: str | None = None,
        calib: PathLike | None = None,
        oxts: PathLike | None = None,
        velodyne: PathLike | None = None,
        fps: float | None = None,
        sequence: bool = False,
        tracks: bool | None = None,
        key_frames: int | None = None,
        sources: Given = (),
    ) -> LabelResult | RowsLabelled:
        """Label every picture or row of the project, and seal a run. What is given here is saved.

        `"auto"` hands a threshold or a model back to the scores or the preset, and `"off"` ends a
        target precision or sensitivity. `sources` are functions and fitted classifiers that vote
        on rows beside those of the settings, in this run alone; `executor` isn't saved either.
        """
        models = {"detector": detector, "refiner": refiner, "verifier": verifier}
        sensors = {"calib": calib, "oxts": oxts, "velodyne": velodyne}
        given = {
            **{f"lidar.{kind}": self._place(at) for kind, at in sensors.items() if at is not None},
            **{role: self._model(model) for role, model in models.items() if model is not None},
            "preset": preset,
            "arithmetic": arithmetic,
            "device": device,
            "policy.threshold": dict(threshold) if isinstance(threshold, Mapping) else threshold,
            "policy.accept": accept,
            "policy.precision": precision,
            "policy.sensitivity": sensitivity,
            "policy.learn": learn,
            "tracking.enabled": tracks,
            "tracking.key_frames": key_frames,
        }
        changes = {
            k: None if v in ("auto", "off") else v for k, v in given.items() if v is not None
        }
        with open_workspace(self.folder, "write" if path is None else "create") as workspace:
            workspace.file.override(executor=executor)
            source = path_or_frame(path)
            if is_table_project(workspace) or (
                source is not None and holds_rows(workspace, source, TableOptions(), None)
            ):
                only_for("boxes", **models, preset=preset, threshold=threshold, group_by=group_by)
                only_for("boxes", sensitivity=sensitivity, arithmetic=arithmetic)
                only_for("boxes", fps=fps, sequence=sequence, tracks=tracks, key_frames=key_frames)
                only_for("boxes", executor=workspace.file.settings.executor == "ray")
                asked = changes, sources, self._progress
                return label_rows(
                    workspace, source, classes, *asked, propagate=propagate, adapt=adapt
                )
            only_for("tables", sources=bool(sources), propagate=propagate, adapt=adapt)
            return label.label(
                workspace,
                source,
                classes,
                changes,
                group_by,
                self._progress,
                fps=fps,
                sequence=sequence,
            )

    def labels(self, run: int | None = None) -> pl.DataFrame:
        """A run's labels, rejected ones too, each with the `path` of its picture.

        For rows: each row's label, with people's laid over the run's, and whether it is `gold`.
        """
        with open_workspace(self.folder, "read") as workspace:
            if is_table_project(workspace):
                labels = current_labels(workspace, workspace.runs.get(run), all_rows(workspace))
                return labels.select("id", "label", "state", "origin", "reason", "gold", "^p_.*$")
            paths = workspace.items.table().select("item", "path")
            return workspace.runs.get(run).scan("labels").collect().join(paths, on="item")

    def eval(
        self,
        *,
        gold: PathLike | None = None,
        images: PathLike | None = None,
        mapping: ClassMap | None = None,
        match: str | None = None,
        overlap: float | None = None,
        run: int | None = None,
    ) -> EvalResult | RowsScored:
        """Score a run against the project's gold, or a file, and put the scores in the report."""
        with open_workspace(self.folder, "read") as workspace:
            if is_table_project(workspace):
                only_for("boxes", images=images, match=match, overlap=overlap)
                return evaluate_rows(workspace, optional_path(gold), mapping, run)
            chosen = workspace.runs.get(run)
            scored = evaluate(
                workspace,
                chosen,
                optional_path(gold),
                optional_path(images),
                mapping,
                match,
                overlap,
            )
            if chosen == workspace.runs.latest():
                write_report(workspace, chosen, self._progress, scored)
            return scored[0]

    def explain(self, what: PathLike, *, run: int | None = None) -> Explanation | RowExplanation:
        """The evidence on a row, or a picture by path, name or id; with `:N`, on one label."""
        with open_workspace(self.folder, "read") as workspace:
            if is_table_project(workspace):
                return explain_row(workspace, str(what), run)
            return explain.explain(workspace, os.fspath(what), run)
