"""Choose the source of each sequence's detections: an imported dataset, the models, or both."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import polars as pl

from labelwright.core.ontology import Ontology
from labelwright.detection.labels.narrowing import as_people
from labelwright.store.datasets import StoredDataset
from labelwright.store.sequences import FRAMES
from labelwright.store.workspace import Workspace

_FRAME_NAME, _SAMPLED = re.compile(r"((?:.*frame\D?)?)([0-9]+)", re.IGNORECASE), 40


@dataclass(frozen=True)
class ClipImport:
    """What one dataset of machine labels has for one sequence."""

    stored: StoredDataset
    sequence: str
    classes: dict[str, str]
    """The classes for which it is the newest, from its spelling to the ontology's."""
    images: pl.DataFrame = field(compare=False)
    """The dataset's row (`image`) for each `frame`, with its `unknown` and `partial` classes."""


@dataclass(frozen=True)
class Plan:
    """The source of each sequence's detections. It is false if there is nothing to track."""

    frames: pl.DataFrame
    """Of the sequences that the models examine: FRAMES, with `width` and `height`."""
    imports: list[ClipImport] = field(default_factory=list)
    superseded: list[StoredDataset] = field(default_factory=list)
    """Datasets with detections for a sequence that newer ones cover."""
    skipped: frozenset[str] = frozenset()
    """The images that no model examines: those of `imports`, and those between key frames."""
    key_frames: int = 1

    def __bool__(self) -> bool:
        return bool(self.imports or self.frames.height)


def has_detections(workspace: Workspace) -> bool:
    """Whether any imported dataset has a machine's boxes on the frames of a clip."""
    return any(
        _states_frames(workspace, stored) and workspace.sequences.of_dataset(stored.id)
        for stored in workspace.datasets.all("machine")
    )


def make_plan(workspace: Workspace, ontology: Ontology, targets: Sequence[str]) -> Plan:
    """Plan the tracking. Imported detections stand wherever they have a class, as on still images.

    The models examine a sequence if those lack a class, or lack key frames and a detector is named.
    """
    settings = workspace.file.settings
    if not settings.tracking.enabled or settings.regions or not workspace.sequences.all():
        return Plan(FRAMES.to_frame())
    items = workspace.items.table().filter(pl.col("path").is_not_null())
    timeline = workspace.sequences.table()
    frames = timeline.join(items["item", "width", "height"], on="item", maintain_order="left")
    every, place = settings.tracking.key_frames, pl.int_range(pl.len())
    # The last frame is examined too, so that every other one lies between two that were.
    is_key = ((place % every == 0) | (place == pl.len() - 1)).over("sequence")
    needed = frames.filter(is_key).partition_by("sequence", as_dict=True)
    imports, superseded = [], []
    for sequence, own in _clip_imports(workspace, timeline, ontology, targets).items():
        imports += [clip for clip in own if clip.classes]
        superseded += [clip.stored for clip in own if not clip.classes]
        covered = {name for clip in own for name in clip.classes.values()}
        if covered.issuperset(targets) and (keys := needed.get((sequence,))) is not None:
            done = pl.all_horizontal(pl.col("frame").is_in(_in_full(s)) for s in own if s.classes)
            needed[sequence,] = keys.filter(~done) if settings.detector else keys.clear()
    to_examine = pl.concat([frames.clear(), *needed.values()])
    examined = frames.filter(pl.col("sequence").is_in(to_examine["sequence"].unique().implode()))
    skipped = frozenset(frames["item"]).difference(to_examine["item"])
    return Plan(examined, imports, superseded, skipped, every)


def _in_full(clip: ClipImport) -> list[int]:
    gaps = pl.concat_list("unknown", "partial").list.set_intersection(list(clip.classes))
    return clip.images.filter(gaps.list.len() == 0)["frame"].to_list()


def untracked_frames_note(path: Path | None) -> list[str]:
    """A note that suggests --sequence, if a folder's images are numbered like frames.

    It is only a hint: a fixed camera's photos are numbered too, and tracking would drop objects.
    """
    files = list(islice(path.iterdir(), _SAMPLED)) if path and path.is_dir() else []
    followed = 0
    for file in files:
        if named := _FRAME_NAME.fullmatch(file.stem):
            followed += file.with_stem(f"{named[1]}{int(named[2]) + 1:0{len(named[2])}}").exists()
    if followed < max(0.75 * len(files), 3):
        return []
    return ["These images are numbered like a clip's frames. To track them, add --sequence."]


def _clip_imports(
    workspace: Workspace, timeline: pl.DataFrame, ontology: Ontology, targets: Sequence[str]
) -> dict[str, list[ClipImport]]:
    found: dict[str, list[ClipImport]] = {}
    for stored in reversed(workspace.datasets.all("machine")):
        record = stored.record
        meant = as_people(record.format, record.covers, targets)
        names = {own: ontology.find(meant.get(own, own)) for own in record.covers}
        for sequence, images in _by_sequence(workspace, stored, timeline):
            newer = found.setdefault(sequence, [])
            taken = {name for clip in newer for name in clip.classes.values()}
            classes = {
                own: entry.name
                for own, entry in names.items()
                if entry and entry.name not in taken and not _is_unknown(own, images)
            }
            newer.append(ClipImport(stored, sequence, classes, images))
    return dict(sorted(found.items()))


def _is_unknown(name: str, images: pl.DataFrame) -> bool:
    return images["unknown"].list.contains(name).all()


def _states_frames(workspace: Workspace, stored: StoredDataset) -> bool:
    stated = workspace.datasets.scan(stored, "images").select("frame").collect()
    return not stated["frame"].has_nulls()


def _by_sequence(
    workspace: Workspace, stored: StoredDataset, timeline: pl.DataFrame
) -> Iterator[tuple[str, pl.DataFrame]]:
    """By the project's names, which differ from the file's where two clips have one name."""
    if not _states_frames(workspace, stored):
        return
    images = workspace.datasets.scan(stored, "images").select("frame", "unknown", "partial")
    placed = (
        images.collect()
        .with_columns(
            workspace.datasets.members(stored), image=pl.int_range(pl.len(), dtype=pl.Int32)
        )
        .join(timeline["sequence", "frame", "item"], on=["item", "frame"], maintain_order="left")
        .drop("item")
    )
    for (sequence,), own in placed.group_by("sequence"):
        yield str(sequence), own.drop("sequence").unique("frame", keep="first")
