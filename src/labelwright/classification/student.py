"""A student for rows, as the project keeps it: JSON and safetensors, and never a pickle."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from labelwright.classification.contents import tables
from labelwright.classification.features import Features
from labelwright.classification.presence import is_multi_label
from labelwright.core.arrays import Floats
from labelwright.core.files import replacing
from labelwright.core.progress import Progress
from labelwright.sources.rows.protocol import IMAGE, IMAGE_ID
from labelwright.store.row_cache import RowCache
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.training.classifier import Classifier
    from labelwright.training.committee import Stack

_RECORD, _WEIGHTS = "student.json", "classifier.safetensors"
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class RowStudent:
    """A saved student for rows: its folder, classes and features."""

    folder: Path
    classes: list[str]
    features: Features
    taught: list[str]
    """The rows whose human labels it was trained on."""
    card: dict[str, Any]
    """Its description in the manifests of runs."""

    @classmethod
    def latest(cls, workspace: Workspace) -> "RowStudent | None":
        """The project's newest student, under the present class names, or None."""
        if (folder := tables(workspace).latest_student()) is None:
            return None
        record = json.loads((folder / _RECORD).read_bytes())
        names = tables(workspace).student_names()
        record["classes"] = [names.present(name) for name in record["classes"]]
        return cls(folder, **record | {"features": Features(record["features"])})

    def save(self, workspace: Workspace, classifier: "Classifier | Stack") -> None:
        """Write the student, and make it the project's newest."""
        record = {"classes": self.classes, "taught": self.taught, "card": self.card}
        classifier.save(self.folder / _WEIGHTS)
        with replacing(self.folder / _RECORD) as draft:
            draft.write_text(json.dumps(record | {"features": self.features.fitted}), "utf-8")
        tables(workspace).add_student(self.folder)

    def fits(self, workspace: Workspace, rows: pl.DataFrame) -> bool:
        """Whether it has the project's classes, and these rows have the columns that it reads."""
        own = self.classes, self.card.get("multi_label", False)
        same_classes = own == (workspace.ontology().names, is_multi_label(workspace))
        return same_classes and set(self.features.columns) <= set(rows.columns)

    def predict(self, workspace: Workspace, rows: pl.DataFrame, progress: Progress) -> Floats:
        """(N, K) class probabilities, with NaN for a row that has none of its features."""
        from labelwright.training.classifier import Classifier, MultiLabelClassifier
        from labelwright.training.committee import Stack

        network = MultiLabelClassifier if self.card.get("multi_label") else Classifier
        kind = Stack if "members" in self.card else network
        read = [IMAGE_ID if column == IMAGE else column for column in self.features.columns]
        blank = np.full(len(self.classes), np.nan, np.float32)
        cache = RowCache(workspace.cache, f"student {self.folder.name}", rows, read, blank)
        with cache.saving():
            for batch in cache.missing(_ROWS_AT_ONCE):
                matrix, usable = self.features.encode(workspace, rows[batch], progress)
                if usable.any():
                    classifier = kind.load(self.folder / _WEIGHTS)
                    cache.put(batch[usable], classifier.predict_proba(matrix))
        return cache.values
