"""Zero-shot models as sources of votes. Each also keeps its scores, for the fusion."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from labelwright.classification.features import (
    SENTENCE_ENCODER,
    siglip_of,
    siglip_vectors,
    zero_shot_runtime,
)
from labelwright.classification.presence import is_multi_label
from labelwright.core.arrays import Bools, Floats
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.core.row_sources import ZERO_SHOT, SourceSettings
from labelwright.methods.probability import sigmoid, softmax
from labelwright.pipeline.devices import runtime_of
from labelwright.sources.checkpoint import Checkpoint, locate
from labelwright.sources.rows import zero_shot
from labelwright.sources.rows.embeddings import embed_new
from labelwright.sources.rows.entailment import (
    DEFAULT_ENTAILMENT,
    entailment_odds,
    is_entailment_model,
)
from labelwright.sources.rows.networks import joined_text
from labelwright.sources.rows.protocol import (
    ABSTAINED,
    GROUP,
    IMAGE,
    IMAGE_ID,
    TEXT,
    Answers,
    RowSource,
    SourceCard,
    find_columns,
)
from labelwright.sources.siglip import DEFAULT_SIGLIP
from labelwright.store.workspace import Workspace

SIGLIP, ENTAILMENT, SIMILARITY = "siglip", "entailment", "similarity"
"""The sorts of model, which are also the sources' default names."""
# No model is so sure that an answer or a crowd could not overrule it.
_LEAST_SHARE = 1e-5
# A source abstains where its likeliest class is under this, and its detail lists this many.
_SURE_ENOUGH, _CLASSES_LISTED, _LEAST_LISTED = 0.5, 3, 0.02


@dataclass(frozen=True)
class Opinion:
    """One model's view of the rows that it could read."""

    seen: Bools
    """(N,) which those are."""
    vectors: Floats
    """(seen, D) their embeddings."""
    computed: Bools
    """(seen,) those that took new work."""
    scores: zero_shot.Scores | None
    """None if it could read no row."""
    faults: dict[int, str] = field(default_factory=dict)
    """By row: why its image could not be read."""

    def log_shares(self) -> Floats:
        """The log-probability of each class, if a row has one. -> (seen, K)."""
        assert self.scores
        return np.log(softmax(self.scores.logits) + _LEAST_SHARE)


@dataclass
class ZeroShotModels:
    """The zero-shot models that the settings ask for, and their opinions once they have voted."""

    workspace: Workspace
    sources: list[RowSource] = field(default_factory=list)
    opinions: dict[str, Opinion] = field(default_factory=dict)
    sorts: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _encoder: str = SENTENCE_ENCODER
    _similarities: dict[tuple[str, ...], Opinion] = field(default_factory=dict)

    @classmethod
    def of(cls, workspace: Workspace, rows: pl.DataFrame) -> "ZeroShotModels":
        """Those under `sources`; with none there, the default ones if `classify` is on."""
        settings, models = workspace.file.settings, cls(workspace)
        asked = [source for source in settings.sources if source.zero_shot]
        if settings.classify and not asked:
            usual = [DEFAULT_SIGLIP] if IMAGE in rows else [DEFAULT_ENTAILMENT, SENTENCE_ENCODER]
            if IMAGE not in rows:
                _text_columns(rows)  # A table with no text is refused before any download.
            asked = [SourceSettings(zero_shot=model) for model in usual]
        for source in asked:
            models._add(source, locate(str(source.zero_shot), workspace.root), rows)
        return models

    def _add(self, settings: SourceSettings, checkpoint: Checkpoint, rows: pl.DataFrame) -> None:
        sort = ENTAILMENT if is_entailment_model(checkpoint) else SIMILARITY
        sort = SIGLIP if checkpoint.model_type.startswith("siglip") else sort
        name, ontology = settings.name or sort, self.workspace.ontology()
        if all(map(zero_shot.is_catch_all, ontology.targets)):
            raise LabelwrightError("No class has a name that a model can look for. Name one.")
        if sort == SIGLIP:
            columns = find_columns([IMAGE], rows.columns, name)
        elif settings.column:
            columns = find_columns(settings.column, rows.columns, name)
        elif (columns := _text_columns(rows)) != (TEXT,) and not self.notes:
            self.notes.append(
                f"The column {columns[0]!r} was read as the text. For another, add the table "
                "again with --text-column."
            )
        if sort == SIMILARITY:
            self._encoder = checkpoint.name
        words = [(zero_shot.meaning(one), ontology.lineage(one.name)) for one in ontology.targets]
        key = fingerprint(checkpoint.revision, words, columns, settings.sample)
        card = SourceCard(name, ZERO_SHOT, key, settings.family, checkpoint.name)
        answer = partial(self._answer, name, checkpoint, columns, settings.sample)
        shape = (len(words),) * is_multi_label(self.workspace)
        self.sorts[name] = sort
        self.sources.append(RowSource(card, answer, columns, None, shape))

    def _answer(
        self,
        name: str,
        checkpoint: Checkpoint,
        columns: tuple[str, ...],
        sample: int | None,
        rows: pl.DataFrame,
        progress: Progress,
    ) -> Answers:
        if self.sorts[name] == SIGLIP:
            opinion = _of_images(self.workspace, checkpoint, rows, progress)
        elif self.sorts[name] == SIMILARITY:
            opinion = self._of_similarity(checkpoint.name, columns, rows, progress)
        else:
            similar = self._of_similarity(self._encoder, columns, rows, progress)
            texts = _texts(rows, columns).filter(similar.seen)
            opinion = _of_entailment(self.workspace, checkpoint, texts, similar, sample, progress)
        self.opinions[name] = opinion
        answers = _votes(opinion, self.workspace.ontology().names, is_multi_label(self.workspace))
        for row, reason in opinion.faults.items():
            answers.fail(row, reason)
        return answers

    def _of_similarity(
        self, model: str, columns: tuple[str, ...], rows: pl.DataFrame, progress: Progress
    ) -> Opinion:
        """The entailment model's student reads the same embeddings, which are computed once."""
        if (key := (model, *columns)) in self._similarities:
            return self._similarities[key]
        workspace, texts = self.workspace, _texts(rows, columns)
        classes, seen = workspace.ontology().targets, (texts[TEXT] != "").to_numpy()
        if not seen.any():
            return Opinion(seen, np.empty((0, 0)), seen[:0], None)
        # With the classes in the same call, the model is loaded once at most.
        meanings = pl.DataFrame({TEXT: list(map(zero_shot.meaning, classes))})
        given = locate(model, workspace.root), False, workspace.cache, runtime_of(workspace)
        vectors, new = embed_new(meanings.vstack(texts.filter(seen)), *given, progress)
        of_classes, vectors = np.split(vectors, [len(classes)])
        scores = zero_shot.similarity_scores(vectors, of_classes, classes)
        self._similarities[key] = Opinion(seen, vectors, new[len(classes) :], scores)
        return self._similarities[key]


def _of_images(
    workspace: Workspace,
    checkpoint: Checkpoint,
    rows: pl.DataFrame,
    progress: Progress,
) -> Opinion:
    model = siglip_of(workspace, checkpoint)
    values, computed, faults = siglip_vectors(workspace, model, rows, progress)
    seen = ~np.isnan(values[:, 0])
    vectors = values[seen]
    scores = zero_shot.image_scores(model, vectors, workspace.ontology()) if seen.any() else None
    return Opinion(seen, vectors, computed[seen], scores, faults)


def _of_entailment(
    workspace: Workspace,
    checkpoint: Checkpoint,
    texts: pl.DataFrame,
    similar: Opinion,
    sample: int | None,
    progress: Progress,
) -> Opinion:
    if similar.scores is None:
        return similar
    classes, asked = workspace.ontology().targets, zero_shot.sample_of(texts[TEXT], sample)
    wanted = zero_shot.shortlist(similar.scores, classes) & asked[:, None]
    hypotheses = list(map(zero_shot.hypothesis, classes))
    given = checkpoint, workspace.cache, zero_shot_runtime(workspace), progress
    odds, new = entailment_odds(texts, hypotheses, wanted, *given)
    # A copy takes the scores of the first row with its text.
    first = texts.with_row_index().select(pl.col("index").first().over(TEXT)).to_series().to_numpy()
    distinct, place = np.unique(first, return_inverse=True)
    found = zero_shot.entailment_scores(
        odds[distinct], asked[distinct], similar.vectors[distinct], classes
    )
    scores = replace(
        found, logits=found.logits[place], tags=found.tags[place], none=found.none[place]
    )
    return replace(similar, computed=new | similar.computed, scores=scores)


def _texts(rows: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    return pl.Series(TEXT, joined_text(rows, columns), pl.String).str.strip_chars().to_frame()


def _text_columns(rows: pl.DataFrame) -> tuple[str, ...]:
    """The `text` column, or else the one with the most words."""
    if TEXT in rows:
        return (TEXT,)
    cells = rows.drop("id", "split", GROUP, IMAGE, IMAGE_ID, strict=False)
    words = {
        column.name: int(column.str.count_matches(r"\p{L}{2,}").sum())
        for column in cells.select(pl.selectors.string())
    }
    if not any(words.values()):
        raise LabelwrightError(
            f"--classify reads images or text, and the rows have only: {listed(rows.columns)}. "
            "Add the table again with --text-column or --image-column."
        )
    return (max(words, key=words.__getitem__),)


def _votes(opinion: Opinion, names: list[str], as_tags: bool) -> Answers:
    """A model's own vote on each row, with its likeliest classes as the detail."""
    answers = Answers.abstaining(len(opinion.seen), *[len(names)] * as_tags)
    at = np.flatnonzero(opinion.seen)
    answers.computed = np.zeros(len(opinion.seen), bool)
    answers.computed[at] = opinion.computed
    answers.details = dict.fromkeys(np.flatnonzero(~opinion.seen).tolist(), "nothing to read")
    if opinion.scores is None:
        return answers
    if as_tags:
        shares, classes = sigmoid(opinion.scores.tags), np.arange(len(names))
        # A vote that a class is absent is numbered after the classes and the removed ones.
        answers.votes[at] = np.where(shares > 0.5, classes, classes + len(names) + 1)
    else:
        none = sigmoid(opinion.scores.none)[:, None]
        shares = np.hstack([np.exp(opinion.log_shares()) * (1 - none), none])
        is_sure = shares[:, :-1].max(axis=1) >= _SURE_ENOUGH
        answers.votes[at] = np.where(is_sure, shares.argmax(axis=1), ABSTAINED)
    words, best = [*names, "none of these"], np.argsort(-shares, axis=1)[:, :_CLASSES_LISTED]
    likeliest = zip(best.tolist(), np.take_along_axis(shares, best, 1).tolist(), strict=True)
    for row, (places, own) in zip(at.tolist(), likeliest, strict=True):
        pairs = zip(places, own, strict=True)
        told = ", ".join(
            f"{words[place]} {share:.2f}" for place, share in pairs if share >= _LEAST_LISTED
        )
        answers.details[row] = told or "no class is likely"
    answers.findings = {**opinion.scores.findings, "accuracy": None}
    return answers
