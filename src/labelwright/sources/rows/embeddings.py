"""One vector a row, from a sentence encoder or from DINOv2. Each is computed once."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.loading import Lazy, library_versions
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.networks import Network, row_image
from labelwright.sources.rows.protocol import IMAGE, IMAGE_ID, TEXT
from labelwright.store.cache import ArrayCache
from labelwright.store.row_cache import RowCache
from labelwright.training import byol_views

_ROWS_AT_ONCE = 16


def embed(
    rows: pl.DataFrame,
    checkpoint: Checkpoint,
    of_images: bool,
    cache: ArrayCache,
    runtime: Runtime,
    progress: Progress,
) -> Floats:
    """(N, D) unit vectors. An image that cannot be read gets NaN, and is tried again."""
    return embed_new(rows, checkpoint, of_images, cache, runtime, progress)[0]


def embed_new(
    rows: pl.DataFrame,
    checkpoint: Checkpoint,
    of_images: bool,
    cache: ArrayCache,
    runtime: Runtime,
    progress: Progress,
) -> tuple[Floats, Bools]:
    """The vectors of `embed`, and (N,) which rows were not in the cache."""
    width = checkpoint.config.get("hidden_size") or checkpoint.config.get("dim")
    if not width or of_images != (checkpoint.folder / "preprocessor_config.json").exists():
        raise LabelwrightError(
            f"Model {checkpoint.name} is not an encoder of {'images' if of_images else 'text'}."
            " Choose another --backbone."
        )
    key = fingerprint("embedding", checkpoint.revision, library_versions("transformers"))
    blank = np.full(width, np.nan, np.float16)
    stored = RowCache(cache, key, rows, [IMAGE_ID if of_images else TEXT], blank)
    network = Lazy(checkpoint, lambda: Network.load("AutoModel", checkpoint, runtime, of_images))
    # Texts of like length share a batch, so that little of it is padding.
    order = None if of_images else rows[TEXT].str.len_chars().fill_null(0).to_numpy()
    done, total = 0, int((~stored.known).sum())
    with stored.saving():
        for batch in stored.missing(_ROWS_AT_ONCE, order):
            inputs, seen, _ = network().inputs(rows[batch], [TEXT])
            if seen:
                stored.put(batch[seen], _pooled(network(), inputs))
            done += len(batch)
            progress("Computing features", done, total)
    return stored.values.astype(np.float32), ~stored.known


def embed_views(
    rows: pl.DataFrame,
    checkpoint: Checkpoint,
    cache: ArrayCache,
    runtime: Runtime,
    progress: Progress,
) -> Floats:
    """(N, views, D) unit vectors of random views of each image, or NaN if it cannot be read."""
    if not checkpoint.model_type.startswith("dinov2"):
        raise LabelwrightError(
            f"Model {checkpoint.name} is not a DINOv2 model, so it cannot be adapted. "
            "Name one as `backbone`, or take out `adapt`."
        )
    versions = library_versions("transformers")
    key = fingerprint("views", byol_views.RECIPE, checkpoint.revision, versions)
    blank = np.full((byol_views.VIEWS, checkpoint.config["hidden_size"]), np.nan, np.float16)
    stored = RowCache(cache, key, rows, [IMAGE_ID], blank)
    network = Lazy(checkpoint, lambda: Network.load("AutoModel", checkpoint, runtime, True))
    total = int((~stored.known).sum())
    with stored.saving():
        for done, batch in enumerate(stored.missing(1), 1):
            path, content = rows[batch].select(IMAGE, IMAGE_ID).row(0)
            with suppress(ImageError):
                rng = np.random.default_rng(int(fingerprint(content), 16))
                views = byol_views.views(row_image(path), rng)
                pixels = network().preprocessor(
                    views, do_resize=False, do_center_crop=False, return_tensors="pt"
                )
                stored.put(batch, _pooled(network(), pixels.to(network().model.device))[None])
            progress("Computing features of augmented images", done, total)
    return stored.values.astype(np.float32)


def _pooled(network: Network, inputs: Any) -> Floats:
    """An image's class token, or the mean of a text's tokens."""
    if network.sees_images:
        from labelwright.training.precision import fast_autocast

        with fast_autocast(network.model.device):
            vectors = network.model(**inputs).last_hidden_state[:, 0].float()
    else:
        tokens = network.model(**inputs).last_hidden_state
        vectors = (tokens * inputs["attention_mask"][..., None]).sum(dim=1)
    return (vectors / vectors.norm(dim=1, keepdim=True)).cpu().numpy()
