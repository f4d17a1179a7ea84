"""What `audit` returns for images. `--json` prints the same fields."""

from dataclasses import dataclass
from typing import Any

from labelwright.core.display import Displayable
from labelwright.core.manifest import Certificate
from labelwright.methods.scoring import PrecisionRecall


@dataclass(frozen=True)
class ErrorRates(PrecisionRecall):
    """The scores of the machine's labels on the audit sample, with the counts behind them."""

    boxes: int
    """The machine's boxes on the sample; `objects` counts people's."""
    objects: int
    precision_is_lower_bound: bool


@dataclass(frozen=True)
class PairAgreement:
    """How often two reviewers gave the same answer, and Cohen's kappa."""

    reviewers: list[str]
    subjects: int
    same: float
    cohen_kappa: float | None


@dataclass(frozen=True)
class Agreement:
    """How far all reviewers agree on the images that several of them answered."""

    pictures: int
    subjects: int
    """Objects that anyone boxed or refused, and classes that all found absent from an image."""
    fleiss_kappa: float | None
    pairs: list[PairAgreement]
    iou: dict[str, float] | None
    """Between two people's boxes on one object: `low` (a tenth are under it), `median`, `high`."""


@dataclass(frozen=True)
class Drift:
    """How the default export's boxes differ between two runs, on images that both examined."""

    between: str
    """`runs`, or `labeller versions` where the detector's weights differ."""
    before: int
    after: int
    changed: list[str]
    pictures: int
    same: int
    renamed: int
    added: int
    removed: int
    by_class: dict[str, dict[str, int]]
    """Boxes `before`, `after`, and the `same` in both."""
    new_pictures: int
    boxes_a_picture: dict[str, float | None]
    """In the later run, on the `shared` and on the `new` images. A gap hints at new data."""


@dataclass(frozen=True)
class AuditResult(ErrorRates, Displayable):
    """The result of `audit` for boxes: error rates, agreement, drift and suspect labels."""

    run: int | None
    sample: str | None
    """`audit`, `imported gold` where that stands in for it, or None: not measured."""
    pictures: int
    groups: int
    accepted: ErrorRates
    by_class: dict[str, ErrorRates]
    by_source: dict[str, ErrorRates]
    certificate: Certificate | None
    agreement: Agreement | None
    drift: list[Drift]
    suspects: list[dict[str, Any]]
    notes: list[str]
    matching: str = "iou"
    """How a label is matched with a true object, as `eval` names it."""
