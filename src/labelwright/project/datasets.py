"""The verbs that bring labelled sets in, send them out, and train on them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from labelwright import verbs
from labelwright.core.requests import ClassMap, Names
from labelwright.formats.encoding import decoding
from labelwright.project.base import Base, PathLike, optional_path
from labelwright.project.tables import Source, only_for, path_or_frame
from labelwright.store.datasets import DatasetRecord
from labelwright.store.row_tables import TableRecord
from labelwright.store.synthetic import SyntheticRecord
from labelwright.store.workspace import Workspace, open_workspace
from labelwright.training.settings import PageSettings, StudentSettings

if TYPE_CHECKING:
    from labelwright.detection.datasets.add import AddResult
    from labelwright.detection.export.write import ExportResult
    from labelwright.detection.training.compare import CompareResult
    from labelwright.detection.training.trainer import TrainResult


class Datasets(Base):
    def add(
        self,
        path: Source,
        *,
        name: str | None = None,
        images: PathLike | None = None,
        format: str | None = None,
        as_: str | None = None,
        covers: Names | None = None,
        task: str | None = None,
        mapping: ClassMap | None = None,
        splits: Names | None = None,
        group_by: str | None = None,
        fps: float | None = None,
        sequence: bool = False,
        finished: bool = False,
        skip_bad: bool = False,
        replace: bool = False,
        id_column: str | None = None,
        text_column: str | None = None,
        label_column: str | None = None,
        image_column: str | None = None,
        source_column: str | None = None,
        group_column: str | None = None,
        sheet: str | None = None,
        abstain: Names | None = None,
        encoding: str | None = None,
    ) -> AddResult | verbs.TableAdded:
        """Add images, a table or a data frame, or labels as `human`, `machine` or `gold`.

        A table may also be added as `votes`, or as `rows` without its labels. Any of these
        may be in a ZIP file. Text files are in `encoding`, which is UTF-8 by default.
        """
        given = path_or_frame(path)
        columns = id_column, text_column, label_column, image_column, source_column, group_column
        as_rows = as_ in ("votes", "rows") or any(columns) or format == "table"
        with (
            decoding(encoding),
            open_workspace(self.folder, "create") as workspace,
            verbs.unzipping(
                workspace,
                given,
                optional_path(images),
                self._progress,
                as_rows=as_rows or verbs.is_table_project(workspace),
            ) as found,
        ):
            source = found.source
            rendered = verbs.synthetic_root(source.resolve()) if isinstance(source, Path) else None
            if rendered and as_ in (None, "human", "machine"):
                return verbs.add_synthetic(workspace, rendered, name, covers, mapping, replace)
            if replace and not name:
                name = found.earlier_table(verbs.tables(workspace).all())
            table = verbs.TableOptions(
                name, as_, *columns, found.images, sheet, mapping, abstain, replace
            )
            if verbs.holds_rows(workspace, source, table, format):
                only_for("boxes", covers=covers, task=task, splits=splits, skip_bad=skip_bad)
                only_for("boxes; rows take --group-column", group_by=group_by)
                only_for("boxes", fps=fps, sequence=sequence, finished=finished)
                return verbs.add_table(workspace, source, table, self._progress)
            only_for("tables", sheet=sheet, abstain=abstain)
            options = verbs.AddOptions(
                name,
                found.images,
                format,
                as_,
                covers,
                task,
                mapping,
                splits,
                group_by,
                skip_bad,
                replace,
                fps=fps,
                finished=finished,
                sequence=sequence,
                origin=given if found.zipped else None,
            )
            added = verbs.add(workspace, source, options, self._progress)
            found.reword(added.failures, added.notes, added.skipped)
            return added

    def remove(self, name: str) -> DatasetRecord | TableRecord | SyntheticRecord:
        """Stop using a dataset. Its labels stay on disk, and its images in the project."""
        with open_workspace(self.folder, "write") as workspace, workspace.transaction():
            if pages := workspace.synthetic.find(name):
                workspace.synthetic.remove(name)
                return pages
            store = (
                verbs.tables(workspace) if verbs.is_table_project(workspace) else workspace.datasets
            )
            record = store.get(name).record
            store.remove(name)
            return record

    def export(
        self,
        out: PathLike,
        *,
        format: str | None = None,
        gaps: str | None = None,
        unresolved: str | None = None,
        all: bool = False,
        classes: Names | None = None,
        tasks: Names | None = None,
        datasets: Names | None = None,
        only: str | None = None,
        mapping: ClassMap | None = None,
        run: int | None = None,
        val: float | None = None,
        test: float | None = None,
        seed: int | None = None,
        pictures: bool = True,
        crops: bool = False,
        dry_run: bool = False,
        overwrite: bool = False,
        columns: Names | None = None,
        executor: str | None = None,
    ) -> ExportResult | verbs.RowsExported:
        """Compile a training set. By default gaps are filled or refused, and doubts guessed.

        Boxes go to a folder, as `coco` by default. Rows go to one file, as its suffix says.
        """
        scope = verbs.Scope(classes, tasks, datasets, only, mapping, run, rejected=all)
        options = verbs.ExportOptions(
            (format or "coco").lower(), gaps, unresolved, pictures, dry_run, overwrite, crops
        )
        splitting, folder = verbs.Splitting(val, test, seed), Path(out).expanduser()
        with open_workspace(self.folder, "write") as workspace:
            workspace.file.override(executor=executor)
            if verbs.is_table_project(workspace):
                only_for("boxes", gaps=gaps, classes=classes, tasks=tasks, datasets=datasets)
                only_for("boxes", dry_run=dry_run, crops=crops, executor=executor)
                into_folder = os.fspath(out).endswith(("/", os.sep))  # `Path` drops the slash.
                table = verbs.TableExport(
                    format,
                    columns,
                    unresolved,
                    only,
                    mapping,
                    run,
                    splitting,
                    overwrite,
                    into_folder,
                )
                return verbs.export_rows(workspace, folder, table, self._progress)
            only_for("tables", columns=columns)
            return verbs.export(workspace, folder, scope, splitting, options, self._progress)

    def train(
        self,
        *,
        gaps: str = "partial",
        unresolved: str = "best-guess",
        classes: Names | None = None,
        tasks: Names | None = None,
        datasets: Names | None = None,
        only: str | None = None,
        mapping: ClassMap | None = None,
        seed: int = 0,
        epochs: int | None = None,
        picture_size: int | None = None,
        backbone: PathLike | None = None,
        name: str | None = None,
        onnx: PathLike | None = None,
        features: Names | None = None,
        columns: Names | None = None,
        loss: str | None = None,
        drop_flagged: bool = False,
        model: str | None = None,
        synthetic_share: Sequence[float] | None = None,
    ) -> TrainResult | verbs.RowsTrained:
        """Train a student with the partial loss, score it on gold, and register it.

        A student for rows then labels those that have no vote.
        """
        scope = verbs.Scope(classes, tasks, datasets, only, mapping)
        options = verbs.TrainOptions(gaps, unresolved, seed, name, optional_path(onnx))
        with open_workspace(self.folder, "write") as workspace:
            if verbs.is_table_project(workspace):
                only_for("boxes", gaps=gaps != "partial", classes=classes, tasks=tasks, map=mapping)
                only_for("boxes", datasets=datasets, epochs=epochs, picture_size=picture_size)
                only_for("boxes", name=name, onnx=onnx, synthetic_share=synthetic_share)
                encoder = None if backbone is None else self._model(backbone)
                choice = verbs.FeatureChoice(features, columns, encoder)
                lesson = verbs.RowTrainOptions(
                    choice, loss, drop_flagged, only, unresolved, seed, model
                )
                return verbs.train_rows(workspace, lesson, self._progress)
            only_for("tables", features=features, columns=columns, loss=loss)
            only_for("tables", drop_flagged=drop_flagged)
            if verbs.is_for_pages(workspace, scope, model):
                only_for("--model photos", backbone=backbone)
                sizes = {"epochs": epochs, "picture_size": picture_size}
                settings = verbs.student_settings(
                    PageSettings, **sizes, synthetic_share=synthetic_share
                )
                return verbs.train_pages(workspace, settings, scope, options, self._progress)
            only_for("synthetic pages", synthetic_share=synthetic_share)
            classroom = self._classroom(workspace, epochs, picture_size, backbone)
            return verbs.train(workspace, classroom, scope, options, self._progress)

    def compare(
        self,
        sets: Names | None = None,
        *,
        thresholds: Sequence[float] = (),
        pick_threshold: bool = False,
        seeds: int = 3,
        seed: int = 0,
        classes: Names | None = None,
        tasks: Names | None = None,
        datasets: Names | None = None,
        mapping: ClassMap | None = None,
        epochs: int | None = None,
        picture_size: int | None = None,
        backbone: PathLike | None = None,
    ) -> CompareResult:
        """`train --compare`: train on several label sets, each with `seeds` seeds from `seed`."""
        scope = verbs.Scope(classes, tasks, datasets, mapping=mapping)
        options = verbs.CompareOptions(sets, thresholds, range(seed, seed + seeds), pick_threshold)
        with open_workspace(self.folder, "write") as workspace:
            only_for("boxes", compare=verbs.is_table_project(workspace))
            classroom = self._classroom(workspace, epochs, picture_size, backbone)
            return verbs.compare_sets(workspace, classroom, scope, options, self._progress)

    def _classroom(
        self, workspace: Workspace, epochs: int | None, size: int | None, backbone: PathLike | None
    ) -> verbs.Classroom:
        settings = verbs.student_settings(StudentSettings, epochs=epochs, picture_size=size)
        model = None if backbone is None else self._model(backbone)
        return verbs.Classroom(workspace, settings, model, self._progress)
