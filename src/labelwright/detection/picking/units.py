"""Whole images, and single boxes, as `pick` sees them."""

from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from labelwright.active.picking.pool import Classified, NothingToRankBy, Pool, Units
from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.boxes import corners
from labelwright.core.errors import ImageError
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress, silent
from labelwright.detection.picking.survey import Survey
from labelwright.pipeline.devices import runtime_of
from labelwright.sources.checkpoint import locate
from labelwright.sources.dinov2 import CropEmbedder
from labelwright.sources.rows.embeddings import embed
from labelwright.sources.rows.protocol import IMAGE, IMAGE_ID
from labelwright.store.workspace import Workspace
from labelwright.training.settings import SEMANTIC_BACKBONE

_MOST_CROPS_AN_IMAGE = 8


def image_embeddings(workspace: Workspace, items: pl.Series, progress: Progress) -> Floats:
    """The DINOv2 embeddings of these items: (N, D) unit vectors, NaN where unreadable."""
    paths = workspace.items.table().select("item", "path")
    files = items.alias("item").to_frame().join(paths, "item", "left", maintain_order="left")
    return file_embeddings(workspace, files, progress)


def file_embeddings(
    workspace: Workspace, files: pl.DataFrame, progress: Progress = silent
) -> Floats:
    """The same for a table of `item` and `path`. Each is computed once, and cached by item."""
    rows = files.rename({"item": IMAGE_ID, "path": IMAGE})
    checkpoint = locate(SEMANTIC_BACKBONE, workspace.root)
    return embed(rows, checkpoint, True, workspace.cache, runtime_of(workspace), progress)


class ImageUnits(Units):
    """The readable images, as units with their DINOv2 embeddings."""

    def __init__(self, pool: Pool, candidates: pl.Series, seen: pl.Series) -> None:
        pool.require_pixels()
        items = pl.concat([candidates, seen])
        vectors = image_embeddings(pool.workspace, items, pool.progress)
        readable = np.isfinite(vectors[:, 0])
        self.pool, self.items, self._vectors = pool, items.filter(readable), vectors[readable]
        self.candidates = candidates.filter(readable[: len(candidates)])
        if self.candidates.is_empty():
            raise NothingToRankBy("images that can be read")

    @property
    def features(self) -> Floats:
        """(U, D) each image's embedding."""
        return self._vectors


class BoxUnits(Classified):
    """The newest model's boxes, as units with class probabilities."""

    def __init__(self, survey: Survey, *, with_features: bool, everywhere: bool = False) -> None:
        """Features cost a model call a box, so only each image's most doubtful boxes get them."""
        self.pool, self._survey = survey.pool, survey
        self.n_classes = len(self.pool.classes) + 1
        costly = with_features and not everywhere
        self.candidates = survey.shortlist if costly else survey.candidates
        boxes = survey.boxes(pl.concat([self.candidates, survey.seen[: None if costly else 0]]))
        if costly:
            place = (pl.col("score") - 0.5).abs().rank("ordinal").over("item")
            boxes = boxes.filter(place <= _MOST_CROPS_AN_IMAGE)
        if boxes.is_empty():
            raise NothingToRankBy("boxes from `label` or `train`")
        self._boxes, self.items = boxes, boxes["item"]
        outcome = survey.outcomes(boxes)
        found = np.where(outcome == 1, boxes["class"].to_numpy(), self.n_classes - 1)
        self.labels = np.where(np.isnan(outcome), -1, found)

    @cached_property
    def probabilities(self) -> Floats:
        """(U, K + 1) each box's score for its class, and the rest for background."""
        from labelwright.methods.selection.detection import with_background

        classes, scores = (self._boxes[name].to_numpy() for name in ("class", "score"))
        return with_background(classes, scores, self.n_classes - 1)

    def gaps(self, threshold: float | None) -> Floats:
        """(U,) each box's score less its class's threshold, or less the given one."""
        survey = self._survey
        if survey.student:
            own = survey.student.thresholds
        else:
            own = survey.run.manifest["thresholds"] if survey.run else {}
        levels = [
            own.get(name, 0.5) if threshold is None else threshold for name in self.pool.classes
        ]
        return self._boxes["score"].to_numpy() - np.array(levels)[self._boxes["class"].to_numpy()]

    @cached_property
    def features(self) -> Floats:
        """(U, D) the embedding of each box's crop."""
        return np.nan_to_num(Crops(self.pool).of_boxes(self._boxes))


class Crops:
    """DINOv2 embeddings of boxes, each computed once. NaN where the image cannot be read."""

    def __init__(self, pool: Pool) -> None:
        pool.require_pixels()
        self._pool, checkpoint = pool, locate(SEMANTIC_BACKBONE, pool.workspace.root)
        self._embedder = CropEmbedder(checkpoint, runtime_of(pool.workspace))
        self._key = fingerprint("picked crops", checkpoint.revision, self._embedder.settings)
        self._width = checkpoint.config["hidden_size"]

    def of_boxes(self, boxes: pl.DataFrame) -> Floats:
        """(B, D) embeddings of boxes, given as `item` and the corners."""
        vectors = np.full((boxes.height, self._width), np.nan, np.float32)
        groups = boxes.with_row_index().partition_by("item", as_dict=True)
        for done, ((item,), own) in enumerate(groups.items(), 1):
            if path := self._pool.workspace.items.get(item).path:
                vectors[own["index"]] = self._cached(item, path, corners(own))
            self._pool.progress("Embedding boxes", done, len(groups))
        return vectors

    def of_file(self, path: Path) -> Floats:
        """(1, D) the embedding of a whole image file, taken as one crop."""
        image = pictures.load(path)
        return self._embedder.embed(image, np.array([[0.0, 0.0, *image.size]]))

    def _cached(self, item: str, path: Path, boxes: Floats) -> Floats | float:
        cache, wanted = self._pool.workspace.cache, list(map(tuple, np.rint(boxes).tolist()))
        stored = cache.get(self._key, item)
        known = (
            dict(zip(map(tuple, stored["boxes"]), stored["vectors"], strict=True)) if stored else {}
        )
        if missing := [box for box in wanted if box not in known]:
            try:
                fresh = self._embedder.embed(pictures.load(path), np.array(missing))
            except ImageError:
                return np.nan
            known |= zip(missing, fresh.astype(np.float16), strict=True)
            arrays = {"boxes": np.array(list(known)), "vectors": np.array(list(known.values()))}
            cache.put(self._key, item, arrays)
        return np.array([known[box] for box in wanted])
