"""Evidence to labels: a pure function of the evidence, the ontology and the policy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.core import geometry
from labelwright.core.arrays import Ints
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.detections import Detections
from labelwright.core.evidence import ANSWERED, FAILED, Evidence, SourceInfo
from labelwright.core.labels import LABELS
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.methods.assessment import Seen, SegmenterVerdicts, assess
from labelwright.methods.calibration import Calibration
from labelwright.methods.checks import decide, required_checks
from labelwright.methods.nearest_crops import renamed
from labelwright.methods.operating_point import ScoreLevels
from labelwright.methods.pages.findings import with_page_findings
from labelwright.methods.verification import SecondOpinion

_FINDINGS = (
    *("outlined", "verifier_disagrees", "verifier_other_class", "classes_compete"),
    *("mask_disagrees", "cut_by_tile", "part_of_one", "several"),
)
_AS_IN_LABELS = ("item", "label", *CORNERS, "name", "class", "score", "claim", "detector_score")
_ASSESSED = pl.Schema(
    {
        **{name: LABELS[name] for name in (*_AS_IN_LABELS, "verifier_claim")},
        "unverified_score": pl.Float32(),
        **dict.fromkeys(_FINDINGS, pl.Boolean()),
    }
)


def resolve(
    evidence: Evidence,
    ontology: Ontology,
    policy: Policy,
    sources: Sequence[SourceInfo],
    certified: Mapping[str, float] | None = None,
) -> pl.DataFrame:
    """Decide evidence into labels, each accepted, unresolved or rejected.

    A run takes the same steps, one shard at a time.
    """
    found = candidates(evidence, ontology, policy, sources)
    levels = ScoreLevels(ontology.names)
    levels.add(found)
    required = required_checks(policy, [source.role for source in sources])
    return decide(
        found, levels.thresholds(policy, calibration_of(sources)), policy, required, certified
    )


def candidates(
    evidence: Evidence, ontology: Ontology, policy: Policy, sources: Sequence[SourceInfo]
) -> pl.DataFrame:
    """The candidates: one row an object, with all that is known of it short of thresholds."""
    columns: dict[str, list[Any]] = {name: [] for name in _ASSESSED}
    owners: list[Ints] = [np.zeros(0, np.int32)]
    by_role = {source.role: source for source in sources}
    detected = _claims_of(evidence, by_role["detector"].name)
    for item, seen in images_seen(evidence, sources, detected):
        assessed = assess(seen, ontology, policy)
        owners.append(assessed.owners)
        for name, values in {**assessed.columns, "item": [item] * len(assessed.boxes)}.items():
            columns[name].append(values)
    table = pl.DataFrame({name: _joined(parts) for name, parts in columns.items()}, _ASSESSED)

    parents = [name for name in ontology.names if ontology.is_parent(name)]
    table = table.with_columns(
        pl.col("verifier_claim").replace(-1, None),
        parent_class=pl.col("classes_compete") | pl.col("name").is_in(parents),
        **{
            f"{role}_failed": pl.col("item").is_in(_failed_items(evidence, by_role.get(role)))
            for role in ("refiner", "verifier")
        },
    )
    refiner = by_role.get("refiner")
    behind = _claims_behind(detected.with_columns(label=np.concatenate(owners)))
    table = (
        table.join(behind, on=["item", "label"], maintain_order="left")
        .with_columns(alternatives=pl.col("claims").list.set_difference(pl.concat_list("claim")))
        .drop("claims")
    )
    refined = _claims_of(evidence, refiner.name if refiner else None)
    table = _with_columns(table, detected, refined.with_columns(claim="about"))
    if checks := [source for source in sources if source.role == "check"]:
        table = _with_checks(table, evidence, checks)
    if "reader" in by_role:
        table = with_page_findings(table, evidence, sources)
    namer = by_role.get("namer")
    return renamed(table, _claims_of(evidence, namer.name)) if namer else table


def calibration_of(sources: Sequence[SourceInfo]) -> Calibration | None:
    """The calibration that a run's learner fitted, if any."""
    fitted = next((s.settings["calibration"] for s in sources if s.role == "learner"), None)
    return Calibration(**fitted) if fitted else None


@dataclass(frozen=True)
class _Source:
    """One source's claims as arrays, so that an image's share is a slice."""

    found: Detections
    about: Ints
    spans: dict[str, slice]
    looks: dict[str, Ints]
    classes: list[str]

    @classmethod
    def of(cls, evidence: Evidence, name: str | None, claims: pl.DataFrame) -> "_Source":
        looks = evidence.looks.filter(pl.col("source").eq_missing(name), status=ANSWERED)
        classes = looks["classes"][0].to_list() if looks.height else []
        found = Detections(
            corners(claims),
            claims["class"].cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.intp),
            *(claims[column].to_numpy() for column in ("score", "view", "cut", "baseline")),
        )
        runs = claims["item"].rle().struct.unnest().with_columns(end=pl.col("len").cum_sum())
        return cls(
            found,
            claims["about"].fill_null(-1).to_numpy(),
            {item: slice(end - count, end) for count, item, end in runs.rows()},
            {item: np.reshape(views, (-1, 4)) for item, views in looks["item", "views"].rows()},
            classes,
        )

    def on(self, item: str) -> slice:
        return self.spans.get(item, slice(0, 0))


def images_seen(
    evidence: Evidence, sources: Sequence[SourceInfo], detected: pl.DataFrame | None = None
) -> Iterator[tuple[str, Seen]]:
    """Each image that has claims, with them. `detected` saves sorting the detector's again."""
    info = {source.role: source for source in sources}
    first = info["detector"]
    if detected is None:
        detected = _claims_of(evidence, first.name)
    detector = _Source.of(evidence, first.name, detected)
    calibration = calibration_of(sources)
    refiner, verifier = (
        _Source.of(evidence, name, _claims_of(evidence, name))
        for name in (info[r].name if r in info else None for r in ("refiner", "verifier"))
    )
    for item, span in detector.spans.items():
        refined = refiner.found.take(refiner.on(item))
        segments = SegmenterVerdicts(refiner.about[refiner.on(item)], refined.boxes, refined.scores)
        second = None
        if item in verifier.looks:
            found, other = verifier.found.take(verifier.on(item)), info["verifier"]
            second = SecondOpinion(
                found,
                verifier.classes,
                other.pivot,
                other.family != first.family,
                other.settings.get("confirms_from"),
            )
        views = detector.looks[item]
        yield (
            item,
            Seen(
                detector.found.take(span),
                views,
                detector.classes,
                first.pivot,
                segments,
                second,
                calibration,
            ),
        )


def _with_columns(
    table: pl.DataFrame, detected: pl.DataFrame, refined: pl.DataFrame
) -> pl.DataFrame:
    """With each claimed optional column: the refiner's value if it agrees, else the detector's."""
    schema, keys = geometry.schema(claimed=True), ["item", "claim"]
    table = table.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in schema.items())
    for claims, counts in ((detected, pl.lit(True)), (refined, ~pl.col("mask_disagrees"))):
        for name in geometry.filled(claims, schema):
            values = claims.select(*keys, value=name)
            table = table.join(values, on=keys, how="left", maintain_order="left")
            chosen = pl.coalesce(pl.when(counts).then("value"), name)
            table = table.with_columns(chosen.alias(name)).drop("value")
    return table


def _with_checks(
    table: pl.DataFrame, evidence: Evidence, checks: Sequence[SourceInfo]
) -> pl.DataFrame:
    """A check fails a box that it scores under its pivot, and all on an image where it broke."""
    claim, fails = pl.struct("item", "claim"), pl.lit(False)
    for check in checks:
        low = _claims_of(evidence, check.name).filter(pl.col("score") < check.pivot)
        fails |= claim.is_in(low.select("item", claim="about").to_struct().implode())
        fails |= pl.col("item").is_in(_failed_items(evidence, check))
    return table.with_columns(check_fails=fails)


def _claims_of(evidence: Evidence, source: str | None) -> pl.DataFrame:
    return evidence.claims.filter(pl.col("source").eq_missing(source)).sort("item", "claim")


def _failed_items(evidence: Evidence, source: SourceInfo | None) -> list[str]:
    failed = evidence.looks.filter(
        pl.col("source").eq_missing(source and source.name), status=FAILED
    )
    return failed["item"].to_list()


def _claims_behind(claims: pl.DataFrame) -> pl.DataFrame:
    """For each label, its claims, and each claimed class's share of their best scores."""
    by_class = (
        claims.group_by("item", "label", "class")
        .agg(pl.col("score").max())
        .sort("score", "class", descending=[True, False])
        .group_by("item", "label")
        .agg(classes="class", probabilities=pl.col("score") / pl.col("score").sum())
    )
    return claims.group_by("item", "label").agg(claims="claim").join(by_class, on=["item", "label"])


def _joined(parts: list[Any]) -> Any:
    if parts and isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return [value for part in parts for value in part]
