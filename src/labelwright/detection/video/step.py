"""The tracking step: link each clip's detections offline, and put the tracks in their place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import groupby

import numpy as np
import polars as pl

from labelwright.core.batch import positions
from labelwright.core.errors import listed
from labelwright.core.evidence import LOOKS, SourceInfo
from labelwright.core.items import fingerprint
from labelwright.core.manifest import Record
from labelwright.core.tables import conformed
from labelwright.detection.imports.detections import scale_note, source_of
from labelwright.detection.steps.decide import BoxDraft, add_classes, add_sources
from labelwright.detection.video.candidates import (
    TRACKER,
    ByFrame,
    dataset_evidence,
    findings,
    tracked_candidates,
    tracker_claims,
    tracker_looks,
)
from labelwright.detection.video.detections import EVEN, Detected, examined, supplied
from labelwright.detection.video.lidar import OtherDrives, track_drive
from labelwright.detection.video.plan import ClipImport, Plan
from labelwright.ingest.clips import is_video
from labelwright.methods.imported_detections import ScoreScale
from labelwright.methods.tracking import hindsight
from labelwright.methods.tracking.clips import USUAL_RATE
from labelwright.store.runs import ADDED

_NO_CANDIDATES = pl.DataFrame(schema={"item": pl.String, "claim": pl.Int32})


class Track:
    """The run step that tracks objects through clips, from the models' boxes and imported ones."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def run(self, draft: BoxDraft) -> None:
        """Add the tracker's evidence and candidates, and the manifest's `tracking`."""
        _Tracking(self._plan, draft).run()


class _Tracking:
    def __init__(self, plan: Plan, draft: BoxDraft) -> None:
        self._plan, self._draft, self._workspace = plan, draft, draft.workspace
        self._other_drives = OtherDrives(draft.workspace, plan.supplies)
        self._supplies = {n: list(own) for n, own in groupby(plan.supplies, lambda s: s.sequence)}
        self._total = len({*plan.frames["sequence"].unique(), *self._supplies})
        self._notes: list[str] = []
        self._tracked: dict[str, Record] = {}
        self._unobserved = 0
        # Sequences can share images, and an image is labelled once.
        self._labelled = set(plan.frames["item"]) if plan.supplies else set()

    def run(self) -> None:
        plan, draft = self._plan, self._draft
        of_models = dict(draft.manifest["thresholds"])
        datasets = list({supply.stored.id: supply.stored for supply in plan.supplies}.values())
        used = {one.record.name: one.record.digest for one in (*datasets, *plan.superseded)}
        imported = (name for supply in plan.supplies for name in supply.classes.values())
        add_classes(draft, dict.fromkeys(imported, EVEN), used)
        add_sources(draft, *map(source_of, datasets), _tracker(plan.key_frames))
        if plan.frames.height:
            self._with_models(of_models)
        for supplies in self._supplies.values():
            self._without_models(supplies)
        draft.manifest["tracking"] = {
            "sequences": self._tracked,
            "replaces": used,
            "outranks": {},
            "notes": list(dict.fromkeys([*self._summary(), *self._notes])),
        }

    def _with_models(self, thresholds: dict[str, float]) -> None:
        """The sequences that the models examined, with any classes that imports supply there."""
        draft, plan = self._draft, self._plan
        mixed = {
            name: list(self._imports(self._supplies.pop(name), only_in_full=True))
            for name in plan.frames["sequence"].unique(maintain_order=True)
            if name in self._supplies
        }
        if mixed:
            self._give_way([detected for own in mixed.values() for _, detected in own])
        looks, found = [], []
        for detected in examined(self._workspace, plan, draft, thresholds):
            imports = mixed.get(detected.sequence, [])
            if imports:
                detected = detected.on_timeline(imports[0][1].frames)
                self._store_imports(imports, detected.frames["item"].is_first_distinct().arg_true())
            found.append(self._tracks([(None, detected), *imports]))
            looks.append(self._looks([detected, *(one for _, one in imports)]))
        frames = pl.concat(looks).with_row_index("place")
        frames = frames.filter(pl.col("item").is_first_distinct())
        offsets = np.cumsum([0, *map(len, looks)])
        placed = (
            one.with_columns(pl.col("place") + int(offset))
            for one, offset in zip(found, offsets, strict=False)
        )
        rows = ByFrame(pl.concat(placed, how="diagonal"))
        waiting = np.ones(frames.height, bool)
        for number, shard in enumerate(draft.candidates):
            at = positions(shard["item"].unique(), frames["item"])
            if len(at := at[at >= 0]):
                waiting[at] = False
                draft.candidates.replace(number, self._candidates(rows, frames[at], shard))
        for some in rows.in_shards(frames.filter(waiting)):
            draft.candidates.append(self._candidates(rows, some, _NO_CANDIDATES))

    def _without_models(self, supplies: Sequence[ClipImport]) -> None:
        """One sequence, all of whose detections are imported."""
        imports = list(self._imports(supplies))
        first = imports[0][1]
        if self._labelled.issuperset(first.frames["item"]):
            self._notes.append(
                f"{first.sequence} has the same images as another sequence, whose tracks "
                "it shares. To track other detections of them, use another project."
            )
            return
        rows = ByFrame(self._tracks(imports))
        frames = self._looks([one for _, one in imports]).with_row_index("place")
        is_new = pl.Series([item not in self._labelled for item in frames["item"]])
        frames = frames.filter(is_new, pl.col("item").is_first_distinct())
        self._labelled.update(frames["item"])
        for some in rows.in_shards(frames):
            self._store_imports(imports, some["place"])
            self._draft.candidates.append(self._candidates(rows, some, _NO_CANDIDATES))

    def _imports(
        self, supplies: Sequence[ClipImport], *, only_in_full: bool = False
    ) -> Iterator[tuple[ClipImport, Detected]]:
        for number, supply in enumerate(supplies):
            detected = supplied(self._workspace, supply, only_in_full=only_in_full)
            # A label names its claim by number alone, so numbers differ between datasets.
            boxes = detected.boxes.with_columns(pl.col("claim") * len(supplies) + number)
            yield supply, replace(detected, boxes=boxes)

    def _give_way(self, imports: Sequence[Detected]) -> None:
        """Drop the models' candidates of each class on the frames where imports supply it."""
        taken = pl.concat(
            one.frames.filter("examined").select("item", pl.lit(name).alias("class"))
            for one in imports
            for name in one.classes
        )
        for number, shard in enumerate(self._draft.candidates):
            left = shard.join(taken, on=["item", "class"], how="anti", maintain_order="left")
            if left.height < shard.height:
                self._draft.candidates.replace(number, left)

    def _store_imports(
        self, imports: Sequence[tuple[ClipImport, Detected]], places: pl.Series
    ) -> None:
        own = [dataset_evidence(ADDED + s.stored.record.name, one, places) for s, one in imports]
        self._draft.tables.append("looks", pl.concat(looks for looks, _ in own))
        self._draft.tables.append("claims", pl.concat(claims for _, claims in own))

    @staticmethod
    def _looks(sources: Sequence[Detected]) -> pl.DataFrame:
        classes = dict.fromkeys(name for one in sources for name in one.classes)
        return tracker_looks(replace(sources[0], classes=list(classes)))

    def _candidates(
        self, rows: ByFrame, frames: pl.DataFrame, per_frame: pl.DataFrame
    ) -> pl.DataFrame:
        """Those on these frames. The tracker's evidence on them goes into the draft."""
        draft, manifest = self._draft, self._draft.manifest
        rules = manifest["thresholds"], manifest["policy"]["require"]
        candidates = tracked_candidates(rows.on(frames), per_frame, *rules)
        draft.tables.append("looks", conformed(frames, LOOKS))
        draft.tables.append("claims", tracker_claims(candidates))
        self._unobserved += candidates.select((pl.col("keep") & ~pl.col("observed")).sum()).item()
        return candidates

    def _tracks(self, sources: Sequence[tuple[ClipImport | None, Detected]]) -> pl.DataFrame:
        """One sequence's `findings`. Sources have their own score scales, so each goes alone."""
        found: list[pl.DataFrame] = []
        for supply, detected in sources:
            if supply:
                self._note_doubts(detected)
            for scaled in self._with_thresholds(supply, detected) if supply else [detected]:
                for part in scaled.by_kind():
                    last_id = max((one["track"].max() or 0 for one in found), default=0)
                    found.append(self._track(part, supply, int(str(last_id)) + 1))
        if len(found) == 1:
            return found[0]
        return pl.concat(found, how="diagonal").sort("place", maintain_order=True)

    def _with_thresholds(self, supply: ClipImport, detected: Detected) -> list[Detected]:
        """As on still images, the user's thresholds are on the file's scale from 0 to 1."""
        given = self._draft.policy.threshold
        if isinstance(given, dict):
            given = {name: at for name, at in given.items() if name in detected.classes} or None
        if given is None:
            return [detected]
        scores = self._workspace.datasets.scan(supply.stored, "boxes").select("score")
        ends = scores.select(low=pl.min("score"), high=pl.max("score")).collect()
        scale = ScoreScale.of(ends.to_numpy().ravel())
        self._notes += scale_note(supply.stored.record.name, scale)
        return detected.under(given, scale)

    def _track(self, detected: Detected, supply: ClipImport | None, first_id: int) -> pl.DataFrame:
        """Its `findings`, each with the `place` of its frame in the sequence."""
        clip, name = detected.clip(), detected.sequence
        self._draft.progress("Tracking", len(self._tracked), self._total)
        if supply and clip.box3d is not None:
            others = self._other_drives.beside(supply)
            tracks = track_drive(self._workspace, supply.stored, name, clip, others, self._notes)
        else:
            tracks = hindsight.track(clip)
        earlier = self._tracked.get(name, {})
        self._tracked[name] = {
            "frames": len(clip.timeline),
            "examined": max(int(clip.examined.sum()), earlier.get("examined", 0)),
            "rate": detected.rate,
            "tracks": earlier.get("tracks", 0) + int(tracks.verdicts.keep.sum()),
        }
        found = findings(detected, clip, tracks, self._draft.policy.rival, first_id)
        places = np.searchsorted(clip.timeline, found["frame"].to_numpy())
        return found.with_columns(place=places, imported=supply is not None)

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

    def _summary(self) -> list[str]:
        sequences, plan = self._tracked.values(), self._plan
        frames, seen, tracks = (
            sum(sequence[key] for sequence in sequences) for key in ("frames", "examined", "tracks")
        )
        notes = [f"Tracks kept: {tracks:,}; sequences: {len(sequences):,}."]
        if between := frames - seen:
            notes.append(
                f"Frames that no detector examined, labelled by tracks alone: {between:,}."
            )
        if unknown := sum(sequence["rate"] is None for sequence in sequences):
            notes.append(f"Sequences of no stated rate, taken as {USUAL_RATE:g} fps: {unknown:,}.")
        if self._draft.policy.precision is not None and plan.supplies:
            notes.append(
                "Tracks of added detections are not certified, so none of them is accepted."
            )
        if older := sorted({stored.record.name for stored in plan.superseded}):
            notes.append(f"Newer detections of the same frames were used, not {listed(older)}.")
        if plan.supplies and self._workspace.file.settings.detector:
            names = sorted({supply.stored.record.name for supply in plan.supplies})
            notes.append(
                f"The detector gives only what {listed(names)} lacks. To use it for everything, "
                f"run `labelwright remove {names[0]}`."
            )
        if self._unobserved:
            notes.append(f"Unobserved boxes, exported only in track formats: {self._unobserved:,}.")
        return notes


def _tracker(key_frames: int) -> SourceInfo:
    revision = version("labelwright")
    return SourceInfo(
        name=TRACKER,
        role="tracker",
        model="hindsight",
        revision=revision,
        fingerprint=fingerprint(TRACKER, revision, key_frames),
        family=TRACKER,
        trained_on="nothing",
        settings={"key_frames": key_frames},
    )
