"""Examine one picture with every source, doing only what the cache lacks. It writes nothing."""

import copy
import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Protocol

from PIL import Image

from labelwright.core.arrays import Arrays, Ints
from labelwright.core.detections import Detections
from labelwright.core.errors import LabelwrightError, PictureError, one_line
from labelwright.core.evidence import Role
from labelwright.core.items import Item
from labelwright.core.pictures import load_item
from labelwright.engine.discovery import Discovery
from labelwright.engine.refinement import Refinement, masks_at, near_twins, no_outlines, rows_of
from labelwright.methods.assessment import worth_refining
from labelwright.methods.probe import Probe
from labelwright.sources.batching import spoils_device

# Pictures past this size are examined one at a time, to bound memory.
_HUGE_PIXELS = 40_000_000
Loader = Callable[[Item], Image.Image]


@dataclass(frozen=True)
class Answer:
    """One source's look at one picture. A refiner's rows are verdicts `about` the detector's."""

    found: Detections
    views: Ints
    about: Ints | None = None
    masks: list[str | None] | None = None
    prompted: Detections | None = None
    """What the detector finds without the probe. Only those boxes are outlined, so that each new
    answer does not send the refiner over every picture again."""
    texts: list[str | None] | None = None
    note: str | None = None


@dataclass
class Outcome:
    item: Item
    answers: dict[str, Answer] = field(default_factory=dict)
    """By the source's name, as are faults and abstentions."""
    faults: dict[str, str] = field(default_factory=dict)
    abstentions: dict[str, str] = field(default_factory=dict)
    fresh: dict[str, Arrays] = field(default_factory=dict)
    """New cache entries, by source."""


class Entries(Protocol):
    """The cache, as a worker sees it."""

    def get(self, source: str, item: str) -> Arrays | None: ...


class NoPixels(LabelwrightError):
    """Raised by a loader to give a picture up, so that it can be examined elsewhere."""


class DeviceFailed(LabelwrightError):
    """This process can no longer use its GPU, and would fail every further picture."""


class _Picture:
    """Decoded when a source first needs the pixels, which a cached picture never does."""

    def __init__(self, item: Item, load: Loader) -> None:
        self.item, self._load = item, load
        self._pixels: Image.Image | None = None

    # Not a cached_property, which up to Python 3.11 lets only one thread compute at a time.
    @property
    def pixels(self) -> Image.Image:
        if self._pixels is None:
            self._pixels = self._load(self.item)
        return self._pixels


class Worker:
    def __init__(
        self,
        detector: Discovery,
        refiner: Refinement | None,
        verifier: Discovery | None,
        cache: Entries,
        outline_learned: bool = False,
    ) -> None:
        self.detector, self.refiner, self.verifier = detector, refiner, verifier
        self.sources = [source.info for source in (detector, refiner, verifier) if source]
        self.probe_for: Callable[[str], Probe] | None = None
        """The probe for each picture, once one is fitted."""
        self.cache, self._outline_learned = cache, outline_learned
        self.load: Loader = load_item
        self._huge = threading.Lock()

    @property
    def cache_keys(self) -> list[str]:
        """Every key that `examine` may read."""
        keys = [source.cache_key for source in (self.detector, self.verifier) if source]
        return keys + ([self.refiner.info.fingerprint] if self.refiner else [])

    def using(self, cache: Entries, load: Loader) -> "Worker":
        """The same models, fed from elsewhere."""
        twin = copy.copy(self)
        twin.cache, twin.load = cache, load
        return twin

    def recall(self, item: Item) -> Outcome | None:
        """The outcome, if the cache holds all that it takes."""
        try:
            return self.using(self.cache, _refuse).examine(item)
        except NoPixels:
            return None

    def examine(self, item: Item) -> Outcome:
        outcome, picture = Outcome(item), _Picture(item, self.load)
        refiner, verifier = self.refiner, self.verifier
        is_huge = (item.width or 0) * (item.height or 0) > _HUGE_PIXELS
        with self._huge if is_huge else nullcontext():
            _attempt(outcome, "detector", lambda: self._detect(self.detector, picture, outcome))
            if refiner and "detector" in outcome.answers:
                _attempt(outcome, "refiner", lambda: self._refine(refiner, picture, outcome))
            if verifier and "detector" in outcome.answers:
                _attempt(outcome, "verifier", lambda: self._detect(verifier, picture, outcome))
        return outcome

    def _detect(self, source: Discovery, picture: _Picture, outcome: Outcome) -> Answer:
        observed = self.cache.get(source.cache_key, outcome.item.id)
        if observed is None:
            observed = outcome.fresh[source.cache_key] = source.observe(picture.pixels)
        if source is not self.detector or not self.probe_for:
            return Answer(source.detections(observed), observed["views"])
        found = source.detections(observed, self.probe_for(outcome.item.id))
        spare_refiner = self.refiner and not self._outline_learned
        prompted = source.detections(observed) if spare_refiner else None
        return Answer(found, observed["views"], prompted=prompted)

    def _refine(self, source: Refinement, picture: _Picture, outcome: Outcome) -> Answer:
        seen, key = outcome.answers["detector"], source.info.fingerprint
        pivot = self.detector.detector.card.pivot
        about = worth_refining(seen.found, seen.views, pivot)
        wanted = outlined = seen.found.take(about)
        if seen.prompted is not None:
            outlined = seen.prompted.take(worth_refining(seen.prompted, seen.views, pivot))
        known = self.cache.get(key, outcome.item.id) or no_outlines()
        missing = rows_of(known, outlined, seen.views) < 0
        if missing.any():
            known = source.extend(known, picture.pixels, outlined.take(missing), seen.views)
            outcome.fresh[key] = known
        rows = rows_of(known, outlined, seen.views)
        if seen.prompted is not None:
            own, borrowed = near_twins(wanted.boxes, outlined.boxes)
            about, wanted, rows = about[own], wanted.take(own), rows[borrowed]
        verdicts = replace(wanted, boxes=known["boxes"][rows], scores=known["qualities"][rows])
        return Answer(verdicts, seen.views, about, masks_at(known, rows))


def _refuse(item: Item) -> Image.Image:
    raise NoPixels


def _attempt(outcome: Outcome, role: Role, look: Callable[[], Answer]) -> None:
    try:
        outcome.answers[role] = look()
    except PictureError as error:
        outcome.faults[role] = str(error)
    except LabelwrightError:
        raise
    except Exception as error:  # One odd picture must not end a job of hours.
        if spoils_device(error):
            raise DeviceFailed(
                f"The GPU failed on {outcome.item.name} ({one_line(error)}). Run the command "
                "again: finished pictures are kept."
            ) from error
        outcome.faults[role] = f"the {role} failed: {type(error).__name__}: {one_line(error)}"
