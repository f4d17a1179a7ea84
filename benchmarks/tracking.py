"""Track each MOT sequence's detections from the command line, beside SORT and ByteTrack.

    pip install --group tracking-peers
    python benchmarks/tracking.py DATA [--detections det.txt]

The peers take scores from 0 to 1, so they run only on files that have those.
"""

import argparse
import configparser
import contextlib
import io
import tempfile
from pathlib import Path

import numpy as np
import supervision
import trackers
import trackeval
from measuring import labelwright, print_table
from mot_scoring import best_threshold_f1, f1, read_boxes

PEERS = {"SORT": trackers.SORTTracker, "ByteTrack": trackers.ByteTrackTracker}


def with_peer(kind: type, detections: np.ndarray, rate: float, length: int, out: Path) -> None:
    tracker, lines = kind(frame_rate=rate), []
    for frame in range(1, length + 1):
        own = detections[detections[:, 0] == frame]
        found = tracker.update(supervision.Detections(own[:, 2:6], confidence=own[:, 6]))
        for (x1, y1, x2, y2), track in zip(found.xyxy, found.tracker_id, strict=True):
            if track >= 0:
                lines.append(f"{frame},{track + 1},{x1},{y1},{x2 - x1},{y2 - y1},1,-1,-1,-1\n")
    out.write_text("".join(lines))


def hota(home: Path, length: int, results: Path) -> float:
    """`results` is named after its sequence."""
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(home.parent),
            "TRACKERS_FOLDER": str(results.parents[1]),
            "TRACKERS_TO_EVAL": [results.parent.name],
            "TRACKER_SUB_FOLDER": "",
            "BENCHMARK": "MOT16" if home.name.startswith("MOT") else "MOT15",
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": {home.name: length},
            "PRINT_CONFIG": False,
        }
    )
    with contextlib.redirect_stdout(io.StringIO()):
        raw = dataset.get_raw_seq_data(results.parent.name, home.name)
    data = dataset.get_preprocessed_seq_data(raw, "pedestrian")
    return float(trackeval.metrics.HOTA().eval_sequence(data)["HOTA"].mean())


def compare(file: Path, scratch: Path) -> tuple[object, ...]:
    home, info = file.parents[1], configparser.ConfigParser()
    info.read(home / "seqinfo.ini")
    rate, length = info.getfloat("Sequence", "frameRate"), info.getint("Sequence", "seqLength")
    detections, truth = read_boxes(file), read_boxes(home / "gt/gt.txt", truth=True)
    results = {name: scratch / name / f"{home.name}.txt" for name in ("ours", *PEERS)}
    for path in results.values():
        path.parent.mkdir()

    labelwright(scratch / "project", "add", file, "--as", "machine")
    labelwright(scratch / "project", "label")
    labelwright(scratch / "project", "export", scratch / "out", "--format", "mot", "--no-pictures")
    (scratch / "out" / home.name / "gt/gt.txt").rename(results["ours"])
    scores: list[object] = [hota(home, length, results["ours"])]
    for name, kind in PEERS.items():
        if detections[:, 6].min() >= 0 and detections[:, 6].max() <= 1:
            with_peer(kind, detections, rate, length, results[name])
        scores.append(hota(home, length, results[name]) if results[name].exists() else "")
    before, after = best_threshold_f1(detections, truth), f1(read_boxes(results["ours"]), truth)
    return home.name, before, after, f"{100 * (after - before):+.1f}", *scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--detections", default="det_frcnn.txt")
    given, rows = parser.parse_args(), []
    for file in sorted(given.data.glob(f"mot/*/det/{given.detections}")):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(compare(file, Path(scratch)))
    print_table(("sequence", "best threshold's F1", "tracked F1", "gain", "HOTA", *PEERS), rows)


if __name__ == "__main__":
    main()
