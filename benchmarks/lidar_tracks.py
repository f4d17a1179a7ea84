"""3D tracks against the best threshold on the raw detections, through the command line.

python benchmarks/lidar_tracks.py DATA

DATA holds `kitti_tracking`. The exported files are scored, and `eval` has to agree.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measuring import labelwright, print_table

from labelwright import formats
from labelwright.core.boxes import corners
from labelwright.methods import scoring
from labelwright.methods.lidar.geometry import solids
from labelwright.methods.matching import IOU_3D

DESIGNED_ON, HELD_OUT = ("0001", "0013"), ("0006", "0012")
GROUPS = {
    **{drive: (drive,) for drive in sorted(DESIGNED_ON + HELD_OUT)},
    "Designed on": DESIGNED_ON,
    "Held out": HELD_OUT,
    "All": DESIGNED_ON + HELD_OUT,
}
# Each class's IoU, and the true class that excuses a box of it.
RULES = {"Car": (0.7, "Van"), "Pedestrian": (0.5, "Person"), "Cyclist": (0.5, "")}


def read(folder: Path) -> pl.DataFrame:
    dataset = formats.read(folder).dataset
    boxes = dataset.boxes.hstack(dataset.images["sequence", "frame"][dataset.boxes["image"]])
    return boxes.sort("score", descending=True)


def cut(folder: Path, score: float, out: Path) -> Path:
    """The files as a detector with a threshold of its own would have written them."""
    out.mkdir()
    for file in folder.glob("*.txt"):
        lines = file.read_text().splitlines(keepends=True)
        (out / file.name).write_text("".join(x for x in lines if float(x.split(",")[6]) > score))
    return out


def judged(found: pl.DataFrame, truth: pl.DataFrame, name: str, excusing: str) -> pl.DataFrame:
    """Each box's sequence, score and outcome."""

    def rows(table: pl.DataFrame) -> np.ndarray:
        return np.hstack([corners(table), solids(table)])

    found = found.filter(pl.col("class") == name).with_row_index()
    is_object = truth["class"].eq_missing(name).to_numpy()
    is_region = (truth["ignore"] | truth["class"].eq_missing(excusing)).to_numpy()
    boxes, true_boxes, outcome = rows(found), rows(truth), np.zeros(len(found), int)
    frames = truth.with_row_index().group_by("sequence", "frame").agg("index")
    on_frame = {(sequence, frame): np.array(at) for sequence, frame, at in frames.iter_rows()}
    for sequence, frame, own in found.group_by("sequence", "frame").agg("index").iter_rows():
        at = on_frame.get((sequence, frame), np.zeros(0, int))
        objects, regions = true_boxes[at[is_object[at]]], true_boxes[at[is_region[at]]]
        overlap = np.array(RULES[name][:1])
        outcome[own] = scoring.match(boxes[own], objects, regions, overlap, IOU_3D)[:, 0]
    return found.select("sequence", "score", outcome=outcome)


def f1_by_threshold(boxes: pl.DataFrame, objects: int) -> np.ndarray:
    """As the threshold falls; the last is that of all the boxes."""
    curve = scoring.precision_recall(*(boxes[c].to_numpy() for c in ("score", "outcome")), objects)
    return np.append(0, scoring.f1(*curve[1:]))


def compared(
    raw: pl.DataFrame, tracked: pl.DataFrame, truth: pl.DataFrame, name: str, excusing: str
) -> dict:
    raw, tracked = (judged(boxes, truth, name, excusing) for boxes in (raw, tracked))
    results = {}
    for group, drives in GROUPS.items():
        chosen = pl.col("sequence").is_in(drives)
        if objects := truth.filter(chosen, pl.col("class") == name).height:
            before = f1_by_threshold(raw.filter(chosen), objects).max()
            after = f1_by_threshold(tracked.filter(chosen), objects)[-1]
            results[group] = (objects, before, after, f"{100 * (after - before):+.1f}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--classes", nargs="+", default=list(RULES), choices=RULES)
    parser.add_argument("--cut", type=float, help="Leave out detections up to this score first.")
    arguments = parser.parse_args()
    root = arguments.data / "kitti_tracking"
    truth, rows = read(root / "label_02"), []
    for name in arguments.classes:
        detections = root / "det_pointrcnn" / name
        with tempfile.TemporaryDirectory() as scratch:
            project, out = Path(scratch, "project"), Path(scratch, "out")
            if arguments.cut is not None:
                detections = cut(detections, arguments.cut, Path(scratch, name))
                shutil.copytree(root / "calib", Path(scratch, "calib"))
            labelwright(project, "add", detections, "--as", "machine")
            labelwright(project, "label")
            labelwright(project, "export", out, "--format", "kitti-tracking")
            scored = labelwright(project, "eval", "--gold", root / "label_02").output
            raw, tracked = read(detections), read(out)
        results = compared(raw, tracked, truth, name, RULES[name][1])
        # A cut leaves frames that no file speaks for. `eval` passes over them; here they count.
        if arguments.cut is None and abs(scored["f1"]["estimate"] - results["All"][2]) > 0.01:
            raise SystemExit(f"eval gives {scored['f1']}, and the files {results['All'][2]}.")
        rows += [(name, group, *result) for group, result in results.items()]
        if name == "Car":
            strict = compared(raw, tracked, truth, name, "")
            rows += [("Car, vans wrong", group, *strict[group]) for group in ("Held out", "All")]
    print_table(("Class", "Drives", "True boxes", "Best threshold", "Tracks", "Gain"), rows)


if __name__ == "__main__":
    main()
