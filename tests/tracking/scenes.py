"""Made-up clips: who is where on each frame, as arrays and as MOT files."""

import numpy as np

from labelwright.methods.tracking.clips import Clip


def walker(frames, x=20, y=50, speed=2.0, score=0.95, kind=0):
    """Rows of frame, x1, y1, x2, y2, score and class."""
    return [(f, x + speed * f, y, x + speed * f + 30, y + 70, score, kind) for f in frames]


def clip_of(rows, length=None, every=1, **more):
    rows = np.array(sorted(rows, key=lambda row: row[0]), float).reshape(-1, 7)
    timeline = np.arange(1, (length or int(rows[:, 0].max())) + 1)
    return Clip(
        *(rows[:, 0].astype(int), rows[:, 1:5].astype(np.float32), rows[:, 5]),
        *(rows[:, 6].astype(int), timeline, (timeline - 1) % every == 0),
        **more,
    )


def write_detections(home, rows, name="det.txt", **stated):
    lines = (
        f"{f},-1,{a},{b},{c - a},{d - b},{s},-1,-1,-1\n" for f, a, b, c, d, s, _ in sorted(rows)
    )
    (home / "det").mkdir(parents=True, exist_ok=True)
    (home / "det" / name).write_text("".join(lines))
    if stated:
        keys = (f"{key}={value}" for key, value in stated.items())
        (home / "seqinfo.ini").write_text("\n".join(["[Sequence]", *keys]))
    return home / "det" / name


def read_tracks(out, sequence):
    return np.loadtxt(out / sequence / "gt/gt.txt", delimiter=",", ndmin=2)
