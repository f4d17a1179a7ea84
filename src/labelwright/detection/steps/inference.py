"""The inference step: fit a job's item steps, run them over the images, and make candidates."""

from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from heapq import nsmallest
from typing import Any

import polars as pl

from labelwright.core.errors import LabelwrightError
from labelwright.core.evidence import Evidence
from labelwright.core.items import Item
from labelwright.core.progress import Progress
from labelwright.detection.steps.decide import BoxDraft, SetThresholds, add_sources, run_box_steps
from labelwright.detection.steps.evidence import learner_looks
from labelwright.detection.steps.job import Job
from labelwright.detection.steps.learning import Fitted, fit
from labelwright.detection.steps.quality import measure
from labelwright.detection.steps.supervision import Supervision
from labelwright.methods.checks import required_checks
from labelwright.methods.resolve import candidates
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import Outcome
from labelwright.pipeline.shard_writer import ShardWriter
from labelwright.pipeline.worker import WorkerSpec
from labelwright.store import census
from labelwright.store.runs import Purpose, Run
from labelwright.store.workspace import Workspace

_SAMPLE = 48


def _sample(workspace: Workspace, skipped: Container[str]) -> list[Item]:
    """The images to survey. They stay until the project has doubled, so that labels stay too."""
    earlier: dict[str, Any] = workspace.cache.remembered("survey", "sample", dict)
    images, ids = census.images(workspace.connection), earlier.get("items", [])
    present = images.is_in(ids).sum() == len(ids) and not any(item in skipped for item in ids)
    if not present or len(images) >= 2 * earlier.get("total", 0):
        # Ids are hashes, so the lowest are a random sample.
        ids = nsmallest(_SAMPLE, (item for item in images.unique() if item not in skipped))
        record = {"items": ids, "total": len(images)}
        workspace.cache.remembered("survey", "sample", lambda: record, afresh=True)
    return [workspace.items.get(item) for item in ids]


def run_alone(
    job: Job,
    items: Iterable[Item],
    total: int,
    purpose: Purpose,
    progress: Progress,
    details: Mapping[str, Any],
) -> Run:
    """A run of a job's models alone, which learns from no human label."""
    steps = [Inference(job, items, total, Supervision())]
    return run_box_steps(job.workspace, job.ontology, job.policy, steps, purpose, progress, details)


@dataclass(frozen=True)
class Inference:
    """The run step that fits the models, passes the images through them, and sets thresholds."""

    job: Job
    items: Iterable[Item]
    total: int
    supervision: Supervision
    skipped: Container[str] = ()
    """The project's images that no model is to examine."""

    def run(self, draft: BoxDraft) -> None:
        """Add the models' evidence and candidates, taking finished shards as they are."""
        job, manifest = self.job, draft.manifest
        policy = draft.policy = job.policy
        fitted = fit(job, self.supervision, partial(_sample, job.workspace, self.skipped), draft)
        sources, spec = fitted.assessor.sources, WorkerSpec(tuple(fitted.steps), job.spec.placement)
        writer = ShardWriter(draft, ([asdict(source) for source in sources], job.identity()))
        with closing(InferenceRunner(spec, draft.cache, draft.progress)) as runner:
            writer.write(
                self.items,
                lambda items, skipped: job.completed(
                    runner.over(items, self.total, "Labelling", skipped)
                ),
                partial(self._resolve, fitted),
            )
        if draft.tables.answered().is_empty():
            faults = "".join(f" {name}: {fault}." for fault, name in writer.faults.items())
            raise LabelwrightError(f"No image could be labelled.{faults}")
        add_sources(draft, *sources)
        required = required_checks(policy, [source.role for source in sources])
        manifest["policy"] = {**policy.model_dump(), "require": required}
        manifest["learned"], manifest["sensitivity"] = fitted.learned, fitted.sensitivity
        manifest["device"] = job.spec.placement.device
        manifest["executor"] = "ray" if job.spec.placement.ray else "local"
        coverage = manifest["coverage"]
        coverage["asked"], coverage["classes"] = job.asked, job.classes
        coverage["items_digest"] = f"{writer.item_digest:064x}"
        SetThresholds().run(draft)
        if fitted.held_out:
            latest = job.workspace.runs.latest()
            is_alike = latest and latest.manifest["coverage"]["classes"] == job.classes
            earlier = latest.manifest.get("quality") if latest and is_alike else None
            manifest["quality"] = measure(fitted.held_out, manifest["thresholds"], earlier)

    def _resolve(
        self, fitted: Fitted, outcomes: Sequence[Outcome]
    ) -> tuple[Evidence, pl.DataFrame]:
        job, sources = self.job, fitted.assessor.sources
        evidence = fitted.assessor.evidence(outcomes, job.asked)
        found = candidates(evidence, job.ontology, job.policy, sources)
        for learner in (source for source in sources if source.role == "learner"):
            training = {one.item.id for one in fitted.training}
            looks = learner_looks(outcomes, learner, job.classes, training)
            evidence = Evidence(pl.concat([evidence.looks, looks]), evidence.claims)
        return evidence, found
