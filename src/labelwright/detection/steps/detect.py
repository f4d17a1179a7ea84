"""The detection step: run a detector over an image and its tiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, cast

import numpy as np
from PIL import Image

from labelwright.core import geometry
from labelwright.core.arrays import Arrays, Floats, Ints
from labelwright.core.boxes import area, box_sizes, clip
from labelwright.core.detections import Detections, Proposals
from labelwright.core.evidence import Role, SourceInfo
from labelwright.core.items import Item, fingerprint
from labelwright.core.ontology import ObjectClass
from labelwright.core.settings import Tiling
from labelwright.methods.probability import logit, sigmoid
from labelwright.methods.probe import Probe, Probes, features, strengths
from labelwright.methods.proposals import UNNAMED
from labelwright.methods.tiling import MOST_TILES, plan_tiles, search_tiles, touches_inner_edge
from labelwright.pipeline.item_steps import Abstain, ItemStep, StepOutput, WorkItem
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.protocol import Detector, Embedding, geometry_of
from labelwright.sources.registry import open_detector
from labelwright.training.settings import STUDENT_FAMILY

# Claims are kept down to this many log-odds below the detector's usual operating point, which
# leaves room for domains where its scores run low.
_FLOOR = 3.3
# A class that scores under this share of a box's best is no alternative worth recording.
_FAINTEST_RIVAL = 0.1
SCENE = 0.3
"""A vague prompt's box that covers this share of the image is of a scene or a group."""
# The cache key of the default tiling, which is stored data.
_DEFAULT_KEY = {"max_tiles": 48}
_REGIONS = ("views", "spare")


def _by_region(observed: Arrays) -> list[tuple[Ints, Arrays]]:
    """Each region of a cache entry with the detector's own arrays for it."""
    regions = np.vstack([observed[name] for name in _REGIONS if name in observed])
    own: list[Arrays] = [{} for _ in regions]
    for key, array in observed.items():
        number, _, name = key.partition(".")
        if name:
            own[int(number)][name] = array
    return list(zip(regions, own, strict=True))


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
        tiling = self.tiling.model_dump() | (_DEFAULT_KEY if self.tiling.max_tiles is None else {})
        return fingerprint(self.detector.card.observation_key, tiling)

    def views(self, width: int, height: int) -> Ints:
        """The whole image, then the finest tiles that may be examined, as `xyxy`."""
        most = self.tiling.max_tiles if self.detector.card.tiling == "wanted" else 0
        most = MOST_TILES if most is None else most
        return plan_tiles(width, height, self.tiling.size, self.tiling.overlap, most)

    def observe(self, image: Image.Image) -> Arrays:
        """The observations of the image and its tiles. Each array's name starts with its region."""
        return self._observe(image.size, lambda: image, {})

    def observed(self, work: WorkItem) -> Arrays:
        """The same through the cache. Other classes may need other tiles, and only those run."""
        stored = work.stored(self.cache_key)
        if stored is None:
            return work.store(self.cache_key, self.observe(work.pixels))
        known = {tuple(view.tolist()): own for view, own in _by_region(stored)}
        width, height = stored["views"][0, 2:].tolist()
        observed = self._observe((width, height), lambda: work.pixels, known)
        is_same = all(np.array_equal(observed.get(k, ()), stored.get(k, ())) for k in _REGIONS)
        return stored if is_same else work.store(self.cache_key, observed)

    def count_tiles(self, item: Item) -> int:
        """About how many regions of the image it examines, at most."""
        return len(self.views(item.width or 1, item.height or 1))

    def _observe(
        self,
        size: tuple[int, int],
        image: Callable[[], Image.Image],
        known: dict[tuple[int, ...], Arrays],
    ) -> Arrays:
        """Choose the regions and observe those that are not `known`.

        Regions that were observed and not chosen are kept as `spare`, after the `views`.
        """

        def observation(view: tuple[int, ...]) -> Arrays:
            if view not in known:
                x1, y1, x2, y2 = view
                part = image() if view == (0, 0, *size) else image().crop((x1, y1, x2, y2))
                known[view] = self.detector.observe(part)
            return known[view]

        @cache
        def look(view: tuple[int, ...]) -> tuple[Floats, Floats]:
            seen = self._read(observation(view), np.array(view), size)
            best = seen.scores.max(axis=1, initial=0)
            kept = (best >= self._floor) & ~seen.cut
            return seen.boxes[kept], logit(best[kept]) - logit(self.detector.card.pivot)

        tiling = self.tiling
        if tiling.max_tiles is None and self.detector.card.tiling == "wanted":
            views = search_tiles(*size, tiling.size, tiling.overlap, lambda v: look(tuple(v)))
        else:
            views = self.views(*size)
        chosen = [tuple(view) for view in views.tolist()]
        spare = sorted(known.keys() - chosen)
        observed: Arrays = {"views": views} | ({"spare": np.array(spare)} if spare else {})
        for number, view in enumerate(chosen + spare):
            observed |= {f"{number}.{name}": array for name, array in observation(view).items()}
        return observed

    @property
    def has_embeddings(self) -> bool:
        """Whether the model gives box embeddings, on which a probe can be trained."""
        return hasattr(self.detector, "embed")

    def embedded(
        self, observed: Arrays, adaptation: Floats | None = None
    ) -> Iterator[tuple[Proposals, Floats]]:
        """Each region's boxes with their embeddings, one region at a time to bound memory.

        `adaptation` is a linear change to the prompts' log-odds. (D + 1, K).
        """
        for observation, seen in self._proposals(observed):
            embeddings = cast(Embedding, self.detector).embed(observation)
            if adaptation is not None:
                change = features(seen, embeddings) @ adaptation[:-1] + adaptation[-1]
                seen = replace(seen, scores=sigmoid(logit(seen.scores) + change))
            yield seen, embeddings

    def detections(
        self, observed: Arrays, probe: Probe | None = None, adaptation: Floats | None = None
    ) -> Detections:
        """One row for each box and class that scores above the floor, best first."""
        return self.claims(observed, probe, adaptation)[0]

    def claims(
        self, observed: Arrays, probe: Probe | None = None, adaptation: Floats | None = None
    ) -> tuple[Detections, Ints]:
        """The `detections`, with the row of each among the boxes of its own region."""
        views = (seen for _, seen in self._proposals(observed))
        if probe or adaptation is not None:
            views = (self._rescored(*view, probe) for view in self.embedded(observed, adaptation))
        found, origins = [], []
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
            has_area = area(part.boxes) >= 1
            found.append(part.take(has_area))
            origins.append(rows[has_area])
        everything = Detections.concat(found)
        order = np.argsort(-everything.scores, kind="stable")
        return everything.take(order), np.concatenate(origins)[order]

    def geometry(self, observed: Arrays, views: Ints, rows: Ints) -> dict[str, list[Any]]:
        """The masks and other shapes of these `claims`, if the model gives any."""
        regions = _by_region(observed)[: len(observed["views"])]
        shapes = [geometry_of(self.detector, own) for _, own in regions]
        _, _, width, height = (corners := observed["views"].tolist())[0]
        return {
            name: [
                geometry.placed(name, shapes[view][name][row], corners[view], (width, height))
                if name in shapes[view]
                else None
                for view, row in zip(views.tolist(), rows.tolist(), strict=True)
            ]
            for name in set().union(*shapes)
        }

    def _proposals(self, observed: Arrays) -> Iterator[tuple[Arrays, Proposals]]:
        views = observed["views"]
        for view, own in _by_region(observed)[: len(views)]:
            yield own, self._read(own, view, tuple(views[0, 2:]))

    def _read(self, observation: Arrays, view: Ints, size: tuple[int, int]) -> Proposals:
        card = self.detector.card
        fractions, scores = self.detector.read(observation)
        baselines = scores[:, -1] if card.has_baseline else np.full(len(scores), np.nan)
        corner, sides = np.tile(view[:2], 2), np.tile(box_sizes(view), 2)
        boxes = (clip(fractions, 1, 1) * sides + corner).astype(np.float32)
        cut = touches_inner_edge(boxes, view, *size)
        scores = scores[:, : len(card.classes)]
        return Proposals(view, boxes, scores, cut, baselines.astype(np.float32))

    def _rescored(self, seen: Proposals, embeddings: Floats, probe: Probe | None) -> Proposals:
        if not probe:
            return seen
        pivot = self.detector.card.pivot
        strength = probe.strengths(features(seen, embeddings), strengths(seen, pivot))
        return replace(seen, scores=sigmoid(strength + logit(pivot)))

    @cached_property
    def _floor(self) -> float:
        return round(float(sigmoid(logit(self.detector.card.pivot) - _FLOOR)), 4)


@dataclass(frozen=True, kw_only=True)
class Detect(ItemStep):
    """The item step that finds boxes, in one of the roles that a detector can play."""

    checkpoint: Checkpoint = field()
    classes: tuple[ObjectClass, ...]
    tiling: Tiling
    role: Role = "detector"
    name: str | None = None
    """Its source's name, where that is not its role."""
    adaptation: Floats | None = None
    """What a survey of the images changed in its prompts."""
    probes: Probes | None = None
    trained_on: frozenset[str] = frozenset()
    """The images that the model may have been trained on, of which it says nothing."""

    @cached_property
    def source(self) -> TiledDetector:
        """The model. Opening it checks the prompts."""
        detector = open_detector(self.checkpoint, self.classes, self.runtime)
        return TiledDetector(self.role, self.checkpoint, detector, self.tiling)

    @property
    def info(self) -> SourceInfo:
        """The source, which is named after its role unless it has a name."""
        return replace(self.source.info, name=self.name) if self.name else self.source.info

    @property
    def cache_key(self) -> str:
        """The key of its observations. Where the model allows, no class name is part of it."""
        return self.source.cache_key

    @property
    def looks_for(self) -> Sequence[str]:
        """The classes that the model can look for."""
        return self.source.detector.card.classes

    @property
    def is_student(self) -> bool:
        """Whether its model was trained by `train`, perhaps on this very project's labels."""
        return self.source.detector.card.family == STUDENT_FAMILY

    def run(self, work: WorkItem) -> StepOutput:
        """Every box that scores above the floor."""
        if work.item.id in self.trained_on:
            raise Abstain("it may have been trained on this image")
        # The detector's other prompts read the tiles that it chose.
        chosen = work.stored(self.cache_key) if self.role in UNNAMED else None
        observed = chosen or self.source.observed(work)
        probe = self.probes.for_image(work.item.id) if self.probes else None
        found, rows = self.source.claims(observed, probe, self.adaptation)
        if self.role == "objectness" and not probe:
            is_small = area(found.boxes) < SCENE * area(observed["views"])[found.views]
            found, rows = found.take(is_small), rows[is_small]
        columns = self.source.geometry(observed, found.views, rows)
        return StepOutput(found, observed["views"], classes=self.looks_for, columns=columns)
