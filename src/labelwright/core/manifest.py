"""The manifest of a run: what made its labels. Its keys are stored data."""

from typing import Any, NotRequired, TypedDict

Record = dict[str, Any]


class OntologyRecord(TypedDict):
    """The classes as they stood when the run was made."""

    version: int
    classes: list[Record]


class Manifest(TypedDict, total=False):
    """What the runner and the store record of every run."""

    run: int
    purpose: str
    sealed: str
    labelwright: str
    seconds: float
    ontology: OntologyRecord
    sha256_prefixes: dict[str, str]
    """By file."""
    item_ranges: dict[str, list[str]]
    """By file, the lowest and highest item id in it."""
    derived: dict[str, str]
    """The hash of each shard of labels, by a fingerprint of what it was decided from."""
    steps: dict[str, Record]
    """What each plug-in step has to record, by its name."""


class Coverage(TypedDict):
    """Which classes and how many images a run examined."""

    asked: list[str]
    classes: list[str]
    """Those of `asked` that some source can look for."""
    in_part: NotRequired[list[str]]
    """Classes merged since, of which it looked for only some members. Never stored."""
    not_understood: NotRequired[list[str]]
    """Those of `classes` that no source showed a sign of knowing. They are unknown everywhere."""
    items_digest: str
    answered: int
    computed: int
    cached: int
    failed: int


class LabelCounts(TypedDict):
    """A run's labels, counted."""

    by_class: dict[str, dict[str, int]]
    """The count in each state, and of those `kept`."""
    pictures_with_objects: int


class Certificate(TypedDict):
    """The test of a target precision on held-out images."""

    target: float
    threshold: float | None
    """The score from which `classes` are accepted. None if the target is not certified."""
    classes: list[str]
    pictures: int
    groups: int
    gold_pictures: int
    boxes: int
    precision: float | None
    recall: Record
    recall_of_export: Record
    more_pictures: int | None


class Quality(TypedDict):
    """How well a run labels the reviewed images, each by learners that never saw it."""

    images: int
    by_class: dict[str, Record]
    """Each class's `objects`, and its `precision`, `recall` and `f1` with intervals."""
    overall: Record
    history: list[Record]
    """The `images` and overall `f1` of this run and of earlier ones with fewer images."""
    paying: bool | None
    """Whether F1 still rises with more review. None where it is too early to tell."""


class ImportsSection(TypedDict):
    """What the step for imported detections on still images records."""

    replaces: dict[str, str]
    """The digest of each dataset whose boxes give way to the run's labels, by name."""
    rematched: dict[str, int]
    """How often each dataset's images had been matched to new files."""
    inputs: str | None
    """A fingerprint of all that the labels depend on, where no other step ran."""
    notes: list[str]


class TrackingSection(TypedDict):
    """What the tracking step records."""

    sequences: dict[str, Record]
    """Each one's `frames`, `examined`, `rate` and kept `tracks`."""
    replaces: dict[str, str]
    """The digest of each dataset whose boxes give way to the run's tracks, by name."""
    outranks: dict[str, str]
    """Likewise, of each dataset that the models took the place of. Only older runs have any."""
    notes: list[str]


class DetectionManifest(Manifest):
    """The manifest of a run that labels boxes."""

    preset: NotRequired[str]
    labeller: NotRequired[str]
    """Of a run that fills gaps for an export."""
    sources: list[Record]
    """Each is a `core.evidence.SourceInfo`."""
    policy: Record
    thresholds: dict[str, float]
    coverage: Coverage
    labels: LabelCounts
    certificate: Certificate | None
    learned: Record | None
    quality: NotRequired[Quality | None]
    sensitivity: Record | None
    device: str
    executor: str
    added: NotRequired[ImportsSection]
    tracking: NotRequired[TrackingSection]


class RowCoverage(TypedDict):
    """How many rows a source did new work on, how many none did, and how many one failed on."""

    computed: int
    cached: int
    failed: int


class HeldOutRows(TypedDict):
    """How well a run labels the rows that people have answered, each without its own answer."""

    rows: int
    measure: str
    """`accuracy`, or for multi-label rows `F1`."""
    with_answers: Record
    """An estimate with its interval, as is `without_answers`."""
    without_answers: Record


class ZeroShotSection(TypedDict):
    """What the step that fuses zero-shot models with votes and answers records."""

    weights: dict[str, float]
    held_out: HeldOutRows | None


class ClassificationManifest(Manifest):
    """The manifest of a run that labels rows."""

    classes: list[str]
    """Claims number their class by its place here."""
    policy: Record
    tables: dict[str, str]
    """The digest of each table, by name."""
    coverage: RowCoverage
    failures: list[dict[str, str]]
    sources: list[Record]
    votes: Record | None
    agreement: Record | None
    counted_as_one: list[list[str]]
    features: list[str]
    """The kinds that the label model used."""
    certificate: Record | None
    student: Record | None
    multi_label: NotRequired[bool]
    zero_shot: NotRequired[ZeroShotSection]
    given_sources: NotRequired[bool]
    """Some sources came from a Python caller, so the settings alone can't repeat the run."""
    notes: list[str]
