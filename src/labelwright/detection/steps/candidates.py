"""The candidates on an image so far, for the steps that look closer at the promising ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from labelwright.core.evidence import Evidence, SourceInfo
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.detection.steps.evidence import as_evidence
from labelwright.methods.assessment import Assessed, Seen, assess
from labelwright.methods.fusion import Fusion
from labelwright.methods.resolve import images_seen
from labelwright.pipeline.item_steps import Outcome


@dataclass(frozen=True)
class Assessor:
    """All that turns some sources' outputs into candidates, as a run will."""

    sources: Sequence[SourceInfo]
    looks_for: Mapping[str, Sequence[str]]
    """The classes of each source that has its own."""
    classes: Sequence[str]
    ontology: Ontology
    policy: Policy
    fusion: Fusion

    def evidence(self, outcomes: Sequence[Outcome], asked: Sequence[str] = ()) -> Evidence:
        """The looks and claims. Sources abstain on those of `asked` that they can't look for."""
        return as_evidence(outcomes, self.sources, self.looks_for, self.classes, asked)

    def seen(
        self, outcomes: Sequence[Outcome], every_image: bool = False
    ) -> Iterator[tuple[str, Seen]]:
        """The claims on each image that has any, or on `every_image` that was examined."""
        evidence = self.evidence(outcomes)
        for item, seen in images_seen(evidence, self.ontology, self.sources, every_image):
            yield item, replace(seen, fusion=self.fusion)

    def assess(self, seen: Seen) -> Assessed:
        """One image's candidates."""
        return assess(seen, self.ontology, self.policy)

    def __call__(self, outcome: Outcome) -> Assessed | None:
        """One image's candidates, unless nothing was proposed on it."""
        return next((self.assess(seen) for _, seen in self.seen([outcome])), None)
