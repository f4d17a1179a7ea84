"""Place a project's rows on a neighbour graph, which is built again only when they change."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from labelwright.classification.features import KINDS, OF_IMAGES, FeatureChoice, Features
from labelwright.core.arrays import Bools, Floats, array_digest
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.items import fingerprint
from labelwright.core.ontology import name_key
from labelwright.core.progress import Progress
from labelwright.core.row_sources import SourceSettings
from labelwright.pipeline.devices import runtime_of
from labelwright.sources.checkpoint import locate
from labelwright.sources.rows.embeddings import embed_views
from labelwright.sources.rows.protocol import IMAGE, IMAGE_ID, TEXT, find_columns
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.methods.graphs import Graph

_FEWEST_TO_ADAPT, _MOST_TO_ADAPT = 16, 4_000
_LAYOUT = 1
"""Goes up when the graph or the adapter would come out differently."""


@dataclass(frozen=True)
class Placed:
    """A project's rows on a neighbour graph."""

    graph: "Graph"
    """Of the usable rows."""
    usable: Bools
    """(N,) the rows that have features."""
    kinds: list[str]
    key: str
    """Changes with anything that changes the graph."""


def feature_kinds(settings: SourceSettings, columns: list[str]) -> list[str]:
    """The kinds of features that a `propagate` entry means, with `auto` resolved."""
    asked = [name_key(kind).replace(" ", "") for kind in settings.propagate or ()]
    for kind in asked:
        check_choice("value for `propagate`", kind, ("auto", *KINDS))
    usual = "dinov2" if IMAGE in columns else "embeddings" if TEXT in columns else "columns"
    usual = "columns" if settings.column else usual
    kinds = list(dict.fromkeys(usual if kind == "auto" else kind for kind in asked))
    for kind in kinds:
        if kind != "columns":
            find_columns([IMAGE if kind in OF_IMAGES else TEXT], columns, f"`propagate: {kind}`")
    if settings.adapt and "dinov2" not in kinds:
        raise LabelwrightError("Only the embedding of images can be adapted. Use --no-adapt.")
    return kinds


def place_rows(
    workspace: Workspace,
    settings: SourceSettings,
    rows: pl.DataFrame,
    apart: Bools,
    progress: Progress,
) -> Placed:
    """The rows' neighbour graph, from the cache if it can be.

    The rows that are kept `apart` shape neither the features nor the graph.
    """
    from labelwright.methods.graphs import NEIGHBOURS, Graph, neighbour_graph, row_hashes

    kinds = feature_kinds(settings, rows.columns)
    choice = FeatureChoice(kinds, settings.column, settings.backbone)
    try:
        features = Features.fit(workspace, rows.filter(~apart), choice)
    except LabelwrightError as error:
        raise LabelwrightError(f"`propagate` in {workspace.file.path}: {error}") from error
    matrix, usable = _encoded(workspace, features, settings.adapt, rows, apart, progress)
    members = ~apart[usable]
    key = fingerprint(
        array_digest(row_hashes(matrix), usable, members),
        kinds,
        settings.neighbours,
        settings.temperature,
    )
    slot = fingerprint("graph", _LAYOUT, settings.title)
    if (stored := workspace.cache.get(slot, "graph")) and stored["key"] == key:
        return Placed(Graph.from_arrays(stored), usable, kinds, key)
    graph = neighbour_graph(
        matrix,
        settings.neighbours or NEIGHBOURS,
        metric="euclidean" if "columns" in kinds else "cosine",
        temperature=settings.temperature,
        members=members,
        progress=progress,
    )
    workspace.cache.put(slot, "graph", graph.arrays() | {"key": np.array(key)})
    return Placed(graph, usable, kinds, key)


def _encoded(
    workspace: Workspace,
    features: Features,
    adapt: bool,
    rows: pl.DataFrame,
    apart: Bools,
    progress: Progress,
) -> tuple[Any, Bools]:
    """The features of the rows that have every kind, and which those are. Kinds weigh alike."""
    from scipy import sparse

    parts = []
    for kind, fitted in features.fitted.items():
        matrix, has = Features({kind: fitted}).encode(workspace, rows, progress)
        if not (has & ~apart).any():
            raise LabelwrightError(
                f"No row outside gold has anything readable for `propagate: {kind}`. Check the "
                "rows' files and columns, or choose another kind."
            )
        if kind == "columns":
            matrix = _scaled_by_range(matrix, ~apart[has])
        elif kind == "dinov2" and adapt:
            adapter = _adapter(workspace, fitted["model"], rows.filter(has & ~apart), progress)
            matrix = matrix @ adapter[:, :-1].T + adapter[:, -1]
            matrix /= np.linalg.norm(matrix, axis=1, keepdims=True).clip(1e-12)
        parts.append((matrix, has))
    if len(parts) == 1:
        return parts[0]
    usable = np.all([has for _, has in parts], axis=0)
    if not usable.any():
        raise LabelwrightError("No row has all the features that `propagate` lists. List fewer.")
    blocks = [matrix[usable[has]] for matrix, has in parts]
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack(list(map(sparse.csr_array, blocks)), "csr"), usable
    return np.hstack(blocks), usable


def _scaled_by_range(matrix: Floats, shaping: Bools) -> Floats:
    """By its spread instead, a column that is nearly always 0 would outweigh the rest."""
    among = shaping[:, None]
    ranges = matrix.max(0, initial=-np.inf, where=among) - matrix.min(
        0, initial=np.inf, where=among
    )
    if ranges.any():
        # Each number has a flag for where it is missing. Unused, those would double the search.
        matrix = matrix.compress(ranges > 0, axis=1)
        matrix /= ranges[ranges > 0]
        matrix /= np.sqrt(matrix.var(axis=0, where=among).sum())
    return matrix


def _adapter(workspace: Workspace, model: str, rows: pl.DataFrame, progress: Progress) -> Floats:
    # By content, so that the sample barely changes as images are added.
    sample = rows.select(IMAGE, IMAGE_ID).unique(IMAGE_ID).sort(IMAGE_ID).head(_MOST_TO_ADAPT)
    checkpoint = locate(model, workspace.root)
    views = embed_views(sample, checkpoint, workspace.cache, runtime_of(workspace), progress)
    views = views[np.isfinite(views[:, 0, 0])]
    if len(views) < _FEWEST_TO_ADAPT:
        raise LabelwrightError(
            f"Adapting needs {_FEWEST_TO_ADAPT} different images, and there are {len(views)}. "
            "Add more, or use --no-adapt."
        )
    slot, key = fingerprint("adapter", _LAYOUT), array_digest(views)
    if stored := workspace.cache.get(slot, key):
        return stored["adapter"]
    from labelwright.training.byol import learn_adapter

    adapter = learn_adapter(views, progress=progress)
    workspace.cache.put(slot, key, {"adapter": adapter})
    return adapter
