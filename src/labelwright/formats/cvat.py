"""CVAT XML 1.1, for images and for video."""

from copy import copy
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import polars as pl

from labelwright.core import masks
from labelwright.core.parts import VIDEO_SUFFIXES
from labelwright.formats import outlines
from labelwright.formats.export import Export, add_children
from labelwright.formats.intake import Intake
from labelwright.formats.naming import IGNORE, split_in
from labelwright.formats.parsing import is_set, line_of, number, read_xml, text_in, whole_number
from labelwright.formats.registry import Format
from labelwright.formats.survey import suffix_of

_START = r"(?s)<(?:\w+:)?annotations[\s>].*<(?:\w+:)?(?:meta|image|track)[\s>]"
CORNER_NAMES = ("xtl", "ytl", "xbr", "ybr")
# The attribute that CVAT's own COCO export turns into `iscrowd`.
CROWD = "is_crowd"
# CVAT's `occluded` also marks an object that is in part in view.
UNOBSERVED = "unobserved"
LABELLED = "labelled_frames"
"""Lists a task's frames where no range and step can."""


def read(intake: Intake) -> None:
    for file in intake.label_files(".xml", _START):
        with intake.reading(file):
            root = read_xml(file)
            # A skeleton's joints are listed as labels too, each with its parent.
            labels = [one for one in root.findall("meta//label") if not text_in(one, "parent")]
            classes = [text_in(label, "name") for label in labels] or intake.given_classes
            intake.declare(classes)
            split = split_in(text_in(root, "meta/*/subset")) or intake.split_of(file, named=True)
            first = len(intake.entries)
            for element in root.findall("image"):
                with intake.reading(file, line_of(element)):
                    _read_image(intake, file, element, split)
            if root.find("image") is None:
                _read_video(intake, file, root, split)
            else:
                intake.count("Tracks beside images, left out", len(root.findall("track")))
            for entry in intake.entries[first:]:
                entry.examined = classes or None


def _read_image(intake: Intake, file: Path, element: Element, split: str | None) -> None:
    split = split_in(element.get("subset", "")) or split
    image = intake.picture(element.attrib["name"], file, line_of(element), split=split)
    intake.state_size(image, element.get("width"), element.get("height"))
    for shape in element:
        _read_shape(intake, file, image, shape, shape.get("label"))


def _read_video(intake: Intake, file: Path, root: Element, split: str | None) -> None:
    tasks = root.findall("meta//task") or root.findall("meta/job")
    tracks = root.findall("track")
    for task in tasks or [Element("task")]:
        own = [one for one in tracks if len(tasks) < 2 or one.get("task_id") == text_in(task, "id")]
        clip = text_in(task, "source") or text_in(root, "meta/source") or text_in(task, "name")
        clip = clip or file.stem
        frames = {whole_number(shape.get("frame")) for track in own for shape in track}
        # A project numbers its frames across tasks, so only a lone task's range can be trusted.
        if len(tasks) == 1 and text_in(task, "stop_frame") and (own or _is_video(task)):
            start, stop = (whole_number(text_in(task, f"{end}_frame")) for end in ("start", "stop"))
            step = whole_number(text_in(task, "frame_filter").partition("=")[2] or 1)
            stated = map(whole_number, text_in(task, LABELLED).split(","))
            frames.update(stated if text_in(task, LABELLED) else range(start, stop + 1, step))
        size = [
            text_in(task, side) or text_in(root, f"meta/{side}")
            for side in ("original_size/width", "original_size/height")
        ]
        images, sequence = {}, _sequence_name(clip)
        for frame in sorted(frames):
            known: dict[str, Any] = {
                "split": split_in(text_in(task, "subset")) or split,
                "group": sequence,
            }
            # CVAT counts from 0, and a video's frames here from 1.
            known |= {"sequence": sequence, "frame": frame + 1}
            images[frame] = intake.picture(
                f"{clip}/frame_{frame:06d}", file, line_of(root), **known
            )
            intake.state_size(images[frame], *size)
        for position, track in enumerate(own):
            _read_track(intake, file, track, whole_number(track.get("id", position)), images)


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
        _read_shape(intake, file, image, shape, name, identity)
        for between in range(image + 1, following):
            if after is None or is_set(after.get("outside")) or {shape.tag, after.tag} != {"box"}:
                intake.boxless(between, name, "between a track's keyframes")
            else:
                moved = _interpolated(shape, after, (between - image) / (following - image))
                _read_shape(intake, file, between, moved, name, identity)


def _interpolated(before: Element, after: Element, share: float) -> Element:
    """The box that CVAT shows that share of the way between two key frames."""
    shape = copy(before)
    shape.attrib = before.attrib | {
        key: str((1 - share) * number(before.attrib[key]) + share * number(after.attrib[key]))
        for key in CORNER_NAMES
    }
    return shape


def _read_shape(
    intake: Intake,
    file: Path,
    image: int,
    shape: Element,
    name: str | None,
    track: int | None = None,
) -> None:
    where, entry = line_of(shape), intake.entries[image]

    def numbers(*keys: str) -> list[float]:
        return [number(shape.attrib[key]) for key in keys]

    with intake.reading(file, where, image, name):
        degrees, mask = number(shape.get("rotation", 0)) % 360, None
        if shape.tag == "box":
            x1, y1, x2, y2 = corners = numbers(*CORNER_NAMES)
            if degrees:
                intake.count(outlines.ORIENTED)
                ring = outlines.rectangle(*corners)
                ring = outlines.rotated(ring, degrees, (x1 + x2) / 2, (y1 + y2) / 2)
                corners = list(outlines.enclosing(ring))
        elif shape.tag in ("polygon", "ellipse"):
            if shape.tag == "polygon":
                ring = outlines.ring_of(xy.split(",") for xy in shape.attrib["points"].split(";"))
            else:
                x, y, across, down = numbers("cx", "cy", "rx", "ry")
                ring = outlines.rotated(outlines.ellipse(x, y, across, down), degrees, x, y)
            corners, mask = list(outlines.enclosing(ring)), outlines.as_mask([ring])
        elif shape.tag == "mask" and entry.width and entry.height:
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            corners = [left, top, left + width, top + height]
            runs = [whole_number(run) for run in shape.attrib["rle"].split(",")]
            patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
            mask = masks.encode(patch, left, top, entry.width, entry.height)
        else:
            intake.boxless(image, name, shape.tag)
            return
        if not name:
            intake.unnamed(image, corners, where)
            return
        crowd = is_set(text_in(shape, f"attribute[@name='{CROWD}']"))
        overhangs = bool(degrees) or shape.tag == "ellipse"
        unseen = is_set(text_in(shape, f"attribute[@name='{UNOBSERVED}']"))
        in_track = {"track": track, "observed": False if unseen else None}
        intake.box(
            image, name, corners, where, mask=mask, ignore=crowd, overhangs=overhangs, **in_track
        )


def declare_labels(task: Element, export: Export, *checkboxes: str) -> None:
    labels = SubElement(task, "labels")
    for name in (*export.classes, *([IGNORE] if export.boxes["class"].has_nulls() else [])):
        label = SubElement(labels, "label")
        add_children(label, name=name)
        attributes = SubElement(label, "attributes")
        for checkbox in checkboxes:
            attribute = SubElement(attributes, "attribute")
            add_children(attribute, name=checkbox, mutable=checkbox != CROWD, input_type="checkbox")
            add_children(attribute, default_value="false", values="false")


def write(export: Export) -> None:
    export.copy_pictures(pl.lit("images"))
    root = Element("annotations")
    add_children(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    add_children(task, size=export.images.height, mode="annotation")
    declare_labels(task, export, CROWD)
    for index, (image, boxes) in enumerate(export.each_picture()):
        stated = {"id": index, "name": image["file"], "subset": image["split"]}
        stated |= {"width": image["width"], "height": image["height"]}
        element = SubElement(root, "image", {k: str(v) for k, v in stated.items() if v is not None})
        for box in boxes:
            corners = dict(zip(CORNER_NAMES, (f"{v:.2f}" for v in box["corners"]), strict=True))
            shape = SubElement(element, "box", corners, label=box["class"] or IGNORE, occluded="0")
            if box["ignore"] and box["class"]:
                SubElement(shape, "attribute", name=CROWD).text = "true"
    export.write_xml("annotations.xml", root)


CVAT = Format(
    recognise=lambda survey: survey.sample(".xml", _START),
    read=read,
    write=write,
    keeps_ignore=True,
)
