"""Write CVAT for video 1.1: a task a sequence, with its tracks. `cvat` reads it."""

from collections.abc import Iterator
from html import escape
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.formats import cvat
from labelwright.formats.cvat_shapes import CORNER_NAMES, CROWD, UNOBSERVED
from labelwright.formats.cvat_tracks import LABELLED
from labelwright.formats.export import Export, add_children
from labelwright.formats.naming import IGNORE
from labelwright.formats.registry import Format
from labelwright.formats.track_export import Written, sequences


def write(export: Export) -> None:
    stem = "frame_" + (pl.col("frame") - 1).cast(pl.String).str.zfill(6)
    for sequence in sequences(export, "images", stem):
        meta = Element("meta")
        task = SubElement(meta, "task")
        _describe(task, sequence)
        cvat.declare_labels(task, export, CROWD, UNOBSERVED)
        indent(meta, level=1)
        file = export.out / sequence.folder / "annotations.xml"
        file.parent.mkdir(exist_ok=True)
        # As text, since an hour's boxes would take gigabytes as a tree.
        with file.open("w", encoding="utf-8", newline="\n") as out:
            out.write(f"<annotations>\n  <version>1.1</version>\n  {tostring(meta, 'unicode')}\n")
            out.writelines(_tracks(sequence))
            out.write("</annotations>\n")


def _describe(task: Element, sequence: Written) -> None:
    frames, first = sequence.frames["frame"], sequence.frames.row(0, named=True)
    steps = frames.diff().drop_nulls().unique()
    add_children(task, name=sequence.folder, size=len(frames), mode="interpolation")
    add_children(task, start_frame=frames[0] - 1, stop_frame=frames[-1] - 1)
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
        yield f'  <track id="{number}" label="{escape(str(name or IGNORE))}">\n'
        yield from _shapes(boxes, following)
        yield "  </track>\n"


def _shapes(boxes: pl.DataFrame, following: dict[int, int]) -> Iterator[str]:
    """CVAT carries a box on until a shape says that its object is outside."""
    present = set(boxes["frame"])
    for frame, crowd, observed, *box in boxes["frame", "ignore", "observed", *CORNERS].iter_rows():
        corners = (f'{key}="{value:.2f}"' for key, value in zip(CORNER_NAMES, box, strict=True))
        start = f'    <box {" ".join(corners)} keyframe="1" occluded="{int(observed is False)}"'
        yield f'{start} frame="{frame - 1}" outside="0">\n'
        for name, is_set in ((CROWD, crowd), (UNOBSERVED, observed is False)):
            yield f'      <attribute name="{name}">{str(is_set).lower()}</attribute>\n'
        yield "    </box>\n"
        if (after := following.get(frame)) and after not in present:
            yield f'{start} frame="{after - 1}" outside="1" />\n'


CVAT_VIDEO = Format(read=cvat.read, write=write, keeps_ignore=True, keeps_tracks=True)
