"""The last step of a run over clips: track each one, and put the tracks in its labels' place."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.batch import positions
from labelwright.core.evidence import LOOKS
from labelwright.core.labels import LABELS
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.core.tables import conformed
from labelwright.engine.teaching import Teaching
from labelwright.methods.tracking import hindsight
from labelwright.store.runs import Draft
from labelwright.store.workspace import Workspace
from labelwright.workflows.adding.clips import is_video
from labelwright.workflows.sequences import manifests
from labelwright.workflows.sequences.certifying import certify
from labelwright.workflows.sequences.deciding import (
    Rules,
    claims_of,
    decide,
)
from labelwright.workflows.sequences.detections import Detected, examined, supplied
from labelwright.workflows.sequences.findings import ByFrame, findings
from labelwright.workflows.sequences.lidar import track_drive
from labelwright.workflows.sequences.looks import dataset_evidence, tracker_looks
from labelwright.workflows.sequences.other_drives import OtherDrives
from labelwright.workflows.sequences.plan import Plan, Supply

_EVEN = 0.5


class Hindsight:
    def __init__(
        self,
        workspace: Workspace,
        plan: Plan,
        policy: Policy,
        teaching: Teaching,
        progress: Progress,
    ) -> None:
        self._workspace, self._plan, self._policy = workspace, plan, policy
        self._teaching, self._progress = teaching, progress
        self._other_drives = OtherDrives(workspace, plan.supplies)
        self._notes: list[str] = []
        self._tracked: dict[str, dict[str, Any]] = {}
        # Sequences can share pictures, and a picture is labelled once.
        self._labelled = set(plan.frames["item"]) if plan.supplies else set()
        self._total = plan.frames["sequence"].n_unique() + len({s.sequence for s in plan.supplies})

    def __call__(self, draft: Draft, manifest: dict[str, Any]) -> dict[str, Any]:
        """Add the tracker's looks and claims to a draft that is about to be sealed."""
        started, plan = time.monotonic(), self._plan
        supplied_classes = [name for supply in plan.supplies for name in supply.classes.values()]
        thresholds = {**dict.fromkeys(supplied_classes, _EVEN), **manifest["thresholds"]}
        rules = Rules(self._policy, thresholds, manifest["policy"]["require"])
        if plan.frames.height:
            self._over_per_frame_labels(draft, replace(rules, thresholds=manifest["thresholds"]))
            if self._policy.precision is not None:
                manifest = {**manifest, "certificate": certify(draft, manifest, self._teaching)}
        # Nothing outlines the boxes of a dataset.
        rules = replace(rules, required=[check for check in rules.required if check != "boundary"])
        for _, supplies in groupby(plan.supplies, lambda supply: supply.sequence):
            self._over_datasets(draft, list(supplies), rules)
        seconds = round(manifest["seconds"] + time.monotonic() - started, 2)
        manifest = {**manifest, "thresholds": thresholds, "seconds": seconds}
        return manifests.tracked(manifest, draft, plan, self._tracked, self._notes)

    def _over_per_frame_labels(self, draft: Draft, rules: Rules) -> None:
        looks, found = [], []
        for detected in examined(self._workspace, self._plan, draft, rules.thresholds):
            found.append(self._track(detected))
            looks.append(tracker_looks(detected))
        frames = pl.concat(looks).with_row_index("place")
        frames = frames.filter(pl.col("item").is_first_distinct())
        offsets = np.cumsum([0, *map(len, looks)])
        rows = ByFrame(
            pl.concat(
                one.with_columns(pl.col("place") + int(offset))
                for one, offset in zip(found, offsets, strict=False)
            )
        )
        waiting = np.ones(frames.height, bool)
        for number, part in enumerate(draft.parts("labels")):
            at = positions(part["item"].unique(), frames["item"])
            if len(at := at[at >= 0]):
                waiting[at] = False
                labels = decide(rows.on(frames[at]), part, rules)
                draft.rewrite("labels", number, labels)
                draft.append("looks", conformed(frames[at], LOOKS))
                draft.append("claims", claims_of(labels))
        for some in rows.in_parts(frames.filter(waiting)):
            labels = decide(rows.on(some), LABELS.to_frame(), rules)
            draft.append("looks", conformed(some, LOOKS))
            draft.append("claims", claims_of(labels))
            draft.append("labels", labels)

    def _over_datasets(self, draft: Draft, supplies: Sequence[Supply], rules: Rules) -> None:
        """One sequence. Datasets have their own score scales, so each is tracked by itself."""
        found: list[pl.DataFrame] = []
        claimed = []
        for number, supply in enumerate(supplies):
            detected = self._with_threshold(supplied(self._workspace, supply))
            if self._labelled.issuperset(detected.frames["item"]):
                self._notes.append(
                    f"{detected.sequence} has the same pictures as another sequence, whose tracks "
                    "it shares. To track other detections of them, use another project."
                )
                return
            # A label names its claim by number alone, so numbers differ between datasets.
            boxes = detected.boxes.with_columns(pl.col("claim") * len(supplies) + number)
            detected = replace(detected, boxes=boxes)
            for part in detected.by_kind():
                last_id = max((one["track"].max() or 0 for one in found), default=0)
                found.append(self._track(part, supply, int(str(last_id)) + 1))
            claimed.append((manifests.source_name(supply.stored), detected))
            self._note_doubts(detected)
        classes = [name for _, detected in claimed for name in detected.classes]
        frames = tracker_looks(replace(claimed[0][1], classes=classes)).with_row_index("place")
        is_new = pl.Series([item not in self._labelled for item in frames["item"]])
        frames = frames.filter(is_new, pl.col("item").is_first_distinct())
        self._labelled.update(frames["item"])
        if len(found) > 1:
            found = [pl.concat(found, how="diagonal").sort("place")]
        rows = ByFrame(found[0])
        for some in rows.in_parts(frames):
            own = [
                dataset_evidence(source, detected, some["place"]) for source, detected in claimed
            ]
            claims = pl.concat(claims for _, claims in own)
            per_frame = claims.select("item", "claim", detector_score="score")
            labels = decide(rows.on(some), conformed(per_frame, LABELS), rules)
            draft.append("looks", pl.concat([*(seen for seen, _ in own), conformed(some, LOOKS)]))
            draft.append("claims", pl.concat([claims, claims_of(labels)]))
            draft.append("labels", labels)

    def _note_doubts(self, detected: Detected) -> None:
        name, seen = detected.sequence, detected.frames.filter("examined")
        if in_part := (~seen["in_full"]).sum():
            self._notes.append(
                f"Frames of {name} whose detections are incomplete, so that their silence teaches "
                f"no detector: {in_part:,}."
            )
        if 0 in seen["frame"] and is_video(self._workspace.sequences.get(name)):
            self._notes.append(
                f"The detections of {name} count from 0 and its video from 1, so they are a frame "
                "behind. Add them again, with --replace."
            )

    def _with_threshold(self, detected: Detected) -> Detected:
        given = self._policy.threshold
        if given is None:
            return detected
        if isinstance(given, float) and detected.boxes["score"].is_between(0, 1).all():
            return replace(detected, threshold=given)
        self._notes.append(
            f"The threshold is not used on {detected.sequence}: added detections take only one "
            "for all classes, and only where their scores lie from 0 to 1."
        )
        return detected

    def _track(
        self, detected: Detected, supply: Supply | None = None, first_id: int = 1
    ) -> pl.DataFrame:
        """Its `findings`, each with the `place` of its frame in the sequence."""
        clip, name = detected.clip(), detected.sequence
        self._progress("Tracking", len(self._tracked), self._total)
        if supply and clip.box3d is not None:
            others = self._other_drives.beside(supply)
            tracks = track_drive(self._workspace, supply.stored, name, clip, others, self._notes)
        else:
            tracks = hindsight.track(clip)
        earlier = self._tracked.get(name, {}).get("tracks", 0)
        self._tracked[name] = {
            "frames": len(clip.timeline),
            "examined": int(clip.examined.sum()),
            "rate": detected.rate,
            "tracks": earlier + int(tracks.verdicts.keep.sum()),
        }
        found = findings(detected, clip, tracks, self._policy.rival, first_id)
        return found.with_columns(place=np.searchsorted(clip.timeline, found["frame"].to_numpy()))
