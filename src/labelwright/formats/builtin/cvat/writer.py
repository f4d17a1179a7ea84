"""Write CVAT XML 1.1, for images or for video."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import polars as pl

from labelwright.core import attributes, keypoints, masks, oriented
from labelwright.core.boxes import CORNERS
from labelwright.core.geometry import MASK_BY
from labelwright.formats import polygons
from labelwright.formats.builtin.cvat.labels import CROWD, SKELETON, UNOBSERVED, declare_labels
from labelwright.formats.builtin.cvat.shapes import AUTO, CORNER_NAMES, WINDOW_NAMES
from labelwright.formats.builtin.cvat.tracks import COMPLETED, LABELLED, SOURCE_FRAMES
from labelwright.formats.common.objects import by_machine, needs_box
from labelwright.formats.common.tracks import SequenceToWrite, sequences
from labelwright.formats.export import BY_MACHINE, Export, Row, add_children
from labelwright.formats.naming import IGNORE


def write_images(export: Export) -> None:
    """Write `annotations.xml`, `labels.json` and `images/`."""
    export.copy_pictures(pl.lit("images"))
    root = Element("annotations")
    add_children(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    add_children(task, size=export.images.height, mode="annotation", state=COMPLETED)
    declare_labels(task, export, ".")
    # CVAT sorts a task's images by name, and goes by `id` where it does not find a name. Images
    # that were not copied come last, so that their boxes cannot land on another.
    images = sorted(
        export.each_picture(),
        key=lambda one: (export.with_images and one[0]["path"] is None, one[0]["file"]),
    )
    for index, (image, boxes) in enumerate(images):
        stated = {"id": index, "name": image["file"], "subset": image["split"]}
        stated |= {"width": image["width"], "height": image["height"]}
        element = SubElement(root, "image", {k: str(v) for k, v in stated.items() if v is not None})
        for group, box in enumerate(boxes, 1):
            shapes = _object(box, export.details(box["class"]).keypoints)
            for shape in shapes if len(shapes) > 1 else ():
                shape.set("group_id", str(group))
            element.extend(shapes)
    export.write_xml("annotations.xml", root)


def _object(box: Row, names: Sequence[str]) -> list[Element]:
    """The shapes of one object: its box, its mask or polygons, and its skeleton."""
    shapes = [Element("box", _placed(box["corners"], box["obb"]))] if needs_box(box) else []
    shapes += _outlines(box["mask"]) if box["mask"] else []
    label, (occluded, values) = box["class"] or IGNORE, _attributes(box["attributes"])
    values |= {CROWD: "true"} if box["ignore"] and box["class"] else {}
    for shape in shapes:
        shape.attrib |= {"label": label, "occluded": f"{occluded:d}"}
        if by_machine(box) or (shape.tag != "box" and box[MASK_BY]):
            shape.set("source", AUTO)
    for name, value in values.items():
        SubElement(shapes[0], "attribute", name=name).text = value
    if box["keypoints"] and names:
        shapes.append(skeleton := Element("skeleton", label=label + SKELETON))
        for name, (x, y, shown) in zip(
            names, keypoints.in_order(box["keypoints"], names), strict=True
        ):
            # CVAT needs a place for a joint that is not labelled, too.
            x, y = (x, y) if shown else box["corners"][:2]
            flags = {"outside": f"{not shown:d}", "occluded": f"{shown == keypoints.HIDDEN:d}"}
            SubElement(skeleton, "points", flags, label=name, points=f"{x:.2f},{y:.2f}")
    return shapes


def _placed(corners: Sequence[float], obb: Sequence[float] | None) -> dict[str, str]:
    """CVAT gives a turned box as it was before a clockwise turn about its centre."""
    turn = {}
    if obb:
        x, y, width, height, angle = oriented.xywha(np.reshape(obb, (1, 4, 2)))[0]
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        turn = {"rotation": f"{round(angle, 3) % 360:.3f}"}
    return dict(zip(CORNER_NAMES, (f"{value:.2f}" for value in corners), strict=True)) | turn


def _outlines(mask: str) -> list[Element]:
    if mask.startswith("["):
        rings = (";".join(f"{x:.2f},{y:.2f}" for x, y in ring) for ring in polygons.rings_of(mask))
        return [Element("polygon", points=points) for points in rings]
    window = list(map(int, masks.bounds(mask)))
    runs = masks.row_runs(mask, window, *json.loads(mask)["size"][::-1])
    place = dict(zip(WINDOW_NAMES, map(str, window), strict=True))
    return [Element("mask", place, rle=", ".join(map(str, runs.tolist())))]


def _attributes(text: str | None) -> tuple[bool, dict[str, str]]:
    """CVAT's own flag `occluded`, and every attribute as text."""
    values = attributes.decode(text)
    return values.get("occluded") is True, {k: attributes.as_text(v) for k, v in values.items()}


def write_video(export: Export) -> None:
    """Write a folder for each sequence, with `annotations.xml`, `labels.json` and `images/`.

    A task that is made from images numbers them by position. Where none are copied, the task
    is made from the video, and the video's own frame numbers are right.
    """
    copied = pl.col("path").is_not_null().any().over("sequence") & export.with_images
    # A frame that was never found comes last, so that it shifts no other.
    order = pl.col("frame").cast(pl.Int64) + pl.col("path").is_null().cast(pl.Int64) * 2**31
    position = pl.when(copied).then(order.rank("ordinal").over("sequence")).otherwise("frame")
    stem = "frame_" + (position - 1).cast(pl.String).str.zfill(6)
    for written in sequences(export, "images", stem):
        meta = Element("meta")
        task = SubElement(meta, "task")
        sequence = _renumbered(task, written, position)
        _describe(task, sequence)
        declare_labels(task, export, sequence.folder, video=True)
        indent(meta, level=1)
        file = export.out / sequence.folder / "annotations.xml"
        # As text, since an hour's boxes would take gigabytes as a tree.
        with file.open("w", encoding="utf-8", newline="\n") as out:
            out.write(f"<annotations>\n  <version>1.1</version>\n  {tostring(meta, 'unicode')}\n")
            out.writelines(_tracks(sequence))
            out.write("</annotations>\n")


def _renumbered(task: Element, sequence: SequenceToWrite, position: pl.Expr) -> SequenceToWrite:
    """The sequence with `position` as its frame numbers. `task` keeps the video's own."""
    frames = sequence.frames.with_columns(source="frame", frame=position).sort("frame")
    if (frames["frame"] == frames["source"]).all():
        return sequence
    add_children(task, **{SOURCE_FRAMES: ",".join(map(str, frames["source"] - 1))})
    moved = pl.col("frame").replace_strict(frames["source"], frames["frame"])
    boxes = sequence.boxes.with_columns(moved).sort("frame", "track")
    return replace(sequence, frames=frames, boxes=boxes)


def _describe(task: Element, sequence: SequenceToWrite) -> None:
    frames, first = sequence.frames["frame"], sequence.frames.row(0, named=True)
    steps = frames.diff().drop_nulls().unique()
    add_children(task, name=sequence.folder, size=len(frames), mode="interpolation")
    add_children(task, start_frame=frames[0] - 1, stop_frame=frames[-1] - 1, state=COMPLETED)
    if steps.to_list() not in ([], [1]):
        if len(steps) == 1:
            add_children(task, frame_filter=f"step={steps[0]}")
        else:
            add_children(task, **{LABELLED: ",".join(map(str, frames - 1))})
    if first["split"]:
        add_children(task, subset=first["split"])
    if first["width"]:
        add_children(
            SubElement(task, "original_size"), width=first["width"], height=first["height"]
        )


def _tracks(sequence: SequenceToWrite) -> Iterator[str]:
    following = dict(pairwise(sequence.frames["frame"]))
    shown = sequence.boxes.filter(pl.col("x2") > pl.col("x1"), pl.col("y2") > pl.col("y1"))
    for (number, name), boxes in shown.group_by("track", "class", maintain_order=True):
        source = f' source="{AUTO}"' if boxes.select(BY_MACHINE.all()).item() else ""
        yield f'  <track id="{number}" label="{escape(str(name or IGNORE))}"{source}>\n'
        yield from _shapes(boxes, following)
        yield "  </track>\n"


def _shapes(boxes: pl.DataFrame, following: dict[int, int]) -> Iterator[str]:
    """CVAT carries a box on until a shape says that its object is outside."""
    present = set(boxes["frame"])
    rows = boxes["frame", "ignore", "observed", "obb", "attributes", *CORNERS].iter_rows()
    for frame, crowd, observed, obb, text, *box in rows:
        place = " ".join(f'{key}="{value}"' for key, value in _placed(box, obb).items())
        occluded, values = _attributes(text)
        start = f'    <box {place} keyframe="1" occluded="{occluded or observed is False:d}"'
        # CVAT takes a track's `is_crowd` from its last shape, even if that is an outside one.
        flags = {CROWD: str(crowd).lower(), UNOBSERVED: str(observed is False).lower()}
        end = "".join(
            f'      <attribute name="{escape(name)}">{escape(value)}</attribute>\n'
            for name, value in (values | flags).items()
        )
        yield f'{start} frame="{frame - 1}" outside="0">\n{end}    </box>\n'
        if (after := following.get(frame)) and after not in present:
            yield f'{start} frame="{after - 1}" outside="1">\n{end}    </box>\n'
