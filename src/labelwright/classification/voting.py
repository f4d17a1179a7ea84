"""Gather every vote on every row: the imported ones, and those of the sources."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from labelwright.classification.contents import keyed, tables, with_ids
from labelwright.classification.former_classes import stored_votes
from labelwright.classification.presence import is_multi_label
from labelwright.classification.sources import check_names
from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.class_names import ClassNames
from labelwright.core.errors import listed
from labelwright.core.evidence import ABSTAINED as SILENT
from labelwright.core.evidence import ANSWERED
from labelwright.core.evidence import FAILED as FAULTY
from labelwright.core.items import fingerprint
from labelwright.core.progress import Progress
from labelwright.core.tables import table
from labelwright.sources.rows.protocol import FAILED, Answers, RowSource, SourceCard
from labelwright.store.row_cache import RowCache
from labelwright.store.row_tables import StoredTable
from labelwright.store.workspace import Workspace

if TYPE_CHECKING:
    from labelwright.methods.label_models import Votes

NOT_EXAMINED = "not examined"
# Rows, sources and classes go by their place in the run.
CLAIMS = pl.Schema({"row": pl.Int32(), "source": pl.Int32(), "class": pl.Int32()})
LOOKS = pl.Schema(
    {"row": pl.Int32(), "source": pl.Int32(), "status": pl.String(), "detail": pl.String()}
)
"""Only the looks with more to say than their claim. Any other source with no claim abstained."""


@dataclass
class Poll:
    """Every source's votes on a run's N rows."""

    computed: Bools
    """(N,) the rows on which some source did new work."""
    cards: list[SourceCard] = field(default_factory=list)
    claims: pl.DataFrame = field(default_factory=CLAIMS.to_frame)
    looks: pl.DataFrame = field(default_factory=LOOKS.to_frame)
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    shares: dict[int, Floats] = field(default_factory=dict)
    """By source, for those that give calibrated probabilities."""
    class_removed: Ints = field(default_factory=lambda: np.empty(0, int))
    """The rows on which no class has more votes than those that were removed."""

    def votes(self, among: Bools | None = None) -> "Votes":
        """The votes as the label models take them; with `among`, of those rows, numbered afresh."""
        from labelwright.methods.label_models import Votes

        chosen = np.ones(len(self.computed), bool) if among is None else among
        places = np.cumsum(chosen) - 1
        parts = self.claims, self.unseen
        cast, lost = (part.filter(chosen[part["row"].to_numpy()]) for part in parts)
        return Votes(
            places[cast["row"].to_numpy()],
            cast["source"].to_numpy(),
            cast["class"].to_numpy(),
            (int(chosen.sum()), len(self.cards)),
            places[lost["row"].to_numpy()],
            lost["source"].to_numpy(),
        )

    def rows_in(self, part: pl.DataFrame) -> Bools:
        """(N,) whether each row occurs in some claims or looks."""
        return np.bincount(part["row"].to_numpy(), minlength=len(self.computed)) > 0

    def lone_votes(self, source: int) -> Ints:
        """The rows on which this source voted and no other did."""
        alone = self.claims.filter(pl.col("row").is_unique(), source=source)
        return alone["row"].to_numpy()

    @property
    def unseen(self) -> pl.DataFrame:
        """The looks in which a source failed, or never saw the row."""
        return self.looks.filter(pl.col("status").is_in([FAULTY, NOT_EXAMINED]))

    @property
    def failures(self) -> pl.DataFrame:
        """The looks in which a source failed."""
        return self.looks.filter(status=FAULTY)


def take_poll(
    workspace: Workspace,
    rows: pl.DataFrame,
    sources: list[RowSource],
    counted: set[str],
    progress: Progress,
) -> Poll:
    """Gather the votes of the imported tables and the sources.

    `counted` holds the digests of the tables that the last run has already read.
    """
    poll = Poll(np.zeros(rows.height, bool))
    _add_tables(workspace, poll, rows, counted)
    check_names(card.name for card in (*poll.cards, *(source.card for source in sources)))
    rows = with_ids(workspace, rows)  # A rule may read the id.
    for source in sources:
        if source.rows_at_once is None:
            answers = source.answer(rows, progress)
        else:
            answers = _through_cache(workspace, source, source.rows_at_once, rows, progress)
        _add_answers(poll, source.card, answers)
    removed = len(workspace.ontology().names)
    if is_multi_label(workspace):
        poll.claims = poll.claims.filter(pl.col("class") != removed)
    _withdraw_votes(poll, removed)
    return poll


def _withdraw_votes(poll: Poll, removed: int) -> None:
    """Drop the votes for removed classes. The minority that they outvoted must not win by it."""
    is_removed = pl.col("class") == removed
    lost = poll.claims.filter(is_removed)
    if lost.is_empty():
        return
    counts = poll.claims.group_by("row", "class").len()
    leading = counts.filter(is_removed, pl.col("len") == pl.col("len").max().over("row"))
    poll.class_removed = leading["row"].to_numpy()
    poll.claims = poll.claims.filter(~is_removed).join(
        leading, "row", "anti", maintain_order="left"
    )
    names = (poll.cards[source].name for source in lost["source"].unique().sort())
    poll.notes.append(
        f"Votes for a class that was removed, left out: {lost.height:,}, of {listed(names, 5)}."
    )


def _through_cache(
    workspace: Workspace, source: RowSource, at_once: int, rows: pl.DataFrame, progress: Progress
) -> Answers:
    """Failures are not cached, so they are tried again."""
    blank = np.full(source.shape, FAILED, np.int32)
    cache = RowCache(workspace.cache, source.card.fingerprint, rows, source.columns, blank)
    details: dict[int, str] = {}
    done, total = 0, int((~cache.known).sum())
    with cache.saving():
        for batch in cache.missing(at_once):
            answers = source.answer(rows[batch], progress)
            worked = answers.outcomes != FAILED
            cache.put(batch[worked], answers.votes[worked])
            details |= {int(batch[row]): detail for row, detail in answers.details.items()}
            done += len(batch)
            progress(f"Running {source.card.name}", done, total)
    return Answers(cache.values, details, ~cache.known)


def _add_answers(poll: Poll, card: SourceCard, answers: Answers) -> None:
    voted, told = np.nonzero(answers.votes >= 0), np.array(list(answers.details), int)
    own = {"source": len(poll.cards)}
    statuses = np.array([FAULTY, SILENT, ANSWERED])[answers.outcomes[told].clip(max=0) - FAILED]
    looks = {"row": told, "status": statuses, "detail": list(answers.details.values())}
    poll.claims = poll.claims.vstack(
        table(CLAIMS, {"row": voted[0], "class": answers.votes[voted]}, own)
    )
    poll.looks = poll.looks.vstack(table(LOOKS, looks, own))
    if answers.shares is not None:
        poll.shares[len(poll.cards)] = answers.shares
    poll.cards.append(card)
    poll.computed |= True if answers.computed is None else answers.computed
    poll.findings[card.name] = answers.findings
    if len(failed := np.flatnonzero(answers.outcomes == FAILED)):
        ((reason, _),) = Counter(answers.details[row] for row in failed.tolist()).most_common(1)
        poll.notes.append(
            f"{card.name} failed on {len(failed):,} of {len(answers.votes):,} rows: {reason}. "
            "A failure is not an abstention; `label` will try those rows again."
        )
    poll.notes += answers.notes


def _add_tables(workspace: Workspace, poll: Poll, rows: pl.DataFrame, counted: set[str]) -> None:
    """A source may be in several tables. Where it voted twice on a row, the later table counts."""
    stored = tables(workspace).all("votes", "machine")
    if not stored:
        return
    classes, places = ClassNames(workspace.ontology()), rows.select("id").with_row_index("row")
    homes: dict[str, list[StoredTable]] = {}
    for one in stored:
        for name in one.record.sources:
            homes.setdefault(name, []).append(one)
    numbers = {name: number for number, name in enumerate(sorted(homes))}
    held: dict[str, Ints] = {}
    parts = []
    for one in stored:
        record = one.record
        held[record.name] = keyed(workspace, one, "rows").join(places, on="id")["row"].to_numpy()
        poll.computed[held[record.name]] |= record.digest not in counted
        votes = keyed(workspace, one, "labels").join(places, on="id")
        if record.kind == "machine":
            votes = votes.with_columns(source=pl.lit(record.name))
        columns = {
            "row": votes["row"],
            "source": votes["source"].replace_strict(numbers, return_dtype=pl.Int32),
            "class": stored_votes(classes, votes),
        }
        parts.append(table(CLAIMS, columns))
    # A source has one vote on a row, or one on each class of a multi-label row.
    about = pl.col("class") % (classes.absent(0) if is_multi_label(workspace) else 1)
    claims = pl.concat(parts).with_columns(about=about)
    claims = claims.unique(["row", "source", "about"], keep="last").sort("source", "row", "about")
    poll.claims = claims.drop("about")
    for name, number in numbers.items():
        records = [one.record for one in homes[name]]
        digest = fingerprint([record.digest for record in records])
        poll.cards.append(SourceCard(name, records[-1].kind, digest))
        if all(record.lists_every_look for record in records):
            unseen = np.ones(rows.height, bool)
            for record in records:
                unseen[held[record.name]] = False
            own = {"source": number, "status": NOT_EXAMINED}
            poll.looks = poll.looks.vstack(table(LOOKS, {"row": np.flatnonzero(unseen)}, own))
