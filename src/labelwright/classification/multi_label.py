"""The steps of a multi-label run, which weighs the votes on each class apart, and its rules."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from labelwright.classification import diagnostics
from labelwright.classification.labels import (
    FAILED,
    UNLABELLED,
    VOTES,
    as_labels,
    probability_columns,
    settled,
)
from labelwright.classification.presence import (
    ABSENT,
    NOT,
    PRESENT,
    UNKNOWN,
    presence,
    presence_columns,
)
from labelwright.classification.steps import (
    FillGaps,
    RowDecider,
    RowDraft,
    WeakSupervision,
    certificate_note,
    similarity_of,
    without_zero_shot,
)
from labelwright.classification.voting import Poll
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import listed
from labelwright.core.row_sources import ZERO_SHOT
from labelwright.methods.certification import certify
from labelwright.sources.rows.protocol import IMAGE

if TYPE_CHECKING:
    from labelwright.methods.label_models import LabelModel

_SIDES = ["absent", "present"]
# Where no overlap can measure them, these stand until people's labels do: how often a class's
# only source is right, and how often a class is present where its rules did not find it.
_LONE_ACCURACY, _NOT_FOUND = 0.85, 0.1
_WORTH_IN_LABELS = 10


@dataclass(frozen=True)
class PerClassSupervision(WeakSupervision):
    """The run step that gathers the votes, and fits a label model to those on each class.

    A class's probability is null on a row where no source voted on that class.
    """

    def _combine(self, draft: RowDraft, poll: Poll) -> None:
        from labelwright.methods.label_models import LabelModel

        rows, names, notes = self.rows, draft.ontology.names, draft.manifest["notes"]
        cast = without_zero_shot(poll)
        voted, claims = poll.rows_in(cast.claims), _by_class(cast, len(names))
        taught = self.roles.training & voted
        human = np.where(taught[:, None], presence(self.people, names, "human"), UNKNOWN)
        shares = np.full((rows.height, len(names)), np.nan)
        models: dict[int, LabelModel] = {}
        fitted, similarity = self._fitted(voted, notes), None
        if voted.any():
            similarity = similarity_of(draft.workspace, rows, voted, fitted, draft.progress)
        exhaustive = {source.card.name for source in self.sources if source.exhaustive}
        searchers = [at for at, card in enumerate(poll.cards) if card.name in exhaustive]
        is_silence = pl.col("source").is_in(searchers) & (pl.col("class") == ABSENT)
        for (place,), part in claims.partition_by("about", as_dict=True).items():
            # Rules that each find some of a class must not vote one another down.
            own = replace(poll, claims=part.filter(~is_silence).drop("about"))
            on_class = own.rows_in(own.claims)
            not_found = own.rows_in(part) & ~on_class
            shares[not_found, place] = _share(human[not_found, place], _NOT_FOUND)
            if own.claims["source"].n_unique() == 1 and own.claims["class"].n_unique() == 2:
                for side, usual in ((PRESENT, _LONE_ACCURACY), (ABSENT, 1 - _LONE_ACCURACY)):
                    said = own.rows_in(own.claims.filter(pl.col("class") == side))
                    shares[said, place] = _share(human[said, place], usual)
                continue
            if not on_class.any():
                continue
            models[place] = model = LabelModel(len(_SIDES)).fit(
                own.votes(fitted),
                np.where(on_class, human[:, place], UNKNOWN)[fitted],
                features=similarity.matrix[fitted] if similarity else None,
                families=[card.family for card in poll.cards],
            )
            shares[on_class, place] = model.predict_proba(own.votes(on_class))[:, 1]
            if similarity and (alike := on_class & similarity.described).any():
                near = model.predict_proba(own.votes(alike), features=similarity.matrix[alike])
                shares[alike, place] = near[:, 1]
        columns = as_labels(shares, names).with_columns(
            rows["id"],
            *(pl.lit(False).alias(column) for column in presence_columns(names, "guessed")),
            origin=pl.when(pl.lit(pl.Series(voted))).then(pl.lit(VOTES)),
            taught=taught,
            failed=poll.rows_in(poll.failures),
            class_removed=False,
        )
        draft.candidates.append(columns)
        found = _diagnose(poll, _by_class(poll, len(names)), models, names)
        draft.manifest.update(found)  # type: ignore[typeddict-item]
        draft.manifest["features"] = similarity.kinds if similarity else []
        notes += diagnostics.source_notes(found)
        if not draft.workspace.file.settings.has_zero_shot:
            notes += _one_sided_notes(claims, names)


def _share(human: Ints, usual: float) -> float:
    """How often a class is present by people's labels, drawn towards the `usual` share."""
    present, judged = (human == PRESENT).sum(), (human != UNKNOWN).sum()
    return float((present + usual * _WORTH_IN_LABELS) / (judged + _WORTH_IN_LABELS))


def _by_class(poll: Poll, classes: int) -> pl.DataFrame:
    """The claims, each `about` a class, with 1 as its `class` for present and 0 for absent."""
    vote = pl.col("class")
    is_present = (vote < classes).cast(pl.Int32).alias("class")
    return poll.claims.with_columns(is_present, about=vote % (classes + 1))


def _diagnose(
    poll: Poll, claims: pl.DataFrame, models: "dict[int, LabelModel]", names: list[str]
) -> dict[str, Any]:
    """Sources agree or conflict only where they vote on the same class of a row."""
    cell = ("row", "about")
    claims = claims.with_columns(
        overlap=pl.len().over(cell) > 1, conflict=pl.col("class").n_unique().over(cell) > 1
    )
    number = (pl.col("row").cast(pl.Int64) * len(names) + pl.col("about")).rank("dense") - 1
    cells = claims.select(number.cast(pl.Int32), "source", "class")
    computed = np.zeros(max(cells["row"].n_unique(), 1), bool)
    by_cell = replace(poll, computed=computed, claims=cells, looks=poll.looks.clear())
    found = diagnostics.diagnose(by_cell, None, _SIDES)
    if not poll.cards:
        return found
    flags = pl.col("overlap", "conflict").any()
    by_source = claims.group_by("source", "row").agg(flags).partition_by("source", as_dict=True)
    counts = claims.group_by("source", "about", "class").len().sort("about", "class")
    by_class = counts.rows_by_key("source")
    unseen = np.bincount(poll.unseen["source"].to_numpy(), minlength=len(poll.cards))
    failed = np.bincount(poll.failures["source"].to_numpy(), minlength=len(poll.cards))
    for at, source in enumerate(found["sources"]):
        own, votes = by_source.get((at,), claims.clear()), by_class.get(at, [])
        seen = max(len(poll.computed) - int(unseen[at]), 1)
        rated = [] if source["kind"] == ZERO_SHOT else [v for v in votes if v[0] in models]
        source |= {
            "failed": int(failed[at]),
            "classes": [NOT * (not has) + names[place] for place, has, _ in votes],
            "constant": bool(rated) and all(models[place].constant_[at] for place, _, _ in rated),
            "coverage": round(own.height / seen, 4),
            **{key: round(int(own[key].sum()) / seen, 4) for key in ("overlap", "conflict")},
            "accuracy": _mean([(models[place].accuracy_[at], n) for place, _, n in rated]),
        }
    by_row, named = (
        claims.group_by("row").agg(flags),
        set(claims.filter(pl.col("class") == 1)["about"]),
    )
    found["votes"] |= {
        "covered": by_row.height,
        "overlapping": int(by_row["overlap"].sum()),
        "in_conflict": int(by_row["conflict"].sum()),
        "unvoted_classes": [name for place, name in enumerate(names) if place not in named],
    }
    return found


def _mean(weighted: list[tuple[float, int]]) -> float | None:
    known = [(value, weight) for value, weight in weighted if np.isfinite(value)]
    if not known:
        return None
    values, weights = zip(*known, strict=True)
    return round(float(np.average(values, weights=weights)), 4)


def _one_sided_notes(claims: pl.DataFrame, names: list[str]) -> list[str]:
    only_present = claims.group_by("about").agg(pl.col("class").min()).filter(pl.col("class") == 1)
    if not (unsaid := [names[place] for place in sorted(only_present["about"])]):
        return []
    return [
        f"Classes that no source gives as absent, and that are unknown wherever none votes: "
        f"{listed(unsaid, 8)}. Give a rule `exhaustive: true`, write one with "
        f"`label: {NOT}{unsaid[0]}`, or review some rows."
    ]


@dataclass(frozen=True)
class FillUnknown(FillGaps):
    """The run step in which a student guesses each class of a row on which no source voted."""

    def _filled(self, draft: RowDraft, candidates: pl.DataFrame) -> pl.DataFrame:
        names = self.student.classes
        shares = candidates.select(probability_columns(names)).to_numpy()
        gaps: Bools = np.isnan(shares) | (presence(candidates, names, "guessed") == 1)
        guesses: Floats = self._guesses(draft, candidates, gaps.sum(axis=1) > 0)
        guessed = gaps & ~np.isnan(guesses)
        return candidates.with_columns(
            *as_labels(np.where(gaps, guesses, shares), names),
            *pl.DataFrame(guessed, presence_columns(names, "guessed"), orient="row"),
            taught=pl.col("taught")
            | (
                pl.col("id").is_in(self.student.taught) & pl.lit(pl.Series(guessed.sum(axis=1) > 0))
            ),
        )


@dataclass(frozen=True)
class PerClassDecider(RowDecider):
    """The runner's rules for multi-label rows. `held_out` has each class's `truth_` column."""

    def certify(self, draft: RowDraft) -> None:
        """Test the classes that the sources give as present, where people have judged them."""
        if self.held_out is None or draft.policy.precision is None:
            return
        sample = draft.candidates.read(0).join(self.held_out, on="id", maintain_order="left")
        names = draft.ontology.names
        shares, truth = (
            sample[probability_columns(names)].to_numpy(),
            presence(sample, names, "truth"),
        )
        tested = (shares > 0.5) & (truth != UNKNOWN) & (presence(sample, names, "guessed") != 1)
        units = sample["unit"].to_numpy()[np.nonzero(tested)[0]]
        found = certify(
            shares[tested], truth[tested], units, draft.policy.precision, sample["unit"].n_unique()
        )
        draft.manifest["certificate"] = record = asdict(found)
        draft.manifest["notes"].append(certificate_note(record))

    def decide(self, draft: RowDraft, candidates: pl.DataFrame) -> pl.DataFrame:
        """The candidates, with each class present, absent or unknown."""
        names, accept = draft.ontology.names, draft.policy.accept
        certificate, columns = draft.manifest["certificate"], []
        # A model of whole images misses small things, so most of them lie at middling odds.
        sees_whole = any(source.get("reads") == IMAGE for source in draft.manifest["sources"])
        sure = 1 - (1 - accept) ** 2 if sees_whole else accept
        for name in names:
            share = pl.col(f"p_{name}")
            has, lacks = (share > 0.5) & (share >= accept), (share < 0.5) & (1 - share >= sure)
            if certificate:
                least = np.inf if certificate["threshold"] is None else certificate["threshold"]
                has = (share >= least) & ~pl.col(f"guessed_{name}")
                lacks &= certificate["threshold"] is not None
            columns.append(pl.when(has).then(True).when(lacks).then(False).alias(f"is_{name}"))
        labels = candidates.with_columns(
            *columns,
            state=pl.when("failed").then(pl.lit(FAILED)).otherwise(pl.lit(UNLABELLED)),
            reason=pl.when("failed")
            .then(pl.lit("no_vote_and_failure"))
            .otherwise(pl.lit("no_vote")),
        )
        return settled(labels, names, with_people=False).drop("failed", "class_removed")
