"""A job: a run's item steps, with their models fetched and checked before any long work starts."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Protocol

import numpy as np

from labelwright.core import pictures
from labelwright.core.errors import ImageError, LabelwrightError
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import Item
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.detection.steps.candidates import Assessor
from labelwright.detection.steps.detect import Detect, TiledDetector
from labelwright.detection.steps.fine_tuning import FineTuning
from labelwright.detection.steps.name_crops import NameCrops
from labelwright.detection.steps.supervision import LabelledImage, Supervision
from labelwright.methods.checks import required_checks
from labelwright.methods.fusion import Fusion
from labelwright.pipeline.executor import InferenceRunner
from labelwright.pipeline.item_steps import ItemStep, Outcome
from labelwright.pipeline.worker import WorkerSpec
from labelwright.store.workspace import Workspace

# These act on candidates, so a change to them resolves nothing again.
_DECIDING = {"threshold", "accept", "reject", "require", "precision"}
# Learning takes this much and no more, whatever the size of the project.
_MOST_TILES = 1_200


class PageFusion(Protocol):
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
    pages: PageFusion | None = None
    namer: Callable[[], NameCrops] | None = None
    """Fetches the crop classifier, which is not needed where specialists know every class."""
    fine_tuning: FineTuning | None = None
    """How to fine-tune a detector on people's labels, if at all."""

    def __post_init__(self) -> None:
        roles = [source.role for source in self.sources]
        if "boundary" in required_checks(self.policy, roles) and "refiner" not in roles:
            raise LabelwrightError(
                "`policy.require` lists boundary, which only a refiner can check. "
                "Remove it, or name one with --refiner."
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
        return self._sources(self.spec.steps)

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

    def assessor(self, steps: Sequence[ItemStep], fusion: Fusion) -> Assessor:
        """What makes candidates of these steps' outputs."""
        own = {step.info.name: step.looks_for for step in steps if step.looks_for is not None}
        own |= self.pages.looks_for if self.pages else {}
        return Assessor(self._sources(steps), own, self.classes, self.ontology, self.policy, fusion)

    def completed(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """The workers' outcomes, with what the driver adds to them."""
        for outcome in outcomes:
            if self.pages:
                self.pages.complete(outcome)
            yield outcome

    def identity(self) -> object:
        """All that its candidates depend on besides the sources and the images, as JSON."""
        return (
            [entry.model_dump() for entry in self.ontology.classes],
            self.asked,
            self.policy.model_dump(exclude=_DECIDING),
            self.pages and self.pages.identity(),
            # A plug-in's options may change its outputs without showing in its source.
            [step.model_dump() for step in self.workspace.file.settings.steps],
        )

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

    def _sources(self, steps: Sequence[ItemStep]) -> list[SourceInfo]:
        of_steps = [step.info for step in steps]
        return self.pages.sources(of_steps) if self.pages else of_steps
