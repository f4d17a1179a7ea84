"""What each verb returns. `--json` prints the same fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from labelwright.core.errors import listed
from labelwright.core.manifest import Certificate
from labelwright.methods.intervals import Estimate as Estimate


def set_aside_notes(names: Sequence[str]) -> list[str]:
    """A note that names the items, if there are any."""
    note = (
        f"Labels set aside, because the image has changed since they were made: {listed(names)}. "
        "They are kept, and count again if the original comes back. Otherwise review the new "
        "image, or add its labels again with --replace."
    )
    return [note] if names else []


@dataclass(frozen=True)
class Failure:
    path: str
    reason: str


@dataclass(frozen=True)
class InitResult:
    project: str
    settings: str
    classes: list[str]
    ontology_version: int


@dataclass(frozen=True)
class AddResult:
    kind: str
    """`pictures`, or what a labelled dataset was added as."""
    pictures: int
    new_pictures: int
    failed: int
    failures: list[Failure]
    notes: list[str]
    name: str | None = None
    task: str | None = None
    format: str | None = None
    covers: list[str] = field(default_factory=list)
    boxes: int = 0
    skipped: list[str] = field(default_factory=list)
    """Each fault that `skip_bad` let through, by file and line."""
    set_aside: list[str] = field(default_factory=list)
    """The changed images whose answers or imported labels are kept, and not used."""


@dataclass(frozen=True)
class LabelResult:
    run: int
    preset: str
    models: dict[str, str]
    classes: list[str]
    computed: int
    """Images on which a model ran. With `cached` and `failed`, it sums to all of them."""
    cached: int
    failed: int
    failures: list[Failure]
    empty: int
    """Images that were examined and where the best guess is that there is nothing."""
    states: dict[str, int]
    by_class: dict[str, dict[str, int]]
    """Each state's count, and `kept`: the boxes in the default export."""
    thresholds: dict[str, float]
    seconds: float
    report: str
    notes: list[str]
    learned: dict[str, Any] | None = None
    """What was learned from how many images. The manifest holds it too, like the next two."""
    sensitivity: dict[str, Any] | None = None
    certificate: Certificate | None = None
    set_aside: list[str] = field(default_factory=list)
    """The changed images whose answers or imported labels are kept, and not used."""


@dataclass(frozen=True)
class Scores:
    objects: int
    ap50: float | None
    """Over all candidates, like `ap50_95`. The other scores are of the default export."""
    ap50_95: float | None
    precision: Estimate
    recall: Estimate
    f1: Estimate
    accepted_precision: Estimate
    accepted_recall: Estimate


@dataclass(frozen=True)
class EvalResult(Scores):
    run: int
    pictures: int
    groups: int
    """The independent units behind the intervals: images, or their groups."""
    matching: str
    overlap: float
    by_class: dict[str, Scores]
    notes: list[str]


@dataclass(frozen=True)
class FillJob:
    """Gaps that one labeller fills."""

    labeller: str
    task: str
    classes: list[str]
    pictures: int
    cached: int
    expected_seconds: float | None
    """None where the labeller was registered with no image to time it on."""
    computed: int = 0
    run: int | None = None


@dataclass(frozen=True)
class ExportResult:
    out: str
    format: str
    classes: list[str]
    images: int
    boxes: int
    splits: dict[str, int]
    gaps: str | None
    jobs: list[FillJob]
    computed: int
    cached: int
    unresolved: dict[str, int]
    """What became of the unresolved boxes."""
    left_out: dict[str, int]
    """Images that are not in the export, by cause."""
    machine_share: dict[str, float | None]
    notes: list[str]
    dry_run: bool = False
    set_aside: list[str] = field(default_factory=list)
    """The changed images whose answers or imported labels are kept, and not used."""


@dataclass(frozen=True)
class GcResult:
    removed_entries: int
    freed_bytes: int
    kept_bytes: int
    removed_leftovers: int


@dataclass(frozen=True)
class TrainResult:
    labeller: str
    """Its name in the registry."""
    folder: str
    onnx: str | None
    classes: list[str]
    pictures: int
    boxes: int
    scored_on: str | None
    """`gold`, `validation`, or None where there is nothing to measure it on."""
    scored_pictures: int
    ap50: float | None
    recall: float | None
    """At score 0.4, like `recall_interval`."""
    recall_interval: Estimate | None
    ap50_by_class: dict[str, float]
    threshold: float | None
    seed: int
    seconds: float
    notes: list[str]


@dataclass(frozen=True)
class LabelSetScore:
    name: str
    pictures: int
    boxes: int
    ap50: float
    """The mean over seeds, like `recall`."""
    ap50_by_seed: list[float]
    spread: float
    """The highest seed's AP50 minus the lowest's."""
    recall: float
    share_of_human: float | None
    validation_ap50: float | None


@dataclass(frozen=True)
class CompareResult:
    sets: list[LabelSetScore]
    scored_on: str
    scored_pictures: int
    seeds: list[int]
    picked_threshold: float | None
    report: str
    seconds: float
    notes: list[str]
