"""Zero-shot models for rows: each scores every class by its name, and keeps what it computes."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.arrays import Bools, Floats
from labelwright.core.ontology import ObjectClass, Ontology, name_key
from labelwright.methods.probability import softmax
from labelwright.methods.zero_shot import corrections, imitate, tells_apart
from labelwright.sources.rows.protocol import IMAGE
from labelwright.sources.siglip import Siglip, class_prompts

# An image is of none of the classes as far as it looks more like one of these.
_OTHER_THINGS = (
    *("a person", "an animal", "a plant", "food", "a vehicle", "a building", "a street", "a room"),
    *("furniture", "a landscape", "the sea", "sports", "clothing", "a machine", "a toy"),
    *("an electronic device", "a document", "a texture", "an object", "something"),
)
_CATCH_ALL = frozenset(
    ("other", "others", "none", "none of these", "none of the above", "neither", "something else")
)
_CODE = re.compile(r"(class|label|category|type|group|cluster|topic)?[\W_]*[a-z]?[\W_\d]*")
# Images that hardly differ are plainly of one class if it leads the next, and other things, so far.
_PLAIN_LEADS = (2.5, -0.5)
# SigLIP's log-odds for "none of these" rise with the lead of another thing over the best class,
# and as that class's own logit falls.
_LEAD_OF_NONE, _FAINT, _OF_FAINTNESS = 3.0, -8.5, 0.5
# Its log-odds for a tag: a line on the tag's logit, less half of the other things' mean.
_TAG_SLOPE, _TAG_OFFSET = 0.9, 2.0
# The factors that turn an entailment model's log-odds, and a cosine, into evidence.
_OF_ENTAILMENT, _OF_COSINE = 0.6, 12.0
# A text is as likely of no class as of one where its best log-odds of entailment are these.
_UNENTAILED = -5.5
UNLIKELY = -4.5
"""The log-odds of "none of these" from a model that cannot tell. Answers can overcome them."""
# The slow model is asked about this many rows, or this share of them up to the most.
_LEAST_ASKED, _SHARE_ASKED, _MOST_ASKED = 500, 0.1, 3_000
# Of more classes than this, it is asked about those that a row's embedding is nearest to.
_MOST_CLASSES_ASKED = 8
# The student gives a class at least this part of an equal share.
_LEAST_GUESSED = 0.08


@dataclass(frozen=True)
class Scores:
    """What one zero-shot model makes of N rows and K classes."""

    logits: Floats
    """(N, K) less the model's bias between classes. Only their differences count."""
    tags: Floats
    """(N, K) the log-odds that each class is present, whatever the others."""
    none: Floats
    """(N,) the log-odds that a row is of no class."""
    knows_names: bool
    """Whether the model shows a sign of knowing what the classes' names mean."""
    findings: dict[str, Any] = field(default_factory=dict)


def is_catch_all(entry: ObjectClass) -> bool:
    """Whether a class, such as `other`, stands for whatever the rest leave."""
    return name_key(entry.name) in _CATCH_ALL and not (entry.prompts or entry.description)


def image_scores(model: Siglip, vectors: Floats, ontology: Ontology) -> Scores:
    """SigLIP's scores for the images with these embeddings."""
    classes = ontology.targets
    named = {name_key(phrase).removesuffix("s") for one in classes for phrase in one.phrases}
    things = [thing for thing in _OTHER_THINGS if thing.split()[-1].removesuffix("s") not in named]
    prompts = [class_prompts(one, ontology, bare_too=True) for one in classes]
    texts = model.class_vectors([*prompts, *([f"a photo of {thing}."] for thing in things)])
    logits, others = np.hsplit((vectors @ texts.T).astype(float) + model.bias, [len(classes)])
    catch_all = np.array([is_catch_all(one) for one in classes])
    logits[:, catch_all] = others.max(axis=1, keepdims=True)
    best = logits.max(axis=1)
    none = others.max(axis=1) - best - _LEAD_OF_NONE + _OF_FAINTNESS * (_FAINT - best)
    tags = _TAG_SLOPE * (logits - others.mean(axis=1, keepdims=True) / 2) + _TAG_OFFSET
    none = np.full(len(best), UNLIKELY) if catch_all.any() else none
    named_texts, other_texts = np.split(texts, [len(classes)])
    leads = best - np.sort(logits)[:, -2:][:, 0], best - others.max(axis=1)
    is_plain = bool((np.median(leads, axis=1) >= _PLAIN_LEADS).all())
    knows = is_plain or tells_apart(vectors, named_texts[~catch_all], other_texts)
    return Scores(logits + corrections(logits), tags, none, knows, {"reads": IMAGE})


def _are_words(classes: Sequence[ObjectClass]) -> bool:
    """Whether most classes are more than codes, such as `B` or `class_3`."""
    named = [meaning(one).lower() for one in classes if not is_catch_all(one)]
    return 2 * sum(not _CODE.fullmatch(words) for words in named) >= len(named)


def meaning(entry: ObjectClass) -> str:
    """A class in words: its prompts or name, and its description."""
    name = " or ".join(entry.phrases)
    return f"{name}: {entry.description.rstrip('.')}" if entry.description else name


def hypothesis(entry: ObjectClass) -> str:
    """The sentence that a text of this class should entail."""
    return f"This example is {meaning(entry)}."


def similarity_scores(vectors: Floats, meanings: Floats, classes: Sequence[ObjectClass]) -> Scores:
    """Scores from the cosines between rows' embeddings and those of the classes' `meaning`."""
    # Some encoders crowd all texts into a narrow cone, in which small differences say as much.
    width = max(1 - float((vectors.mean(axis=0) ** 2).sum()), 0.2) if len(vectors) > 9 else 1.0
    logits = (vectors @ meanings.T).astype(float) * _OF_COSINE / width
    catch_all = np.array([is_catch_all(one) for one in classes])
    if not catch_all.all():
        logits[:, catch_all] = np.quantile(logits[:, ~catch_all].max(axis=1), 0.3)
    tags, none = logits - logits.mean() - 1, np.full(len(logits), UNLIKELY)
    return Scores(logits + corrections(logits), tags, none, _are_words(classes))


def sample_of(texts: pl.Series, size: int | None) -> Bools:
    """The rows to ask a slow model about, chosen by their text.

    So a row that was left out stays out when the table grows, and copies are asked once.
    """
    draws = np.array([zlib.crc32(text.encode()) for text in texts]) / 2**32
    distinct = np.unique(draws)
    usual = np.clip((distinct < _SHARE_ASKED).sum(), _LEAST_ASKED, _MOST_ASKED)
    last = distinct[: size or usual][-1]
    return (draws <= last) & texts.is_first_distinct().to_numpy()


def shortlist(similar: Scores, classes: Sequence[ObjectClass]) -> Bools:
    """The classes to ask a slow model about, for each row. -> (N, K)."""
    named = np.array([not is_catch_all(one) for one in classes])
    cosines = np.where(named, similar.tags, -np.inf)
    least = np.sort(cosines, axis=1)[:, -min(_MOST_CLASSES_ASKED, len(classes))]
    return named & (cosines >= least[:, None])


def entailment_scores(
    odds: Floats, asked: Bools, vectors: Floats, classes: Sequence[ObjectClass]
) -> Scores:
    """Scores from an entailment model's (N, K) log-odds, which are NaN where it wasn't asked.

    A student on the embeddings guesses them for the rows that were not `asked`.
    """
    given, odds = odds[asked].astype(float), odds.astype(float)
    # A class that missed the shortlist is as unlikely as the row's least.
    given = np.where(np.isnan(given), np.nanmin(given, axis=1, keepdims=True), given)
    given[:, [is_catch_all(one) for one in classes]] = -2
    findings: dict[str, Any] = {"asked": int(asked.sum())}
    own = _OF_ENTAILMENT * given
    own += corrections(own)
    logits = own
    if not asked.all():
        # The student learns probabilities, as it matters little how far out a sure row lies.
        odds, shares = imitate(vectors, asked, given), imitate(vectors, asked, softmax(own))
        agrees = shares[asked].argmax(axis=1) == own.argmax(axis=1)
        findings["student_agreement"] = round(float(agrees.mean()), 4)
        logits = np.log(shares.clip(_LEAST_GUESSED / len(classes)))
    odds[asked], logits[asked] = given, own
    none = _OF_ENTAILMENT * (_UNENTAILED - odds.max(axis=1))
    if any(map(is_catch_all, classes)) or not _understands(given):
        none[:] = UNLIKELY
    return Scores(logits, _OF_ENTAILMENT * odds, none, _are_words(classes), findings)


def _understands(odds: Floats) -> bool:
    """Whether a text that entails no class is of none.

    Not if some class is hardly ever entailed, nor for a pair such as `spam` and `ham`, of which
    one often means only "not the other".
    """
    classes = odds.shape[1]
    return classes > 2 and bool(((odds > 0).mean(axis=0) >= 0.1 / classes).all())
