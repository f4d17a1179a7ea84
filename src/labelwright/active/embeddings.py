"""One embedding for each image or row, computed once and kept in the project's cache."""

import polars as pl

from labelwright.classification.features import SENTENCE_ENCODER
from labelwright.core.arrays import Floats
from labelwright.core.progress import Progress, silent
from labelwright.pipeline.devices import runtime_of
from labelwright.sources.checkpoint import locate
from labelwright.sources.rows.embeddings import embed
from labelwright.sources.rows.protocol import IMAGE, PICTURE
from labelwright.store.workspace import Workspace
from labelwright.training.settings import SEMANTIC_BACKBONE


def picture_embeddings(
    workspace: Workspace, items: pl.Series, progress: Progress = silent, model: str | None = None
) -> Floats:
    """(N, D) unit vectors for these item ids. NaN where the image is missing or unreadable."""
    paths = workspace.items.table().select(
        pl.col("item").alias(PICTURE), pl.col("path").alias(IMAGE)
    )
    rows = items.alias(PICTURE).to_frame().join(paths, PICTURE, "left", maintain_order="left")
    return row_embeddings(workspace, rows, progress, model)


def row_embeddings(
    workspace: Workspace, rows: pl.DataFrame, progress: Progress = silent, model: str | None = None
) -> Floats:
    """(N, D) unit vectors of each row's image, or else of its text.

    Rows with images come from `with_image_ids`, and get NaN where the image is unreadable.
    """
    of_images = IMAGE in rows
    name = model or (SEMANTIC_BACKBONE if of_images else SENTENCE_ENCODER)
    checkpoint = locate(name, workspace.root)
    return embed(rows, checkpoint, of_images, workspace.cache, runtime_of(workspace), progress)
