"""Fill a run's draft with evidence and candidates: those of earlier jobs, then what is missing."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from labelwright.core.evidence import Evidence
from labelwright.core.files import as_text
from labelwright.core.items import Item, fingerprint
from labelwright.engine.examination import Examination, in_parts
from labelwright.engine.worker import Outcome
from labelwright.methods.operating_point import ScoreLevels
from labelwright.store.code_stamp import code_stamp
from labelwright.store.finished import TABLES, FinishedPart, FinishedParts
from labelwright.store.runs import Draft, Table

Resolver = Callable[[Sequence[Outcome]], tuple[Evidence, pl.DataFrame]]


class Gathering:
    def __init__(
        self, draft: Draft, examination: Examination, classes: Sequence[str], job: object
    ) -> None:
        """`job` is all that evidence and candidates depend on besides the picture, as JSON."""
        self._draft, self._examination = draft, examination
        self._finished = FinishedParts(examination.cache, fingerprint(job, code_stamp()))
        self.levels = ScoreLevels(classes)
        self.counts: Counter[str] = Counter()
        self.first_fault: str | None = None
        self.item_digest = 0

    def gather(self, items: Iterable[Item], total: int, resolve: Resolver) -> None:
        earlier = [(part, part.items()) for part in self._finished.all()]
        done = {item for _, held in earlier for item in held}
        reused: set[str] = set()

        def missing() -> Iterator[Item]:
            for item in items:
                if item.id in done:
                    reused.add(item.id)
                else:
                    yield item

        outcomes = self._examination.over(missing(), total, "Labelling", lambda: len(reused))
        for part in in_parts(outcomes):
            # Apart, since the next job must try the failed ones again.
            if sound := [outcome for outcome in part if not outcome.faults]:
                self._finished.add(self._append(sound, resolve))
            if failed := [outcome for outcome in part if outcome.faults]:
                self._append(failed, resolve)
        for finished, held in earlier:
            wanted = [item for item in held if item in reused]
            reused.difference_update(wanted)
            if wanted:
                self._reuse(finished, wanted, whole=len(wanted) == len(held))
        self._finished.forget_old_jobs()

    def _append(self, outcomes: Sequence[Outcome], resolve: Resolver) -> dict[Table, Path]:
        evidence, found = resolve(outcomes)
        self.levels.add(found)
        for outcome in outcomes:
            item = outcome.item
            self._count(
                item.id, answered="detector" in outcome.answers, failed=bool(outcome.faults)
            )
            if outcome.faults and not self.first_fault:
                fault = next(iter(outcome.faults.values()))
                self.first_fault = f"{as_text(item.path or item.name)}: {fault}"
        tables = zip(TABLES, (evidence.looks, evidence.claims, found), strict=True)
        return {table: self._draft.append(table, part) for table, part in tables}

    def _reuse(self, part: FinishedPart, items: list[str], *, whole: bool) -> None:
        own = pl.lit(True) if whole else pl.col("item").is_in(items)
        for table in TABLES:
            if whole:
                self._draft.append_file(table, part.files[table], part.digest(table))
            else:
                self._draft.append(table, part.read(table).filter(own))
        scores = pl.scan_parquet(part.files["labels"], glob=False).filter(own)
        self.levels.add(scores.select("class", "unverified_score").collect())
        for item in items:
            self._count(item, answered=True, failed=False)

    def _count(self, item: str, *, answered: bool, failed: bool) -> None:
        computed = item in self._examination.computed
        self.counts["failed" if failed else "computed" if computed else "cached"] += 1
        self.counts["answered"] += answered
        # Exclusive or, so that the order in which pictures finish doesn't matter.
        self.item_digest ^= int.from_bytes(hashlib.sha256(item.encode()).digest())
