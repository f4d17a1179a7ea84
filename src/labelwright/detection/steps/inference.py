"""The inference step: it runs the item steps over the images, and makes candidates of it all."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from statistics import fmean
from typing import Any, Protocol

import numpy as np
import polars as pl

from labelwright.core import pictures
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.evidence import Evidence, SourceInfo
from labelwright.core.items import Item
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.steps.decide import (
    BoxDraft,
    BoxStep,
    SetThresholds,
    add_sources,
    run_box_steps,
)
from labelwright.detection.steps.detect import Detect, TiledDetector
from labelwright.detection.steps.evidence import as_evidence, learner_looks
from labelwright.detection.steps.learning import Fitted, learn
from labelwright.detection.steps.supervision import LabelledImage, Supervision
from labelwright.methods.checks import required_checks
from labelwright.methods.resolve import candidates
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import Outcome, ProbeFor
from labelwright.pipeline.shard_writer import ShardWriter
from labelwright.pipeline.worker import WorkerSpec
from labelwright.store.runs import Purpose, Run
from labelwright.store.workspace import Workspace

# These act on candidates, so a change to them resolves nothing again.
_DECIDING = {"threshold", "accept", "reject", "require", "precision"}
# Learning takes this much and no more, whatever the size of the project.
_MOST_TILES = 1_200


class Fusion(Protocol):
    """What makes the `detector` claims out of other sources' outputs, where no one model does.

    It runs on the driver, so it may call the user's own code.
    """

    @property
    def looks_for(self) -> Mapping[str, Sequence[str]]:
        """The classes of each source that it adds."""

    def sources(self, of_steps: Sequence[SourceInfo]) -> list[SourceInfo]:
        """All of the run's sources, with its own `detector` first."""

    def identity(self) -> object:
        """What its outputs depend on besides the sources and the pixels, as JSON."""

    def fit(self, runner: InferenceRunner, labelled: Sequence[LabelledImage]) -> None:
        """Weigh the sources, before any outcome is completed."""

    def complete(self, outcome: Outcome) -> None:
        """Add its outputs to a worker's."""


@dataclass(frozen=True)
class Job:
    """A run's models, fetched and checked before any long work starts."""

    workspace: Workspace
    ontology: Ontology
    policy: Policy
    spec: WorkerSpec
    asked: list[str]
    classes: list[str]
    """Those of `asked` that the models can look for."""
    fusion: Fusion | None = None

    def __post_init__(self) -> None:
        roles = [source.role for source in self.sources]
        if "boundary" in required_checks(self.policy, roles) and "refiner" not in roles:
            raise LabelwrightError(
                "`policy.require` lists boundary, which only a refiner can check. "
                "Remove it, or use the standard preset."
            )
        if self.policy.sensitivity is not None and "verifier" not in roles:
            raise LabelwrightError(
                "A sensitivity is fitted for a verifier, and there is none. Name one with "
                "--verifier, or use --sensitivity off."
            )
        by_example = [name for name in self.asked if self.ontology.get(name).examples]
        can_learn = self.detector and self.detector.has_embeddings
        if by_example and self.policy.learn and not can_learn:
            raise LabelwrightError(
                f"{self.sources[0].model} has no box embeddings, so it cannot use the `examples` "
                f"of {by_example[0]!r}. Remove them, or use an OWL detector."
            )
        earlier: set[str | None] = {None}
        for step in self.spec.steps:
            if step.info.name in earlier or step.needs not in earlier:
                raise LabelwrightError(
                    f"The step {step.info.name} is listed twice, or needs a {step.needs} that "
                    "this run lacks. Remove it from `steps` in labelwright.yaml."
                )
            earlier.add(step.info.name)

    @property
    def sources(self) -> list[SourceInfo]:
        """The job's sources, the detector first."""
        of_steps = [step.info for step in self.spec.steps]
        return self.fusion.sources(of_steps) if self.fusion else of_steps

    @cached_property
    def detector(self) -> TiledDetector | None:
        """The model whose boxes are the candidates, unless a fusion makes them."""
        first = self.spec.steps[0]
        return first.source if isinstance(first, Detect) else None

    def within_limit(self, supervision: Supervision) -> Supervision:
        """The supervision, with no more training images than the limit on tiles allows."""
        count = self.detector.count_tiles if self.detector else lambda item: 1
        tiles = np.cumsum([count(one.item) for one in supervision.training])
        kept = supervision.training[: np.searchsorted(tiles, _MOST_TILES) + 1]
        return replace(supervision, training=kept)

    def run(
        self,
        items: Iterable[Item],
        total: int,
        purpose: Purpose,
        progress: Progress,
        details: Mapping[str, Any],
    ) -> Run:
        """A run of the models alone, which learns from no human label."""
        steps: list[BoxStep] = [Inference(self, items, total, Supervision()), SetThresholds()]
        given = self.workspace, self.ontology, self.policy, steps
        return run_box_steps(*given, purpose, progress, details)

    def count_cached(self, items: Iterable[Item]) -> int:
        """How many of these the first model has examined already."""
        key = self.spec.steps[0].cache_key
        return sum(self.workspace.cache.has(key, item.id) for item in items)

    def seconds_per_image(self, items: Sequence[Item]) -> float | None:
        """The detector's time on these, after one untimed image that loads it."""
        seconds, runtime = [], self.spec.placement.runtime
        detector = replace(self, spec=self.spec.on_driver()).detector
        for item in items:
            with suppress(ImageError):
                started = time.monotonic()
                if detector and item.path:
                    detector.observe(pictures.load(item.path))
                    seconds.append(time.monotonic() - started)
        at_once = runtime.workers if runtime.device == "cpu" else 1
        return fmean(seconds[1:] or seconds) / at_once if seconds else None


@dataclass(frozen=True)
class Inference:
    """The run step that learns from human labels, then passes the images through the item steps."""

    job: Job
    items: Iterable[Item]
    total: int
    supervision: Supervision

    def run(self, draft: BoxDraft) -> None:
        """Add the models' evidence and candidates, taking finished shards as they are."""
        job, manifest = self.job, draft.manifest
        policy = draft.policy = job.policy
        with closing(InferenceRunner(job.spec, draft.cache, draft.progress)) as runner:
            if job.fusion:
                job.fusion.fit(runner, self.supervision.training if policy.learn else [])

            def calibrate(items: Sequence[Item], probe_for: ProbeFor) -> Evidence:
                outcomes = self._completed(runner.over(items, len(items), "Calibrating", probe_for))
                return self._evidence(list(outcomes), job.classes)

            models = job.detector, job.sources, job.classes
            fitted = learn(runner, calibrate, *models, self.supervision, job.ontology, policy)
            writer = ShardWriter(draft, self._identity(fitted.sources))
            writer.write(
                self.items,
                lambda items, skipped: self._completed(
                    runner.over(items, self.total, "Labelling", fitted.probe_for, skipped)
                ),
                partial(self._resolve, fitted),
            )
        if draft.tables.answered().is_empty():
            raise LabelwrightError(
                f"No image could be labelled. The first failure was {writer.first_fault}."
            )
        add_sources(draft, *fitted.sources)
        required = required_checks(policy, [source.role for source in fitted.sources])
        manifest["policy"] = {**policy.model_dump(), "require": required}
        manifest["learned"], manifest["sensitivity"] = fitted.learned, fitted.sensitivity
        manifest["device"] = job.spec.placement.device
        manifest["executor"] = "ray" if job.spec.placement.ray else "local"
        coverage = manifest["coverage"]
        coverage["asked"], coverage["classes"] = job.asked, job.classes
        coverage["items_digest"] = f"{writer.item_digest:064x}"

    def _completed(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        for outcome in outcomes:
            if self.job.fusion:
                self.job.fusion.complete(outcome)
            yield outcome

    def _identity(self, sources: Sequence[SourceInfo]) -> object:
        job = self.job
        return (
            [asdict(source) for source in sources],
            [entry.model_dump() for entry in job.ontology.classes],
            job.asked,
            job.policy.model_dump(exclude=_DECIDING),
            job.fusion and job.fusion.identity(),
            # A plug-in's options may change its outputs without showing in its source.
            [step.model_dump() for step in job.workspace.file.settings.steps],
        )

    def _evidence(self, outcomes: Sequence[Outcome], asked: Sequence[str]) -> Evidence:
        job = self.job
        own = {s.info.name: s.looks_for for s in job.spec.steps if s.looks_for is not None}
        own |= job.fusion.looks_for if job.fusion else {}
        return as_evidence(outcomes, job.sources, own, job.classes, asked)

    def _resolve(
        self, fitted: Fitted, outcomes: Sequence[Outcome]
    ) -> tuple[Evidence, pl.DataFrame]:
        job = self.job
        evidence = self._evidence(outcomes, job.asked)
        found = candidates(evidence, job.ontology, job.policy, fitted.sources)
        if (learner := fitted.sources[-1]).role == "learner":
            left_out = fitted.probes.left_out if fitted.probes else ()
            looks = learner_looks(outcomes, learner, job.classes, left_out)
            evidence = Evidence(pl.concat([evidence.looks, looks]), evidence.claims)
        return evidence, found
