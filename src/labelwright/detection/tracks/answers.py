"""The answers on tracks that stand, placed on the frames that people saw."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

import polars as pl

from labelwright.annotations.track_paths import PATH, unpacked
from labelwright.core.ontology import Ontology
from labelwright.store.answers import TrackAnswer
from labelwright.store.items import NAMED
from labelwright.store.workspace import Workspace

ANSWERED = pl.Schema({**PATH, "answer": pl.Int32()})


@dataclass(frozen=True)
class ReviewedTrack:
    """One stored answer on a track, and who gave it."""

    reviewer: str
    track: TrackAnswer
    item: str
    """One frame of the clip, as the clip was when the answer was given."""


@dataclass(frozen=True)
class ClipAnswers:
    """The answers that hold for one clip."""

    tracks: Sequence[ReviewedTrack] = ()
    """Oldest first."""
    boxes: pl.DataFrame = field(default_factory=ANSWERED.to_frame)
    """ANSWERED, with present frame numbers and class names. `answer` is a place in `tracks`."""


class TrackAnswers:
    """Every answer on a track that has not been undone, read once."""

    def __init__(self, workspace: Workspace) -> None:
        self._given = [
            ReviewedTrack(answer.reviewer, one, answer.item)
            for answer in workspace.answers.standing(("track",))
            for one in answer.opinion.tracks
        ]
        # A video that was renamed, or added twice, has the same frames under another name.
        self._clips_of = {
            item: {name for name, _ in workspace.sequences.of_item(item)}
            for item in {one.item for one in self._given}
        }
        self._about: dict[str, list[ReviewedTrack]] = {}
        for one in self._given:
            for name in self._names(one):
                self._about.setdefault(name, []).append(one)
        self.standing = _not_replaced(self._given)
        """Those that no later answer was made from, oldest first."""

    def sequences(self) -> list[str]:
        """The names of the clips that may have answers."""
        return sorted({name for one in self.standing for name in self._names(one)})

    def about(self, sequence: str) -> list[ReviewedTrack]:
        """The answers that may hold for a clip, with those that they replaced."""
        return self._about.get(sequence, [])

    def on(self, workspace: Workspace, sequence: str, *, unnumbered: bool = False) -> ClipAnswers:
        """The answers whose frames a clip still shows.

        `unnumbered` gives those of format 6, which store no id, as they stood at the upgrade.
        """
        given = [one for one in self.about(sequence) if not (unnumbered and one.track.track)]
        if not (candidates := _not_replaced(given)):
            return ClipAnswers()
        paths = pl.concat(
            unpacked(one.track.path).with_columns(answer=pl.lit(number, pl.Int32))
            for number, one in enumerate(candidates)
        )
        paths = self._with_items(workspace, paths, candidates)
        boxes = paths.drop("frame").join(distinct_frames(workspace, sequence), on="item")
        # Two clips can share a frame, such as a black one, and be different footage.
        stored = dict(paths["answer"].value_counts().rows())
        held = sorted(
            number
            for number, count in boxes["answer"].value_counts().rows()
            if candidates[number].track.sequence == sequence or 2 * count > stored[number]
        )
        boxes = (
            boxes.filter(pl.col("answer").is_in(held))
            # Format 6 stored the machine's later additions to a judged track along with it.
            .filter(pl.col("right").is_not_null() | pl.col("right").is_null().all().over("answer"))
            .with_columns(pl.col("answer").rank("dense") - 1)
            .unique(["answer", "frame"], keep="first", maintain_order=True)
            .sort("answer", "frame")
        )
        boxes = in_current_names(boxes, workspace.ontology(), ["class", "was_class"])
        boxes = boxes.select(ANSWERED.names()).cast(ANSWERED)
        return ClipAnswers([candidates[number] for number in held], boxes)

    def set_aside(self, held: Container[str]) -> dict[str, int]:
        """By clip, how many answers have none of the ids `held`, since no clip has their frames."""
        return dict(
            Counter(one.track.sequence for one in self.standing if one.track.id not in held)
        )

    def _names(self, one: ReviewedTrack) -> set[str]:
        return {one.track.sequence, *self._clips_of[one.item]}

    def _with_items(
        self, workspace: Workspace, paths: pl.DataFrame, tracks: Sequence[ReviewedTrack]
    ) -> pl.DataFrame:
        """A box that names no image goes by its frame's number, while its clip is the same one."""
        by_number = pl.col("item").is_null() | pl.col("item").str.starts_with(NAMED)
        names = [
            one.track.sequence if one.track.sequence in self._clips_of[one.item] else None
            for one in tracks
        ]
        if not (any(names) and paths.select(by_number.any()).item()):
            return paths
        frames = pl.concat(workspace.sequences.table(name) for name in set(names) if name)
        return (
            paths.with_columns(sequence=pl.Series(names, dtype=pl.String).gather(paths["answer"]))
            .join(frames, on=["sequence", "frame"], how="left", maintain_order="left")
            .with_columns(item=pl.when(by_number).then("item_right").otherwise("item"))
            .select(paths.columns)
        )


def distinct_frames(workspace: Workspace, sequence: str) -> pl.DataFrame:
    """A clip's `frame` and `item`, in order. Of identical frames, the first stands for all."""
    frames = workspace.sequences.table(sequence).select("frame", "item")
    return frames.filter(pl.col("item").is_first_distinct())


def in_current_names(boxes: pl.DataFrame, ontology: Ontology, columns: list[str]) -> pl.DataFrame:
    """The boxes, with the class names in `columns` as the ontology spells them."""
    names = {name for column in columns for name in boxes[column].drop_nulls().unique()}
    renamed = {name: entry.name for name in names if (entry := ontology.find(name))}
    return boxes.with_columns(pl.col(columns).replace(renamed)) if renamed else boxes


def _not_replaced(given: Sequence[ReviewedTrack]) -> list[ReviewedTrack]:
    replaced = {earlier for one in given for earlier in one.track.replaces}
    return [one for one in given if one.track.id not in replaced]
