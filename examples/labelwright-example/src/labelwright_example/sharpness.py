"""A step that doubts blurry boxes, so that they are left for a person to review."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from skimage.filters import laplace
from skimage.measure import block_reduce

from labelwright.core.arrays import Arrays
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.pipeline.item_steps import ItemStep, StepOutput, WorkItem

_CELL = 8


@dataclass(frozen=True, kw_only=True)
class Sharpness(ItemStep):
    """Scores each of the detector's boxes by its strongest edge, from 0 to 1."""

    least: float = 0.1
    """A box that scores under this fails the check. Set it under `options` in the settings."""
    needs: str | None = "detector"

    @property
    def info(self) -> SourceInfo:
        """With the role `check`, a verdict under the pivot keeps its box from being accepted."""
        return SourceInfo(
            name="sharpness",
            role="check",
            model="Laplacian",
            revision="1",
            fingerprint=fingerprint("sharpness", _CELL),
            family="sharpness",
            trained_on="nothing",
            pivot=self.least,
        )

    def run(self, work: WorkItem) -> StepOutput:
        """A verdict about each box. What is cached depends on no box, so new classes reuse it."""
        edges = work.cached(self.cache_key, _edges)["edges"]
        seen = work.outcome.outputs["detector"]
        cells = (seen.found.boxes // _CELL).astype(int)
        scores = [edges[y1 : y2 + 1, x1 : x2 + 1].max(initial=0) for x1, y1, x2, y2 in cells]
        verdicts = replace(seen.found, scores=np.array(scores, np.float32))
        return StepOutput(verdicts, seen.views[:1], about=np.arange(len(verdicts)))


def _edges(image: Image.Image) -> Arrays:
    strength = np.abs(laplace(np.asarray(image.convert("L")) / 255)).clip(0, 1)
    return {"edges": block_reduce(strength, _CELL, np.max).astype(np.float16)}
