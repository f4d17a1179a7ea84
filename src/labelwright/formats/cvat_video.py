"""Write CVAT for video 1.1: a task a sequence, with its tracks. `cvat` reads it."""

from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement

import polars as pl

from labelwright.core.boxes import CORNERS
from labelwright.formats import cvat
from labelwright.formats.export import Export, add_children
from labelwright.formats.naming import IGNORE
from labelwright.formats.registry import Format
from labelwright.formats.track_export import Written, sequences


def write(export: Export) -> None:
    stem = "frame_" + (pl.col("frame") - 1).cast(pl.String).str.zfill(6)
    for sequence in sequences(export, "images", stem):
        root = Element("annotations")
        add_children(root, version="1.1")
        task = SubElement(SubElement(root, "meta"), "task")
        _describe(task, sequence)
        cvat.declare_labels(task, export, cvat.CROWD, cvat.UNOBSERVED)
        frames = sequence.frames["frame"].to_list()
        following = dict(pairwise(frames))
        shown = sequence.boxes.filter(pl.col("x2") > pl.col("x1"), pl.col("y2") > pl.col("y1"))
        for (number, name), boxes in shown.group_by("track", "class", maintain_order=True):
            track = SubElement(root, "track", id=str(number), label=str(name or IGNORE))
            _write_track(track, boxes, following)
        export.write_xml(f"{sequence.folder}/annotations.xml", root)


def _describe(task: Element, sequence: Written) -> None:
    frames, first = sequence.frames["frame"], sequence.frames.row(0, named=True)
    steps = frames.diff().drop_nulls().unique()
    add_children(task, name=sequence.folder, size=len(frames), mode="interpolation")
    add_children(task, start_frame=frames[0] - 1, stop_frame=frames[-1] - 1)
    if steps.to_list() not in ([], [1]):
        if len(steps) == 1:
            add_children(task, frame_filter=f"step={steps[0]}")
        else:
            add_children(task, **{cvat.LABELLED: ",".join(map(str, frames - 1))})
    if first["split"]:
        add_children(task, subset=first["split"])
    if first["width"]:
        add_children(
            SubElement(task, "original_size"), width=first["width"], height=first["height"]
        )


def _write_track(track: Element, boxes: pl.DataFrame, following: dict[int, int]) -> None:
    """CVAT carries a box on until a shape says that its object is outside."""
    present = set(boxes["frame"])
    for frame, crowd, observed, *box in boxes["frame", "ignore", "observed", *CORNERS].iter_rows():
        corners = dict(zip(cvat.CORNER_NAMES, (f"{value:.2f}" for value in box), strict=True))
        stated = {**corners, "keyframe": "1", "occluded": str(int(observed is False))}
        shape = SubElement(track, "box", stated, frame=str(frame - 1), outside="0")
        for name, is_set in ((cvat.CROWD, crowd), (cvat.UNOBSERVED, observed is False)):
            SubElement(shape, "attribute", name=name).text = str(is_set).lower()
        if (after := following.get(frame)) and after not in present:
            SubElement(track, "box", stated, frame=str(after - 1), outside="1")


CVAT_VIDEO = Format(read=cvat.read, write=write, keeps_ignore=True, keeps_tracks=True)
