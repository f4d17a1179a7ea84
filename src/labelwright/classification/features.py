"""The features that a student learns from: TF-IDF, embeddings, columns or DINOv2."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.ontology import class_names, name_key
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.pipeline.devices import runtime_of
from labelwright.sources.checkpoint import locate
from labelwright.sources.rows.embeddings import embed
from labelwright.sources.rows.networks import joined_text
from labelwright.sources.rows.protocol import GROUP, IMAGE, IMAGE_ID, TEXT, find_columns
from labelwright.store.workspace import Workspace
from labelwright.training.row_encoders import Columns, TfIdf
from labelwright.training.settings import SEMANTIC_BACKBONE

KINDS = ("tfidf", "embeddings", "columns", "dinov2")
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# These describe a row's place in the project, not the row.
_NEVER_FEATURES = ("id", "split", GROUP, TEXT, IMAGE, IMAGE_ID)


@dataclass(frozen=True)
class FeatureChoice:
    """The features that the user asked for: `--features`, `--columns` and `--backbone`."""

    kinds: Names | None = None
    """None takes the image, or else the text, or else the other columns."""
    columns: Names | None = None
    backbone: str | None = None


@dataclass(frozen=True)
class Features:
    """A fitted encoder of rows, with one part for each kind of feature."""

    fitted: dict[str, dict[str, Any]]
    """By kind, as JSON: all that it needs to encode a row."""

    @classmethod
    def fit(cls, workspace: Workspace, rows: pl.DataFrame, choice: FeatureChoice) -> "Features":
        """An encoder for the chosen features, fitted to these rows."""
        usual = "dinov2" if IMAGE in rows else "tfidf" if TEXT in rows else "columns"
        asked = choice.kinds or ("columns" if choice.columns else usual)
        fitted: dict[str, dict[str, Any]] = {}
        for kind in (name_key(name).replace(" ", "") for name in class_names(asked)):
            check_choice("value for --features", kind, KINDS)
            if kind == "columns":
                fitted[kind] = asdict(Columns.fit(rows.select(_columns(rows, choice))))
                continue
            find_columns([IMAGE if kind == "dinov2" else TEXT], rows.columns, f"--features {kind}")
            if kind == "tfidf":
                fitted[kind] = asdict(TfIdf.fit(joined_text(rows, [TEXT])))
            else:
                model = choice.backbone or (
                    SEMANTIC_BACKBONE if kind == "dinov2" else SENTENCE_ENCODER
                )
                fitted[kind] = {"model": model, "revision": locate(model, workspace.root).revision}
        features = cls(fitted)
        if choice.backbone and len(features.models) != 1:
            raise LabelwrightError("--backbone needs --features embeddings, or --features dinov2.")
        if choice.columns and "columns" not in fitted:
            raise LabelwrightError("--columns needs `columns` among the --features.")
        return features

    @property
    def choice(self) -> FeatureChoice:
        """The choice that fits the same kinds of feature to other rows."""
        table = self.fitted.get("columns", {})
        columns = [*table.get("numbers", ()), *table.get("categories", ())]
        backbone = self.models[0] if len(self.models) == 1 else None
        return FeatureChoice(list(self.fitted), columns or None, backbone)

    @property
    def models(self) -> list[str]:
        """The names of the embedding models that it runs."""
        return [fitted["model"] for fitted in self.fitted.values() if "model" in fitted]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        table = self.fitted.get("columns", {})
        own = (IMAGE if kind == "dinov2" else TEXT for kind in self.fitted if kind != "columns")
        return list(dict.fromkeys([*own, *table.get("numbers", ()), *table.get("categories", ())]))

    def encode(
        self, workspace: Workspace, rows: pl.DataFrame, progress: Progress
    ) -> tuple[Any, Bools]:
        """The (M, D) features of the rows that have any, and (N,) which those are."""
        from scipy import sparse

        described = rows.select(pl.any_horizontal(pl.col(c).is_not_null() for c in self.columns))
        usable = described.to_series().to_numpy(writable=True)
        if not usable.any():
            return None, usable
        parts = [
            self._encode(kind, workspace, rows.filter(usable), progress) for kind in self.fitted
        ]
        readable = np.all([np.isfinite(np.ravel(part.sum(axis=1))) for part in parts], axis=0)
        usable[usable] = readable
        if any(map(sparse.issparse, parts)):
            return sparse.hstack(list(map(sparse.csr_array, parts)), "csr")[readable], usable
        return np.hstack(parts)[readable], usable

    def _encode(
        self, kind: str, workspace: Workspace, rows: pl.DataFrame, progress: Progress
    ) -> Any:
        fitted = self.fitted[kind]
        if kind == "tfidf":
            return TfIdf(**fitted).encode(joined_text(rows, [TEXT]))
        if kind == "columns":
            return Columns(**fitted).encode(rows)
        checkpoint = locate(fitted["model"], workspace.root)
        if checkpoint.revision != fitted["revision"]:
            raise LabelwrightError(
                f"Model {checkpoint.name} has changed since the student was trained on it. "
                "Run `labelwright train` again."
            )
        runtime = runtime_of(workspace)
        return embed(rows, checkpoint, kind == "dinov2", workspace.cache, runtime, progress)


def _columns(rows: pl.DataFrame, choice: FeatureChoice) -> tuple[str, ...]:
    if choice.columns:
        return find_columns(class_names(choice.columns), rows.columns, "--columns")
    return tuple(column for column in rows.columns if column.lower() not in _NEVER_FEATURES)
