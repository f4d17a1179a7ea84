"""Write CVAT XML 1.1, for images or for video."""

from collections.abc import Iterator
from dataclasses import replace
from html import escape
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.formats.builtin.cvat.shapes import AUTO, CORNER_NAMES, CROWD, UNOBSERVED
from labelwright.formats.builtin.cvat.tracks import COMPLETED, LABELLED, SOURCE_FRAMES
from labelwright.formats.common.tracks import SequenceToWrite, sequences
from labelwright.formats.export import BY_MACHINE, Export, add_children
from labelwright.formats.naming import IGNORE


def _declare_labels(task: Element, export: Export, folder: str, *checkboxes: str) -> None:
    """List the labels in `task`, and in a `labels.json` to paste into CVAT's raw label editor.

    An upload reads no labels from its file. It fails on a label that the task lacks, and drops
    an attribute that the label lacks.
    """
    names = (*export.classes, *([IGNORE] if export.boxes["class"].has_nulls() else []))
    checkbox = {"input_type": "checkbox", "default_value": "false"}
    specs = [{"name": name, "mutable": name != CROWD, **checkbox} for name in checkboxes]
    labels = SubElement(task, "labels")
    for name in names:
        label = SubElement(labels, "label")
        add_children(label, name=name)
        attributes = SubElement(label, "attributes")
        for spec in specs:
            add_children(SubElement(attributes, "attribute"), **spec, values="false")
    raw = [{**spec, "values": ["false"]} for spec in specs]
    export.write_json(
        f"{folder}/labels.json",
        [{"name": name, "type": "any", "attributes": raw} for name in names],
    )


def write_images(export: Export) -> None:
    """Write `annotations.xml`, `labels.json` and `images/`."""
    export.copy_pictures(pl.lit("images"))
    root = Element("annotations")
    add_children(root, version="1.1")
    task = SubElement(SubElement(root, "meta"), "task")
    add_children(task, size=export.images.height, mode="annotation", state=COMPLETED)
    _declare_labels(task, export, ".", CROWD)
    export.boxes = export.boxes.with_columns(by_machine=BY_MACHINE)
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
        for box in boxes:
            corners = dict(zip(CORNER_NAMES, (f"{v:.2f}" for v in box["corners"]), strict=True))
            shape = SubElement(element, "box", corners, label=box["class"] or IGNORE, occluded="0")
            if box["by_machine"]:
                shape.set("source", AUTO)
            if box["ignore"] and box["class"]:
                SubElement(shape, "attribute", name=CROWD).text = "true"
    export.write_xml("annotations.xml", root)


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
        _declare_labels(task, export, sequence.folder, CROWD, UNOBSERVED)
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
    for frame, crowd, observed, *box in boxes["frame", "ignore", "observed", *CORNERS].iter_rows():
        corners = (f'{key}="{value:.2f}"' for key, value in zip(CORNER_NAMES, box, strict=True))
        start = f'    <box {" ".join(corners)} keyframe="1" occluded="{int(observed is False)}"'
        # CVAT takes a track's `is_crowd` from its last shape, even if that is an outside one.
        end = "".join(
            f'      <attribute name="{name}">{str(is_set).lower()}</attribute>\n'
            for name, is_set in ((CROWD, crowd), (UNOBSERVED, observed is False))
        )
        yield f'{start} frame="{frame - 1}" outside="0">\n{end}    </box>\n'
        if (after := following.get(frame)) and after not in present:
            yield f'{start} frame="{after - 1}" outside="1">\n{end}    </box>\n'
