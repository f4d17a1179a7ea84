"""The runner: it takes every run through its steps, decides the labels, and seals them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Generic, Protocol, TypeVar, cast

import polars as pl

from labelwright.core.items import fingerprint
from labelwright.core.manifest import Manifest
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.store.cache import CacheWriter
from labelwright.store.code_stamp import code_stamp
from labelwright.store.runs import Draft, Purpose, Run
from labelwright.store.runs.drafts import Shards
from labelwright.store.workspace import Workspace

M = TypeVar("M", bound=Manifest)


@dataclass
class RunDraft(Generic[M]):
    """A run in the making, as its steps see it."""

    workspace: Workspace
    ontology: Ontology
    policy: Policy
    progress: Progress
    tables: Draft
    """The evidence so far. A step appends its `looks` and `claims`."""
    candidates: Shards
    """What may become labels: all that is known of each, short of its state."""
    cache: CacheWriter
    manifest: M
    step_count: int
    is_repeat: bool = False

    def repeat(self, run: Run) -> bool:
        """Make an empty draft a copy of a recent run, labels and all, unless that is damaged."""
        self.is_repeat = self.tables.repeat(run)
        if self.is_repeat:
            self.manifest = cast(M, dict(run.manifest))
        return self.is_repeat


class RunStep(Protocol[M]):
    """A stage that sees the whole draft, such as inference, tracking or a label model."""

    def run(self, draft: RunDraft[M]) -> None:
        """Add evidence, add or change candidates, and fill in this step's part of the manifest."""


class Decider(Protocol[M]):
    """A label kind's rules for turning candidates into labels."""

    def certify(self, draft: RunDraft[M]) -> None:
        """Test a target precision on held-out human labels, and record the certificate."""

    def rules(self, draft: RunDraft[M]) -> object:
        """All that `decide` depends on besides the candidates, as JSON."""

    def decide(self, draft: RunDraft[M], candidates: pl.DataFrame) -> pl.DataFrame:
        """One shard's labels."""

    def count(self, draft: RunDraft[M]) -> None:
        """Record how many items and labels the run has."""


def run_steps(
    workspace: Workspace,
    ontology: Ontology,
    policy: Policy,
    steps: Sequence[RunStep[M]],
    decider: Decider[M],
    manifest: M,
    purpose: Purpose,
    progress: Progress,
) -> Run:
    """Make one run. `manifest` is that of a run with no steps, which the steps then fill in."""
    started = time.monotonic()
    classes = [entry.model_dump() for entry in ontology.classes]
    manifest["ontology"] = {"version": ontology.version, "classes": classes}
    cache = CacheWriter(workspace.cache, workspace.cache_limit)
    with workspace.runs.draft() as tables, workspace.scratch_folder() as scratch:
        given = workspace, ontology, policy, progress
        draft = RunDraft(*given, tables, Shards(scratch), cache, manifest, len(steps))
        for step in steps:
            step.run(draft)
        cache.trim()
        if not draft.is_repeat:
            if draft.policy.precision is not None:
                decider.certify(draft)
            _decide(draft, decider)
            decider.count(draft)
        draft.manifest["sealed"] = datetime.now(UTC).isoformat(timespec="seconds")
        draft.manifest["labelwright"] = version("labelwright")
        draft.manifest["seconds"] = round(time.monotonic() - started, 2)
        return workspace.runs.seal(tables, purpose, draft.manifest)


def _decide(draft: RunDraft[M], decider: Decider[M]) -> None:
    """A shard that a recent run decided by the same rules is shared with that run."""
    rules = fingerprint(decider.rules(draft), code_stamp())

    def labels_of(number: int) -> pl.DataFrame:
        return decider.decide(draft, draft.candidates.read(number))

    for number, digest in enumerate(draft.candidates.digests):
        key = digest and fingerprint(digest, rules)
        draft.tables.append_derived("labels", key, partial(labels_of, number))
