"""The tracking step: link each clip's detections offline, and put the tracks in their place."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from labelwright.detection.video.detections import EVEN, Detected, examined, read_import, timeline
from labelwright.detection.video.lidar import OtherDrives, track_drive
from labelwright.detection.video.plan import ClipImport, Plan
from labelwright.ingest.clips import is_video
from labelwright.methods.imported_detections import ScoreScale
from labelwright.methods.tracking import hindsight
from labelwright.methods.tracking.clips import USUAL_RATE
from labelwright.store.runs import ADDED

_Import = tuple[ClipImport, Detected]
_NO_CANDIDATES = pl.DataFrame(schema={"item": pl.String, "claim": pl.Int32})


@dataclass(frozen=True)
class Track:
    """The run step that tracks objects through clips, from the models' boxes and imported ones."""

    plan: Plan

    def run(self, draft: BoxDraft) -> None:
        """Add the tracker's evidence and candidates, and the manifest's `tracking`."""
        _Tracking(self.plan, draft).run()


class _Tracking:
    """One run of `Track`, with its notes and counts so far."""

    def __init__(self, plan: Plan, draft: BoxDraft) -> None:
        self._plan, self._draft, self._workspace = plan, draft, draft.workspace
        self._other_drives = OtherDrives(draft.workspace, plan.imports)
        self._waiting = {n: list(own) for n, own in groupby(plan.imports, lambda s: s.sequence)}
        self._total = len({*plan.frames["sequence"].unique(), *self._waiting})
        self._notes: list[str] = []
        self._tracked: dict[str, Record] = {}
        self._unobserved = 0
        # Sequences can share images, and an image is labelled once.
        self._labelled = set[str]()

    def run(self) -> None:
        plan, draft = self._plan, self._draft
        of_models = dict(draft.manifest["thresholds"])
        datasets = list({dataset.stored.id: dataset.stored for dataset in plan.imports}.values())
        used = {one.record.name: one.record.digest for one in (*datasets, *plan.superseded)}
        imported = (name for dataset in plan.imports for name in dataset.classes.values())
        add_classes(draft, dict.fromkeys(imported, EVEN), used)
        add_sources(draft, *map(source_of, datasets), _tracker(plan.key_frames))
        if plan.frames.height:
            self._with_models(of_models)
        for clips in self._waiting.values():
            self._without_models(clips)
        draft.manifest["tracking"] = {
            "sequences": self._tracked,
            "replaces": used,
            "outranks": {},
            "notes": list(dict.fromkeys([*self._summary(), *self._notes])),
        }

    def _with_models(self, thresholds: dict[str, float]) -> None:
        """Track the sequences that the models examined, with what imports give there."""
        draft = self._draft
        looks, found, imported, offset = [], [], [], 0
        for models in examined(self._workspace, self._plan, draft, thresholds):
            imports = self._imports(self._waiting.pop(models.sequence, []), only_in_full=True)
            own = self._take_frames(tracker_looks(models, [one for _, one in imports]))
            if imports:
                self._store_imports(imports, own["place"])
                imported += [one.covered(own["place"]) for _, one in imports]
            shifted = pl.col("place") + offset
            found.append(self._tracks(models, imports).with_columns(shifted))
            looks.append(own.with_columns(shifted))
            offset += (imports[0][1] if imports else models).frames.height
        frames, rows = pl.concat(looks), ByFrame(pl.concat(found, how="diagonal"))
        taken = pl.concat(imported) if imported else None
        waiting = np.ones(frames.height, bool)
        for number, shard in enumerate(draft.candidates):
            at = positions(shard["item"].unique(), frames["item"])
            if len(at := at[at >= 0]):
                waiting[at] = False
                left = shard
                if taken is not None:
                    left = shard.join(taken, ["item", "class"], "anti", maintain_order="left")
                draft.candidates.replace(number, self._candidates(rows, frames[at], left))
        for some in rows.in_shards(frames.filter(waiting)):
            draft.candidates.append(self._candidates(rows, some, _NO_CANDIDATES))

    def _without_models(self, clips: Sequence[ClipImport]) -> None:
        """Track one sequence, all of whose detections are imported."""
        imports = self._imports(clips)
        frames = self._take_frames(tracker_looks(None, [one for _, one in imports]))
        if frames.is_empty():
            self._notes.append(
                f"{clips[0].sequence} has the same images as another sequence, whose tracks "
                "it shares. To track other detections of them, use another project."
            )
            return
        rows = ByFrame(self._tracks(None, imports))
        for some in rows.in_shards(frames):
            self._store_imports(imports, some["place"])
            self._draft.candidates.append(self._candidates(rows, some, _NO_CANDIDATES))

    def _imports(self, clips: Sequence[ClipImport], *, only_in_full: bool = False) -> list[_Import]:
        imports = []
        for number, dataset in enumerate(clips):
            detected = read_import(self._workspace, dataset, only_in_full=only_in_full)
            # A label names its claim by number alone, so numbers differ between datasets.
            boxes = detected.boxes.with_columns(pl.col("claim") * len(clips) + number)
            imports.append((dataset, replace(detected, boxes=boxes)))
        return imports

    def _take_frames(self, looks: pl.DataFrame) -> pl.DataFrame:
        """The frames whose images no earlier frame has labelled, each with its `place`."""
        is_new = pl.Series([item not in self._labelled for item in looks["item"]], dtype=pl.Boolean)
        frames = looks.with_row_index("place").filter(is_new, pl.col("item").is_first_distinct())
        self._labelled.update(frames["item"])
        return frames

    def _store_imports(self, imports: Sequence[_Import], places: pl.Series) -> None:
        own = [dataset_evidence(ADDED + s.stored.record.name, one, places) for s, one in imports]
        self._draft.tables.append("looks", pl.concat(looks for looks, _ in own))
        self._draft.tables.append("claims", pl.concat(claims for _, claims in own))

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

    def _tracks(self, models: Detected | None, imports: Sequence[_Import]) -> pl.DataFrame:
        """One sequence's `findings`, each with the `place` of its frame in the sequence."""
        self._draft.progress("Tracking", len(self._tracked), self._total)
        sources, parts = [one for _, one in imports], []
        if models:
            imported = {name for one in sources for name in one.classes}
            if (rest := models.of_classes(set(models.classes) - imported)).classes:
                parts.append(self._track(rest))
            sources.append(models)
        for dataset, detected in imports:
            parts += self._track_import(dataset, detected, models)
        for number in range(1, len(parts)):
            last = pl.concat(one["track"] for one in parts[:number]).max() or 0
            parts[number] = parts[number].with_columns(pl.col("track") + last)
        found = pl.concat(parts, how="diagonal").sort("frame", maintain_order=True)
        frames = timeline(sources)
        self._tracked[sources[0].sequence] = {
            "frames": frames.height,
            "examined": int(frames["examined"].sum()),
            "rate": sources[0].rate,
            "tracks": found["track"].filter(found["keep"]).n_unique(),
        }
        return found.with_columns(place=np.searchsorted(frames["frame"], found["frame"]))

    def _track_import(
        self, dataset: ClipImport, detected: Detected, models: Detected | None
    ) -> list[pl.DataFrame]:
        """A dataset's `findings`, with the models' boxes of its classes on the frames it lacks."""
        self._note_doubts(detected)
        # Each source has its own scale of scores, so the dataset is first tracked by itself.
        scaled = self._with_thresholds(dataset, detected)
        alone = [self._track(part, dataset) for one in scaled for part in one.by_kind()]
        if not (models and (stand_in := models.standing_in_for(detected))):
            return alone
        together = self._track(detected.joined(stand_in, pl.concat(alone, how="diagonal")))
        if not detected.boxes["box3d"].count():
            return [together]
        # The models give no 3D boxes, so theirs can join no 3D track.
        is_theirs = pl.col("class").is_in(stand_in.classes) & stand_in.is_examined
        return [*(one.filter(~is_theirs) for one in alone), together.filter(is_theirs)]

    def _with_thresholds(self, dataset: ClipImport, detected: Detected) -> list[Detected]:
        """As on still images, the user's thresholds are on the file's scale from 0 to 1."""
        given = self._draft.policy.threshold
        if isinstance(given, dict):
            given = {name: at for name, at in given.items() if name in detected.classes} or None
        if given is None:
            return [detected]
        scores = self._workspace.datasets.scan(dataset.stored, "boxes").select("score")
        ends = scores.select(low=pl.min("score"), high=pl.max("score")).collect()
        scale = ScoreScale.of(ends.to_numpy().ravel())
        self._notes += scale_note(dataset.stored.record.name, scale)
        return detected.under(given, scale)

    def _track(self, detected: Detected, dataset: ClipImport | None = None) -> pl.DataFrame:
        clip, name = detected.clip(), detected.sequence
        if dataset and clip.box3d is not None:
            others = self._other_drives.beside(dataset)
            tracks = track_drive(self._workspace, dataset.stored, name, clip, others, self._notes)
        else:
            tracks = hindsight.track(clip)
        return findings(detected, clip, tracks, self._draft.policy.rival)

    def _note_doubts(self, detected: Detected) -> None:
        name, seen = detected.sequence, detected.frames.filter("examined")
        if in_part := (~seen["in_full"]).sum():
            self._notes.append(
                f"Frames of {name} whose detections are incomplete, so that the rest of the frame "
                f"is unknown and not background: {in_part:,}."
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
        if self._draft.policy.precision is not None and plan.imports:
            notes.append(
                "Tracks of added detections are not certified, so none of them is accepted."
            )
        if older := sorted({stored.record.name for stored in plan.superseded}):
            notes.append(f"Not used, as newer detections cover the same frames: {listed(older)}.")
        if plan.imports and self._workspace.file.settings.detector:
            names = sorted({dataset.stored.record.name for dataset in plan.imports})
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
