"""Trained classifiers as sources: scikit-learn's, and those of transformers."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.class_names import ClassNames, label_key
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.core.row_sources import SourceSettings
from labelwright.sources.checkpoint import locate
from labelwright.sources.loading import Lazy, library_versions
from labelwright.sources.protocol import Runtime
from labelwright.sources.rows.code_fingerprint import code_fingerprint
from labelwright.sources.rows.functions import describe_error
from labelwright.sources.rows.networks import Network, joined_text
from labelwright.sources.rows.protocol import (
    ABSTAINED,
    FAILED,
    GROUP,
    IMAGE,
    IMAGE_ID,
    TEXT,
    Answers,
    RowSource,
    SourceCard,
    find_columns,
    vote_shape,
)

_ESTIMATOR_ROWS, _NETWORK_ROWS = 10_000, 16


def estimator_source(
    given: Any, settings: SourceSettings, classes: ClassNames, columns: list[str], folder: Path
) -> RowSource:
    """A source that votes with a scikit-learn classifier.

    `given` is a fitted classifier, or a function that returns one when a row needs it.
    """
    where = f"The classifier {settings.title}"
    fields = [column for column in columns if column not in ("id", GROUP, IMAGE, IMAGE_ID)]
    read, shape = find_columns(settings.column or fields, columns, where), vote_shape(classes)

    @cache
    def fitted() -> tuple[Any, list[int]]:
        try:
            model = given if hasattr(given, "predict") else given()
            own = [str(label) for label in model.classes_]
        except Exception as error:  # Whatever the user's code raises.
            raise LabelwrightError(
                f"{where} is not a fitted classifier ({describe_error(error, given)}). "
                "Give one with `predict` and `classes_`, or a function that returns one."
            ) from error
        return model, _translation(own, settings, classes)

    def predicted(rows: pl.DataFrame) -> Answers:
        model, numbers = fitted()
        inputs: Any
        if hasattr(model, "feature_names_in_"):
            names = [str(name) for name in model.feature_names_in_]
            found = find_columns(names, rows.columns, where)
            inputs = rows.select(pl.col(c).alias(n) for c, n in zip(found, names, strict=True))
        elif TEXT in read and not settings.column:
            inputs = joined_text(rows, [TEXT])
        elif all(rows[column].dtype.is_numeric() for column in read):
            inputs = rows.select(read).to_numpy()
        else:
            inputs = joined_text(rows, read)
        if shape and len(np.shape(model.predict(inputs[:1]))) == 2:
            shares = (model.predict_proba if settings.min_score else model.predict)(inputs)
            return _on_each_class(shares, numbers, classes, settings.min_score)
        if settings.min_score:
            answers = _from_probabilities(model.predict_proba(inputs), numbers, settings.min_score)
        else:
            by_label = dict(zip(model.classes_, numbers, strict=True))
            answers = Answers(np.array([by_label[one] for one in model.predict(inputs)], np.int32))
        if shape:
            padding = ((0, 0), (0, shape[0] - 1))
            answers.votes = np.pad(answers.votes[:, None], padding, constant_values=FAILED)
        return answers

    def answer(rows: pl.DataFrame, progress: Progress) -> Answers:
        return _halving(predicted, rows, shape)

    code = code_fingerprint(given, folder)
    key = fingerprint(code, settings.map, settings.min_score, settings.column, classes.spellings)
    card = SourceCard(settings.title, "classifier", key, settings.family)
    return RowSource(card, answer, read, _ESTIMATOR_ROWS, shape)


def network_source(
    settings: SourceSettings, classes: ClassNames, columns: list[str], root: Path, runtime: Runtime
) -> RowSource:
    """A source that votes with a transformers classifier of text or images."""
    if Path(str(settings.classifier)).suffix in (".pkl", ".pickle", ".joblib", ".pt", ".bin"):
        raise LabelwrightError(
            f"{settings.classifier} is a pickle, which can run any code and is never loaded. "
            "Name a function that returns the classifier, as in `classifier: models.py:load`."
        )
    checkpoint = locate(str(settings.classifier), root)
    sees_images = (checkpoint.folder / "preprocessor_config.json").exists()
    wanted = (IMAGE,) if sees_images else settings.column or (TEXT,)
    read = find_columns(wanted, columns, f"The classifier {settings.title}")
    own = checkpoint.config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    numbers = _translation([own[key] for key in sorted(own, key=int)], settings, classes)
    auto_class = f"AutoModelFor{'Image' if sees_images else 'Sequence'}Classification"
    network = Lazy(checkpoint, lambda: Network.load(auto_class, checkpoint, runtime, sees_images))

    is_multi = checkpoint.config.get("problem_type") == "multi_label_classification"
    shape = vote_shape(classes) * is_multi

    def answer(rows: pl.DataFrame, progress: Progress) -> Answers:
        answers = Answers.abstaining(rows.height, *shape)
        inputs, seen, faults = network().inputs(rows, read)
        if seen and shape:
            shares = network().model(**inputs).logits.sigmoid().cpu().numpy()
            answers.votes[seen] = _on_each_class(shares, numbers, classes, settings.min_score).votes
        elif seen:
            shares = network().model(**inputs).logits.softmax(-1).cpu().numpy()
            answers.votes[seen] = _from_probabilities(shares, numbers, settings.min_score).votes
        for row, fault in faults.items():
            answers.fail(row, fault)
        return answers

    versions = library_versions("transformers")
    key = fingerprint(checkpoint.revision, numbers, settings.min_score, read, versions, *shape)
    family = settings.family or checkpoint.name
    card = SourceCard(settings.title, "classifier", key, family, checkpoint.name)
    return RowSource(card, answer, (IMAGE_ID,) if sees_images else read, _NETWORK_ROWS, shape)


def _translation(own: Sequence[str], settings: SourceSettings, classes: ClassNames) -> list[int]:
    """Our number for each of its classes. Where we have none, it abstains."""
    where = f"The classifier {settings.title}"
    if stray := set(map(label_key, settings.map)) - set(map(label_key, own)):
        raise LabelwrightError(f"{where} has no class {min(stray)!r}. Map one of: {listed(own)}.")
    mapped = {label_key(old): classes.number(new, where) for old, new in settings.map.items()}
    numbers = [mapped.get(label_key(label), classes.find(label)) for label in own]
    if all(number is None for number in numbers):
        raise LabelwrightError(
            f"{where} answers {listed(own)}, and the classes are {listed(classes.names)}. "
            f"Say which is which, as in `map: {{{own[0]}: {classes.names[0]}}}`."
        )
    return [ABSTAINED if number is None else number for number in numbers]


def _from_probabilities(shares: Any, numbers: list[int], least: float) -> Answers:
    shares = np.asarray(shares, float)
    votes = np.array(numbers, np.int32)[shares.argmax(axis=1)]
    answers = Answers(np.where(shares.max(axis=1) >= least, votes, ABSTAINED).astype(np.int32))
    for row in np.flatnonzero(~np.isfinite(shares).all(axis=1)):
        answers.fail(int(row), "its probabilities are missing or not finite")
    return answers


def _on_each_class(shares: Any, numbers: list[int], classes: ClassNames, least: float) -> Answers:
    """A multi-label classifier's votes. Of those mapped to one class, the likeliest counts."""
    shares = np.asarray(shares.toarray() if hasattr(shares, "toarray") else shares, float)
    answers = Answers.abstaining(len(shares), len(classes.names))
    for place in set(numbers) & set(range(len(classes.names))):
        share = shares[:, np.equal(numbers, place)].max(axis=1)
        votes = np.where(share > 0.5, place, classes.absent(place))
        answers.votes[:, place] = np.where(np.maximum(share, 1 - share) >= least, votes, ABSTAINED)
    return answers


def _halving(
    predict: Callable[[pl.DataFrame], Answers], rows: pl.DataFrame, shape: tuple[int, ...]
) -> Answers:
    """One row that a classifier cannot take must not fail its whole batch."""
    try:
        return predict(rows)
    except LabelwrightError:
        raise
    except Exception as error:  # Whatever the user's model raises.
        reason = describe_error(error)
    answers, middle = Answers.abstaining(rows.height, *shape), rows.height // 2
    if not middle:
        answers.fail(0, reason)
        return answers
    for start, part in ((0, rows[:middle]), (middle, rows[middle:])):
        found = _halving(predict, part, shape)
        answers.votes[start : start + part.height] = found.votes
        answers.details |= {start + row: detail for row, detail in found.details.items()}
    return answers
