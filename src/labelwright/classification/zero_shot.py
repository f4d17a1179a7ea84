"""The run step that fuses zero-shot scores with the votes and with people's answers."""

from dataclasses import asdict, dataclass

import numpy as np
import polars as pl

from labelwright.classification.contents import units
from labelwright.classification.labels import (
    NONE_OF_THESE,
    VOTES,
    as_labels,
    probability_columns,
)
from labelwright.classification.presence import UNKNOWN, is_multi_label, presence
from labelwright.classification.roles import Roles, gold_or_copy
from labelwright.classification.steps import RowDraft
from labelwright.classification.zero_shot_sources import (
    ENTAILMENT,
    SIGLIP,
    SIMILARITY,
    Opinion,
    ZeroShotModels,
)
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.class_names import NO_CLASS, ClassNames
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.items import fingerprint
from labelwright.core.manifest import HeldOutRows
from labelwright.methods.graphs import Graph, neighbour_graph, row_hashes
from labelwright.methods.intervals import ratio, unit_sums
from labelwright.methods.item_fusion import Fused, fuse
from labelwright.methods.zero_shot import NEIGHBOURS, Neighbourhood

# Beside an entailment model, an embedding's nearness to a tag says little of its presence.
_TAG_OF_SIMILARITY = 0.5
_FEWEST_TO_MEASURE = 5
# Where no model knows the names, only this much of a guess's confidence is kept, until there are
# so many answers a class, and in all.
_OF_A_GUESS, _ANSWERS_A_CLASS, _FEWEST_ANSWERS = 0.2, 3, 10


@dataclass(frozen=True)
class ZeroShotFusion:
    """The run step that replaces the label model's probabilities with those of every source."""

    models: ZeroShotModels
    rows: pl.DataFrame
    people: pl.DataFrame
    roles: Roles

    def run(self, draft: RowDraft) -> None:
        """Fuse the sources on the rows that a model could read, and record the weights."""
        opinions = {name: own for name, own in self.models.opinions.items() if own.scores}
        if not opinions:
            raise LabelwrightError(
                "No row has an image or text that can be read. Check the table's columns."
            )
        candidates, names = draft.candidates.read(0), draft.ontology.names
        seen = np.any([own.seen for own in opinions.values()], axis=0)
        apart = gold_or_copy(self.rows, self.people["gold"]).to_numpy()
        taught = self.roles.training & ~apart & seen
        shares = candidates.select(probability_columns(names)).to_numpy(writable=True)
        given = opinions, seen, shares[seen], taught[seen], _neighbourhood(draft, opinions, seen)
        none, unvoted = np.zeros(len(seen)), np.isnan(shares)
        if is_multi_label(draft.workspace):
            shares[seen] = self._tags(draft, *given)
        else:
            shares[seen], none[seen] = self._classes(draft, *given)
        if not any(own.scores and own.scores.knows_names for own in opinions.values()):
            self._doubt(draft, shares, unvoted, taught)
        labels = as_labels(shares, names).with_columns(score=pl.col("score") * pl.Series(1 - none))
        candidates = candidates.with_columns(
            *labels,
            origin=pl.when(pl.Series(seen)).then(pl.lit(VOTES)).otherwise("origin"),
            taught=pl.col("taught") | pl.Series(taught),
        )
        if not is_multi_label(draft.workspace):
            fits_none = pl.Series(NONE_OF_THESE, none >= max(draft.policy.accept, 0.5))
            candidates = candidates.with_columns(fits_none)
        draft.candidates.replace(0, candidates)
        draft.manifest["notes"] += [*self.models.notes, *_student_notes(opinions)]

    def _doubt(self, draft: RowDraft, shares: Floats, unvoted: Bools, taught: Bools) -> None:
        """Keep what rests on the names alone from being accepted, until answers have taught it."""
        people, names = self.people.filter(taught), draft.ontology.names
        if is_multi_label(draft.workspace):
            even, answered = 0.5, (presence(people, names, "human") != UNKNOWN).any(axis=1).sum()
        else:
            even, answered = 1 / len(names), people["human"].count()
        if (wanted := max(_ANSWERS_A_CLASS * len(names), _FEWEST_ANSWERS) - answered) > 0:
            shares[unvoted] = even + _OF_A_GUESS * (shares[unvoted] - even)
            draft.manifest["notes"].append(
                f"No model shows a sign of knowing {listed(names, 6)} in this data, so no guess "
                "from the names is accepted. Give each class a `description` in labelwright.yaml, "
                f"or answer {wanted} more with `labelwright review` and label again."
            )

    def _classes(
        self,
        draft: RowDraft,
        opinions: dict[str, Opinion],
        seen: Bools,
        votes: Floats,
        taught: Bools,
        near: Neighbourhood,
    ) -> tuple[Floats, Floats]:
        """Each class's probability, given that the row has one, and the chance that it has none."""
        people, count = self.people.filter(seen), len(draft.ontology.names)
        human = ClassNames(draft.ontology).numbers(people["human"], "A human label")
        answers = np.where(taught, np.where(people["none"], count, human), NO_CLASS)
        # Whoever voted for a class has said that the row is of one.
        votes = np.column_stack([votes, votes.min(axis=1)])
        groups = self._units(seen, near)
        fused = fuse(_ratios(opinions, seen), votes, answers, groups, near)
        draft.manifest["zero_shot"] = {
            "weights": fused.weights,
            "held_out": _held_out([fused], answers[:, None], groups),
        }
        named = fused.shares[:, :-1] + 1e-12
        named /= named.sum(axis=1, keepdims=True)
        if SIGLIP in self.models.sorts.values():
            # Votes have had their say, and an answered row keeps its held-out probabilities.
            free = np.isnan(votes[:, 0]) & (answers == NO_CLASS)
            named[free] = near.self_trained(named, np.where(answers < count, answers, NO_CLASS))[
                free
            ]
        return named, fused.shares[:, -1]

    def _tags(
        self,
        draft: RowDraft,
        opinions: dict[str, Opinion],
        seen: Bools,
        votes: Floats,
        taught: Bools,
        near: Neighbourhood,
    ) -> Floats:
        """Each class's own probability. It is fused apart, as present against absent."""
        human = presence(self.people.filter(seen), draft.ontology.names, "human")
        answers = np.where(taught[:, None] & (human != UNKNOWN), 1 - human, NO_CLASS)
        groups, sorts, odds = self._units(seen, near), self.models.sorts, {}
        for name, own in opinions.items():
            assert own.scores
            is_second = sorts[name] == SIMILARITY and ENTAILMENT in sorts.values()
            odds[name] = _on(seen, own, own.scores.tags) * (_TAG_OF_SIMILARITY if is_second else 1)
        fused = []
        for tag, voted in enumerate(votes.T):
            ratios = {name: own[:, [tag]] * [1, 0] for name, own in odds.items()}
            both = np.column_stack([voted, 1 - voted])
            fused.append(fuse(ratios, both, answers[:, tag], groups, near, is_tag=True))
            draft.progress("Learning each class", tag + 1, len(votes.T))
        means = pl.DataFrame([one.weights for one in fused], infer_schema_length=None).mean()
        draft.manifest["zero_shot"] = {
            "weights": {name: round(mean, 4) for name, mean in means.row(0, named=True).items()},
            "held_out": _held_out(fused, answers, groups),
        }
        return np.column_stack([one.shares[:, 0] for one in fused])

    def _units(self, seen: Bools, near: Neighbourhood) -> Ints:
        """A row's group, or else its copies, must not teach what it is tested on."""
        own = units(self.rows)[seen]
        return np.where(own < 0, own, near.graph.nodes.indices)


def _on(seen: Bools, opinion: Opinion, values: Floats) -> Floats:
    """One model's values on the rows that any has seen, with 0 where it saw nothing."""
    if len(values) == seen.sum():
        return values
    spread = np.zeros((seen.sum(), values.shape[1]), values.dtype)
    spread[opinion.seen[seen]] = values
    return spread


def _ratios(opinions: dict[str, Opinion], seen: Bools) -> dict[str, Floats]:
    """Each model's log-ratios between the classes, and one more source for "none of these".

    That takes the highest odds that any model gives, so that a model which cannot tell has no say.
    """
    classes = {name: _on(seen, own, own.log_shares()) for name, own in opinions.items()}
    pooled, odds = np.sum(list(classes.values()), axis=0), np.full(seen.sum(), -np.inf)
    for own in opinions.values():
        assert own.scores
        odds[own.seen[seen]] = np.maximum(odds[own.seen[seen]], own.scores.none)
    # Models that disagree leave less to every class, which is no sign of none.
    none = np.column_stack([0 * pooled, odds + np.logaddexp.reduce(pooled, axis=1)])
    ratios = {name: np.pad(own, [(0, 0), (0, 1)]) for name, own in classes.items()}
    return ratios | {"none of these": none}


def _neighbourhood(draft: RowDraft, opinions: dict[str, Opinion], seen: Bools) -> Neighbourhood:
    """The models' embeddings side by side, and their graph, which is kept for the next run."""
    distinct = {id(own.vectors): own for own in opinions.values()}.values()
    vectors = np.hstack([_on(seen, own, own.vectors) for own in distinct])
    key, cache = fingerprint(row_hashes(vectors).tolist(), NEIGHBOURS), draft.workspace.cache
    if (stored := cache.get("zero-shot", "graph")) and stored["key"] == key:
        return Neighbourhood(vectors, Graph.from_arrays(stored))
    graph = neighbour_graph(vectors - vectors.mean(axis=0), NEIGHBOURS, progress=draft.progress)
    cache.put("zero-shot", "graph", graph.arrays() | {"key": np.array(key)})
    return Neighbourhood(vectors, graph)


def _held_out(fused: list[Fused], answers: Ints, groups: Ints) -> HeldOutRows | None:
    """How well the answered rows are labelled: by accuracy, or for tags by F1. (N, fused)."""
    known = answers >= 0
    if (at := known.any(axis=1)).sum() < _FEWEST_TO_MEASURE:
        return None
    is_tags = fused[0].shares.shape[1] == 2

    def score(shares: list[Floats]) -> dict[str, float | None]:
        guesses = np.column_stack([own[at].argmax(axis=1) for own in shares])
        hits, totals = guesses == answers[at], known[at]
        if is_tags:
            hits, totals = (
                2 * (hits & (guesses == 0)),
                totals * (1 * (guesses == 0) + (answers[at] == 0)),
            )
        sums = unit_sums(np.column_stack([hits.sum(axis=1), totals.sum(axis=1)]), groups[at])
        return asdict(ratio(*sums.T))

    return {
        "rows": int(at.sum()),
        "measure": "F1" if is_tags else "accuracy",
        "with_answers": score([one.shares for one in fused]),
        "without_answers": score([one.unaided for one in fused]),
    }


def _student_notes(opinions: dict[str, Opinion]) -> list[str]:
    return [
        f"{name} was asked about {found['asked']:,} rows, and a student did the rest. It gives the "
        f"same class on {found['student_agreement']:.0%} of held-out rows. To ask about more, set "
        "`sample` on a `zero_shot` source."
        for name, own in opinions.items()
        if own.scores and "student_agreement" in (found := own.scores.findings)
    ]
