"""What a worker is made from, so that another device or machine can make the same one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import ObjectClass
from labelwright.engine.devices import choose_device
from labelwright.engine.discovery import Discovery
from labelwright.engine.lineup import Lineup
from labelwright.engine.refinement import Refinement
from labelwright.engine.worker import Entries, Worker
from labelwright.sources.checkpoint import Checkpoint, locate
from labelwright.sources.registry import open_detector
from labelwright.sources.sam2 import Sam2Refiner


@dataclass(frozen=True)
class Recipe:
    lineup: Lineup
    checkpoints: Mapping[str, Checkpoint]
    """By role."""
    classes: tuple[ObjectClass, ...]
    outline_learned: bool

    @classmethod
    def fetch(
        cls, lineup: Lineup, root: Path, classes: tuple[ObjectClass, ...], outline_learned: bool
    ) -> "Recipe":
        models = {role: getattr(lineup, role) for role in ("detector", "refiner", "verifier")}
        found = {role: locate(model, root) for role, model in models.items() if model}
        if "verifier" in found and found["verifier"].revision == found["detector"].revision:
            raise LabelwrightError(
                f"{lineup.verifier} cannot verify its own boxes. Choose another verifier."
            )
        return cls(lineup, found, classes, outline_learned)

    def on(self, device: str) -> "Recipe":
        return replace(self, lineup=replace(self.lineup, device=device))

    def on_driver(self) -> "Recipe":
        """For the little that runs beside the driver, which may lack the cluster's GPUs."""
        if not self.lineup.ray:
            return self
        device = choose_device("cpu" if self.lineup.device == "cpu" else "auto")
        return replace(self, lineup=replace(self.lineup, ray=None, device=device))

    def worker(self, cache: Entries) -> Worker:
        """This checks the prompts. No model loads until a picture needs it."""
        lineup, runtime = self.lineup, self.lineup.runtime
        checkpoint = self.checkpoints["detector"]
        first = open_detector(checkpoint, self.classes, runtime)
        detector = Discovery("detector", checkpoint, first, lineup.tiling)
        refiner = verifier = None
        if outliner := self.checkpoints.get("refiner"):
            refiner = Refinement(outliner, Sam2Refiner(outliner, lineup.refiner_size, runtime))
        if checker := self.checkpoints.get("verifier"):
            shared = [entry for entry in self.classes if entry.name in first.card.classes]
            second = open_detector(checker, shared, runtime)
            verifier = Discovery("verifier", checker, second, lineup.tiling)
        return Worker(detector, refiner, verifier, cache, self.outline_learned)
