"""Read the tracks of CVAT for video: a task, a job, or a project of several tasks."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from labelwright.core.parts import VIDEO_SUFFIXES
from labelwright.formats.builtin.cvat.shapes import CORNER_NAMES, read_shape
from labelwright.formats.common.objects import Shape, add_objects
from labelwright.formats.intake import Intake
from labelwright.formats.naming import split_in
from labelwright.formats.parsing import is_set, line_of, number, text_in, whole_number
from labelwright.formats.survey import suffix_of

COMPLETED = "completed"
LABELLED = "labelled_frames"
"""Lists a task's frames where no range and step can."""
SOURCE_FRAMES = "source_frames"
"""For a task made from images, lists the frame of the video that each position shows."""


def tasks_of(root: Element) -> list[Element]:
    """The tasks that a file describes, or its job; a blank task where it describes none."""
    return root.findall("meta//task") or root.findall("meta/job") or [Element("task")]


def read_video(
    intake: Intake, file: Path, root: Element, split: str | None, labels: Mapping[str, str]
) -> list[int]:
    """Add each task's frames and tracks. Returns the entries that nobody may have opened."""
    unopened = []
    tasks = tasks_of(root)
    tracks, clips = root.findall("track"), [_clip_name(task, root, file) for task in tasks]
    before: Counter[str] = Counter()
    for task, clip in zip(tasks, clips, strict=True):
        identity, subset = text_in(task, "id"), text_in(task, "subset")
        own = [one for one in tracks if len(tasks) < 2 or one.get("task_id") == identity]
        boxed = {whole_number(shape.get("frame")) for track in own for shape in track}
        # A project numbers its frames on from task to task of a subset.
        span, offset = _span(task), before[subset]
        before[subset] += span.start + span.step * len(span)
        if not all(frame - offset in span for frame in boxed):
            offset = 0
        frames = {frame - offset for frame in boxed}
        if (own or _is_video(task)) and (len(tasks) == 1 or frames.issubset(span)):
            stated = text_in(task, LABELLED)
            frames.update(map(whole_number, stated.split(",")) if stated else span)
        size = [
            text_in(task, side) or text_in(root, f"meta/{side}")
            for side in ("original_size/width", "original_size/height")
        ]
        clip = f"task-{identity}-{clip}" if clips.count(clip) > 1 else clip
        images, sequence = {}, _sequence_name(clip)
        known: dict[str, Any] = {"split": split_in(subset) or split, "group": sequence}
        listed = text_in(task, SOURCE_FRAMES)
        in_video = dict(enumerate(map(whole_number, listed.split(",")))) if listed else {}
        for frame in sorted(frames):
            name = f"{clip}/frame_{frame + offset:06d}"
            # CVAT counts from 0, and a video's frames here from 1.
            counted = in_video.get(frame, frame) + 1
            images[frame + offset] = image = intake.picture(
                name, file, line_of(root), sequence=sequence, frame=counted, **known
            )
            intake.state_size(image, *size)
        shapes: dict[int, list[Shape]] = defaultdict(list)
        for position, track in enumerate(own):
            track_id = whole_number(track.get("id", position))
            for image, element in _on_each_frame(intake, track, images, labels):
                if shape := read_shape(intake, file, image, element, labels, track):
                    shape.columns["track"] = track_id
                    shapes[image].append(shape)
        while shapes:
            add_objects(intake, *shapes.popitem())
        drawn_on = {frame - offset for frame in boxed}
        unopened += [images[frame + offset] for frame in unreached(task, frames, drawn_on)]
    return unopened


def unreached(task: Element, frames: Iterable[int], drawn_on: Collection[int]) -> list[int]:
    """The frames after the last one with a shape, in each job that is not marked as completed.

    CVAT lists every frame, opened or not, and people go through a job from its start.
    """
    if _is_completed(task):
        return []
    span, jobs = _span(task), []
    for segment in task.findall("segments/segment"):
        start, stop = (whole_number(text_in(segment, end) or 0) for end in ("start", "stop"))
        # A task's segments count positions in its span. A job's span is its one segment.
        if task.tag == "task":
            jobs.append((span.start + start * span.step, span.start + stop * span.step, segment))
        elif _is_completed(segment):
            return []
    ordered, reached = sorted(frames), set[int]()
    for start, stop, job in jobs or [(0, max(ordered, default=0), task)]:
        own = ordered[bisect_left(ordered, start) : bisect_right(ordered, stop)]
        last = stop if _is_completed(job) else max((f for f in own if f in drawn_on), default=-1)
        reached.update(frame for frame in own if frame <= last)
    return [frame for frame in ordered if frame not in reached and frame not in drawn_on]


def _is_completed(job: Element) -> bool:
    """By its state, or as it has moved on from the annotation stage without being rejected."""
    state, stage = text_in(job, "state"), text_in(job, "stage") or text_in(job, "status")
    moved_on = stage in ("validation", "acceptance", COMPLETED) and state != "rejected"
    return state == COMPLETED or moved_on


def _clip_name(task: Element, root: Element, file: Path) -> str:
    """A job names no video, and every job's file has the same name."""
    stated = text_in(task, "source") or text_in(root, "meta/source") or text_in(task, "name")
    return stated or (file.stem == "annotations" and file.parent.name) or file.stem


def _span(task: Element) -> range:
    """The frames of its video that a task holds; none where it doesn't say."""
    if not text_in(task, "stop_frame"):
        return range(0)
    start, stop = (whole_number(text_in(task, f"{end}_frame")) for end in ("start", "stop"))
    step = whole_number(text_in(task, "frame_filter").partition("=")[2] or 1)
    return range(start, stop + 1, step)


def _sequence_name(source: str) -> str:
    """As the video would be named if it were added itself."""
    suffix = suffix_of(source)
    return source[: -len(suffix)] if suffix in VIDEO_SUFFIXES else source


def _is_video(task: Element) -> bool:
    return text_in(task, "mode") == "interpolation"


def _on_each_frame(
    intake: Intake, track: Element, images: dict[int, int], labels: Mapping[str, str]
) -> Iterator[tuple[int, Element]]:
    """A track's shape on each image. `images` are consecutive, in the order of their frames."""
    shapes = {images[whole_number(shape.get("frame"))]: shape for shape in track}
    label = track.get("label", "")
    for image, following in pairwise([*sorted(shapes), len(intake.entries)]):
        shape, after = shapes[image], shapes.get(following)
        joints = shape.findall("points")
        if all(is_set(one.get("outside")) for one in joints or [shape]):
            continue
        yield image, shape
        for between in range(image + 1, following):
            if after is None or is_set(after.get("outside")) or {shape.tag, after.tag} != {"box"}:
                intake.boxless(between, labels.get(label, label), "between a track's keyframes")
            else:
                yield between, _interpolated(shape, after, (between - image) / (following - image))


def _interpolated(before: Element, after: Element, share: float) -> Element:
    """The box that CVAT shows that share of the way between two key frames."""
    shape = copy(before)
    shape.attrib = before.attrib | {
        key: str((1 - share) * number(before.attrib[key]) + share * number(after.attrib[key]))
        for key in CORNER_NAMES
    }
    first, last = (number(one.get("rotation", 0)) for one in (before, after))
    shape.set("rotation", str(first + share * ((last - first + 180) % 360 - 180)))
    return shape
