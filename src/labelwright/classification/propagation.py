"""Label propagation as a source: it votes by the labels that people gave to similar rows."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from labelwright.classification.contents import units
from labelwright.classification.features import OF_IMAGES, USUAL_MODELS
from labelwright.classification.neighbour_graph import Placed, feature_kinds, place_rows
from labelwright.classification.roles import gold_or_copy
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.class_names import NO_CLASS, ClassNames
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import fingerprint
from labelwright.core.ontology import class_names, name_key
from labelwright.core.progress import Progress
from labelwright.core.requests import Names
from labelwright.core.row_sources import PROPAGATION, SourceSettings
from labelwright.sources.checkpoint import locate
from labelwright.sources.rows.protocol import IMAGE, Answers, RowSource, SourceCard
from labelwright.store.settings_file import read_sources
from labelwright.store.workspace import Workspace


def ask_for_propagation(workspace: Workspace, kinds: Names | None, adapt: bool | None) -> None:
    """Write the options into `sources`: in its first `propagate` entry, or a new one."""
    file = workspace.file
    entries = [at for at, source in enumerate(file.settings.sources) if source.propagate]
    if kinds is None and (adapt is None or not (adapt or entries)):
        return
    sections = read_sources(file.path) if file.settings.sources else {}
    written: list[Any] = next(
        (v for key, v in sections.items() if name_key(str(key)) == "sources"), []
    )
    if kinds is not None and [name_key(kind) for kind in class_names(kinds)] == ["off"]:
        for at in reversed(entries):
            del written[at]
    else:
        if not entries:
            written.append({"propagate": "auto"})
        entry = written[entries[0] if entries else -1]
        spelled = {name_key(str(key)): key for key in entry}
        if kinds is not None:
            entry[spelled["propagate"]] = ", ".join(class_names(kinds))
        if adapt is not None:
            entry[spelled.get("adapt", "adapt")] = adapt
    file.change({"sources": written or None})


def propagation_sources(
    workspace: Workspace, rows: pl.DataFrame, people: pl.DataFrame, training: Bools
) -> list[RowSource]:
    """A source for each `propagate` entry of the settings, seeded with people's training labels."""
    asked = [source for source in workspace.file.settings.sources if source.propagate]
    if not asked:
        return []
    apart = (gold_or_copy(rows, people["gold"]) | people["excluded"]).to_numpy()
    human = ClassNames(workspace.ontology()).numbers(people["human"], "A human label")
    seeds = np.where(training & ~apart, human, NO_CLASS)
    given = people.filter(seeds >= 0).select("id", "human").rows()
    sources = []
    for settings in asked:
        kinds = feature_kinds(settings, rows.columns)
        models = [settings.backbone or USUAL_MODELS[k] for k in kinds if k in USUAL_MODELS]
        revisions = [locate(model, workspace.root).revision for model in models]
        key = fingerprint(settings.model_dump(mode="json"), kinds, revisions, given)
        # They all spread the same labels, so they are not independent.
        card = SourceCard(
            settings.title,
            PROPAGATION,
            key,
            settings.family or PROPAGATION,
            next(iter(models), None),
        )
        answer = partial(_answer, workspace, settings, seeds, apart)
        sources.append(RowSource(card, answer, (), None))
    return sources


def _answer(
    workspace: Workspace,
    settings: SourceSettings,
    seeds: Ints,
    apart: Bools,
    rows: pl.DataFrame,
    progress: Progress,
) -> Answers:
    """A labelled row gets the vote of the other labels, so that the source's accuracy is known."""
    names, answers = workspace.ontology().names, Answers.abstaining(rows.height)
    if not _has_two_classes(seeds):
        remedy = "Label some rows" if workspace.file.settings.policy.learn else "Use --learn"
        answers.notes.append(
            f"{settings.title} abstains: it needs people's labels of two classes or more that are "
            f"not gold. {remedy}."
        )
        return answers
    placed = place_rows(workspace, settings, rows, apart, progress)
    seeds = seeds[placed.usable]
    if not _has_two_classes(seeds):
        raise LabelwrightError(
            f"{settings.title} has features for labelled rows of fewer than two classes. Check "
            "that the labels' ids are those of the rows."
        )
    groups = units(rows)[placed.usable]
    answers.shares = np.full((rows.height, len(names)), np.nan)
    answers.shares[placed.usable], fresh = _shares(
        workspace, settings, placed, seeds, groups, progress
    )
    answers.computed = np.full(rows.height, fresh)
    best = answers.shares.max(axis=1)
    voted = best >= settings.min_score
    answers.votes[voted] = answers.shares[voted].argmax(axis=1)
    unreached = np.flatnonzero(placed.usable)[np.isnan(best[placed.usable]) & (seeds < 0)]
    answers.details = dict.fromkeys(unreached.tolist(), "no label reaches it")
    if set(OF_IMAGES) & set(placed.kinds):
        for row in np.flatnonzero(~placed.usable & rows[IMAGE].is_not_null().to_numpy()).tolist():
            answers.fail(row, "its image cannot be read, or another of its features is missing")
    answers.findings = {"features": placed.kinds, "seeds": int((seeds >= 0).sum())}
    answers.findings |= {"adapted": settings.adapt, "neighbour_recall": placed.graph.recall}
    if len(unreached):
        answers.notes.append(
            f"No label reaches {len(unreached):,} rows, so {settings.title} abstains on them. "
            f"Label some of them, such as {listed(rows['id'].gather(unreached[:3]))}."
        )
    if absent := [names[number] for number in np.setdiff1d(np.arange(len(names)), seeds)]:
        answers.notes.append(
            f"{settings.title} has no label of {listed(absent)}, and may give such rows the class "
            "of their neighbours. Label a few."
        )
    return answers


def _shares(
    workspace: Workspace,
    settings: SourceSettings,
    placed: Placed,
    seeds: Ints,
    groups: Ints,
    progress: Progress,
) -> tuple[Floats, bool]:
    """(usable rows, K), and whether they had to be computed."""
    from labelwright.methods.propagation import propagate

    classes, at = len(workspace.ontology().names), np.flatnonzero(seeds >= 0)
    key = fingerprint(placed.key, classes, at.tolist(), seeds[at].tolist(), groups[at].tolist())
    slot = fingerprint(PROPAGATION, settings.title)
    if (stored := workspace.cache.get(slot, "shares")) and stored["key"] == key:
        return stored["shares"], False
    shares = propagate(placed.graph, seeds, classes, groups=groups, progress=progress).unaided
    workspace.cache.put(slot, "shares", {"shares": shares, "key": np.array(key)})
    return shares, True


def _has_two_classes(seeds: Ints) -> bool:
    return len(np.unique(seeds[seeds >= 0])) > 1
