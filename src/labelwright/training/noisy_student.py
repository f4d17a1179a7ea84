"""Noise for a student that learns from a teacher's labels (Xie et al., Noisy Student).

The teacher saw clean inputs, so a student that matches it under noise must be the steadier model.
The noise is added to features, so that no backbone runs again.
"""

from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from labelwright.methods.class_arrays import Features as Matrix
from labelwright.training.backbone import Features
from labelwright.training.features import FeatureCache

_DROPPED = 0.1
_JITTER = 0.2  # Of a column's spread.
_SCALES = (0.8, 1.0, 1.2)


class NoisyFeatures(FeatureCache):
    """A feature cache that adds noise.

    Each read of an image is rescaled, and loses a tenth of its channels and of its cells.
    """

    def __init__(self, clean: FeatureCache, seed: int) -> None:
        vars(self).update(vars(clean))
        self._random = np.random.default_rng(seed)

    def read(self, entry: Path) -> Features:
        """An image's features, with new noise each time."""
        clean, scale = super().read(entry), self._random.choice(_SCALES)
        rows, columns = (max(round(side * scale), 2) for side in clean.coarse.shape[1:3])
        return Features(
            self._noised(clean.fine, 2 * rows, 2 * columns),
            self._noised(clean.coarse, rows, columns),
        )

    def _noised(self, level: Tensor, rows: int, columns: int) -> Tensor:
        """(1, h, w, C) -> (1, rows, columns, C)."""
        resized = F.interpolate(level.permute(0, 3, 1, 2).float(), (rows, columns), mode="bilinear")
        noised = resized.permute(0, 2, 3, 1)
        for shape in ((level.shape[3],), (rows, columns, 1)):
            kept = torch.from_numpy(self._random.random(shape) >= _DROPPED).to(level.device)
            noised = noised * (kept / (1 - _DROPPED))
        return noised.to(level.dtype)


def noised_rows(matrix: Matrix, random: np.random.Generator) -> Matrix:
    """(N, D) with a tenth of the values dropped, to the column's mean. Dense ones jitter too."""
    if sparse.issparse(matrix):
        noised = matrix.copy()
        noised.data *= (random.random(noised.nnz) >= _DROPPED) / np.float32(1 - _DROPPED)
        return noised
    centre, spread = matrix.mean(axis=0), matrix.std(axis=0)
    kept = random.random(matrix.shape, np.float32) >= _DROPPED
    jitter = random.standard_normal(matrix.shape, np.float32) * _JITTER * spread
    return np.where(kept, matrix + jitter, centre)
