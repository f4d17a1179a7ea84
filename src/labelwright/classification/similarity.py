"""The rows' features for the label model, so that similar rows can settle a dispute."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.classification.features import FeatureChoice, Features
from labelwright.core.arrays import Bools
from labelwright.core.errors import LabelwrightError
from labelwright.core.progress import Progress
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class Similarity:
    kinds: list[str]
    matrix: Any
    """(N, D), with zeros outside `described`."""
    described: Bools
    """(N,) the rows with a vote and something to read."""


def similarity_of(
    workspace: Workspace, rows: pl.DataFrame, voted: Bools, fitted: Bools, progress: Progress
) -> Similarity | None:
    """None unless the settings ask for it. Only the `fitted` rows shape the encoding."""
    from scipy import sparse

    asked = [source for source in workspace.file.settings.sources if source.features]
    if not asked:
        return None
    if len(asked) > 1:
        raise LabelwrightError("`sources` has `features` twice. List every kind in one entry.")
    choice = FeatureChoice(asked[0].features, asked[0].column)
    try:
        features = Features.fit(workspace, rows.filter(voted & fitted), choice)
    except LabelwrightError as error:
        raise LabelwrightError(f"`features` in {workspace.file.path}: {error}") from error
    matrix, usable = features.encode(workspace, rows.filter(voted), progress)
    if not usable.any():
        raise LabelwrightError(
            "No row with a vote has anything for `features` to read. Add the table that "
            "describes the rows, or take `features` out of `sources`."
        )
    described = voted.copy()
    described[voted] = usable
    spread = sparse.eye_array(rows.height, dtype=np.float32, format="csc")[:, described]
    return Similarity(list(features.learnt), spread.tocsr() @ matrix, described)
