"""Bring words, embeddings and table columns to one scale, so that one penalty suits them all."""

import math

import numpy as np
from scipy import sparse

from labelwright.core.arrays import Floats
from labelwright.methods.class_arrays import Features

_MOST_TABLE_COLUMNS = 256


def looks_like_a_table(features: Features) -> bool:
    """Whether the features are few and dense, unlike words and embeddings."""
    return not sparse.issparse(features) and features.shape[1] <= _MOST_TABLE_COLUMNS


def scaled(features: Features) -> tuple[Features, Floats, Floats]:
    """The features, centred and scaled to a mean square length of 1; the centre; the scale.

    A table's columns are standardised. Others keep their relative sizes up to 1, as those hold the
    IDF or the importance of a direction, and sparse ones keep their zeros.
    """
    if sparse.issparse(features):
        centre = np.zeros(features.shape[1])
        scale = abs(features).max(axis=0).toarray().ravel().clip(1)
        shrunk = features @ sparse.diags_array(1 / scale)
    else:
        centre = features.mean(axis=0, dtype=np.float64)
        scale = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0, dtype=np.float64), 1)
        scale = scale if looks_like_a_table(features) else scale.clip(1)
        shrunk = (features - centre.astype(np.float32)) / scale.astype(np.float32)
    length = math.sqrt((shrunk * shrunk).sum() / features.shape[0]) or 1.0
    return (shrunk / length).astype(np.float32), centre, scale * length
