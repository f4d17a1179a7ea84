"""Evidence to labels: a pure function of the evidence, the ontology and the policy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from labelwright.core import geometry, oriented
from labelwright.core.arrays import Floats, Ints
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.detections import Detections
from labelwright.core.evidence import ANSWERED, FAILED, OWN_THRESHOLD, Evidence, SourceInfo
from labelwright.core.labels import LABELS
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.methods.assessment import Seen, SegmenterVerdicts, assess, likeliest_classes
from labelwright.methods.checks import decide, required_checks
from labelwright.methods.fusion import CropVerdicts, Fusion
from labelwright.methods.operating_point import ScoreLevels
from labelwright.methods.pages.findings import with_page_findings
from labelwright.methods.proposals import FINDERS, Finding, Vocabulary
from labelwright.methods.verification import SecondOpinion

_FINDINGS = (
    *("outlined", "verifier_disagrees", "verifier_other_class", "classes_compete"),
    "crop_disagrees",
    *("mask_disagrees", "cut_by_tile", "part_of_one", "several"),
)
_AS_IN_LABELS = ("item", "label", *CORNERS, "name", "class", "score", "claim", "detector_score")
_ASSESSED = pl.Schema(
    {
        **{name: LABELS[name] for name in (*_AS_IN_LABELS, "verifier_claim", "runner_up")},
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
    classes = _classes_of(evidence, "detector")
    levels, fusion = ScoreLevels(classes), fusion_of(sources, len(classes))
    levels.add(found)
    required = required_checks(policy, [source.role for source in sources])
    unknown = levels.not_understood(policy, fusion)
    thresholds = levels.thresholds(with_own_threshold(policy, sources, classes), fusion)
    return decide(found, thresholds, policy, required, certified, unknown)


def candidates(
    evidence: Evidence, ontology: Ontology, policy: Policy, sources: Sequence[SourceInfo]
) -> pl.DataFrame:
    """The candidates: one row an object, with all that is known of it short of thresholds."""
    columns: dict[str, list[Any]] = {name: [] for name in _ASSESSED}
    owners: list[Ints] = [np.zeros(0, np.int32)]
    likeliest: list[tuple[Ints, Ints, Floats]] = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    parts, count = [], 0
    by_role = {source.role: source for source in sources}
    for item, seen in images_seen(evidence, ontology, sources):
        assessed = assess(seen, ontology, policy)
        owners.append(assessed.owners)
        parts.append(assessed.columns.pop("parts"))
        rows, classes, shares = likeliest_classes(assessed.shares)
        likeliest.append((rows + count, classes, shares))
        count += len(assessed.boxes)
        for name, values in {**assessed.columns, "item": [item] * len(assessed.boxes)}.items():
            columns[name].append(values)
    table = pl.DataFrame({name: _joined(own) for name, own in columns.items()}, _ASSESSED)

    parents = [name for name in ontology.names if ontology.is_parent(name)]
    table = table.with_columns(
        pl.col("verifier_claim").replace(-1, None),
        *_class_lists(_classes_of(evidence, "detector"), likeliest),
        parts=_as_lists(parts),
        parent_class=pl.col("classes_compete") | pl.col("name").is_in(parents),
        **{
            f"{role}_failed": pl.col("item").is_in(_failed_items(evidence, by_role.get(role)))
            for role in ("refiner", "verifier")
        },
    )
    refiner = by_role.get("refiner")
    proposing = _claims_of(evidence, *(one.name for one in sources if one.role in FINDERS))
    proposing = proposing.with_columns(label=np.concatenate(owners))
    behind = proposing.group_by("item", "label").agg(claims="claim")
    table = (
        table.join(behind, on=["item", "label"], maintain_order="left")
        .with_columns(alternatives=pl.col("claims").list.set_difference(pl.concat_list("claim")))
        .drop("claims")
    )
    refined = _claims_of(evidence, *([refiner.name] if refiner else []))
    table = _with_columns(table, proposing, refined.with_columns(claim="about"))
    if checks := [source for source in sources if source.role == "check"]:
        table = _with_checks(table, evidence, checks)
    return with_page_findings(table, evidence, sources) if "reader" in by_role else table


def with_own_threshold(
    policy: Policy, sources: Sequence[SourceInfo], classes: Sequence[str]
) -> Policy:
    """The policy with a detector's own threshold as the default, while the scores are its own."""
    own = sources[0].settings.get(OWN_THRESHOLD)
    is_alone = not any(source.role in ("fusion", "learner") for source in sources)
    if not (own and is_alone) or isinstance(policy.threshold, float):
        return policy
    thresholds = dict.fromkeys(classes, own) | (policy.threshold or {})
    return policy.model_copy(update={"threshold": thresholds})


def fusion_of(sources: Sequence[SourceInfo], classes: int) -> Fusion:
    """The weights with which a run of this many classes pooled its sources."""
    stored = next((one.settings["fusion"] for one in sources if "fusion" in one.settings), None)
    return Fusion(**stored) if stored else Fusion.of_detector(classes)


@dataclass(frozen=True)
class _Source:
    """One source's claims as arrays, so that an image's share is a slice."""

    info: SourceInfo
    found: Detections
    about: Ints
    texts: pl.Series
    spans: dict[str, slice]
    looks: dict[str, Ints]
    classes: list[str]

    @classmethod
    def of(cls, evidence: Evidence, info: SourceInfo) -> "_Source":
        looks = evidence.looks.filter(source=info.name, status=ANSWERED)
        claims, classes = _claims_of(evidence, info.name), _classes_of(evidence, info.name)
        numbers = claims["class"].cast(pl.Enum(classes)).to_physical().cast(pl.Int64).fill_null(-1)
        found = Detections(
            corners(claims),
            numbers.to_numpy(),
            claims["score"].to_numpy(),
            claims["view"].to_numpy(),
            claims["cut"].to_numpy(),
            claims["baseline"].to_numpy(),
            quads=oriented.corners(claims) if geometry.filled(claims, ["obb"]) else None,
        )
        runs = claims["item"].rle().struct.unnest().with_columns(end=pl.col("len").cum_sum())
        return cls(
            info,
            found,
            claims["about"].fill_null(-1).to_numpy(),
            claims["text"],
            {item: slice(end - count, end) for count, item, end in runs.rows()},
            {item: np.reshape(views, (-1, 4)) for item, views in looks["item", "views"].rows()},
            classes,
        )

    def on(self, item: str) -> tuple[slice, Detections]:
        span = self.spans.get(item, slice(0, 0))
        return span, self.found.take(span)


def images_seen(
    evidence: Evidence, ontology: Ontology, sources: Sequence[SourceInfo], every_image: bool = False
) -> Iterator[tuple[str, Seen]]:
    """Each image on which a box was proposed, or `every_image` examined, in the order of ids."""
    finders = [_Source.of(evidence, one) for one in sources if one.role in FINDERS]
    judging = ("namer", "refiner", "verifier")
    judges = {one.role: _Source.of(evidence, one) for one in sources if one.role in judging}
    classes = finders[0].classes
    fusion = fusion_of(sources, len(classes))
    spoken = [Vocabulary.of(one.info, one.classes, classes, ontology) for one in finders]
    proposed_on = {item for one in finders for item in one.spans}
    for item in sorted(finders[0].looks if every_image else proposed_on):
        findings: list[Finding] = [
            vocabulary.finding(one.on(item)[1], one.looks[item])
            for one, vocabulary in zip(finders, spoken, strict=True)
            if item in one.looks
        ]
        crops = segments = second = None
        if namer := judges.get("namer"):
            span, found = namer.on(item)
            phrases = namer.texts[span].to_list()
            crops = CropVerdicts(namer.about[span], found.classes, found.scores, phrases)
        if refiner := judges.get("refiner"):
            span, found = refiner.on(item)
            segments = SegmenterVerdicts(refiner.about[span], found.boxes, found.scores)
        if (verifier := judges.get("verifier")) and item in verifier.looks:
            other = verifier.info
            second = SecondOpinion(
                verifier.on(item)[1],
                verifier.classes,
                other.pivot,
                other.family != finders[0].info.family,
                other.settings.get("confirms_from"),
            )
        yield item, Seen(findings, classes, fusion, crops, segments, second)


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


def _claims_of(evidence: Evidence, *sources: str) -> pl.DataFrame:
    return evidence.claims.filter(pl.col("source").is_in(sources)).sort("item", "claim")


def _classes_of(evidence: Evidence, source: str) -> list[str]:
    looks = evidence.looks.filter(source=source, status=ANSWERED)
    return looks["classes"][0].to_list() if looks.height else []


def _failed_items(evidence: Evidence, source: SourceInfo | None) -> list[str]:
    failed = evidence.looks.filter(
        pl.col("source").eq_missing(source and source.name), status=FAILED
    )
    return failed["item"].to_list()


def _class_lists(names: Sequence[str], parts: Sequence[tuple[Any, ...]]) -> list[pl.Series]:
    """The columns `classes` and `probabilities`, from each image's `likeliest_classes`."""
    rows, classes, shares = map(np.concatenate, zip(*parts, strict=True))
    flat = pl.DataFrame(
        {
            "row": rows,
            "classes": pl.Series(names, dtype=pl.String).gather(classes),
            "probabilities": shares.astype(np.float32),
        }
    )
    return flat.group_by("row", maintain_order=True).all().drop("row").get_columns()


def _as_lists(parts: Sequence[Floats]) -> pl.Expr:
    """A lone detector's part is the whole score, and is not stored."""
    if not parts or parts[0].shape[1] == 1:
        return pl.lit(None, LABELS["parts"])
    return pl.lit(pl.Series(np.concatenate(parts)).arr.to_list())


def _joined(parts: list[Any]) -> Any:
    if parts and isinstance(parts[0], np.ndarray) and parts[0].dtype != object:
        return np.concatenate(parts)
    return [value for part in parts for value in part]
