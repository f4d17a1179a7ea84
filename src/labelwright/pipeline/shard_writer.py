"""Fill a draft with evidence and candidates: those of earlier runs, then what is missing."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.core.evidence import Evidence
from labelwright.core.files import as_text
from labelwright.core.items import Item, fingerprint
from labelwright.pipeline.item_steps import Outcome
from labelwright.pipeline.runner import RunDraft
from labelwright.store.code_stamp import code_stamp
from labelwright.store.runs import Table
from labelwright.store.shard_cache import FinishedShard, FinishedShards

Examine = Callable[[Iterable[Item], Callable[[], int]], Iterable[Outcome]]
"""Takes the items to examine, and a function that counts those passed over so far."""
Resolver = Callable[[Sequence[Outcome]], tuple[Evidence, pl.DataFrame]]
# A shard is written when it has this many claims or images, which bounds memory.
_CLAIMS_A_SHARD, _IMAGES_A_SHARD = 100_000, 2_000
_EVIDENCE: tuple[Table, ...] = ("looks", "claims")
_FAULTS_TO_NAME = 3


class ShardWriter:
    """The writer of outcomes to a draft, a shard at a time. Later runs reuse each shard."""

    def __init__(self, draft: RunDraft[Any], identity: object) -> None:
        """`identity` is all that evidence and candidates depend on besides the image, as JSON."""
        self._draft = draft
        self._finished = FinishedShards(draft.workspace.cache, fingerprint(identity, code_stamp()))
        self.faults: dict[str, str] = {}
        """The first few reasons for which items failed, each with one such item."""
        self.item_digest = 0

    def write(self, items: Iterable[Item], examine: Examine, resolve: Resolver) -> None:
        """Add the items' evidence and candidates, examining those that no cached shard holds."""
        earlier = [(shard, shard.items()) for shard in self._finished.all()]
        done = {item for _, held in earlier for item in held}
        reused: set[str] = set()

        def missing() -> Iterator[Item]:
            for item in items:
                # Exclusive or, so that the order of the images doesn't matter.
                self.item_digest ^= int.from_bytes(hashlib.sha256(item.id.encode()).digest())
                if item.id in done:
                    reused.add(item.id)
                else:
                    yield item

        for shard in _in_shards(examine(missing(), lambda: len(reused))):
            # Apart, since the next run must try the failed ones again.
            if sound := [outcome for outcome in shard if not outcome.faults]:
                self._finished.add(self._append(*resolve(sound)))
            if failed := [outcome for outcome in shard if outcome.faults]:
                for outcome in failed:
                    if len(self.faults) < _FAULTS_TO_NAME:
                        name = as_text(outcome.item.path or outcome.item.name)
                        self.faults.setdefault(next(iter(outcome.faults.values())), name)
                self._append(*resolve(failed))
        for finished, held in earlier:
            wanted = [item for item in held if item in reused]
            reused.difference_update(wanted)
            if wanted:
                self._reuse(finished, None if len(wanted) == len(held) else wanted)
        self._finished.forget_old_jobs()

    def _append(self, evidence: Evidence, candidates: pl.DataFrame) -> dict[Table, Path]:
        return {
            "looks": self._draft.tables.append("looks", evidence.looks),
            "claims": self._draft.tables.append("claims", evidence.claims),
            "labels": self._draft.candidates.append_parquet(candidates),
        }

    def _reuse(self, shard: FinishedShard, items: list[str] | None) -> None:
        """Of these items, or whole."""
        if items is None:
            for table in _EVIDENCE:
                self._draft.tables.append_file(table, shard.files[table], shard.digest(table))
            self._draft.candidates.append_file(shard.files["labels"], shard.digest("labels"))
        else:
            own = pl.col("item").is_in(items)
            evidence = Evidence(*(shard.read(table).filter(own) for table in _EVIDENCE))
            self._append(evidence, shard.read("labels").filter(own))


def _in_shards(outcomes: Iterable[Outcome]) -> Iterator[list[Outcome]]:
    shard: list[Outcome] = []
    claims = 0
    for outcome in outcomes:
        shard.append(outcome)
        claims += sum(len(output.found) for output in outcome.outputs.values())
        if claims >= _CLAIMS_A_SHARD or len(shard) >= _IMAGES_A_SHARD:
            yield shard
            shard, claims = [], 0
    if shard:
        yield shard
