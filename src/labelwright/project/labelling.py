"""The verbs that make labels and look at them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from labelwright import verbs
from labelwright.core.ontology import class_names
from labelwright.core.requests import ClassMap, Names
from labelwright.project.base import Base, PathLike, optional_path
from labelwright.project.tables import Source, only_for, path_or_frame
from labelwright.store.workspace import open_workspace

if TYPE_CHECKING:
    from labelwright.detection.eval import EvalResult
    from labelwright.detection.label import LabelResult


class Labelling(Base):
    def demo(self, *, preset: str = "standard") -> LabelResult | verbs.RowsLabelled:
        """Label the photos that scikit-image ships, in this folder."""
        photos = verbs.demo.copy_photos(self.folder)
        return self.label(photos, classes=verbs.demo.CLASSES, preset=preset)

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
        steps: Names | None = None,
        sources: verbs.Given = (),
    ) -> LabelResult | verbs.RowsLabelled:
        """Label every image or row of the project, and seal a run. What is given here is saved.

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
            if steps is not None:
                workspace.file.set_steps([] if steps in ("none", []) else class_names(steps))
            source = path_or_frame(path)
            if verbs.is_table_project(workspace) or (
                source is not None
                and verbs.holds_rows(workspace, source, verbs.TableOptions(), None)
            ):
                only_for("boxes", **models, preset=preset, threshold=threshold, group_by=group_by)
                only_for("boxes", sensitivity=sensitivity, arithmetic=arithmetic)
                only_for("boxes", fps=fps, sequence=sequence, tracks=tracks, key_frames=key_frames)
                only_for("boxes", steps=workspace.file.settings.steps or None)
                only_for("boxes", executor=workspace.file.settings.executor == "ray")
                asked = changes, sources, self._progress
                return verbs.label_rows(
                    workspace, source, classes, *asked, propagate=propagate, adapt=adapt
                )
            only_for("tables", sources=bool(sources), propagate=propagate, adapt=adapt)
            return verbs.label(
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
        """A run's labels, rejected ones too, each with the `path` of its image.

        For rows: each row's label, with people's laid over the run's, and whether it is `gold`.
        """
        with open_workspace(self.folder, "read") as workspace:
            if verbs.is_table_project(workspace):
                labels = verbs.current_labels(
                    workspace, workspace.runs.get(run), verbs.all_rows(workspace)
                )
                labels = verbs.with_ids(workspace, labels)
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
    ) -> EvalResult | verbs.RowsScored:
        """Score a run against the project's gold, or a file, and put the scores in the report."""
        with open_workspace(self.folder, "read") as workspace:
            if verbs.is_table_project(workspace):
                only_for("boxes", images=images, match=match, overlap=overlap)
                return verbs.evaluate_rows(workspace, optional_path(gold), mapping, run)
            chosen = workspace.runs.get(run)
            scored = verbs.evaluate(
                workspace,
                chosen,
                optional_path(gold),
                optional_path(images),
                mapping,
                match,
                overlap,
            )
            if chosen == workspace.runs.latest():
                verbs.write_report(workspace, chosen, self._progress, scored)
            return scored[0]

    def explain(
        self, what: PathLike, *, run: int | None = None
    ) -> verbs.Explanation | verbs.RowExplanation:
        """The evidence on a row, or an image by path, name or id; with `:N`, on one label."""
        with open_workspace(self.folder, "read") as workspace:
            if verbs.is_table_project(workspace):
                return verbs.explain_row(workspace, str(what), run)
            return verbs.explain.explain(workspace, os.fspath(what), run)
