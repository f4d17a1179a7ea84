"""Random work on one clip, checked against a small model of what people have settled.

Three objects walk in lanes of their own, so a box's lane says which object it is on.
"""

import json
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from labelwright import Project, formats
from labelwright.store.workspace import open_workspace
from tests import blobs
from tests.clips import write_video
from tests.tracking.scenes import write_detections

LENGTH, LANES, LANE_HEIGHT = 20, range(3), 50
INFO = {"frameRate": 10, "seqLength": LENGTH, "imWidth": 200, "imHeight": 150}
SCORES = (0.98, 0.9, 0.7)
FORMATS = ("mot", "cvat-video", "coco", "parquet")
# For each lane: the first and last frame of its detections, and a frame that they miss.
SPANS = st.lists(
    st.tuples(st.integers(1, 6), st.integers(14, LENGTH), st.integers(7, 13)),
    min_size=3,
    max_size=3,
)
CHOICE = st.integers(0, 20)


def true_box(lane, frame, shift=0):
    x, y = 10 + 2 * frame + shift, LANE_HEIGHT * lane + 6 + shift
    return x, y, x + 36, y + 36


def lane_of(box):
    return int(box[1] // LANE_HEIGHT)


def film(path):
    frames = np.zeros((LENGTH, 150, 200, 3), np.uint8)
    for number, frame in enumerate(frames, 1):
        for lane in LANES:
            x1, y1, x2, y2 = true_box(lane, number)
            frame[y1:y2, x1:x2] = 255 * SCORES[lane]
    return write_video(path, list(frames), crf="0")


@dataclass(frozen=True)
class Consensus:
    lane: int
    first: int
    last: int
    right: bool | None
    boxes: dict = field(default_factory=dict)
    """By frame, as they were first exported or drawn."""

    @property
    def frames(self):
        return range(self.first, self.last + 1)


class TrackReview(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp())
        self.project = Project(self.home / "0")
        self.name, self.datasets, self.steps = "red", [], 0
        self.settled, self.retired = {}, set()
        self.run_is_current = False

    def teardown(self):
        shutil.rmtree(self.home)

    @initialize(has_video=st.booleans(), spans=SPANS, right=st.booleans())
    def start(self, has_video, spans, right):
        self.has_video = has_video
        self.project.init("red")
        if has_video:
            video = film(self.project.folder / "walk.mp4")
            detector = blobs.save_detector(self.home / "blobs")
            self.project.label(video, preset="fast", detector=detector, learn=False)
        else:
            self.add_detections(spans, shift=0, in_place=False, relabel=True)
        self.run_is_current = True
        self.judge(1, right)

    # What machines and files do.

    @rule(spans=SPANS, shift=st.integers(-3, 3), in_place=st.booleans(), relabel=st.booleans())
    def add_detections(self, spans, shift, in_place, relabel):
        rows = [
            (frame, *true_box(lane, frame, shift), SCORES[lane], 0)
            for lane, (first, last, missed) in enumerate(spans)
            for frame in range(first, last + 1)
            if frame != missed
        ]
        name = self.datasets.pop() if in_place and self.datasets else f"det{self.steps}"
        file = write_detections(self.project.folder / "files" / "walk", rows, f"{name}.txt", **INFO)
        self.project.add(file, as_="machine", covers=self.name, name=name, replace=in_place)
        self.datasets.append(name)
        self.run_is_current = False
        if relabel:
            self.relabel(0.5, tracks=True)

    @precondition(lambda self: self.has_video or self.datasets)
    @rule(threshold=st.sampled_from([0.3, 0.8, 0.95]), tracks=st.booleans())
    def relabel(self, threshold, tracks):
        self.project.label(threshold=threshold, tracks=tracks or not self.has_video)
        self.run_is_current = tracks or not self.has_video

    @precondition(lambda self: self.datasets and (self.has_video or self.confirmed()))
    @rule()
    def remove_detections(self):
        self.project.remove(self.datasets.pop())
        self.run_is_current = False

    @rule()
    def move_project(self):
        self.project = Project(self.project.folder.rename(self.home / f"moved{self.steps}"))

    @rule()
    def rename_class(self):
        self.project.rename_class(self.name, f"walker{self.steps}")
        self.name = f"walker{self.steps}"

    # What people do.

    @rule(choice=CHOICE, right=st.booleans())
    def judge(self, choice, right):
        track, before = self.choose(choice)
        self.project.review_track(track, right=right)
        self.settled[track] = replace(before, right=right)

    @rule(choice=CHOICE, offset=CHOICE, right=st.booleans(), other=st.booleans())
    def split(self, choice, offset, right, other):
        """With opposite verdicts, this trims the track."""
        track, before = self.choose(choice)
        if before.first == before.last:
            return
        frame = before.first + 1 + offset % (before.last - before.first)
        known = {*self.project.tracks()["track"], *self.retired}
        after = self.project.review_track(track, split=frame, right=right)
        (second,) = set(after["track"]) - known
        self.project.review_track(second, right=other)
        self.settled[track] = replace(before, last=frame - 1, right=right, boxes={})
        self.settled[second] = replace(before, first=frame, right=other, boxes={})

    @precondition(lambda self: self.adjacent())
    @rule(choice=CHOICE)
    def join(self, choice):
        pairs = self.adjacent()
        a, b = pairs[choice % len(pairs)]
        kept, gone = sorted((a, b), key=lambda track: (not self.settled[track].right, track))
        self.project.review_track(a, join=b)
        whole = Consensus(self.settled[a].lane, self.settled[a].first, self.settled[b].last, True)
        self.settled[kept] = whole
        del self.settled[gone]
        self.retired.add(gone)

    @rule(choice=CHOICE, offset=CHOICE)
    def correct_box(self, choice, offset):
        track, before = self.choose(choice)
        frame = before.frames[offset % len(before.frames)]
        box = true_box(before.lane, frame, 2)
        self.project.review_track(track, boxes={frame: box})
        self.settled[track] = replace(before, right=True, boxes={frame: box})

    # What must hold.

    @rule(format=st.sampled_from(FORMATS), one_dataset=st.booleans())
    def export(self, format, one_dataset):
        if one_dataset and self.datasets:
            self.check_export(format, datasets=self.datasets[0])
        elif self.confirmed():
            self.check_export("coco", only="human")

    @invariant()
    def answers_hold(self):
        self.steps += 1
        tracks = self.project.tracks()
        listed = {track: rest for track, *rest in tracks["track", "first", "last", "right"].rows()}
        for track, one in self.settled.items():
            assert listed[track] == [one.first, one.last, one.right]
        assert set(tracks.drop_nulls("right")["track"]) == set(self.settled)
        assert not self.retired.intersection(listed)
        assert set(tracks["class"]) == {self.name}
        if not (self.has_video or self.datasets or self.confirmed()):
            return
        format = FORMATS[self.steps % len(FORMATS)]
        boxes = self.check_export(format)
        if self.run_is_current:
            spans = boxes.group_by("track").agg(
                pl.min("frame").alias("first"), pl.max("frame").alias("last"), pl.all("ignore")
            )
            exported = spans.filter(~pl.col("ignore"))["track", "first", "last"].rows()
            assert sorted(exported) == tracks.filter("keep")["track", "first", "last"].rows()
        if self.run_is_current and not formats.get(format).keeps_tracks:
            self.check_nothing_found_is_absent(boxes)

    def check_export(self, format, **scope):
        out = self.home / "out"
        gaps = {} if formats.get(format).keeps_tracks else {"gaps": "partial"}
        self.project.export(out, format=format, pictures=False, overwrite=True, **gaps, **scope)
        dataset = formats.read(out).dataset
        assert dataset.classes == (self.name,)
        in_name = pl.col("name").str.extract(r"(\d+)\D*$").cast(pl.Int32)
        frames = dataset.images.select(in_name if gaps else "frame").to_series()
        boxes = dataset.boxes.with_columns(
            frame=frames.gather(dataset.boxes["image"]),
            lane=(pl.col("y1") // LANE_HEIGHT).cast(pl.Int32),
        )
        if format == "coco":
            written = json.loads((out / "annotations.json").read_text())["annotations"]
            ids = pl.Series([one.get("track") for one in written], dtype=pl.Int32)
            boxes = boxes.with_columns(track=ids)
        by_people = scope.get("only") == "human"
        if by_people:
            assert dataset.images["partial"].list.contains(self.name).all()
        for track, one in self.settled.items():
            on_object = boxes.filter(pl.col("frame").is_between(one.first, one.last), lane=one.lane)
            own = boxes.filter(track=track).sort("frame")
            assert on_object.height == own.height, f"Track {track} is doubled or revived."
            if not one.right:
                assert own.is_empty()
                continue
            if not by_people and (self.has_video or self.datasets):
                assert own["frame"].to_list() == list(one.frames)
            assert set(own["frame"]) <= set(one.frames) and set(own["lane"]) <= {one.lane}
            for frame, *box in own["frame", "x1", "y1", "x2", "y2"].rows():
                np.testing.assert_allclose(box, one.boxes.setdefault(frame, box), atol=0.02)
        assert not self.retired.intersection(boxes["track"])
        return boxes

    def check_nothing_found_is_absent(self, boxes):
        """Every box that the run kept is exported as an object or as unknown, unless rejected."""
        frames = {item: frame for frame, item in self.items().items()}
        found = self.project.labels().filter("keep")
        wanted = {(frames[item], lane_of(box)) for item, *box in found["item", "x1", "y1"].rows()}
        for one in self.settled.values():
            if not one.right:
                wanted -= {(frame, one.lane) for frame in one.frames}
        assert wanted <= set(boxes["frame", "lane"].rows())

    # The model's helpers.

    def confirmed(self):
        return [track for track, one in self.settled.items() if one.right]

    def adjacent(self):
        return [
            (a, b)
            for a, one in self.settled.items()
            for b, other in self.settled.items()
            if one.lane == other.lane and one.last + 1 == other.first
        ]

    def items(self):
        with open_workspace(self.project.folder, "read") as workspace:
            return dict(workspace.sequences.table("walk")["frame", "item"].rows())

    def choose(self, choice):
        """A listed track, which `explain` has to show under the same id."""
        tracks = self.project.tracks()
        track, first, last, right = tracks["track", "first", "last", "right"].row(
            choice % tracks.height
        )
        item = self.items()[first]
        shown = self.project.explain(item)
        boxes = shown.labels + shown.tracks
        if shown.rejected:  # Those are shown only when they are asked for by number.
            numbers = range(len(shown.labels) + shown.rejected)
            boxes += [self.project.explain(f"{item}:{number}").labels[0] for number in numbers]
        (lane,) = {lane_of(one["box"]) for one in boxes if one["track"] == track}
        before = self.settled.get(track, Consensus(lane, first, last, right))
        assert before.lane == lane
        return track, before


TestTrackReview = TrackReview.TestCase
TestTrackReview.settings = settings(
    max_examples=5,
    stateful_step_count=12,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
