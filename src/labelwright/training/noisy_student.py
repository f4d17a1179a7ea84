"""Noise for a student that learns from a teacher's labels (Xie et al., Noisy Student).

The teacher saw clean inputs, so a student that matches it under noise must be the steadier model.
A student for photos has its augmentation for noise; this is for rows of features.
"""

import numpy as np
from scipy import sparse

from labelwright.methods.class_arrays import Features as Matrix

_DROPPED = 0.1
_JITTER = 0.2  # Of a column's spread.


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
