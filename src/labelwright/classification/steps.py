"""The steps of a run on rows: vote, combine the votes, fill gaps; and the rules that decide it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from labelwright.classification import diagnostics
from labelwright.classification.contents import run_labels, tables, with_ids
from labelwright.classification.features import FeatureChoice, Features
from labelwright.classification.labels import (
    CLASS_REMOVED,
    FAILED,
    NONE_OF_THESE,
    STUDENT,
    UNLABELLED,
    VOTES,
    as_labels,
    without_label,
)
from labelwright.classification.roles import Roles
from labelwright.classification.student import RowStudent
from labelwright.classification.voting import Poll, take_poll
from labelwright.core.arrays import Bools, Floats
from labelwright.core.class_names import NO_CLASS, ClassNames
from labelwright.core.errors import LabelwrightError
from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.core.manifest import ClassificationManifest
from labelwright.core.progress import Progress
from labelwright.core.row_sources import ZERO_SHOT
from labelwright.methods.certification import certify
from labelwright.pipeline.runner import RunDraft
from labelwright.sources.rows.protocol import RowSource
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

RowDraft = RunDraft[ClassificationManifest]
_MOST_FAILURES_LISTED = 1_000


@dataclass(frozen=True)
class WeakSupervision:
    """The run step that gathers every source's votes and combines them with the label model.

    Its one shard of candidates has each row's `id`, `label`, `score`, a probability a class,
    `origin`, and whether it was `taught`, `failed` or has a `class_removed`.
    """

    rows: pl.DataFrame
    people: pl.DataFrame
    roles: Roles
    sources: list[RowSource]

    def run(self, draft: RowDraft) -> None:
        """Store the votes as evidence, and add the candidates."""
        workspace, manifest, rows = draft.workspace, draft.manifest, self.rows
        last = workspace.runs.latest()
        counted = set(last.row_manifest["tables"].values()) if last else set()
        poll = take_poll(workspace, rows, self.sources, counted, draft.progress)
        failures = _failures(poll, with_ids(workspace, rows))
        if not (poll.cards or self.people["human"].count() or self.people["class_removed"].any()):
            raise LabelwrightError(
                "Nothing can label these rows yet. Write rules under `sources` in "
                f"{workspace.file.path}, add votes with `labelwright add FILE --as votes`, or "
                "label some yourself with `labelwright pick`."
            )
        if poll.cards and poll.failures.height == rows.height * len(poll.cards):
            first = failures[0]
            raise LabelwrightError(f"{first['source']} failed on every row: {first['reason']}.")
        draft.tables.append("claims", poll.claims)
        draft.tables.append("looks", poll.looks)
        failed = poll.rows_in(poll.failures)
        manifest["coverage"] = {
            "computed": int((poll.computed & ~failed).sum()),
            "cached": int((~poll.computed & ~failed).sum()),
            "failed": int(failed.sum()),
        }
        manifest["failures"] = failures
        manifest["tables"] = {t.record.name: t.record.digest for t in tables(workspace).all()}
        manifest["notes"] += poll.notes
        self._combine(draft, poll)

    def _fitted(self, voted: Bools, notes: list[str]) -> Bools:
        """The rows whose votes the label model is fitted to."""
        included, gold = ~self.people["excluded"].to_numpy(), self.people["gold"].to_numpy()
        if not (voted & included).any():
            included[:] = True
        if (voted & included & gold).sum() <= (voted & included & ~gold).sum():
            return included & ~gold
        notes.append(
            "Most rows with a vote are gold, so the label model saw their votes too. "
            "It never sees their labels."
        )
        return included

    def _combine(self, draft: RowDraft, poll: Poll) -> None:
        rows, notes, classes = self.rows, draft.manifest["notes"], ClassNames(draft.ontology)
        cast = without_zero_shot(poll)
        voted = poll.rows_in(cast.claims)
        human = classes.numbers(self.people["human"], "A human label")
        taught = self.roles.training & (voted | bool(poll.shares))
        shares = np.full((rows.height, len(classes.names)), np.nan)
        model, similarity = None, None
        if voted.any():
            from labelwright.methods.label_models import LabelModel

            fitted = self._fitted(voted, notes)
            similarity = similarity_of(draft.workspace, rows, voted, fitted, draft.progress)
            model = LabelModel(len(classes.names)).fit(
                cast.votes(fitted),
                np.where(taught & voted, human, NO_CLASS)[fitted],
                features=similarity.matrix[fitted] if similarity else None,
                families=[card.family for card in poll.cards],
            )
            shares[voted] = model.predict_proba(cast.votes(voted))
            if similarity:
                alike, matrix = similarity.described, similarity.matrix
                shares[alike] = model.predict_proba(cast.votes(alike), features=matrix[alike])
                notes.append(f"Similar rows were weighed too, by {' and '.join(similarity.kinds)}.")
        # A vote has lost how sure its source was. With no other to weigh, that is all there is.
        for source, own in poll.shares.items():
            alone = cast.lone_votes(source)
            shares[alone] = own[alone]
        candidates = _with_origin(shares, classes.names, VOTES).with_columns(
            rows["id"],
            taught=taught,
            failed=poll.rows_in(poll.failures),
            class_removed=np.isin(np.arange(rows.height), poll.class_removed),
        )
        draft.candidates.append(candidates)
        found = diagnostics.diagnose(poll, model, classes.names)
        draft.manifest.update(found)  # type: ignore[typeddict-item]
        draft.manifest["features"] = similarity.kinds if similarity else []
        notes += diagnostics.source_notes(found)


@dataclass(frozen=True)
class ReuseVotes:
    """The run step that takes an earlier run's votes, and what the label model made of them."""

    earlier: Run

    def run(self, draft: RowDraft) -> None:
        """Copy its evidence, and take its labels as candidates."""
        for table in ("claims", "looks"):
            draft.tables.append(table, self.earlier.scan(table).collect())
        candidates = run_labels(draft.workspace, self.earlier).with_columns(
            failed=pl.col("state") == FAILED, class_removed=pl.col("reason") == CLASS_REMOVED
        )
        if (is_none := candidates["reason"] == NONE_OF_THESE).any():
            origin = pl.when(is_none).then(pl.lit(VOTES)).otherwise("origin")
            candidates = candidates.with_columns(is_none.alias(NONE_OF_THESE), origin=origin)
        draft.candidates.append(candidates.drop("state", "reason"))


@dataclass(frozen=True)
class FillGaps:
    """The run step in which a student labels the rows that have no vote.

    It never votes against the sources: it learnt from them, so its agreement would say nothing.
    """

    student: RowStudent
    rows: pl.DataFrame

    def run(self, draft: RowDraft) -> None:
        """Put its guesses in the empty candidates."""
        student = self.student
        draft.candidates.replace(0, self._filled(draft, draft.candidates.read(0)))
        draft.manifest["student"] = student.card
        kin = diagnostics.kinship_notes(draft.manifest["sources"], student.features.models)
        draft.manifest["notes"] += [note for note in kin if note not in draft.manifest["notes"]]

    def _filled(self, draft: RowDraft, candidates: pl.DataFrame) -> pl.DataFrame:
        student = self.student
        gaps = (candidates["origin"].ne_missing(VOTES) & ~candidates["class_removed"]).to_numpy()
        guesses = _with_origin(self._guesses(draft, candidates, gaps), student.classes, STUDENT)
        guesses = guesses.with_columns(taught=candidates["id"].is_in(student.taught))
        fills = guesses["label"].is_not_null()
        return candidates.with_columns(one.zip_with(fills, candidates[one.name]) for one in guesses)

    def _guesses(self, draft: RowDraft, candidates: pl.DataFrame, gaps: Bools) -> Floats:
        rows = candidates.select("id").join(self.rows, "id", "left", maintain_order="left")
        shares = np.full((candidates.height, len(self.student.classes)), np.nan)
        shares[gaps] = self.student.predict(draft.workspace, rows.filter(gaps), draft.progress)
        return shares


@dataclass(frozen=True)
class RowDecider:
    """The runner's rules for rows."""

    held_out: pl.DataFrame | None = None
    """The `id`, `unit` and `truth` of the rows that test a target precision. With None, the
    manifest's certificate stands."""

    def certify(self, draft: RowDraft) -> None:
        """Test the label model's labels. A student's are never certified."""
        if self.held_out is None or draft.policy.precision is None:
            return
        voted = draft.candidates.read(0).filter(origin=VOTES)
        sample = voted.join(self.held_out, on="id", maintain_order="left")
        right = sample["label"].eq_missing(sample["truth"]).to_numpy()
        found = certify(sample["score"].to_numpy(), right, sample["unit"], draft.policy.precision)
        draft.manifest["certificate"] = record = asdict(found)
        draft.manifest["notes"].append(certificate_note(record))

    def rules(self, draft: RowDraft) -> object:
        """The policy and the certificate."""
        return draft.manifest["policy"], draft.manifest["certificate"]

    def decide(self, draft: RowDraft, candidates: pl.DataFrame) -> pl.DataFrame:
        """The candidates with each row's `state` and `reason`."""
        passes, reasons = pl.col("score") >= draft.policy.accept, ("likely", "unsure")
        if certificate := draft.manifest["certificate"]:
            least = np.inf if certificate["threshold"] is None else certificate["threshold"]
            passes = (pl.col("score") >= least) & (pl.col("origin") == VOTES)
            reasons = "certified", "uncertified"

        def choice(passed: str, open: str, after_failure: str, otherwise: str) -> pl.Expr:
            no_vote = pl.when("failed").then(pl.lit(after_failure)).otherwise(pl.lit(otherwise))
            decided = pl.when(passes).then(pl.lit(passed)).otherwise(pl.lit(open))
            return pl.when(pl.col("label").is_null()).then(no_vote).otherwise(decided)

        labels = candidates.with_columns(
            state=choice(ACCEPTED, UNRESOLVED, FAILED, UNLABELLED),
            reason=choice(*reasons, "no_vote_and_failure", "no_vote"),
        )
        labels = without_label(labels, pl.col("class_removed"), draft.ontology.names)
        if NONE_OF_THESE in labels:
            is_none = pl.col(NONE_OF_THESE) & ~pl.col("class_removed")
            labels = without_label(labels, is_none, draft.ontology.names, NONE_OF_THESE)
        return labels.drop("failed", "class_removed", NONE_OF_THESE, strict=False)

    def count(self, draft: RowDraft) -> None:
        """Record nothing: rows are counted when read, with people's labels over the run's."""


def certificate_note(certificate: dict[str, Any]) -> str:
    """A note that says whether the target precision is certified, and what to do if not."""
    target, threshold = certificate["target"], certificate["threshold"]
    if threshold is not None:
        return (
            f"Precision {target:g} is certified, at 95% confidence, for labels with a probability "
            f"of {threshold:.3f} or more, on {certificate['labels']:,} human labels."
        )
    more = certificate["more_units"]
    remedy = f"Review about {more:,} more: `labelwright pick --strategy random --budget {more}`."
    return (
        f"Precision {target:g} cannot be certified on {certificate['units']:,} randomly picked "
        "human labels, so no machine label is accepted. "
        + (remedy if more else "Lower the target, or improve the sources.")
    )


def without_zero_shot(poll: Poll) -> Poll:
    """The votes for the label model. A zero-shot model's scores are fused with its result."""
    theirs = [at for at, card in enumerate(poll.cards) if card.kind == ZERO_SHOT]
    return replace(poll, claims=poll.claims.filter(~pl.col("source").is_in(theirs)))


def _with_origin(shares: Floats, names: Sequence[str], origin: str) -> pl.DataFrame:
    has_label = pl.col("label").is_not_null()
    return as_labels(shares, names).with_columns(origin=pl.when(has_label).then(pl.lit(origin)))


def _failures(poll: Poll, rows: pl.DataFrame) -> list[dict[str, str]]:
    """The first of them. The run's looks hold them all."""
    return [
        {"id": rows["id"][row], "source": poll.cards[source].name, "reason": reason}
        for row, source, _, reason in poll.failures.sort("row").head(_MOST_FAILURES_LISTED).rows()
    ]


@dataclass(frozen=True)
class Similarity:
    """The rows' features for the label model, with which similar rows can decide a dispute."""

    kinds: list[str]
    matrix: Any
    """(N, D), with zeros outside `described`."""
    described: Bools
    """(N,) the rows with a vote and something to read."""


def similarity_of(
    workspace: Workspace, rows: pl.DataFrame, voted: Bools, fitted: Bools, progress: Progress
) -> Similarity | None:
    """The features that `sources` asks for, if any. Only the `fitted` rows shape the encoding."""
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
    return Similarity(list(features.fitted), spread.tocsr() @ matrix, described)
