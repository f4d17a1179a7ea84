"""Read the tracks of CVAT for video: a task, a job, or a project of several tasks."""

from collections import Counter
from copy import copy
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from labelwright.core.parts import VIDEO_SUFFIXES
from labelwright.formats.cvat_shapes import CORNER_NAMES, read_shape
from labelwright.formats.intake import Intake
from labelwright.formats.naming import split_in
from labelwright.formats.parsing import is_set, line_of, number, text_in, whole_number
from labelwright.formats.survey import suffix_of

LABELLED = "labelled_frames"
"""Lists a task's frames where no range and step can."""


def read_video(intake: Intake, file: Path, root: Element, split: str | None) -> None:
    tasks = root.findall("meta//task") or root.findall("meta/job") or [Element("task")]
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
        for frame in sorted(frames):
            name = f"{clip}/frame_{frame + offset:06d}"
            # CVAT counts from 0, and a video's frames here from 1.
            images[frame + offset] = image = intake.picture(
                name, file, line_of(root), sequence=sequence, frame=frame + 1, **known
            )
            intake.state_size(image, *size)
        for position, track in enumerate(own):
            _read_track(intake, file, track, whole_number(track.get("id", position)), images)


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


def _read_track(
    intake: Intake, file: Path, track: Element, identity: int, images: dict[int, int]
) -> None:
    """`images` are consecutive, in the order of their frames."""
    shapes = {images[whole_number(shape.get("frame"))]: shape for shape in track}
    name = track.get("label")
    for image, following in pairwise([*sorted(shapes), len(intake.entries)]):
        shape, after = shapes[image], shapes.get(following)
        if is_set(shape.get("outside")):
            continue
        read_shape(intake, file, image, shape, name, identity)
        for between in range(image + 1, following):
            if after is None or is_set(after.get("outside")) or {shape.tag, after.tag} != {"box"}:
                intake.boxless(between, name, "between a track's keyframes")
            else:
                moved = _interpolated(shape, after, (between - image) / (following - image))
                read_shape(intake, file, between, moved, name, identity)


def _interpolated(before: Element, after: Element, share: float) -> Element:
    """The box that CVAT shows that share of the way between two key frames."""
    shape = copy(before)
    shape.attrib = before.attrib | {
        key: str((1 - share) * number(before.attrib[key]) + share * number(after.attrib[key]))
        for key in CORNER_NAMES
    }
    return shape
