"""What a run's manifest says of its tracker, and of the datasets that stood in for a detector."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import polars as pl

from labelwright.core.errors import listed
from labelwright.core.evidence import SourceInfo
from labelwright.core.items import fingerprint
from labelwright.core.labels import STATES
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.methods.checks import required_checks
from labelwright.methods.tracking.clips import USUAL_RATE
from labelwright.store.datasets import StoredDataset
from labelwright.store.runs import ADDED, Draft
from labelwright.workflows.exporting.track_sets import UNOBSERVED
from labelwright.workflows.sequences.deciding import TRACKER
from labelwright.workflows.sequences.plan import Plan

Manifest = dict[str, Any]


def source_name(stored: StoredDataset) -> str:
    return ADDED + stored.record.name


def without_models(ontology: Ontology, policy: Policy) -> Manifest:
    """Of a run in which no model has anything to examine."""
    counts = dict.fromkeys(("answered", "computed", "cached", "failed"), 0)
    return {
        "preset": "tracking",
        "labelwright": version("labelwright"),
        "ontology": {
            "version": ontology.version,
            "classes": [entry.model_dump() for entry in ontology.classes],
        },
        "sources": [],
        "policy": {**policy.model_dump(), "require": required_checks(policy, ())},
        "thresholds": {},
        **dict.fromkeys(("learned", "sensitivity", "certificate")),
        "coverage": {"asked": [], "classes": [], "items_digest": "", **counts},
        "device": "cpu",
        "executor": "local",
        "seconds": 0.0,
    }


def tracked(
    manifest: Manifest,
    draft: Draft,
    plan: Plan,
    sequences: Mapping[str, Mapping[str, Any]],
    notes: Sequence[str],
) -> Manifest:
    """`sequences` has each one's `frames`, `examined`, `rate` and kept `tracks`."""
    datasets = list({supply.stored.id: supply.stored for supply in plan.supplies}.values())
    classes, coverage = list(manifest["thresholds"]), manifest["coverage"]
    answered = len(draft.answered())
    by_class = {name: dict.fromkeys((*STATES, "kept"), 0) for name in classes}
    labels = draft.scan("labels")
    counts = labels.group_by("class", "state").agg(pl.len(), (pl.col("keep") & ~UNOBSERVED).sum())
    for name, state, count, kept in counts.collect(engine="streaming").rows():
        by_class[name][state] += count
        by_class[name]["kept"] += kept
    with_objects = labels.filter("keep").select("item").unique().collect(engine="streaming")["item"]
    unseen = labels.select((pl.col("keep") & UNOBSERVED).sum()).collect(engine="streaming").item()
    if unseen:
        notes = [
            f"Unobserved boxes, exported only in track formats: {unseen:,}.",
            *notes,
        ]
    outranked = {stored.record.name: stored.record.digest for stored in plan.outranked}
    used = {stored.record.name: stored.record.digest for stored in (*datasets, *plan.superseded)}
    return {
        **manifest,
        "sealed": datetime.now(UTC).isoformat(timespec="seconds"),
        "sources": [*manifest["sources"], *map(asdict, _sources(datasets, plan.key_frames))],
        "coverage": {
            **coverage,
            "asked": list(dict.fromkeys([*coverage["asked"], *classes])),
            "classes": classes,
            "items_digest": fingerprint(coverage["items_digest"], used),
            "answered": answered,
            # No model ran on a dataset's frames.
            "cached": coverage["cached"] + answered - coverage["answered"],
        },
        "labels": {
            "by_class": by_class,
            "pictures_with_objects": int(with_objects.is_in(draft.answered().implode()).sum()),
        },
        "tracking": {
            "sequences": dict(sequences),
            "replaces": {name: digest for name, digest in used.items() if name not in outranked},
            "outranks": outranked,
            "notes": [*_notes(manifest, plan, sequences), *notes],
        },
    }


def _sources(datasets: Sequence[StoredDataset], key_frames: int) -> list[SourceInfo]:
    revision = version("labelwright")
    added = [
        SourceInfo(
            name=source_name(stored),
            role="dataset",
            model=stored.record.origin,
            revision=stored.record.digest,
            fingerprint=stored.record.digest,
            family=stored.record.name,
            trained_on="unknown",
        )
        for stored in datasets
    ]
    tracker = SourceInfo(
        name=TRACKER,
        role="tracker",
        model="hindsight",
        revision=revision,
        fingerprint=fingerprint(TRACKER, revision, key_frames),
        family=TRACKER,
        trained_on="nothing",
        settings={"key_frames": key_frames},
    )
    return [*added, tracker]


def _notes(manifest: Manifest, plan: Plan, sequences: Mapping[str, Mapping[str, Any]]) -> list[str]:
    def total(key: str) -> int:
        return sum(sequence[key] for sequence in sequences.values())

    notes = [f"Tracks kept: {total('tracks'):,}; sequences: {len(sequences):,}."]
    if between := total("frames") - total("examined"):
        notes.append(f"Frames that no detector examined, labelled by tracks alone: {between:,}.")
    if unknown := sum(sequence["rate"] is None for sequence in sequences.values()):
        notes.append(f"Sequences of no stated rate, taken as {USUAL_RATE:g} fps: {unknown:,}.")
    if manifest["policy"]["precision"] is not None and plan.supplies:
        notes.append("Tracks of added detections are not certified, so none of them is accepted.")
    if (tested := manifest["certificate"]) and tested["threshold"] is None and plan.frames.height:
        notes.append(
            "A clip's frames are alike, so it counts as one sample of the precision. Certifying "
            f"takes audited frames from dozens of clips; these are from {tested['groups']:,}."
        )
    if older := {stored.record.name for stored in plan.superseded}:
        notes.append(f"Newer detections of the same frames were used, not {listed(sorted(older))}.")
    return notes
