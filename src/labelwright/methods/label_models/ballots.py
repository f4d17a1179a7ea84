"""Votes as sparse indicator matrices, so that each half of an EM step is one product."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from labelwright.core.arrays import Bools, Floats, Ints
from labelwright.core.errors import LabelwrightError
from labelwright.methods.class_arrays import whole_numbers
from labelwright.methods.label_models.votes import FAILED, AnyVotes, Votes


@dataclass(frozen=True)
class Ballots:
    """The votes of S sources on N items among K classes, as sparse indicator matrices."""

    cast: sparse.csr_array
    """(N, S * K): column `source * K + label` is set where that source gave that label."""
    failed: sparse.csr_array
    """(N, S)."""
    n_classes: int
    voice: sparse.csr_array
    """`cast`, but a group has a single vote, split among the members that are in its majority."""

    @classmethod
    def read(cls, votes: AnyVotes, n_classes: int | None, at_least: int = 2) -> "Ballots":
        """Check votes in either form, and convert them.

        Without `n_classes`, the highest vote decides, but there are `at_least` that many.
        """
        labels = votes.label if isinstance(votes, Votes) else whole_numbers(votes, "votes", 2)
        lowest, highest = int(labels.min(initial=0)), int(labels.max(initial=0))
        if n_classes is None:
            n_classes = max(highest + 1, at_least)
        if n_classes < 2:
            raise LabelwrightError(f"n_classes is {n_classes}. Give at least 2.")
        if lowest < FAILED or highest >= n_classes:
            raise LabelwrightError(
                f"There is a vote of {lowest if lowest < FAILED else highest}. Give a class from 0 "
                f"to {n_classes - 1}, -1 for abstained, or -2 for failed or never examined."
            )
        if isinstance(votes, Votes):
            shape, (cells, given, failures) = votes.shape, _listed_cells(votes)
        else:
            shape, cells = labels.shape, np.flatnonzero(labels >= 0)
            given = labels.ravel()[cells]
            failures = np.flatnonzero(labels == FAILED) if lowest == FAILED else cells[:0]
        cells *= n_classes
        cells += given
        cast = _indicator(cells, shape[0], shape[1] * n_classes)
        return cls(cast, _indicator(failures, *shape), n_classes, cast)

    @property
    def n_items(self) -> int:
        """N, the number of items."""
        return self.failed.shape[0]

    @property
    def n_sources(self) -> int:
        """S, the number of sources."""
        return self.failed.shape[1]

    @property
    def has_vote(self) -> Bools:
        """(N,): whether any source voted on each item."""
        return np.diff(self.cast.indptr) > 0

    def take(self, items: Ints) -> "Ballots":
        """The votes on these items."""
        cast = self.cast[items]
        voice = cast if self.voice is self.cast else self.voice[items]
        return Ballots(cast, self.failed[items], self.n_classes, voice)

    def without(self, sources: Bools) -> "Ballots":
        """The same votes, but none of these (S,) sources."""
        if not sources.any():
            return self
        kept = ~sources.repeat(self.n_classes)[self.cast.indices]
        starts = np.concatenate([[0], kept.cumsum()])[self.cast.indptr]
        cast, voice = (
            sparse.csr_array((part.data[kept], part.indices[kept], starts), part.shape)
            for part in (self.cast, self.voice)
        )
        return replace(self, cast=cast, voice=cast if self.voice is self.cast else voice)

    def grouped(self, group: Ints) -> "Ballots":
        """The same votes, with one voice for the sources that share a number in (S,) `group`."""
        in_group = np.bincount(group)[group] > 1
        if not in_group.any():
            return self
        item, source, label = self.listed()
        shared = in_group[source]
        _, meeting = np.unique(
            item[shared] * len(group) + group[source[shared]], return_inverse=True
        )
        _, side, sizes = np.unique(
            meeting * self.n_classes + label[shared], return_inverse=True, return_counts=True
        )
        largest = np.zeros(meeting.max(initial=0) + 1, sizes.dtype)
        np.maximum.at(largest, meeting, sizes[side])
        wins = sizes[side] == largest[meeting]
        shares = self.cast.data.copy()
        shares[shared] = wins / np.bincount(meeting, wins)[meeting]
        voice = sparse.csr_array((shares, self.cast.indices, self.cast.indptr), self.cast.shape)
        return replace(self, voice=voice)

    def voices(self, of_source: Floats | Bools) -> Floats:
        """(N,): the sum of (S,) `of_source` over the voices on each item."""
        return self.voice @ of_source.astype(np.float32).repeat(self.n_classes)

    def listed(self) -> tuple[Ints, Ints, Ints]:
        """The item, source and label of each vote, in the order of `cast.data`."""
        item = np.repeat(np.arange(self.n_items), np.diff(self.cast.indptr))
        source, label = np.divmod(self.cast.indices, self.n_classes)
        return item, source, label

    def undisputed(self) -> Ints:
        """(N,): the label that all of an item's votes give, or -1."""
        agreed, voted = np.full(self.n_items, -1), self.has_vote
        starts = self.cast.indptr[:-1][voted]
        labels = self.cast.indices - self.cast.indices // self.n_classes * self.n_classes
        lowest, highest = (end.reduceat(labels, starts) for end in (np.minimum, np.maximum))
        agreed[voted] = np.where(lowest == highest, lowest, -1)
        return agreed

    def voted(self) -> sparse.csr_array:
        """(N, S): who voted on what, whatever the class."""
        columns = self.cast.indices // self.n_classes
        return sparse.csr_array((self.cast.data, columns, self.cast.indptr), self.failed.shape)

    def by_source(self) -> Ints:
        """(S, K): how often each source gave each label."""
        counts = np.bincount(self.cast.indices, minlength=self.cast.shape[1])
        return counts.reshape(self.n_sources, self.n_classes)

    def by_item(self) -> Floats:
        """(N, K): how many voices gave each item each label."""
        return self.voice @ np.tile(np.eye(self.n_classes, dtype=np.float32), (self.n_sources, 1))

    def total(self, of_vote: Floats, of_silence: Floats) -> Floats:
        """(N, M) sums of each source's row of (S, K, M) `of_vote`, or of (S, M) `of_silence`.

        Every source starts silent, and its vote or failure takes that back.
        """
        silence = of_silence.astype(np.float32)
        table = of_vote.reshape(-1, silence.shape[1]).astype(np.float32)
        broken = silence.repeat(self.n_classes, axis=0)
        if self.voice is self.cast:
            sums = self.cast @ (table - broken)
        else:
            sums = self.voice @ table - self.cast @ broken
        sums += silence.sum(axis=0)
        if self.failed.nnz:
            sums -= self.failed @ silence
        return sums

    def tally(self, truth: Floats) -> Floats:
        """Expected counts (S, true class, given label), from (N, K) beliefs about the truth."""
        counts = (self.cast.T @ truth).astype(np.float64)
        return counts.reshape(self.n_sources, self.n_classes, self.n_classes).transpose(0, 2, 1)


def _listed_cells(votes: Votes) -> tuple[Ints, Ints, Ints]:
    """Sorted flat positions of the votes, their labels, and those of the failures."""
    width = votes.shape[1]
    cells = votes.item.astype(np.int64) * width + votes.source
    cast, first = np.unique(cells[votes.label >= 0], return_index=True)
    failures = votes.failed_item.astype(np.int64) * width + votes.failed_source
    failures = np.concatenate([failures, cells[votes.label == FAILED]])
    if len(failures):
        failures = np.setdiff1d(failures, cast)
    return cast, votes.label[votes.label >= 0][first], np.sort(failures)


def _indicator(cells: Ints, height: int, width: int) -> sparse.csr_array:
    """Ones at sorted flat positions."""
    if not len(cells):
        return sparse.csr_array((height, width), dtype=np.float32)
    index = np.int32 if max(width, len(cells)) < 2**31 else np.int64
    starts = np.searchsorted(cells, np.arange(height + 1) * width).astype(index)
    columns = (cells - cells // width * width).astype(index)  # Several times faster than `%`.
    return sparse.csr_array((np.ones(len(cells), np.float32), columns, starts), (height, width))
