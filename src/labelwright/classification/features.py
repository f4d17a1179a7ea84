"""The features that a student learns from: TF-IDF, embeddings, columns, DINOv2 or SigLIP."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import ImageError, LabelwrightError, check_choice
from labelwright.core.items import fingerprint
from labelwright.core.ontology import class_names, name_key
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.pipeline.devices import runtime_of, usable_cores
from labelwright.pipeline.executor import run_locally
from labelwright.sources.checkpoint import Checkpoint, locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.embeddings import embed
from labelwright.sources.rows.networks import joined_text, row_image
from labelwright.sources.rows.protocol import GROUP, IMAGE, IMAGE_ID, TEXT, find_columns
from labelwright.sources.siglip import DEFAULT_SIGLIP, Siglip
from labelwright.store.row_cache import RowCache
from labelwright.store.workspace import Workspace
from labelwright.training.row_encoders import Columns, TfIdf
from labelwright.training.settings import SEMANTIC_BACKBONE

KINDS = ("tfidf", "embeddings", "columns", "dinov2", "siglip")
OF_IMAGES = ("dinov2", "siglip")
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
USUAL_MODELS = {
    "dinov2": SEMANTIC_BACKBONE,
    "siglip": DEFAULT_SIGLIP,
    "embeddings": SENTENCE_ENCODER,
}
_CPU_IMAGES, _GPU_IMAGES = 2, 20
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
        models, run = dict(USUAL_MODELS), workspace.runs.latest()
        # A zero-shot run has embedded every image already.
        for source in run.row_manifest["sources"] if run and IMAGE in rows else ():
            if source.get("reads") == IMAGE and not choice.backbone:
                usual, models["siglip"] = "siglip", source["model"]
        asked = choice.kinds or ("columns" if choice.columns else usual)
        fitted: dict[str, dict[str, Any]] = {}
        for kind in (name_key(name).replace(" ", "") for name in class_names(asked)):
            check_choice("value for --features", kind, KINDS)
            if kind == "columns":
                fitted[kind] = asdict(Columns.fit(rows.select(_columns(rows, choice))))
                continue
            find_columns([IMAGE if kind in OF_IMAGES else TEXT], rows.columns, f"--features {kind}")
            if kind == "tfidf":
                fitted[kind] = asdict(TfIdf.fit(joined_text(rows, [TEXT])))
            else:
                model = choice.backbone or models[kind]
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
        own = (IMAGE if kind in OF_IMAGES else TEXT for kind in self.fitted if kind != "columns")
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
        if kind == "siglip":
            return siglip_vectors(workspace, siglip_of(workspace, checkpoint), rows, progress)[0]
        runtime = runtime_of(workspace)
        return embed(rows, checkpoint, kind == "dinov2", workspace.cache, runtime, progress)


def zero_shot_runtime(workspace: Workspace) -> Runtime:
    """The runtime for SigLIP or an entailment model, which use int8 on a CPU by default."""
    return replace(runtime_of(workspace), int8=workspace.file.settings.arithmetic != "float32")


def siglip_of(workspace: Workspace, checkpoint: Checkpoint) -> Siglip:
    """The model, set up for a thread on each core."""
    return Siglip(
        checkpoint, replace(zero_shot_runtime(workspace), workers=usable_cores(), threads=1)
    )


def siglip_vectors(
    workspace: Workspace, model: Siglip, rows: pl.DataFrame, progress: Progress
) -> tuple[Floats, Bools, dict[int, str]]:
    """Each row's image embedding or NaN, which rows were not cached, and why an image was unread.

    An embedding is kept by the image's content, so that no change of classes repeats it.
    """
    faults: dict[int, str] = {}
    on_cpu = runtime_of(workspace).device == "cpu"
    blank = np.full(model.dimensions, np.nan, np.float16)
    stored = RowCache(workspace.cache, fingerprint(model.key), rows, [IMAGE_ID], blank)
    paths = rows[IMAGE].to_list()

    def embed(batch: Ints) -> tuple[Ints, list[int], Floats]:
        images = {}
        for row in (row for row in batch.tolist() if paths[row]):
            try:
                images[row] = row_image(paths[row], 2 * model.side)
            except ImageError as error:
                faults[row] = str(error)
        return batch, list(images), model.embed_images(list(images.values()))

    done, total = 0, int((~stored.known).sum())
    with stored.saving():
        batches = stored.missing(_CPU_IMAGES if on_cpu else _GPU_IMAGES)
        for batch, read, vectors in run_locally(embed, batches, usable_cores()):
            stored.put(np.array(read, int), vectors)
            done += len(batch)
            progress("Embedding images", done, total)
    return stored.values.astype(np.float32), ~stored.known, faults


def _columns(rows: pl.DataFrame, choice: FeatureChoice) -> tuple[str, ...]:
    if choice.columns:
        return find_columns(class_names(choice.columns), rows.columns, "--columns")
    return tuple(column for column in rows.columns if column.lower() not in _NEVER_FEATURES)
