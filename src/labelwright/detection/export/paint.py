"""Paint ignore regions grey, on copies, for trainers that would read them as background."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from labelwright.core import pictures
from labelwright.core.arrays import Floats
from labelwright.core.boxes import corners
from labelwright.core.columns import only
from labelwright.core.errors import ImageError
from labelwright.core.files import as_path, as_text
from labelwright.core.progress import Progress
from labelwright.detection.export.training_set import Compiled

# The grey that YOLO trainers pad images with, so students already see it as nothing.
_GREY = (114, 114, 114)


def paint(
    compiled: Compiled, regions: pl.Expr, folder: Path, progress: Progress, *, listed: bool = False
) -> Compiled:
    """Remove the boxes that `regions` picks, and paint them out except where an object is boxed.

    An image that can't be painted is left out, as its regions would pass for background. With
    `listed`, for a format that marks ignore regions, every box and image stays.
    """
    dataset = compiled.dataset
    touched = only(dataset.boxes, regions)["image"].unique()
    if listed:
        touched = touched.filter(dataset.images["path"].gather(touched).is_not_null())
    if not len(touched):
        return compiled
    groups = dataset.boxes.filter(pl.col("image").is_in(touched.implode())).partition_by(
        "image", as_dict=True
    )
    paths = dataset.images["path"].to_list()
    unpainted = np.zeros(len(paths), bool)
    folder.mkdir(parents=True, exist_ok=True)
    for done, ((row,), boxes) in enumerate(groups.items(), start=1):
        try:
            if paths[row] is None:
                raise ImageError("never found")
            source = as_path(paths[row])
            target = folder / f"{row}{pictures.read_header(source).portable_suffix}"
            spared = corners(boxes.filter(~pl.col("ignore")))
            pictures.save(
                _painted(pictures.load(source), corners(boxes.filter(regions)), spared), target
            )
            paths[row] = as_text(target)
        except ImageError:
            unpainted[row] = True
        progress("Painting", done, len(groups))
    images = dataset.images.with_columns(
        source_path=pl.coalesce("source_path", "path"), path=pl.Series(paths, dtype=pl.String)
    )
    if listed:
        return replace(compiled, dataset=replace(dataset, images=images))
    dataset = replace(dataset, images=images, boxes=dataset.boxes.filter(~regions))
    return replace(compiled, dataset=dataset).without(unpainted, "no_picture_to_paint")


def _painted(image: Image.Image, regions: Floats, spared: Floats) -> Image.Image:
    """By box: a crowd's mask is often a scribble, which would leave its objects in view."""
    stencil = Image.new("1", image.size)
    for boxes, ink in ((regions, 1), (spared, 0)):
        for box in np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(int):
            stencil.paste(ink, tuple(box.tolist()))
    image.paste(_GREY, mask=stencil)
    return image
