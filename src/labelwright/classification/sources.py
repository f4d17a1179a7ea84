"""The sources that the settings name, and those that a Python caller hands over."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from labelwright.classification.former_classes import EveryClass, SignedClasses
from labelwright.classification.presence import NOT, is_multi_label
from labelwright.core.class_names import ClassNames
from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import ObjectClass
from labelwright.core.progress import Progress
from labelwright.core.row_sources import Rule, SourceSettings, rule
from labelwright.pipeline.devices import runtime_of
from labelwright.sources.rows.classifiers import estimator_source, network_source
from labelwright.sources.rows.functions import UserCode, function_source
from labelwright.sources.rows.language_model import LanguageModel
from labelwright.sources.rows.patterns import pattern_source
from labelwright.sources.rows.protocol import Answers, RowSource
from labelwright.store.replies import Replies
from labelwright.store.workspace import Workspace

Given = Iterable[Any] | Mapping[str, Any]
"""Functions and fitted classifiers, as a list or by name."""


def row_sources(workspace: Workspace, columns: list[str], given: Given = ()) -> list[RowSource]:
    """The sources of votes that the settings name, then those that the caller gave."""
    ontology, root = workspace.ontology(), workspace.root
    classes = (SignedClasses if is_multi_label(workspace) else EveryClass)(workspace)
    code = UserCode(root)
    runtime = cache(lambda: runtime_of(workspace))
    sources = []
    for settings in workspace.file.settings.sources:
        _check_suits(settings, classes)
        if settings.python:
            rules, folder = code.rules(settings.python)
            if settings.name and len(rules) == 1:
                rules = [replace(rules[0], name=settings.name)]
            sources += [
                function_source(r, classes, columns, folder, settings.family, settings.exhaustive)
                for r in rules
            ]
        elif settings.classifier and ".py:" in settings.classifier:
            model, folder = code.named(settings.classifier)
            sources.append(estimator_source(model, settings, classes, columns, folder))
        elif settings.classifier:
            sources.append(network_source(settings, classes, columns, root, runtime()))
        elif settings.language_model:
            replies = Replies(workspace.connection)
            judge = partial(
                LanguageModel,
                settings,
                columns=columns,
                replies=replies,
                root=root,
                runtime=runtime(),
            )
            if classes.multi_label:
                sources += [_asking_about(entry, judge, classes) for entry in ontology.targets]
            else:
                sources.append(judge(ontology.targets).source())
        elif not (settings.features or settings.propagate or settings.zero_shot):
            sources.append(pattern_source(settings, classes, columns, root))
    named = given.items() if isinstance(given, Mapping) else ((None, thing) for thing in given)
    return sources + [_given(name, thing, classes, columns, root) for name, thing in named]


def _check_suits(settings: SourceSettings, classes: ClassNames) -> None:
    if settings.exhaustive and not classes.multi_label:
        raise LabelwrightError(
            f"{settings.title} is `exhaustive`, which is for multi-label rows. Take that out, or "
            "add --multi-label."
        )
    if settings.propagate and classes.multi_label:
        raise LabelwrightError(
            "Propagation spreads one class a row, and this project is multi-label. Add "
            "`--propagate off`, and learn from people's labels with --classify or `train`."
        )


def _asking_about(
    entry: ObjectClass, judge: Callable[[list[ObjectClass]], LanguageModel], classes: ClassNames
) -> RowSource:
    """A language model that chooses between one class and its absence."""
    options = [entry, ObjectClass(name=NOT + entry.name)]
    source, number = judge(options).source(), classes.names.index(entry.name)

    def answer(rows: pl.DataFrame, progress: Progress) -> Answers:
        # Made afresh, so that its spending cap counts what the other classes have cost.
        answers = judge(options).source().answer(rows, progress)
        votes = np.where(answers.votes == 0, number, classes.absent(number))
        return replace(answers, votes=np.where(answers.votes < 0, answers.votes, votes))

    card = replace(source.card, name=f"{source.card.name}: {entry.name}")
    return replace(source, card=card, answer=answer)


def check_names(names: Iterable[str]) -> None:
    """Raise an error if two sources have one name."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise LabelwrightError(f"Two sources are named {repeated[0]!r}. Give one another `name`.")


def _given(
    name: str | None, thing: Any, classes: ClassNames, columns: list[str], root: Path
) -> RowSource:
    if hasattr(thing, "predict"):
        settings = SourceSettings(classifier=name or type(thing).__name__)
        return estimator_source(thing, settings, classes, columns, root)
    if not callable(thing):
        raise LabelwrightError(
            f"A {type(thing).__name__} cannot be a source. Give a function or a fitted classifier."
        )
    marked = thing if isinstance(thing, Rule) else rule(thing)
    return function_source(replace(marked, name=name or marked.name), classes, columns, root)
