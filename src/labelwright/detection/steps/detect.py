"""The detection step: run a detector over an image and its tiles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats, Ints
from labelwright.core.boxes import area, box_sizes, clip
from labelwright.core.detections import Detections, Proposals
from labelwright.core.evidence import Role, SourceInfo
from labelwright.core.items import Item, fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.core.settings import Tiling
from labelwright.methods.probability import logit, sigmoid
from labelwright.methods.probe import Probe, features, strengths
from labelwright.methods.tiling import plan_tiles, touches_inner_edge
from labelwright.pipeline.item_steps import ItemStep, StepOutput, WorkItem
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.protocol import Detector, Embedding
from labelwright.sources.registry import open_detector

# Claims are kept down to this many log-odds below the detector's usual operating point, which
# leaves room for domains where its scores run low.
_FLOOR = 3.3
# A class that scores under this share of a box's best is no alternative worth recording.
_FAINTEST_RIVAL = 0.1


@dataclass(frozen=True)
class TiledDetector:
    """A detector that sees an image whole and, if it is large, in tiles."""

    role: Role
    checkpoint: Checkpoint
    detector: Detector
    tiling: Tiling

    @cached_property
    def info(self) -> SourceInfo:
        """The source, whose fingerprint covers the model, the classes and the tiling."""
        card = self.detector.card
        settings = {**card.settings, "tiling": self.tiling.model_dump(), "floor": self._floor}
        return SourceInfo(
            name=self.role,
            role=self.role,
            model=self.checkpoint.name,
            revision=self.checkpoint.revision,
            fingerprint=fingerprint(card.observation_key, card.classes, settings),
            family=card.family,
            trained_on=card.trained_on,
            pivot=card.pivot,
            settings=settings,
        )

    @cached_property
    def cache_key(self) -> str:
        """The key of its observations."""
        return fingerprint(self.detector.card.observation_key, self.tiling.model_dump())

    def views(self, width: int, height: int) -> Ints:
        """The regions to examine, as `xyxy`: the whole image, then any tiles."""
        most = self.tiling.max_tiles if self.detector.card.tiling == "wanted" else 0
        return plan_tiles(width, height, self.tiling.size, self.tiling.overlap, most)

    def observe(self, image: Image.Image) -> Arrays:
        """The observations of the image and its tiles. Each array's name starts with its region."""
        views = self.views(*image.size)
        observed: Arrays = {"views": views}
        for number, view in enumerate(views):
            part = image.crop(tuple(view)) if number else image
            observed |= {f"{number}.{k}": v for k, v in self.detector.observe(part).items()}
        return observed

    def count_tiles(self, item: Item) -> int:
        """How many regions of the image it examines."""
        return len(self.views(item.width or 1, item.height or 1))

    @property
    def has_embeddings(self) -> bool:
        """Whether the model gives box embeddings, on which a probe can be trained."""
        return hasattr(self.detector, "embed")

    def embedded(self, observed: Arrays) -> Iterator[tuple[Proposals, Floats]]:
        """Each region's boxes with their embeddings, one region at a time to bound memory."""
        for observation, seen in self._proposals(observed):
            yield seen, cast(Embedding, self.detector).embed(observation)

    def detections(self, observed: Arrays, probe: Probe | None = None) -> Detections:
        """One row for each box and class that scores above the floor, best first."""
        views = (seen for _, seen in self._proposals(observed))
        if probe:
            views = (self._rescored(*view, probe) for view in self.embedded(observed))
        found = []
        for number, seen in enumerate(views):
            best = seen.scores.max(axis=1, keepdims=True)
            rows, classes = np.nonzero(
                seen.scores >= np.maximum(self._floor, _FAINTEST_RIVAL * best)
            )
            part = Detections(
                boxes=seen.boxes[rows],
                classes=classes,
                scores=seen.scores[rows, classes].astype(np.float32),
                views=np.full(len(rows), number),
                cut=seen.cut[rows],
                baselines=seen.baselines[rows],
            )
            found.append(part.take(area(part.boxes) >= 1))
        everything = Detections.concat(found)
        return everything.take(np.argsort(-everything.scores, kind="stable"))

    def _proposals(self, observed: Arrays) -> Iterator[tuple[Arrays, Proposals]]:
        views, card = observed["views"], self.detector.card
        for number, view in enumerate(views):
            prefix = f"{number}."
            own = {k.removeprefix(prefix): v for k, v in observed.items() if k.startswith(prefix)}
            fractions, scores = self.detector.read(own)
            baselines = scores[:, -1] if card.has_baseline else np.full(len(scores), np.nan)
            corner, size = np.tile(view[:2], 2), np.tile(box_sizes(view), 2)
            boxes = (clip(fractions, 1, 1) * size + corner).astype(np.float32)
            cut = touches_inner_edge(boxes, view, *views[0, 2:])
            scores = scores[:, : len(card.classes)]
            yield own, Proposals(view, boxes, scores, cut, baselines.astype(np.float32))

    def _rescored(self, seen: Proposals, embeddings: Floats, probe: Probe) -> Proposals:
        pivot = self.detector.card.pivot
        strength = probe.strengths(features(seen, embeddings), strengths(seen, pivot))
        return replace(seen, scores=sigmoid(strength + logit(pivot)))

    @cached_property
    def _floor(self) -> float:
        return round(float(sigmoid(logit(self.detector.card.pivot) - _FLOOR)), 4)


@dataclass(frozen=True, kw_only=True)
class ProbedOutput(StepOutput):
    """A detector's boxes, scored by the probe."""

    zero_shot: Detections
    """Its boxes without the probe. Only these are segmented, so that each new human label does
    not send the segmenter over every image again."""


@dataclass(frozen=True, kw_only=True)
class Detect(ItemStep):
    """The item step that finds boxes, as the detector or as a second opinion on it."""

    checkpoint: Checkpoint = field()
    classes: tuple[ObjectClass, ...]
    tiling: Tiling
    role: Role = "detector"
    with_zero_shot: bool = False

    @cached_property
    def source(self) -> TiledDetector:
        """The model. Opening it checks the prompts."""
        detector = open_detector(self.checkpoint, self.classes, self.runtime)
        return TiledDetector(self.role, self.checkpoint, detector, self.tiling)

    @property
    def info(self) -> SourceInfo:
        """The source, named after its role."""
        return self.source.info

    @property
    def cache_key(self) -> str:
        """The key of its observations. Where the model allows, no class name is part of it."""
        return self.source.cache_key

    @property
    def looks_for(self) -> Sequence[str]:
        """The classes that the model can look for."""
        return self.source.detector.card.classes

    def run(self, work: WorkItem) -> StepOutput:
        """Every box that scores above the floor."""
        observed = work.cached(self.cache_key, self.source.observe)
        probe = work.probe if self.role == "detector" else None
        found, views = self.source.detections(observed, probe), observed["views"]
        if probe and self.with_zero_shot:
            zero_shot = self.source.detections(observed)
            return ProbedOutput(found, views, classes=self.looks_for, zero_shot=zero_shot)
        return StepOutput(found, views, classes=self.looks_for)
