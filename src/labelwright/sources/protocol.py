"""What a detector must offer. Built-in ones and plug-ins go through the same entry point."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.ontology import ObjectClass
from labelwright.sources.checkpoint import Checkpoint


@dataclass(frozen=True)
class Runtime:
    """The device, arithmetic and threads with which a model runs."""

    device: str = "cpu"
    int8: bool = True
    """Use the quantised CPU runtime, if the model has one."""
    workers: int = 1
    """How many threads call the model at once."""
    threads: int = 1
    """The cores that each of them may use."""
    half: bool = False
    """Compute in float16. Only on a GPU."""
    batch: int = 1
    """The most images or tiles that a GPU is given at once; see `sources.batching.Batcher`."""


@dataclass(frozen=True)
class DetectorCard:
    """What a run needs to know of a detector, available without loading it."""

    classes: tuple[str, ...]
    """The classes asked for that it can look for. On the others it abstains."""
    family: str
    trained_on: str
    pivot: float
    """The score at which it usually works best."""
    observation_key: str
    """Changes with anything that changes `observe`'s answer, and with nothing else."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Prompts, precision and library versions, as JSON. Part of the fingerprint."""
    tiling: Literal["wanted", "unwanted"] = "wanted"
    """A model trained on whole images of this very domain does worse on tiles."""
    calibrated: bool = False
    """Its scores are already probabilities in this domain, so box features are left out."""
    is_open: bool = False
    """It takes any name, so its silence may only mean that it doesn't know the word."""
    has_baseline: bool = False
    """`read` gives one more column of scores, last, for a prompt that names no class."""


class Detector(Protocol):
    """A model that finds boxes.

    Making one is quick and checks the prompts; the model loads on first use.
    """

    @property
    def card(self) -> DetectorCard:
        """What it looks for, and what its answers depend on."""

    def observe(self, view: Image.Image) -> Arrays:
        """The model's raw output on an RGB image or tile.

        This is the costly step. It is cached, and called from many threads.
        """

    def read(self, observation: Arrays) -> tuple[Floats, Floats]:
        """The boxes (N, 4) and their scores (N, classes) in an observation.

        This is the cheap step, which needs no torch. Boxes are `xyxy` in fractions of the image or
        tile. Nothing is thresholded or suppressed.
        """


class Embedding(Protocol):
    """A detector with box embeddings, on which a probe can train. Others are only calibrated."""

    def embed(self, observation: Arrays) -> Floats:
        """A unit vector for each of the boxes that `read` gives. -> (N, D)."""


def geometry_of(detector: Detector, observation: Arrays) -> Mapping[str, Sequence[Any]]:
    """What a detector's optional method `geometry` gives, or else nothing.

    That is columns such as `mask` and `obb` (see `core.geometry`), with a value for each of the
    boxes that `read` gives, in the pixels of the image or tile. Masks are run lengths.
    """
    return detector.geometry(observation) if hasattr(detector, "geometry") else {}


DetectorFactory = Callable[[Checkpoint, Sequence[ObjectClass], Runtime], Detector]
