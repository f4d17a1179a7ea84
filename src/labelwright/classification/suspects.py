"""Labels that are probably wrong, by confident learning on out-of-fold predictions."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from labelwright.classification.contents import keyed, tables, units
from labelwright.classification.features import FeatureChoice, Features
from labelwright.classification.labels import HUMAN, VOTES, probability_columns
from labelwright.classification.neighbour_graph import place_rows
from labelwright.classification.presence import NOT, classes_in
from labelwright.classification.roles import gold_or_copy
from labelwright.classification.training_rows import TrainingRows
from labelwright.core.arrays import Floats, array_digest
from labelwright.core.class_names import ClassNames, named
from labelwright.core.errors import LabelwrightError
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.core.row_sources import SourceSettings
from labelwright.store.code_stamp import code_stamp
from labelwright.store.workspace import Workspace

_FOLDS = 5


@dataclass(frozen=True)
class Suspects:
    """The labels that confident learning flags, and the noise that it estimates."""

    checked: int
    flagged: pl.DataFrame
    """`id`, `label`, `origin`, `suggested` and `score`; likeliest error first."""
    transition: list[list[float]] | None
    """For single labels: the chance of each label (across), given each true class (down)."""
    predictions: str
    """Where the out-of-fold predictions came from."""


def find_suspects(
    workspace: Workspace, rows: TrainingRows, choice: FeatureChoice, seed: int, progress: Progress
) -> Suspects:
    """The suspect labels among these rows, judged by out-of-fold predictions.

    Predictions that were added with the human labels are used if there are any.
    """
    from labelwright.methods.class_arrays import checked_features
    from labelwright.methods.graphs import row_hashes
    from labelwright.training.end_model import out_of_fold

    if classes_in(rows.labels):
        return _suspect_classes(workspace, rows, choice, seed, progress)
    classes = ClassNames(workspace.ontology())
    given = (
        None if choice != FeatureChoice() else _given_predictions(workspace, rows.labels, classes)
    )
    if given is not None:
        known = np.isfinite(given[:, 0])
        labels, beliefs, origin = rows.labels.filter(known), given[known], "the added probabilities"
    else:
        features = Features.fit(workspace, rows.fields, choice)
        matrix, usable = features.encode(workspace, rows.fields, progress)
        labels, origin = rows.labels.filter(usable), f"five folds of {'+'.join(features.fitted)}"
        numbers, groups = classes.numbers(labels["label"], "A label"), units(rows.fields)[usable]
        # One entry, which serves `check` after `audit`, and either of them again.
        digest = array_digest(row_hashes(checked_features(matrix)), numbers, groups)
        slot, key = "out-of-fold", fingerprint(digest, len(classes.names), seed, code_stamp())
        if (stored := workspace.cache.get(slot, "rows")) and stored["key"] == key:
            beliefs = stored["beliefs"]
        else:
            beliefs = out_of_fold(
                matrix, numbers, len(classes.names), groups=groups, seed=seed, progress=progress
            )
            with suppress(OSError):  # An audit only reads, so its disk may be read-only.
                workspace.cache.put(slot, "rows", {"beliefs": beliefs, "key": np.array(key)})
    return _judged(labels, beliefs, classes, origin)


def _suspect_classes(
    workspace: Workspace, rows: TrainingRows, choice: FeatureChoice, seed: int, progress: Progress
) -> Suspects:
    """Each class is a question of its own, so a suspect `label` is `cat` or `not cat`."""
    from labelwright.methods.label_errors import find_label_errors
    from labelwright.methods.splitting import deal_folds
    from labelwright.training.end_model import fit_multi_label, learnable

    features = Features.fit(workspace, rows.fields, choice)
    matrix, usable = features.encode(workspace, rows.fields, progress)
    labels, names = rows.labels.filter(usable), classes_in(rows.labels)
    shares = labels.select(probability_columns(names)).to_numpy()
    targets, beliefs = (
        np.where(np.isnan(shares), np.nan, shares > 0.5),
        np.full(shares.shape, np.nan),
    )
    fold = deal_folds(np.zeros(labels.height, int), units(rows.fields)[usable], _FOLDS, seed)
    for done, number in enumerate(numbers := np.unique(fold), 1):
        held = fold == number
        if learnable(targets[~held]).any():
            model = fit_multi_label(matrix[~held], targets[~held], seed=seed)
            beliefs[held] = model.predict_proba(matrix[held])
        progress("Cross-validating", done, len(numbers))
    judged, parts = ~np.isnan(targets + beliefs), []
    for place in np.flatnonzero(judged.any(axis=0)):
        own, name = judged[:, place], names[place]
        given, belief = targets[own, place].astype(int), beliefs[own, place]
        errors = find_label_errors(given, np.column_stack([1 - belief, belief]))
        by_people = pl.col(f"human_{name}").is_not_null()
        found = labels.filter(own).select(
            "id",
            label=named(given, [NOT + name, name]),
            origin=pl.when(by_people).then(pl.lit(HUMAN)).otherwise(pl.lit(VOTES)),
            suggested=named(errors.suggested, [NOT + name, name]),
            score=errors.score.round(4),
        )
        parts.append(found.filter(errors.flagged))
    if not parts:
        raise LabelwrightError("No class is known to be present on some rows and absent on others.")
    flagged = pl.concat(parts).sort("score", descending=True, maintain_order=True)
    return Suspects(int(judged.sum()), flagged, None, f"five folds of {'+'.join(features.fitted)}")


def find_suspects_by_propagation(
    workspace: Workspace, everything: TrainingRows, checked: TrainingRows, progress: Progress
) -> Suspects:
    """The suspects among `checked`, each judged by its neighbours in `everything`."""
    from labelwright.methods.propagation import propagate

    classes = ClassNames(workspace.ontology())
    asked = (source for source in workspace.file.settings.sources if source.propagate)
    settings = next(asked, SourceSettings(propagate=("auto",)))
    gold = gold_or_copy(everything.fields, everything.labels["gold"])
    apart = (gold | everything.labels["excluded"]).to_numpy()
    placed = place_rows(workspace, settings, everything.fields, apart, progress)
    ids = everything.labels.filter(placed.usable).select("id")
    labels = ids.join(checked.labels, "id", "left", maintain_order="left")
    numbers = classes.numbers(labels["label"], "A label")
    groups = units(everything.fields)[placed.usable]
    found = propagate(placed.graph, numbers, len(classes.names), groups=groups, progress=progress)
    judged = (numbers >= 0) & np.isfinite(found.unaided[:, 0])
    if not judged.any():
        raise LabelwrightError("No labelled row has another near it. Label more rows.")
    origin = f"propagation over {'+'.join(placed.kinds)}"
    return _judged(labels.filter(judged), found.unaided[judged], classes, origin)


def _judged(labels: pl.DataFrame, beliefs: Floats, classes: ClassNames, origin: str) -> Suspects:
    from labelwright.methods.label_errors import find_label_errors, transition_matrix

    numbers = classes.numbers(labels["label"], "A label")
    errors = find_label_errors(numbers, beliefs)
    flagged = labels.select(
        "id",
        "label",
        "origin",
        suggested=named(errors.suggested, classes.names),
        score=errors.score.round(4),
    )
    transition = transition_matrix(numbers, beliefs).round(4).tolist()
    return Suspects(labels.height, flagged[errors.ranking()], transition, origin)


def _given_predictions(
    workspace: Workspace, labels: pl.DataFrame, classes: ClassNames
) -> Floats | None:
    wanted = probability_columns(classes.names)
    parts = [
        keyed(workspace, table, "probabilities").select("id", *wanted)
        for table in tables(workspace).all("human")
        if table.has("probabilities")
        if set(table.scan("probabilities").collect_schema()) == {"id", *wanted}
    ]
    if not parts:
        return None
    given = pl.concat(parts).unique("id", keep="last")
    return labels.select("id").join(given, "id", "left", maintain_order="left")[wanted].to_numpy()
