"""Item steps: the stages of a run that examine one image at a time, on workers, with a cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol, Self

from PIL import Image

from labelwright.core.arrays import Arrays, Ints
from labelwright.core.detections import Detections
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import Item
from labelwright.core.pictures import load_item
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.protocol import Runtime

Loader = Callable[[Item], Image.Image]


class Abstain(Exception):
    """What a step raises, with its reason, to say nothing of an image."""


@dataclass(frozen=True)
class StepOutput:
    """What one step found on one image. It is stored as a look, and a claim for each box."""

    found: Detections
    views: Ints
    """The regions examined, as `xyxy`: the whole image, then its tiles."""
    about: Ints | None = None
    """For a verdict, which of the detector's boxes each row is about."""
    classes: Sequence[str] | None = None
    """The names that `found.classes` count, if not the run's."""
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Optional columns such as `mask` and `text` (see `core.geometry`), with a value a box."""
    note: str | None = None


@dataclass
class Outcome:
    """What every step made of one image. Each mapping but `fresh` is by source name."""

    item: Item
    outputs: dict[str, StepOutput] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    abstentions: dict[str, str] = field(default_factory=dict)
    fresh: dict[str, Arrays] = field(default_factory=dict)
    """New cache entries, by cache key. Only the driver writes them."""


class Entries(Protocol):
    """The cache, as a worker sees it."""

    def get(self, source: str, item: str) -> Arrays | None:
        """The arrays stored for this cache key and item id."""


class WorkItem:
    """One image on its way through the steps: its pixels, its cache entries and the outcome."""

    def __init__(self, item: Item, load: Loader, cache: Entries) -> None:
        self.item, self.outcome = item, Outcome(item)
        self._load, self._cache = load, cache
        self._read: dict[str, Arrays | None] = {}
        self._pixels: Image.Image | None = None

    # Not a cached_property, which up to Python 3.11 lets only one thread compute at a time.
    @property
    def pixels(self) -> Image.Image:
        """The upright RGB image, decoded on first use. A cached image is never decoded."""
        if self._pixels is None:
            self._pixels = self._load(self.item)
        return self._pixels

    def stored(self, key: str) -> Arrays | None:
        """The image's cache entry under `key`, which an earlier step may just have stored."""
        if key not in self._read:
            self._read[key] = self._cache.get(key, self.item.id)
        return self._read[key]

    def store(self, key: str, arrays: Arrays) -> Arrays:
        """Have `arrays` cached under `key`, and return them."""
        self.outcome.fresh[key] = self._read[key] = arrays
        return arrays

    def cached(self, key: str, compute: Callable[[Image.Image], Arrays]) -> Arrays:
        """The cache entry under `key`, computed from the pixels if there is none."""
        known = self.stored(key)
        return self.store(key, compute(self.pixels)) if known is None else known


@dataclass(frozen=True, kw_only=True)
class ItemStep(ABC):
    """A stage that examines one image, such as a detector, a segmenter or OCR.

    Its fields are all that a worker on another device or node gets, so they must pickle. Open a
    model in a `cached_property`, and import its library only when an image misses the cache.
    """

    runtime: Runtime = field(default_factory=Runtime)
    checkpoint: Checkpoint | None = None
    """The model's files, which are fetched on each node of a cluster or sent to it."""
    needs: str | None = None
    """The earlier source whose output it takes. It is skipped where that source gave none."""

    @property
    @abstractmethod
    def info(self) -> SourceInfo:
        """The source under whose name its evidence is stored."""

    @abstractmethod
    def run(self, work: WorkItem) -> StepOutput:
        """Examine one image. Several threads call it at once; an exception fails that image."""

    @property
    def cache_key(self) -> str:
        """The one key under which it reads and stores cache entries."""
        return self.info.fingerprint

    @property
    def looks_for(self) -> Sequence[str] | None:
        """The classes that it examines, if not all of the run's."""
        return None

    def load(self, item: Item) -> Image.Image:
        """The pixels that every step is given, if this is the first step."""
        return load_item(item)

    def given(self, **fitted: Any) -> Self:
        """The step with these fields changed, and the models that it has already opened."""
        twin = replace(self, **fitted)
        vars(twin).update(vars(self) | vars(twin))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}
