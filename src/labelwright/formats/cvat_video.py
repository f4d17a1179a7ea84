"""Write CVAT for video 1.1: a task a sequence, with its tracks. `cvat` reads it."""

from collections.abc import Iterator
from dataclasses import replace
from html import escape
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.formats import cvat
from labelwright.formats.cvat_shapes import AUTO, CORNER_NAMES, CROWD, UNOBSERVED
from labelwright.formats.cvat_tracks import COMPLETED, LABELLED, SOURCE_FRAMES
from labelwright.formats.export import BY_MACHINE, Export, add_children
from labelwright.formats.naming import IGNORE
from labelwright.formats.registry import Format
from labelwright.formats.track_export import Written, sequences


def write(export: Export) -> None:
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
        cvat.declare_labels(task, export, sequence.folder, CROWD, UNOBSERVED)
        indent(meta, level=1)
        file = export.out / sequence.folder / "annotations.xml"
        # As text, since an hour's boxes would take gigabytes as a tree.
        with file.open("w", encoding="utf-8", newline="\n") as out:
            out.write(f"<annotations>\n  <version>1.1</version>\n  {tostring(meta, 'unicode')}\n")
            out.writelines(_tracks(sequence))
            out.write("</annotations>\n")


def _renumbered(task: Element, sequence: Written, position: pl.Expr) -> Written:
    """The sequence with `position` as its frame numbers. `task` keeps the video's own."""
    frames = sequence.frames.with_columns(source="frame", frame=position).sort("frame")
    if (frames["frame"] == frames["source"]).all():
        return sequence
    add_children(task, **{SOURCE_FRAMES: ",".join(map(str, frames["source"] - 1))})
    moved = pl.col("frame").replace_strict(frames["source"], frames["frame"])
    boxes = sequence.boxes.with_columns(moved).sort("frame", "track")
    return replace(sequence, frames=frames, boxes=boxes)


def _describe(task: Element, sequence: Written) -> None:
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


def _tracks(sequence: Written) -> Iterator[str]:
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


CVAT_VIDEO = Format(read=cvat.read, write=write, keeps_ignore=True, keeps_tracks=True)
